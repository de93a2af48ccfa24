//! The physical scan of a stored table: key ranges, then visibility, filters and projection.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::array::{
    Array, AsArray, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::{Int64Type, Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::DataSource;
use datafusion::error::Result as EngineResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{
    EquivalenceProperties, Partitioning, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::filtering::{filtered, matching};
use super::key_ranges::KeyPlan;
use super::subtotals::Runs;
use crate::access::Grants;
use crate::catalog::segments::Projection;
use crate::catalog::{CatalogState, Held, Piece, Reading, visibility};
use crate::error::{Result, bail};
use crate::format::key::KeyRange;
use crate::format::tables::Table;
use crate::types::checked_cast;

/// Fewer rows than this are not worth a partition of their own.
const MIN_PARTITION_ROWS: usize = 32_768;
/// The planner's guess at a text value.
const TEXT_BYTES: usize = 32;
/// And at the files of a table.
const RUN_ROWS: usize = 100;

/// The rows of a stored table that a scan starts from.
#[derive(Clone)]
pub struct ScanSource {
    pub catalog: CatalogState,
    pub table: &'static Table,
    /// Keeps only the row versions that are visible at this snapshot.
    pub snapshot: Option<i64>,
    /// Keeps only the rows whose first key part is one of these, which ascend.
    pub owners: Option<Int64Array>,
    /// Where the first two key parts are a table and a column: keeps only those that these show.
    pub shown_columns: Option<Arc<Grants>>,
}

/// Picks a scan's rows and columns out of a batch of the whole table.
pub struct RowSelector {
    pub source: ScanSource,
    /// The `outputs` projected columns, and then those that only filters need.
    pub columns: Vec<usize>,
    pub read: SchemaRef,
    pub outputs: usize,
    /// What the scan gives instead of columns.
    pub runs: Option<Runs>,
    /// The values that the filters allow some columns of integers.
    pub bounds: Vec<(usize, RangeInclusive<i64>)>,
    /// Filters that run on every row.
    pub safe: Vec<Arc<dyn PhysicalExpr>>,
    /// Filters that run in turn, each on the rows still left.
    pub risky: Vec<Arc<dyn PhysicalExpr>>,
}

pub struct CatalogScan {
    selector: Arc<RowSelector>,
    schema: SchemaRef,
    ranges: Vec<KeyRange>,
    /// What was cached at planning.
    cached: Held,
    /// What [`Self::hold`] loaded, if that was not everything.
    loaded: OnceLock<Held>,
    pub rows_scanned: usize,
    partitions: usize,
    ordering: Vec<PhysicalSortExpr>,
    limit: Option<usize>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanSource {
    /// About how many rows lie in `ranges`.
    pub fn estimate(&self, ranges: &[KeyRange], cached: &Held) -> usize {
        let total =
            self.catalog.head().hot.summary(self.table).map(|summary| summary.rows as usize);
        match (cached.exact_rows(), total) {
            (Some(rows), _) => rows,
            (_, Some(total)) if ranges == [self.table.range(&[])] => total,
            _ => cached.guessed_rows().min(total.unwrap_or(usize::MAX)),
        }
    }
}

impl RowSelector {
    /// The subtotals of a piece that need not be read for them.
    fn known(&self, piece: &Piece) -> Option<Result<RecordBatch>> {
        let (Piece::Segment(slice), Some(runs)) = (piece, &self.runs) else { return None };
        (self.keeps_all() && slice.is_plain()).then(|| runs.of_bounds(&slice.segment))?
    }

    fn keeps_all(&self) -> bool {
        let Self { source, safe, risky, .. } = self;
        source.snapshot.is_none() && source.owners.is_none() && safe.is_empty() && risky.is_empty()
    }

    fn projection(&self) -> Projection {
        let Self { source, columns, runs, .. } = self;
        let (table, key) = (source.table, source.table.key_positions());
        let versions =
            ["begin_snapshot", "end_snapshot"].map(|own| source.snapshot.and(table.position(own)));
        let owners =
            if source.shown_columns.is_some() { 2 } else { usize::from(source.owners.is_some()) };
        let all =
            columns.iter().chain(&key[..owners]).copied().chain(versions.into_iter().flatten());
        Projection::of(table, all.chain(runs.iter().flat_map(Runs::columns)))
    }

    /// False if a segment's bounds rule out all of the piece's rows.
    fn may_keep(&self, piece: &Piece) -> bool {
        let Piece::Segment(slice) = piece else { return true };
        self.bounds.iter().all(|(column, values)| slice.may_have(*column, values))
    }

    fn select(&self, whole: &RecordBatch) -> Result<RecordBatch> {
        let table = self.source.table;
        let arrays = self.columns.iter().zip(self.read.fields()).map(|(&at, field)| {
            match whole.column(at) {
                same if same.data_type() == field.data_type() => Ok(same.clone()),
                text => checked_cast(text, field.data_type()),
            }
        });
        let count = RecordBatchOptions::new().with_row_count(Some(whole.num_rows()));
        let mut rows = RecordBatch::try_new_with_options(
            self.read.clone(),
            arrays.collect::<Result<_>>()?,
            &count,
        )?;
        let mut masks: Vec<BooleanBuffer> = Vec::new();
        masks.extend(self.source.snapshot.map(|at| visibility(table, whole, at).into_parts().0));
        if let Some(owners) = &self.source.owners {
            let ids = whole.column(table.key_positions()[0]).as_primitive::<Int64Type>();
            masks.push(is_among(ids, owners));
        }
        if let Some(grants) = &self.source.shown_columns {
            let [tables, columns] = [0, 1]
                .map(|part| whole.column(table.key_positions()[part]).as_primitive::<Int64Type>());
            masks.push(BooleanBuffer::collect_bool(tables.len(), |row| {
                grants.shows_column(tables.value(row), columns.value(row))
            }));
        }
        for filter in &self.safe {
            masks.push(matching(filter.as_ref(), &rows)?.into_parts().0);
        }
        let mut mask = masks.into_iter().reduce(|a, b| &a & &b).map(BooleanArray::from);
        if let Some(runs) = &self.runs {
            if !self.risky.is_empty() {
                bail!(Internal, "subtotals were planned under a filter that can fail");
            }
            return runs.total(whole, mask.map(|mask| mask.into_parts().0));
        }
        for filter in &self.risky {
            if let Some(mask) = &mask {
                rows = filtered(&rows, mask)?;
            }
            mask = Some(matching(filter.as_ref(), &rows)?);
        }
        let rows = rows.project(&(0..self.outputs).collect::<Vec<_>>())?;
        mask.map_or(Ok(rows.clone()), |mask| filtered(&rows, &mask))
    }
}

impl CatalogScan {
    pub fn new(
        selector: RowSelector,
        keys: KeyPlan,
        limit: Option<usize>,
        max_partitions: usize,
    ) -> Result<Self> {
        let source = &selector.source;
        let cached = source.catalog.cached(source.table, &keys.ranges)?;
        let known = |own: &Piece| match own {
            Piece::Segment(slice) if selector.known(own).is_some() => slice.segment.rows,
            _ => 0,
        };
        let rows_scanned = source
            .estimate(&keys.ranges, &cached)
            .saturating_sub(cached.pieces.iter().map(known).sum());
        let max_partitions = if limit.is_some() { 1 } else { max_partitions };
        Ok(Self {
            schema: match &selector.runs {
                Some(runs) => runs.schema.clone(),
                None => Arc::new(Schema::new(&selector.read.fields()[..selector.outputs])),
            },
            ordering: key_order(&selector, keys.fixed_parts, &cached),
            partitions: (rows_scanned / MIN_PARTITION_ROWS).clamp(1, max_partitions),
            selector: Arc::new(selector),
            ranges: keys.ranges,
            cached,
            loaded: OnceLock::new(),
            rows_scanned,
            limit,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// Loads the ranges, so that no later commit can fail the scan. A scan with a limit reads as
    /// it goes instead.
    pub async fn hold(&self) -> Result<()> {
        if self.limit.is_none() && !self.cached.is_complete() {
            let ScanSource { catalog, table, .. } = &self.selector.source;
            let _ = self.loaded.set(catalog.hold(table, &self.ranges).await?);
        }
        Ok(())
    }

    fn batches(&self, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let ScanSource { catalog, table, .. } = self.selector.source.clone();
        let held = self.loaded.get().unwrap_or(&self.cached);
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        let keys_read = counter("keys_read");
        if partition == 0 {
            keys_read.add(held.keys_read);
            counter("cache_hits").add(held.cache_hits);
        }
        let pieces = catalog.split_unread(table, held.pieces.clone()).into_iter();
        let own = pieces
            .filter(|own| self.selector.may_keep(own))
            .skip(partition)
            .step_by(self.partitions);
        let mut known = Vec::new();
        let own = own
            .filter(|own| self.selector.known(own).map(|rows| known.push(rows)).is_none())
            .collect();
        let has_segments = held.pieces.iter().any(|own| matches!(own, Piece::Segment(_)));
        let bytes_read = has_segments.then(|| counter("segment_bytes_read"));
        let reading = Arc::new(Reading {
            has_limit: self.limit.is_some(),
            ..Reading::new(table, self.selector.projection())
        });
        let whole = catalog.scan(own, reading.clone()).inspect(move |_| {
            keys_read.add(reading.keys_read.swap(0, Relaxed));
            bytes_read.iter().for_each(|own| own.add(reading.segment_bytes_read.swap(0, Relaxed)));
        });
        let selector = self.selector.clone();
        // Cached rows never wait, so a long report would otherwise keep its thread from other queries.
        let shares_thread = self.rows_scanned > MIN_PARTITION_ROWS;
        let whole = whole.then(move |rows| async move {
            if shares_thread {
                tokio::task::yield_now().await;
            }
            rows
        });
        let selected =
            stream::iter(known).chain(whole.map(move |whole| selector.select(&whole?))).boxed();
        let wanted = self.limit.unwrap_or(usize::MAX);
        let limited = stream::try_unfold((selected, wanted), |(mut selected, wanted)| async move {
            while wanted > 0
                && let Some(rows) = selected.try_next().await?
            {
                if let count @ 1.. = rows.num_rows().min(wanted) {
                    return Ok(Some((rows.slice(0, count), (selected, wanted - count))));
                }
            }
            Ok(None)
        });
        limited.boxed()
    }

    /// The number of rows, where the cache or the hot key proves it.
    fn exact_rows(&self) -> Option<usize> {
        let ScanSource { catalog, table, .. } = &self.selector.source;
        let is_counted = catalog.head().hot.summary(table).is_some() && self.is_whole_table();
        let is_known = self.selector.keeps_all()
            && self.selector.runs.is_none()
            && (self.cached.exact_rows().is_some() || is_counted);
        is_known.then(|| self.rows_scanned.min(self.limit.unwrap_or(usize::MAX)))
    }

    fn is_whole_table(&self) -> bool {
        self.ranges == [self.selector.source.table.range(&[])]
    }
}

/// Both ascend, with any NULLs first.
fn is_among(ids: &Int64Array, wanted: &Int64Array) -> BooleanBuffer {
    let (mut mask, mut rest) =
        (BooleanBufferBuilder::new(ids.len()), &ids.values()[ids.null_count()..]);
    mask.append_n(ids.null_count(), false);
    while let Some(id) = rest.first() {
        let rows = rest.partition_point(|own| own == id);
        mask.append_n(rows, wanted.values().binary_search(id).is_ok());
        rest = &rest[rows..];
    }
    mask.finish()
}

/// Keys put NULL first and `ORDER BY` puts it last, so the order is declared as the latter where
/// the rows are at hand and have none.
fn key_order(selector: &RowSelector, fixed_parts: usize, cached: &Held) -> Vec<PhysicalSortExpr> {
    let table = selector.source.table;
    let order = table.key_positions()[fixed_parts..].iter().map_while(|&position| {
        let output =
            selector.columns[..selector.outputs].iter().position(|&column| column == position)?;
        let lacks_nulls = |piece: &Piece| match piece {
            Piece::Rows(rows) => rows.column(position).null_count() == 0,
            Piece::Segment(slice) => !slice.may_have_nulls(position),
            Piece::Unread(_) => false,
        };
        let nulls_first = !cached.pieces.iter().all(lacks_nulls);
        let column = Arc::new(Column::new(table.columns[position].name, output));
        Some(PhysicalSortExpr::new(column, SortOptions { descending: false, nulls_first }))
    });
    order.collect()
}

impl DataSource for CatalogScan {
    fn open(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let batches = self.batches(partition).err_into();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches)))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new_with_orderings(self.schema.clone(), [self.ordering.clone()])
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema);
        let parts = if partition.is_some() { self.partitions } else { 1 };
        let exact = self.exact_rows().filter(|_| parts == 1);
        let run_rows = if self.selector.runs.is_some() { RUN_ROWS } else { 1 };
        let guess = Precision::Inexact(self.rows_scanned.div_ceil(run_rows) / parts);
        statistics.num_rows = exact.map_or(guess, Precision::Exact);
        let mut row_bytes = 0;
        for (column, field) in statistics.column_statistics.iter_mut().zip(self.schema.fields()) {
            let width = field.data_type().primitive_width().unwrap_or(TEXT_BYTES);
            column.byte_size = guess.map(|rows| rows * width);
            row_bytes += width;
        }
        statistics.total_byte_size = guess.map(|rows| rows * row_bytes);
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
    ) -> EngineResult<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        use datafusion::common::tree_node::TreeNodeIterator;
        self.selector.safe.iter().chain(&self.selector.risky).apply_until_stop(visit)
    }
}

impl fmt::Debug for CatalogScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RowSelector { source, safe, risky, .. } = self.selector.as_ref();
        let ranges: Vec<_> = self.ranges.iter().take(4).map(KeyRange::to_string).collect();
        write!(f, "CatalogScan table={}, keys={}", source.table.name, ranges.join(" "))?;
        match self.ranges.len() {
            0 => write!(f, "none")?,
            1..=4 => {}
            count => write!(f, " and {} more", count - 4)?,
        }
        match source.snapshot {
            Some(snapshot) => write!(f, ", snapshot={snapshot}")?,
            None => write!(f, ", snapshot=all")?,
        }
        let columns: Vec<_> =
            self.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, ", columns=[{}]", columns.join(", "))?;
        safe.iter().chain(risky).try_for_each(|filter| write!(f, ", filter={filter}"))?;
        self.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))
    }
}
