//! Builds the pieces that rewrites put in a query.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    CaseWhen, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, GroupByExpr, Ident, ObjectName, Query, Select,
    SelectFlavor, SelectItem, SetExpr, TableAlias, TableFactor, TableFunctionArgs, TableWithJoins,
    UnaryOperator, Value,
};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan};

/// In a `SELECT`'s `prewhere`: a call with a tuple of `column IN (values)`, and one of totals. An
/// empty list of values stands for all that the column has.
pub const PIVOT: &str = "pivot clause";
/// Among the totals of the standard's `PIVOT (...)`: a call with the keys of its `GROUP BY`.
pub const PIVOT_GROUPS: &str = "pivot groups";
/// In a `SELECT`'s `prewhere`: a call with a tuple of columns, the labels for their names and
/// values, and whether to keep NULLs.
pub const UNPIVOT: &str = "unpivot clause";
/// Before a function's name: it means what it does under `datafusion`, whatever the dialect.
pub const IN_DATAFUSION: &str = "DataFusion:";
/// Likewise, for what it means under `duckdb`.
pub const IN_DUCKDB: &str = "DuckDb:";
/// Table functions of a table's name, or of a subquery.
pub const DESCRIBE: &str = "describe table";
pub const SUMMARIZE: &str = "summarize table";
/// `#2`, the second column of `FROM`, is a call of this with the number.
pub const COLUMN_AT: &str = "column at";
/// As the collation of a window's call: what its frame leaves out.
pub const EXCLUDE_ROW: &str = "exclude current row";
pub const EXCLUDE_GROUP: &str = "exclude group";
/// Table functions with no arguments.
pub const SHOW_TABLES: &str = "show tables";
pub const SHOW_ALL_TABLES: &str = "show all tables";

/// Whether it is that word in any case, without quotes.
pub fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

pub fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

pub fn not(test: Expr) -> Expr {
    Expr::UnaryOp { op: UnaryOperator::Not, expr: Expr::Nested(test.into()).into() }
}

pub fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, format: None }
}

pub fn case(condition: Expr, result: Expr, otherwise: Expr) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition, result }],
        else_result: Some(otherwise.into()),
    }
}

/// A name with a capital is one of our own, which no statement can spell. Quotes keep its case.
pub fn function_name(name: &str) -> ObjectName {
    let is_own = name.contains(char::is_uppercase);
    ObjectName::from(vec![if is_own { Ident::with_quote('"', name) } else { Ident::new(name) }])
}

/// Whether [`function_name`] made it, with a capital. What a statement spells has a place in its text.
pub fn is_own_name(name: &Ident) -> bool {
    name.quote_style == Some('"') && name.span == Span::empty()
}

/// The last part of its name, without quotes.
pub fn name_of(call: &Function) -> &str {
    call.name.0.last().and_then(|part| part.as_ident()).map_or("", |name| &name.value)
}

pub fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    Expr::Function(Function {
        name: function_name(name),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: list(arguments.into_iter().map(FunctionArgExpr::Expr).collect()),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

pub fn list(arguments: Vec<FunctionArgExpr>) -> FunctionArguments {
    let args = arguments.into_iter().map(FunctionArg::Unnamed).collect();
    FunctionArguments::List(FunctionArgumentList {
        duplicate_treatment: None,
        args,
        clauses: vec![],
    })
}

/// Quoted only where it must be, so that a resolved query is easy to read.
pub fn ident(name: &str) -> Ident {
    let is_word = name.bytes().all(|letter| matches!(letter, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    if is_word { Ident::new(name) } else { Ident::with_quote('"', name) }
}

pub fn table_alias(name: &str) -> TableAlias {
    TableAlias { explicit: true, name: ident(name), columns: Vec::new(), at: None }
}

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

pub fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, null())
}

pub fn select(projection: Vec<SelectItem>, from: Vec<TableWithJoins>) -> SetExpr {
    SetExpr::Select(Box::new(Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection,
        exclude: None,
        into: None,
        from,
        lateral_views: Vec::new(),
        prewhere: None,
        selection: None,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    }))
}

pub fn query_of(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

pub fn table(
    name: ObjectName,
    args: Option<TableFunctionArgs>,
    with_ordinality: bool,
    alias: Option<TableAlias>,
) -> TableFactor {
    TableFactor::Table {
        name,
        alias,
        args,
        with_hints: Vec::new(),
        version: None,
        with_ordinality,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

pub fn derived(body: SetExpr, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: query_of(body).into(), alias, sample: None }
}

/// The arguments that are plain expressions.
pub fn arguments(call: &mut Function) -> impl Iterator<Item = &mut Expr> {
    let all = match &mut call.args {
        FunctionArguments::List(list) => list.args.as_mut_slice(),
        _ => &mut [],
    };
    all.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    })
}
