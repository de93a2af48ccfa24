//! Puts a query in the form that DataFusion plans, and refuses the clauses that it would drop.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, ExactNumberInfo, Expr, FunctionArguments, Ident, LimitClause, Query,
    Select, SelectFlavor, SelectItem, SetExpr, Statement, TableFactor, Value, VisitMut, VisitorMut,
};

use super::dialect::Grammar;
use super::labels::{BY_PLANNER, KEEPS_CASE};
use super::nodes::{PIVOT, UNPIVOT, cast, is_own_name};
use super::{
    array_query, calls, collations, escapes, exclusions, meanings, operators, tables, windows,
};
use crate::error::{Error, Result, error};
use crate::sql::session::Dialect;

pub fn normalize(query: &mut Query, grammar: Grammar) -> Result<()> {
    query.visit(&mut Normalizer(grammar)).break_value().map_or(Ok(()), Err)
}

pub fn read_only() -> Error {
    error!(
        ReadOnly,
        "Lakeflight is read-only here: only the server that has --writable writes to the lake, and a replica never does"
    )
}

struct Normalizer(Grammar);

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn refuse<const N: usize>(clauses: [(&str, bool); N]) -> ControlFlow<Error> {
    match clauses.into_iter().find(|&(_, is_present)| is_present) {
        Some((name, _)) => ControlFlow::Break(error!(Unsupported, "{name} is not supported")),
        None => ControlFlow::Continue(()),
    }
}

fn check_with_names(query: &Query) -> ControlFlow<Error> {
    let mut seen = HashSet::new();
    let mut names = query.with.iter().flat_map(|with| &with.cte_tables).map(|own| &own.alias.name);
    match names.find(|name| !seen.insert(name.value.to_ascii_lowercase())) {
        Some(name) => ControlFlow::Break(error!(Invalid, "WITH gives the name {name} twice")),
        None => ControlFlow::Continue(()),
    }
}

/// Whether an item of `VALUES` is a float, as far as its text shows.
fn is_float(value: &Expr) -> bool {
    use BinaryOperator::{Divide, Minus, Multiply, Plus};
    use DataType::{Double, DoublePrecision, Float, Float4, Float8, Real};
    let is_decimal = |operand: &Expr| matches!(operand, Expr::Value(v) if matches!(&v.value, Value::Number(digits, _) if digits.contains('.')));
    match value {
        Expr::UnaryOp { expr, .. } | Expr::Nested(expr) => is_float(expr),
        Expr::BinaryOp { left, op: Divide, right } if is_decimal(left) || is_decimal(right) => true,
        Expr::BinaryOp { left, op: Plus | Minus | Multiply | Divide, right } => {
            is_float(left) || is_float(right)
        }
        Expr::Cast { data_type, .. } => {
            matches!(data_type, Double(_) | DoublePrecision | Float(_) | Float4 | Float8 | Real)
        }
        _ => false,
    }
}

impl VisitorMut for Normalizer {
    type Break = Error;

    /// Only a write can stand inside a query.
    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(read_only())
    }

    /// As in DuckDB, quotes do not make case matter.
    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
        if !matches!(ident.quote_style, Some(KEEPS_CASE | BY_PLANNER)) && !is_own_name(ident) {
            ident.value.make_ascii_lowercase();
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        refuse([
            ("FOR UPDATE or FOR SHARE", !query.locks.is_empty()),
            ("FOR XML or FOR JSON", query.for_clause.is_some()),
            ("SETTINGS", query.settings.is_some()),
            ("FORMAT", query.format_clause.is_some()),
        ])?;
        check_with_names(query)?;
        collations::in_sort_keys(query);
        meanings::sort_within_brackets(query);
        let Some(fetch) = query.fetch.take() else { return ControlFlow::Continue(()) };
        let (offset, has_limit) = match query.limit_clause.take() {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => (offset, limit.is_some()),
            other => (None, other.is_some()),
        };
        let limit = fetch.quantity.or_else(|| Some(Expr::value(Value::Number("1".into(), false))));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: vec![] });
        refuse([
            ("FETCH with PERCENT or TIES", fetch.percent || fetch.with_ties),
            ("FETCH beside LIMIT", has_limit),
        ])
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let SetExpr::Values(values) = query.body.as_mut() else { return ControlFlow::Continue(()) };

        if self.0.dialect == Dialect::DuckDb {
            return ControlFlow::Continue(());
        }
        // The planner settles the types of `VALUES` at once, and would make a float among decimals one.
        for column in 0..values.rows.first().map_or(0, |row| row.len()) {
            if values.rows.iter().any(|row| row.get(column).is_some_and(is_float)) {
                for value in values
                    .rows
                    .iter_mut()
                    .filter_map(|row| row.get_mut(column))
                    .filter(|value| !(is_float(value) && matches!(value, Expr::Cast { .. })))
                {
                    *value = cast(value.clone(), DataType::Double(ExactNumberInfo::None));
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if select.into.is_some() {
            return ControlFlow::Break(read_only());
        }
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        flow(
            select
                .from
                .iter_mut()
                .try_for_each(|item| tables::translate_joins(item, self.0.has_all_forms)),
        )?;
        let is_pivot = |clause: &Expr| matches!(clause, Expr::Function(own) if [PIVOT, UNPIVOT].contains(&own.name.to_string().as_str()));
        refuse([
            ("PREWHERE", !select.prewhere.iter().all(is_pivot)),
            ("CONNECT BY", !select.connect_by.is_empty()),
            ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
            ("EXCLUDE without *", select.exclude.is_some()),
            ("SELECT AS VALUE", select.value_table_mode.is_some()),
        ])
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(tables::translate(factor, self.0.dialect))?;
        match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                flow(tables::translate_joins(table_with_joins, self.0.has_all_forms))
            }
            TableFactor::Table {
                with_hints,
                with_ordinality,
                partitions,
                json_path,
                index_hints,
                ..
            } => refuse([
                ("a table hint", !with_hints.is_empty() || !index_hints.is_empty()),
                ("WITH ORDINALITY", *with_ordinality),
                ("PARTITION", !partitions.is_empty()),
                ("a path after a table", json_path.is_some()),
            ]),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(array_query::translate(expr))?;
        collations::in_comparison(expr);
        calls::before_operands(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        flow(exclusions::translate(expr))?;
        flow(operators::translate(expr, self.0.dialect))?;
        meanings::mend(expr);
        flow(escapes::translate(expr, self.0.dialect))?;
        flow(calls::after_operands(expr, self.0.dialect))?;
        flow(windows::translate(expr))?;
        match expr {
            // 1.5 is an exact decimal, but 1.5e0 is a float.
            Expr::Value(literal) => {
                if let Value::Number(digits, _) = &literal.value
                    && digits.contains(['e', 'E'])
                {
                    let text = Expr::value(Value::SingleQuotedString(digits.replace('_', "")));
                    *expr = cast(text, DataType::Double(ExactNumberInfo::None));
                }
                ControlFlow::Continue(())
            }
            Expr::Function(call) => {
                refuse([("a second argument list", call.parameters != FunctionArguments::None)])
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
