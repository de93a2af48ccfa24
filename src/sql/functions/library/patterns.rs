//! Regular expressions, `LIKE` and `GLOB`.

use std::rc::Rc;

use arrow::datatypes::DataType;
use regex::{Captures, Regex, RegexBuilder};

use super::overload::Arguments;
use super::text::lower;
use super::{Call, Library};
use crate::error::{Result, bail, error};
use crate::types::value::{Value, list_of, struct_of};

pub fn add_to(library: &mut Library) {
    library.scalar("regexp_matches(VARCHAR, VARCHAR, VARCHAR?) BOOLEAN", |call| {
        Ok(compiled(call, 2, false)?.is_match(call[0].text()))
    });
    library.scalar("regexp_full_match(VARCHAR, VARCHAR, VARCHAR?) BOOLEAN", |call| {
        Ok(compiled(call, 2, true)?.is_match(call[0].text()))
    });
    library.scalar("regexp_replace(VARCHAR, VARCHAR, VARCHAR, VARCHAR?) VARCHAR", replace);
    library
        .scalar("regexp_extract(VARCHAR, VARCHAR, INTEGER?, VARCHAR?) VARCHAR", |call| {
            if !(0..=9).contains(&call[2].int()) {
                bail!(Invalid, "the group of regexp_extract must be from 0 to 9");
            }
            let found = compiled(call, 3, false)?.captures(call[0].text());
            Ok(Value::from(
                found
                    .and_then(|all| all.get(call[2].int() as usize))
                    .map_or("", |own| own.as_str()),
            ))
        })
        .returning(|own| match own.literal(2)? {
            Some(Value::Null) => bail!(Invalid, "the group of regexp_extract cannot be NULL"),
            _ => Ok(DataType::Utf8),
        });
    library
        .scalar("regexp_extract(VARCHAR, VARCHAR, VARCHAR[], VARCHAR?) ?", |call| {
            let found = compiled(call, 3, false)?.captures(call[0].text());
            let group =
                |at| found.as_ref().and_then(|all| all.get(at)).map_or("", |own| own.as_str());
            Ok((1..=call[2].items().len()).map(group).collect::<Value>())
        })
        .returning(named_groups);
    library
        .scalar("regexp_extract_all(VARCHAR, VARCHAR, INTEGER?, VARCHAR?) VARCHAR[]", extract_all);
    library
        .scalar("regexp_extract_all(VARCHAR, VARCHAR, VARCHAR[], VARCHAR?) ?", |call| {
            let groups = |all: Captures| {
                (1..=call[2].items().len())
                    .map(|at| all.get(at).map(|own| own.as_str()))
                    .collect::<Value>()
            };
            Ok(every_match(&*compiled(call, 3, false)?, call[0].text())
                .map(groups)
                .collect::<Value>())
        })
        .returning(|arguments| named_groups(arguments).map(list_of));
    library
        .scalar("regexp_split_to_array string_split_regex str_split_regex(VARCHAR, VARCHAR, VARCHAR?) VARCHAR[]", split)
        .on_null();
    library.scalar("regexp_escape(VARCHAR) VARCHAR", |call| {
        let escaped = |letter: char| match letter {
            '\0' => "\\x00".to_owned(),
            _ if letter.is_ascii() && !letter.is_ascii_alphanumeric() && letter != '_' => {
                format!("\\{letter}")
            }
            _ => letter.to_string(),
        };
        Ok(call[0].text().chars().map(escaped).collect::<String>())
    });
    let likes = [
        ("~~", "like", false, false),
        ("!~~", "not_like", false, true),
        ("~~*", "ilike", true, false),
        ("!~~*", "not_ilike", true, true),
    ];
    for (symbol, name, ignores_case, is_negated) in likes {
        let body = move |call: &Call| Ok(is_like(call, ignores_case)? != is_negated);
        library.scalar(&format!("{symbol}(VARCHAR, VARCHAR) BOOLEAN"), body);
        library.scalar(&format!("{name}_escape(VARCHAR, VARCHAR, VARCHAR) BOOLEAN"), body);
    }
    library.scalar("~~~(VARCHAR, VARCHAR) BOOLEAN", |call| {
        Ok(call
            .prepare(call[1].text(), || whole_text(&glob(call[1].text())?))?
            .is_match(call[0].text()))
    });
}

/// The second argument, under the options that are at that position.
fn compiled(call: &Call, options: usize, is_whole: bool) -> Result<Rc<Regex>> {
    let (pattern, options) = (call[1].text(), call[options].text());
    let key = if options.is_empty() { pattern } else { &format!("{pattern}\0{options}") };
    call.prepare(key, || {
        let text = if options.contains('l') { regex::escape(pattern) } else { from_re2(pattern) };
        let mut builder =
            RegexBuilder::new(&if is_whole { format!(r"\A(?:{text})\z") } else { text });
        for option in options.chars() {
            match option {
                'c' | 'i' => builder.case_insensitive(option == 'i'),
                'm' | 'n' | 'p' | 's' => builder.dot_matches_new_line(option == 's'),
                'g' | 'l' | ' ' => continue,
                _ => bail!(Invalid, "{option} is not an option of a regular expression"),
            };
        }
        builder.build().map_err(|cause| invalid_pattern(pattern, &cause))
    })
}

fn invalid_pattern(pattern: &str, cause: &regex::Error) -> crate::error::Error {
    let cause = cause.to_string();
    error!(
        Invalid,
        "the pattern '{pattern}' is not valid: {}",
        cause.rsplit("error: ").next().unwrap_or_default()
    )
}

/// DuckDB's RE2 has only ASCII in `\d`, `\s`, `\w` and `\b`, no sets within a class, and a brace
/// that counts nothing stands for itself.
fn from_re2(pattern: &str) -> String {
    let (mut text, mut rest, mut class_start) = (String::new(), pattern, None);
    while let Some(letter) = rest.chars().next() {
        let (mut length, in_class) = (letter.len_utf8(), class_start.is_some());
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        match (letter, rest[length..].chars().next()) {
            ('\\', Some('Q')) => {
                length = through(r"\E");
                text += &regex::escape(rest[2..length].trim_end_matches(r"\E"));
            }
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => {
                length = through("}");
                text += &rest[..length];
            }
            ('\\', Some(next)) => {
                length += next.len_utf8();
                text += match next {
                    'd' => "[0-9]",
                    'D' => "[^0-9]",
                    's' => r"[\t\n\f\r ]",
                    'S' => r"[^\t\n\f\r ]",
                    'w' => "[0-9A-Za-z_]",
                    'W' => "[^0-9A-Za-z_]",
                    'b' => r"(?-u:\b)",
                    'B' => r"(?-u:\B)",
                    '<' | '>' => &rest[1..2],
                    _ => &rest[..length],
                };
            }
            ('[', Some(':')) if in_class && rest.contains(":]") => {
                length = through(":]");
                text += &rest[..length];
            }
            ('[', next) if !in_class => {
                length += usize::from(next == Some('^'));
                text += &rest[..length];
                class_start = Some(text.len());
            }
            (']', _) if class_start.is_some_and(|start| start < text.len()) => {
                class_start = None;
                text.push(']');
            }
            ('[' | ']' | '&' | '~', _) if in_class => text.extend(['\\', letter]),
            ('{', next) if !next.is_some_and(|own| own.is_ascii_digit()) => text += r"\{",
            _ => text.push(letter),
        }
        rest = &rest[length..];
    }
    text
}

fn named_groups(arguments: &Arguments) -> Result<DataType> {
    Ok(struct_of(arguments.constant(2)?.items().iter().map(|name| (name.text(), DataType::Utf8))))
}

/// In the replacement, `\1` is the first group. One that the pattern lacks leaves the text as it is.
fn replace(call: &Call) -> Result<String> {
    let (regex, text) = (compiled(call, 3, false)?, call[0].text());
    let (mut template, mut letters) = (String::new(), call[2].text().chars());
    while let Some(letter) = letters.next() {
        match (letter, (letter == '\\').then(|| letters.next()).flatten()) {
            ('\\', Some('\\')) => template.push('\\'),
            ('\\', Some(group @ '0'..='9'))
                if group as usize - '0' as usize >= regex.captures_len() =>
            {
                return Ok(text.to_owned());
            }
            ('\\', Some(group @ '0'..='9')) => template.extend(['$', '{', group, '}']),
            ('\\', _) => {
                bail!(Invalid, "in a replacement, a backslash must come before a digit or another")
            }
            ('$', _) => template += "$$",
            _ => template.push(letter),
        }
    }
    Ok(regex.replacen(text, usize::from(!call[3].text().contains('g')), template).into_owned())
}

/// Unlike the library's own, it finds an empty match that directly follows another match.
fn every_match<'a>(regex: &'a Regex, text: &'a str) -> impl Iterator<Item = Captures<'a>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_at(text, from?)?;
        let end = found.get_match().end();
        from = if Some(end) == from {
            text[end..].chars().next().map(|own| end + own.len_utf8())
        } else {
            Some(end)
        };
        Some(found)
    })
}

fn extract_all(call: &Call) -> Result<Value> {
    let (regex, Ok(group)) = (compiled(call, 3, false)?, usize::try_from(call[2].int())) else {
        return Ok(Value::List(Vec::new()));
    };
    let own = |all: Captures| match group < all.len() {
        true => Ok(all.get(group).map(|own| own.as_str()).into()),
        false => bail!(Invalid, "the pattern has no group {group}"),
    };
    every_match(&regex, call[0].text()).map(own).collect::<Result<Vec<Value>>>().map(Value::List)
}

/// An empty match at the start of what is left cuts one letter off.
fn split(call: &Call) -> Result<Value> {
    if call[0].is_null() || call[1].is_null() {
        return Ok(call[0].present().map(|text| vec![text.clone()]).into());
    }
    let (regex, mut rest, mut pieces) = (compiled(call, 2, false)?, call[0].text(), Vec::new());
    while let Some(found) = regex.find(rest).filter(|_| !rest.is_empty()) {
        let (end, next) = match found.end() {
            0 if rest.ceil_char_boundary(1) == rest.len() => break,
            0 => (rest.ceil_char_boundary(1), rest.ceil_char_boundary(1)),
            _ => (found.start(), found.end()),
        };
        pieces.push(&rest[..end]);
        rest = &rest[next..];
    }
    Ok(pieces.into_iter().chain([rest]).collect())
}

fn whole_text(pattern: &str) -> Result<Regex> {
    Regex::new(&format!(r"(?s)\A{pattern}\z")).map_err(|cause| invalid_pattern(pattern, &cause))
}

fn is_like(call: &Call, ignores_case: bool) -> Result<bool> {
    let folded = |own: &Value| if ignores_case { lower(own.text()) } else { own.text().to_owned() };
    let (pattern, escape) = (folded(&call[1]), call[2].text());
    if escape.chars().count() > 1 {
        bail!(Invalid, "the escape of LIKE must be one character, or none");
    }
    let regex = call.prepare(&format!("{pattern}\0{escape}"), || {
        let (mut text, mut letters) = (String::new(), pattern.chars());
        while let Some(letter) = letters.next() {
            text += &match letter {
                _ if escape.starts_with(letter) => match letters.next() {
                    Some(plain) => regex::escape(&plain.to_string()),
                    None => {
                        bail!(Invalid, "a pattern of LIKE cannot end with its escape character")
                    }
                },
                '%' => ".*".to_owned(),
                '_' => ".".to_owned(),
                plain => regex::escape(&plain.to_string()),
            };
        }
        whole_text(&text)
    })?;
    Ok(regex.is_match(&folded(&call[0])))
}

/// DuckDB's `?` and sets match a byte, which is a letter only in ASCII.
fn glob(pattern: &str) -> Result<String> {
    let (mut text, mut letters) = (String::new(), pattern.chars());
    while let Some(letter) = letters.next() {
        text += &match letter {
            '*' => ".*".to_owned(),
            '?' => "[[:ascii:]]".to_owned(),
            '[' => {
                let Some((set, rest)) = letters.as_str().split_once(']') else {
                    bail!(Invalid, "the pattern '{pattern}' has a [ with no ]")
                };
                letters = rest.chars();
                let (negation, set) =
                    set.strip_prefix('!').map_or(("", set), |others| ("^", others));
                format!("[[:ascii:]&&[{negation}{}]]", regex::escape(set).replace(r"\-", "-"))
            }
            '\\' => regex::escape(&letters.next().unwrap_or(letter).to_string()),
            plain => regex::escape(&plain.to_string()),
        };
    }
    Ok(text)
}
