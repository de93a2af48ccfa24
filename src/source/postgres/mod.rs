//! A lake whose catalog is in PostgreSQL.

mod libpq;
mod settings;

pub use settings::PostgresSettings;

use std::collections::HashMap;

use super::{Database, Raw, Selected, SourceColumn};
use crate::error::{Result, bail, error};
use crate::types::quote_name;
use libpq::Connection;

/// Values come as text, so its form must not depend on the server's settings. All is `LOCAL`,
/// since a pool can give the session to others.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres';
    SET LOCAL extra_float_digits = 3";
/// A standby leaves running transactions out of its snapshot's text, so a commit can leave that
/// unchanged. Its place in the log moves only once a commit is applied.
const STAMP: &str = "concat(txid_current_snapshot(), ' ',
    CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END)";

pub struct Postgres {
    settings: PostgresSettings,
    connection: Option<Connection>,
    is_in_transaction: bool,
    schema: String,
}

impl Postgres {
    pub fn new(settings: PostgresSettings) -> Self {
        Self { settings, connection: None, is_in_transaction: false, schema: String::new() }
    }

    fn connect(&mut self) -> Result<()> {
        if self.connection.is_none() {
            self.connection = Some(self.settings.connect()?);
        }
        Ok(())
    }

    /// Drops the connection if `work` fails.
    fn talk(&mut self, work: impl FnOnce(&mut Connection) -> Result<()>) -> Result<()> {
        let lost = || error!(Unavailable, "the connection was lost");
        work(self.connection.as_mut().ok_or_else(lost)?).inspect_err(|_| self.connection = None)
    }

    /// The rows of `SELECT columns rest`, with NULL as empty text.
    fn texts<const N: usize>(
        &mut self,
        columns: [&str; N],
        rest: &str,
    ) -> Result<Vec<[String; N]>> {
        let mut rows = Vec::new();
        self.select(&columns.map(|column| (column.to_owned(), false)), rest, &mut |row| {
            let text = |at| if let Raw::Text(text) = row[at] { text.into() } else { String::new() };
            rows.push(std::array::from_fn(text));
            Ok(())
        })?;
        Ok(rows)
    }

    fn find_schema(&mut self) -> Result<String> {
        let rest = "FROM pg_tables WHERE tablename = 'ducklake_metadata' ORDER BY 1";
        let found = self.texts(["schemaname"], rest)?.concat();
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
        self.connect()?;
        Ok(self.texts([STAMP], "")?.concat().concat())
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        self.connect()?;
        self.talk(|connection| connection.execute(BEGIN))?;
        self.is_in_transaction = true;
        self.schema = self.find_schema()?;
        Ok(())
    }

    fn end(&mut self) {
        if std::mem::take(&mut self.is_in_transaction) {
            // A connection that is lost has rolled back.
            let _ = self.talk(|connection| connection.execute("ROLLBACK"));
        }
    }

    fn tables(&mut self) -> Result<HashMap<String, Vec<SourceColumn>>> {
        let columns = ["nspname", "relname", "attname", "atttypid = 'bytea'::regtype"];
        let rest = "FROM pg_attribute JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
                    WHERE relkind IN ('r', 'p') AND relname LIKE 'ducklake%'
                      AND attnum > 0 AND NOT attisdropped ORDER BY relname, attnum";
        let mut tables = HashMap::<_, Vec<_>>::new();
        for [schema, table, name, is_blob] in self.texts(columns, rest)? {
            if schema == self.schema {
                let column = SourceColumn::plain(name, is_blob == "true");
                tables.entry(table).or_default().push(column);
            }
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
        let mut each_row = |row: &libpq::Row| {
            let raw =
                row.iter().zip(columns).map(|(value, (_, is_blob))| Raw::of(*value, *is_blob));
            each(&raw.collect::<Vec<_>>())
        };
        self.talk(|connection| connection.query(&sql, &mut each_row))
    }
}
