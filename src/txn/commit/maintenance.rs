//! The steps that move rows between files, and those that forget what no snapshot sees.
//!
//! None of them relies on the table's newest rows, so no append conflicts with one.

use super::rows::{FileRows, changed_rows, is_same_file};
use super::{Commit, Purpose};
use crate::error::Result;
use crate::format::tables::{
    COLUMN, DATA_FILE, DELETE_FILE, FILE_COLUMN_STATS, FILE_PARTITION_VALUE, FILE_VARIANT_STATS,
    INLINED_DELETE, PARTITION_COLUMN, SCHEDULED_FILE, SCHEMA, SNAPSHOT, SNAPSHOT_CHANGES, TABLE,
    TABLE_STATS,
};
use crate::format::{Record, record};
use crate::txn::intent::{FlushedDeletes, InlinedVersion, NewDataFile, SeenFile, TableRef};

/// Together they make DuckDB's racing deletes, merges and flushes fail, and let its inserts pass.
const MERGE_KINDS: [&str; 2] = ["merge_adjacent", "inline_flush"];
const REWRITE_KINDS: [&str; 2] = ["rewrite_delete", "inline_flush"];

impl Commit<'_, '_> {
    pub(super) async fn merge(
        &mut self,
        table: i64,
        partition: Option<i64>,
        sources: &[i64],
        files: &[NewDataFile],
    ) -> Result<()> {
        let seen: Vec<_> = sources
            .iter()
            .map(|&id| SeenFile { id, delete_path: None, inlined_deletes: 0 })
            .collect();
        self.unchanged_files(table, &seen).await?.ok_or_else(|| changed_rows("the table"))?;
        self.forget(table, sources, &[]).await?;
        self.add_dated_files(table, partition, files);
        Ok(())
    }

    pub(super) async fn rewrite(
        &mut self,
        table: &TableRef,
        sources: &[SeenFile],
        files: &[NewDataFile],
    ) -> Result<()> {
        let (id, definition) = self.table(table).await?;
        let found = self.unchanged_files(id, sources).await?;
        found.ok_or_else(|| changed_rows(&table.name))?.iter().for_each(|own| self.end_file(own));
        for new in files {
            let row = self.file_row(id, definition.partition_id, new);
            self.draft.insert(row);
        }
        self.list(&REWRITE_KINDS, id);
        Ok(())
    }

    pub(super) async fn flush_rows(
        &mut self,
        table: i64,
        partition: Option<i64>,
        rows: &[InlinedVersion],
        files: &[NewDataFile],
    ) -> Result<()> {
        let is_dropped = self.draft.live(&TABLE, &[table]).await?.is_empty();
        let found = self.inlined_versions(table, rows).await?.filter(|_| !is_dropped);
        found
            .ok_or_else(|| changed_rows("the table"))?
            .iter()
            .for_each(|row| self.draft.remove(row));
        for old in self.draft.rows(&TABLE_STATS, &[table]).await? {
            let bytes = files
                .iter()
                .map(|own| own.file.size)
                .chain(old.int("file_size_bytes"))
                .sum::<i64>();
            self.draft.replace(&old, old.clone().with("file_size_bytes", bytes));
        }
        self.add_dated_files(table, partition, files);
        Ok(())
    }

    pub(super) async fn flush_deletes(
        &mut self,
        table: i64,
        files: &[FlushedDeletes],
    ) -> Result<()> {
        let keys = || files.iter().map(|own| vec![table, own.data_file]).collect::<Vec<_>>();
        for stored in [&DATA_FILE, &DELETE_FILE, &INLINED_DELETE] {
            self.draft.rows_of(stored, keys()).await?;
        }
        for (FlushedDeletes { data_file, seen, file }, key) in files.iter().zip(keys()) {
            let (data, old) = (
                self.draft.rows(&DATA_FILE, &key).await?.pop(),
                self.draft.rows(&DELETE_FILE, &key).await?,
            );
            let inlined = self.draft.remove_all(&INLINED_DELETE, [key]).await?;
            let is_same = (old.len(), inlined.len()) == (seen.0, seen.1)
                && is_same_file(old.last(), seen.2.as_deref());
            let data = data.filter(|_| is_same).ok_or_else(|| changed_rows("the table"))?;
            self.discard(table, old).await?;
            let row = self.delete_file_row(table, *data_file, &file.file, file.snapshots);
            self.draft.insert(row.with("end_snapshot", data.int("end_snapshot")));
        }
        self.list(&MERGE_KINDS, table);
        Ok(())
    }

    pub(super) async fn expire(&mut self, snapshots: &[i64]) -> Result<()> {
        let ids: Vec<_> =
            snapshots.iter().filter(|&&id| id < self.head.id).map(|&id| vec![id]).collect();
        self.draft.remove_all(&SNAPSHOT, ids.clone()).await?;
        self.draft.remove_all(&SNAPSHOT_CHANGES, ids).await.map(drop)
    }

    /// Removes all that the catalog has of the files, and schedules them.
    pub(super) async fn forget(
        &mut self,
        table: i64,
        data_files: &[i64],
        delete_files: &[[i64; 2]],
    ) -> Result<()> {
        let under = |parts: &[i64]| {
            let each = parts
                .iter()
                .flat_map(|&part| data_files.iter().map(move |&file| vec![table, part, file]));
            each.collect::<Vec<_>>()
        };
        let ids = |rows: Vec<Record>, column| {
            rows.iter().filter_map(|own| own.int(column)).collect::<Vec<_>>()
        };
        let columns = ids(self.draft.rows(&COLUMN, &[table]).await?, "column_id");
        let keys = ids(self.draft.rows(&PARTITION_COLUMN, &[table]).await?, "partition_key_index");
        self.draft.remove_all(&FILE_COLUMN_STATS, under(&columns)).await?;
        self.draft.remove_all(&FILE_VARIANT_STATS, under(&columns)).await?;
        self.draft.remove_all(&FILE_PARTITION_VALUE, under(&keys)).await?;
        let own = || data_files.iter().map(|&file| vec![table, file]).collect::<Vec<_>>();
        self.draft.remove_all(&INLINED_DELETE, own()).await?;
        let mut files = self.draft.remove_all(&DATA_FILE, own()).await?;
        files.extend(self.draft.remove_all(&DELETE_FILE, own()).await?);
        let single: Vec<_> =
            delete_files.iter().map(|&[data, own]| vec![table, data, own]).collect();
        files.extend(self.draft.rows_of(&DELETE_FILE, single).await?);
        self.discard(table, files).await
    }

    /// Removes rows of data files or delete files, and schedules the files for deletion.
    pub(super) async fn discard(&mut self, table: i64, files: Vec<Record>) -> Result<()> {
        files.iter().for_each(|row| self.draft.remove(row));
        if files.is_empty() || self.purpose != Purpose::Commit {
            return Ok(());
        }
        let table_row = self.draft.rows(&TABLE, &[table]).await?.pop();
        let schema_id = table_row.as_ref().and_then(|own| own.int("schema_id")).unwrap_or_default();
        let schema_row = self.draft.rows(&SCHEMA, &[schema_id]).await?.pop();
        let id_of = |row: &Record| row.cells[0].int().unwrap_or_default();
        self.draft
            .rows_of(&SCHEDULED_FILE, files.iter().map(|own| vec![id_of(own)]).collect::<Vec<_>>())
            .await?;
        for file in &files {
            let (mut path, mut is_relative) = (String::new(), true);
            for level in schema_row.iter().chain(&table_row).chain([file]) {
                if level.flag("path_is_relative") == Some(false) && level.text("path").is_some() {
                    (path, is_relative) = (String::new(), false);
                }
                path += level.text("path").unwrap_or_default();
            }
            self.draft.insert(record!(SCHEDULED_FILE, data_file_id: id_of(file), path: path,
                path_is_relative: is_relative, schedule_start: self.new.time));
        }
        Ok(())
    }

    /// As [`Self::live_files`], and also `None` if one has other inlined deletes by now.
    async fn unchanged_files(
        &mut self,
        table: i64,
        seen: &[SeenFile],
    ) -> Result<Option<Vec<FileRows>>> {
        let found = self.live_files(table, seen.iter()).await?;
        Ok(found.filter(|all| {
            all.iter()
                .zip(seen)
                .all(|(own, seen)| own.inlined_deletes.len() == seen.inlined_deletes)
        }))
    }

    /// For files that begin in the past.
    fn add_dated_files(&mut self, table: i64, partition: Option<i64>, files: &[NewDataFile]) {
        for new in files {
            let row = self.file_row(table, partition, new);
            self.draft.insert(row);
        }
        self.list(&MERGE_KINDS, table);
    }
}
