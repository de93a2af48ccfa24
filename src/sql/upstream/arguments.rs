//! Keeps the numbers in a call within what DataFusion's function can take.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::cast_utils::parse_interval_month_day_nano;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::functions::core::expr_fn::least;
use datafusion::logical_expr::WindowFrameBound::{Following, Preceding};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, ScalarUDF, WindowFrame, lit};

use crate::error::{Result, bail};
use crate::sql::functions::function;
use crate::types::checked_cast;

/// Each group reserves 16 bytes for every centroid that is allowed, however few its rows.
const MAX_CENTROIDS: i64 = 100_000;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

/// As in `approx_percentile_cont(x, 0.5, 99999999999999)`. Tells whether it changed the call.
pub fn bound_centroids(function: &str, arguments: &mut [Expr]) -> bool {
    let centroids = match function {
        "approx_percentile_cont" => arguments.get_mut(2),
        "approx_percentile_cont_with_weight" => arguments.get_mut(3),
        _ => None,
    };
    centroids.map(|count| *count = least(vec![std::mem::take(count), lit(MAX_CENTROIDS)])).is_some()
}

/// Past each of these ranges the answer stays the same, but DataFusion's arithmetic overflows.
/// Tells whether it changed the call.
pub fn clamp_size(function: &str, arguments: &mut [Expr], schema: &DFSchema) -> bool {
    let (position, range) = match function {
        // `lpad(a, -1, b)` takes the length for an unsigned one.
        "lpad" | "rpad" => (1, 0..=i64::MAX),
        // The sizes of a batch are added up. A list this long is refused in any case.
        "array_resize" => (1, i64::MIN..=1 << 40),
        // `array_slice(l, 2, 3, 2147483647)` adds the step to a 32-bit index.
        "array_slice" => (3, -(1 << 30)..=1 << 30),
        _ => return false,
    };
    let is_integer = |size: &&mut Expr| size.get_type(schema).is_ok_and(|it| it.is_integer());
    let size = arguments.get_mut(position).filter(is_integer);
    size.map(|size| *size = clamp(range).call(vec![std::mem::take(size)])).is_some()
}

/// Unlike `least` and `greatest`, it keeps a NULL.
fn clamp(range: RangeInclusive<i64>) -> Arc<ScalarUDF> {
    let (low, high) = range.into_inner();
    let body = move |values: &[ColumnarValue]| {
        let values = checked_cast(&ColumnarValue::values_to_arrays(values)?[0], &DataType::Int64)?;
        let values = values.as_primitive::<Int64Type>();
        Ok(ColumnarValue::Array(Arc::new(values.unary::<_, Int64Type>(|n| n.clamp(low, high)))))
    };
    function(format!("clamp[{low}, {high}]"), 1, |_| Ok(DataType::Int64), body)
}

/// With `RANGE INTERVAL '-1 day' PRECEDING`, a frame would end before it starts, and its length
/// would wrap. DuckDB and PostgreSQL refuse such an offset too.
pub fn check_frame(frame: &WindowFrame) -> Result<()> {
    for bound in [&frame.start_bound, &frame.end_bound] {
        if let Preceding(ScalarValue::Utf8(Some(text))) | Following(ScalarValue::Utf8(Some(text))) =
            bound
            && let Ok(offset) = parse_interval_month_day_nano(text)
        {
            let least_days_a_month = if offset.months < 0 { 31 } else { 28 };
            let days = i128::from(offset.months) * least_days_a_month + i128::from(offset.days);
            if days * NANOSECONDS_A_DAY + i128::from(offset.nanoseconds) < 0 {
                bail!(Invalid, "the offset of a window frame cannot be negative, as {text} is");
            }
        }
    }
    Ok(())
}
