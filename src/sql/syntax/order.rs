//! Lets a query sort by a column whose name an output has taken, as in `round(n) AS n`. DataFusion
//! cannot keep both in one row.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr,
};

use super::expressions::{column_name, columns, has_subquery, mentions};
use super::labels::apart;

/// `None` unless the query is one `SELECT` with keys to sort by.
pub fn sorted_select(query: &mut Query) -> Option<(&mut Select, &mut [OrderByExpr])> {
    match (query.body.as_mut(), &mut query.order_by) {
        (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) => {
            Some((select, keys))
        }
        _ => None,
    }
}

/// A key that repeats such an output's expression needs only the output.
pub fn use_outputs(query: &mut Query) {
    let Some((select, keys)) = sorted_select(query) else { return };
    let (mut taken, mut outputs) = (HashSet::new(), HashMap::new());
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                if taken.insert(alias.value.to_ascii_lowercase()) && mentions(expr, &alias.value) {
                    outputs.insert(expr, alias);
                }
            }
            SelectItem::UnnamedExpr(expr) => {
                taken.extend(column_name(expr).map(str::to_ascii_lowercase))
            }
            _ => {}
        }
    }
    for key in keys.iter_mut().filter(|key| bare_name(&key.expr).is_none()) {
        if let Some(&alias) = outputs.get(&key.expr) {
            key.expr = Expr::Identifier(alias.clone());
        }
    }
}

/// Plans such an output under another name. Only the outermost query has labels to undo that.
pub fn rename_outputs(query: &mut Query) {
    let Some((select, keys)) = sorted_select(query) else { return };
    let computed = keys.iter().map(|key| &key.expr).filter(|key| bare_name(key).is_none());
    let sorted_by: HashSet<_> = computed.flat_map(columns).collect();
    let mut renamed = HashMap::new();
    for (position, item) in select.projection.iter_mut().enumerate() {
        let SelectItem::ExprWithAlias { expr, alias } = item else { continue };
        let is_needed =
            |own: &Expr| column_name(own) == Some(&alias.value) && sorted_by.contains(own);
        if column_name(expr).is_none() && !has_subquery(expr) && columns(expr).iter().any(is_needed)
        {
            let name = std::mem::replace(alias, apart(&alias.value, position)).value;
            renamed.insert(name, alias.clone());
        }
    }
    let distinct_on = match &mut select.distinct {
        Some(Distinct::On(keys)) => keys.as_mut_slice(),
        _ => &mut [],
    };
    for key in keys.iter_mut().map(|key| &mut key.expr).chain(distinct_on) {
        if let Some(alias) = bare_name(key).and_then(|name| renamed.get(name)) {
            *key = Expr::Identifier(alias.clone());
        }
    }
}

/// A key that is only a name means an output first.
pub fn bare_name(key: &Expr) -> Option<&str> {
    match key {
        Expr::Identifier(name) => Some(&name.value),
        Expr::Nested(inner) => bare_name(inner),
        _ => None,
    }
}
