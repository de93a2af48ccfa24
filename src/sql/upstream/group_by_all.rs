//! `SELECT 'all', count(*) FROM t GROUP BY ALL` is a total, and so a row even if `t` is empty.
//! DataFusion would group by the constant, and give none.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Select, SelectItem, Statement, VisitMut, VisitorMut, visit_expressions,
};

pub fn drop_constant_keys(statement: &mut Statement, is_aggregate: impl Fn(&str) -> bool) {
    let _ = VisitMut::visit(statement, &mut ConstantKeys(is_aggregate));
}

struct ConstantKeys<F>(F);

impl<F: Fn(&str) -> bool> ConstantKeys<F> {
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

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        if matches!(&select.group_by, GroupByExpr::All(modifiers) if modifiers.is_empty()) {
            let totals: Option<Vec<_>> =
                select.projection.iter().map(|i| self.is_total(i)).collect();
            if totals.is_some_and(|totals| totals.contains(&true)) {
                select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
            }
        }
        ControlFlow::Continue(())
    }
}
