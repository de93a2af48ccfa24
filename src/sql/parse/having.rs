//! Lets `HAVING n > 1` mean the output of `sum(n) AS n`, where the column `n` is not grouped by.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArguments, Query, Select, SelectItem, VisitMut, VisitorMut,
};

use super::expressions::{any_part, column_name, has_subquery};

/// Names must be in lower case already.
pub fn expand_outputs(select: &mut Select) {
    let Some(having) = &mut select.having else { return };
    // Outside calls, a column can only stand in a key or in an output made of keys.
    let mut grouped = HashSet::new();
    let mut note = |expr: &mut Expr| grouped.extend(column_name(expr).map(str::to_owned));
    outside_calls(&mut select.group_by, &mut note);
    outside_calls(&mut select.projection, &mut note);

    let mut outputs = HashMap::new();
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { expr, alias }
                if !grouped.contains(&alias.value) && can_repeat(expr) =>
            {
                outputs.insert(alias.value.as_str(), expr);
            }
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) => return,
            _ => {}
        }
    }
    outside_calls(having, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(&output) = outputs.get(name.value.as_str())
        {
            *expr = output.clone();
        }
    });
}

/// Not so `random()`, or any other call without arguments. DataFusion finds those outputs itself.
fn can_repeat(output: &Expr) -> bool {
    let has_none = |arguments: &FunctionArguments| match arguments {
        FunctionArguments::List(list) => list.args.is_empty(),
        _ => false,
    };
    !has_subquery(output)
        && !any_part(output, |part| matches!(part, Expr::Function(call) if has_none(&call.args)))
}

/// Acts on the expressions that are certain not to be in an aggregate or in another query.
fn outside_calls(node: &mut impl VisitMut, act: impl FnMut(&mut Expr)) {
    let _ = node.visit(&mut OutsideCalls { act, depth: 0 });
}

struct OutsideCalls<F> {
    act: F,
    depth: usize,
}

fn encloses(expr: &Expr) -> usize {
    usize::from(matches!(expr, Expr::Function(_) | Expr::CompoundFieldAccess { .. }))
}

impl<F: FnMut(&mut Expr)> VisitorMut for OutsideCalls<F> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.depth += encloses(expr);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.depth -= encloses(expr);
        if self.depth == 0 {
            (self.act)(expr);
        }
        ControlFlow::Continue(())
    }
}
