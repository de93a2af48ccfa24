//! `strftime` and `strptime`, with DuckDB's specifiers.

use std::fmt::Write;

use arrow::datatypes::DataType;

use super::overload::Arguments;
use super::{Call, Library};
use crate::error::{Error, Result, bail, error};
use crate::types::calendar::{DAY, Date, HOUR, MINUTE, SECOND, is_infinite, iso_week, weekday};
use crate::types::value::{TIMESTAMPTZ, Value, offset_text, parse_offset, print};
use crate::types::{TIMESTAMP, Zone};

pub const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

#[derive(Clone, Copy)]
enum Piece {
    Plain(char),
    /// Its letter, and whether its number is padded.
    Specifier(char, bool),
}

pub fn add_to(library: &mut Library) {
    for (time, format, types) in [(0, 1, "MOMENT, VARCHAR"), (1, 0, "VARCHAR, MOMENT")] {
        library.scalar(&format!("strftime({types}) VARCHAR"), move |call| {
            match call[time].long() {
                own if is_infinite(own) => print(&call[time], &call.types[time], call.zone),
                own => formatted(
                    own,
                    call.zone_of(time),
                    &call.prepare(call[format].text(), || pieces(call[format].text()))?,
                ),
            }
        });
    }
    for formats in ["VARCHAR", "VARCHAR[]"] {
        library
            .scalar(&format!("try_strptime(VARCHAR, {formats}) ?"), read_any)
            .returning(read_type);
        let strict = |call: &Call| {
            read_any(call)?.ok_or_else(|| {
                error!(Invalid, "'{}' is not a time in the format given", call[0].text())
            })
        };
        library.scalar(&format!("strptime(VARCHAR, {formats}) ?"), strict).returning(read_type);
    }
}

fn unknown_specifier(letter: char) -> Error {
    error!(Unsupported, "%{letter} is not supported in this format of a time")
}

fn pieces(format: &str) -> Result<Vec<Piece>> {
    let (mut all, mut letters) = (Vec::new(), format.chars().peekable());
    while let Some(letter) = letters.next() {
        let is_padded = letter != '%' || letters.next_if_eq(&'-').is_none();
        match if letter == '%' { letters.next() } else { Some('%') } {
            Some('%') => all.push(Piece::Plain(letter)),
            Some('c') => all.extend(pieces("%Y-%m-%d %H:%M:%S")?),
            Some('x') => all.extend(pieces("%Y-%m-%d")?),
            Some('X' | 'T') => all.extend(pieces("%H:%M:%S")?),
            Some(specifier) => all.push(Piece::Specifier(specifier, is_padded)),
            None => bail!(Invalid, "the format '{format}' ends with a %"),
        }
    }
    Ok(all)
}

fn formatted(instant: i64, zone: Option<Zone>, pieces: &[Piece]) -> Result<String> {
    let local = zone.unwrap_or_default().local(instant)?;
    let (days, clock, mut text) = (local.div_euclid(DAY), local.rem_euclid(DAY), String::new());
    let (date, hour) = (Date::of_days(days), clock / HOUR);
    if date.year < 1 {
        bail!(Unsupported, "strftime takes no year before 1; cast the date to VARCHAR");
    }
    let (day_name, month_name) =
        (WEEKDAYS[weekday(days) as usize], MONTHS[date.month as usize - 1]);
    let day_of_year = || days - Date { month: 1, day: 1, ..date }.days().unwrap_or_default();
    for &piece in pieces {
        let (letter, is_padded) = match piece {
            Piece::Specifier(letter, is_padded) => (letter, is_padded),
            Piece::Plain(letter) => {
                text.push(letter);
                continue;
            }
        };
        let (number, width) = match letter {
            'd' => (date.day, 2),
            'm' => (date.month, 2),
            'y' => (date.year % 100, 2),
            'Y' => (date.year, 4),
            'G' => (iso_week(days).0, 4),
            'V' => (iso_week(days).1, 2),
            'U' => ((day_of_year() + 7 - weekday(days)) / 7, 2),
            'W' => ((day_of_year() + 7 - weekday(days - 1)) / 7, 2),
            'j' => (day_of_year() + 1, 3),
            'w' => (weekday(days), 1),
            'u' => (weekday(days - 1) + 1, 1),
            'H' => (hour, 2),
            'I' => ((hour + 11) % 12 + 1, 2),
            'M' => (clock % HOUR / MINUTE, 2),
            'S' => (clock % MINUTE / SECOND, 2),
            'g' => (clock % SECOND / 1000, 3),
            'f' => (clock % SECOND, 6),
            _ => {
                match letter {
                    'a' => text += &day_name[..3],
                    'A' => text += day_name,
                    'b' | 'h' => text += &month_name[..3],
                    'B' => text += month_name,
                    'p' => text += if hour < 12 { "AM" } else { "PM" },
                    'z' => text += &offset_text(local - instant),
                    'Z' => text += zone.map_or("", Zone::name),
                    _ => return Err(unknown_specifier(letter)),
                }
                continue;
            }
        };
        let _ = write!(text, "{number:00$}", if is_padded { width } else { 0 });
    }
    Ok(text)
}

fn formats(given: &Value) -> &[Value] {
    if let Value::List(all) = given { all } else { std::slice::from_ref(given) }
}

/// A format that reads a zone gives an instant.
fn read_type(arguments: &Arguments) -> Result<DataType> {
    let Some(given) = arguments.literal(1)? else { return Ok(TIMESTAMP) };
    let all = formats(&given).iter().map(|own| pieces(own.text())).collect::<Result<Vec<_>>>()?;
    let has_zone =
        all.iter().flatten().any(|piece| matches!(piece, Piece::Specifier('z' | 'Z', _)));
    Ok(if has_zone { TIMESTAMPTZ.clone() } else { TIMESTAMP })
}

/// By the first format that fits.
fn read_any(call: &Call) -> Result<Option<i64>> {
    let zone = if *call.result == TIMESTAMP { Zone::UTC } else { call.zone };
    if matches!(
        call[0].text().trim().to_ascii_lowercase().trim_start_matches('-'),
        "infinity" | "epoch"
    ) {
        bail!(Unsupported, "strptime does not read '{}'; cast it to TIMESTAMP", call[0].text());
    }
    for format in formats(&call[1]) {
        let mut reading = Reading::new(call[0].text(), zone);
        let pieces = call.prepare(format.text(), || pieces(format.text()))?;
        if let Some(&Piece::Specifier(letter, _)) = pieces.iter().find(
            |own| matches!(own, Piece::Specifier(letter, _) if !READ_SPECIFIERS.contains(*letter)),
        ) {
            return Err(unknown_specifier(letter));
        }
        if pieces.iter().all(|piece| reading.take(*piece).is_some())
            && let Some(time) = reading.finish()?
        {
            return Ok(Some(time));
        }
    }
    Ok(None)
}

const READ_SPECIFIERS: &str = "aAbBhdmyYjHIMSfgpzZ";

/// What has been read of a time so far.
struct Reading<'a> {
    rest: &'a str,
    date: Date,
    day_of_year: Option<i64>,
    hour: i64,
    micros: i64,
    is_afternoon: Option<bool>,
    offset: Option<i64>,
    zone: Zone,
}

impl<'a> Reading<'a> {
    fn new(text: &'a str, zone: Zone) -> Self {
        let date = Date { year: 1900, month: 1, day: 1 };
        Self {
            rest: text.trim_ascii(),
            date,
            day_of_year: None,
            hour: 0,
            micros: 0,
            is_afternoon: None,
            offset: None,
            zone,
        }
    }

    fn take(&mut self, piece: Piece) -> Option<()> {
        match piece {
            Piece::Plain(space) if space.is_ascii_whitespace() => {
                self.rest = self
                    .rest
                    .strip_prefix(|own: char| own.is_ascii_whitespace())?
                    .trim_ascii_start();
            }
            Piece::Plain(letter) => self.rest = self.rest.strip_prefix(letter)?,
            Piece::Specifier(letter, _) => match letter {
                'a' | 'A' => drop(self.word(&WEEKDAYS, letter == 'a')?),
                'b' | 'h' | 'B' => self.date.month = self.word(&MONTHS, letter != 'B')? + 1,
                'p' => self.is_afternoon = Some(self.word(&["AM", "PM"], false)? == 1),
                'd' => self.date.day = self.number(2, 1..32)?,
                'm' => self.date.month = self.number(2, 1..13)?,
                'y' => self.date.year = 1969 + (self.number(2, 0..100)? + 31) % 100,
                'Y' => self.date.year = self.number(4, 0..10_000)?,
                'j' => self.day_of_year = Some(self.number(3, 1..367)?),
                'H' => self.hour = self.number(2, 0..24)?,
                'I' => self.hour = self.number(2, 1..13)?,
                'M' => self.micros += self.number(2, 0..60)? * MINUTE,
                'S' => self.micros += self.number(2, 0..60)? * SECOND,
                'f' | 'g' => {
                    let before = self.rest.len();
                    let digits = self.number(if letter == 'f' { 6 } else { 3 }, 0..SECOND)?;
                    self.micros += digits * SECOND / 10_i64.pow((before - self.rest.len()) as u32);
                }
                'z' => {
                    let (offset, rest) = self
                        .rest
                        .strip_prefix('Z')
                        .map(|rest| (0, rest))
                        .or(parse_offset(self.rest))?;
                    (self.offset, self.rest) = (Some(offset), rest);
                }
                _ => {
                    let text = self.rest.trim_ascii_start();
                    let (name, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
                    (self.zone, self.rest) = (name.parse().ok()?, rest);
                }
            },
        }
        Some(())
    }

    fn number(&mut self, most_digits: usize, range: std::ops::Range<i64>) -> Option<i64> {
        let digits;
        (digits, self.rest) = self
            .rest
            .split_at(self.rest.bytes().take(most_digits).take_while(u8::is_ascii_digit).count());
        digits.parse().ok().filter(|own| range.contains(own))
    }

    /// Which of the words comes next, whole or as its first three letters.
    fn word(&mut self, words: &[&str], is_short: bool) -> Option<i64> {
        let (position, rest) = words.iter().zip(0..).find_map(|(word, position)| {
            let word = if is_short { &word[..3] } else { word };
            let (start, rest) = self.rest.split_at_checked(word.len())?;
            start.eq_ignore_ascii_case(word).then_some((position, rest))
        })?;
        self.rest = rest;
        Some(position)
    }

    fn finish(self) -> Result<Option<i64>> {
        let hour = match self.is_afternoon {
            None => self.hour,
            Some(_) if self.hour > 12 => return Ok(None),
            Some(is_afternoon) => self.hour % 12 + 12 * i64::from(is_afternoon),
        };
        let days = self.day_of_year.map_or(self.date.days(), |day| {
            Some(Date { month: 1, day: 1, ..self.date }.days()? + day - 1)
        });
        let Some(local) = days
            .filter(|_| self.rest.is_empty())
            .map(|days| days * DAY + hour * HOUR + self.micros)
        else {
            return Ok(None);
        };
        self.offset.map_or_else(|| self.zone.instant(local), |offset| Ok(local - offset)).map(Some)
    }
}
