//! Refuses a query that would take the planner too deep, or that grows as it is planned.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, ObjectName, Query, Select, SetExpr, TableFactor, Visit, Visitor,
};

use crate::error::{Error, Result, error};

pub const MAX_DEPTH: usize = 1000;
pub const MAX_JOINED: usize = 100;
/// Both count a `WITH` query once for each use of it, and not where it is defined.
const MAX_SELECTS: usize = 1000;
pub const MAX_EXPRESSIONS: usize = 1_000_000;

pub fn check_size(statement: &impl Visit) -> Result<()> {
    statement.visit(&mut Meter::default()).break_value().map_or(Ok(()), Err)
}

#[derive(Clone, Copy, Default)]
struct Size {
    selects: usize,
    expressions: usize,
}

#[derive(Default)]
struct Meter {
    total: Size,
    /// In the text, which has the `WITH` queries that nothing uses too.
    written_selects: usize,
    /// For each open expression, how many copies of its operands the planner will make.
    copies: Vec<usize>,
    /// The total as each open query began.
    open_queries: Vec<Size>,
    with_names: HashMap<*const Query, String>,
    with_sizes: HashMap<String, Size>,
}

impl Meter {
    fn add(&mut self, size: Size) -> ControlFlow<Error> {
        let copies = self.copies.last().copied().unwrap_or(1);
        self.total.selects += size.selects;
        self.total.expressions += size.expressions * copies;
        if self.total.selects.max(self.written_selects) > MAX_SELECTS
            || self.total.expressions > MAX_EXPRESSIONS
        {
            return ControlFlow::Break(error!(
                Invalid,
                "the SQL is too large: written out in full, it has over {MAX_SELECTS} SELECTs or \
                 {MAX_EXPRESSIONS} expressions, with those in nested subqueries counted many times"
            ));
        }
        ControlFlow::Continue(())
    }
}

impl Visitor for Meter {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = named.alias.name.value.to_ascii_lowercase();
            self.with_names.insert(std::ptr::from_ref(&*named.query), name);
        }
        self.open_queries.push(self.total);
        let bodies = std::iter::successors(Some(&*query.body), |body| match body {
            SetExpr::SetOperation { left, .. } => Some(left),
            _ => None,
        });
        // A chain of VALUES has no SELECT to count.
        if bodies.count() > MAX_SELECTS {
            return self.add(Size { selects: MAX_SELECTS + 1, expressions: 0 });
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let before = self.open_queries.pop().unwrap_or_default();
        if let Some(name) = self.with_names.remove(&std::ptr::from_ref(query)) {
            let known = self.with_sizes.entry(name).or_default();
            known.selects = known.selects.max(self.total.selects - before.selects);
            known.expressions = known.expressions.max(self.total.expressions - before.expressions);
            self.total = before;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        if select.from.iter().map(|from| 1 + from.joins.len()).sum::<usize>() > MAX_JOINED {
            let error = error!(Invalid, "the SQL is too large: it joins over {MAX_JOINED} tables");
            return ControlFlow::Break(error);
        }
        self.written_selects += 1;
        self.add(Size { selects: 1, expressions: 0 })
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        let nested = match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => table_with_joins.joins.len(),
            _ => 0,
        };
        self.add(Size { selects: nested * (MAX_SELECTS / MAX_JOINED), expressions: 1 })
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<Error> {
        let name = name.0.last().and_then(|part| part.as_ident());
        let size = name.and_then(|name| self.with_sizes.get(&name.value.to_ascii_lowercase()));
        self.add(size.copied().unwrap_or_default())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        if self.copies.len() == MAX_DEPTH {
            return ControlFlow::Break(error!(
                Invalid,
                "the SQL is nested too deeply: an expression has over {MAX_DEPTH} levels; IN can \
                 replace a long chain of OR"
            ));
        }
        self.add(Size { selects: 0, expressions: 1 })?;
        let repeats = match expr {
            Expr::Between { .. } => 2,
            // The planner's checks visit a subquery again for each one around it.
            Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. } => 3,
            Expr::InList { list, .. } if list.len() <= 3 => list.len().max(1),
            Expr::Function(function) => {
                let name = function.name.to_string().to_ascii_lowercase();
                1 + usize::from(matches!(name.as_str(), "coalesce" | "ifnull" | "nvl"))
            }
            _ => 1,
        };
        self.copies.push(self.copies.last().unwrap_or(&1) * repeats);
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Error> {
        self.copies.pop();
        ControlFlow::Continue(())
    }
}
