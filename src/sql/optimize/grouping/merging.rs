//! The last step of a grouping: from partial states to each group's results.
//!
//! It cannot spill. When memory runs short, DataFusion's step takes over, with the states so far and the rest of the input.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, Metric};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use futures::stream::{self, StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::choice::Values;
use super::{Batches, memory_of, no_groups, slices, state_columns};

/// The input of the step that takes over. It is read once.
struct Rest(SchemaRef, Mutex<Option<Batches>>);

pub fn results(
    step: Arc<AggregateExec>,
    input: SendableRecordBatchStream,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
) -> Batches {
    stream::once(merge(step, input, memory, context, metrics)).try_flatten().boxed()
}

async fn merge(
    step: Arc<AggregateExec>,
    mut input: SendableRecordBatchStream,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
) -> Result<Batches> {
    let ((mut groups, mut accumulators), mut is_empty) = (no_groups(&step)?, true);
    let widths = step.aggr_expr().iter().map(|own| Ok(own.state_fields()?.len()));
    let widths = widths.collect::<Result<Vec<_>>>()?;
    while let Some(states) = input.try_next().await? {
        if states.num_rows() == 0 {
            continue;
        }
        let (keys, mut columns) = states.columns().split_at(step.group_expr().expr().len());
        let (numbers, count) = groups.number(keys.iter().cloned().map(Values::Plain).collect())?;
        for (accumulator, &width) in accumulators.iter_mut().zip(&widths) {
            accumulator.merge_batch(&columns[..width], numbers, count)?;
            columns = &columns[width..];
        }
        is_empty = false;
        if memory.try_resize(memory_of(&groups, &accumulators)).is_err() {
            let so_far =
                RecordBatch::try_new(input.schema(), state_columns(groups, accumulators)?)?;
            let so_far = slices(so_far, context.session_config().batch_size());
            let rest = Rest(input.schema(), Some(so_far.chain(input).boxed()).into());
            drop(memory);
            return take_over(step, rest, context, &metrics);
        }
    }
    if is_empty {
        return Ok(stream::empty().boxed());
    }
    let mut columns = groups.into_keys()?;
    for accumulator in &mut accumulators {
        columns.push(accumulator.evaluate(EmitTo::All)?);
    }
    Ok(stream::iter([Ok(RecordBatch::try_new(step.schema(), columns)?)]).boxed())
}

/// What that step spills shows in `metrics`.
fn take_over(
    step: Arc<AggregateExec>,
    rest: Rest,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<Batches> {
    let input =
        StreamingTableExec::try_new(rest.0.clone(), vec![Arc::new(rest)], None, [], false, None)?;
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    let step = step.replace_children(vec![Arc::new(input)], options)?;
    let results = step.execute(0, context)?;
    let is_of_spills = |own: &&Arc<Metric>| own.value().name().starts_with("spill");
    let its_own = step.metrics().unwrap_or_default();
    its_own.iter().filter(is_of_spills).for_each(|own| metrics.register(own.clone()));
    Ok(results.boxed())
}

impl PartitionStream for Rest {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = stream::iter(self.1.lock().take()).flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.0.clone(), batches))
    }
}

impl fmt::Debug for Rest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the rest of a grouping's states")
    }
}
