//! Puts a query in the form that DataFusion plans, and refuses the clauses that it would drop.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, FunctionArguments, Ident,
    JoinConstraint, JoinOperator, LimitClause, Query, Select, SelectFlavor, SelectItem, SetExpr,
    SetOperator, SetQuantifier, Statement, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut,
};

use super::column_first::Marks;
use super::{escapes, having, labels, meanings, order, repeats, wildcards};
use crate::error::{Error, Result, error};

pub fn normalize(query: &mut Query) -> Result<()> {
    query.visit(&mut Normalizer::default()).break_value().map_or(Ok(()), Err)?;
    order::rename_outputs(query);
    Ok(())
}

pub fn read_only() -> Error {
    error!(ReadOnly, "Lakeflight is read-only; write to the lake with DuckDB")
}

pub fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, format: None }
}

#[derive(Default)]
struct Normalizer {
    marks: Marks,
}

fn refuse<const N: usize>(clauses: [(&str, bool); N]) -> ControlFlow<Error> {
    match clauses.into_iter().find(|&(_, is_present)| is_present) {
        Some((name, _)) => ControlFlow::Break(error!(Unsupported, "{name} is not supported")),
        None => ControlFlow::Continue(()),
    }
}

/// The planner treats these as semi and anti joins, which do not count.
fn counts_duplicates(body: &SetExpr) -> bool {
    let SetExpr::SetOperation { left, op, set_quantifier, right } = body else { return false };
    (*op != SetOperator::Union && *set_quantifier == SetQuantifier::All)
        || counts_duplicates(left)
        || counts_duplicates(right)
}

/// The planner takes a shared column from the left side, also where only the right has a row.
fn check_joins(from: &TableWithJoins) -> ControlFlow<Error> {
    for join in &from.joins {
        if let JoinOperator::Right(how)
        | JoinOperator::RightOuter(how)
        | JoinOperator::FullOuter(how) = &join.join_operator
            && matches!(how, JoinConstraint::Using(_) | JoinConstraint::Natural)
        {
            return ControlFlow::Break(error!(
                Unsupported,
                "a RIGHT or FULL join with USING or NATURAL is not supported; write ON"
            ));
        }
    }
    ControlFlow::Continue(())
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

    /// Every name is planned in lower case; `Labels` gives the result its spelling back.
    fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
        if ident.quote_style != Some('\'') {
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
            ("EXCEPT ALL or INTERSECT ALL", counts_duplicates(&query.body)),
        ])?;
        meanings::draw_once(query);
        order::move_into_brackets(query);
        if let Some((select, keys)) = order::sorted_select(query) {
            repeats::check(select, keys.iter().map(|key| &key.expr))?;
        }
        order::use_outputs(query);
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
        self.marks.put_in_order(query)?;
        let SetExpr::Values(values) = query.body.as_mut() else { return ControlFlow::Continue(()) };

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
        select.from.iter().try_for_each(check_joins)?;
        repeats::check_clauses(select)?;
        labels::rename_repeats(&mut select.projection);
        refuse([
            ("PREWHERE", select.prewhere.is_some()),
            ("CONNECT BY", !select.connect_by.is_empty()),
            ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
            ("EXCLUDE without *", select.exclude.is_some()),
            ("SELECT AS VALUE", select.value_table_mode.is_some()),
        ])
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        wildcards::resolve(select)?;
        having::expand_outputs(select);
        self.marks.put_in_select(select)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table {
                with_hints,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
                ..
            } => refuse([
                ("a table hint", !with_hints.is_empty() || !index_hints.is_empty()),
                ("WITH ORDINALITY", *with_ordinality),
                ("PARTITION", !partitions.is_empty()),
                ("a path after a table", json_path.is_some()),
                ("TABLESAMPLE", sample.is_some()),
            ]),
            TableFactor::NestedJoin { table_with_joins, .. } => check_joins(table_with_joins),
            TableFactor::Derived { sample, .. } => refuse([("TABLESAMPLE", sample.is_some())]),
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        meanings::mend(expr);
        escapes::translate(expr).map_or_else(ControlFlow::Break, ControlFlow::Continue)?;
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
            Expr::BinaryOp { op: BinaryOperator::BitwiseXor, .. } => {
                ControlFlow::Break(error!(Unsupported, "^ is not supported; write power(a, b)"))
            }
            Expr::Cast { data_type: DataType::Uuid, expr: text, .. } => {
                **text =
                    super::duckdb_view::call("lower", vec![cast(*text.clone(), DataType::Text)]);
                ControlFlow::Continue(())
            }
            Expr::Function(call) => {
                refuse([("a second argument list", call.parameters != FunctionArguments::None)])
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
