//! `PIVOT` and `UNPIVOT`, as the queries that they stand for. With `t(id, k, v)`:
//!
//! ```sql
//! PIVOT t ON k IN ('a') USING sum(v)
//! SELECT id, sum(v) FILTER (WHERE k IS NOT DISTINCT FROM 'a') AS a FROM t GROUP BY id
//!
//! UNPIVOT t ON k, v
//! SELECT * FROM (SELECT id, unnest(['k', 'v']) AS name, unnest([k, v]) AS value FROM t) WHERE value IS NOT NULL
//! ```

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Ident, Select, SelectItem, SetExpr, TableWithJoins, Value,
    visit_expressions, visit_expressions_mut,
};

use super::scope::Scope;
use super::syntax::{arguments, bare_name, call, derived, name_of, select, take, text, text_of};
use super::{columns_call, from};
use crate::error::{Result, bail};
use crate::sql::parse::nodes::PIVOT;
use crate::types::Zone;
use crate::types::value::print;

/// Its source is resolved twice, so nested ones must count against the statement's size.
const COST: usize = 1000;

/// Rewrites a `SELECT` that has such a clause.
pub fn expand(scope: Scope, own: &mut Select) -> Result<()> {
    let Some(Expr::Function(mut clause)) = own.prewhere.take() else { return Ok(()) };
    scope.count_copies(COST)?;
    let source = from::resolve(scope, &mut own.from.clone())?;
    let labels: Vec<_> = source
        .iter()
        .flat_map(|all| all.list(&|_| true))
        .map(|own| own.column.label.clone())
        .collect();
    let is_pivot = clause.name.to_string() == PIVOT;
    match arguments(&mut clause).map(take).collect::<Vec<_>>().as_mut_slice() {
        [Expr::Tuple(columns), Expr::Tuple(totals)] if is_pivot => {
            pivot(scope, own, &labels, columns, totals)
        }
        [Expr::Tuple(written), name, value, keeps_nulls] => {
            let (level, mut columns) = (scope.level_of(source.as_ref()), Vec::new());
            for column in written {
                match columns_call::expand(scope.inside(&level), source.as_ref(), column)? {
                    Some(copies) => {
                        columns.extend(copies.into_iter().map(|own| (own.label(None), own.expr)))
                    }
                    None => columns.push(unpivoted(take(column), &labels)?),
                }
            }
            let names = [name, value].map(|own| text_of(own).unwrap_or_default().to_owned());
            unpivot(
                own,
                &labels,
                columns,
                names,
                *keeps_nulls == Expr::value(Value::Boolean(true)),
            );
            Ok(())
        }
        _ => bail!(Invalid, "{} is not a clause", clause.name),
    }
}

fn aliased(expr: Expr, label: &str) -> SelectItem {
    SelectItem::ExprWithAlias { expr, alias: Ident::new(label) }
}

fn without_alias(expr: &Expr) -> (Expr, Option<String>) {
    match expr {
        Expr::Named { expr, name } => (*expr.clone(), Some(name.value.clone())),
        other => (other.clone(), None),
    }
}

/// The columns that none of `users` names.
fn unused<'a>(labels: &[String], users: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
    let mut used = HashSet::new();
    for user in users {
        let _ = visit_expressions(user, |part| {
            match part {
                Expr::Identifier(name) => used.extend([name.value.to_ascii_lowercase()]),
                Expr::CompoundIdentifier(path) => {
                    used.extend(path.iter().map(|own| own.value.to_ascii_lowercase()))
                }
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
    labels
        .iter()
        .filter(|own| !used.contains(&own.to_ascii_lowercase()))
        .map(|own| Expr::Identifier(Ident::new(own)))
        .collect()
}

fn and(known: Option<Expr>, more: Expr) -> Expr {
    known.into_iter().fold(more, |right, left| Expr::BinaryOp {
        left: left.into(),
        op: BinaryOperator::And,
        right: right.into(),
    })
}

fn pivot(
    scope: Scope,
    own: &mut Select,
    labels: &[String],
    columns: &[Expr],
    totals: &mut Vec<Expr>,
) -> Result<()> {
    let keys = match &own.group_by {
        GroupByExpr::Expressions(keys, _) if !keys.is_empty() => keys.clone(),
        _ => unused(labels, columns.iter().chain(&*totals)),
    };
    if totals.is_empty() {
        totals.push(call("count", vec![text("")]));
    }
    // Each cell's label, and the test for its rows.
    let mut cells: Vec<(Vec<String>, Option<Expr>)> = vec![(Vec::new(), None)];
    for column in columns {
        let Expr::InList { expr: column, list: values, .. } = column else { continue };
        if values.is_empty() {
            bail!(Unsupported, "the values of this PIVOT cannot be found; list them after IN");
        }
        scope.count_copies(cells.len() * values.len() * totals.len() * COST / 100)?;
        let values =
            values.iter().map(|own| cell(scope, column, own)).collect::<Result<Vec<_>>>()?;
        let longer = |(names, test): &(Vec<String>, Option<Expr>)| {
            values
                .iter()
                .map(|(name, more)| {
                    (
                        [&names[..], std::slice::from_ref(name)].concat(),
                        Some(and(test.clone(), more.clone())),
                    )
                })
                .collect::<Vec<_>>()
        };
        cells = cells.iter().flat_map(longer).collect();
    }
    own.projection = keys.iter().cloned().map(SelectItem::UnnamedExpr).collect();
    for (names, test) in cells {
        for (mut total, alias) in totals.iter().map(without_alias) {
            let suffix =
                alias.or_else(|| (totals.len() > 1 || names.is_empty()).then(|| total.to_string()));
            let _ = visit_expressions_mut(&mut total, |part| {
                if let (Expr::Function(own), Some(test)) = (part, &test)
                    && scope.environment.is_aggregate(name_of(own))
                {
                    own.filter = Some(and(own.filter.take().map(|own| *own), test.clone()).into());
                }
                ControlFlow::<()>::Continue(())
            });
            own.projection.push(aliased(
                total,
                &names.iter().cloned().chain(suffix).collect::<Vec<_>>().join("_"),
            ));
        }
    }
    own.group_by = GroupByExpr::Expressions(keys, Vec::new());
    Ok(())
}

/// A value's label, and the test for it. A bare word is a text.
fn cell(scope: Scope, column: &Expr, written: &Expr) -> Result<(String, Expr)> {
    let (value, alias) = without_alias(written);
    let value = bare_name(&value).map_or(value.clone(), text);
    let label = match alias.or_else(|| text_of(&value).map(str::to_owned)) {
        Some(label) => label,
        None => scope
            .environment
            .evaluate(value.clone())
            .and_then(|(own, data_type)| print(&own, &data_type, Zone::UTC))?,
    };
    Ok((label, Expr::IsNotDistinctFrom(column.clone().into(), value.into())))
}

/// A column's name as its table spells it, and its value.
fn unpivoted(written: Expr, labels: &[String]) -> Result<(String, Expr)> {
    let (value, alias) = without_alias(&written);
    let value = text_of(&value).map_or(value.clone(), |name| Expr::Identifier(Ident::new(name)));
    let kept = unused(labels, [&value]);
    let used: Vec<_> = labels
        .iter()
        .filter(|label| !kept.iter().any(|own| bare_name(own) == Some(label)))
        .collect();
    match (alias, used.as_slice()) {
        (Some(alias), [_]) => Ok((alias, value)),
        (None, [only]) => Ok(((*only).clone(), value)),
        _ => bail!(Invalid, "{written} must name one column of the table that is unpivoted"),
    }
}

fn unpivot(
    own: &mut Select,
    labels: &[String],
    columns: Vec<(String, Expr)>,
    [name, value]: [String; 2],
    keeps_nulls: bool,
) {
    let (names, values): (Vec<_>, Vec<_>) =
        columns.into_iter().map(|(label, expr)| (text(&label), expr)).unzip();
    let kept = unused(labels, &values).into_iter().map(SelectItem::UnnamedExpr);
    let each =
        |all: Vec<Expr>, label: &str| aliased(call("unnest", vec![call("list_value", all)]), label);
    let rows: SetExpr = select(
        kept.chain([each(names, &name), each(values, &value)]).collect(),
        std::mem::take(&mut own.from),
    );
    own.from = vec![TableWithJoins { relation: derived(rows, None), joins: Vec::new() }];
    own.selection =
        (!keeps_nulls).then(|| Expr::IsNotNull(Expr::Identifier(Ident::new(value)).into()));
}
