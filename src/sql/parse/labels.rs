//! Keeps what a result's columns will be called, before the query is rewritten.
//!
//! An output with no alias gets its own text as one. That, and every name that can become a label,
//! is marked so that it keeps its case when other names are folded.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, TableAlias, TableFactor, VisitMut, VisitorMut,
};

/// The quote of a name that is not folded. An alias that users write as a string has it already.
pub const KEEPS_CASE: char = '\'';

pub fn keep_labels(query: &mut Query) {
    let _ = query.visit(&mut Labeller);
}

struct Labeller;

impl VisitorMut for Labeller {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let named = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
        named.for_each(|named| keep_column_list(&mut named.alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { alias, .. } => keep_case(alias),
                SelectItem::UnnamedExpr(expr) => match last_name(expr) {
                    Some(name) => keep_case(name),
                    None => {
                        let alias = Ident::with_quote(KEEPS_CASE, expr.to_string());
                        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
                    }
                },
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    let replaced = options.opt_replace.iter_mut().flat_map(|all| &mut all.items);
                    replaced.for_each(|own| keep_case(&mut own.column_name));
                }
                SelectItem::ExprWithAliases { .. } => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        use TableFactor::{Derived, NestedJoin, Table, UNNEST};
        if let Table { alias, .. }
        | Derived { alias, .. }
        | NestedJoin { alias, .. }
        | UNNEST { alias, .. } = factor
        {
            alias.iter_mut().for_each(keep_column_list);
        }
        ControlFlow::Continue(())
    }
}

fn last_name(expr: &mut Expr) -> Option<&mut Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last_mut(),
        Expr::Nested(inner) => last_name(inner),
        _ => None,
    }
}

fn keep_column_list(alias: &mut TableAlias) {
    alias.columns.iter_mut().for_each(|column| keep_case(&mut column.name));
}

fn keep_case(name: &mut Ident) {
    name.quote_style = Some(KEEPS_CASE);
}
