//! Lets a query that multiplies its rows be cancelled, timed out, and share its thread.
//!
//! DataFusion yields only as it reads its sources, and a join can run for hours on one batch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::joins::{
    AsOfJoinExec, CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PiecewiseMergeJoinExec,
    SortMergeJoinExec,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use futures::FutureExt;
use futures::stream::{self, Stream, StreamExt, TryStreamExt};
use tokio::task::{consume_budget, yield_now};

use crate::sql::wrapper::{Role, wrapped};

const FIRST_SLICE_ROWS: usize = 64;
const MAX_SLICE_ROWS: usize = 4096;
/// How much text an aggregate hashes before it can be stopped.
const MAX_SLICE_BYTES: usize = 16 << 20;
const SLICE_TIME: Duration = Duration::from_millis(5);

#[derive(Debug)]
pub struct YieldAroundJoins;

/// Yields once it has a batch. `CooperativeExec` asks first, so a chain of 128 would never read one.
#[derive(Clone, Copy, Debug)]
enum Yield {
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
        let yielding = plan.transform_up(|node| {
            // Either may give no rows at all for a batch that it compares with a whole table.
            let inputs = match node.downcast_ref::<HashJoinExec>() {
                Some(join) if join.filter.is_some() => [None, Some(Yield::Paced)],
                _ if node.is::<NestedLoopJoinExec>() => [Some(Yield::Always), Some(Yield::Paced)],
                _ if node.downcast_ref().is_some_and(groups_by_views) => [Some(Yield::Wide), None],
                _ => [None; 2],
            };
            let mut inputs = inputs.into_iter();
            let wrap = |input| {
                Ok(match inputs.next().flatten() {
                    Some(when) => Transformed::yes(wrapped(input, when)),
                    None => Transformed::no(input),
                })
            };
            let node = node.map_children(wrap)?;
            Ok(match multiplies_rows(node.data.as_ref()) {
                true => Transformed::yes(wrapped(node.data, Yield::Sometimes)),
                false => node,
            })
        });
        Ok(yielding?.data)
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

impl Role for Yield {
    const NAME: &str = "YieldExec";

    fn pass_on(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        let schema = batches.schema();
        let batches = match self {
            Self::Always => batches.then(|batch| yield_now().map(|()| batch)).boxed(),
            Self::Sometimes => batches.then(|batch| consume_budget().map(|()| batch)).boxed(),
            Self::Wide => batches.map_ok(narrow_slices).try_flatten().boxed(),
            Self::Paced => paced(batches).boxed(),
        };
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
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
