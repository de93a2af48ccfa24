//! A lake whose catalog is a DuckDB file, read through the `duckdb` program.
//!
//! One process is one transaction: while it has the file open, nobody can write to it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::stamp::file_stamp;
use super::{Database, Raw, Selected, SourceColumn};
use crate::error::{Error, Result, bail, error};
use crate::store::one_line;
use crate::types::quote_name;

/// Values are printed in hex, so neither of these can be one.
const NULL: &str = "-";
const END: &str = "end";
/// The machine's zone would drop the seconds of an old offset, and its locale picks a calendar.
const TEXT_FORMS: &str = "SET TimeZone = 'UTC'; SET Calendar = 'gregorian'";

pub struct DuckDb {
    path: PathBuf,
    process: Option<(Child, BufReader<ChildStdout>)>,
}

impl DuckDb {
    pub fn new(path: &Path) -> Self {
        Self { path: path.into(), process: None }
    }

    fn run(&mut self, sql: &str, each: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
        let Some((child, output)) = &mut self.process else {
            bail!(Internal, "no transaction is open")
        };
        // If the program has ended, its output says why.
        let _ = child.stdin.as_mut().map(|input| writeln!(input, "{sql};\nSELECT '{END}';"));
        let mut line = String::new();
        while output.read_line(&mut line).map_err(|e| error!(Unavailable, "duckdb: {e}"))? > 0 {
            if line.trim_end() == END {
                return Ok(());
            }
            each(line.trim_end())?;
            line.clear();
        }
        Err(failure(child))
    }
}

/// DuckDB prints a list of JSON without quotes, so that its elements cannot be told apart. As a
/// list of text, they are quoted.
fn column(name: &str, type_name: &str) -> SourceColumn {
    let mut column = SourceColumn::plain(name.to_owned(), type_name == "BLOB");
    // Every other part is the quoted name of a struct's field.
    let parts = type_name.split('"').enumerate().map(|(at, part)| match at % 2 {
        0 => part.replace("JSON[", "VARCHAR["),
        _ => part.to_owned(),
    });
    let as_text = parts.collect::<Vec<_>>().join("\"");
    if as_text != type_name {
        column.selected.0 = format!("CAST({} AS {as_text})", column.selected.0);
    }
    column
}

fn failure(child: &mut Child) -> Error {
    let mut message = String::new();
    let _ = child.stderr.take().map(|mut errors| errors.read_to_string(&mut message));
    match message.contains("Could not set lock") {
        true => error!(
            Unavailable,
            "it is locked: DuckDB lets nobody read a file that another process has open for writing; detach it there"
        ),
        false => error!(Unavailable, "duckdb failed: {}", one_line(&message)),
    }
}

impl Database for DuckDb {
    fn stamp(&mut self) -> Result<String> {
        file_stamp(&self.path, ".wal")
    }

    fn begin(&mut self, _: bool) -> Result<()> {
        let path = std::path::absolute(&self.path).map_err(|e| error!(Invalid, "{e}"))?;
        let mut command = Command::new("duckdb");
        // An empty start-up file stands in for `~/.duckdbrc`; DuckDB 1.4 has no `-no-init`.
        command.args(["-init", "/dev/null", "-readonly", "-batch", "-bail", "-list", "-noheader"]);
        command.arg(path);
        let started =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = started.map_err(|e| match e.kind() {
            ErrorKind::NotFound => error!(
                NotReady,
                "reading a DuckDB file needs the duckdb program on PATH; `pip install duckdb-cli` installs it"
            ),
            _ => error!(Unavailable, "cannot run duckdb: {e}"),
        })?;
        self.process = child.stdout.take().map(|output| (child, BufReader::new(output)));
        // Sorts would otherwise spill into a directory beside the source.
        let spill = std::env::temp_dir().join(format!("lakeflight-{:x}", rand::random::<u64>()));
        let spill = crate::types::quote_text(&spill.to_string_lossy());
        self.run(
            &format!(
                "SET memory_limit = '512MB'; SET temp_directory = {spill}; {TEXT_FORMS}; BEGIN"
            ),
            &mut |_| Ok(()),
        )
    }

    fn end(&mut self) {
        if let Some((mut child, output)) = self.process.take() {
            // With both pipes closed it ends, also when it runs behind a launcher.
            drop((output, child.stdin.take()));
            let _ = child.wait();
        }
    }

    fn tables(&mut self) -> Result<HashMap<String, Vec<SourceColumn>>> {
        let columns =
            ["table_name", "column_name", "data_type"].map(|name| (name.to_owned(), false));
        let rest = "FROM duckdb_columns() WHERE schema_name = 'main' AND database_name = current_database()
                    AND starts_with(table_name, 'ducklake_') ORDER BY table_name, column_index";
        let mut tables = HashMap::<_, Vec<_>>::new();
        self.select(&columns, rest, &mut |row| {
            if let [Raw::Text(table), Raw::Text(name), Raw::Text(kind)] = *row {
                tables.entry(table.to_owned()).or_default().push(column(name, kind));
            }
            Ok(())
        })?;
        Ok(tables)
    }

    fn table_name(&self, table: &str) -> String {
        quote_name(table)
    }

    fn select(
        &mut self,
        columns: &[Selected],
        rest: &str,
        each: &mut dyn FnMut(&[Raw]) -> Result<()>,
    ) -> Result<()> {
        let printed = columns.iter().map(|(expr, is_blob)| match is_blob {
            true => format!("coalesce(hex({expr}), '{NULL}')"),
            false => format!("coalesce(hex(encode(CAST({expr} AS VARCHAR))), '{NULL}')"),
        });
        let sql =
            format!("SELECT concat_ws(',', {}) {rest}", printed.collect::<Vec<_>>().join(", "));
        self.run(&sql, &mut |line| {
            let fields = line.split(',').map(|field| {
                if field == NULL { Some(None) } else { hex::decode(field).ok().map(Some) }
            });
            let fields =
                fields.collect::<Option<Vec<_>>>().filter(|fields| fields.len() == columns.len());
            let fields = fields
                .ok_or_else(|| error!(Unavailable, "duckdb printed something that is no row"))?;
            let raw = fields
                .iter()
                .zip(columns)
                .map(|(field, (_, is_blob))| Raw::of(field.as_deref(), *is_blob));
            each(&raw.collect::<Vec<_>>())
        })
    }

    fn casts_values(&self) -> bool {
        true
    }
}

impl Drop for DuckDb {
    fn drop(&mut self) {
        self.end();
    }
}
