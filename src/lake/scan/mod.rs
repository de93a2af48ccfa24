//! The physical scan of a lake table: assigns its files to partitions, and streams them.

mod bucket;
mod conform;
mod deletes;
mod file_reader;
mod hive;
pub mod inlined;
pub mod mapping;
pub mod prune;
pub mod puffin;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::datasource::source::DataSource;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, StreamExt, TryStreamExt};

use super::files::{DataFile, Selection};
use super::table::{Output, ScanPlan};
use file_reader::read_file;

/// Less work than this is not worth a partition of its own.
const MIN_PARTITION_BYTES: u64 = 1 << 20;
/// What opening a file costs, in bytes read.
const OPEN_COST_BYTES: u64 = 16 << 10;
/// How many files a partition has open, so that a bucket's latencies overlap.
const OPEN_AHEAD: usize = 4;
/// The planner's guess at a value whose width varies.
const VARIABLE_WIDTH_BYTES: usize = 32;

pub struct LakeScan {
    plan: Arc<ScanPlan>,
    partitions: Vec<Vec<Task>>,
    /// The first partition gives these first.
    inlined: Vec<RecordBatch>,
    rows: Precision<usize>,
    files: usize,
    visible_files: usize,
    has_limit: bool,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone)]
struct Task {
    file: Arc<DataFile>,
    part: Option<Range<u64>>,
}

impl LakeScan {
    pub fn new(
        plan: ScanPlan,
        files: Vec<DataFile>,
        visible_files: usize,
        inlined: Vec<RecordBatch>,
        limit: Option<usize>,
        max_partitions: usize,
    ) -> Self {
        let rows = row_count(&plan, &files, &inlined);
        let is_short = limit.is_some_and(|limit| limit <= 100_000);
        Self {
            plan: Arc::new(plan),
            files: files.len(),
            partitions: assign_to_partitions(files, if is_short { 1 } else { max_partitions }),
            inlined,
            rows,
            visible_files,
            has_limit: limit.is_some(),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

/// Exact only where the catalog proves it, since the planner then answers `count(*)` with it.
fn row_count(plan: &ScanPlan, files: &[DataFile], inlined: &[RecordBatch]) -> Precision<usize> {
    let mut rows: u64 = inlined.iter().map(|batch| batch.num_rows() as u64).sum();
    for file in files {
        let mut deleted: Vec<u64> = file.inlined_deletes.iter().map(|&(at, _)| at).collect();
        deleted.retain(|&position| position < file.record_count);
        deleted.sort_unstable();
        deleted.dedup();
        rows = rows.saturating_add(file.record_count - deleted.len() as u64);
    }
    let is_exact = match plan.table.selection {
        Selection::At(snapshot) => {
            plan.predicate.is_none()
                && plan.table.state.head().capabilities().exact_totals
                && files.iter().all(|f| f.delete_files.is_empty() && !f.is_partial_at(snapshot))
        }
        Selection::Inserted(_) | Selection::Deleted(_) => false,
    };
    let rows = usize::try_from(rows).unwrap_or(usize::MAX);
    if is_exact { Precision::Exact(rows) } else { Precision::Inexact(rows) }
}

/// Gives each partition an equal run of bytes, cutting a large file where a run ends.
fn assign_to_partitions(files: Vec<DataFile>, max_partitions: usize) -> Vec<Vec<Task>> {
    let costs = files.iter().map(|file| file.file.size.saturating_add(OPEN_COST_BYTES));
    let total = costs.fold(0, u64::saturating_add);
    let count = (total / MIN_PARTITION_BYTES).clamp(1, max_partitions as u64);
    let share = total.div_ceil(count).max(1);
    let mut partitions = vec![Vec::new(); count as usize];
    let mut assigned: u64 = 0;
    for file in files.into_iter().map(Arc::new) {
        let (size, mut start) = (file.file.size, 0);
        loop {
            let index = (assigned / share).min(count - 1);
            let room = share - assigned % share;
            let cuts = size > MIN_PARTITION_BYTES && index < count - 1 && size - start > room;
            let end = if cuts { start + room } else { size };
            let part = (start > 0 || cuts).then_some(start..end);
            partitions[index as usize].push(Task { file: file.clone(), part });
            assigned = assigned.saturating_add(end - start);
            start = end;
            if !cuts {
                break;
            }
        }
        assigned = assigned.saturating_add(OPEN_COST_BYTES);
    }
    partitions
}

impl DataSource for LakeScan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let opened = MetricBuilder::new(&self.metrics).counter("files_opened", partition);
        let rows_read = MetricBuilder::new(&self.metrics).counter("file_rows_read", partition);
        let plan = self.plan.clone();
        let files =
            stream::iter(self.partitions[partition].clone()).map(move |Task { file, part }| {
                opened.add(usize::from(part.as_ref().is_none_or(|part| part.start == 0)));
                read_file(plan.clone(), file, part, context.clone())
            });
        let from_files = files.buffered(if self.has_limit { 1 } else { OPEN_AHEAD }).try_flatten();
        let from_files = from_files.inspect_ok(move |batch| rows_read.add(batch.num_rows()));
        let inlined = if partition == 0 { self.inlined.clone() } else { Vec::new() };
        let batches = stream::iter(inlined).map(Ok).chain(from_files.err_into());
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.plan.schema.clone(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.plan.schema.clone())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.plan.schema);
        let parts = if partition.is_some() { self.partitions.len() } else { 1 };
        statistics.num_rows = match parts {
            1 => self.rows,
            _ => self.rows.map(|rows| rows / parts).to_inexact(),
        };
        let rows = statistics.num_rows.to_inexact();
        let mut row_bytes = 0;
        for (column, field) in
            statistics.column_statistics.iter_mut().zip(self.plan.schema.fields())
        {
            let width = field.data_type().primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES);
            column.byte_size = rows.map(|rows| rows.saturating_mul(width));
            row_bytes += width;
        }
        for (column, output) in statistics.column_statistics.iter_mut().zip(&self.plan.outputs) {
            if let Output::Column(index) = *output
                && let own = &self.plan.table.columns[index]
                && let Some(&span) =
                    self.plan.spans.get(&own.id).filter(|_| own.data_type.is_integer())
            {
                column.distinct_count = rows.map(|rows| rows.min(span));
            }
        }
        statistics.total_byte_size = rows.map(|rows| rows.saturating_mul(row_bytes));
        Ok(Arc::new(statistics))
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        _: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.plan.predicate.as_ref().map_or(Ok(TreeNodeRecursion::Continue), visit)
    }
}

impl fmt::Debug for LakeScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LakeScan table={}, ", self.plan.table.name)?;
        match &self.plan.table.selection {
            Selection::At(snapshot) => write!(f, "snapshot={snapshot}")?,
            Selection::Inserted(range) => write!(f, "inserted={range:?}")?,
            Selection::Deleted(range) => write!(f, "deleted={range:?}")?,
        }
        let inlined: usize = self.inlined.iter().map(RecordBatch::num_rows).sum();
        write!(f, ", files={} of {}, inlined_rows={inlined}", self.files, self.visible_files)
    }
}
