//! Writes delete files, and picks the form of each delete.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use futures::stream::{self, StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::data::span;
use super::file::Encoder;
use super::layout::{Layout, internal_column};
use super::{Destination, snapshot_column};
use crate::error::{Error, Result};
use crate::lake::files::DataFile;
use crate::lake::scan::Deletes;
use crate::lake::{LakeTable, Selection};
use crate::txn::{DeleteForm, FileDelete, FlushedDeletes, NewDeleteFile, NewFile, SeenFile};

const GROUP_ROWS: usize = 122_880;
const PARALLEL_FILES: usize = 8;

impl Destination {
    /// Deletes positions of rows that `table` has at its snapshot. `stored` is the newest snapshot that is
    /// committed. The flushes must be applied before the deletes.
    pub async fn delete(
        &self,
        table: &LakeTable,
        touched: Vec<(&DataFile, RoaringTreemap)>,
        stored: Option<i64>,
    ) -> Result<(Vec<FlushedDeletes>, Vec<FileDelete>)> {
        // DuckDB's flush dates a file's live delete file back to its oldest inlined delete. An ended one
        // would then be visible beside it, and rows would come twice. So none ends while there is such a delete.
        let must_flush = |data: &DataFile| {
            data.delete_files.iter().any(|own| Some(own.begin_snapshot) <= stored)
                && data.inlined_deletes.iter().any(|own| Some(own.snapshot) <= stored)
        };
        let history = match stored.filter(|_| touched.iter().any(|(data, _)| must_flush(data))) {
            Some(last) => {
                let history = table.as_of(last, Selection::Deleted(0..=last))?;
                Some((history.files().await?, history))
            }
            None => None,
        };
        let delete_from = async |(data, positions): (&DataFile, RoaringTreemap)| {
            let past =
                history.as_ref().filter(|_| must_flush(data)).and_then(|(files, history)| {
                    let at = files.binary_search_by_key(&data.id, |own| own.id).ok()?;
                    Some((history, &files[at]))
                });
            let is_stored = Some(data.file.begin_snapshot) <= stored;
            let form = self.delete_form(table, data, positions, is_stored, past.is_some()).await?;
            let (DeleteForm::File(_) | DeleteForm::Whole, Some((history, past))) = (&form, past)
            else {
                return Ok((None, FileDelete { seen: data.into(), form }));
            };
            let mut flushed = self.flush_deletes(history, past).await?;
            // A transaction's own inlined deletes go too: the new delete file has them.
            flushed.seen.1 = data.inlined_deletes.len();
            let delete_path = Some(flushed.file.file.path.clone());
            let seen = SeenFile { id: data.id, delete_path, inlined_deletes: 0 };
            Ok::<_, Error>((Some(flushed), FileDelete { seen, form }))
        };
        let (flushes, deletes): (Vec<_>, _) =
            stream::iter(touched).map(delete_from).buffered(PARALLEL_FILES).try_collect().await?;
        Ok((flushes.into_iter().flatten().collect(), deletes))
    }

    /// Writes one delete file for all of a data file's history. `history` selects the deleted rows.
    pub async fn flush_deletes(
        &self,
        history: &LakeTable,
        data: &DataFile,
    ) -> Result<FlushedDeletes> {
        let deletes = Deletes::read(history, data).await?;
        let ends = deletes
            .all
            .iter()
            .filter_map(|position| Some((position.cast_signed(), deletes.deleted_at(position)?)));
        let file = self.write_dated_deletes(&data.file.path, ends.collect()).await?;
        let seen =
            (data.delete_files.len(), data.inlined_deletes.len(), SeenFile::from(data).delete_path);
        Ok(FlushedDeletes { data_file: data.id, seen, file })
    }

    /// With `replaces_inlined`, the inlined deletes are flushed first, and a delete file has their positions too.
    async fn delete_form(
        &self,
        table: &LakeTable,
        data: &DataFile,
        positions: RoaringTreemap,
        is_stored: bool,
        replaces_inlined: bool,
    ) -> Result<DeleteForm> {
        // Of a file that ends with inlined deletes, DuckDB's change feed gives only those.
        let may_end = !is_stored || replaces_inlined || data.inlined_deletes.is_empty();
        let known = (data.inlined_deletes.len() as u64).saturating_add(positions.len());
        if may_end && known == data.record_count {
            return Ok(DeleteForm::Whole);
        }
        if positions.len() <= self.options.inlining_limit()? as u64 {
            return Ok(DeleteForm::Inlined(positions.iter().map(u64::cast_signed).collect()));
        }
        let mut all = Deletes::read(table, data).await?.all | positions;
        if may_end && all.len() == data.record_count {
            return Ok(DeleteForm::Whole);
        }
        if !replaces_inlined {
            // DuckDB adds the two kinds of delete up, so no position may be in both.
            all -= data.inlined_deletes.iter().map(|own| own.position).collect::<RoaringTreemap>();
        }
        let ends = all.into_iter().map(|at| (at.cast_signed(), 0));
        self.write_deletes(&data.file.path, ends, false).await.map(DeleteForm::File)
    }

    /// `ends` are positions, which ascend, each with the snapshot that deleted it.
    pub async fn write_dated_deletes(
        &self,
        data_path: &str,
        ends: Vec<(i64, i64)>,
    ) -> Result<NewDeleteFile> {
        let snapshots = span(ends.iter().map(|own| own.1));
        Ok(NewDeleteFile {
            file: self.write_deletes(data_path, ends.into_iter(), true).await?,
            snapshots,
        })
    }

    async fn write_deletes(
        &self,
        data_path: &str,
        mut ends: impl Iterator<Item = (i64, i64)>,
        is_dated: bool,
    ) -> Result<NewFile> {
        let mut columns = vec![
            internal_column("file_path", i32::MAX - 1, "varchar")?,
            internal_column("pos", i32::MAX - 2, "int64")?,
        ];
        columns.extend(is_dated.then(snapshot_column).transpose()?);
        let encoder = Encoder::new(Layout::new(columns)?, self.options.parquet()?)?;
        let mut file = self.start_file(&encoder, "", "-delete")?;
        loop {
            let (positions, snapshots): (Vec<_>, Vec<_>) = ends.by_ref().take(GROUP_ROWS).unzip();
            if positions.is_empty() {
                return file.finish().await;
            }
            let arrays: [(&str, ArrayRef); 3] = [
                (
                    "path",
                    Arc::new(StringArray::from_iter_values(positions.iter().map(|_| data_path))),
                ),
                ("position", Arc::new(Int64Array::from(positions))),
                ("snapshot", Arc::new(Int64Array::from(snapshots))),
            ];
            file.append(encoder.encode(&[RecordBatch::try_from_iter(arrays)?])?).await?;
        }
    }
}

impl From<&DataFile> for SeenFile {
    fn from(data: &DataFile) -> Self {
        let delete_path = data.delete_files.last().map(|own| own.path.clone());
        Self { id: data.id, delete_path, inlined_deletes: data.inlined_deletes.len() }
    }
}
