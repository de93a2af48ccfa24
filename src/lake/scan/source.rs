//! The lake as a DataFusion file source, whose "files" are [tasks](super::tasks).
//!
//! DataFusion runs the tasks, stops at a limit, and hands us the filters that a join or a top-k sort
//! makes up as it runs. Each file is [passed over](super::skipping) or read by those filters as they stand when its turn comes.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::FutureExt;
use futures::future::ready;
use futures::stream::{self, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::file_reader::read_file;
use super::sieve::Sieve;
use super::skipping::Skipping;
use super::spec::ScanSpec;
use super::tasks::ScanTask;
use crate::error::error;
use crate::lake::files::{DataFile, Selection};

/// How many files a partition has open, so that a bucket's latencies overlap.
const OPEN_AHEAD: usize = 4;

#[derive(Clone)]
pub struct LakeSource {
    pub spec: Arc<ScanSpec>,
    schema: TableSchema,
    pub(super) inlined: Arc<[RecordBatch]>,
    /// Of the files that are not opened, as the scan gives no column.
    pub(super) counted_rows: usize,
    /// How many files are left after pruning, and how many there were.
    file_counts: (usize, usize),
    open_ahead: usize,
    /// Over the scan's outputs. They only skip work: the step that made one still applies it.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
    skipping: Arc<Skipping>,
    batch_rows: usize,
    metrics: ExecutionPlanMetricsSet,
    /// Where DataFusion's own counters go as it runs, since they would count a task as a file.
    task_metrics: Option<ExecutionPlanMetricsSet>,
}

struct TaskOpener {
    source: LakeSource,
    files_opened: Count,
    rows_read: Count,
}

impl LakeSource {
    pub fn new(
        spec: ScanSpec,
        (inlined, counted_rows): (Vec<RecordBatch>, usize),
        (files, visible_files): (&[DataFile], usize),
        has_limit: bool,
    ) -> Self {
        Self {
            schema: TableSchema::builder(spec.schema.clone()).build(),
            spec: Arc::new(spec),
            inlined: inlined.into(),
            counted_rows,
            file_counts: (files.len(), visible_files),
            skipping: Arc::new(Skipping::new(files)),
            open_ahead: if has_limit { 1 } else { OPEN_AHEAD },
            dynamic_filters: Vec::new(),
            batch_rows: 1,
            metrics: ExecutionPlanMetricsSet::new(),
            task_metrics: None,
        }
    }

    /// How many files are left after pruning.
    pub fn file_count(&self) -> usize {
        self.file_counts.0
    }
}

impl FileSource for LakeSource {
    fn create_file_opener(
        &self,
        _: Arc<dyn ObjectStore>,
        _: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let (files_opened, rows_read) = (counter("files_opened"), counter("file_rows_read"));
        Ok(Arc::new(TaskOpener { source: self.clone(), files_opened, rows_read }))
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    /// DataFusion calls this just before it runs a partition.
    fn with_batch_size(&self, batch_rows: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_rows,
            task_metrics: Some(ExecutionPlanMetricsSet::new()),
            ..self.clone()
        })
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        conjunction_opt(self.dynamic_filters.iter().cloned())
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.task_metrics.as_ref().unwrap_or(&self.metrics)
    }

    fn file_type(&self) -> &str {
        "LakeScan"
    }

    fn fmt_extra(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, " table={}, ", self.spec.table.name)?;
        match &self.spec.table.selection {
            Selection::At(snapshot) => write!(f, "snapshot={snapshot}")?,
            Selection::Inserted(range) => write!(f, "inserted={range:?}")?,
            Selection::Deleted(range) => write!(f, "deleted={range:?}")?,
        }
        let (kept, visible) = self.file_counts;
        let inlined: usize = self.inlined.iter().map(RecordBatch::num_rows).sum();
        write!(f, ", files={kept} of {visible}, inlined_rows={inlined}")?;
        match self.dynamic_filters.len() {
            0 => Ok(()),
            count => write!(f, ", dynamic_filters={count}"),
        }
    }

    /// The tasks are shared out already.
    fn supports_repartitioning(&self) -> bool {
        false
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let verdicts = vec![PushedDown::No; filters.len()];
        let mut source = self.clone();
        source.dynamic_filters.extend(filters);
        Ok(FilterPushdownPropagation::with_parent_pushdown_result(verdicts)
            .with_updated_node(Arc::new(source) as _))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.dynamic_filters.iter().apply_until_stop(visit)
    }
}

impl FileOpener for TaskOpener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let task = file
            .extension::<ScanTask>()
            .ok_or_else(|| error!(Internal, "a scan has lost its task"))?;
        let (source, opened, rows_read) =
            (self.source.clone(), self.files_opened.clone(), self.rows_read.clone());
        let inlined = if task.has_inlined_rows { source.inlined.to_vec() } else { Vec::new() };
        let (spec, total, step) = (
            source.spec.clone(),
            if task.has_inlined_rows { source.counted_rows } else { 0 },
            source.batch_rows,
        );
        let counted = (0..total)
            .step_by(step)
            .map(move |start| spec.batch(Vec::new(), step.min(total - start)));
        let source = Arc::new(source);
        let files = stream::iter(task.files.clone()).map(move |file| {
            let (source, opened) = (source.clone(), opened.clone());
            async move {
                let LakeSource { spec, dynamic_filters, skipping, batch_rows, .. } =
                    source.as_ref();
                let is_first_part = file.start == 0;
                if skipping.rules_out(spec, dynamic_filters, file.data.id).await {
                    let (counts, files) = (&spec.table.counts, u64::from(is_first_part));
                    counts.files_skipped.fetch_add(files, Relaxed);
                    counts.files_planned.update(Relaxed, Relaxed, |own| own.saturating_sub(files));
                    return Ok(stream::empty().boxed());
                }
                opened.add(is_first_part.into());
                read_file(spec.clone(), file, dynamic_filters.clone(), *batch_rows).await
            }
        });
        let from_files = files.buffered(self.source.open_ahead).try_flatten();
        let from_files = from_files.inspect_ok(move |batch| rows_read.add(batch.num_rows()));
        let mut sieve = Sieve::new(&self.source.dynamic_filters);
        let from_files = from_files
            .map_ok(move |rows| sieve.sift(rows))
            .try_filter(|rows| ready(rows.num_rows() > 0));
        let batches =
            stream::iter(inlined).map(Ok).chain(stream::iter(counted)).chain(from_files).err_into();
        Ok(futures::future::ok(batches.boxed()).boxed())
    }
}
