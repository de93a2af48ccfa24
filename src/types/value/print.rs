//! A value as DuckDB casts it to text.

use std::fmt::Write;

use arrow::datatypes::{DataType, TimeUnit};

use super::Value;
use super::coercion::{element_type, is_unnamed, map_types};
use crate::error::Result;
use crate::types::Zone;
use crate::types::calendar::{Date, HOUR, INFINITE_DATE, Interval, MINUTE, SECOND, is_infinite};
use crate::types::literal::units_per_second;

pub fn print(value: &Value, data_type: &DataType, zone: Zone) -> Result<String> {
    let inner = |own: &Value, data_type: &DataType| {
        let text = print(own, data_type, zone)?;
        let is_bare = own.is_null() || data_type.is_nested() || !needs_quotes(&text);
        Ok(if is_bare { text } else { quoted(&text) })
    };
    let joined = |parts: &mut dyn Iterator<Item = Result<String>>| {
        parts.collect::<Result<Vec<_>>>().map(|all| all.join(", "))
    };
    Ok(match (value, data_type) {
        (Value::Null, _) => "NULL".to_owned(),
        (Value::Bool(own), _) => own.to_string(),
        (Value::Text(own), _) => own.clone(),
        (Value::Blob(own), _) => blob_text(own),
        (Value::Interval(own), _) => interval_text(*own),
        (Value::Float(own), DataType::Float32) => float_text(*own as f32),
        (Value::Float(own), _) => float_text(*own),
        (Value::Int(_), DataType::Date32) => date_text(value.long()),
        (Value::Int(_), DataType::Time64(unit)) => clock_text(value.long().unsigned_abs(), *unit),
        (Value::Int(_), DataType::Timestamp(unit, own_zone)) => {
            timestamp_text(value.long(), *unit, own_zone.as_ref().map(|_| zone))?
        }
        (Value::Int(own), &DataType::Decimal128(precision, scale @ 1..))
        | (Value::Int(own), &DataType::Decimal256(precision, scale @ 1..)) => {
            let scale = usize::from(scale.cast_unsigned());
            let width = scale + usize::from(usize::from(precision) > scale);
            let digits = format!("{:0width$}", own.unsigned_abs());
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{}{whole}.{fraction}", if *own < 0 { "-" } else { "" })
        }
        (Value::Int(own), _) => own.to_string(),
        (Value::List(values), DataType::Struct(fields)) => {
            let texts = values.iter().zip(fields).map(|(own, field)| inner(own, field.data_type()));
            if is_unnamed(data_type) {
                let lone_comma = if values.len() == 1 { "," } else { "" };
                return Ok(format!("({}{lone_comma})", joined(&mut { texts })?));
            }
            let named = texts
                .zip(fields)
                .map(|(text, own)| Ok(format!("{}: {}", quoted(own.name()), text?)));
            format!("{{{}}}", joined(&mut { named })?)
        }
        (Value::List(entries), DataType::Map(..)) => {
            let [key, value] = map_types(data_type);
            let mut entries = entries.iter().map(|own| {
                Ok(format!("{}={}", inner(&own.items()[0], key)?, inner(&own.items()[1], value)?))
            });
            format!("{{{}}}", joined(&mut entries)?)
        }
        (Value::List(items), _) => {
            format!(
                "[{}]",
                joined(&mut items.iter().map(|own| inner(own, element_type(data_type))))?
            )
        }
    })
}

fn needs_quotes(text: &str) -> bool {
    let is_space = |letter: char| letter.is_ascii_whitespace() || letter == '\x0b';
    text.is_empty()
        || text.starts_with(is_space)
        || text.ends_with(is_space)
        || text.eq_ignore_ascii_case("null")
        || text.contains(['"', '\'', '(', ')', ',', ':', '=', '[', ']', '{', '}'])
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

fn blob_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' if !b"\\'\"".contains(&byte) => text.push(byte.into()),
            _ => _ = write!(text, "\\x{byte:02X}"),
        }
    }
    text
}

/// The sign, the fewest digits that read back as a finite float, and the first one's power of ten.
pub fn shortest_digits(float: impl std::fmt::LowerExp) -> (&'static str, String, i32) {
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let sign = if text.starts_with('-') { "-" } else { "" };
    (sign, digits.replace(['-', '.'], ""), exponent.parse().unwrap_or_default())
}

pub fn float_text(float: impl std::fmt::LowerExp + std::fmt::Display + Into<f64> + Copy) -> String {
    if !float.into().is_finite() {
        return float.to_string().to_lowercase();
    }
    match shortest_digits(float) {
        (_, _, -4..16) if float.into().fract() == 0.0 => format!("{float}.0"),
        (_, _, -4..16) => float.to_string(),
        (sign, digits, exponent) => {
            let point = if digits.len() > 1 { "." } else { "" };
            format!("{sign}{}{point}{}e{exponent:+03}", &digits[..1], &digits[1..])
        }
    }
}

fn infinity_text(sign: i64) -> String {
    if sign < 0 { "-infinity" } else { "infinity" }.to_owned()
}

fn date_text(days: i64) -> String {
    match Date::of_days(days) {
        _ if days.abs() == INFINITE_DATE => infinity_text(days),
        Date { year: year @ 1.., month, day } => format!("{year:04}-{month:02}-{day:02}"),
        Date { year, month, day } => format!("{:04}-{month:02}-{day:02} (BC)", 1 - year),
    }
}

fn clock_text(count: u64, unit: TimeUnit) -> String {
    let per_second = units_per_second(unit).unsigned_abs();
    let (seconds, nanos) = (count / per_second, count % per_second * (1_000_000_000 / per_second));
    let fraction = format!(".{nanos:09}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn timestamp_text(count: i64, unit: TimeUnit, zone: Option<Zone>) -> Result<String> {
    if is_infinite(count) {
        return Ok(infinity_text(count));
    }
    let per_second = units_per_second(unit);
    let micros = count.div_euclid(per_second).saturating_mul(SECOND);
    let offset = zone.map(|zone| zone.offset(micros)).transpose()?;
    let local = count + offset.unwrap_or_default() / SECOND * per_second;
    let (days, clock) =
        (local.div_euclid(86_400 * per_second), local.rem_euclid(86_400 * per_second));
    let offset = offset.map(offset_text).unwrap_or_default();
    Ok(format!("{} {}{offset}", date_text(days), clock_text(clock.unsigned_abs(), unit)))
}

/// `+02`, or `-03:30`.
pub fn offset_text(micros: i64) -> String {
    let (sign, size) = (if micros < 0 { '-' } else { '+' }, micros.abs());
    match size % HOUR / MINUTE {
        0 => format!("{sign}{:02}", size / HOUR),
        minutes => format!("{sign}{:02}:{minutes:02}", size / HOUR),
    }
}

fn interval_text(Interval { months, days, micros }: Interval) -> String {
    let counts = [(months / 12, "year"), (months % 12, "month"), (days, "day")];
    let words = counts.into_iter().filter(|(count, _)| *count != 0).map(|(count, unit)| {
        format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" })
    });
    let mut words: Vec<_> = words.collect();
    if micros != 0 || words.is_empty() {
        let sign = if micros < 0 { "-" } else { "" };
        words.push(format!("{sign}{}", clock_text(micros.unsigned_abs(), TimeUnit::Microsecond)));
    }
    words.join(" ")
}
