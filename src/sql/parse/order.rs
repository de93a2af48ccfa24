//! Lets a query sort by a column whose name an output has taken, as in `round(n) AS n`. DataFusion
//! cannot keep both in one row.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, OrderBy, OrderByExpr, OrderByKind, Query, Select, SelectItem, SetExpr,
};

use super::expressions::{column_name, column_names, columns, has_subquery, mentions};
use super::labels::apart;
use super::wildcards::{factors, name_of};

/// `None` unless the query is one `SELECT` with keys to sort by.
pub fn sorted_select(query: &mut Query) -> Option<(&mut Select, &mut [OrderByExpr])> {
    match (query.body.as_mut(), &mut query.order_by) {
        (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) => {
            Some((select, keys))
        }
        _ => None,
    }
}

/// `(SELECT ...) ORDER BY ...` sees the columns of `FROM`, as it would without the brackets.
pub fn move_into_brackets(query: &mut Query) {
    if let SetExpr::Query(inner) = query.body.as_mut()
        && query.order_by.is_some()
        && inner.order_by.is_none()
        && inner.limit_clause.is_none()
        && inner.fetch.is_none()
        && inner.pipe_operators.is_empty()
    {
        inner.order_by = query.order_by.take();
        (inner.limit_clause, inner.fetch) = (query.limit_clause.take(), query.fetch.take());
    }
}

/// A key that repeats such an output's expression needs only the output.
pub fn use_outputs(query: &mut Query) {
    let Some((select, keys)) = sorted_select(query) else { return };
    let (mut taken, mut outputs) = (HashSet::new(), HashMap::new());
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { expr, alias } => {
                let is_first = taken.insert(alias.value.to_ascii_lowercase());
                if is_first && mentions(expr, &alias.value) {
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
    if let (SetExpr::Query(inner), None) = (query.body.as_mut(), &query.order_by) {
        return rename_outputs(inner);
    }
    let Some((select, keys)) = sorted_select(query) else { return };
    let computed = keys.iter().map(|key| &key.expr).filter(|key| bare_name(key).is_none());
    let sorted_by: HashSet<_> = computed.flat_map(column_names).collect();
    if sorted_by.is_empty() {
        return;
    }
    let (certain, mut renamed) = (certain_columns(select, keys), HashMap::new());
    for (position, item) in select.projection.iter_mut().enumerate() {
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && column_name(expr) != Some(&alias.value)
            && sorted_by.contains(&alias.value)
            && certain.contains(&alias.value)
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

/// The names that the text shows to be columns of `FROM`.
fn certain_columns(select: &mut Select, keys: &[OrderByExpr]) -> HashSet<String> {
    let tables = factors(&mut select.from).into_iter().filter_map(|factor| name_of(factor));
    let tables: HashSet<_> = tables.map(|name| name.value.clone()).collect();
    let outputs = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) => {
            Some((expr, true))
        }
        _ => None,
    });
    let mut certain = HashSet::new();
    for (expr, is_output) in outputs.chain(keys.iter().map(|key| (&key.expr, false))) {
        if has_subquery(expr) {
            continue;
        }
        certain.extend(columns(expr).into_iter().filter_map(|column| match column {
            Expr::Identifier(name) if is_output => Some(name.value),
            Expr::CompoundIdentifier(parts) => match parts.as_slice() {
                [.., table, name] if tables.contains(&table.value) => Some(name.value.clone()),
                _ => None,
            },
            _ => None,
        }));
    }
    certain
}

/// A key that is only a name means an output first.
pub fn bare_name(key: &Expr) -> Option<&str> {
    match key {
        Expr::Identifier(name) => Some(&name.value),
        Expr::Nested(inner) => bare_name(inner),
        _ => None,
    }
}
