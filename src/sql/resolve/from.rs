//! `FROM`: names each table, and turns `USING` and `NATURAL` into `ON`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, JoinConstraint, JoinOperator, ObjectName, SelectItem, Spanned,
    TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, Values,
};

use super::planner_names::planner_name;
use super::scope::{Scope, TableColumns};
use super::sources::{
    Join, Key, MAX_PLANNED_BYTES, Meaning, OutputColumn, Source, Table, free_name, relabel,
};
use super::syntax::{arguments, at_place, derived, ident, select, table_alias, take};
use super::{expression, macros, query, uuids, variants};
use crate::error::{ErrorKind, Result, bail, error};
use crate::sql::parse::{call, name_parts};
use crate::sql::session::Dialect;
use crate::types::LakeType;

/// Under `duckdb`, the call around each computed item of `VALUES`. It tells the casts that were
/// written from those that DataFusion adds.
pub const AS_WRITTEN: &str = "AsWritten";

/// `None` if there is no `FROM`.
pub fn resolve(scope: Scope, from: &mut [TableWithJoins]) -> Result<Option<Source>> {
    let (outer_tables, mut so_far) = (scope.planned_tables(), None);
    for item in from {
        let earlier = scope.level_of(so_far.as_ref());
        let right = joined(scope.inside(&earlier), item, &outer_tables)?;
        so_far = Some(match so_far {
            Some(left) => Source::Join(Join { left, right, keys: HashMap::new() }.into()),
            None => right,
        });
    }
    Ok(so_far)
}

pub fn values(scope: Scope, values: &mut Values) -> Result<Vec<OutputColumn>> {
    let mut types: Vec<LakeType> = Vec::new();
    for row in &mut values.rows {
        for (position, value) in row.iter_mut().enumerate() {
            let own = expression::resolve(scope, value)?;
            if scope.environment.dialect() == Dialect::DuckDb && !matches!(value, Expr::Value(_)) {
                *value = call(AS_WRITTEN, vec![take(value)]);
            }
            match types.get_mut(position) {
                Some(known) => *known = LakeType::common([known.clone(), own]),
                None => types.push(own),
            }
        }
    }
    let column = |(lake_type, number): (LakeType, usize)| {
        let name = format!("column{number}");
        let label = if scope.is_duckdb() { format!("col{}", number - 1) } else { name.clone() };
        OutputColumn::new(label, name, lake_type)
    };
    Ok(types.into_iter().zip(1..).map(column).collect())
}

/// `scope` has the tables to the left, which a subquery may refer to. `outer_tables` has not.
fn joined(scope: Scope, item: &mut TableWithJoins, outer_tables: &HashSet<&str>) -> Result<Source> {
    use JoinOperator::*;
    let mut left = table(scope, &mut item.relation, outer_tables)?;
    for step in &mut item.joins {
        let earlier = scope.level_of(Some(&left));
        let right = table(scope.inside(&earlier), &mut step.relation, outer_tables)?;
        let is_as_of = matches!(step.join_operator, AsOf { .. });
        let (constraint, kept) = match &mut step.join_operator {
            Join(how) | Inner(how) | CrossJoin(how) | Left(how) | LeftOuter(how) => {
                (how, Kept::Left)
            }
            Right(how) | RightOuter(how) => (how, Kept::Right),
            FullOuter(how) => (how, Kept::Either),
            Semi(how) | LeftSemi(how) | Anti(how) | LeftAnti(how) => (how, Kept::LeftOnly),
            RightSemi(how) | RightAnti(how) => (how, Kept::RightOnly),
            AsOf { constraint, .. } => (constraint, Kept::Left),
            _ => bail!(Unsupported, "this kind of join is not supported"),
        };
        let mut join = super::sources::Join { left, right, keys: HashMap::new() };
        let is_written = matches!(constraint, JoinConstraint::On(_));
        let mut last_key = None;
        if let Some(mut equalities) = merge_keys(scope, &mut join, constraint, kept)? {
            last_key = equalities.pop_if(|_| is_as_of);
            *constraint = all_of(equalities).map_or(JoinConstraint::None, JoinConstraint::On);
        }
        let both = Source::Join(join.into());
        let level = scope.level_of(Some(&both));
        if let (JoinConstraint::On(condition), true) = (constraint, is_written) {
            expression::resolve(scope.inside(&level), condition)?;
        }
        if let AsOf { match_condition, .. } = &mut step.join_operator {
            match last_key {
                Some(Expr::BinaryOp { left, right, .. }) => {
                    *match_condition = Expr::BinaryOp { left, op: BinaryOperator::GtEq, right };
                }
                _ => drop(expression::resolve(scope.inside(&level), match_condition)?),
            }
        }
        left = match (both, kept) {
            (Source::Join(join), Kept::LeftOnly) => join.left,
            (Source::Join(join), Kept::RightOnly) => join.right,
            (both, _) => both,
        };
    }
    Ok(left)
}

/// Which side a merged key takes its value from. A semi or anti join has only that side's columns.
#[derive(Clone, Copy)]
enum Kept {
    Left,
    Right,
    Either,
    LeftOnly,
    RightOnly,
}

/// Returns the equalities of `USING` or `NATURAL`, if the join has either.
fn merge_keys(
    scope: Scope,
    join: &mut Join,
    constraint: &JoinConstraint,
    kept: Kept,
) -> Result<Option<Vec<Expr>>> {
    let names = match constraint {
        JoinConstraint::Using(names) => {
            names.iter().map(|name| Ok(name_parts(name)?.join("."))).collect::<Result<_>>()?
        }
        JoinConstraint::Natural => shared_names(join),
        JoinConstraint::On(_) | JoinConstraint::None => return Ok(None),
    };
    scope.count_copies(names.len() * join.left.tables().len())?;
    let (mut equalities, tables) = (Vec::new(), [join.left.tables(), join.right.tables()].concat());
    for name in names {
        let [left, right] = [(&join.left, "left"), (&join.right, "right")].map(|(side, word)| {
            let missing = || error!(Invalid, "the {word} side of the join has no column {name}");
            match side.find(&name)? {
                Some(found) => Ok(found),
                None => side.find_hidden(&name)?.ok_or_else(missing),
            }
        });
        let ((left, left_table), (right, right_table)) = (left?, right?);
        let mut keyed =
            tables.iter().filter(|own| [left_table, right_table].contains(&own.planned.as_str()));
        keyed.try_for_each(|own| own.check_told_apart(&name, &tables))?;
        variants::refuse(left.lake_type.clone()).and(variants::refuse(right.lake_type.clone()))?;
        let [mut a, mut b] = [left.expr.clone(), right.expr.clone()];
        uuids::compare(&mut [&mut a, &mut b], &[left.lake_type.clone(), right.lake_type.clone()]);
        equalities.push(Expr::BinaryOp { left: a.into(), op: BinaryOperator::Eq, right: b.into() });
        let meaning = match kept {
            Kept::Left | Kept::LeftOnly => left,
            Kept::Right | Kept::RightOnly => right,
            Kept::Either => either(left, right),
        };
        let tables = [left_table, right_table].map(str::to_owned);
        join.keys.insert(name.to_ascii_lowercase(), Key { meaning, tables });
    }
    Ok(Some(equalities))
}

/// In the order of the left side.
fn shared_names(join: &Join) -> Vec<String> {
    let names = |side: &Source| -> Vec<String> {
        let columns = side.tables().into_iter().flat_map(|table| table.columns.iter());
        columns.map(|column| column.label.to_ascii_lowercase()).collect()
    };
    let mut on_right: HashSet<_> = names(&join.right).into_iter().collect();
    names(&join.left).into_iter().filter(|name| on_right.remove(name)).collect()
}

/// One flat `coalesce` for a chain of full joins: DataFusion would double a nested one at each step.
fn either(left: Meaning, right: Meaning) -> Meaning {
    let lake_type = LakeType::common([left.lake_type, right.lake_type]);
    let choices = [left.expr, right.expr].into_iter().flat_map(|side| match side {
        Expr::Function(mut merged) => arguments(&mut merged).map(|own| own.clone()).collect(),
        column => vec![column],
    });
    Meaning { expr: call("coalesce", choices.collect()), lake_type, label: None }
}

/// A balanced tree, as a natural join can have more keys than an expression may have levels.
pub fn all_of(mut conditions: Vec<Expr>) -> Option<Expr> {
    if conditions.len() <= 1 {
        return conditions.pop();
    }
    let right = all_of(conditions.split_off(conditions.len() / 2))?.into();
    Some(Expr::BinaryOp { left: all_of(conditions)?.into(), op: BinaryOperator::And, right })
}

fn table(scope: Scope, factor: &mut TableFactor, outer_tables: &HashSet<&str>) -> Result<Source> {
    let written = match factor {
        TableFactor::NestedJoin { table_with_joins, alias: None } => {
            return joined(scope, table_with_joins, outer_tables);
        }
        TableFactor::NestedJoin { table_with_joins, alias } => {
            let all = vec![SelectItem::Wildcard(Default::default())];
            *factor = derived(select(all, vec![*table_with_joins.clone()]), alias.take());
            return table(scope, factor, outer_tables);
        }
        _ => alias_of(factor)?.take(),
    };
    let TableColumns { mut path, mut columns, mut hidden } = columns_of(scope, factor)?;
    let mut labels = Vec::new();
    if let Some(TableAlias { name, columns: own, .. }) = written {
        if own.len() > columns.len() {
            let (name, width, given) = (name.value, columns.len(), own.len());
            bail!(Invalid, "{name} has {width} columns, but is given {given} names for them");
        }
        (path, labels) = (vec![name.value], own);
    }
    // The labels of a table or a `WITH` query differ already.
    if !labels.is_empty() || !matches!(factor, TableFactor::Table { .. }) {
        relabel(Arc::make_mut(&mut columns), labels.iter().map(|label| &label.name));
    }
    let (wanted, in_scope) =
        (path.last().map(|name| name.to_ascii_lowercase()), scope.planned_tables());
    let wanted = wanted.filter(|name| (1..=MAX_PLANNED_BYTES).contains(&name.len()));
    let planned =
        free_name(wanted.as_deref().unwrap_or("Table"), 1, |name| in_scope.contains(name));
    let mut alias = table_alias(&planned);
    // DataFusion would read `customer.id` as a field of our column `customer`, not as the outer table's.
    let hides_table = |column: &OutputColumn| outer_tables.contains(column.planned.as_str());
    if matches!(factor, TableFactor::UNNEST { .. }) || columns.iter().any(hides_table) {
        for (position, column) in
            Arc::make_mut(&mut columns).iter_mut().chain(&mut hidden).enumerate()
        {
            column.planned = format!("Column{position}");
            alias
                .columns
                .push(TableAliasColumnDef { name: ident(&column.planned), data_type: None });
        }
    }
    *alias_of(factor)? = Some(alias);
    Ok(Source::Table(Table { path, planned, columns, hidden }))
}

fn alias_of(factor: &mut TableFactor) -> Result<&mut Option<TableAlias>> {
    match factor {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::UNNEST { alias, .. } => Ok(alias),
        other => bail!(Unsupported, "{other} is not supported in FROM"),
    }
}

fn columns_of(scope: Scope, factor: &mut TableFactor) -> Result<TableColumns> {
    if let Some((mut subquery, variables)) = macros::table(scope, factor)? {
        let TableFactor::Table { name, .. } = factor else {
            bail!(Internal, "{factor} is no call")
        };
        let path: Vec<_> = name_parts(name)?.pop().into_iter().collect();
        let columns = macros::resolve_body(scope, &mut subquery, &variables)
            .map_err(|error| scope.environment.macro_error(&path.concat(), error))?;
        let lateral = variables
            .into_iter()
            .any(|mut own| scope.traits_of(&mut own.meaning.expr).is_ok_and(|own| own.has_column));
        *factor = TableFactor::Derived { lateral, subquery, alias: None, sample: None };
        return Ok(TableColumns { path, columns: columns.into(), hidden: Vec::new() });
    }
    let columns = match factor {
        TableFactor::Table { name, args: None, version, .. }
            if let [only] = name_parts(name)?.as_slice()
                && let Some((planned, columns)) = scope.use_with_query(only) =>
        {
            if version.is_some() {
                bail!(Invalid, "AT cannot apply to {name}, a WITH query");
            }
            *name = ObjectName::from(vec![ident(planned)]);
            return Ok(TableColumns {
                path: vec![only.clone()],
                columns: columns?,
                hidden: Vec::new(),
            });
        }
        TableFactor::Derived { subquery, lateral, .. } => {
            // As in DuckDB, a subquery is lateral if it names a table before it.
            let (columns, used) = scope.with_used_levels(|| query(scope, subquery));
            *lateral |= used.iter().any(|level| level.aliases.is_none());
            columns?
        }
        TableFactor::UNNEST { array_exprs, .. } => {
            let mut columns = Vec::new();
            for list in array_exprs {
                let own = match (expression::resolve(scope, list)?, planner_name(scope, list)) {
                    (LakeType::Struct(fields), None) => fields.to_vec(),
                    (LakeType::Struct(fields), Some(name)) => fields
                        .iter()
                        .map(|(field, own)| (format!("{name}.{field}"), own.clone()))
                        .collect(),
                    (other, None) => vec![("unnest".to_owned(), other.element())],
                    (other, Some(name)) => vec![(format!("UNNEST({name})"), other.element())],
                };
                let column = |(label, lake_type): (String, _)| {
                    OutputColumn::new(label.clone(), label, lake_type)
                };
                columns.extend(own.into_iter().map(column));
            }
            columns
        }
        _ => {
            scope.note_table(factor);
            return scope.environment.table(factor).map_err(|error| match (error.kind, &*factor) {
                (ErrorKind::NotFound, TableFactor::Table { name, .. }) => {
                    at_place(error, name.span())
                }
                _ => error,
            });
        }
    };
    Ok(TableColumns { path: Vec::new(), columns: columns.into(), hidden: Vec::new() })
}
