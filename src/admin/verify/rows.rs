//! Checks that rows make sense together. They come table by table, parents first, in key order.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Finding;
use crate::format::row::{self, Cell};
use crate::format::tables::{
    self, COLUMN, DATA_FILE, DELETE_FILE, INLINED_DELETE, INLINED_ROW, SCHEMA, TABLE, Table, VIEW,
};
use crate::format::{Change, key};

pub struct RowChecks {
    from_rocklake: bool,
    findings: Vec<Finding>,
    /// Warnings that many rows can share, with a count and the first key.
    repeated: BTreeMap<(&'static str, &'static str), (u64, Vec<u8>)>,
    schemas: HashSet<i64>,
    tables: HashSet<i64>,
    files: HashSet<[i64; 2]>,
    /// Live tables in which no live column has been seen yet.
    without_columns: BTreeMap<i64, EmptyTable>,
    /// The ids that the last row is a version of, and when its versions end.
    last: (Vec<u8>, Vec<(i64, i64)>),
    /// The tables that RockLake's rename may have emptied, by the snapshot at which each began.
    renamed_at: HashMap<i64, i64>,
}

struct EmptyTable {
    name: String,
    key: Vec<u8>,
    /// The rows that ended as the table was renamed, made live again.
    revived: Vec<Change>,
}

struct Checked<'a> {
    table: &'static Table,
    key: &'a [u8],
    cells: &'a [Cell<'a>],
}

impl Checked<'_> {
    fn int(&self, name: &str) -> Option<i64> {
        self.cells[self.table.position(name)?].int()
    }

    fn text(&self, name: &str) -> &str {
        self.table.position(name).and_then(|at| self.cells[at].text()).unwrap_or_default()
    }

    fn error(&self, kind: &'static str, message: String) -> Finding {
        Finding::error(kind, message).at(self.table.name, self.key)
    }
}

impl RowChecks {
    pub fn new(from_rocklake: bool) -> Self {
        Self {
            from_rocklake,
            findings: Vec::new(),
            repeated: BTreeMap::new(),
            schemas: HashSet::new(),
            tables: HashSet::new(),
            files: HashSet::new(),
            without_columns: BTreeMap::new(),
            last: Default::default(),
            renamed_at: HashMap::new(),
        }
    }

    /// By table id and file id.
    pub fn has_file(&self, ids: [i64; 2]) -> bool {
        self.files.contains(&ids)
    }

    pub fn check(&mut self, table: &'static Table, key: &[u8], cells: &[Cell]) {
        let row = Checked { table, key, cells };
        let (table_id, is_live) = (row.int("table_id"), row.int("end_snapshot").is_none());
        let file = table_id.zip(row.int("data_file_id")).map(<[i64; 2]>::from);
        if *table == SCHEMA {
            self.schemas.extend(row.int("schema_id"));
        } else if *table == TABLE {
            self.add_table(&row);
        } else if *table == DATA_FILE {
            self.files.extend(file);
        } else if *table == COLUMN && is_live {
            self.without_columns.remove(&table_id.unwrap_or(-1));
        }

        let is_nameless = ["view_name", "macro_name"]
            .iter()
            .any(|name| table.position(name).is_some() && row.text(name).is_empty());
        let is_blank = *table == tables::SCHEDULED_FILE && row.text("path").is_empty();
        let is_orphan = table_id.is_some_and(|id| !self.tables.contains(&id));
        let lacks_schema =
            is_live && [&VIEW, &tables::MACRO].contains(&table) && !self.has_schema(&row);
        let lacks_file = file.is_some_and(|file| !self.files.contains(&file));
        if *table == DELETE_FILE && (row.text("path").is_empty() || file.is_none() || lacks_file) {
            let id = row.int("delete_file_id").unwrap_or_default();
            let message = format!(
                "delete file {id} points at no data file, so a delete was lost and its rows are back"
            );
            self.findings.push(row.error("dangling_delete", message));
        } else if self.from_rocklake
            && (is_nameless || is_blank || (is_orphan && table_id == Some(0)))
        {
            self.count("placeholder", &row);
        } else if self.from_rocklake && table.name.ends_with("_stats") {
            self.count("untrusted_statistics", &row);
        } else if is_orphan || lacks_file || lacks_schema {
            self.count("dangling_row", &row);
        } else {
            self.check_versions(&row);
        }
        self.note_if_emptied(&row);
    }

    pub fn finish(mut self) -> Vec<Finding> {
        for EmptyTable { name, key, revived } in self.without_columns.into_values() {
            let finding =
                Finding::error("table_without_columns", format!("table {name} has no columns"))
                    .at(TABLE.name, &key);
            let has_columns = revived.iter().any(|change| change.key[0] == COLUMN.tag);
            self.findings.push(match has_columns {
                true => finding.remedy(
                    "give it back the columns, files and rows that RockLake's rename ended",
                    revived,
                ),
                false => finding,
            });
        }
        for ((kind, table), (count, key)) in self.repeated {
            let what = match kind {
                "placeholder" => "placeholders that RockLake wrote; the views leave them out",
                "untrusted_statistics" => "statistics that RockLake wrote; they are never used",
                "overlapping_deletes" => {
                    "deletes that overlap others of the same file; their union is applied"
                }
                _ => "of a schema, table or file that does not exist; the views leave them out",
            };
            self.findings.push(
                Finding::warning(kind, format!("{count} rows, from this one on, are {what}"))
                    .at(table, &key),
            );
        }
        self.findings
    }

    fn has_schema(&self, row: &Checked) -> bool {
        row.int("schema_id").is_some_and(|id| self.schemas.contains(&id))
    }

    fn add_table(&mut self, row: &Checked) {
        let Some(id) = row.int("table_id") else { return };
        let (was_known, name) = (!self.tables.insert(id), row.text("table_name").to_owned());
        if row.int("end_snapshot").is_some() {
            return;
        }
        if !self.has_schema(row) {
            self.findings.push(row.error(
                "table_without_schema",
                format!("the schema of table {name} does not exist"),
            ));
        }
        if self.from_rocklake && was_known {
            self.renamed_at.extend(row.int("begin_snapshot").map(|begin| (id, begin)));
        }
        self.without_columns
            .insert(id, EmptyTable { name, key: row.key.to_vec(), revived: Vec::new() });
    }

    /// Two versions of one thing must not be visible at once.
    fn check_versions(&mut self, row: &Checked) {
        let table = row.table;
        let id_parts = match table {
            _ if [&SCHEMA, &TABLE, &VIEW].contains(&table) => 1,
            _ if [&COLUMN, &DATA_FILE, &DELETE_FILE].contains(&table) => 2,
            _ if *table == INLINED_DELETE => 3,
            _ => return,
        };
        let ids = key::prefix(table.tag, table.key[..id_parts].iter().map(|part| row.int(part)));
        if ids != self.last.0 {
            self.last = (ids, Vec::new());
        }
        let (begin, end) = (
            row.int("begin_snapshot").unwrap_or(i64::MAX),
            row.int("end_snapshot").unwrap_or(i64::MAX),
        );
        let overlaps = self
            .last
            .1
            .iter()
            .any(|&(other_begin, other_end)| begin.max(other_begin) < end.min(other_end));
        self.last.1.push((begin, end));
        if overlaps && [&DELETE_FILE, &INLINED_DELETE].contains(&table) {
            self.count("overlapping_deletes", row);
        } else if overlaps {
            let ids = table.key[..id_parts]
                .iter()
                .map(|part| format!("{part} {}", row.int(part).unwrap_or_default()));
            let message = format!(
                "two versions of {} are visible at snapshot {begin}",
                ids.collect::<Vec<_>>().join(", ")
            );
            self.findings.push(row.error("overlapping_versions", message));
        }
    }

    fn note_if_emptied(&mut self, row: &Checked) {
        if [&COLUMN, &DATA_FILE, &DELETE_FILE, &INLINED_ROW].contains(&row.table)
            && let Some((id, end)) = row.int("table_id").zip(row.int("end_snapshot"))
            && self.renamed_at.get(&id) == Some(&end)
            && let Some((empty, at)) =
                self.without_columns.get_mut(&id).zip(row.table.position("end_snapshot"))
        {
            let mut cells = row.cells.to_vec();
            cells[at] = Cell::Null;
            empty.revived.push(Change::put(row.key, row::encode(row.table.columns, &cells)));
        }
    }

    fn count(&mut self, kind: &'static str, row: &Checked) {
        self.repeated.entry((kind, row.table.name)).or_insert_with(|| (0, row.key.to_vec())).0 += 1;
    }
}
