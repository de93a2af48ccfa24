//! Gives the bare name of a `USING` column its table, where DataFusion cannot find it.
//!
//! In `WHERE` the planner calls such a name ambiguous. In a subquery it goes on to the outer query,
//! and takes a column of that name from there without a word.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, Query, Select, TableFactor, TableWithJoins,
    VisitMut, VisitorMut,
};

use crate::error::{Error, error};

/// Names must be in lower case already. `sees_outer` is whether a query around it lends it columns.
pub fn qualify_shared(select: &mut Select, sees_outer: bool) -> ControlFlow<Error> {
    let mut shared = Shared { tables: HashMap::new(), sees_outer, depth: 0 };
    let is_alone = select.from.len() == 1;
    select.from.iter().try_for_each(|from| shared.learn(from, is_alone))?;
    match sees_outer {
        _ if shared.tables.is_empty() => ControlFlow::Continue(()),
        true => select.visit(&mut shared),
        false => select.selection.visit(&mut shared),
    }
}

struct Shared {
    /// For each shared column, the left table if that is certain to have it.
    tables: HashMap<String, Option<Ident>>,
    sees_outer: bool,
    /// Of the queries inside, whose names are their own.
    depth: usize,
}

impl Shared {
    fn learn(&mut self, from: &TableWithJoins, is_whole: bool) -> ControlFlow<Error> {
        use JoinOperator::{Inner, Join, Left, LeftOuter};
        for (position, join) in from.joins.iter().enumerate() {
            let (Join(how) | Inner(how) | Left(how) | LeftOuter(how)) = &join.join_operator else {
                continue;
            };
            let left = name_of(&from.relation).filter(|_| is_whole && position == 0);
            match how {
                JoinConstraint::Using(names) => {
                    for name in names.iter().filter_map(|name| name.0.last()?.as_ident()) {
                        self.tables.entry(name.value.clone()).or_insert(left.cloned());
                    }
                }
                JoinConstraint::Natural if self.sees_outer => {
                    let refusal = "a NATURAL join in a subquery is not supported; write ON";
                    return ControlFlow::Break(error!(Unsupported, "{refusal}"));
                }
                _ => {}
            }
        }
        for factor in from.joins.iter().map(|join| &join.relation).chain([&from.relation]) {
            if let TableFactor::NestedJoin { table_with_joins, .. } = factor {
                self.learn(table_with_joins, false)?;
            }
        }
        ControlFlow::Continue(())
    }
}

fn name_of(factor: &TableFactor) -> Option<&Ident> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. } => Some(&alias.name),
        TableFactor::Table { name, args: None, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

impl VisitorMut for Shared {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let Expr::Identifier(name) = expr else { return ControlFlow::Continue(()) };
        match self.tables.get(&name.value).filter(|_| self.depth == 0) {
            Some(Some(table)) => {
                *expr = Expr::CompoundIdentifier(vec![table.clone(), name.clone()])
            }
            Some(None) if self.sees_outer => {
                return ControlFlow::Break(error!(
                    Unsupported,
                    "in this subquery, write the USING column {name} after its table's name"
                ));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
