//! A variance or its kin over a moving window, without subtraction.
//!
//! DataFusion subtracts the value that leaves the frame, which does not undo adding a large one:
//! after 1e9, the deviation of 1 and 2 comes out as 11.3. Its states can be merged, though. So this
//! is a queue made of two stacks, as `functions::sliding` has for sums.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF};
use datafusion::physical_plan::PhysicalExpr;

use crate::error::error;

type State = Vec<ArrayRef>;

#[derive(Debug)]
pub struct MovingFrame {
    call: Call,
    /// The arguments of the newer rows, by batch, and the aggregate of them all.
    entered: Vec<Vec<ArrayRef>>,
    entered_total: Box<dyn Accumulator>,
    /// For each older row, oldest last: the state of it and of the newer ones among them.
    leaving: Vec<State>,
}

/// What it takes to start another accumulator.
#[derive(Debug)]
struct Call {
    function: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl MovingFrame {
    pub fn new(function: Arc<AggregateUDF>, args: &AccumulatorArgs) -> Result<Self> {
        let call = Call {
            function,
            result: args.return_field.clone(),
            schema: args.schema.clone(),
            arguments: args.exprs.to_vec(),
            fields: args.expr_fields.to_vec(),
        };
        Ok(Self { entered_total: call.start()?, call, entered: Vec::new(), leaving: Vec::new() })
    }

    fn turn_over(&mut self) -> Result<()> {
        let mut newer = self.call.start()?;
        for batch in self.entered.drain(..).rev() {
            for row in (0..batch[0].len()).rev() {
                newer.update_batch(&batch.iter().map(|a| a.slice(row, 1)).collect::<Vec<_>>())?;
                self.leaving.push(state_of(newer.as_mut())?);
            }
        }
        self.entered_total = self.call.start()?;
        Ok(())
    }
}

impl Call {
    fn start(&self) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(AccumulatorArgs {
            return_field: self.result.clone(),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.arguments,
            expr_fields: &self.fields,
        })
    }
}

/// These functions' states are a few numbers, and taking them changes nothing.
fn state_of(accumulator: &mut dyn Accumulator) -> Result<State> {
    accumulator.state()?.iter().map(ScalarValue::to_array).collect()
}

impl Accumulator for MovingFrame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.entered.push(values.to_vec());
        self.entered_total.update_batch(values)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.leaving.is_empty() {
                self.turn_over()?;
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(older) = self.leaving.last() else { return self.entered_total.evaluate() };
        let mut whole = self.call.start()?;
        whole.merge_batch(older)?;
        whole.merge_batch(&state_of(self.entered_total.as_mut())?)?;
        whole.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.entered.len() + self.leaving.len()) * self.entered_total.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(error!(Internal, "a window has no partial state").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
