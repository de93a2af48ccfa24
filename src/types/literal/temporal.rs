//! Dates, times and intervals over DuckDB's whole range, which no calendar library covers:
//! infinities, years BC, and years of up to seven digits.

use arrow::datatypes::{IntervalMonthDayNano, TimeUnit};

use crate::types::calendar::Date;

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

pub fn units_per_second(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}

pub fn date(text: &str) -> Option<i32> {
    if let Some(sign) = infinity(text) {
        return Some(i32::from(sign) * i32::MAX);
    }
    let (days, rest) = take_date(text)?;
    days.try_into().ok().filter(|_| rest.is_empty())
}

/// A time of day, moved to UTC if it has an offset.
pub fn time_nanos(text: &str) -> Option<i64> {
    let (clock, offset) = clock_and_offset(text)?;
    let utc = if offset == 0 { clock } else { (clock - offset).rem_euclid(NANOS_PER_DAY) };
    utc.try_into().ok()
}

pub fn timestamp(text: &str, unit: TimeUnit) -> Option<i64> {
    if let Some(sign) = infinity(text) {
        return Some(i64::from(sign) * i64::MAX);
    }
    let (days, rest) = take_date(text)?;
    let (clock, offset) = if rest.is_empty() { (0, 0) } else { clock_and_offset(rest)? };
    let nanos = i128::from(days) * NANOS_PER_DAY + clock - offset;
    nanos.div_euclid(NANOS_PER_SECOND / i128::from(units_per_second(unit))).try_into().ok()
}

/// Counts with units, then perhaps a clock: `1 year 2 mons -3 days +04:05:06.5`.
pub fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    let (mut months, mut days, mut nanos) = (0_i128, 0_i128, 0_i128);
    let mut words = text.split_ascii_whitespace().peekable();
    words.peek()?;
    while let Some(word) = words.next() {
        if word.contains(':') {
            let sign = if word.starts_with('-') { -1 } else { 1 };
            nanos += sign * clock(word.trim_start_matches(['+', '-']))?;
            continue;
        }
        let count = i128::from(word.parse::<i64>().ok()?);
        match words.next()?.trim_end_matches('s') {
            "year" => months += count * 12,
            "month" | "mon" => months += count,
            "day" => days += count,
            "microsecond" => nanos += count * 1000,
            _ => return None,
        }
    }
    let (months, days) = (months.try_into().ok()?, days.try_into().ok()?);
    Some(IntervalMonthDayNano::new(months, days, nanos.try_into().ok()?))
}

fn infinity(text: &str) -> Option<i8> {
    match text {
        "infinity" => Some(1),
        "-infinity" => Some(-1),
        _ => None,
    }
}

/// Returns the days, and what follows the date and its era.
fn take_date(text: &str) -> Option<(i64, &str)> {
    let (date, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let mut parts = date.splitn(3, '-').map(digits);
    let (year, month, day) = (i32::try_from(parts.next()??).ok()?, parts.next()??, parts.next()??);
    let (year, rest) = match rest.strip_prefix("(BC)").or_else(|| rest.strip_suffix("BC")) {
        Some(rest) => (1 - year, rest.trim()),
        None => (year, rest),
    };
    Some((Date { year: year.into(), month: month.into(), day: day.into() }.days()?, rest))
}

fn clock_and_offset(text: &str) -> Option<(i128, i128)> {
    let (time, zone) = text.split_at(text.find(['+', '-', 'Z']).unwrap_or(text.len()));
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z", "")) => 0,
        Some(("+", offset)) => clock(offset)?,
        Some(("-", offset)) => -clock(offset)?,
        Some(_) => return None,
    };
    let time = clock(time).filter(|&nanos| nanos <= NANOS_PER_DAY && time.contains(':'))?;
    (offset.abs() < NANOS_PER_DAY).then_some((time, offset))
}

/// Nanoseconds of `hours[:minutes[:seconds[.fraction]]]`.
fn clock(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut parts = whole.splitn(3, ':');
    let mut seconds = i128::from(digits(parts.next()?)?);
    for _ in 0..2 {
        seconds =
            seconds * 60 + i128::from(parts.next().map_or(Some(0), digits).filter(|&n| n < 60)?);
    }
    let scale = 10_i128.pow(9_u32.checked_sub(fraction.len().try_into().ok()?)?);
    Some(seconds * NANOS_PER_SECOND + i128::from(digits(fraction)?) * scale)
}

fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
