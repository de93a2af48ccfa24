//! DuckDB passes a sorted subquery's rows on in order, and its users rely on that:
//! `SELECT list(x) FROM (SELECT x FROM t ORDER BY k)`. DataFusion drops such a sort, so its keys are
//! carried up to the calls whose value depends on the order, as in `list(x ORDER BY k)`.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, LogicalPlan, MaterializedCte, MaterializedCtePlan,
    MaterializedCteScan, Projection, Sort, SortExpr, WindowFrameUnits, WindowFunctionDefinition,
};

use crate::sql::resolve::depends_on_arrival;
use crate::sql::rewrite::replace_uses;

/// With an order, these would no longer take all rows for peers.
const RANKS: [&str; 4] = ["cume_dist", "dense_rank", "percent_rank", "rank"];

/// For a plan that is not coerced, but holds macros.
pub fn keep_throughout(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_down_with_subqueries(|step| match step {
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own)) => {
            let handed = hand_to_uses(&own, own.cte.as_ref().clone())?;
            Ok(Transformed::yes(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(handed))))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(plan?.data.transform_up_with_subqueries(|step| keep(step).map(Transformed::yes))?.data)
}

/// Gives a materialized query another body, and each of its uses that body's types and order.
pub fn hand_to_uses(query: &MaterializedCte, body: LogicalPlan) -> Result<MaterializedCte> {
    let outputs = body.schema().columns().into_iter().map(Expr::Column).collect();
    let (body, keys) = with_keys(&body)?.unwrap_or((body, Vec::new()));
    let scan = MaterializedCteScan::new(query.id, &query.name, body.schema().clone());
    let mut rows = LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan));
    if !keys.is_empty() {
        let sorted = LogicalPlan::Sort(Sort { expr: keys, input: rows.into(), fetch: None });
        rows = LogicalPlan::Projection(Projection::try_new(outputs, sorted.into())?);
    }
    Ok(query.with_new_inputs(body.into(), replace_uses(query, |_| Ok(rows.clone()))?))
}

pub fn keep(step: LogicalPlan) -> Result<LogicalPlan> {
    let needs_order = match &step {
        LogicalPlan::Aggregate(own) => own.aggr_expr.iter().any(takes_order),
        // The calls of one step share their order.
        LogicalPlan::Window(own) => {
            own.window_expr.iter().all(takes_order) && own.window_expr.iter().any(depends_on_order)
        }
        LogicalPlan::Distinct(Distinct::On(own)) => own.sort_expr.is_none(),
        _ => false,
    };
    let Some((input, keys)) =
        needs_order.then(|| with_keys(step.inputs()[0])).transpose()?.flatten()
    else {
        return Ok(step);
    };
    if let LogicalPlan::Distinct(Distinct::On(own)) = step {
        let order =
            own.on_expr.iter().map(|key| key.clone().sort(true, false)).chain(keys).collect();
        let first = DistinctOn::try_new(own.on_expr, own.select_expr, Some(order), input.into())?;
        return Ok(LogicalPlan::Distinct(Distinct::On(first)));
    }
    let names = NamePreserver::new(&step);
    let ordered = step.map_expressions(|expr| {
        if !takes_order(&expr) {
            return Ok(Transformed::no(expr));
        }
        let (name, mut call) = (names.save(&expr), expr.unalias());
        match &mut call {
            Expr::AggregateFunction(own) => own.params.order_by.clone_from(&keys),
            Expr::WindowFunction(own) => own.params.order_by.clone_from(&keys),
            _ => {}
        }
        Ok(Transformed::yes(name.restore(call)))
    });
    with_input(ordered?.data, input)
}

fn takes_order(call: &Expr) -> bool {
    match call {
        Expr::Alias(own) => takes_order(&own.expr),
        Expr::AggregateFunction(own) => {
            own.params.order_by.is_empty() && depends_on_arrival(own.func.name())
        }
        Expr::WindowFunction(own) => {
            own.params.order_by.is_empty()
                && own.params.window_frame.units == WindowFrameUnits::Rows
                && !RANKS.contains(&own.fun.name())
        }
        _ => false,
    }
}

fn depends_on_order(call: &Expr) -> bool {
    let Expr::WindowFunction(own) = call else { return true };
    let WindowFunction { fun, params } = &**own;
    let frame = &params.window_frame;
    matches!(fun, WindowFunctionDefinition::WindowUDF(_))
        || depends_on_arrival(fun.name())
        || !(frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded())
}

fn with_input(step: LogicalPlan, input: LogicalPlan) -> Result<LogicalPlan> {
    step.map_children(|_| Ok(Transformed::yes(input.clone())))?.data.recompute_schema()
}

pub fn is_sorted(plan: &LogicalPlan) -> Result<bool> {
    Ok(with_keys(plan)?.is_some())
}

/// The same rows with a further column for each key that they are sorted by, if they are.
fn with_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    use LogicalPlan::{Filter, Limit, Sort, SubqueryAlias, Unnest, Window};
    // A window below may have had its own keys carried up.
    static CARRIED: AtomicUsize = AtomicUsize::new(0);
    let named = |keys: &[SortExpr]| -> (Vec<Expr>, Vec<SortExpr>) {
        let each = keys.iter().map(|key| {
            let name = format!("Order:{}", CARRIED.fetch_add(1, Relaxed));
            (key.expr.clone().alias(&name), key.with_expr(Column::new_unqualified(name).into()))
        });
        each.unzip()
    };
    let project = |outputs: Vec<Expr>, input: LogicalPlan| {
        Projection::try_new(outputs, Arc::new(input)).map(LogicalPlan::Projection)
    };
    let (plan, mut keys) = match plan {
        Sort(sort) => {
            let (more, keys) = named(&sort.expr);
            let outputs = plan.schema().columns().into_iter().map(Expr::Column).chain(more);
            (project(outputs.collect(), plan.clone())?, keys)
        }
        LogicalPlan::Distinct(Distinct::On(own)) if let Some(order) = &own.sort_expr => {
            let (more, keys) = named(order);
            let (outputs, input) = ([own.select_expr.clone(), more].concat(), own.input.clone());
            let first =
                DistinctOn::try_new(own.on_expr.clone(), outputs, Some(order.clone()), input)?;
            (LogicalPlan::Distinct(Distinct::On(first)), keys)
        }
        LogicalPlan::Projection(own) if let Some((input, keys)) = with_keys(&own.input)? => {
            let outputs = own.expr.iter().chain(keys.iter().map(|key| &key.expr));
            (project(outputs.cloned().collect(), input)?, keys)
        }
        Filter(_) | Limit(_) | SubqueryAlias(_) | Unnest(_) | Window(_)
            if let Some((input, keys)) = with_keys(plan.inputs()[0])? =>
        {
            (with_input(plan.clone(), input)?, keys)
        }
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own))
            if let Some((rest, keys)) = with_keys(&own.continuation)? =>
        {
            let whole = own.with_new_inputs(own.cte.clone(), rest.into());
            (LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(whole)), keys)
        }
        _ => return Ok(None),
    };
    for key in &mut keys {
        if let Expr::Column(column) = &mut key.expr {
            *column = plan.schema().qualified_field_with_unqualified_name(&column.name)?.into();
        }
    }
    Ok(Some((plan, keys)))
}
