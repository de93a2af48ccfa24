//! `format` and `printf`, and sizes and bars for people to read.

use arrow::datatypes::DataType;

use super::{Call, Library};
use crate::error::{Error, Result, bail, error};
use crate::metering::Lazy;
use crate::types::value::{Value, float_text, is_whole, print, to_float};

/// `{1:*>+#010,.2f}`, from the argument's number to its kind.
static BRACES: Lazy<Result<regex::Regex, regex::Error>> = Lazy::new(|| {
    regex::Regex::new(
        r"\{\{|\}\}|\{([0-9]*)(?::(?:([^{}]?)([<>^]))?([-+ ]?)(#?)(0?)([0-9]{0,4})([,_']?|t.)(?:\.([0-9]{1,3}))?([a-zA-Z]?))?\}|[{}]",
    )
});
/// `%1$-+010,.2lf`.
static PERCENTS: Lazy<Result<regex::Regex, regex::Error>> = Lazy::new(|| {
    regex::Regex::new(
        r"%%|%(?:([0-9]+)\$)?([-+ #0,_']*)([0-9]{0,4})(?:\.([0-9]{1,3}))?(?:hh?|ll?)?([a-zA-Z])|%",
    )
});

/// How one argument is written.
#[derive(Default)]
struct Style<'a> {
    fill: &'a str,
    align: &'a str,
    /// What stands before a number that is not negative.
    plus: &'a str,
    has_prefix: bool,
    pads_with_zeros: bool,
    width: usize,
    thousands: &'a str,
    precision: Option<usize>,
    kind: &'a str,
}

pub fn add_to(library: &mut Library) {
    library.scalar("format(VARCHAR, ANY...) VARCHAR", |call| {
        filled(call, &BRACES, |part| {
            let style = Style {
                fill: part(2),
                align: part(3),
                plus: part(4).trim_matches('-'),
                has_prefix: !part(5).is_empty(),
                pads_with_zeros: !part(6).is_empty(),
                width: part(7).parse().unwrap_or_default(),
                thousands: part(8).strip_prefix('t').unwrap_or(part(8)),
                precision: part(9).parse().ok(),
                kind: part(10),
            };
            (part(1).parse().ok().map(|at: usize| at.saturating_add(1)), style)
        })
    });
    library.scalar("printf(VARCHAR, ANY...) VARCHAR", |call| {
        filled(call, &PERCENTS, |part| {
            let flag = |all: &[&'static str]| {
                all.iter().copied().find(|own| part(2).contains(own)).unwrap_or_default()
            };
            let is_left = part(2).contains('-');
            let style = Style {
                fill: " ",
                align: if is_left { "<" } else { ">" },
                plus: flag(&["+", " "]),
                has_prefix: part(2).contains('#'),
                pads_with_zeros: part(2).contains('0') && !is_left,
                width: part(3).parse().unwrap_or_default(),
                thousands: flag(&[",", "_", "'"]),
                precision: part(4).parse().ok(),
                kind: if part(5) == "i" { "d" } else { part(5) },
            };
            (part(1).parse().ok(), style)
        })
    });
    let binary = ["KiB", "MiB", "GiB", "TiB", "PiB"];
    library.scalar("format_bytes formatreadablesize(BIGINT) VARCHAR", move |call| {
        Ok(size(call[0].int(), 1024, binary))
    });
    library.scalar("formatreadabledecimalsize(BIGINT) VARCHAR", |call| {
        Ok(size(call[0].int(), 1000, ["kB", "MB", "GB", "TB", "PB"]))
    });
    library.scalar("bar(DOUBLE, DOUBLE, DOUBLE, DOUBLE?) VARCHAR", bar);
}

fn unknown_format(field: &str) -> Error {
    error!(Unsupported, "{field} is not a format that is known for its argument")
}

/// `read` gives a field's style, and its argument's position if it names one, from its groups.
fn filled(
    call: &Call,
    fields: &Result<regex::Regex, regex::Error>,
    read: impl for<'a> Fn(&dyn Fn(usize) -> &'a str) -> (Option<usize>, Style<'a>),
) -> Result<String> {
    let fields = fields.as_ref().map_err(|cause| error!(Internal, "{cause}"))?;
    let (template, mut text, mut done, mut unnumbered) = (call[0].text(), String::new(), 0, 1..);
    // A query that is stopped must not unwind through a pattern that all queries share.
    for found in call.prepare("", || Ok(fields.clone()))?.captures_iter(template) {
        let field = found.get_match();
        text += &template[done..field.start()];
        done = field.end();
        match field.as_str() {
            "{{" | "}}" | "%%" => text += &field.as_str()[1..],
            "{" | "}" | "%" => return Err(unknown_format(&template[field.start()..])),
            written => {
                let (position, style) =
                    read(&|group| found.get(group).map_or("", |own| own.as_str()));
                let Some(at) = position
                    .or_else(|| unnumbered.next())
                    .filter(|at| (1..call.types.len()).contains(at))
                else {
                    bail!(Invalid, "the format's {written} has no argument");
                };
                text += &style.write(call, at)?.ok_or_else(|| unknown_format(written))?;
            }
        }
    }
    Ok(text + &template[done..])
}

impl Style<'_> {
    /// `None` if the style is not for such a value.
    fn write(&self, call: &Call, position: usize) -> Result<Option<String>> {
        let (value, data_type) = (&call[position], &call.types[position]);
        Ok(match (value, self.kind) {
            (Value::Int(own), _) if is_whole(data_type) => self.integer(*own),
            (Value::Bool(own), "d") => self.integer((*own).into()),
            _ if data_type.is_numeric() && *data_type != DataType::Decimal128(20, 0) => {
                self.float(to_float(value, data_type))
            }
            (_, "" | "s") if !data_type.is_numeric() && !self.pads_with_zeros => {
                let text = print(value, data_type, call.zone)?;
                let is_cut = self.precision.is_some();
                let text: String =
                    text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                (text.is_ascii() || (self.width == 0 && !is_cut)).then(|| self.padded(&text, "<"))
            }
            _ => None,
        })
    }

    fn integer(&self, number: i128) -> Option<String> {
        let size = number.unsigned_abs();
        let (prefix, digits) = match self.kind {
            _ if self.precision.is_some() => return None,
            "" | "d" => ("", size.to_string()),
            _ if number < 0 || !self.thousands.is_empty() => return None,
            "x" => ("0x", format!("{size:x}")),
            "X" => ("0X", format!("{size:X}")),
            "o" if !self.has_prefix => ("", format!("{size:o}")),
            "b" => ("0b", format!("{size:b}")),
            "c" if number < 128 => {
                return Some(self.padded(&char::from(size as u8).to_string(), "<"));
            }
            _ => return None,
        };
        Some(self.number(number < 0, if self.has_prefix { prefix } else { "" }, &digits))
    }

    fn float(&self, number: f64) -> Option<String> {
        let (size, places) = (number.abs(), self.precision.unwrap_or(6));
        let digits = match (self.kind, self.precision) {
            _ if self.has_prefix => return None,
            ("", None) if self.thousands.is_empty() => float_text(size),
            ("f" | "e", _) if !size.is_finite() => float_text(size),
            ("f", _) => format!("{size:.places$}"),
            ("e" | "E", _) if size.is_finite() => {
                let text = format!("{size:.places$e}");
                let (digits, exponent) = text.split_once('e')?;
                format!("{digits}{}{:+03}", self.kind, exponent.parse::<i32>().ok()?)
            }
            _ => return None,
        };
        Some(self.number(number.is_sign_negative(), "", &digits))
    }

    fn number(&self, is_negative: bool, prefix: &str, digits: &str) -> String {
        let start = [if is_negative { "-" } else { self.plus }, prefix].concat();
        let (whole, rest) =
            digits.split_at(digits.find(|own: char| !own.is_ascii_digit()).unwrap_or(digits.len()));
        let groups: Vec<_> =
            whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
        let digits = groups.join(self.thousands) + rest;
        let width = if self.pads_with_zeros { self.width.saturating_sub(start.len()) } else { 0 };
        self.padded(&format!("{start}{digits:0>width$}"), ">")
    }

    fn padded(&self, text: &str, usual: &str) -> String {
        let (missing, fill) = (
            self.width.saturating_sub(text.len()),
            if self.fill.is_empty() { " " } else { self.fill },
        );
        let before = match if self.align.is_empty() { usual } else { self.align } {
            "<" => 0,
            "^" => missing / 2,
            _ => missing,
        };
        [&fill.repeat(before), text, &fill.repeat(missing - before)].concat()
    }
}

/// With one decimal, which is cut and not rounded.
fn size(bytes: i128, step: i128, units: [&str; 5]) -> String {
    let (sign, size) = (if bytes < 0 { "-" } else { "" }, bytes.abs());
    match (1..=5).rev().find(|&power| size >= step.pow(power)) {
        Some(power) => {
            let smaller = size / step.pow(power - 1);
            format!(
                "{sign}{}.{} {}",
                smaller / step,
                smaller % step * 10 / step,
                units[power as usize - 1]
            )
        }
        None => format!("{bytes} byte{}", if size == 1 { "" } else { "s" }),
    }
}

fn bar(call: &Call) -> Result<String> {
    let [value, low, high] = [0, 1, 2].map(|at| call[at].float());
    let width = call.get(3).map_or(80.0, Value::float);
    let length = match value {
        _ if [value, low, high].iter().any(|own| own.is_nan()) || value <= low => 0.0,
        _ if value >= high => width,
        _ => width * (value - low) / (high - low),
    };
    if !(1.0..=1000.0).contains(&width) || !length.is_finite() {
        bail!(Invalid, "a bar's width must be from 1 to 1000, and its length finite");
    }
    let eighths = (length * 8.0) as usize;
    let text = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    Ok(format!("{text:0$}", width as usize))
}
