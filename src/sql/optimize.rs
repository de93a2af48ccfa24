//! From logical plans to physical ones, with as much effort as the rows that they read call for.

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;

use super::engine::Effort;
use super::providers::CatalogTable;
use super::{Engine, brief};
use crate::error::Result;

/// A query that goes through fewer catalog rows than this is quicker on one core.
const LIGHT_ROWS: usize = 65_536;

type Steps = Vec<Arc<dyn ExecutionPlan>>;

impl Engine {
    /// Chooses the effort, unless one is given. That cannot be `Brief`, which suits only some plans.
    pub(super) async fn physical_plans(
        &self,
        plans: &[LogicalPlan],
        effort: Option<Effort>,
    ) -> Result<(Effort, Steps)> {
        let (plans, chosen) = self.optimize(plans, effort)?;
        let effort = effort.unwrap_or(chosen);
        if effort == Effort::Heavy && plans.iter().all(may_be_answered) {
            let steps = physical(&self.state(Effort::Brief), &plans).await?;
            if steps.iter().all(is_answered) {
                return Ok((Effort::Brief, steps));
            }
        }
        let steps = physical(&self.state(effort), &plans).await?;
        Ok((if steps.iter().all(is_answered) { Effort::Light } else { effort }, steps))
    }

    fn optimize(
        &self,
        plans: &[LogicalPlan],
        effort: Option<Effort>,
    ) -> Result<(Vec<LogicalPlan>, Effort)> {
        let optimize = |state: &SessionState| -> Result<_> {
            let plans = plans.iter().map(|plan| state.optimize(plan));
            let plans = plans.collect::<Result<Vec<_>, _>>()?;
            Ok((reads_little(state, &plans)?, plans))
        };
        if effort.is_none() && plans.iter().all(brief::is_plain) {
            match optimize(&self.state(Effort::Brief))? {
                // Settling the types can add an ordered aggregate.
                (true, plans) if plans.iter().all(brief::is_plain) => {
                    return Ok((plans, Effort::Brief));
                }
                (false, plans) if !plans.iter().any(brief::may_improve) => {
                    return Ok((plans, Effort::Heavy));
                }
                _ => {}
            }
        }
        let (reads_little, plans) = optimize(&self.state(Effort::Light))?;
        Ok((plans, if reads_little { Effort::Light } else { Effort::Heavy }))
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
                && brief::is_plain(plan)
        }
        _ => false,
    }
}

fn is_answered(step: &Arc<dyn ExecutionPlan>) -> bool {
    let reads = step.exists(|node| {
        Ok(!matches!(node.name(), "ProjectionExec" | "PlaceholderRowExec" | "CooperativeExec"))
    });
    matches!(reads, Ok(false))
}
