//! The average of integers or decimals, from their exact sum.
//!
//! A sum of floats would be off in its last digits, and `round(avg(price), 2)` could then tip the other way.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Int64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use crate::error::error;
use crate::metering::Lazy;
use crate::types::value::scale_of;

/// It takes a `Decimal128`, and no `DISTINCT`.
pub static EXACT_AVERAGE: Lazy<Arc<AggregateUDF>> =
    Lazy::new(|| Arc::new(ExactAverage(Signature::any(1, Volatility::Immutable)).into()));

/// Of a sum's digits, whatever their scale.
const SUM: DataType = DataType::Decimal128(38, 0);

#[derive(Debug, PartialEq, Eq, Hash)]
struct ExactAverage(Signature);

#[derive(Debug)]
struct Averages {
    /// Each group's sum and count.
    totals: Vec<(i128, i64)>,
    unit: f64,
}

impl AggregateUDFImpl for ExactAverage {
    fn name(&self) -> &str {
        "exact_avg"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok([("sum", SUM), ("count", DataType::Int64)]
            .map(|(name, own)| Field::new(format_state_name(call.name, name), own, true).into())
            .into())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Averages::new(&call, 1)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Averages::new(&call, 0)))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

impl Averages {
    fn new(call: &AccumulatorArgs, groups: usize) -> Self {
        Self {
            totals: vec![(0, 0); groups],
            unit: 10_f64.powi(scale_of(call.expr_fields[0].data_type()).into()),
        }
    }

    /// Each part is a group, a sum and a count.
    fn add(&mut self, mut parts: impl Iterator<Item = (usize, (i128, i64))>) -> Result<()> {
        let added = parts.try_for_each(|(group, (sum, count))| {
            let total = &mut self.totals[group];
            total.0.checked_add(sum).map(|sum| *total = (sum, total.1 + count))
        });
        Ok(added.ok_or_else(|| {
            error!(OutOfRange, "the sum of an average overflows; cast its argument to DOUBLE")
        })?)
    }

    fn means(&self, totals: &[(i128, i64)]) -> Float64Array {
        totals
            .iter()
            .map(|&(sum, count)| (count > 0).then(|| sum as f64 / (count as f64 * self.unit)))
            .collect()
    }
}

/// Each row as a sum and a count.
fn of_rows<'a>(
    values: &'a [ArrayRef],
    filter: Option<&'a BooleanArray>,
) -> impl Iterator<Item = (i128, i64)> + 'a {
    let is_kept = move |row| filter.is_none_or(|own| own.is_valid(row) && own.value(row));
    let rows = values[0].as_primitive::<Decimal128Type>().iter().enumerate();
    rows.map(move |(row, value)| value.filter(|_| is_kept(row)).map_or((0, 0), |own| (own, 1)))
}

fn of_states(states: &[ArrayRef]) -> impl Iterator<Item = (i128, i64)> {
    let (sums, counts) =
        (states[0].as_primitive::<Decimal128Type>(), states[1].as_primitive::<Int64Type>());
    sums.values().iter().copied().zip(counts.values().iter().copied())
}

fn to_states(totals: impl Iterator<Item = (i128, i64)>) -> Vec<ArrayRef> {
    let (sums, counts): (Vec<_>, Vec<_>) = totals.unzip();
    vec![
        Arc::new(Decimal128Array::from(sums).with_data_type(SUM)),
        Arc::new(Int64Array::from(counts)),
    ]
}

impl Accumulator for Averages {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(of_rows(values, None).map(|own| (0, own)))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(of_rows(values, None).map(|(sum, count)| (0, (-sum, -count))))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.add(of_states(states).map(|own| (0, own)))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        to_states(self.totals.iter().copied())
            .iter()
            .map(|own| ScalarValue::try_from_array(own, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.means(&self.totals), 0)
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}

impl GroupsAccumulator for Averages {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, (0, 0));
        self.add(groups.iter().copied().zip(of_rows(values, filter)))
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, (0, 0));
        self.add(groups.iter().copied().zip(of_states(states)))
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(to_states(of_rows(values, filter)))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_states(emit.take_needed(&mut self.totals).into_iter()))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = emit.take_needed(&mut self.totals);
        Ok(Arc::new(self.means(&totals)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.totals.capacity() * size_of::<(i128, i64)>()
    }
}
