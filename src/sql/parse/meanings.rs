//! Rewrites the forms to which DataFusion's planner would quietly give another meaning.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, SetExpr, UnaryOperator, Value};

pub fn mend(expr: &mut Expr) {
    let take = |operand: &mut Expr| Box::new(std::mem::replace(operand, Expr::value(Value::Null)));
    match expr {
        // The planner would put the sign in the text, so `- INTERVAL '1 day 1 hour'` keeps its hour.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand }
            if matches!(**operand, Expr::Interval(_)) =>
        {
            **operand = Expr::Nested(take(operand));
        }
        // `2 = ANY([1, NULL])` is NULL. The planner makes it false, but has `ALL` right.
        Expr::AnyOp { left, compare_op, right, .. } if may_hold_null(right) => {
            if let Some(compare_op) = negated(compare_op) {
                let all = Expr::AllOp { left: take(left), compare_op, right: take(right) };
                *expr =
                    Expr::UnaryOp { op: UnaryOperator::Not, expr: Expr::Nested(all.into()).into() };
            }
        }
        _ => {}
    }
}

/// `(SELECT ...) ORDER BY ...` sees the columns of `FROM`, as it would without the brackets. An inner
/// `LIMIT` with no order of its own may keep any rows, and so keeps the first in this order.
pub fn sort_within_brackets(query: &mut Query) {
    if let SetExpr::Query(inner) = query.body.as_mut()
        && query.order_by.is_some()
        && inner.order_by.is_none()
    {
        inner.order_by = query.order_by.take();
        if inner.limit_clause.is_none() && inner.fetch.is_none() {
            (inner.limit_clause, inner.fetch) = (query.limit_clause.take(), query.fetch.take());
        }
    }
}

/// False for a subquery, which is planned another way.
fn may_hold_null(list: &Expr) -> bool {
    let is_present = |item: &Expr| matches!(item, Expr::Value(literal) if !matches!(literal.value, Value::Null | Value::Placeholder(_)));
    match list {
        Expr::Subquery(_) => false,
        Expr::Nested(inner) => may_hold_null(inner),
        Expr::Array(items) => !items.elem.iter().all(is_present),
        _ => true,
    }
}

fn negated(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(Eq, NotEq), (NotEq, Eq), (Lt, GtEq), (GtEq, Lt), (Gt, LtEq), (LtEq, Gt)];
    pairs.into_iter().find(|(own, _)| own == comparison).map(|(_, opposite)| opposite)
}
