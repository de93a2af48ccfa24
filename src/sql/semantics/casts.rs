//! Rounding under a cast to an integer, which DataFusion would truncate.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::function;
use crate::error::Result;
use crate::lake::checked_cast;

pub static NEAREST_INTEGER: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
    function(
        "nearest_integer",
        1,
        |types| Ok(rounded_type(&types[0])),
        |values| Ok(ColumnarValue::Array(round(&ColumnarValue::values_to_arrays(values)?[0])?)),
    )
});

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
