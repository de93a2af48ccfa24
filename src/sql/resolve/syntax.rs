//! Builds pieces of a syntax tree, and walks one a level at a time.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, Query,
    Select, SelectFlavor, SelectItem, SetExpr, TableAlias, TableFactor, TableWithJoins, Value,
    VisitMut, VisitorMut,
};

use crate::error::{Error, Result};
use crate::sql::parse::call;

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

/// Takes the body, and leaves an empty one.
pub fn take_body(body: &mut SetExpr) -> SetExpr {
    std::mem::replace(body, select(Vec::new(), Vec::new()))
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

pub fn derived(body: SetExpr, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived { lateral: false, subquery: query_of(body).into(), alias, sample: None }
}

/// Writes `(a, b)` as `struct(a, b)`. DataFusion takes a tuple only if it starts with a name or a literal.
pub fn tuple_to_call(row: &mut Expr) {
    if let Expr::Tuple(items) = row {
        *row = call("struct", std::mem::take(items));
    }
}

/// The name, if the expression is nothing but one.
pub fn bare_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::Nested(inner) => bare_name(inner),
        _ => None,
    }
}

/// The text, if the expression is a string literal.
pub fn text_of(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

/// The output that a key such as `2` stands for, counted from zero.
pub fn position(key: &Expr) -> Option<usize> {
    let Expr::Value(literal) = key else { return None };
    let Value::Number(digits, _) = &literal.value else { return None };
    digits.parse::<usize>().ok()?.checked_sub(1)
}

/// Acts on the outermost expressions of a clause.
pub fn for_each_expression(clause: &mut impl VisitMut, act: Act) -> Result<()> {
    clause.visit(&mut Outermost { act, depth: 1, held: None }).break_value().map_or(Ok(()), Err)
}

/// Acts on the operands of an expression that holds no query of its own.
pub fn for_each_operand(expr: &mut Expr, act: Act) -> Result<()> {
    expr.visit(&mut Outermost { act, depth: 0, held: None }).break_value().map_or(Ok(()), Err)
}

type Act<'a> = &'a mut dyn FnMut(&mut Expr) -> Result<()>;

/// sqlparser's visitor cannot skip a subtree, so each is held aside while the visitor passes it.
struct Outermost<'a> {
    act: Act<'a>,
    depth: usize,
    held: Option<Expr>,
}

impl VisitorMut for Outermost<'_> {
    type Break = Error;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        if self.depth == 2 {
            (self.act)(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
            self.held = Some(take(expr));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        if let Some(held) = self.held.take() {
            *expr = held;
        }
        ControlFlow::Continue(())
    }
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
