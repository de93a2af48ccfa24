//! Refuses a name that two different outputs have, where a clause uses it. DuckDB would take the last
//! and DataFusion the first.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Distinct, Expr, Select, SelectItem, visit_expressions};

use super::expressions::column_name;
use crate::error::{Error, error};

pub fn check_clauses(select: &Select) -> ControlFlow<Error> {
    let keys = match &select.distinct {
        Some(Distinct::On(keys)) => keys.as_slice(),
        _ => &[],
    };
    check(select, keys.iter().chain(&select.having).chain(&select.qualify))
}

pub fn check<'a>(select: &Select, uses: impl Iterator<Item = &'a Expr>) -> ControlFlow<Error> {
    let mut uses = uses.peekable();
    if uses.peek().is_none() {
        return ControlFlow::Continue(());
    }
    let (mut firsts, mut repeated) = (HashMap::new(), HashSet::new());
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                let name = alias.value.to_ascii_lowercase();
                if *firsts.entry(name.clone()).or_insert(expr) != expr {
                    repeated.insert(name);
                }
            }
            SelectItem::UnnamedExpr(expr) => {
                if let Some(name) = column_name(expr) {
                    firsts.entry(name.to_ascii_lowercase()).or_insert(expr);
                }
            }
            _ => {}
        }
    }
    uses.try_for_each(|expr| {
        visit_expressions(expr, |part| match part {
            Expr::Identifier(name) if repeated.contains(&name.value.to_ascii_lowercase()) => {
                ControlFlow::Break(error!(
                    Invalid,
                    "{name} is ambiguous: two outputs have that name"
                ))
            }
            _ => ControlFlow::Continue(()),
        })
    })
}
