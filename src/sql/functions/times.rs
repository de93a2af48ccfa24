//! Functions of times and intervals.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::compute::try_binary;
use arrow::datatypes::{
    DataType, Decimal128Type, IntervalMonthDayNanoType, IntervalUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use chrono::{DateTime, Datelike};
use datafusion::logical_expr::{ColumnarValue, ScalarUDF};

use super::scalar::function;
use crate::metering::Lazy;
use crate::types::{TIMESTAMP, checked_cast};

const NANOS_PER_DAY: i128 = 86_400_000_000_000;
const NANOS: DataType = DataType::Decimal128(38, 0);

/// An interval's nanoseconds, with a month as 30 days and a day as 24 hours.
pub static INTERVAL_LENGTH: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    let length = |values: &[ColumnarValue]| {
        let given = &ColumnarValue::values_to_arrays(values)?[0];
        let intervals = checked_cast(given, &DataType::Interval(IntervalUnit::MonthDayNano))?;
        let nanos = intervals
            .as_primitive::<IntervalMonthDayNanoType>()
            .unary::<_, Decimal128Type>(|each| {
                (i128::from(each.months) * 30 + i128::from(each.days)) * NANOS_PER_DAY
                    + i128::from(each.nanoseconds)
            });
        Ok(ColumnarValue::Array(Arc::new(nanos.with_data_type(NANOS))))
    };
    function("interval_length", 1, |_| Ok(NANOS), length)
});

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
