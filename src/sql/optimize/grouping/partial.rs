//! The first step of a grouping: from one partition's rows to a partial state for each group.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_plan::aggregates::{AggregateExec, GroupClusteringMode};
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::choice::Operand;
use super::numbering::Groups;
use super::{Accumulators, Batches, memory_of, no_groups, state_columns};

/// Once it has seen so many rows, a step that has found a group for most of them passes on the rest as they are.
const PROBE_ROWS: usize = 100_000;
const MAX_GROUPS_PER_ROW: f64 = 0.8;

/// One partition's groups so far.
struct Grouping {
    step: Arc<AggregateExec>,
    keys: Vec<Operand>,
    arguments: Vec<Vec<Operand>>,
    groups: Groups,
    accumulators: Accumulators,
    rows: usize,
    passes_on: bool,
    memory: MemoryReservation,
}

/// A key can come more than once, as when memory runs short.
pub fn states(
    step: Arc<AggregateExec>,
    input: SendableRecordBatchStream,
    memory: MemoryReservation,
) -> Result<Batches> {
    let start = Some((Grouping::new(&step, memory)?, input));
    let states = stream::try_unfold(start, async |rest| -> Result<_> {
        let Some((mut grouping, mut input)) = rest else { return Ok(None) };
        while let Some(rows) = input.try_next().await? {
            if rows.num_rows() > 0
                && let Some(states) = grouping.add(&rows)?
            {
                return Ok(Some((states, Some((grouping, input)))));
            }
        }
        Ok(grouping.take_states()?.map(|states| (states, None)))
    });
    Ok(states.boxed())
}

impl Grouping {
    fn new(step: &Arc<AggregateExec>, memory: MemoryReservation) -> Result<Self> {
        let input = step.input().schema();
        let operands = |all: Vec<Arc<dyn PhysicalExpr>>| {
            all.into_iter().map(|own| Operand::new(own, &input)).collect::<Vec<_>>()
        };
        let (groups, accumulators) = no_groups(step)?;
        Ok(Self {
            keys: operands(step.group_expr().input_exprs()),
            arguments: step.aggr_expr().iter().map(|own| operands(own.expressions())).collect(),
            step: step.clone(),
            groups,
            accumulators,
            rows: 0,
            passes_on: false,
            memory,
        })
    }

    /// Gives the states that should be passed on by now.
    fn add(&mut self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        let arrays = |all: &mut [Operand]| {
            all.iter_mut().map(|own| own.evaluate(rows)?.into_array()).collect::<Result<Vec<_>>>()
        };
        if self.passes_on {
            let mut columns = arrays(&mut self.keys)?;
            for (accumulator, arguments) in self.accumulators.iter().zip(&mut self.arguments) {
                columns.extend(accumulator.convert_to_state(&arrays(arguments)?, None)?);
            }
            return self.batch_of(columns).map(Some);
        }
        let keys = self.keys.iter_mut().map(|own| own.evaluate(rows)).collect::<Result<_>>()?;
        let (numbers, count) = self.groups.number(keys)?;
        for (accumulator, arguments) in self.accumulators.iter_mut().zip(&mut self.arguments) {
            accumulator.update_batch(&arrays(arguments)?, numbers, None, count)?;
        }
        self.rows += rows.num_rows();
        self.passes_on =
            self.rows >= PROBE_ROWS && count as f64 > self.rows as f64 * MAX_GROUPS_PER_ROW;
        let bytes = memory_of(&self.groups, &self.accumulators);
        // Rows that come in order have few groups in common with later ones. The states keep that order.
        let is_due =
            self.passes_on || *self.step.group_clustering_mode() != GroupClusteringMode::None;
        match is_due || self.memory.try_resize(bytes).is_err() {
            true => self.take_states(),
            false => Ok(None),
        }
    }

    fn take_states(&mut self) -> Result<Option<RecordBatch>> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(None);
        }
        let (groups, accumulators) = no_groups(&self.step)?;
        let columns = state_columns(
            std::mem::replace(&mut self.groups, groups),
            std::mem::replace(&mut self.accumulators, accumulators),
        )?;
        self.memory.free();
        self.batch_of(columns).map(Some)
    }

    fn batch_of(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.step.schema(), columns)?)
    }
}
