//! One scalar from DuckDB's or PostgreSQL's text for it.

use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, TimeUnit};
use datafusion::common::ScalarValue;

use super::temporal;

/// `None` if the text is not a value of that type.
pub fn parse_scalar(data_type: &DataType, text: &str) -> Option<ScalarValue> {
    Some(match data_type {
        DataType::Utf8 => ScalarValue::Utf8(Some(text.to_owned())),
        DataType::Utf8View => ScalarValue::Utf8View(Some(text.to_owned())),
        DataType::Binary => ScalarValue::Binary(Some(unescape_blob(text)?)),
        DataType::Boolean => match text {
            "true" | "t" | "1" => true.into(),
            "false" | "f" | "0" => false.into(),
            _ => return None,
        },
        DataType::Int8 => text.parse::<i8>().ok()?.into(),
        DataType::Int16 => text.parse::<i16>().ok()?.into(),
        DataType::Int32 => text.parse::<i32>().ok()?.into(),
        DataType::Int64 => text.parse::<i64>().ok()?.into(),
        DataType::Float32 => text.parse::<f32>().ok()?.into(),
        DataType::Float64 => text.parse::<f64>().ok()?.into(),
        &DataType::Decimal128(precision, scale) => {
            let value = parse_decimal::<Decimal128Type>(plain_number(text)?, precision, scale);
            ScalarValue::Decimal128(Some(value.ok()?), precision, scale)
        }
        &DataType::Decimal256(precision, scale) => {
            let value = parse_decimal::<Decimal256Type>(plain_number(text)?, precision, scale);
            ScalarValue::Decimal256(Some(value.ok()?), precision, scale)
        }
        DataType::Date32 => ScalarValue::Date32(Some(temporal::date(text)?)),
        DataType::Time64(TimeUnit::Nanosecond) => {
            ScalarValue::Time64Nanosecond(Some(temporal::time_nanos(text)?))
        }
        DataType::Time64(_) => {
            ScalarValue::Time64Microsecond(Some(temporal::time_nanos(text)? / 1000))
        }
        DataType::Timestamp(unit, zone) => {
            let (value, zone) = (Some(temporal::timestamp(text, *unit)?), zone.clone());
            match unit {
                TimeUnit::Second => ScalarValue::TimestampSecond(value, zone),
                TimeUnit::Millisecond => ScalarValue::TimestampMillisecond(value, zone),
                TimeUnit::Microsecond => ScalarValue::TimestampMicrosecond(value, zone),
                TimeUnit::Nanosecond => ScalarValue::TimestampNanosecond(value, zone),
            }
        }
        DataType::Interval(_) => ScalarValue::IntervalMonthDayNano(Some(temporal::interval(text)?)),
        _ => return None,
    })
}

/// DuckDB writes decimals without exponents, and with at most 39 digits.
fn plain_number(text: &str) -> Option<&str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    (is_plain && text.len() <= 42).then_some(text)
}

/// In a blob's text, `\x` and two hex digits stand for one byte.
fn unescape_blob(text: &str) -> Option<Vec<u8>> {
    let mut parts = text.split("\\x");
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, plain) = part.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?);
        bytes.extend(plain.as_bytes());
    }
    Some(bytes)
}
