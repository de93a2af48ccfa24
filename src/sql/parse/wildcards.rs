//! Makes `*` and `t.*` stand for the right columns.
//!
//! Of the two columns of a `USING` join, DataFusion's `*` keeps that of the table whose name sorts
//! first, even the NULLs of a left join. And its `t.*` finds a table only by alias or full name.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem,
    SelectItemQualifiedWildcardKind as Qualifier, TableAlias, TableFactor, TableWithJoins,
    WildcardAdditionalOptions as Options,
};

use crate::error::{Error, error};

/// Names must be in lower case already.
pub fn resolve(select: &mut Select) -> ControlFlow<Error> {
    let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
    if select.projection.iter().any(is_star) && select.from.iter().any(shares_columns) {
        let Some(items) = by_table(select) else {
            return ControlFlow::Break(error!(
                Unsupported,
                "* is not supported over this join with USING or NATURAL; name the columns"
            ));
        };
        select.projection = items;
    }
    for item in &mut select.projection {
        if let SelectItem::QualifiedWildcard(Qualifier::ObjectName(wanted), _) = item {
            give_alias(&mut select.from, wanted);
        }
    }
    ControlFlow::Continue(())
}

pub fn name_of(factor: &TableFactor) -> Option<&Ident> {
    match factor {
        TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } => Some(&alias.name),
        TableFactor::Table { name, args: None, .. } => name.0.last()?.as_ident(),
        _ => None,
    }
}

/// `None` for a join that drops a side's columns, or is of a rare kind.
pub fn constraint(join: &JoinOperator) -> Option<&JoinConstraint> {
    use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match join {
        Join(how) | Inner(how) | Left(how) | LeftOuter(how) => Some(how),
        Right(how) | RightOuter(how) | FullOuter(how) | CrossJoin(how) => Some(how),
        _ => None,
    }
}

pub fn shares_columns(from: &TableWithJoins) -> bool {
    let is_nested = |factor: &TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if shares_columns(table_with_joins));
    is_nested(&from.relation)
        || from.joins.iter().any(|join| {
            let how = constraint(&join.join_operator);
            matches!(how, Some(JoinConstraint::Using(_) | JoinConstraint::Natural))
                || is_nested(&join.relation)
        })
}

/// The select list with each `*` as `a.*, b.* EXCLUDE (shared)`, if the text tells enough.
fn by_table(select: &mut Select) -> Option<Vec<SelectItem>> {
    name_subqueries(&mut select.from);
    let (mut names, mut stars) = (Vec::new(), Vec::new());
    for from in &select.from {
        let mut factors = vec![(&from.relation, None)];
        for join in &from.joins {
            let shared = match constraint(&join.join_operator)? {
                JoinConstraint::Natural => return None,
                JoinConstraint::Using(names) => Some(ExcludeSelectItem::Multiple(names.clone())),
                _ => None,
            };
            factors.push((&join.relation, shared));
        }
        for (factor, opt_exclude) in factors {
            if matches!(factor, TableFactor::NestedJoin { .. }) {
                return None;
            }
            let name = name_of(factor).filter(|name| !names.contains(&name.value))?;
            names.push(name.value.clone());
            let options = Options { opt_exclude, ..Options::default() };
            let qualifier = Qualifier::ObjectName(vec![name.clone()].into());
            stars.push(SelectItem::QualifiedWildcard(qualifier, options));
        }
    }
    let items = select.projection.iter().map(|item| match item {
        SelectItem::Wildcard(options) => (*options == Options::default()).then(|| stars.clone()),
        other => Some(vec![other.clone()]),
    });
    Some(items.collect::<Option<Vec<_>>>()?.concat())
}

pub fn name_subqueries(from: &mut [TableWithJoins]) {
    for (position, factor) in factors(from).into_iter().enumerate() {
        if let TableFactor::Derived { alias: unnamed @ None, .. } = factor {
            // Users' names are planned in lower case, so this is none of theirs.
            *unnamed = Some(alias(Ident::new(format!("Unnamed{position}"))));
        }
    }
}

/// Calls the table that `wanted` means by its last name, unless another has that name too.
fn give_alias(from: &mut [TableWithJoins], wanted: &mut ObjectName) {
    let Some(last) = wanted.0.last().and_then(|part| part.as_ident()).cloned() else { return };
    let mut factors = factors(from);
    factors.retain(|factor| name_of(factor).is_some_and(|name| name.value == last.value));
    if let [TableFactor::Table { name, alias: own, .. }] = factors.as_mut_slice() {
        let mut parts = name.0.iter().rev().zip(wanted.0.iter().rev()).skip(1);
        if parts.all(|(a, b)| a.as_ident().map(|a| &a.value) == b.as_ident().map(|b| &b.value)) {
            own.get_or_insert_with(|| alias(last.clone()));
            *wanted = vec![last].into();
        }
    }
}

pub fn factors(from: &mut [TableWithJoins]) -> Vec<&mut TableFactor> {
    let own = from.iter_mut().flat_map(|from| {
        from.joins.iter_mut().map(|join| &mut join.relation).chain([&mut from.relation])
    });
    own.flat_map(|factor| match factor {
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            factors(std::slice::from_mut(table_with_joins.as_mut()))
        }
        other => vec![other],
    })
    .collect()
}

fn alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}
