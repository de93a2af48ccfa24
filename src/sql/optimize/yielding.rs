//! Lets a query that multiplies its rows be cancelled, timed out, and share its thread.
//!
//! DataFusion yields only as it reads its sources, and a join can run for hours on one batch.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{
    AsOfJoinExec, CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec,
    SortMergeJoinExec,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::FutureExt;
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use tokio::task::{consume_budget, yield_now};

const FIRST_SLICE_ROWS: usize = 64;
const MAX_SLICE_ROWS: usize = 4096;
/// How much text an aggregate hashes before it can be stopped.
const MAX_SLICE_BYTES: usize = 16 << 20;
const SLICE_TIME: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub struct YieldAroundJoins;

/// Yields once it has a batch. `CooperativeExec` asks first, so a chain of 128 would never read one.
#[derive(Debug)]
struct YieldExec(Arc<dyn ExecutionPlan>, When);

#[derive(Clone, Copy, Debug)]
enum When {
    Always,
    Sometimes,
    /// After slices that are as small as it takes for the step above to finish each quickly.
    Paced,
    /// After slices of a batch whose views stand for much text, as when all rows share one long value.
    Wide,
}

impl PhysicalOptimizerRule for YieldAroundJoins {
    fn name(&self) -> &str {
        "yield_around_joins"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wrapped = plan.transform_up(|node| {
            // Either may give no rows at all for a batch that it compares with a whole table.
            let inputs = match node.downcast_ref::<HashJoinExec>() {
                Some(join) if join.filter.is_some() => [None, Some(When::Paced)],
                _ if node.is::<NestedLoopJoinExec>() => [Some(When::Always), Some(When::Paced)],
                _ if node.downcast_ref().is_some_and(groups_by_views) => [Some(When::Wide), None],
                _ => [None; 2],
            };
            let mut inputs = inputs.into_iter();
            let wrap = |input| {
                Ok(match inputs.next().flatten() {
                    Some(when) => Transformed::yes(Arc::new(YieldExec(input, when)) as _),
                    None => Transformed::no(input),
                })
            };
            let node = node.map_children(wrap)?;
            Ok(match multiplies_rows(node.data.as_ref()) {
                true => Transformed::yes(Arc::new(YieldExec(node.data, When::Sometimes)) as _),
                false => node,
            })
        });
        Ok(wrapped?.data)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn groups_by_views(step: &AggregateExec) -> bool {
    let (schema, keys) = (step.schema(), step.group_expr().expr().len());
    let mut types = schema.fields().iter().take(keys).map(|key| key.data_type());
    step.mode().input_mode() == AggregateInputMode::Raw
        && types.any(|key| matches!(key, DataType::Utf8View | DataType::BinaryView))
}

fn multiplies_rows(node: &dyn ExecutionPlan) -> bool {
    node.is::<HashJoinExec>()
        || node.is::<NestedLoopJoinExec>()
        || node.is::<CrossJoinExec>()
        || node.is::<SortMergeJoinExec>()
        || node.is::<PiecewiseMergeJoinExec>()
        || node.is::<AsOfJoinExec>()
        || node.is::<UnnestExec>()
}

impl DisplayAs for YieldExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for YieldExec {
    fn name(&self) -> &str {
        "YieldExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(children.pop().unwrap_or_else(|| self.0.clone()), self.1)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?;
        let batches = match self.1 {
            When::Always => batches.then(|batch| yield_now().map(|()| batch)).boxed(),
            When::Sometimes => batches.then(|batch| consume_budget().map(|()| batch)).boxed(),
            When::Wide => batches.map_ok(narrow_slices).try_flatten().boxed(),
            When::Paced => paced(batches).boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

fn paced(batches: SendableRecordBatchStream) -> impl Stream<Item = Result<RecordBatch>> {
    let start = (batches, None::<RecordBatch>, FIRST_SLICE_ROWS / 2, None::<Instant>);
    stream::try_unfold(start, |(mut batches, rest, last_rows, handed_over)| async move {
        let was_slow = handed_over.is_some_and(|at| at.elapsed() > SLICE_TIME);
        let wanted = if was_slow { last_rows.div_ceil(2) } else { last_rows * 2 };
        yield_now().await;
        let batch = if rest.is_some() { rest } else { batches.try_next().await? };
        let Some(batch) = batch else { return Ok(None) };
        let rows = wanted.min(batch.num_rows());
        let rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        let next = (batches, rest, wanted.min(MAX_SLICE_ROWS), Some(Instant::now()));
        Ok(Some((batch.slice(0, rows), next)))
    })
}

fn narrow_slices(batch: RecordBatch) -> impl Stream<Item = Result<RecordBatch>> {
    let text_bytes = |column: &ArrayRef| {
        let views = column.as_string_view_opt().map(|own| own.views());
        let views = views.or(column.as_binary_view_opt().map(|own| own.views()));
        // A view starts with its length.
        views.map_or(0, |views| views.iter().map(|&view| view as u32 as usize).sum::<usize>())
    };
    let slices = batch.columns().iter().map(text_bytes).sum::<usize>() / MAX_SLICE_BYTES + 1;
    let (rows, step) = (batch.num_rows(), batch.num_rows().div_ceil(slices).max(1));
    stream::iter((0..rows).step_by(step)).then(move |start| {
        let slice = batch.slice(start, step.min(rows - start));
        async move {
            if start > 0 {
                yield_now().await;
            }
            Ok(slice)
        }
    })
}
