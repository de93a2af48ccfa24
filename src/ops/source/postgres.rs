//! A lake whose catalog is in PostgreSQL.

use std::collections::HashMap;

use postgres::Client;
use postgres::fallible_iterator::FallibleIterator;

use super::postgres_settings::PostgresSettings;
use super::{Database, Raw, Selected, SourceColumn};
use crate::error::{Error, ErrorKind, Result, bail, error, with_causes};
use crate::sql::syntax::quote_name;
use crate::store::one_line;

/// Values come as text, so its form must not depend on the server's settings.
const TEXT_FORMS: &str = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 3";

pub struct Postgres {
    settings: PostgresSettings,
    client: Option<Client>,
    schema: String,
}

impl Postgres {
    pub fn new(settings: PostgresSettings) -> Self {
        Self { settings, client: None, schema: String::new() }
    }

    fn client(&mut self) -> Result<&mut Client> {
        self.client.as_mut().ok_or_else(|| error!(Unavailable, "the connection was lost"))
    }

    /// Connects if need be, and drops the connection if the first thing said on it fails.
    fn greet<T>(
        &mut self,
        say: impl FnOnce(&mut Client) -> Result<T, postgres::Error>,
    ) -> Result<T> {
        if self.client.as_ref().is_none_or(Client::is_closed) {
            let mut client = self.settings.connect()?;
            client.batch_execute(TEXT_FORMS)?;
            self.client = Some(client);
        }
        Ok(say(self.client()?).inspect_err(|_| self.client = None)?)
    }

    fn find_schema(&mut self) -> Result<String> {
        let sql = "SELECT schemaname::text FROM pg_tables WHERE tablename = 'ducklake_metadata' ORDER BY 1";
        let rows = self.client()?.query(sql, &[])?;
        let found = rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<String>, _>>()?;
        match (&self.settings.schema, found.as_slice()) {
            (_, []) => bail!(Invalid, "it is no DuckLake: no schema has a table ducklake_metadata"),
            (None, [only]) => Ok(only.clone()),
            (Some(wanted), _) if found.contains(wanted) => Ok(wanted.clone()),
            _ => bail!(
                Invalid,
                "it has lakes in the schemas {}; name one with --source-schema",
                found.join(", ")
            ),
        }
    }
}

impl Database for Postgres {
    /// Moves with any write in the whole cluster.
    fn stamp(&mut self) -> Result<String> {
        self.greet(|client| {
            client.query_one("SELECT txid_current_snapshot()::text", &[])?.try_get(0)
        })
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.greet(|client| {
            client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        })?;
        self.schema = self.find_schema()?;
        Ok(())
    }

    fn end(&mut self) {
        self.client.take_if(|client| client.batch_execute("ROLLBACK").is_err());
    }

    fn tables(&mut self) -> Result<HashMap<String, Vec<SourceColumn>>> {
        let sql = "SELECT relname::text, attname::text, atttypid = 'bytea'::regtype
                   FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
                   WHERE nspname::text = $1 AND relkind IN ('r', 'p') AND relname LIKE 'ducklake%'
                     AND attnum > 0 AND NOT attisdropped ORDER BY relname, attnum";
        let (schema, mut tables) = (self.schema.clone(), HashMap::<_, Vec<_>>::new());
        for row in self.client()?.query(sql, &[&schema])? {
            let column = SourceColumn { name: row.try_get(1)?, is_blob: row.try_get(2)? };
            tables.entry(row.try_get(0)?).or_default().push(column);
        }
        Ok(tables)
    }

    fn table_name(&self, table: &str) -> String {
        format!("{}.{}", quote_name(&self.schema), quote_name(table))
    }

    fn select(
        &mut self,
        columns: &[Selected],
        rest: &str,
        each: &mut dyn FnMut(&[Raw]) -> Result<()>,
    ) -> Result<()> {
        // The aliases keep ORDER BY from meaning the text of a column.
        let list = columns.iter().enumerate().map(|(at, (expr, is_blob))| {
            format!("({expr})::{} AS \"#{at}\"", if *is_blob { "bytea" } else { "text" })
        });
        let sql = format!("SELECT {} {rest}", list.collect::<Vec<_>>().join(", "));
        let mut rows = self.client()?.query_raw(&sql, std::iter::empty::<i32>())?;
        while let Some(row) = rows.next()? {
            let raw = columns.iter().enumerate().map(|(at, (_, is_blob))| match is_blob {
                true => Ok(row.try_get::<_, Option<&[u8]>>(at)?.map_or(Raw::Null, Raw::Bytes)),
                false => Ok(row.try_get::<_, Option<&str>>(at)?.map_or(Raw::Null, Raw::Text)),
            });
            each(&raw.collect::<Result<Vec<_>>>()?)?;
        }
        Ok(())
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        // A refused log-in or an unknown database is no outage.
        let is_mistake = error
            .code()
            .is_some_and(|state| ["28", "3D"].iter().any(|class| state.code().starts_with(class)));
        let kind = if is_mistake { ErrorKind::Invalid } else { ErrorKind::Unavailable };
        Self::new(kind, one_line(&with_causes(&error)))
    }
}
