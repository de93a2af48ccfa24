//! Continuous quantiles with all of their digits (apache/datafusion#25266).
//!
//! DataFusion cuts the weight of the two neighbours to six places, so the 0.95 quantile of 0,
//! 1000000 and 2000001 is 1899999.899999 there. Its accumulators still gather the values. Their state
//! is a list of those and the fraction, and we take the last step from it.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, Float64Array,
    ListArray, PrimitiveArray,
};
use arrow::datatypes::{DataType, Decimal256Type, Float64Type, i256};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use crate::error::error;
use crate::types::checked_cast;

/// A decimal's weight is a whole number of these parts.
const WEIGHT_PARTS: i64 = 10_i64.pow(15);

#[derive(Debug)]
pub struct Quantile<A> {
    values: A,
    is_descending: bool,
    is_distinct: bool,
}

impl<A> Quantile<A> {
    pub fn new(values: A, args: &AccumulatorArgs) -> Self {
        let is_descending = args.order_bys.first().is_some_and(|key| key.options.descending);
        Self { values, is_descending, is_distinct: args.is_distinct }
    }

    /// One quantile for each row of the state.
    fn of_state(&self, state: &[ArrayRef]) -> Result<ArrayRef> {
        let (lists, fractions) = (state[0].as_list::<i32>(), state[1].as_primitive());
        let fractions: Float64Array = match self.is_descending {
            true => Float64Array::unary(fractions, |fraction| 1.0 - fraction),
            false => fractions.clone(),
        };
        let quantiles = match lists.value_type() {
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale) => {
                let wide = DataType::Decimal256(76, scale);
                quantiles::<Decimal256Type>(lists, &fractions, wide, between_decimals)?
            }
            _ => quantiles::<Float64Type>(lists, &fractions, DataType::Float64, between_floats)?,
        };
        Ok(checked_cast(&quantiles, &lists.value_type())?)
    }
}

fn quantiles<T: ArrowPrimitiveType>(
    lists: &ListArray,
    fractions: &Float64Array,
    wide: DataType,
    between: fn(T::Native, T::Native, f64) -> T::Native,
) -> Result<ArrayRef> {
    let mut all = checked_cast(lists.values(), &wide)?.as_primitive::<T>().values().to_vec();
    let each = lists.value_offsets().windows(2).zip(fractions).map(|(bounds, fraction)| {
        let values = &mut all[bounds[0] as usize..bounds[1] as usize];
        let Some(last) = values.len().checked_sub(1) else { return Ok(None) };
        let rank = last as f64 * fraction.ok_or_else(|| error!(Invalid, "a quantile is NULL"))?;
        let (_, &mut low, above) =
            values.select_nth_unstable_by(rank as usize, |a, b| a.compare(*b));
        let high =
            above.iter().copied().min_by(|a, b| a.compare(*b)).filter(|_| rank.fract() > 0.0);
        Ok(Some(high.map_or(low, |high| between(low, high, rank))))
    });
    Ok(Arc::new(each.collect::<Result<PrimitiveArray<T>>>()?.with_data_type(wide)))
}

/// In this form, neither infinities nor values far apart give NaN or overflow.
fn between_floats(low: f64, high: f64, rank: f64) -> f64 {
    let weight = rank.fract();
    if low == high { low } else { low * (1.0 - weight) + high * weight }
}

/// Cut to the type's places. The product is split so that it cannot overflow.
fn between_decimals(low: i256, high: i256, rank: f64) -> i256 {
    // Beyond 15 digits the rank is noise. As a float, 0.95 is a little less, and 195 would be cut.
    let step = 10_i64.pow((rank as u64).checked_ilog10().map_or(0, |log| log + 1));
    let weight = (rank.fract() * (WEIGHT_PARTS / step) as f64).round() as i64 * step;
    let (parts, weight) = (i256::from(WEIGHT_PARTS), i256::from(weight));
    let distance = high - low;
    low + distance / parts * weight + distance % parts * weight / parts
}

impl Accumulator for Quantile<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.update_batch(values)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.values.merge_batch(states)
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.values.supports_retract_batch()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.values.state()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let state = self.state()?.iter().map(ScalarValue::to_array).collect::<Result<Vec<_>>>()?;
        // A window goes on afterwards, and only the distinct form keeps the values of its state.
        if !self.is_distinct {
            self.values.merge_batch(&state)?;
        }
        ScalarValue::try_from_array(&self.of_state(&state)?, 0)
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}

impl GroupsAccumulator for Quantile<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.values.update_batch(values, groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.values.merge_batch(states, groups, count)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.values.state(emit)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        self.values.convert_to_state(values, filter)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let state = self.values.state(emit)?;
        self.of_state(&state)
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}
