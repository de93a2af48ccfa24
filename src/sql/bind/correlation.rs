//! Refuses a name that is ambiguous in a subquery. DataFusion would go on to the outer query, and
//! take a column of that name from there without a word.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, Select, TableFactor, Visit, Visitor};

use crate::error::{Result, error};
use crate::sql::parse::column_first::joined_tables;

/// The names that stand without a table in subqueries that join. A plan no longer shows which did.
#[derive(Default)]
pub struct BareNames {
    names: HashSet<String>,
    /// How many expressions and lateral joins are open.
    open_scopes: usize,
    /// For each open `SELECT`, whether its names count.
    selects: Vec<bool>,
    /// Whether the next name is a `USING` column, which is resolved by its mark.
    is_shared: bool,
}

impl BareNames {
    pub fn of(statement: &ast::Statement) -> Self {
        let mut found = Self::default();
        let _ = statement.visit(&mut found);
        found
    }

    pub fn check(&self, plan: &LogicalPlan) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        plan.apply_with_subqueries(|node| {
            let LogicalPlan::Subquery(inner) = node else { return Ok(TreeNodeRecursion::Continue) };
            for outer in &inner.outer_ref_columns {
                let Expr::OuterReferenceColumn(_, column) = outer else { continue };
                let name = &column.name;
                let has_several = |step: &LogicalPlan| {
                    Ok(step.schema().fields_with_unqualified_name(name).len() > 1)
                };
                if self.names.contains(name) && inner.subquery.exists(has_several)? {
                    let message = "is in several tables of a subquery; write its table's name";
                    return Err(error!(Invalid, "{name} {message} before it").into());
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }
}

fn is_lateral(factor: &TableFactor) -> bool {
    matches!(factor, TableFactor::Derived { lateral: true, .. })
}

impl Visitor for BareNames {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let joins = select.from.len() > 1
            || select.from.iter().any(|from| {
                !from.joins.is_empty() || matches!(from.relation, TableFactor::NestedJoin { .. })
            });
        self.selects.push(joins && self.open_scopes > 0);
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &Select) -> ControlFlow<Infallible> {
        self.selects.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        self.open_scopes += usize::from(is_lateral(factor));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        self.open_scopes -= usize::from(is_lateral(factor));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<Infallible> {
        self.open_scopes += 1;
        if let (ast::Expr::Identifier(name), Some(true)) = (expr, self.selects.last())
            && !self.is_shared
        {
            self.names.insert(name.value.clone());
        }
        self.is_shared = matches!(expr, ast::Expr::BinaryOp { op, .. }
            if joined_tables(op).is_some_and(|tables| !tables.is_empty()));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &ast::Expr) -> ControlFlow<Infallible> {
        self.open_scopes -= 1;
        ControlFlow::Continue(())
    }
}
