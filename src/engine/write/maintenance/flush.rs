//! Moves inlined rows and inlined deletes into files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::stream::{self, StreamExt};

use super::Run;
use super::units::{Compaction, Counts, Report, Scope, Subject, UNIT_FILES, each_table, in_units};
use crate::catalog::Row;
use crate::engine::write::sink::{in_schema, schema_of, write_sorted};
use crate::engine::write::work::Work;
use crate::error::Result;
use crate::format::tables::{INLINED_DELETE, INLINED_ROW, SCHEMA_VERSIONS};
use crate::lake::VirtualColumn::{RowId, SnapshotId};
use crate::lake::files::DataFile;
use crate::lake::scan::read_inlined_table;
use crate::lake::write::{DataWriter, Partitioning, Trailing};
use crate::lake::{LakeTable, Selection};
use crate::txn::{Definition, Draft, InlinedVersion, Step};
use crate::types::value::Value;

/// About how many inlined rows one commit flushes at most.
const UNIT_ROWS: u64 = 50_000;

struct Flushing;

enum Flush {
    /// Every version of some rows, ascending by row id.
    Rows(Arc<InlinedTable>, Vec<InlinedVersion>),
    /// Each gets one delete file, for all of its history.
    Deletes(Vec<DataFile>),
}

/// What the inlined rows of one schema version have in common.
struct InlinedTable {
    /// With the columns of that version.
    then: LakeTable,
    definition: Definition,
}

pub async fn flush(run: &Run<'_>, scope: &Scope) -> Result<Report> {
    let mut report = each_table(run, scope, &Flushing).await?;
    report.dedup_by(|next, first| {
        (next[..2] == first[..2])
            .then(|| first[2] = Value::Int(first[2].int() + next[2].int()))
            .is_some()
    });
    Ok(report)
}

impl Compaction for Flushing {
    type Unit = Flush;

    async fn plan(&self, work: &Work<'_>, subject: &Subject<'_>) -> Result<Vec<Flush>> {
        let rows = plan_rows(work, subject).await?;
        if rows.is_empty() { plan_deletes(work, subject).await } else { Ok(rows) }
    }

    async fn carry_out(
        &self,
        work: &mut Work<'_>,
        subject: &Subject<'_>,
        unit: Flush,
    ) -> Result<Counts> {
        let &Subject { target, table, .. } = subject;
        match unit {
            Flush::Rows(inlined, rows) => flush_rows(work, subject, &inlined, rows).await,
            Flush::Deletes(data_files) => {
                let (history, mut files) = (with_deletes(work, table)?, Vec::new());
                for data in &data_files {
                    files.push(target.destination.flush_deletes(&history, data).await?);
                }
                work.add(false, Step::FlushDeletes { table: table.id, files }).await?;
                Ok(Vec::new())
            }
        }
    }
}

/// For the oldest inlined table that has rows.
async fn plan_rows(
    work: &Work<'_>,
    &Subject { table, until, .. }: &Subject<'_>,
) -> Result<Vec<Flush>> {
    let (state, id) = (work.state(), table.id);
    let stored = state.read(&INLINED_ROW, &[id]).await?;
    let Some(oldest) = stored.iter().find(|own| own.int("begin_snapshot") <= Some(until)) else {
        return Ok(Vec::new());
    };
    let version = oldest.id("schema_version")?;
    let has_version = |own: &Row| own.int("schema_version") == Some(version);
    let life = |own: Row| {
        Ok(InlinedVersion {
            schema_version: version,
            row_id: own.id("row_id")?,
            begin: own.int("begin_snapshot"),
            end: own.int("end_snapshot"),
        })
    };
    let versions = stored.iter().filter(has_version).map(life).collect::<Result<Vec<_>>>()?;
    let made = state.read(&SCHEMA_VERSIONS, &[id]).await?;
    let made = made.iter().find(has_version).and_then(|own| own.int("begin_snapshot"));
    let at = made.map_or_else(|| oldest.id("begin_snapshot"), Ok)?;
    let then = table.as_of(at, Selection::Inserted(0..=work.base))?;
    let definition = Definition::read(&mut Draft::new(state), id, at).await?;
    let inlined = Arc::new(InlinedTable { then, definition });
    let rows = versions.chunk_by(|a, b| a.row_id == b.row_id).collect();
    let units = in_units(rows, UNIT_ROWS, |own| own.len() as u64);
    Ok(units.into_iter().map(|own| Flush::Rows(inlined.clone(), own.concat())).collect())
}

async fn flush_rows(
    work: &mut Work<'_>,
    subject: &Subject<'_>,
    InlinedTable { then, definition }: &InlinedTable,
    rows: Vec<InlinedVersion>,
) -> Result<Counts> {
    let (version, ids) = (rows[0].schema_version, rows[0].row_id..=rows[rows.len() - 1].row_id);
    let batches = read_inlined_table(then, version, ids, &[RowId, SnapshotId]).await?;
    let ends: HashMap<_, _> =
        rows.iter().map(|own| ((Some(own.row_id), own.begin), own.end)).collect();
    let schema = schema_of(&then.columns, Trailing::End);
    let with_ends = |batch: RecordBatch| {
        let [ids, begins] =
            [2, 1].map(|back| batch.column(batch.num_columns() - back).as_primitive::<Int64Type>());
        let own: Int64Array =
            ids.iter().zip(begins).map(|key| ends.get(&key).copied().flatten()).collect();
        in_schema(&schema, &[batch.columns(), &[Arc::new(own)]].concat())
    };
    let writer = DataWriter::new(
        &subject.target.destination,
        &then.columns,
        Partitioning::new(&definition.partitioning, &then.columns)?,
        Trailing::End,
    )?;
    let batches = stream::iter(batches).map(with_ends).boxed_local();
    let files = write_sorted(work, writer, &subject.order_for(then), batches).await?;
    let (count, partition) = (rows.len() as i64, definition.partition_id);
    work.add(false, Step::FlushRows { table: then.id, partition, rows, files }).await?;
    Ok(vec![vec![count]])
}

async fn plan_deletes(
    work: &Work<'_>,
    &Subject { table, until, .. }: &Subject<'_>,
) -> Result<Vec<Flush>> {
    let inlined = work.state().read(&INLINED_DELETE, &[table.id]).await?;
    if !inlined.iter().any(|own| own.int("begin_snapshot") <= Some(until)) {
        return Ok(Vec::new());
    }
    let mut files = with_deletes(work, table)?.files().await?;
    files.retain(|own| own.inlined_deletes.iter().any(|own| own.snapshot <= until));
    Ok(in_units(files, UNIT_FILES as u64, |_| 1).into_iter().map(Flush::Deletes).collect())
}

/// The table as its deletes of all time.
fn with_deletes(work: &Work<'_>, table: &LakeTable) -> Result<LakeTable> {
    table.as_of(work.base, Selection::Deleted(0..=work.base))
}
