//! Gives the bare name of a `USING` column its table. In `WHERE` DataFusion calls such a name
//! ambiguous, and in a subquery it looks for it in the outer query.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, Select, SelectItem, VisitMut, VisitorMut,
};

use super::wildcards::name_of;

/// Names must be in lower case already. `sees_outer` is whether a query around it lends it columns.
/// Only the first join's columns are certain to be in a table that the text names.
pub fn qualify_shared(select: &mut Select, sees_outer: bool) {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    let [from] = select.from.as_slice() else { return };
    let (Some(left), Some(first)) = (name_of(&from.relation), from.joins.first()) else { return };
    let (Join(how) | Inner(how) | Left(how) | LeftOuter(how)) = &first.join_operator else {
        return;
    };
    let JoinConstraint::Using(names) = how else { return };
    let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
    let tables = names.map(|name| (name.value.clone(), left.clone())).collect();
    let mut qualifier = Qualifier { tables, depth: 0 };
    let _ = select.selection.visit(&mut qualifier);
    if sees_outer {
        let _ = select.projection.visit(&mut qualifier);
        // In the other clauses, a name can mean an output.
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                qualifier.tables.remove(&alias.value);
            }
        }
        let _ = select.visit(&mut qualifier);
    }
}

struct Qualifier {
    tables: HashMap<String, Ident>,
    /// Of the queries inside, whose names are their own.
    depth: usize,
}

impl VisitorMut for Qualifier {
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
        if let Expr::Identifier(name) = expr
            && let Some(table) = self.tables.get(&name.value).filter(|_| self.depth == 0)
        {
            *expr = Expr::CompoundIdentifier(vec![table.clone(), name.clone()]);
        }
        ControlFlow::Continue(())
    }
}
