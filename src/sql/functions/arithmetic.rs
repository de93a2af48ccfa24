//! Integer `+`, `-` and `*` that fail on overflow, and the step that gives floats a single NaN.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::error::ArrowError;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};
use datafusion::physical_expr_common::datum::apply;

use super::scalar::function;
use crate::metering::Lazy;
use crate::types::with_one_nan;

pub static ADD: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("add", numeric::add));

pub static SUBTRACT: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("subtract", numeric::sub));

pub static MULTIPLY: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("multiply", numeric::mul));

pub static NEGATE: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    function(
        "negate",
        1,
        |types| Ok(types[0].clone()),
        |values| {
            Ok(ColumnarValue::Array(numeric::neg(&ColumnarValue::values_to_arrays(values)?[0])?))
        },
    )
});

pub static ONE_NAN: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    let body = |values: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(with_one_nan(ColumnarValue::values_to_arrays(values)?.remove(0))))
    };
    function("one_nan", 1, |types| Ok(types[0].clone()), body)
});

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn binary(name: &str, kernel: Kernel) -> Arc<ScalarUDF> {
    function(name, 2, |types| Ok(types[0].clone()), move |v| Ok(apply(&v[0], &v[1], kernel)?))
}
