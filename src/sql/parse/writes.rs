//! Tells a write from a query by its tokens, so that one in a syntax that we lack is still called a write.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::nodes::is_word;

const FIRST_WORDS: &str = "alter analyze attach call checkpoint comment copy create delete detach drop export force \
    grant insert install load merge optimize rename replace revoke truncate unload update vacuum";
/// DuckLake's functions that change nothing, beside those that begin with `table_`.
const READERS: [&str; 5] = ["current_snapshot", "list_files", "options", "settings", "snapshots"];
/// Those that change the lake, which DuckDB also runs for `FROM f(...)`.
const WRITERS: [&str; 9] = [
    "add_data_files",
    "cleanup_old_files",
    "delete_orphaned_files",
    "expire_snapshots",
    "flush_inlined_data",
    "merge_adjacent_files",
    "rewrite_data_files",
    "set_commit_message",
    "set_option",
];

/// True only of a write, though not of every one, and never of a `CALL`. It looks at the first word alone.
pub fn starts_as_write(sql: &str) -> bool {
    let first = sql.trim_ascii_start().as_bytes();
    let is_first = |word: &str| {
        first.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word.as_bytes()))
            && first.get(word.len()).is_some_and(u8::is_ascii_whitespace)
    };
    FIRST_WORDS.split(' ').any(|word| word != "call" && is_first(word))
}

pub fn is_write(tokens: &[TokenWithSpan]) -> bool {
    let tokens = &tokens[tokens.iter().take_while(|own| own.token == Token::SemiColon).count()..];
    match tokens {
        [first, rest @ ..] if is_word(first, "call") => !called(rest)
            .is_some_and(|own| own.starts_with("table_") || READERS.contains(&own.as_str())),
        [from, rest @ ..] | [_, TokenWithSpan { token: Token::Mul, .. }, from, rest @ ..]
            if is_word(from, "from") =>
        {
            let is_qualified = rest.get(1).is_some_and(|own| own.token == Token::Period);
            let is_ducklakes = is_qualified
                || rest.first().is_some_and(|own| {
                    own.token.to_string().to_ascii_lowercase().starts_with("ducklake_")
                });
            is_ducklakes && called(rest).is_some_and(|own| WRITERS.contains(&own.as_str()))
        }
        [first, rest @ ..] if is_word(first, "with") => {
            let mut depth = 0;
            let body = rest.array_windows().find(|[before, own]| {
                depth += i32::from(before.token == Token::LParen)
                    - i32::from(before.token == Token::RParen);
                depth == 0
                    && before.token == Token::RParen
                    && own.token != Token::Comma
                    && !is_word(own, "as")
            });
            body.is_some_and(|[_, own]| {
                ["insert", "update", "delete", "merge"].iter().any(|word| is_word(own, word))
            })
        }
        [first, rest @ ..] if is_word(first, "explain") => is_write(
            &rest[rest
                .iter()
                .take_while(|own| {
                    ["analyze", "verbose", "explain"].iter().any(|word| is_word(own, word))
                })
                .count()..],
        ),
        [first, ..] => FIRST_WORDS.split(' ').any(|word| is_word(first, word)),
        [] => false,
    }
}

/// The last part of the name before a bracket, without DuckLake's prefix.
fn called(tokens: &[TokenWithSpan]) -> Option<String> {
    let bracket = tokens.iter().take(6).position(|own| own.token == Token::LParen)?;
    let name = tokens[..bracket].last()?.token.to_string().to_ascii_lowercase();
    Some(name.trim_start_matches("ducklake_").to_owned())
}
