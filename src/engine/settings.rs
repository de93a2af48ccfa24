//! What a session can set, and the statements that set it.

use std::sync::Arc;

use datafusion::common::ScalarValue;

use super::Engine;
use super::plan::Request;
use crate::error::{Result, bail, error};
use crate::sql::bind::listing::Listing;
use crate::sql::bind::time_travel::snapshot_of;
use crate::sql::parse::{Command, Parsed, Statement};

/// `None` means the default schema, and the newest snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub schema: Option<String>,
    pub snapshot: Option<i64>,
}

impl Engine {
    /// The settings after a statement that gives no rows.
    pub async fn settings_after(
        self: &Arc<Self>,
        request: &Request,
        parsed: &Parsed,
    ) -> Result<Settings> {
        let Statement::Command(command) = &parsed.statement else {
            bail!(Invalid, "this statement gives rows; run it as a query, not as an update");
        };
        let mut settings = request.settings.clone();
        match command {
            Command::SetSnapshot(expr) => {
                let mut binder = self.binder(&request.user, &settings);
                binder.parameters = request.rows(parsed)?.last().cloned();
                let value = binder.constant(expr)?.unwrap_or(ScalarValue::Null);
                settings.snapshot = self.find_snapshot(value).await?;
            }
            Command::Use(name) => {
                let is_catalog = |part: &str| part.eq_ignore_ascii_case(&self.options.name);
                settings.schema = match name.as_slice() {
                    [only] => match self.find_schema(&settings, only).await {
                        Err(_) if is_catalog(only) => None,
                        found => Some(found?),
                    },
                    [catalog, schema] if is_catalog(catalog) => {
                        Some(self.find_schema(&settings, schema).await?)
                    }
                    _ => bail!(NotFound, "schema {} does not exist", name.join(".")),
                };
            }
            Command::ResetSchema => settings.schema = None,
            Command::ResetAll => settings = Settings::default(),
            Command::Transaction => {}
        }
        Ok(settings)
    }

    /// A version or a time. NULL, empty text and `latest` mean the newest.
    pub async fn find_snapshot(&self, value: ScalarValue) -> Result<Option<i64>> {
        let word = value.try_as_str().flatten().map(str::trim);
        if value.is_null()
            || word.is_some_and(|word| word.is_empty() || word.eq_ignore_ascii_case("latest"))
        {
            return Ok(None);
        }
        snapshot_of(&self.catalog.state(), None, value).await.map(Some)
    }

    /// The schema's name as the lake spells it.
    pub async fn find_schema(self: &Arc<Self>, settings: &Settings, name: &str) -> Result<String> {
        let listing = self.listing(settings).await?;
        let found = listing.schemas().into_iter().find(|schema| schema.eq_ignore_ascii_case(name));
        found.map(str::to_owned).ok_or_else(|| {
            error!(NotFound, "schema {name} does not exist; SHOW SCHEMAS lists those that do")
        })
    }

    pub async fn listing(self: &Arc<Self>, settings: &Settings) -> Result<Listing> {
        let binder = self.binder(&"".into(), settings);
        Listing::read(&binder, binder.snapshot().await?).await
    }
}
