//! Caps the functions that make a large value from a small number. No memory pool sees their output.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use crate::error::bail;
use crate::lake::checked_cast;

pub const GROWING_FUNCTIONS: [&str; 7] =
    ["array_repeat", "array_resize", "generate_series", "lpad", "range", "repeat", "rpad"];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    inner: Arc<ScalarUDF>,
    max_bytes: usize,
}

/// `function`, refusing to make more than about `max_bytes` for one batch.
pub fn bounded(function: Arc<ScalarUDF>, max_bytes: usize) -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::new_from_impl(Bounded { inner: function, max_bytes }))
}

/// About how many bytes the call gives.
fn output_bytes(name: &str, arguments: &[ArrayRef]) -> Result<f64> {
    let Some(first) = arguments.first() else { return Ok(0.0) };
    let numbers = |at: usize, absent: f64| -> Result<Vec<f64>> {
        let Some(given) = arguments.get(at).filter(|given| given.data_type().is_integer()) else {
            return Ok(vec![absent; first.len()]);
        };
        let integers = checked_cast(given, &DataType::Int64)?;
        Ok(integers.as_primitive::<Int64Type>().iter().map(|n| n.unwrap_or(0) as f64).collect())
    };
    if matches!(name, "range" | "generate_series") {
        let bounds = numbers(0, 0.0)?.into_iter().zip(numbers(1, 0.0)?).zip(numbers(2, 1.0)?);
        return Ok(bounds
            .map(|((from, to), step)| 8.0 * (to - from).abs() / step.abs().max(1.0))
            .sum());
    }
    let mut bytes = 0.0;
    for (row, count) in numbers(1, 0.0)?.into_iter().enumerate() {
        let each = match name {
            "repeat" => checked_cast(&first.slice(row, 1), &DataType::Utf8)?
                .as_string::<i32>()
                .value(0)
                .len(),
            "array_repeat" => first.slice(row, 1).to_data().get_slice_memory_size()?,
            "array_resize" => 8,
            _ => 1,
        };
        bytes += count.max(0.0) * each as f64;
    }
    Ok(bytes)
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (name, limit) = (self.name(), self.max_bytes);
        if output_bytes(name, &ColumnarValue::values_to_arrays(&call.args)?)? > limit as f64 {
            bail!(
                Exhausted,
                "{name}() would make over {limit} bytes at once, a quarter of --query-memory"
            );
        }
        self.inner.invoke_with_args(call)
    }
}
