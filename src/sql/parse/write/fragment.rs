//! A run of a statement's tokens, such as an expression or a query, and the queries that are made of those.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use crate::error::{Result, bail};
use crate::sql::parse::nodes::is_word;
use crate::sql::parse::statement::query_of_tokens;
use crate::sql::parse::tokens::{raw_tokens, with_comments_ended};
use crate::sql::session::Dialect;
use crate::types::quote_name;

/// Its tokens keep their places, so an error in a query that holds it points into the user's text.
#[derive(Clone, Debug, Default)]
pub struct Fragment(pub(super) Vec<TokenWithSpan>);

/// A statement's text, which tokens point into.
#[derive(Clone, Debug, Default)]
pub struct Source(pub(super) Arc<str>);

impl Fragment {
    /// SQL of our own.
    pub fn of(sql: &str) -> Result<Self> {
        let start = Span::new(Location::new(1, 1), Location::new(1, 2));
        let tokens =
            raw_tokens(sql)?.into_iter().filter(|own| !matches!(own.token, Token::Whitespace(_)));
        Ok(Self(tokens.map(|own| TokenWithSpan::new(own.token, start)).collect()))
    }

    /// Of a dotted name.
    pub fn name<'a>(parts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        Self::of(&parts.into_iter().map(quote_name).collect::<Vec<_>>().join("."))
    }

    /// SQL of our own, with one of `parts` for each `{}`.
    pub fn compose(template: &str, parts: &[&Self]) -> Result<Self> {
        let mut tokens = Vec::new();
        for (at, piece) in template.split("{}").enumerate() {
            tokens.extend(Self::of(piece)?.0);
            tokens.extend(parts.get(at).iter().flat_map(|own| own.0.iter().cloned()));
        }
        Ok(Self(tokens))
    }

    /// The outputs of a `SELECT`, each under an alias that no column has.
    pub fn outputs<'a>(values: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let mut tokens = Vec::new();
        for (at, value) in values.into_iter().enumerate() {
            let comma = if at == 0 { "" } else { "," };
            tokens
                .extend(Self::compose(&format!("{comma} ({{}}) AS \"output {at}\""), &[value])?.0);
        }
        Ok(Self(tokens))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it is that one word, without quotes.
    pub fn is(&self, word: &str) -> bool {
        matches!(self.0.as_slice(), [only] if is_word(only, word))
    }

    pub fn has_query(&self) -> bool {
        self.0.iter().any(|own| is_word(own, "select"))
            || self.0.array_windows().any(|[a, b]| a.token == Token::LParen && is_word(b, "from"))
    }

    /// For one table of a `FROM`: the name that qualifies its columns.
    pub fn alias(&self) -> Result<Self> {
        let is_word = |own: &&TokenWithSpan| matches!(own.token, Token::Word(_));
        let before_labels = self
            .0
            .iter()
            .rposition(|own| own.token == Token::LParen)
            .and_then(|at| self.0.get(at.checked_sub(1)?));
        match self.0.last().filter(is_word).or(before_labels.filter(is_word)) {
            Some(name) => Ok(Self(vec![name.clone()])),
            None => bail!(Invalid, "give the source of the MERGE a name, with AS"),
        }
    }

    pub fn to_query(&self, dialect: Dialect) -> Result<ast::Statement> {
        query_of_tokens(&self.0, dialect)
    }

    /// Whether its rows are those of one `SELECT`, and not of a set operation or a pipe.
    pub fn is_one_select(&self, dialect: Dialect) -> Result<bool> {
        Ok(matches!(self.to_query(dialect)?, ast::Statement::Query(query)
            if query.pipe_operators.is_empty() && matches!(*query.body, ast::SetExpr::Select(_))))
    }

    /// Its text as the lake stores it, where `catalog` at the start of a table's name is DuckLake's placeholder.
    pub fn stored_text(&self, source: &Source, catalog: &str) -> Result<String> {
        for (at, own) in self.0.iter().enumerate() {
            match &own.token {
                Token::Placeholder(_) => {
                    bail!(Invalid, "SQL that the lake stores cannot have a parameter")
                }
                Token::Word(word) if word.quote_style == Some('`') => {
                    bail!(Invalid, "DuckDB could not read {word}; use double quotes")
                }
                Token::LBrace
                    if self
                        .0
                        .get(at + 2)
                        .is_some_and(|own| !matches!(own.token, Token::Colon | Token::RBrace))
                        && self.0.get(at + 1).is_some_and(|own| {
                            ["fn", "d", "t", "ts", "oj", "escape"]
                                .iter()
                                .any(|word| is_word(own, word))
                        }) =>
                {
                    bail!(Invalid, "DuckDB could not read an ODBC escape; write its SQL")
                }
                _ => {}
            }
        }
        let is_period = |at: usize| self.0.get(at).is_some_and(|own| own.token == Token::Period);
        let is_catalog = |&(at, own): &(usize, &TokenWithSpan)| {
            let before = at.checked_sub(1).map(|at| &self.0[at]);
            is_named(own, catalog)
                && is_period(at + 1)
                && before.is_none_or(|own| own.token != Token::Period)
                && (is_period(at + 3)
                    || before.is_some_and(|own| is_word(own, "from") || is_word(own, "join")))
        };
        let spans = self.0.iter().enumerate().filter(is_catalog).map(|(_, own)| own.span).collect();
        Ok(source.replaced(
            Span::union_iter(self.0.iter().map(|own| own.span)),
            spans,
            "{DUCKLAKE_CATALOG}",
        ))
    }
}

impl Source {
    /// The text within `whole`, with `new` in place of each of `spans`.
    fn replaced(&self, whole: Span, mut spans: Vec<Span>, new: &str) -> String {
        spans.sort_by_key(|own| own.start);
        let (seen, mut text, mut place) =
            (with_comments_ended(&self.0), String::new(), Location::new(1, 1));
        let mut spans = spans.iter().peekable();
        for letter in seen.chars() {
            spans.next_if(|own| own.end <= place);
            match spans.peek() {
                Some(own) if own.start == place => text += new,
                Some(own) if own.start < place => {}
                _ if (whole.start..whole.end).contains(&place) => text.push(letter),
                _ => {}
            }
            place = if letter == '\n' {
                Location::new(place.line + 1, 1)
            } else {
                Location::new(place.line, place.column + 1)
            };
        }
        text
    }
}

/// A stored expression in which a column has another name. `None` if it does not name the column.
pub fn with_column_renamed(expression: &str, from: &str, to: &str) -> Result<Option<String>> {
    let mut tokens = raw_tokens(expression)?;
    tokens.retain(|own| !matches!(own.token, Token::Whitespace(_)));
    let is_column = |&(at, own): &(usize, &TokenWithSpan)| {
        is_named(own, from)
            && tokens.get(at + 1).is_none_or(|next| next.token != Token::LParen)
            && (at == 0 || !matches!(tokens[at - 1].token, Token::Period | Token::DoubleColon))
    };
    let spans: Vec<_> =
        tokens.iter().enumerate().filter(is_column).map(|(_, own)| own.span).collect();
    let whole = Span::union_iter(tokens.iter().map(|own| own.span));
    Ok((!spans.is_empty())
        .then(|| Source(expression.into()).replaced(whole, spans, &crate::types::printed_name(to))))
}

fn is_named(token: &TokenWithSpan, name: &str) -> bool {
    matches!(&token.token, Token::Word(own) if own.value.eq_ignore_ascii_case(name))
}
