//! Parses one statement and decides what kind it is.

use datafusion::sql::sqlparser::ast::{
    self, DescribeAlias, Expr, ObjectName, Reset, Set, ShowStatementFilter,
    ShowStatementFilterPosition, ShowStatementOptions, Use, Value,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::clauses::{normalize, read_only};
use super::dialect::Grammar;
use super::labels::keep_labels;
use super::tokens::{Tokens, keyword, tokenize};
use super::{limits, name_parts};
use crate::error::{Result, bail, error};
use crate::sql::session::Dialect;
use crate::types::{Zone, quote_text};

/// The parser counts several levels for a bracket, and one for a prefix such as `NOT`. The limits
/// that users meet are on brackets and on the levels of an expression.
const MAX_PARSER_DEPTH: usize = 1500;

#[derive(Debug)]
pub struct Parsed {
    pub statement: Statement,
    pub parameters: usize,
    /// Empty unless the parameters have names.
    pub parameter_names: Vec<String>,
}

#[derive(Debug)]
pub enum Statement {
    /// A query, or `EXPLAIN` of one.
    Query(Box<ast::Statement>),
    DescribeQuery(Box<ast::Statement>),
    DescribeTable(Vec<String>),
    Command(Command),
}

/// A statement that gives no rows.
#[derive(Debug)]
pub enum Command {
    /// NULL means the newest.
    SetSnapshot(Box<Expr>),
    /// `None` means the server's.
    SetDialect(Option<Dialect>),
    SetZone(Option<Zone>),
    Use(Vec<String>),
    ResetSchema,
    ResetAll,
    /// Transactions are read committed, so beginning or ending one changes nothing.
    Transaction,
}

impl Parsed {
    pub fn is_command(&self) -> bool {
        matches!(self.statement, Statement::Command(_))
    }
}

pub fn parse(sql: &str, dialect: Dialect) -> Result<Parsed> {
    let Written { mut statement, grammar, parameters, parameter_names } =
        parse_bounded(sql, dialect)?;
    let (parse, is_duckdb) = (|sql: &str| parse(sql, dialect), dialect == Dialect::DuckDb);
    let command = Statement::Command;
    let statement = match &mut statement {
        ast::Statement::Query(query) => {
            keep_labels(query, dialect);
            normalize(query, grammar)?;
            Statement::Query(Box::new(statement))
        }
        ast::Statement::Explain { statement: inner, describe_alias, .. } => {
            let ast::Statement::Query(query) = inner.as_mut() else {
                bail!(ReadOnly, "only a query can be explained; Lakeflight is read-only");
            };
            let describes = *describe_alias != DescribeAlias::Explain;
            keep_labels(query, dialect);
            normalize(query, grammar)?;
            match describes {
                true => Statement::DescribeQuery(inner.clone()),
                false => Statement::Query(Box::new(statement)),
            }
        }
        ast::Statement::ExplainTable { table_name, .. } => {
            Statement::DescribeTable(name_parts(table_name)?)
        }
        ast::Statement::ShowColumns { show_options, .. } => match shown(show_options)? {
            (Some(table), None) => Statement::DescribeTable(table),
            _ => bail!(Invalid, "write SHOW COLUMNS FROM table"),
        },
        ast::Statement::ShowTables { show_options, .. } if is_duckdb => {
            let schema = shown(show_options)?.0.and_then(|mut parts| parts.pop());
            let schema = schema.map_or("current_schema()".into(), |own| quote_text(&own));
            return parse(&format!(
                "SELECT table_name AS name FROM information_schema.tables WHERE lower(table_schema) = lower({schema}) ORDER BY 1"
            ));
        }
        ast::Statement::ShowFunctions { filter } => {
            let pattern = match filter {
                None => "%",
                Some(ShowStatementFilter::Like(text) | ShowStatementFilter::ILike(text)) => text,
                Some(_) => bail!(
                    Unsupported,
                    "SHOW FUNCTIONS takes LIKE; for more, query duckdb_functions()"
                ),
            };
            return parse(&format!(
                "SELECT * FROM duckdb_functions() WHERE function_name ILIKE {}",
                quote_text(pattern)
            ));
        }
        ast::Statement::ShowTables { show_options, .. } => {
            return parse(&show(TABLES, "table_schema", "table_name", show_options)?);
        }
        ast::Statement::ShowSchemas { show_options, .. } => {
            return parse(&show(SCHEMAS, "catalog_name", "schema_name", show_options)?);
        }
        ast::Statement::ShowDatabases { .. } | ast::Statement::ShowCatalogs { .. } => {
            return parse("SELECT current_database() AS catalog_name");
        }
        ast::Statement::Set(Set::SingleAssignment { variable, values, .. })
            if values.len() == 1 =>
        {
            command(set(variable, values.remove(0))?)
        }
        ast::Statement::Set(Set::SetTimeZone { value, .. }) => {
            command(set(&ObjectName::from(vec![ast::Ident::new("timezone")]), value.clone())?)
        }
        ast::Statement::Reset(reset) => command(match &reset.reset {
            Reset::ConfigurationParameter(name) => set(name, Expr::value(Value::Null))?,
            Reset::ALL | Reset::SessionAuthorization => Command::ResetAll,
        }),
        ast::Statement::Use(
            Use::Object(name) | Use::Schema(name) | Use::Catalog(name) | Use::Database(name),
        ) => command(Command::Use(name_parts(name)?)),
        ast::Statement::StartTransaction { modes, .. }
        | ast::Statement::Set(Set::SetTransaction { modes, snapshot: None, .. }) => {
            modes.iter().try_for_each(check_transaction_mode)?;
            command(Command::Transaction)
        }
        ast::Statement::Commit { .. } | ast::Statement::Rollback { savepoint: None, .. } => {
            command(Command::Transaction)
        }
        _ => bail!(
            Unsupported,
            "this statement is not supported; Lakeflight runs queries, EXPLAIN, DESCRIBE, SHOW \
             TABLES, SHOW SCHEMAS, USE and SET"
        ),
    };
    Ok(Parsed { statement, parameters, parameter_names })
}

/// Parses a view's text, or a template of ours.
pub fn parse_query(sql: &str, dialect: Dialect) -> Result<ast::Statement> {
    let Written { statement: ast::Statement::Query(mut query), grammar, parameters: 0, .. } =
        parse_bounded(sql, dialect)?
    else {
        bail!(Invalid, "its text is not a plain query");
    };
    keep_labels(&mut query, dialect);
    normalize(&mut query, grammar)?;
    Ok(ast::Statement::Query(query))
}

/// A statement's tree, before any rewrite.
struct Written {
    statement: ast::Statement,
    grammar: Grammar,
    parameters: usize,
    parameter_names: Vec<String>,
}

fn parse_bounded(sql: &str, dialect: Dialect) -> Result<Written> {
    let with_all_forms = || parse_in(sql, Grammar { dialect, has_all_forms: true });
    match dialect {
        Dialect::DuckDb => with_all_forms(),
        Dialect::DataFusion => parse_in(sql, Grammar { dialect, has_all_forms: false })
            .or_else(|first| with_all_forms().map_err(|_| first)),
    }
}

fn parse_in(sql: &str, grammar: Grammar) -> Result<Written> {
    let Tokens { tokens, parameters, parameter_names } = tokenize(sql, grammar)?;
    let first = tokens.iter().find(|token| token.token != Token::SemiColon);
    if first.is_some_and(|first| is_write(keyword(first))) {
        return Err(read_only());
    }
    let parser = Parser::new(&grammar).with_recursion_limit(MAX_PARSER_DEPTH);
    let mut parser = parser.with_tokens_with_locations(tokens);
    let mut statements = parser.parse_statements()?;
    // The parser stops without a word at a stray END.
    parser.expect_token(&Token::EOF)?;
    let statement = statements.pop().ok_or_else(|| error!(Invalid, "the statement is empty"))?;
    if !statements.is_empty() {
        bail!(Invalid, "the text holds several statements; send one at a time");
    }
    limits::check_size(&statement)?;
    Ok(Written { statement, grammar, parameters, parameter_names })
}

/// Judged by the first word, so that a write in a syntax that we lack is still called a write.
fn is_write(first: Keyword) -> bool {
    use Keyword::*;
    matches!(
        first,
        ALTER
            | ANALYZE
            | ATTACH
            | CALL
            | COMMENT
            | COPY
            | CREATE
            | DELETE
            | DETACH
            | DROP
            | EXPORT
            | GRANT
            | INSERT
            | INSTALL
            | LOAD
            | MERGE
            | OPTIMIZE
            | RENAME
            | REPLACE
            | REVOKE
            | TRUNCATE
            | UNLOAD
            | UPDATE
            | VACUUM
    )
}

fn check_transaction_mode(mode: &ast::TransactionMode) -> Result<()> {
    use ast::TransactionIsolationLevel::{ReadCommitted, ReadUncommitted};
    match mode {
        ast::TransactionMode::IsolationLevel(ReadCommitted | ReadUncommitted) => Ok(()),
        ast::TransactionMode::IsolationLevel(level) => bail!(
            Unsupported,
            "transactions are read committed, not {level}; to hold still, use SET snapshot"
        ),
        ast::TransactionMode::AccessMode(ast::TransactionAccessMode::ReadOnly) => Ok(()),
        ast::TransactionMode::AccessMode(_) => Err(read_only()),
    }
}

fn set(variable: &ObjectName, value: Expr) -> Result<Command> {
    let words = match &value {
        Expr::Identifier(word) => Some(vec![word.value.clone()]),
        Expr::CompoundIdentifier(words) => Some(words.iter().map(|w| w.value.clone()).collect()),
        Expr::Value(literal) => literal.value.clone().into_string().map(|text| vec![text]),
        _ => None,
    };
    let is_default = match &value {
        Expr::Identifier(word) => {
            word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default")
        }
        other => *other == Expr::value(Value::Null),
    };
    let variable = name_parts(variable)?.join(".").to_ascii_lowercase();
    Ok(match (variable.as_str(), words) {
        ("snapshot", _) if is_default => Command::SetSnapshot(Expr::value(Value::Null).into()),
        ("snapshot", Some(words)) => {
            Command::SetSnapshot(Expr::value(Value::SingleQuotedString(words.join("."))).into())
        }
        ("snapshot", None) => Command::SetSnapshot(value.into()),
        ("schema" | "search_path", _) if is_default => Command::ResetSchema,
        ("schema" | "search_path", Some(words)) => Command::Use(words),
        ("schema" | "search_path", None) => bail!(Invalid, "write SET schema = 'name'"),
        ("dialect", _) if is_default => Command::SetDialect(None),
        ("dialect", words) => {
            Command::SetDialect(Some(words.unwrap_or_default().concat().parse()?))
        }
        ("timezone", _) if is_default => Command::SetZone(None),
        ("timezone", words) => Command::SetZone(Some(words.unwrap_or_default().concat().parse()?)),
        _ => bail!(
            Invalid,
            "{variable} is not a setting; a session has snapshot, schema, dialect and TimeZone"
        ),
    })
}

const TABLES: &str =
    "SELECT table_catalog, table_schema, table_name, table_type FROM information_schema.tables";
const SCHEMAS: &str = "SELECT schema_name FROM information_schema.schemata";

fn show(select: &str, parent: &str, name: &str, options: &ShowStatementOptions) -> Result<String> {
    let (within, pattern) = shown(options)?;
    let within = within.and_then(|mut parts| parts.pop()).map_or("true".into(), |within| {
        format!("lower({parent}) = lower({})", quote_text(&within))
    });
    let pattern = quote_text(pattern.unwrap_or("%"));
    Ok(format!("{select} WHERE {within} AND {name} ILIKE {pattern} ORDER BY {parent}, {name}"))
}

/// The name after `FROM`, and the pattern after `LIKE`.
fn shown(options: &ShowStatementOptions) -> Result<(Option<Vec<String>>, Option<&str>)> {
    use ShowStatementFilter::{ILike, Like, NoKeyword};
    use ShowStatementFilterPosition::{Infix, Suffix};
    let within = options.show_in.as_ref().and_then(|within| within.parent_name.as_ref());
    let pattern = options.filter_position.as_ref().map(|(Infix(filter) | Suffix(filter))| filter);
    let is_plain = options.starts_with.is_none() && options.limit.is_none();
    let pattern = match pattern {
        None if is_plain => None,
        Some(Like(text) | ILike(text) | NoKeyword(text)) if is_plain => Some(text.as_str()),
        _ => bail!(Unsupported, "SHOW takes FROM and LIKE; for more, query information_schema"),
    };
    Ok((within.map(name_parts).transpose()?, pattern))
}
