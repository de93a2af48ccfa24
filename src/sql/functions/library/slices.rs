//! Parts of a text or a list. Positions count from 1, and a negative one from the end.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::{Call, Library};
use crate::error::{Result, bail};
use crate::types::value::Value;

/// The part that a call takes of something of that length.
type Part = fn(&Call, usize) -> Range<usize>;

pub fn add_to(library: &mut Library) {
    let ways: [(&str, Part); 3] = [("substring", substring), ("left", left), ("right", right)];
    for (name, range) in ways {
        let form = if name == "substring" {
            "(VARCHAR, BIGINT, BIGINT?) VARCHAR"
        } else {
            "(VARCHAR, BIGINT) VARCHAR"
        };
        let names = name.replace("substring", "substring substr");
        library.scalar(&format!("{names}{form}"), move |call| {
            if name == "substring" {
                check_within_text(call)?;
            }
            Ok(letters(call[0].text(), |length| range(call, length)))
        });
        library.scalar(&format!("{name}_grapheme{form}"), move |call| {
            let all: Vec<_> = call[0].text().graphemes(true).collect();
            Ok(all[range(call, all.len())].concat())
        });
    }
    let element = "list_extract list_element array_extract";
    library.scalar(&format!("{element}(T[], BIGINT) T"), |call| {
        Ok(position(call[1].long(), call[0].items().len()).map(|at| call[0].items()[at].clone()))
    });
    library.scalar(&format!("{element}(VARCHAR, BIGINT) VARCHAR"), |call| {
        Ok(letters(call[0].text(), |length| {
            position(call[1].long(), length).map_or(0..0, |at| at..at + 1)
        }))
    });
    let slice = "list_slice array_slice";
    library.scalar(&format!("{slice}(VARCHAR, BIGINT, BIGINT) VARCHAR"), |call| {
        Ok(letters(call[0].text(), |length| between(call[1].long(), call[2].long(), length)))
    });
    library.scalar(&format!("{slice}(BLOB, BIGINT, BIGINT) BLOB"), |call| {
        Ok(call[0].bytes()[between(call[1].long(), call[2].long(), call[0].bytes().len())].to_vec())
    });
    library.scalar(&format!("{slice}(T[], BIGINT, BIGINT, BIGINT?) T[]"), stepped);
}

/// Where in something of that length a position is, counted from 0.
pub fn position(written: i64, length: usize) -> Option<usize> {
    let at = if written < 0 { length as i64 + written } else { written - 1 };
    usize::try_from(at).ok().filter(|at| *at < length)
}

fn letters(text: &str, range: impl FnOnce(usize) -> Range<usize>) -> String {
    if text.is_ascii() {
        return text[range(text.len())].to_owned();
    }
    let range = range(text.chars().count());
    text.chars().skip(range.start).take(range.len()).collect()
}

fn clamped(start: i128, end: i128, length: usize) -> Range<usize> {
    let [start, end] = [start, end].map(|at| at.clamp(0, length as i128) as usize);
    start..end.max(start)
}

/// A negative count takes what is before the position.
fn substring(call: &Call, length: usize) -> Range<usize> {
    let (size, count) = (length as i128, call.get(2).map_or(i64::MAX.into(), Value::int));
    let start = match call[1].int() {
        0 => return clamped(0, count - 1, length),
        from @ 1.. => (from - 1).min(size),
        from => (size + from).max(0),
    };
    clamped(start.min(start + count), start.max(start + count), length)
}

/// Counting from beyond an end of the text, DuckDB gives one answer for a column that is all ASCII
/// and another for the rest.
fn check_within_text(call: &Call) -> Result<()> {
    let (from, Some(count)) = (call[1].int(), call.get(2).map(Value::int)) else { return Ok(()) };
    if from >= 0 && count >= 0 {
        return Ok(());
    }
    let length = call[0].text().chars().count();
    let start = if from < 0 { length as i128 + from } else { from - 1 };
    let (plain, other) = (
        clamped(start.min(start + count), start.max(start + count), length),
        substring(call, length),
    );
    if plain != other && !(plain.is_empty() && other.is_empty()) {
        bail!(
            OutOfRange,
            "substring counts {count} letters from {from}, outside a text of {length}; use left or right"
        );
    }
    Ok(())
}

fn left(call: &Call, length: usize) -> Range<usize> {
    let count = call[1].int();
    clamped(0, if count < 0 { length as i128 + count } else { count }, length)
}

fn right(call: &Call, length: usize) -> Range<usize> {
    let count = call[1].int();
    clamped(if count < 0 { -count } else { length as i128 - count }, length as i128, length)
}

/// Both ends are included.
fn between(first: i64, last: i64, length: usize) -> Range<usize> {
    let from_start = |at: i64| i128::from(at) + if at < 0 { length as i128 + 1 } else { 0 };
    clamped(from_start(first) - 1, from_start(last), length)
}

fn stepped(call: &Call) -> Result<Value> {
    let (items, first, last) = (call[0].items(), call[1].long(), call[2].long());
    let step = call.get(3).map_or(1, Value::long);
    let stride = step.unsigned_abs() as usize;
    Ok(match step {
        0 => bail!(Invalid, "the step of a slice cannot be zero"),
        1.. => items[between(first, last, items.len())].iter().step_by(stride).collect(),
        ..0 => items[between(last, first, items.len())].iter().rev().step_by(stride).collect(),
    })
}
