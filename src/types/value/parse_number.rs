//! Numbers, truth values and blobs from text, as DuckDB casts it. `None` if the text is no such value.

/// Without the space that DuckDB allows around a value.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|letter: char| letter.is_ascii_whitespace() || letter == '\x0b')
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub fn integer(text: &str) -> Option<i128> {
    let text = trimmed(text);
    let (radix, digits) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => return text.parse().ok().or_else(|| decimal(text, 0)),
    };
    let digits = without_underscores(digits).filter(|own| !own.starts_with(['+', '-']))?;
    i128::from_str_radix(&digits, radix).ok()
}

/// The digits of the number with `scale` places, rounded away from zero at a half.
pub fn decimal(text: &str, scale: i8) -> Option<i128> {
    let text = without_underscores(trimmed(text))?;
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((&text, "0"));
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent.parse::<i16>().ok()?) + i64::from(scale);
    let digit = |at: i64| {
        let own = usize::try_from(at).ok().and_then(|at| digits.as_bytes().get(at));
        own.map_or(0, |own| i128::from(own - b'0'))
    };
    let size =
        (0..kept).try_fold(0_i128, |size, at| size.checked_mul(10)?.checked_add(digit(at)))?;
    let size = size.checked_add((digit(kept) >= 5).into())?;
    Some(if number.starts_with('-') { -size } else { size })
}

pub fn float<F: std::str::FromStr>(text: &str) -> Option<F> {
    without_underscores(trimmed(text))?.parse().ok()
}

/// `\x` and two hex digits stand for one byte. All else must be ASCII.
pub fn blob(text: &str) -> Option<Vec<u8>> {
    let mut parts = Some(text).filter(|own| own.is_ascii())?.split('\\');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (digits, plain) = part.strip_prefix('x')?.split_at_checked(2)?;
        bytes.extend(hex::decode(digits).ok()?.into_iter().chain(plain.bytes()));
    }
    Some(bytes)
}

/// An underscore may stand only between two digits.
fn without_underscores(text: &str) -> Option<String> {
    let is_digit = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_hexdigit);
    let mut places = text.match_indices('_').map(|(at, _)| at);
    places.all(|at| is_digit(at.wrapping_sub(1)) && is_digit(at + 1)).then(|| text.replace('_', ""))
}
