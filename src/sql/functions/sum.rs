//! `SUM` that fails rather than wraps, in its plain, grouped, distinct and window forms.
//!
//! Integers add up in 128 bits, so a total that fits is right whatever order the rows come in.

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray,
};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DurationMicrosecondType, DurationMillisecondType,
    DurationNanosecondType, DurationSecondType, Field, FieldRef, Int64Type,
    IntervalMonthDayNanoType, TimeUnit, UInt64Type,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;

use super::sliding::SlidingFloats;
use crate::error::error;
use crate::types::checked_cast;
use crate::types::wire::check_precision;

pub fn checked_sum() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum(Sum::new(), Input::Values)))
}

/// Adds up subtotals of 128 bits to an Int64.
pub fn sum_of_subtotals() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(CheckedSum(Sum::new(), Input::Subtotals)))
}

/// Floats cannot wrap, and go to DataFusion's own sum.
#[derive(Debug, PartialEq, Eq, Hash)]
struct CheckedSum(Sum, Input);

#[derive(Debug, PartialEq, Eq, Hash)]
enum Input {
    Values,
    Subtotals,
}

macro_rules! for_result_type {
    ($result:expr, $make:ident) => {
        match $result {
            DataType::Int64 => Ok(Box::new($make::<Int64Type, Decimal128Type>::new($result))),
            DataType::UInt64 => Ok(Box::new($make::<UInt64Type, Decimal128Type>::new($result))),
            DataType::Decimal128(..) => for_result_type!($result, $make, Decimal128Type),
            DataType::Decimal256(..) => for_result_type!($result, $make, Decimal256Type),
            DataType::Duration(TimeUnit::Second) => {
                for_result_type!($result, $make, DurationSecondType)
            }
            DataType::Duration(TimeUnit::Millisecond) => {
                for_result_type!($result, $make, DurationMillisecondType)
            }
            DataType::Duration(TimeUnit::Microsecond) => {
                for_result_type!($result, $make, DurationMicrosecondType)
            }
            DataType::Duration(TimeUnit::Nanosecond) => {
                for_result_type!($result, $make, DurationNanosecondType)
            }
            &IntervalMonthDayNanoType::DATA_TYPE => {
                for_result_type!($result, $make, IntervalMonthDayNanoType)
            }
            other => {
                Err(error!(Unsupported, "SUM of {other} is not supported; cast it first").into())
            }
        }
    };
    ($result:expr, $make:ident, $own:ty) => {
        Ok(Box::new($make::<$own, $own>::new($result)))
    };
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        match self.1 {
            Input::Values => "sum",
            Input::Subtotals => "sum_of_subtotals",
        }
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match self.1 {
            Input::Values => self.0.return_type(arguments),
            Input::Subtotals => Ok(DataType::Int64),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        if args.is_distinct {
            return self.0.state_fields(args);
        }
        let name = format_state_name(args.name, "sum");
        Ok(vec![Field::new(name, total_type(args.return_type()), true).into()])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match args.return_type() {
            DataType::Float64 => self.0.accumulator(args),
            result if self.1 == Input::Subtotals => for_result_type!(result, Total, Decimal128Type),
            result if args.is_distinct => for_result_type!(result, DistinctTotal),
            result => for_result_type!(result, Total),
        }
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match args.return_type() {
            DataType::Float64 if !args.is_distinct => Ok(Box::<SlidingFloats>::default()),
            DataType::Float64 => self.0.create_sliding_accumulator(args),
            _ => self.accumulator(args),
        }
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        match args.return_type() {
            DataType::Float64 => self.0.create_groups_accumulator(args),
            result if self.1 == Input::Subtotals => {
                for_result_type!(result, GroupTotals, Decimal128Type)
            }
            result => for_result_type!(result, GroupTotals),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn total_type(result: &DataType) -> DataType {
    if result.is_integer() { DataType::Decimal128(38, 0) } else { result.clone() }
}

fn overflow(result: &DataType) -> datafusion::error::DataFusionError {
    let wider = if result.is_integer() { "DECIMAL(38, 0)" } else { "DOUBLE" };
    error!(OutOfRange, "SUM overflows {result}; cast its argument to {wider}").into()
}

fn to_result(totals: &dyn Array, result: &DataType) -> Result<ArrayRef> {
    let narrowed =
        checked_cast(totals, result).and_then(|sums| check_precision(&sums).map(|()| sums));
    narrowed.map_err(|_| overflow(result))
}

/// Values of type `V`, added up as `T`.
#[derive(Debug)]
struct Total<V, T: ArrowPrimitiveType> {
    total: T::Native,
    count: usize,
    result: DataType,
    values: PhantomData<fn(V)>,
}

impl<V: ArrowPrimitiveType, T: ArrowPrimitiveType<Native: From<V::Native>>> Total<V, T> {
    fn new(result: &DataType) -> Self {
        Self { total: T::Native::ZERO, count: 0, result: result.clone(), values: PhantomData }
    }

    fn add(&mut self, mut values: impl Iterator<Item = T::Native>, count: usize) -> Result<()> {
        let total = values.try_fold(self.total, |total, value| total.add_checked(value).ok());
        (self.total, self.count) =
            (total.ok_or_else(|| overflow(&self.result))?, self.count + count);
        Ok(())
    }

    fn remove(&mut self, value: V::Native) -> Result<()> {
        self.total = self.total.sub_checked(value.into()).map_err(|_| overflow(&self.result))?;
        self.count -= 1;
        Ok(())
    }

    fn totals(&self) -> PrimitiveArray<T> {
        let total = (self.count > 0).then_some(self.total);
        PrimitiveArray::from_iter([total]).with_data_type(total_type(&self.result))
    }
}

impl<V, T> Accumulator for Total<V, T>
where
    V: ArrowPrimitiveType + Debug,
    T: ArrowPrimitiveType<Native: From<V::Native>> + Debug,
{
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<V>();
        match values.null_count() {
            0 => self.add(values.values().iter().map(|&value| value.into()), values.len()),
            nulls => self.add(values.iter().flatten().map(Into::into), values.len() - nulls),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let totals = states[0].as_primitive::<T>();
        self.add(totals.iter().flatten(), totals.len() - totals.null_count())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        values[0].as_primitive::<V>().iter().flatten().try_for_each(|value| self.remove(value))
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![ScalarValue::try_from_array(&self.totals(), 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&to_result(&self.totals(), &self.result)?, 0)
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

#[derive(Debug)]
struct DistinctTotal<V: ArrowPrimitiveType, T: ArrowPrimitiveType> {
    occurrences: HashMap<V::Native, usize>,
    total: Total<V, T>,
}

impl<V: ArrowPrimitiveType, T: ArrowPrimitiveType<Native: From<V::Native>>> DistinctTotal<V, T> {
    fn new(result: &DataType) -> Self {
        Self { occurrences: HashMap::new(), total: Total::new(result) }
    }
}

impl<V, T> Accumulator for DistinctTotal<V, T>
where
    V: ArrowPrimitiveType<Native: Hash + Eq> + Debug,
    T: ArrowPrimitiveType<Native: From<V::Native>> + Debug,
{
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<V>().iter().flatten() {
            let occurrences = self.occurrences.entry(value).or_default();
            *occurrences += 1;
            if *occurrences == 1 {
                self.total.add(std::iter::once(value.into()), 1)?;
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|list| self.update_batch(&[list]))
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<V>().iter().flatten() {
            match self.occurrences.remove(&value) {
                Some(left @ 2..) => drop(self.occurrences.insert(value, left - 1)),
                _ => self.total.remove(value)?,
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = PrimitiveArray::<V>::from_iter_values(self.occurrences.keys().copied());
        let values = Arc::new(values.with_data_type(self.total.result.clone()));
        Ok(vec![SingleRowListArrayBuilder::new(values).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.total.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.occurrences.capacity() * size_of::<(V::Native, usize)>()
    }
}

struct GroupTotals<V, T: ArrowPrimitiveType> {
    totals: Vec<T::Native>,
    nulls: NullState,
    result: DataType,
    values: PhantomData<fn(V)>,
}

impl<V, T: ArrowPrimitiveType> GroupTotals<V, T> {
    fn new(result: &DataType) -> Self {
        let (totals, nulls) = (Vec::new(), NullState::new());
        Self { totals, nulls, result: result.clone(), values: PhantomData }
    }

    fn add<A: ArrowPrimitiveType<Native: Into<T::Native>> + Send>(
        &mut self,
        values: &ArrayRef,
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, T::Native::ZERO);
        let (totals, mut overflowed) = (self.totals.as_mut_slice(), false);
        let values = values.as_primitive::<A>();
        self.nulls.accumulate(groups, values, filter, group_count, |group, value| {
            match totals[group].add_checked(value.into()) {
                Ok(total) => totals[group] = total,
                Err(_) => overflowed = true,
            }
        });
        if overflowed { Err(overflow(&self.result)) } else { Ok(()) }
    }

    fn take(&mut self, emit: EmitTo) -> PrimitiveArray<T> {
        let totals =
            PrimitiveArray::new(emit.take_needed(&mut self.totals).into(), self.nulls.build(emit));
        totals.with_data_type(total_type(&self.result))
    }
}

impl<V, T> GroupsAccumulator for GroupTotals<V, T>
where
    V: ArrowPrimitiveType + Send,
    T: ArrowPrimitiveType<Native: From<V::Native>> + Send,
{
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.add::<V>(&values[0], groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add::<T>(&states[0], groups, None, count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        to_result(&self.take(emit), &self.result)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(self.take(emit))])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<V>().iter().enumerate();
        let is_kept = |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        let totals = values.map(|(row, value)| value.filter(|_| is_kept(row)).map(T::Native::from));
        let totals = totals.collect::<PrimitiveArray<T>>();
        Ok(vec![Arc::new(totals.with_data_type(total_type(&self.result)))])
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>() + self.nulls.size()
    }
}
