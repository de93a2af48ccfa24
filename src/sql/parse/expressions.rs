//! What the text of an expression shows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, visit_expressions};

pub fn any_part(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let found = visit_expressions(expr, |part| match test(part) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    found.is_break()
}

pub fn has_subquery(expr: &Expr) -> bool {
    any_part(expr, |part| {
        matches!(part, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })
    })
}

pub fn mentions(expr: &Expr, name: &str) -> bool {
    any_part(expr, |part| column_name(part).is_some_and(|own| own.eq_ignore_ascii_case(name)))
}

pub fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.as_str()),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// Every column that it names, also in subqueries.
pub fn columns(expr: &Expr) -> Vec<Expr> {
    let mut found = Vec::new();
    let _ = visit_expressions(expr, |part| {
        if matches!(part, Expr::Identifier(_) | Expr::CompoundIdentifier(_)) {
            found.push(part.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    found
}

/// In lower case.
pub fn column_names(expr: &Expr) -> Vec<String> {
    columns(expr).iter().filter_map(column_name).map(str::to_ascii_lowercase).collect()
}
