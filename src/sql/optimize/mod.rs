//! From logical plans to physical ones, with as much [effort](Effort) as the rows that they read call for.
//!
//! A lookup such as `SELECT * FROM ducklake_data_file WHERE table_id = 7` takes the [`fast_path`]: a
//! few rules, once, for one core. Any other query gets all of DataFusion's rules, and every core if it
//! reads many rows. [`efforts`] lists the rules of each effort in order; the other files here are ours.

mod early_totals;
mod efforts;
mod fast_path;
mod spilling;
mod yielding;

pub use efforts::{Effort, Planners};

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::context::QueryContext;
use super::system::{CatalogTable, ComputedTable, in_context};
use super::upstream::hash_null_safe_joins;
use crate::error::Result;

/// A query that goes through fewer catalog rows than this is quicker on one core.
const LIGHT_ROWS: usize = 65_536;

type Steps = Vec<Arc<dyn ExecutionPlan>>;

/// The physical plan of each, and the effort to run them with.
pub async fn physical_plans(
    planners: &Planners,
    context: &Arc<QueryContext>,
    plans: &[LogicalPlan],
    must_spill: bool,
) -> Result<(Effort, Steps)> {
    let state = |effort| planners.state(effort, context);
    let mut bound = Vec::new();
    for plan in plans {
        bound.push(in_context(plan.clone(), context).await?);
    }
    // The whole set of rules decides whether a query fails, and with which error.
    if !must_spill && let Ok(Some(planned)) = with_few_rules(&state, &bound).await {
        return Ok(planned);
    }
    let (plans, is_heavy) = optimize(&state(Effort::Light), &bound)?;
    let effort = match (must_spill, is_heavy) {
        (true, _) => Effort::Spilling,
        (false, true) => Effort::Heavy,
        (false, false) => Effort::Light,
    };
    let steps = physical(&state(effort), &plans).await?;
    Ok((if steps.iter().all(is_answered) { Effort::Light } else { effort }, steps))
}

/// `None` if the plans need more rules than [`fast_path`] has.
async fn with_few_rules(
    state: &(dyn Fn(Effort) -> SessionState + Sync),
    plans: &[LogicalPlan],
) -> Result<Option<(Effort, Steps)>> {
    if !plans.iter().all(fast_path::is_plain) {
        return Ok(None);
    }
    let few_rules = state(Effort::FastPath);
    let (plans, is_heavy) = optimize(&few_rules, plans)?;
    if plans
        .iter()
        .any(|plan| !fast_path::is_finished(plan) || is_heavy && fast_path::may_improve(plan))
    {
        return Ok(None);
    }
    if !is_heavy || plans.iter().all(may_be_answered) {
        let steps = physical(&few_rules, &plans).await?;
        if !is_heavy || steps.iter().all(is_answered) {
            return Ok(Some((Effort::FastPath, steps)));
        }
    }
    Ok(Some((Effort::Heavy, physical(&state(Effort::Heavy), &plans).await?)))
}

/// The optimized logical plans, and whether they read many rows.
fn optimize(state: &SessionState, plans: &[LogicalPlan]) -> Result<(Vec<LogicalPlan>, bool)> {
    let optimized = |plan| hash_null_safe_joins(state.optimize(plan)?, state);
    let plans = plans.iter().map(optimized).collect::<Result<Vec<_>, _>>()?;
    let is_heavy = !reads_little(state, &plans)?;
    Ok((plans, is_heavy))
}

async fn physical(state: &SessionState, plans: &[LogicalPlan]) -> Result<Steps> {
    let mut steps = Vec::new();
    for plan in plans {
        steps.push(state.query_planner().create_physical_plan(plan, state).await?);
    }
    Ok(steps)
}

/// Whether the work is bounded by a few catalog rows.
fn reads_little(state: &SessionState, plans: &[LogicalPlan]) -> Result<bool> {
    let rows_of = |scan: &TableScan| -> Result<usize> {
        let Ok(provider) = source_as_provider(&scan.source) else { return Ok(LIGHT_ROWS) };
        match provider.downcast_ref::<CatalogTable>() {
            Some(table) => table.rows_scanned(state, &scan.filters),
            None if provider.is::<MemTable>() || provider.is::<ComputedTable>() => Ok(0),
            None => Ok(LIGHT_ROWS),
        }
    };
    let mut rows = 0;
    for plan in plans {
        plan.apply_with_subqueries(|node| {
            rows += match node {
                LogicalPlan::TableScan(scan) => rows_of(scan)?,
                LogicalPlan::Join(join) if join.on.is_empty() => LIGHT_ROWS,
                LogicalPlan::RecursiveQuery(_) | LogicalPlan::Unnest(_) => LIGHT_ROWS,
                _ => 0,
            };
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(rows < LIGHT_ROWS)
}

/// Statistics answer some totals over a whole table, such as the newest snapshot.
fn may_be_answered(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => may_be_answered(&projection.input),
        LogicalPlan::Aggregate(total) if total.group_expr.is_empty() => {
            matches!(&*total.input, LogicalPlan::TableScan(scan) if scan.filters.is_empty())
        }
        _ => false,
    }
}

fn is_answered(step: &Arc<dyn ExecutionPlan>) -> bool {
    let reads = step.exists(|node| {
        Ok(!(node.is::<ProjectionExec>()
            || node.is::<PlaceholderRowExec>()
            || node.is::<CooperativeExec>()))
    });
    matches!(reads, Ok(false))
}
