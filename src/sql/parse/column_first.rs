//! Makes a bare name mean a column of `FROM` where DataFusion would take it for something else.
//!
//! It lets an output's alias hide a column in `HAVING`, `QUALIFY` and expressions of `ORDER BY`. And
//! it calls a `USING` column ambiguous, or looks for it in the outer query. The text does not show
//! which columns a table has, so such a name gets a mark, which is resolved while it is planned.

use std::collections::HashSet;
use std::iter::once;
use std::ops::ControlFlow;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::Expr as Planned;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Distinct, Expr, JoinConstraint, Query, Select, SelectItem,
    TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
};

use super::expressions::column_name;
use super::order::{bare_name, sorted_select};
use super::wildcards::{constraint, name_of, name_subqueries, shares_columns};
use crate::error::{Error, Result, bail, error};

/// The first part of the operator that marks a name. The others are the tables that were joined
/// on that name, whose column of it needs their name.
const MARK: &str = "\u{1}";
/// Each mark repeats the names of tables, so their size is not bounded by the statement's.
const MAX_MARK_BYTES: usize = 32 << 20;

/// For one statement, whose names must be in lower case already.
#[derive(Default)]
pub struct Marks {
    bytes: usize,
}

impl Marks {
    pub fn put_in_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let mut marker = Marker::of(select, self);
        select.having.visit(&mut marker)?;
        select.qualify.visit(&mut marker)?;
        select.named_window.visit(&mut marker)?;
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            keys.iter_mut().try_for_each(|key| marker.visit_key(key))?;
        }
        if !marker.joins.is_empty() {
            select.projection.visit(&mut marker)?;
            select.from.visit(&mut marker)?;
            select.selection.visit(&mut marker)?;
            select.group_by.visit(&mut marker)?;
        }
        marker.finish(select);
        ControlFlow::Continue(())
    }

    pub fn put_in_order(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some((select, keys)) = sorted_select(query) {
            let mut marker = Marker::of(select, self);
            keys.iter_mut().try_for_each(|key| marker.visit_key(&mut key.expr))?;
            marker.finish(select);
        }
        ControlFlow::Continue(())
    }
}

/// If `op` is a mark, the tables that were joined on its name.
pub fn joined_tables(op: &BinaryOperator) -> Option<&[String]> {
    let BinaryOperator::PGCustomBinaryOperator(parts) = op else { return None };
    parts.split_first().filter(|(first, _)| *first == MARK).map(|(_, tables)| tables)
}

/// What a marked name means, given what the planner `found`: a column, or a field of one.
pub fn resolve(found: Planned, joined: &[String], schema: &DFSchema) -> Result<Planned> {
    let resolved = found.transform(|part| {
        let column = match &part {
            Planned::Column(column) if column.relation.is_none() => column,
            Planned::OuterReferenceColumn(_, column) if !joined.is_empty() => column,
            _ => return Ok(Transformed::no(part)),
        };
        Ok(match own_column(&column.name, joined, schema)? {
            Some(own) => Transformed::yes(Planned::Column(own)),
            None => Transformed::no(part),
        })
    });
    Ok(resolved?.data)
}

fn own_column(name: &str, joined: &[String], schema: &DFSchema) -> Result<Option<Column>> {
    let fields = schema.qualified_fields_with_unqualified_name(name).into_iter();
    let mut tables: Vec<_> = fields.filter_map(|(table, _)| table).collect();
    let mut seen = HashSet::new();
    tables.retain(|&table| seen.insert(table));
    if let (Some(&first), false) = (tables.first(), joined.is_empty()) {
        tables.retain(|table| !joined.iter().any(|other| other == table.table()));
        match tables.len() {
            // Only a joined table has it, or the left one differs from that by its schema alone.
            0 => tables.push(first),
            1 => {}
            _ => bail!(Invalid, "{name} is in several tables; write its table's name before it"),
        }
    }
    Ok(match tables[..] {
        [only] => Some(Column::new(Some(only.clone()), name)),
        _ => None,
    })
}

struct Marker<'a> {
    marks: &'a mut Marks,
    aliases: HashSet<String>,
    joins: Vec<SharingJoin>,
    /// Of the queries and tables inside, whose names are their own.
    depth: usize,
    has_marked: bool,
}

struct SharingJoin {
    /// `None` for a `NATURAL` join, which may share any name.
    names: Option<HashSet<String>>,
    /// The table that it joins. After `USING`, the later ones too: the left side has the column.
    right_tables: Vec<String>,
}

impl<'a> Marker<'a> {
    fn of(select: &mut Select, marks: &'a mut Marks) -> Self {
        let mut joins = Vec::new();
        if select.from.iter().any(shares_columns) {
            name_subqueries(&mut select.from);
            select.from.iter().for_each(|from| collect_joins(from, &mut joins));
        }
        // `t.n AS n` hides nothing, unless `n` can mean the other side of a join.
        let mut aliases = HashSet::new();
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { expr, alias }
                    if column_name(expr) != Some(&alias.value) || !joins.is_empty() =>
                {
                    aliases.insert(alias.value.clone());
                }
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    let replaced = options.opt_replace.iter().flat_map(|replace| &replace.items);
                    aliases.extend(replaced.map(|item| item.column_name.value.clone()));
                }
                _ => {}
            }
        }
        Self { marks, aliases, joins, depth: 0, has_marked: false }
    }

    fn visit_key(&mut self, key: &mut Expr) -> ControlFlow<Error> {
        if bare_name(key).is_some() { ControlFlow::Continue(()) } else { key.visit(self) }
    }

    fn mark_for(&self, name: &str) -> Option<Vec<String>> {
        let is_alias = self.aliases.contains(name);
        let shares =
            |join: &&SharingJoin| join.names.as_ref().map_or(is_alias, |all| all.contains(name));
        let tables = self.joins.iter().filter(shares).flat_map(|join| &join.right_tables);
        let mut tables = tables.cloned().peekable();
        (is_alias || tables.peek().is_some()).then(|| once(MARK.into()).chain(tables).collect())
    }

    /// A column is told from an output by having a table.
    fn finish(self, select: &mut Select) {
        if self.has_marked {
            name_subqueries(&mut select.from);
        }
    }
}

fn collect_joins(from: &TableWithJoins, joins: &mut Vec<SharingJoin>) {
    for factor in from.joins.iter().map(|join| &join.relation).chain([&from.relation]) {
        if let TableFactor::NestedJoin { table_with_joins, alias: None } = factor {
            collect_joins(table_with_joins, joins);
        }
    }
    for (at, join) in from.joins.iter().enumerate() {
        let (names, right) = match constraint(&join.join_operator) {
            Some(JoinConstraint::Using(names)) => {
                let names = names.iter().filter_map(|name| name.0.last()?.as_ident());
                (Some(names.map(|name| name.value.clone()).collect()), &from.joins[at..])
            }
            Some(JoinConstraint::Natural) => (None, &from.joins[at..=at]),
            _ => continue,
        };
        let right_tables = right.iter().flat_map(|join| table_names(&join.relation)).collect();
        joins.push(SharingJoin { names, right_tables });
    }
}

fn table_names(factor: &TableFactor) -> Vec<String> {
    match factor {
        TableFactor::NestedJoin { table_with_joins: inner, alias: None } => {
            let factors = inner.joins.iter().map(|join| &join.relation).chain([&inner.relation]);
            factors.flat_map(table_names).collect()
        }
        other => name_of(other).map(|name| name.value.clone()).into_iter().collect(),
    }
}

fn unmark(expr: &mut Expr) {
    if let Expr::BinaryOp { left, op, .. } = expr
        && joined_tables(op).is_some()
    {
        *expr = *left.clone();
    }
}

impl VisitorMut for Marker<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        // The first part of a path may be a table, or a struct that an alias hides.
        let for_path = |root: &str| self.aliases.contains(root).then(|| vec![MARK.to_owned()]);
        let mark = match expr {
            _ if self.depth > 0 => None,
            Expr::Identifier(name) => self.mark_for(&name.value),
            Expr::CompoundIdentifier(parts) => parts.first().and_then(|root| for_path(&root.value)),
            Expr::CompoundFieldAccess { root, access_chain } => {
                for access in access_chain.iter_mut() {
                    if let AccessExpr::Dot(field) = access {
                        unmark(field);
                    }
                }
                if matches!(access_chain.first(), Some(AccessExpr::Dot(_))) {
                    unmark(root);
                }
                column_name(root).and_then(for_path)
            }
            _ => None,
        };
        let Some(mark) = mark else { return ControlFlow::Continue(()) };
        self.marks.bytes += mark.iter().map(|part| size_of::<String>() + part.len()).sum::<usize>();
        if self.marks.bytes > MAX_MARK_BYTES {
            return ControlFlow::Break(error!(
                Invalid,
                "the SQL is too large: write their table's name before its USING columns"
            ));
        }
        let null = || Expr::value(Value::Null);
        *expr = Expr::BinaryOp {
            left: Box::new(std::mem::replace(expr, null())),
            op: BinaryOperator::PGCustomBinaryOperator(mark),
            right: Box::new(null()),
        };
        self.has_marked = true;
        ControlFlow::Continue(())
    }
}
