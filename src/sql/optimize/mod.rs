//! From logical plans to physical ones, with as much effort as the rows that they read call for.

pub mod early_totals;
pub mod fast_path;
pub mod spilling;
pub mod yielding;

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

use super::system::CatalogTable;
use super::upstream::hash_null_safe_joins;
use crate::engine::{Effort, Engine};
use crate::error::Result;

/// A query that goes through fewer catalog rows than this is quicker on one core.
const LIGHT_ROWS: usize = 65_536;

type Steps = Vec<Arc<dyn ExecutionPlan>>;

impl Engine {
    /// The plans, and the effort to run them with.
    pub async fn physical_plans(
        &self,
        plans: &[LogicalPlan],
        must_spill: bool,
    ) -> Result<(Effort, Steps)> {
        // The whole set of rules decides whether a query fails, and with which error.
        if !must_spill && let Ok(Some(planned)) = self.with_few_rules(plans).await {
            return Ok(planned);
        }
        let (plans, needed) = self.optimize(plans, Effort::Light)?;
        let effort = if must_spill { Effort::Spilling } else { needed };
        let steps = physical(&self.state(effort), &plans).await?;
        Ok((if steps.iter().all(is_answered) { Effort::Light } else { effort }, steps))
    }

    async fn with_few_rules(&self, plans: &[LogicalPlan]) -> Result<Option<(Effort, Steps)>> {
        if !plans.iter().all(fast_path::is_plain) {
            return Ok(None);
        }
        let (plans, effort) = self.optimize(plans, Effort::FastPath)?;
        let is_heavy = effort == Effort::Heavy;
        if plans
            .iter()
            .any(|plan| !fast_path::is_finished(plan) || is_heavy && fast_path::may_improve(plan))
        {
            return Ok(None);
        }
        if is_heavy && plans.iter().all(may_be_answered) {
            let steps = physical(&self.state(Effort::FastPath), &plans).await?;
            if steps.iter().all(is_answered) {
                return Ok(Some((Effort::FastPath, steps)));
            }
        }
        Ok(Some((effort, physical(&self.state(effort), &plans).await?)))
    }

    /// With the rules of `effort`, which is given back unless the plans read many rows.
    fn optimize(
        &self,
        plans: &[LogicalPlan],
        effort: Effort,
    ) -> Result<(Vec<LogicalPlan>, Effort)> {
        let state = self.state(effort);
        let optimized = |plan| hash_null_safe_joins(state.optimize(plan)?, &state);
        let plans = plans.iter().map(optimized).collect::<Result<Vec<_>, _>>()?;
        let effort = if reads_little(&state, &plans)? { effort } else { Effort::Heavy };
        Ok((plans, effort))
    }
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
            None if provider.is::<MemTable>() => Ok(0),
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
