//! Functions of text. Positions count code points from 1.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_segmentation::UnicodeSegmentation;

use super::{Call, Library};
use crate::error::{Result, bail};
use crate::types::value::Value;

/// What `trim` removes: Unicode's space separators.
const SPACES: &str = " \u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\
    \u{2008}\u{2009}\u{200a}\u{202f}\u{205f}\u{3000}";
/// Arrow's text has offsets of 32 bits.
const MAX_BYTES: usize = i32::MAX as usize;

pub fn add_to(library: &mut Library) {
    measures(library);
    searches(library);
    changes(library);
    joins_and_splits(library);
}

fn measures(library: &mut Library) {
    library
        .scalar("length len char_length character_length(VARCHAR) BIGINT", |call| {
            Ok(call[0].text().chars().count())
        })
        .like("character_length");
    library.scalar("length_grapheme(VARCHAR) BIGINT", |call| {
        Ok(call[0].text().graphemes(true).count())
    });
    library.scalar("strlen(VARCHAR) BIGINT", |call| Ok(call[0].bytes().len()));
    library.scalar("octet_length(BLOB) BIGINT", |call| Ok(call[0].bytes().len()));
    library.scalar("bit_length(VARCHAR) BIGINT", |call| Ok(8 * call[0].bytes().len()));
    let code = |call: &Call| call[0].text().chars().next().map(|own| i64::from(u32::from(own)));
    library.scalar("ascii(VARCHAR) INTEGER", move |call| Ok(code(call).unwrap_or(0)));
    library.scalar("unicode ord(VARCHAR) INTEGER", move |call| Ok(code(call).unwrap_or(-1)));
    library.scalar("chr(INTEGER) VARCHAR", |call| {
        match call[0].int().try_into().ok().and_then(char::from_u32) {
            Some(letter) => Ok(letter.to_string()),
            None => bail!(OutOfRange, "{} is not the code of a character", call[0].int()),
        }
    });
}

fn searches(library: &mut Library) {
    library
        .scalar("contains(VARCHAR, VARCHAR) BOOLEAN", |call| {
            Ok(call[0].text().contains(call[1].text()))
        })
        .like("contains");
    library.scalar("starts_with prefix ^@(VARCHAR, VARCHAR) BOOLEAN", |call| {
        Ok(call[0].text().starts_with(call[1].text()))
    });
    library
        .scalar("ends_with suffix(VARCHAR, VARCHAR) BOOLEAN", |call| {
            Ok(call[0].text().ends_with(call[1].text()))
        })
        .like("ends_with");
    library.scalar("strpos instr position(VARCHAR, VARCHAR) BIGINT", |call| {
        let text = call[0].text();
        Ok(text.find(call[1].text()).map_or(0, |at| text[..at].chars().count() + 1))
    });
}

/// DuckDB changes case one letter at a time.
pub fn lower(text: &str) -> String {
    text.chars().map(|letter| letter.to_lowercase().next().unwrap_or(letter)).collect()
}

fn upper(text: &str) -> String {
    let change = |letter: char| match letter.to_uppercase() {
        _ if letter == 'ß' => 'ẞ',
        mut one if one.len() == 1 => one.next().unwrap_or(letter),
        _ => letter,
    };
    text.chars().map(change).collect()
}

fn changes(library: &mut Library) {
    library.scalar("lower lcase(VARCHAR) VARCHAR", |call| Ok(lower(call[0].text())));
    library.scalar("upper ucase(VARCHAR) VARCHAR", |call| Ok(upper(call[0].text())));
    library.scalar("reverse(VARCHAR) VARCHAR", |call| {
        let text = call[0].text();
        Ok::<String, _>(if text.is_ascii() {
            text.chars().rev().collect()
        } else {
            text.graphemes(true).rev().collect()
        })
    });
    library.scalar("nfc_normalize(VARCHAR) VARCHAR", |call| {
        Ok(call[0].text().nfc().collect::<String>())
    });
    library.scalar("strip_accents(VARCHAR) VARCHAR", |call| {
        Ok(call[0].text().nfd().filter(|own| !is_combining_mark(*own)).nfc().collect::<String>())
    });
    for (name, at_start, at_end) in
        [("trim", true, true), ("ltrim", true, false), ("rtrim", false, true)]
    {
        library.scalar(&format!("{name}(VARCHAR, VARCHAR?) VARCHAR"), move |call| {
            let is_cut = |letter: char| call.get(1).map_or(SPACES, Value::text).contains(letter);
            let text =
                if at_start { call[0].text().trim_start_matches(is_cut) } else { call[0].text() };
            Ok(Value::from(if at_end { text.trim_end_matches(is_cut) } else { text }))
        });
    }
    library.scalar("replace(VARCHAR, VARCHAR, VARCHAR) VARCHAR", |call| match call[1].text() {
        "" => Ok(call[0].text().to_owned()),
        sought => Ok(call[0].text().replace(sought, call[2].text())),
    });
    library.scalar("translate(VARCHAR, VARCHAR, VARCHAR) VARCHAR", |call| {
        let change = |letter: char| match call[1].text().chars().position(|own| own == letter) {
            Some(at) => call[2].text().chars().nth(at),
            None => Some(letter),
        };
        Ok(call[0].text().chars().filter_map(change).collect::<String>())
    });
    library.scalar("repeat(VARCHAR, BIGINT) VARCHAR", |call| {
        Ok(call[0].text().repeat(repeats(call, call[0].bytes().len())?))
    });
    library.scalar("repeat(BLOB, BIGINT) BLOB", |call| {
        Ok(call[0].bytes().repeat(repeats(call, call[0].bytes().len())?))
    });
    library.scalar("repeat(T[], BIGINT) T[]", |call| {
        let items = call[0].items();
        Ok(items.iter().cycle().take(items.len() * repeats(call, items.len())?).collect::<Value>())
    });
    library.scalar("lpad(VARCHAR, INTEGER, VARCHAR) VARCHAR", |call| {
        padding(call).map(|(text, fill)| fill + &text)
    });
    library.scalar("rpad(VARCHAR, INTEGER, VARCHAR) VARCHAR", |call| {
        padding(call).map(|(text, fill)| text + &fill)
    });
}

/// The second argument, if that many of something so long fit a value.
fn repeats(call: &Call, length: usize) -> Result<usize> {
    let count = call[1].long().max(0) as usize;
    if length.saturating_mul(count) > MAX_BYTES {
        bail!(Exhausted, "repeat would give a value of over 2 GiB");
    }
    Ok(count)
}

/// What is kept of the text, and what fills it up to the length.
fn padding(call: &Call) -> Result<(String, String)> {
    let length = call[1].long().max(0) as usize;
    let kept: String = call[0].text().chars().take(length).collect();
    let missing = length - kept.chars().count();
    if missing > 0 && call[2].text().is_empty() {
        bail!(Invalid, "a text cannot be padded with an empty one");
    }
    let mut fill = String::with_capacity(missing);
    fill.extend(call[2].text().chars().cycle().take(missing));
    Ok((kept, fill))
}

fn pieces<'a>(text: &'a str, separator: &Value) -> Vec<&'a str> {
    match separator.present().map(Value::text) {
        Some("") if !text.is_empty() => text.split_inclusive(|_| true).collect(),
        None | Some("") => vec![text],
        Some(separator) => text.split(separator).collect(),
    }
}

fn joined<'a>(parts: impl Iterator<Item = &'a Value>, separator: &str) -> String {
    parts.filter_map(Value::present).map(Value::text).collect::<Vec<_>>().join(separator)
}

fn joins_and_splits(library: &mut Library) {
    library
        .scalar("concat(TEXT, TEXT...) VARCHAR", |call| Ok(joined(call.arguments(), "")))
        .on_null()
        .like("concat");
    library
        .scalar("concat_ws(VARCHAR, TEXT, TEXT...) VARCHAR", |call| {
            Ok(call[0]
                .present()
                .map(|separator| joined(call.arguments().skip(1), separator.text())))
        })
        .on_null();
    let join_list = |call: &Call| {
        let separator = call.get(1).and_then(Value::present).map_or(",", Value::text);
        let items = call[0].present().map(Value::items);
        Ok(items
            .filter(|all| all.is_empty() || all.iter().any(|own| !own.is_null()))
            .map(|all| joined(all.iter(), separator)))
    };
    library.scalar("array_to_string(TEXT[], VARCHAR) VARCHAR", join_list).on_null();
    library.scalar("array_to_string_comma_default(TEXT[], VARCHAR?) VARCHAR", join_list).on_null();
    library
        .scalar(
            "string_split str_split split string_to_array(VARCHAR, VARCHAR) VARCHAR[]",
            |call| {
                Ok(call[0]
                    .present()
                    .map(|text| pieces(text.text(), &call[1]).into_iter().collect::<Value>()))
            },
        )
        .on_null();
    library.scalar("split_part(VARCHAR, VARCHAR, BIGINT) VARCHAR", |call| {
        let all = pieces(call[0].text(), &call[1]);
        Ok(Value::from(super::slices::position(call[2].long(), all.len()).map_or("", |at| all[at])))
    });
}
