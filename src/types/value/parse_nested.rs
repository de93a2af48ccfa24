//! Takes the text of a list, a struct or a map apart by one level, as DuckDB casts it.
//!
//! The grammar is loose: `[a, 'b, c', [1, 2], null]` has four parts, and none has a type yet.

use super::parse_number::trimmed;

/// The text between the commas, if the whole is within those brackets.
pub fn parts(text: &str, [open, close]: [char; 2]) -> Option<Vec<&str>> {
    let mut rest = trimmed(text).strip_prefix(open)?.strip_suffix(close)?;
    let mut parts = Vec::new();
    if trimmed(rest).is_empty() {
        return Some(parts);
    }
    while let (part, Some(more)) = split(rest, ',')? {
        parts.push(part);
        rest = more;
    }
    parts.push(rest);
    Some(parts)
}

/// What is before and after the first `separator` that no quote or bracket holds. `None` if those
/// do not close.
pub fn split(text: &str, separator: char) -> Option<(&str, Option<&str>)> {
    let (mut depth, mut quote, mut letters) = (0_usize, None, text.char_indices());
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => drop(letters.next()),
            (Some(open), _) => quote = quote.filter(|_| letter != open),
            (None, '\'' | '"') => quote = Some(letter),
            (None, '[' | '{' | '(') => depth += 1,
            (None, ']' | '}' | ')') => depth = depth.saturating_sub(1),
            (None, _) if letter == separator && depth == 0 => {
                return Some((&text[..at], Some(&text[at + 1..])));
            }
            (None, _) => {}
        }
    }
    (depth == 0 && quote.is_none()).then_some((text, None))
}

/// A part without its quotes, which stay within brackets. `None` is a NULL.
pub fn unquoted(part: &str) -> Option<String> {
    let part = Some(trimmed(part)).filter(|own| !own.eq_ignore_ascii_case("null"))?;
    let (mut text, mut depth, mut quote, mut letters) =
        (String::new(), 0_usize, None, part.chars());
    while let Some(letter) = letters.next() {
        let is_mark = match (quote, letter) {
            (Some(_), '\\') => {
                text.extend((depth > 0).then_some(letter).into_iter().chain(letters.next()));
                continue;
            }
            (Some(open), _) if letter == open => quote.take().is_some(),
            (None, '\'' | '"') => quote.replace(letter).is_none(),
            (None, _) => {
                depth += usize::from("[{(".contains(letter));
                depth = depth.saturating_sub(usize::from("]})".contains(letter)));
                false
            }
            _ => false,
        };
        text.extend((!is_mark || depth > 0).then_some(letter));
    }
    Some(text)
}
