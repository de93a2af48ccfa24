//! `WITH` queries. Each sees those before it, and under `RECURSIVE` also itself.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    Cte, CteAsMaterialized, Distinct, Expr, Query, Select, SelectItem, SetExpr, SetOperator,
    TableFactor, TableWithJoins, Visit, Visitor, With,
};

use super::query_with_anchor;
use super::scope::{Scope, Use, WithClause};
use super::sources::{OutputColumn, relabel};
use super::syntax::{derived, ident, name_of, query_of, select, table_alias, take_body};
use crate::error::{Result, bail};
use crate::sql::parse::nodes::{IN_DUCKDB, table};

/// With a recursive query's name after it, the alias of its second side. The binder casts those rows to
/// the types of the first side, as DuckDB does.
pub const STEP_OF: &str = "StepOf:";

/// The alias of a materialized query's body, which names no column of an outer query.
pub const UNCORRELATED: &str = "Uncorrelated";

/// Whether an aggregate's or a window function's value can depend on the order in which its rows arrive.
pub fn depends_on_arrival(function: &str) -> bool {
    const NAMES: &str = "any_value arbitrary arg_max arg_max_null arg_max_nulls_last arg_min arg_min_null \
        arg_min_nulls_last argmax argmin array_agg first first_value group_concat json_group_array json_group_object lag \
        last last_value lead list listagg max_by min_by mode nth_value ntile row_number string_agg";
    NAMES.split_whitespace().any(|own| own == function)
}

/// Brings each query into scope in turn. `scope` has `clause` already.
pub fn resolve(scope: Scope, clause: &WithClause, with: &mut With) {
    for (own, named) in clause.queries.iter().zip(&mut with.cte_tables) {
        let labels = std::mem::take(&mut named.alias.columns);
        let publish = |columns: Result<Vec<OutputColumn>>| {
            own.columns.replace(Some(columns.map(|mut columns| {
                relabel(&mut columns, labels.iter().map(|label| &label.name));
                columns.into()
            })));
        };
        let may_recurse = with.recursive
            && matches!(*named.query.body, SetExpr::SetOperation { op: SetOperator::Union, .. });
        let on_anchor = |columns: &[OutputColumn]| {
            if may_recurse {
                publish(Ok(columns.to_vec()));
            }
        };
        let (mut columns, outer_levels) =
            scope.with_used_levels(|| query_with_anchor(scope, &mut named.query, &on_anchor));
        own.is_correlated.set(clause.reaches_outwards.take() || !outer_levels.is_empty());
        own.is_volatile.set(scope.is_volatile(&named.query));
        if may_recurse {
            let position = clause.current.get();
            let is_by_itself = |own: &Use| {
                (own.user, own.depth, own.position) == (position, clause.depth, position)
            };
            let recurses = clause.uses.borrow().iter().any(is_by_itself);
            columns = columns.and_then(|columns| keep_clauses(named, recurses).map(|()| columns));
            if recurses && scope.is_duckdb() {
                mark_step(named, &own.planned);
            }
        }
        publish(columns);
        named.alias.name = ident(&own.planned);
        clause.current.set(clause.current.get() + 1);
    }
}

/// Leaves the queries that the main one needs. One that could give each use other rows is made to run once.
pub fn drop_unused(clause: &WithClause, with: &mut Option<With>) -> Result<()> {
    // How often each would be written out, up to twice.
    let mut copies = vec![0; clause.queries.len()];
    copies.push(1);
    for Use { user, depth, position, times } in clause.uses.take().into_iter().rev() {
        let times = (times * copies[user]).min(2);
        match clause.outer {
            _ if times == 0 => {}
            Some(outer) if depth < clause.depth => outer.note_use(depth, position, times),
            _ if user == position => {}
            _ => copies[position] = (copies[position] + times).min(2),
        }
    }
    let is_recursive = with.as_ref().is_some_and(|with| with.recursive);
    let named = with.iter_mut().flat_map(|with| &mut with.cte_tables);
    for ((own, named), &copies) in clause.queries.iter().zip(named).zip(&copies) {
        let (is_volatile, is_repeated) = (own.is_volatile.get(), copies > 1);
        if !own.is_correlated.get() {
            if is_volatile || is_repeated && named.query.visit(&mut PicksRows).is_break() {
                materialize(named, is_recursive);
            }
        } else if is_volatile && is_repeated {
            bail!(
                Unsupported,
                "{} draws random values and names a column of an outer query, so it can be used only once",
                own.name
            );
        }
    }
    with.take_if(|with| {
        let mut copies = copies.into_iter();
        with.cte_tables.retain(|_| copies.next() > Some(0));
        with.cte_tables.is_empty()
    });
    Ok(())
}

/// Writes `x AS (...)` as `x AS MATERIALIZED (WITH x AS (...) SELECT * FROM x AS Uncorrelated)`.
fn materialize(named: &mut Cte, recursive: bool) {
    let relation =
        table(named.alias.name.clone().into(), None, false, Some(table_alias(UNCORRELATED)));
    let whole = query_of(all_of(relation)).into();
    let inner = Cte { query: std::mem::replace(&mut named.query, whole), ..named.clone() };
    let with_token = AttachedToken::empty();
    named.query.with = Some(With { with_token, recursive, cte_tables: vec![inner] });
    named.materialized = Some(CteAsMaterialized::Materialized);
}

fn all_of(relation: TableFactor) -> SetExpr {
    let from = vec![TableWithJoins { relation, joins: Vec::new() }];
    select(vec![SelectItem::Wildcard(Default::default())], from)
}

/// Stops at what may depend on the order in which rows happen to arrive.
struct PicksRows;

impl Visitor for PicksRows {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        stop_if(query.limit_clause.is_some() || query.fetch.is_some())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        stop_if(matches!(select.distinct, Some(Distinct::On(_))))
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let Expr::Function(call) = expr else { return ControlFlow::Continue(()) };
        let name = name_of(call).trim_start_matches(IN_DUCKDB);
        stop_if(depends_on_arrival(name))
    }
}

fn stop_if(is_found: bool) -> ControlFlow<()> {
    if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Of any union under `WITH RECURSIVE`, DataFusion plans the two sides and drops the rest: it gives
/// two rows for `WITH RECURSIVE r AS (SELECT 1 UNION SELECT 2 LIMIT 1) FROM r`.
fn keep_clauses(named: &mut Cte, recurses: bool) -> Result<()> {
    let query = named.query.as_mut();
    if !recurses {
        *query.body = SetExpr::Query(query_of(take_body(&mut query.body)).into());
    } else if query.with.is_some() || query.order_by.is_some() || query.limit_clause.is_some() {
        let name = &named.alias.name.value;
        bail!(
            Unsupported,
            "the recursive query {name} cannot have WITH, ORDER BY or LIMIT; put them outside it"
        );
    }
    Ok(())
}

fn mark_step(named: &mut Cte, planned: &str) {
    if let SetExpr::SetOperation { right, .. } = named.query.body.as_mut() {
        let relation = derived(take_body(right), Some(table_alias(&format!("{STEP_OF}{planned}"))));
        **right = all_of(relation);
    }
}
