//! Casts that are not Arrow's: DuckDB's, one that rounds where DataFusion would truncate, and a quicker one.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::error::Result;
use crate::metering::Lazy;
use crate::types::checked_cast;
use crate::types::value::Conversion;

pub static NEAREST_INTEGER: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    function(
        "nearest_integer",
        1,
        |types| Ok(rounded_type(&types[0])),
        |values| Ok(ColumnarValue::Array(round(&ColumnarValue::values_to_arrays(values)?[0])?)),
    )
});

/// The same value as a cast, whose conversion from 128 bits takes most of an average's time.
pub static DECIMAL_AS_DOUBLE: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    let body = |values: &[ColumnarValue]| {
        let given = &ColumnarValue::values_to_arrays(values)?[0];
        let is_small = |digits: &i128| i64::try_from(*digits).is_ok();
        Ok(ColumnarValue::Array(match given.as_primitive_opt::<Decimal128Type>() {
            Some(decimals) if decimals.values().iter().all(is_small) => {
                let unit = 10_f64.powi(decimals.scale().into());
                Arc::new(decimals.unary::<_, Float64Type>(|digits| digits as i64 as f64 / unit))
            }
            _ => checked_cast(given, &DataType::Float64)?,
        }))
    };
    function("as_double", 1, |_| Ok(DataType::Float64), body)
});

/// DuckDB's cast to that type.
pub fn conversion_to(to: &DataType, how: Conversion) -> Arc<ScalarUDF> {
    let (result, wanted) = (to.clone(), to.clone());
    let name =
        format!("{}cast[{to}, {}]", if how.is_lenient { "try_" } else { "" }, how.zone.name());
    let body = move |values: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(how.array(&ColumnarValue::values_to_arrays(values)?[0], &wanted)?))
    };
    function(name, 1, move |_| Ok(result.clone()), body)
}

fn rounded_type(operand: &DataType) -> DataType {
    if operand.is_floating() { DataType::Float64 } else { DataType::Decimal128(38, 0) }
}

/// Floats round to even, and decimals away from zero.
fn round(values: &ArrayRef) -> Result<ArrayRef> {
    let wide = checked_cast(values, &rounded_type(values.data_type()))?;
    Ok(match wide.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(floats.unary::<_, Float64Type>(f64::round_ties_even)),
        None => wide,
    })
}
