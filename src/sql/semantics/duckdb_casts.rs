//! The two functions that make a cast in a DuckDB view give DuckDB's value.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::function;
use crate::error::{Result, bail};
use crate::lake::checked_cast;

pub fn duckdb_cast_functions() -> [Arc<ScalarUDF>; 2] {
    let rounded = |values: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(round(&ColumnarValue::values_to_arrays(values)?[0])?))
    };
    [
        function("duckdb_integer", 1, |types| Ok(rounded_type(&types[0])), rounded),
        function("duckdb_text", 1, |types| printed_alike(&types[0]), |v| Ok(v[0].clone())),
    ]
}

fn rounded_type(operand: &DataType) -> DataType {
    match operand {
        DataType::Decimal128(_, 1..) => DataType::Decimal128(38, 0),
        other => other.clone(),
    }
}

/// DuckDB rounds on the way to an integer: floats to even, decimals away from zero.
fn round(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => Arc::new(
            values.as_primitive::<Float32Type>().unary::<_, Float32Type>(f32::round_ties_even),
        ),
        DataType::Float64 => Arc::new(
            values.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even),
        ),
        other => checked_cast(values, &rounded_type(other))?,
    })
}

fn printed_alike(operand: &DataType) -> Result<DataType> {
    let is_alike = matches!(operand, DataType::Boolean | DataType::Date32 | DataType::Null);
    if !(is_alike || operand.is_string() || operand.is_integer() || operand.is_decimal()) {
        bail!(Unsupported, "DuckDB writes a {operand} as other text than Lakeflight would");
    }
    Ok(operand.clone())
}
