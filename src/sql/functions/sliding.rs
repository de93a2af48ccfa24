//! The sum or average of floats over a moving window, without subtraction.
//!
//! Subtracting the value that leaves the window does not undo adding it: one NaN, infinity or huge
//! value would spoil every later row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};

use crate::error::error;
use crate::metering::Lazy;

pub static WINDOW_AVERAGE: Lazy<Arc<AggregateUDF>> = Lazy::new(|| {
    let (float, state) = (DataType::Float64, Arc::new(vec![DataType::Float64]));
    let start = Arc::new(|_: datafusion::logical_expr::function::AccumulatorArgs| {
        Ok(Box::new(SlidingFloats { is_average: true, ..SlidingFloats::default() })
            as Box<dyn Accumulator>)
    });
    Arc::new(create_udaf(
        "window_avg",
        vec![float.clone()],
        Arc::new(float),
        Volatility::Immutable,
        start,
        state,
    ))
});

/// A queue made of two stacks.
#[derive(Debug, Default)]
pub struct SlidingFloats {
    is_average: bool,
    /// The newer values, and their sum.
    entered: Vec<f64>,
    entered_sum: f64,
    /// For each older value, oldest last: the sum of it and of the newer ones among them.
    leaving: Vec<f64>,
}

impl Accumulator for SlidingFloats {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.entered.push(value);
            self.entered_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() - values[0].null_count() {
            if self.leaving.is_empty() {
                let sums = self.entered.drain(..).rev().scan(0.0, |sum, value| {
                    *sum += value;
                    Some(*sum)
                });
                (self.leaving, self.entered_sum) = (sums.collect(), 0.0);
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let (sum, count) = (
            self.leaving.last().unwrap_or(&0.0) + self.entered_sum,
            self.leaving.len() + self.entered.len(),
        );
        Ok(ScalarValue::Float64(
            (count > 0).then(|| if self.is_average { sum / count as f64 } else { sum }),
        ))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + (self.entered.capacity() + self.leaving.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Err(error!(Internal, "a window has no partial state").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }
}
