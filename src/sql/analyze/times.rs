//! A date or a text that meets a timestamp takes its microseconds.
//!
//! DataFusion would turn both into nanoseconds, which end in 2262: too soon for `9999-12-31`. And
//! it cannot compare times of day in different units.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{DateTime, Datelike};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{ColumnarValue, Expr, ExprSchemable, Operator, ScalarUDF, cast};

use crate::sql::functions::function;
use crate::types::checked_cast;

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub fn keep_microseconds(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(test) if matches!(test.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) => {
            vec![&mut test.left, &mut test.right]
        }
        Expr::Between(test) => vec![&mut test.expr, &mut test.low, &mut test.high],
        Expr::InList(test) => test.list.iter_mut().chain([&mut *test.expr]).collect(),
        Expr::ScalarFunction(call) if call.name() == "date_trunc" => {
            let date = call
                .args
                .last_mut()
                .filter(|last| matches!(last.get_type(schema), Ok(DataType::Date32)));
            let changed = date.map(|date| *date = cast(std::mem::take(date), TIMESTAMP)).is_some();
            return Ok(Transformed::new_transformed(expr, changed));
        }
        _ => Vec::new(),
    };
    let types: Vec<_> =
        operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect();
    let mut changed = false;
    let is_time = |t: &DataType| matches!(t, DataType::Time32(_) | DataType::Time64(_));
    if types.iter().all(is_time) && types.iter().any(|t| *t != types[0]) {
        for operand in operands {
            *operand = cast(std::mem::take(operand), DataType::Time64(TimeUnit::Nanosecond));
        }
        return Ok(Transformed::yes(expr));
    }
    if let Some(timestamp) =
        types.iter().find(|t| matches!(t, DataType::Timestamp(TimeUnit::Microsecond, _)))
    {
        for (operand, _) in operands
            .into_iter()
            .zip(&types)
            .filter(|(_, t)| t.is_string() || **t == DataType::Date32)
        {
            (*operand, changed) = (cast(std::mem::take(operand), timestamp.clone()), true);
        }
    }
    Ok(Transformed::new_transformed(expr, changed))
}

/// `whole_months(from, to)`: how many months have passed in full, as ODBC's `TIMESTAMPDIFF` counts.
pub fn whole_months() -> Arc<ScalarUDF> {
    let months = |from: i64, to: i64| {
        let parts = |micros| {
            let time = DateTime::from_timestamp_micros(micros)?;
            Some((i64::from(time.year()) * 12 + i64::from(time.month()), (time.day(), time.time())))
        };
        let beyond = || ArrowError::ComputeError("overflow: a time is past the calendar".into());
        let (first, last) = parts(from.min(to)).zip(parts(from.max(to))).ok_or_else(beyond)?;
        let months = last.0 - first.0 - i64::from(last.1 < first.1);
        Ok(if from <= to { months } else { -months })
    };
    let body = move |values: &[ColumnarValue]| {
        let times = ColumnarValue::values_to_arrays(values)?;
        let (from, to) =
            (checked_cast(&times[0], &TIMESTAMP)?, checked_cast(&times[1], &TIMESTAMP)?);
        let [from, to] = [&from, &to].map(AsArray::as_primitive::<TimestampMicrosecondType>);
        let counts: Int64Array = try_binary(from, to, months)?;
        Ok(ColumnarValue::Array(Arc::new(counts)))
    };
    function("whole_months", 2, |_| Ok(DataType::Int64), body)
}
