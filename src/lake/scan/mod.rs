//! Reads the rows of a lake table.
//!
//! Planning reads the catalog: it lists the files that a snapshot sees, drops those whose statistics
//! rule out the filter ([`prune`]), decodes the [`inlined`] rows, and cuts the rest into [`tasks`].
//! Running reads only files. For each, [`file_reader`] matches its fields to the table's columns by
//! id, leaves out the rows that [`deletes`] mark, and has [`conform`] turn old types into today's.
//!
//! So `SELECT * FROM orders WHERE day = '2026-03-01'` on 1,000 daily files plans one task of one file.

mod bucket;
mod conform;
mod deletes;
mod file_reader;
mod hive;
mod inlined;
mod mapping;
mod prune;
pub mod puffin;
mod source;
mod spec;
mod statistics;
pub mod tasks;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::physical_plan::ExecutionPlan;

use super::stats::integer_spans;
use super::table::LakeTable;
use crate::error::{Result, bail};
use inlined::read_inlined;
use mapping::NameMapping;
use prune::prune;
use source::LakeSource;
use spec::{Output, ScanSpec};
use tasks::{ScanTask, plan_tasks};

/// A scan that stops within this many rows is quicker in one partition.
const MAX_SERIAL_LIMIT: usize = 100_000;

/// `filters` only skip work, so the caller must apply them again.
pub async fn plan_scan(
    table: &LakeTable,
    session: &dyn Session,
    projection: Vec<usize>,
    filters: &[Expr],
    limit: Option<usize>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let predicate = match conjunction(filters.iter().cloned()) {
        Some(filter) => {
            let filter = unnormalize_col(filter);
            Some(session.create_physical_expr(filter, &DFSchema::try_from(table.schema.clone())?)?)
        }
        None => None,
    };
    let output = |&index: &usize| match index.checked_sub(table.columns.len()) {
        None => Output::Column(index),
        Some(0) => Output::Snapshot,
        Some(_) => Output::RowId,
    };
    let mut spec = ScanSpec {
        table: table.clone(),
        outputs: projection.iter().map(output).collect(),
        schema: Arc::new(table.schema.project(&projection)?),
        predicate,
        mappings: HashMap::new(),
    };
    if let Some((column, kind)) = spec.columns().find_map(|c| Some((c, c.unreadable.as_ref()?))) {
        bail!(
            Unsupported,
            "column {} of {} needs the type {kind}, which Lakeflight cannot read; select the \
                 other columns",
            column.name,
            table.name
        );
    }

    let mut files = table.files().await?;
    table.check_reachable(&files)?;
    let visible_files = files.len();
    if let Some(predicate) = &spec.predicate {
        files = prune(table, &table.schema, predicate, files).await?;
    }
    let (columns, mut mappings) = (spec.columns().collect::<Vec<_>>(), HashMap::new());
    for id in files.iter().filter_map(|file| file.mapping_id) {
        if let Entry::Vacant(slot) = mappings.entry(id) {
            slot.insert(NameMapping::read(&table.state, table.id, id, &columns).await?);
        }
    }
    spec.mappings = mappings;
    let inlined = read_inlined(&spec).await?;
    let rows = statistics::row_count(&spec, &files, &inlined);
    let (file_counts, spans) =
        ((files.len(), visible_files), integer_spans(&table.state, table.id).await);
    let is_short = limit.is_some_and(|limit| limit <= MAX_SERIAL_LIMIT);
    let partitions =
        plan_tasks(files, if is_short { 1 } else { session.config().target_partitions() });
    let whole = statistics::estimate(&spec, rows, &spans);
    let each = Arc::new(match partitions.len() {
        1 => whole.clone(),
        count => statistics::estimate(&spec, rows.map(|rows| rows / count).to_inexact(), &spans),
    });
    let groups = partitions.into_iter().map(|tasks| {
        FileGroup::new(tasks.into_iter().map(as_file).collect()).with_statistics(each.clone())
    });
    let source = Arc::new(LakeSource::new(spec, inlined, file_counts, limit.is_some()));
    // Each task says where its files are, so this store is never asked for anything.
    let scan = FileScanConfigBuilder::new(ObjectStoreUrl::local_filesystem(), source);
    Ok(DataSourceExec::from_data_source(
        scan.with_file_groups(groups.collect()).with_statistics(whole).build(),
    ))
}

/// Its name is what `EXPLAIN` shows.
fn as_file(task: ScanTask) -> PartitionedFile {
    let bytes =
        task.files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.end - file.start));
    PartitionedFile::new(format!("task of {}", task.files.len()), bytes).with_extension(task)
}
