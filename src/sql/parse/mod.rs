//! SQL text to a statement that is safe to plan: bounded in size, read-only, names folded.
//!
//! The [`tokens`] are checked first, as the parser itself can overflow the stack. The tree is then held
//! to its [`limits`], and [`clauses`] refuses or rewrites whatever DataFusion would plan with another
//! meaning: `FETCH FIRST 2 ROWS ONLY` becomes `LIMIT 2`. No table is known yet, so no name is resolved.
//! `tests/golden/parse.slt` has more examples. A write is refused here, and has a [parser](write) of its own.

mod array_query;
mod calls;
mod clauses;
mod collations;
mod dialect;
mod escapes;
mod exclusions;
mod expressions;
mod forms;
mod labels;
mod limits;
mod meanings;
pub mod nodes;
mod operators;
mod script;
pub mod shape;
mod statement;
mod tables;
mod tokens;
mod windows;
pub mod write;
mod writes;

pub use clauses::read_only;
pub use labels::BY_PLANNER;
pub use limits::{MAX_DEPTH, MAX_EXPRESSIONS, MAX_JOINED, check_size};
pub use nodes::{call, cast};
pub use script::{is_complete, place_of, split_script};
pub use statement::{Command, Parsed, Statement, parse, parse_query};
pub use writes::starts_as_write;

use datafusion::sql::sqlparser::ast::{DataType, ObjectName};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use crate::error::{Result, error};

/// The parts of a dotted name.
pub fn name_parts(name: &ObjectName) -> Result<Vec<String>> {
    let parts = name.0.iter().map(|part| Some(part.as_ident()?.value.clone()));
    parts.collect::<Option<_>>().ok_or_else(|| error!(Invalid, "{name} is not a name"))
}

/// Reads a name given as a string, such as `'sales."order items"'`.
pub fn parse_name(text: &str) -> Result<Vec<String>> {
    let parser = Parser::new(&dialect::PLAIN).try_with_sql(text);
    match parser.and_then(|mut parser| parser.parse_multipart_identifier()) {
        Ok(parts) => Ok(parts.into_iter().map(|part| part.value).collect()),
        Err(_) => Ok(text.split('.').map(str::to_owned).collect()),
    }
}

/// The names in a view's `column_aliases`, which DuckLake writes as `"a","b"`.
pub fn parse_names(text: &str) -> Result<Vec<String>> {
    let mut parser = Parser::new(&dialect::PLAIN).try_with_sql(text)?;
    let names = parser.parse_comma_separated0(Parser::parse_identifier, Token::EOF)?;
    Ok(names.into_iter().map(|name| name.value).collect())
}

/// Fails unless a row filter is one expression.
pub fn check_condition(text: &str) -> Result<()> {
    let check = |sql: String| parse_query(&sql, crate::sql::session::Dialect::DuckDb).map(drop);
    check(format!("SELECT {text}\n")).and_then(|()| check(format!("SELECT 1 WHERE ({text}\n)")))
}

pub fn parse_type(text: &str) -> Result<DataType> {
    Ok(Parser::new(&dialect::PLAIN).try_with_sql(text)?.parse_data_type()?)
}

/// Which value `$1` and its like stand for, counted from zero.
pub fn parameter_index(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('$')?.parse::<usize>().ok()?.checked_sub(1)
}
