//! Who asks, and what they have set. Flight and the shell give one to every call of the engine.

use std::fmt;
use std::str::FromStr;

use crate::access::{Principal, Revision};
use crate::error::{Error, Result, bail};
use crate::types::Zone;

pub const DEFAULT_SCHEMA: &str = "main";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Session {
    pub principal: Principal,
    pub settings: Settings,
}

/// `None` means the default schema, the newest snapshot, the server's dialect, and UTC.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub schema: Option<String>,
    pub snapshot: Option<i64>,
    pub dialect: Option<Dialect>,
    pub zone: Option<Zone>,
}

/// What a statement's text means. Stored SQL always has DuckDB's meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// DuckDB's, but where DataFusion gives the same text a meaning of its own, as to `7 / 2`.
    #[default]
    DataFusion,
    DuckDb,
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "datafusion" => Ok(Self::DataFusion),
            "duckdb" => Ok(Self::DuckDb),
            _ => bail!(Invalid, "'{name}' is not a dialect; there are 'datafusion' and 'duckdb'"),
        }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DataFusion => "datafusion",
            Self::DuckDb => "duckdb",
        })
    }
}

impl Session {
    /// The same principal's, under other settings.
    pub fn with(&self, settings: Settings) -> Self {
        Self { principal: self.principal.clone(), settings }
    }
}

impl Settings {
    pub fn current_schema(&self) -> &str {
        self.schema.as_deref().unwrap_or(DEFAULT_SCHEMA)
    }

    /// As a token or a ticket carries them.
    pub fn to_revision(&self, at: i64) -> Revision {
        Revision {
            at,
            schema: self.schema.clone(),
            snapshot: self.snapshot,
            dialect: self.dialect.map(|own| own.to_string()),
            zone: self.zone.map(|own| own.name().to_owned()),
        }
    }

    /// Fails if a later release wrote a dialect or a zone that this one lacks.
    pub fn of_revision(Revision { schema, snapshot, dialect, zone, .. }: Revision) -> Result<Self> {
        let (dialect, zone) = (dialect.map(|own| own.parse()), zone.map(|own| own.parse()));
        Ok(Self { schema, snapshot, dialect: dialect.transpose()?, zone: zone.transpose()? })
    }
}
