//! What is done to the tokens before the parser sees them.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::dialect::LakeDialect;
use crate::error::{Result, bail, error};

/// The parser builds `a + b + c + ...` without recursion, but dropping that tree recurses.
const MAX_CHAIN: usize = 10_000;
const MAX_PARAMETERS: usize = 65_535;

pub struct Tokens {
    pub tokens: Vec<TokenWithSpan>,
    pub parameters: usize,
}

pub fn tokenize(sql: &str) -> Result<Tokens> {
    let mut tokens = raw_tokens(sql.trim_start_matches('\u{feff}'))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_chains(&tokens)?;
    move_aliases_after_versions(&mut tokens);
    let parameters = number_parameters(&mut tokens)?;
    Ok(Tokens { tokens, parameters })
}

/// The statements of a script, without those that are empty or only comments.
pub fn split_script(script: &str) -> Result<Vec<&str>> {
    let script = script.trim_start_matches('\u{feff}');
    let (mut statements, mut start, mut has_words) = (Vec::new(), 0, false);
    let mut characters = script.char_indices().scan((1, 1), |next, (offset, ch)| {
        let place = *next;
        *next = if ch == '\n' { (place.0 + 1, 1) } else { (place.0, place.1 + 1) };
        Some((place, offset))
    });
    for TokenWithSpan { token, span } in raw_tokens(script)? {
        match token {
            Token::SemiColon => {
                let found = characters.find(|(at, _)| *at == (span.start.line, span.start.column));
                let end = found.ok_or_else(|| error!(Internal, "a token is outside its text"))?.1;
                statements.extend(has_words.then(|| &script[start..end]));
                (start, has_words) = (end + 1, false);
            }
            Token::Whitespace(_) => {}
            _ => has_words = true,
        }
    }
    statements.extend(has_words.then(|| &script[start..]));
    Ok(statements)
}

/// Whether the text ends with a semicolon that is outside any string or comment.
pub fn is_complete(sql: &str) -> bool {
    raw_tokens(sql).is_ok_and(|tokens| {
        let last = tokens.iter().rfind(|token| !matches!(token.token, Token::Whitespace(_)));
        last.is_some_and(|last| last.token == Token::SemiColon)
    })
}

pub fn keyword(token: &TokenWithSpan) -> Keyword {
    match &token.token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn raw_tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    let tokens = Tokenizer::new(&LakeDialect, sql).tokenize_with_location();
    tokens.map_err(|error| error!(Invalid, "syntax error: {error}"))
}

/// Bounds the depth of any tree that the tokens can give, by counting what could be an operator.
fn check_chains(tokens: &[TokenWithSpan]) -> Result<()> {
    #[derive(Default)]
    struct Bracket {
        set_operations: usize,
        operators: usize,
        deepest_child: usize,
        deepest_item: usize,
    }
    let depth = |b: &Bracket| b.set_operations + b.deepest_item.max(b.operators + b.deepest_child);
    let (mut current, mut outer) = (Bracket::default(), Vec::new());
    for token in tokens {
        match (&token.token, keyword(token)) {
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                current.operators += 1;
                outer.push(std::mem::take(&mut current));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                let child = depth(&current);
                current = outer.pop().unwrap_or_default();
                current.deepest_child = current.deepest_child.max(child);
            }
            (Token::Comma, _) => {
                let item = std::mem::take(&mut current.operators)
                    + std::mem::take(&mut current.deepest_child);
                current.deepest_item = current.deepest_item.max(item);
            }
            (_, Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS) => {
                current.set_operations += 1;
            }
            (Token::Word(_), Keyword::NoKeyword) => {}
            (Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_), _) => {}
            _ => current.operators += 1,
        }
        if depth(&current) + outer.len() > MAX_CHAIN {
            bail!(Invalid, "the SQL is nested too deeply: it chains over {MAX_CHAIN} operators");
        }
    }
    Ok(())
}

/// DuckDB writes `t AS x AT (VERSION => 1)`; the parser wants `t AT (VERSION => 1) AS x`.
fn move_aliases_after_versions(tokens: &mut [TokenWithSpan]) {
    let mut at = 2;
    while at + 3 < tokens.len() {
        let is_word = |index: usize| matches!(tokens[index].token, Token::Word(_));
        let is_version = keyword(&tokens[at]) == Keyword::AT
            && tokens[at + 1].token == Token::LParen
            && tokens[at + 3].token == Token::RArrow;
        let alias = match keyword(&tokens[at - 2]) {
            _ if !is_version || !is_word(at - 1) || !is_word(at - 2) => None,
            Keyword::AS => Some(2),
            Keyword::FROM | Keyword::JOIN => None,
            _ => Some(1),
        };
        if let Some(length) = alias {
            let mut open = 0;
            let closing = tokens[at + 1..].iter().position(|token| {
                open += i32::from(token.token == Token::LParen);
                open -= i32::from(token.token == Token::RParen);
                open == 0
            });
            let Some(closing) = closing else { return };
            tokens[at - length..=at + 1 + closing].rotate_left(length);
            at += closing;
        }
        at += 1;
    }
}

/// Turns each `?` into `$1`, `$2` and so on, and returns how many values the statement takes.
fn number_parameters(tokens: &mut [TokenWithSpan]) -> Result<usize> {
    let (mut unnumbered, mut highest) = (0, 0);
    for token in tokens {
        let Token::Placeholder(name) = &mut token.token else { continue };
        if name == "?" {
            unnumbered += 1;
            *name = format!("${unnumbered}");
        } else if let Ok(number @ 1..) = name[1..].parse::<usize>() {
            highest = highest.max(number);
            *name = format!("${number}");
        } else {
            bail!(Invalid, "{name} is not a parameter; write ? or $1, $2 and so on");
        }
    }
    if unnumbered > 0 && highest > 0 {
        bail!(Invalid, "the statement mixes ? with numbered parameters; use one kind");
    }
    match unnumbered + highest {
        count @ ..=MAX_PARAMETERS => Ok(count),
        _ => bail!(Invalid, "a statement takes at most {MAX_PARAMETERS} parameters"),
    }
}
