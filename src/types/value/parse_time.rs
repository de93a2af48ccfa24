//! Dates, times and intervals from text, as DuckDB casts it. `None` if the text is no such value.

use std::ops::RangeInclusive;

use super::parse_number::trimmed;
use crate::types::Zone;
use crate::types::calendar::{DAY, Date, HOUR, Interval, MINUTE, SECOND};

/// What the text of a timestamp says.
pub enum Moment {
    /// With its sign.
    Infinite(i64),
    Finite {
        days: i64,
        nanos: i64,
        place: Place,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Unsaid,
    /// In microseconds.
    Offset(i64),
    Named(Zone),
}

struct Cursor<'a>(&'a str);

pub fn moment(text: &str) -> Option<Moment> {
    let finite = |days, nanos, place| Some(Moment::Finite { days, nanos, place });
    let mut text = Cursor(trimmed(text));
    match text.0.to_ascii_lowercase().as_str() {
        "inf" | "infinity" => return Some(Moment::Infinite(1)),
        "-inf" | "-infinity" => return Some(Moment::Infinite(-1)),
        "epoch" => return finite(0, 0, Place::Unsaid),
        _ => {}
    }
    let days = text.date()?;
    if text.0.is_empty() {
        return finite(days, 0, Place::Unsaid);
    }
    text.0 = text.0.strip_prefix([' ', 'T'])?.trim_start();
    let nanos = text.clock(1..=2).filter(|nanos| *nanos <= i128::from(DAY) * 1000)?;
    finite(days, nanos as i64, place(text.0)?)
}

/// The nanoseconds of a time of day, which may be part of a timestamp. An offset is dropped.
pub fn time(text: &str) -> Option<i64> {
    let mut rest = Cursor(trimmed(text));
    match (rest.clock(1..=9), moment(text)) {
        (Some(nanos), _) if nanos <= i128::from(DAY) * 1000 => Some(nanos as i64),
        (_, Some(Moment::Finite { nanos, .. })) => Some(nanos),
        _ => None,
    }
}

fn place(text: &str) -> Option<Place> {
    Some(match text {
        "" => Place::Unsaid,
        "Z" => Place::Offset(0),
        _ if let Some(name) = text.strip_prefix(' ') => Place::Named(name.parse().ok()?),
        _ => parse_offset(text)
            .filter(|(_, rest)| rest.is_empty())
            .map(|own| Place::Offset(own.0))?,
    })
}

/// The microseconds of a leading `+02`, `-0330` or `+05:45`, and the text after it.
pub fn parse_offset(text: &str) -> Option<(i64, &str)> {
    let mut rest = Cursor(text.strip_prefix(['+', '-'])?);
    let mut size = rest.number(2..=2)? * HOUR;
    for unit in [MINUTE, SECOND] {
        let has_colon = rest.eat(":");
        size += unit * rest.number(2..=2).or((!has_colon).then_some(0))?;
    }
    Some((if text.starts_with('-') { -size } else { size }, rest.0))
}

/// Counts with units, perhaps a clock, and perhaps `ago`. A count alone is seconds.
pub fn interval(text: &str) -> Option<Interval> {
    let mut text = Cursor(trimmed(text).strip_prefix('@').unwrap_or(text));
    let mut total = None::<Interval>;
    loop {
        text.0 = trimmed(text.0);
        if text.0.is_empty() {
            return total;
        }
        if text.0.eq_ignore_ascii_case("ago") {
            return total?.times(-1).ok();
        }
        let sign = if text.eat("-") { -1 } else { 1 };
        if let Some(nanos) = Cursor(text.0).clock(1..=9) {
            let clock = Interval::new(0, 0, i128::from(sign) * nanos / 1000).ok()?;
            return total.unwrap_or_default().plus(clock).ok();
        }
        let count = text.number(1..=18)?;
        let fraction = if text.eat(".") { text.fraction() as f64 / 1e9 } else { 0.0 };
        text.0 = trimmed(text.0);
        let unit = match text.take_while(|letter| letter.is_ascii_alphabetic()) {
            "" if total.is_none() && text.0.is_empty() => interval_unit("second")?,
            word => interval_unit(word)?,
        };
        let part = unit.times(count).and_then(|whole| whole.plus(fraction_of(unit, fraction)));
        total = Some(total.unwrap_or_default().plus(part.ok()?.times(sign).ok()?).ok()?);
    }
}

/// Each unit spills into the next smaller kind of part, and no further.
fn fraction_of(unit: Interval, fraction: f64) -> Interval {
    let (months, days) = (f64::from(unit.months) * fraction, f64::from(unit.days) * fraction);
    match unit.months {
        0 => {
            let micros = days.fract() * DAY as f64 + unit.micros as f64 * fraction;
            let micros = if unit.micros == 1 { 0 } else { micros.round() as i64 };
            Interval { months: 0, days: days as i32, micros }
        }
        1 | 3 => {
            Interval { months: months as i32, days: (months.fract() * 30.0) as i32, micros: 0 }
        }
        _ => Interval { months: months as i32, days: 0, micros: 0 },
    }
}

/// One of the unit that has this name, or short name, in any case.
pub fn interval_unit(name: &str) -> Option<Interval> {
    let (months, days, micros) = match name.to_ascii_lowercase().as_str() {
        "millennium" | "millennia" | "millenniums" | "millenium" | "mil" | "mils" => (12_000, 0, 0),
        "century" | "centuries" | "cent" | "c" => (1200, 0, 0),
        "decade" | "decades" | "dec" | "decs" => (120, 0, 0),
        "year" | "years" | "yr" | "yrs" | "y" => (12, 0, 0),
        "quarter" | "quarters" => (3, 0, 0),
        "month" | "months" | "mon" | "mons" => (1, 0, 0),
        "week" | "weeks" | "w" | "weekofyear" => (0, 7, 0),
        "day" | "days" | "d" | "dayofmonth" => (0, 1, 0),
        "hour" | "hours" | "hr" | "hrs" | "h" => (0, 0, HOUR),
        "minute" | "minutes" | "min" | "mins" | "m" => (0, 0, MINUTE),
        "second" | "seconds" | "sec" | "secs" | "s" => (0, 0, SECOND),
        "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" | "msecond" | "mseconds" => {
            (0, 0, 1000)
        }
        "microsecond" | "microseconds" | "us" | "usec" | "usecs" | "usecond" | "useconds" => {
            (0, 0, 1)
        }
        _ => return None,
    };
    Some(Interval { months, days, micros })
}

impl<'a> Cursor<'a> {
    fn eat(&mut self, start: &str) -> bool {
        self.0.strip_prefix(start).map(|rest| self.0 = rest).is_some()
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.0) =
            self.0.split_at(self.0.find(|own| !is_wanted(own)).unwrap_or(self.0.len()));
        taken
    }

    /// Takes as many digits as it may.
    fn number(&mut self, digits: RangeInclusive<usize>) -> Option<i64> {
        let count = self.0.bytes().take(*digits.end()).take_while(u8::is_ascii_digit).count();
        let (own, rest) = self.0.split_at(count);
        own.parse().ok().filter(|_| digits.contains(&count)).inspect(|_| self.0 = rest)
    }

    /// The digits after a point, in billionths.
    fn fraction(&mut self) -> i64 {
        let digits = self.take_while(|own| own.is_ascii_digit()).bytes().chain([b'0'; 9]);
        digits.take(9).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
    }

    fn date(&mut self) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { 1 };
        let mut year = sign * self.number(2..=7)?;
        let separator = ["-", "/", "\\", " "].into_iter().find(|own| self.eat(own))?;
        let month = self.number(1..=2).filter(|_| self.eat(separator))?;
        let day = self.number(1..=2)?;
        if self.eat(" (BC)") || self.eat(" (bc)") {
            year = Some(1 - year).filter(|_| year > 0)?;
        }
        Date { year, month, day }.days()
    }

    /// The nanoseconds of `hours:minutes[:seconds[.fraction]]`.
    fn clock(&mut self, hour_digits: RangeInclusive<usize>) -> Option<i128> {
        let hours = self.number(hour_digits).filter(|_| self.eat(":"))?;
        let mut seconds = hours * 3600;
        for unit in [60, 1] {
            if self.0.is_empty() {
                break;
            }
            if unit == 1 && !self.eat(":") {
                return None;
            }
            seconds += unit * self.number(1..=2).filter(|own| *own < 60)?;
        }
        let nanos = if self.eat(".") { self.fraction() } else { 0 };
        Some(i128::from(seconds) * 1_000_000_000 + i128::from(nanos))
    }
}
