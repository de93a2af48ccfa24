//! The escapes of ODBC and JDBC, such as `{fn UCASE(name)}` and `{oj a LEFT JOIN b ON ...}`, which
//! both drivers send as they were typed.
//!
//! Inside `{fn ...}` a function has ODBC's meaning, which for `LOG`, `LENGTH` and `CONCAT` is not
//! that of the plain function of that name.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value, visit_expressions_mut,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::PLAIN;
use super::nodes::{IN_DATAFUSION, function_name, is_word};
use crate::error::{Result, bail, error};
use crate::sql::session::Dialect;

/// A function's name, its number of arguments, and what it means. Each argument stands once, so
/// nested calls do not multiply. A function that is not here has its plain meaning.
const FUNCTIONS: [(&str, usize, &str); 33] = [
    ("ceiling", 1, "ceil($1)"),
    ("char", 1, "chr(CAST($1 AS BIGINT))"),
    ("concat", 2, "$1 || $2"),
    ("curdate", 0, "current_date()"),
    ("current_time", 0, "CAST(current_time() AS TIME)"),
    ("current_timestamp", 0, "CAST(now() AS TIMESTAMP)"),
    ("curtime", 0, "CAST(current_time() AS TIME)"),
    ("database", 0, "current_database()"),
    ("dayname", 1, "to_char($1, '%A')"),
    ("dayofmonth", 1, "date_part('day', $1)"),
    ("dayofweek", 1, "date_part('dow', $1) + 1"),
    ("dayofyear", 1, "date_part('doy', $1)"),
    ("hour", 1, "date_part('hour', $1)"),
    (
        "insert",
        4,
        "overlay(CAST($1 AS VARCHAR) PLACING CAST($4 AS VARCHAR) FROM CAST($2 AS BIGINT) FOR CAST($3 AS BIGINT))",
    ),
    ("lcase", 1, "lower($1)"),
    ("length", 1, "char_length(rtrim($1))"),
    ("locate", 2, "strpos($2, $1)"),
    (
        "locate",
        3,
        r"regexp_instr($2, regexp_replace($1, '([\\.+*?()|\[\]{}^$])', '\\\1', 'g'), CAST($3 AS BIGINT))",
    ),
    ("log", 1, "ln($1)"),
    ("minute", 1, "date_part('minute', $1)"),
    ("mod", 2, "$1 % $2"),
    ("month", 1, "date_part('month', $1)"),
    ("monthname", 1, "to_char($1, '%B')"),
    ("now", 0, "CAST(now() AS TIMESTAMP)"),
    ("quarter", 1, "date_part('quarter', $1)"),
    ("second", 1, "date_part('second', $1)"),
    ("sign", 1, "signum($1)"),
    ("space", 1, "repeat(' ', CAST($1 AS BIGINT))"),
    ("truncate", 2, "trunc($1, $2)"),
    ("ucase", 1, "upper($1)"),
    ("user", 0, "current_user"),
    ("week", 1, "date_part('week', $1)"),
    ("year", 1, "date_part('year', $1)"),
];

/// Rewrites the escapes that the parser does not know.
pub fn prepare_tokens(tokens: &mut Vec<TokenWithSpan>) {
    // For each open brace, what takes the place of the closing one.
    let mut closers: Vec<Option<Token>> = Vec::new();
    let mut rest = std::mem::take(tokens).into_iter();
    while let Some(mut token) = rest.next() {
        match (&token.token, rest.as_mut_slice()) {
            (Token::RBrace, _) => match closers.pop() {
                Some(Some(closer)) => token.token = closer,
                Some(None) => continue,
                None => {}
            },
            (Token::LBrace, [kind, next, after @ ..]) => {
                let is_literal = ["d", "t", "ts"].iter().any(|letters| is_word(kind, letters));
                let is_plain_syntax = is_word(next, "extract")
                    || is_word(next, "position")
                    || after.first().is_some_and(|end| end.token == Token::RBrace);
                let is_grouping = is_word(kind, "oj") || (is_word(kind, "fn") && is_plain_syntax);
                let is_clause = is_word(kind, "escape");
                let mut closer = Some(Token::RBrace);
                match &mut kind.token {
                    // A struct's key, which the parser would take for the start of a literal.
                    Token::Word(key) if next.token == Token::Colon => {
                        key.quote_style = key.quote_style.or(is_literal.then_some('"'));
                    }
                    Token::Word(letters) if is_literal => letters.value.make_ascii_lowercase(),
                    _ if is_clause => {
                        closers.push(None);
                        continue;
                    }
                    _ if is_grouping => {
                        (token.token, closer) = (Token::LParen, Some(Token::RParen));
                        rest.next();
                    }
                    _ => {}
                }
                closers.push(closer);
            }
            _ => {}
        }
        tokens.push(token);
    }
}

/// Gives an escaped call its meaning, and a `LIKE` the escape character that DataFusion knows.
/// Names must be in lower case already.
pub fn translate(expr: &mut Expr, dialect: Dialect) -> Result<()> {
    match expr {
        Expr::Function(call) if call.uses_odbc_syntax => {
            if let Some(meaning) = meaning(call, dialect)? {
                *expr = Expr::Nested(meaning.into());
            }
        }
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            let mark = escape_char.as_deref().and_then(single_letter).filter(|&mark| mark != '\\');
            if let Some(mark) = mark {
                let marked = format!(r"(?s)\x{{{:x}}}(.)|(\\)", u32::from(mark));
                let marked = Expr::value(Value::SingleQuotedString(marked));
                let template = r"regexp_replace(CAST($1 AS VARCHAR), $2, '\\\1\2', 'g')";
                (**pattern, *escape_char) =
                    (filled(template, &[*pattern.clone(), marked], dialect)?, None);
            }
        }
        _ => {}
    }
    Ok(())
}

fn meaning(call: &Function, dialect: Dialect) -> Result<Option<Expr>> {
    let listed = match &call.args {
        FunctionArguments::List(list) => list.args.as_slice(),
        _ => &[],
    };
    let arguments = listed.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    });
    let Some(arguments) = arguments.collect::<Option<Vec<_>>>() else { return Ok(None) };
    let name = call.name.to_string();
    let template = match (name.as_str(), arguments.as_slice()) {
        ("convert", [_, to]) => format!("CAST($1 AS {})", sql_type(to)?),
        ("timestampadd", [unit, _, _]) => {
            let (count, unit) = match interval_unit(unit)? {
                Unit::Nanosecond => (1, "nanosecond"),
                Unit::Seconds(count) => (count, "second"),
                Unit::Months(count) => (count, "month"),
            };
            let length = format!("CAST(CAST($2 AS BIGINT) * {count} AS VARCHAR) || ' {unit}'");
            format!("$3 + CAST({length} AS INTERVAL)")
        }
        ("timestampdiff", [unit, _, _]) => {
            let [from, to] = ["CAST($2 AS TIMESTAMP)", "CAST($3 AS TIMESTAMP)"];
            let micros = format!("(CAST({to} AS BIGINT) - CAST({from} AS BIGINT))");
            match interval_unit(unit)? {
                Unit::Nanosecond => format!("{micros} * 1000"),
                Unit::Seconds(count) => format!("divide({micros}, {count}000000)"),
                Unit::Months(count) => format!("divide(whole_months({from}, {to}), {count})"),
            }
        }
        _ => match FUNCTIONS.iter().find(|known| (known.0, known.1) == (&name, arguments.len())) {
            Some(&(.., template)) => template.to_owned(),
            None => return Ok(None),
        },
    };
    filled(&template, &arguments, dialect).map(Some)
}

enum Unit {
    Nanosecond,
    Seconds(u32),
    Months(u32),
}

fn interval_unit(name: &Expr) -> Result<Unit> {
    Ok(match name.to_string().trim_start_matches("sql_tsi_") {
        "frac_second" => Unit::Nanosecond,
        "second" => Unit::Seconds(1),
        "minute" => Unit::Seconds(60),
        "hour" => Unit::Seconds(3600),
        "day" => Unit::Seconds(86_400),
        "week" => Unit::Seconds(7 * 86_400),
        "month" => Unit::Months(1),
        "quarter" => Unit::Months(3),
        "year" => Unit::Months(12),
        _ => bail!(Invalid, "{name} is not a unit of time such as SQL_TSI_DAY"),
    })
}

fn sql_type(name: &Expr) -> Result<&'static str> {
    Ok(match name.to_string().trim_start_matches("sql_").trim_start_matches("type_") {
        "bit" | "boolean" => "BOOLEAN",
        "tinyint" => "TINYINT",
        "smallint" => "SMALLINT",
        "integer" => "INTEGER",
        "bigint" => "BIGINT",
        "real" => "REAL",
        "float" | "double" => "DOUBLE",
        "decimal" | "numeric" => "DECIMAL",
        "char" | "varchar" | "longvarchar" | "wchar" | "wvarchar" | "wlongvarchar" => "VARCHAR",
        "binary" | "varbinary" | "longvarbinary" => "BYTEA",
        "date" => "DATE",
        "time" => "TIME",
        "timestamp" => "TIMESTAMP",
        _ => bail!(Invalid, "{name} is not a type such as SQL_VARCHAR"),
    })
}

fn single_letter(literal: &Expr) -> Option<char> {
    let Expr::Value(literal) = literal else { return None };
    literal.value.clone().into_string()?.parse().ok()
}

/// `template`, which is ours, with an argument for each `$1`, `$2` and so on. Its functions are DataFusion's.
fn filled(template: &str, arguments: &[Expr], dialect: Dialect) -> Result<Expr> {
    let mut expr = Parser::new(&PLAIN).try_with_sql(template)?.parse_expr()?;
    let missing = visit_expressions_mut(&mut expr, |part| {
        if let Expr::Function(own) = part
            && dialect == Dialect::DuckDb
        {
            own.name = function_name(&format!(
                "{IN_DATAFUSION}{}",
                own.name.to_string().to_ascii_lowercase()
            ));
        }
        if let Expr::Value(literal) = part
            && let Value::Placeholder(name) = &literal.value
        {
            match name[1..].parse().ok().and_then(|number: usize| arguments.get(number - 1)) {
                Some(argument) => *part = argument.clone(),
                None => return ControlFlow::Break(error!(Internal, "{template} lacks {name}")),
            }
        }
        ControlFlow::Continue(())
    });
    missing.break_value().map_or(Ok(expr), Err)
}
