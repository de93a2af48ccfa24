//! The steps that insert and delete rows.

use std::collections::HashSet;

use super::{Commit, Purpose, conflict};
use crate::error::{Error, Result};
use crate::format::tables::{
    COLUMN_MAPPING, DATA_FILE, DELETE_FILE, FILE_COLUMN_STATS, FILE_PARTITION_VALUE,
    INLINED_DELETE, INLINED_ROW, NAME_MAPPING, TABLE_COLUMN_STATS, TABLE_STATS,
};
use crate::format::{Record, record};
use crate::txn::bounds;
use crate::txn::intent::{
    ColumnStats, DeleteForm, FileDelete, InlinedRow, InlinedVersion, MappedName, NewDataFile,
    NewFile, SeenFile, TableRef,
};

/// DuckDB judges its races by `changes_made` alone. With all three, it loses each against a delete of ours.
const DELETE_KINDS: [&str; 3] = ["deleted_from_table", "inlined_delete", "rewrite_delete"];

/// A live data file's rows in the catalog.
pub(super) struct FileRows {
    pub data: Record,
    pub delete_file: Option<Record>,
    pub inlined_deletes: Vec<Record>,
}

impl Commit<'_, '_> {
    pub(super) async fn expect_no_new_rows(
        &mut self,
        table: &TableRef,
        since: i64,
        excludes_inserts: bool,
    ) -> Result<()> {
        let (id, _) = self.table(table).await?;
        let own = self.new.id;
        let is_new = |at: Option<i64>| at.is_some_and(|at| at > since && at != own);
        let files = self.draft.live(&DATA_FILE, &[id]).await?;
        if files.iter().any(|own| is_new(own.int("partial_max").or(own.int("begin_snapshot"))))
            || self
                .draft
                .live(&INLINED_ROW, &[id])
                .await?
                .iter()
                .any(|own| is_new(own.int("begin_snapshot")))
        {
            return Err(conflict(format_args!("written rows to {}", table.name)));
        }
        if excludes_inserts {
            self.list(&["inlined_delete"], id);
        }
        Ok(())
    }

    pub(super) async fn insert_rows(
        &mut self,
        table: &TableRef,
        rows: &[InlinedRow],
        stats: &[ColumnStats],
    ) -> Result<()> {
        let (id, definition) = self.table(table).await?;
        let version =
            definition.layout.ok_or_else(|| conflict(format_args!("altered {}", table.name)))?;
        let new_ids = rows.iter().filter(|own| own.row_id.is_none()).count() as i64;
        let first = self.count_in(id, [rows.len() as i64, new_ids, 0], stats).await?;
        for (row, new_id) in rows.iter().zip(first..) {
            self.begin(record!(INLINED_ROW, table_id: id, schema_version: version,
                row_id: row.row_id.unwrap_or(new_id), content: row.content.clone()));
        }
        self.draft
            .edits
            .layouts
            .entry((id, version))
            .or_insert_with(|| definition.columns.to_vec());
        // An attached DuckDB keeps the table's next row id until this counter moves.
        self.new_file_id();
        self.list(&["inlined_insert"], id);
        Ok(())
    }

    pub(super) async fn insert_files(
        &mut self,
        table: &TableRef,
        files: &[NewDataFile],
        mapping: Option<&[MappedName]>,
    ) -> Result<()> {
        let (id, definition) = self.table(table).await?;
        let mapping_id = mapping.map(|names| self.add_mapping(id, names));
        for new in files {
            let NewFile { rows, size, .. } = new.file;
            let first = self.count_in(id, [rows, rows, size], &new.stats).await?;
            let row = self.file_row(id, definition.partition_id, new);
            self.draft.insert(
                row.with("row_id_start", (!new.has_row_ids).then_some(first))
                    .with("mapping_id", mapping_id),
            );
        }
        self.list(&["inserted_into_table"], id);
        Ok(())
    }

    pub(super) async fn delete(
        &mut self,
        table: &TableRef,
        inlined: &[InlinedVersion],
        files: &[FileDelete],
    ) -> Result<()> {
        let (id, _) = self.table(table).await?;
        let changed = || changed_rows(&table.name);
        for row in self.inlined_versions(id, inlined).await?.ok_or_else(changed)? {
            self.retire(&row);
        }
        let found =
            self.live_files(id, files.iter().map(|own| &own.seen)).await?.ok_or_else(changed)?;
        for (FileDelete { seen, form }, rows) in files.iter().zip(found) {
            let file = self.file_id(seen.id);
            match form {
                // Deletes of other rows of the file are no conflict.
                DeleteForm::Inlined(positions) => {
                    let gone: HashSet<_> =
                        rows.inlined_deletes.iter().filter_map(|own| own.int("row_id")).collect();
                    for &position in positions {
                        if gone.contains(&position) {
                            return Err(changed());
                        }
                        self.begin(record!(INLINED_DELETE, table_id: id, data_file_id: file, row_id: position));
                    }
                }
                _ if rows.inlined_deletes.len() != seen.inlined_deletes => return Err(changed()),
                DeleteForm::Whole if self.is_own(&rows.data) => {
                    self.forget(id, &[file], &[]).await?
                }
                DeleteForm::Whole => self.end_file(&rows),
                DeleteForm::File(new) => {
                    match rows.delete_file {
                        Some(own) if self.is_own(&own) => self.discard(id, vec![own]).await?,
                        other => other.iter().for_each(|own| self.end(own)),
                    }
                    let row = self.delete_file_row(id, file, new, None);
                    self.draft.insert(row);
                }
            }
        }
        self.list(&DELETE_KINDS, id);
        Ok(())
    }

    /// Its delete file ends too, unless it has inlined deletes. DuckDB's flush of those would put a second delete file beside one
    /// that has ended, and then read the rows of earlier snapshots twice.
    pub(super) fn end_file(&mut self, rows: &FileRows) {
        let delete_file = rows.delete_file.iter().filter(|_| rows.inlined_deletes.is_empty());
        delete_file.chain([&rows.data]).for_each(|own| self.end(own));
    }

    /// The row of each, or `None` if one is not as it was.
    pub(super) async fn inlined_versions(
        &mut self,
        table: i64,
        seen: &[InlinedVersion],
    ) -> Result<Option<Vec<Record>>> {
        let keys: Vec<_> = seen
            .iter()
            .map(|own| vec![table, own.schema_version, self.row_id(own.row_id)])
            .collect();
        self.draft.rows_of(&INLINED_ROW, keys.clone()).await?;
        let mut found = Vec::new();
        for (own, key) in seen.iter().zip(keys) {
            let life = (Some(own.begin.unwrap_or(self.new.id)), own.end);
            let versions = self.draft.rows(&INLINED_ROW, &key).await?;
            found.push(
                versions
                    .into_iter()
                    .find(|row| (row.int("begin_snapshot"), row.int("end_snapshot")) == life),
            );
        }
        Ok(found.into_iter().collect())
    }

    /// The rows of each, or `None` if one has ended, or has another delete file.
    pub(super) async fn live_files(
        &mut self,
        table: i64,
        seen: impl Iterator<Item = &SeenFile> + Clone,
    ) -> Result<Option<Vec<FileRows>>> {
        let keys: Vec<_> = seen.clone().map(|own| vec![table, self.file_id(own.id)]).collect();
        for stored in [&DATA_FILE, &DELETE_FILE, &INLINED_DELETE] {
            self.draft.rows_of(stored, keys.clone()).await?;
        }
        let mut found = Vec::new();
        for (own, key) in seen.zip(keys) {
            let (data, mut deletes) = (
                self.draft.live(&DATA_FILE, &key).await?.pop(),
                self.draft.live(&DELETE_FILE, &key).await?,
            );
            let delete_file = deletes.pop();
            let is_same = deletes.is_empty()
                && is_same_file(delete_file.as_ref(), own.delete_path.as_deref());
            let Some(data) = data.filter(|_| is_same) else { return Ok(None) };
            found.push(FileRows {
                data,
                delete_file,
                inlined_deletes: self.draft.rows(&INLINED_DELETE, &key).await?,
            });
        }
        Ok(Some(found))
    }

    /// Inserts the file's statistics and partition values, and returns its own row for the caller to insert.
    pub(super) fn file_row(
        &mut self,
        table: i64,
        partition: Option<i64>,
        new: &NewDataFile,
    ) -> Record {
        let id = self.new_file_id();
        for stats in &new.stats {
            let [min, max] = bounds::of_file(stats).map_or([None, None], |own| own.map(Some));
            self.draft.insert(record!(FILE_COLUMN_STATS, data_file_id: id, table_id: table, column_id: stats.column_id,
                column_size_bytes: stats.bytes, value_count: stats.values, null_count: stats.nulls, min_value: min,
                max_value: max, contains_nan: stats.data_type.is_floating().then_some(stats.has_nan)));
        }
        for (value, at) in new.partition_values.iter().zip(0_i64..) {
            self.draft.insert(record!(FILE_PARTITION_VALUE, data_file_id: id, table_id: table,
                partition_key_index: at, partition_value: value.clone()));
        }
        if let Some(deletes) = &new.deletes {
            let row = self.delete_file_row(table, id, &deletes.file, deletes.snapshots);
            self.draft.insert(row);
        }
        let row = record!(DATA_FILE, data_file_id: id, table_id: table, file_format: "parquet", record_count: new.file.rows,
            partition_id: partition.filter(|_| !new.partition_values.is_empty()));
        self.with_file(row, &new.file, new.snapshots)
    }

    pub(super) fn delete_file_row(
        &mut self,
        table: i64,
        data_file: i64,
        file: &NewFile,
        snapshots: Option<(i64, i64)>,
    ) -> Record {
        let row = record!(DELETE_FILE, delete_file_id: self.new_file_id(), table_id: table, data_file_id: data_file,
            format: "parquet", delete_count: file.rows);
        self.with_file(row, file, snapshots)
    }

    fn with_file(&self, row: Record, file: &NewFile, snapshots: Option<(i64, i64)>) -> Record {
        let (begin, partial_max) = snapshots.unzip();
        row.with("begin_snapshot", begin.unwrap_or(self.new.id))
            .with("partial_max", partial_max)
            .with("path", file.path.clone())
            .with("path_is_relative", file.is_relative)
            .with("file_size_bytes", file.size)
            .with("footer_size", file.footer_size)
    }

    fn add_mapping(&mut self, table: i64, names: &[MappedName]) -> i64 {
        let id = self.new_file_id();
        self.draft
            .insert(record!(COLUMN_MAPPING, mapping_id: id, table_id: table, type: "map_by_name"));
        for (own, at) in names.iter().zip(0_i64..) {
            self.draft.insert(record!(NAME_MAPPING, mapping_id: id, column_id: at, source_name: own.name.clone(),
                target_field_id: own.column_id, parent_column: own.parent, is_partition: own.is_partition));
        }
        id
    }

    /// Adds rows, row ids and bytes to the table's statistics, and returns the first of those row ids.
    async fn count_in(
        &mut self,
        table: i64,
        added: [i64; 3],
        stats: &[ColumnStats],
    ) -> Result<i64> {
        let old = self.draft.remove_all(&TABLE_STATS, [vec![table]]).await?.pop();
        let before = |name| old.as_ref().and_then(|own| own.int(name)).unwrap_or_default();
        let ([rows, row_ids, bytes], next) = (added, before("next_row_id"));
        self.draft.insert(
            record!(TABLE_STATS, table_id: table, record_count: before("record_count") + rows,
            next_row_id: next + row_ids, file_size_bytes: before("file_size_bytes") + bytes),
        );
        let (is_first, stored) =
            (old.is_none(), self.draft.rows(&TABLE_COLUMN_STATS, &[table]).await?);
        for stats in stats {
            let at =
                stored.binary_search_by_key(&Some(stats.column_id), |own| own.int("column_id"));
            let row = at.ok().map(|at| stored[at].clone()).inspect(|own| self.draft.remove(own));
            let blank = || {
                is_first.then(
                    || record!(TABLE_COLUMN_STATS, table_id: table, column_id: stats.column_id),
                )
            };
            if let Some(row) =
                row.or_else(blank).and_then(|row| bounds::widened(row, stats, is_first))
            {
                self.draft.insert(row);
            }
        }
        let provisional = self.next_provisional_row;
        let first = if self.purpose == Purpose::Preview { provisional } else { next };
        self.row_ids.insert(provisional, first);
        self.next_provisional_row += row_ids;
        Ok(first)
    }
}

pub(super) fn changed_rows(table: &str) -> Error {
    conflict(format_args!("changed or moved the same rows of {table}"))
}

/// `path` is a whole one. No two files have the same name.
pub(super) fn is_same_file(row: Option<&Record>, path: Option<&str>) -> bool {
    match (row.and_then(|own| own.text("path")), path) {
        (Some(stored), Some(whole)) => whole.ends_with(stored),
        (stored, whole) => stored == whole,
    }
}
