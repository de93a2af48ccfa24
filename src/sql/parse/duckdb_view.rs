//! Translates a view that DuckDB stored into SQL with the same meaning here.
//!
//! Anything not known to agree in both engines is refused, so a view never answers differently.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, ExactNumberInfo, Expr, Function,
    FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, Query, SetExpr,
    TableAliasColumnDef, TableFactor, UnaryOperator, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::parser::Parser;

use super::dialect::LakeDialect;
use super::name_parts;
use super::nodes::{call, cast, list};
use crate::error::{Error, Result, bail, error};

/// Functions that take the same arguments and give the same values in both engines.
const SAME_FUNCTIONS: &[&str] = &[
    "abs",
    "avg",
    "bool_and",
    "bool_or",
    "coalesce",
    "count",
    "cume_dist",
    "current_date",
    "current_timestamp",
    "dense_rank",
    "ends_with",
    "first_value",
    "greatest",
    "ifnull",
    "lag",
    "last_value",
    "lead",
    "least",
    "max",
    "md5",
    "min",
    "now",
    "nth_value",
    "ntile",
    "nullif",
    "percent_rank",
    "rank",
    "replace",
    "round",
    "row_number",
    "starts_with",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "strpos",
    "sum",
    "var_pop",
    "var_samp",
    "ceil",
    "floor",
    "left",
    "right",
    "contains",
];
/// What DuckDB's `trim` removes: Unicode's space separators.
const SPACES: &str = " \u{a0}\u{1680}\u{2000}\u{2001}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\
    \u{2008}\u{2009}\u{200a}\u{202f}\u{205f}\u{3000}";
const DATE_PARTS: &[&str] = &["year", "quarter", "month", "day", "hour", "minute"];

pub fn translate(query: &mut Query) -> Result<()> {
    query.visit(&mut Translator).break_value().map_or(Ok(()), Err)
}

/// The names in `column_aliases`, which DuckLake writes as `"a","b"`.
pub fn column_aliases(text: &str) -> Result<Vec<String>> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let mut parser = Parser::new(&LakeDialect).try_with_sql(text)?;
    let names = parser.parse_comma_separated(Parser::parse_identifier)?;
    Ok(names.into_iter().map(|name| name.value).collect())
}

struct Translator;

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

fn differs(what: impl std::fmt::Display) -> Error {
    error!(Unsupported, "{what} is not known to mean here what it means in DuckDB")
}

impl VisitorMut for Translator {
    type Break = Error;

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Derived { subquery, alias: Some(alias), .. } => {
                if let SetExpr::Values(values) = subquery.body.as_ref() {
                    let unnamed =
                        alias.columns.len()..values.rows.first().map_or(0, |row| row.len());
                    alias.columns.extend(
                        unnamed.map(|at| TableAliasColumnDef::from_name(format!("col{at}"))),
                    );
                }
                ControlFlow::Continue(())
            }
            TableFactor::Table { args: None, .. }
            | TableFactor::Derived { .. }
            | TableFactor::NestedJoin { .. } => ControlFlow::Continue(()),
            other => ControlFlow::Break(differs(other)),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let old = std::mem::replace(expr, Expr::value(Value::Null));
        flow(expression(old).map(|new| *expr = new))
    }
}

/// DuckDB reads such a text by the type of what it is compared with.
fn check_compared<'a>(operands: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
    let is_upper_uuid = |text: &str| {
        text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && text.contains(|c: char| c.is_ascii_uppercase())
    };
    match operands
        .into_iter()
        .filter_map(literal)
        .find(|text| has_offset(text) || is_upper_uuid(text))
    {
        Some(text) => Err(differs(format_args!("a comparison with '{text}'"))),
        None => Ok(()),
    }
}

fn expression(expr: Expr) -> Result<Expr> {
    use BinaryOperator as Op;
    Ok(match expr {
        Expr::BinaryOp { left, op, right } => match op {
            Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo | Op::And | Op::Or => {
                Expr::BinaryOp { left, op, right }
            }
            Op::Eq | Op::NotEq | Op::Lt | Op::LtEq | Op::Gt | Op::GtEq => {
                check_compared([&*left, &*right])?;
                Expr::BinaryOp { left, op, right }
            }
            Op::StringConcat => {
                Expr::BinaryOp { left: as_text(*left).into(), op, right: as_text(*right).into() }
            }
            // DuckDB's LIKE has no escape character unless one is given.
            Op::PGLikeMatch | Op::PGNotLikeMatch | Op::PGILikeMatch | Op::PGNotILikeMatch => {
                let pattern = call("replace", vec![*right, text("\\"), text("\\\\")]).into();
                let negated = matches!(op, Op::PGNotLikeMatch | Op::PGNotILikeMatch);
                let (any, expr, escape_char) = (false, left, None);
                match op {
                    Op::PGLikeMatch | Op::PGNotLikeMatch => {
                        Expr::Like { negated, any, expr, pattern, escape_char }
                    }
                    _ => Expr::ILike { negated, any, expr, pattern, escape_char },
                }
            }
            other => return Err(differs(format_args!("the operator {other}"))),
        },
        Expr::AnyOp { left, compare_op: Op::Eq, right, .. } => match *right {
            Expr::Subquery(subquery) => Expr::InSubquery { expr: left, subquery, negated: false },
            other => return Err(differs(format_args!("ANY({other})"))),
        },
        Expr::Cast { kind: CastKind::Cast | CastKind::DoubleColon, expr, data_type, .. } => {
            translate_cast(*expr, data_type)?
        }
        Expr::Function(function) => translate_call(function)?,
        Expr::Ceil { .. } | Expr::Floor { .. } => expr,
        Expr::Trim { trim_where: None, trim_what: None, trim_characters, expr } => {
            let letters = trim_characters.unwrap_or_else(|| vec![text(SPACES)]);
            call("btrim", std::iter::once(*expr).chain(letters).collect())
        }
        Expr::Between { ref low, ref high, .. } => {
            check_compared([&**low, &**high]).map(|()| expr)?
        }
        Expr::InList { ref list, .. } => check_compared(list).map(|()| expr)?,
        Expr::Extract { field, expr, .. } if is_plain_part(&field) => {
            date_part(&field.to_string(), *expr)
        }
        Expr::UnaryOp {
            op: UnaryOperator::Not | UnaryOperator::Minus | UnaryOperator::Plus,
            ..
        }
        | Expr::Identifier(_)
        | Expr::CompoundIdentifier(_)
        | Expr::CompoundFieldAccess { .. }
        | Expr::Nested(_)
        | Expr::Value(_)
        | Expr::IsNull(_)
        | Expr::IsNotNull(_)
        | Expr::IsDistinctFrom(..)
        | Expr::IsNotDistinctFrom(..)
        | Expr::InSubquery { .. }
        | Expr::Exists { .. }
        | Expr::Subquery(_)
        | Expr::GroupingSets(_)
        | Expr::Case { .. } => expr,
        other => return Err(differs(other)),
    })
}

fn is_plain_part(field: &DateTimeField) -> bool {
    DATE_PARTS.contains(&field.to_string().to_ascii_lowercase().as_str())
}

fn translate_cast(operand: Expr, data_type: DataType) -> Result<Expr> {
    // DuckDB quotes a type name that it has not resolved yet.
    let name = data_type.to_string().replace('"', "").to_ascii_uppercase();
    let data_type = Parser::new(&LakeDialect).try_with_sql(&name)?.parse_data_type()?;
    Ok(match name.split('(').next().unwrap_or_default() {
        "TINYINT" | "SMALLINT" | "INTEGER" | "INT" | "BIGINT" | "HUGEINT" => {
            cast(operand, data_type)
        }
        "VARCHAR" | "TEXT" => as_text(operand),
        "DECIMAL" | "NUMERIC" if !name.contains('(') => {
            cast(operand, DataType::Decimal(ExactNumberInfo::PrecisionAndScale(18, 3)))
        }
        "BOOLEAN" | "DOUBLE" | "FLOAT" | "REAL" | "DECIMAL" | "NUMERIC" | "DATE" => {
            cast(operand, data_type)
        }
        // A bare number is seconds in DuckDB, and months here.
        "INTERVAL"
            if literal(&operand)
                .is_some_and(|text| text.trim_end().ends_with(char::is_alphabetic)) =>
        {
            cast(operand, data_type)
        }
        "TIMESTAMP" => cast(call("duckdb_local", vec![operand]), data_type),
        "TIMESTAMP WITH TIME ZONE" | "TIMESTAMPTZ" => cast(operand, data_type),
        _ => return Err(differs(format_args!("this cast to {name}"))),
    })
}

/// Whether the text is a time with an offset from UTC.
pub fn has_offset(text: &str) -> bool {
    let clock = text
        .split_once(':')
        .filter(|(day, _)| day.trim_start().starts_with(|c: char| c.is_ascii_digit()));
    clock.is_some_and(|(_, rest)| rest.contains(['+', '-']))
}

fn date_part(part: &str, time: Expr) -> Expr {
    cast(
        call("date_part", vec![text(part), call("duckdb_parts", vec![time])]),
        DataType::BigInt(None),
    )
}

fn translate_call(mut function: Function) -> Result<Expr> {
    let name = match name_parts(&function.name)?.as_slice() {
        [name] => name.to_ascii_lowercase(),
        [schema, name] if schema == "main" => name.to_ascii_lowercase(),
        _ => return Err(differs(format_args!("the function {}", function.name))),
    };
    let mut arguments = Vec::new();
    if let FunctionArguments::List(list) = &function.args {
        for argument in &list.args {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => arguments.push(value.clone()),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {}
                named => bail!(Unsupported, "the argument {named} of {name} is not supported"),
            }
        }
    }
    let part = arguments.first().and_then(literal).map(str::to_ascii_lowercase);
    let has_plain_part = part.is_some_and(|part| DATE_PARTS.contains(&part.as_str()));
    let double = |value| cast(value, DataType::Double(ExactNumberInfo::None));

    Ok(match (name.as_str(), arguments.as_slice()) {
        ("count_star", []) => {
            function.name = ObjectName::from(vec![Ident::new("count")]);
            function.args = list(vec![FunctionArgExpr::Wildcard]);
            Expr::Function(function)
        }
        // DuckDB rounds a default to the column's type, and DataFusion cuts it.
        ("lag" | "lead", [_, _, default]) if default.to_string().contains('.') => {
            return Err(differs(format_args!("the default {default} of {name}")));
        }
        (same, _) if SAME_FUNCTIONS.contains(&same) => {
            function.name = ObjectName::from(vec![Ident::new(same)]);
            Expr::Function(function)
        }
        ("date_part", [part, time]) if has_plain_part => {
            date_part(literal(part).unwrap_or_default(), time.clone())
        }
        ("date_trunc", [_, _]) if has_plain_part => call("date_trunc", arguments),
        (part, [time]) if DATE_PARTS.contains(&part) => date_part(part, time.clone()),
        ("to_years" | "to_months" | "to_days" | "to_hours" | "to_minutes", [count]) => {
            let (left, right) = (as_text(count.clone()).into(), text(&format!(" {}", &name[3..])));
            let words =
                Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right: right.into() };
            cast(words, DataType::Interval { fields: None, precision: None })
        }
        ("concat", _) => call("concat", arguments.into_iter().map(as_text).collect()),
        ("trim", [value]) => call("btrim", vec![value.clone(), text(SPACES)]),
        ("ltrim" | "rtrim", [value]) => call(&name, vec![value.clone(), text(SPACES)]),
        ("ltrim" | "rtrim", [_, _]) => call(&name, arguments),
        ("upper" | "lower", [_]) => call(&format!("duckdb_{name}"), arguments),
        ("length" | "char_length", [_]) => call("length", vec![call("duckdb_string", arguments)]),
        // An integer would become a float.
        ("trunc", [Expr::Cast { data_type, .. }]) if data_type.to_string().contains("DOUBLE") => {
            call(&name, arguments)
        }
        ("pow" | "power" | "sqrt" | "exp", _) => {
            call(&name, arguments.into_iter().map(double).collect())
        }
        ("substring" | "substr", [_, bounds @ ..]) if bounds.iter().all(is_positive_number) => {
            call("substr", arguments)
        }
        _ => return Err(differs(format_args!("this use of the function {name}"))),
    })
}

fn is_positive_number(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(v) if matches!(&v.value, Value::Number(n, _) if n.parse::<u32>().is_ok_and(|n| n > 0)))
}

fn literal(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    let Value::SingleQuotedString(text) = &literal.value else { return None };
    Some(text)
}

fn as_text(operand: Expr) -> Expr {
    cast(call("duckdb_text", vec![operand]), DataType::Varchar(None))
}

fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}
