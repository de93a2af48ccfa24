//! `SELECT 'all', count(*) FROM t GROUP BY ALL` is a total, and so a row even if `t` is empty.
//! DataFusion would group by the constant, and give none.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, OrderByKind, Query, Select, SelectItem, Statement, VisitMut, VisitorMut,
    visit_expressions,
};

pub fn drop_constant_keys(statement: &mut Statement, is_aggregate: impl Fn(&str) -> bool) {
    let _ = VisitMut::visit(statement, &mut ConstantKeys(is_aggregate));
}

struct ConstantKeys<F>(F);

impl<F: Fn(&str) -> bool> ConstantKeys<F> {
    fn is_one_total(&self, select: &Select) -> bool {
        let totals = select.projection.iter().map(|item| self.is_total(item));
        matches!(&select.group_by, GroupByExpr::All(modifiers) if modifiers.is_empty())
            && totals.collect::<Option<Vec<_>>>().is_some_and(|totals| totals.contains(&true))
    }

    /// Whether the output has an aggregate function; `None` if it is a key that can vary.
    fn is_total(&self, item: &SelectItem) -> Option<bool> {
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item else {
            return None;
        };
        let (mut has_total, mut varies) = (false, false);
        visit_expressions(expr, |part| {
            match part {
                Expr::Function(call) if call.over.is_none() && self.0(&call.name.to_string()) => {
                    has_total = true;
                }
                Expr::Function(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                    varies = true
                }
                Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => {
                    return ControlFlow::Break(());
                }
                _ => {}
            }
            ControlFlow::Continue(())
        })
        .continue_value()?;
        (has_total || !varies).then_some(has_total)
    }
}

impl<F: Fn(&str) -> bool> VisitorMut for ConstantKeys<F> {
    type Break = Infallible;

    /// One row needs no order, and DataFusion cannot plan `ORDER BY ALL` on a total.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if query.body.as_select().is_some_and(|select| self.is_one_total(select)) {
            query.order_by.take_if(|order| matches!(order.kind, OrderByKind::All(_)));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        if self.is_one_total(select) {
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
        }
        ControlFlow::Continue(())
    }
}
