//! The lake as a DataFusion file source, whose "files" are [tasks](super::tasks).
//!
//! DataFusion runs the tasks, stops at a limit, and hands us the filters that a join or a top-k sort
//! makes up as it runs. Each file is read with those filters as they stand when it is opened.

use std::fmt;
use std::sync::Arc;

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
use futures::stream::{self, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::file_reader::read_file;
use super::spec::ScanSpec;
use super::tasks::ScanTask;
use crate::error::error;
use crate::lake::files::Selection;

/// How many files a partition has open, so that a bucket's latencies overlap.
const OPEN_AHEAD: usize = 4;

#[derive(Clone)]
pub struct LakeSource {
    spec: Arc<ScanSpec>,
    schema: TableSchema,
    inlined: Arc<[RecordBatch]>,
    /// How many files are left after pruning, and how many there were.
    file_counts: (usize, usize),
    open_ahead: usize,
    /// Over the scan's outputs. They only skip work: the step that made one still applies it.
    dynamic_filters: Vec<Arc<dyn PhysicalExpr>>,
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
        inlined: Vec<RecordBatch>,
        file_counts: (usize, usize),
        has_limit: bool,
    ) -> Self {
        Self {
            schema: TableSchema::builder(spec.schema.clone()).build(),
            spec: Arc::new(spec),
            inlined: inlined.into(),
            file_counts,
            open_ahead: if has_limit { 1 } else { OPEN_AHEAD },
            dynamic_filters: Vec::new(),
            batch_rows: 1,
            metrics: ExecutionPlanMetricsSet::new(),
            task_metrics: None,
        }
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
        let files = stream::iter(task.files.clone()).map(move |file| {
            opened.add(usize::from(file.start == 0));
            read_file(source.spec.clone(), file, source.dynamic_filters.clone(), source.batch_rows)
        });
        let from_files = files.buffered(self.source.open_ahead).try_flatten();
        let from_files = from_files.inspect_ok(move |batch| rows_read.add(batch.num_rows()));
        let batches = stream::iter(inlined).map(Ok).chain(from_files.err_into());
        Ok(futures::future::ok(batches.boxed()).boxed())
    }
}
