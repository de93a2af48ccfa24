//! From logical plans to physical ones, with as much [effort](Effort) as the rows that they read call for.
//!
//! A plan is [`analyzed`] and [`optimized`] whatever the rows, so the engine can keep it. [`steps`] are then made for each
//! run: for one core with few rules if it is one of the [`lookups`], and for every core if it reads many rows. [`efforts`]
//! lists the rules of each effort in order; the other files here are ours.

mod compact_results;
mod early_totals;
mod efforts;
mod grouping;
mod join_sizes;
mod likes;
mod limited_filters;
mod lookups;
mod repeated_totals;
mod shared_owners;
mod skeleton;
mod spilling;
mod unused_results;
mod yielding;

pub use efforts::{Effort, Planners};
pub use skeleton::{MAX_VARIANTS, Skeleton};

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::physical_plan::ExecutionPlan;

use super::context::{QueryContext, Reuse};
use super::correlation::subquery_of;
use super::system::{CatalogScan, CatalogTable, ComputedTable, ReportTable, in_context};
use super::upstream::hash_null_safe_joins;
use crate::error::{Error, Result, error};

/// A query that goes through fewer catalog rows than this is quicker on one core.
const LIGHT_ROWS: usize = 65_536;

pub type Steps = Vec<Arc<dyn ExecutionPlan>>;

/// From plans as they are bound: the physical plan of each, and the effort to run them with.
pub async fn physical_plans(
    planners: &Planners,
    context: &Arc<QueryContext>,
    plans: &[LogicalPlan],
    must_spill: bool,
) -> Result<(Effort, Steps)> {
    let (state, mut ready) = (planners.state(Effort::Light, context), Vec::new());
    for plan in plans {
        ready.push(optimized(&state, analyzed(&state, context, plan.clone()).await?)?);
    }
    steps(planners, context, &ready, must_spill).await
}

/// [In its context](in_context), with its types settled. An `EXPLAIN` is left for [`optimized`], since it records what each rule does.
pub async fn analyzed(
    state: &SessionState,
    context: &QueryContext,
    bound: LogicalPlan,
) -> Result<LogicalPlan> {
    let plan = match in_context(bound, context).await? {
        plan @ LogicalPlan::Explain(_) => plan,
        plan => state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?,
    };
    if !lasts(&plan)? {
        context.limit_reuse(Reuse::Never);
    }
    Ok(plan)
}

pub fn optimized(state: &SessionState, analyzed: LogicalPlan) -> Result<LogicalPlan> {
    let plan = match analyzed {
        LogicalPlan::Explain(_) => state.optimize(&analyzed)?,
        _ => state.optimizer().optimize(analyzed, state, |_, _| {})?,
    };
    let plan = unused_results::leave_out(plan, state)?;
    Ok(repeated_totals::run_once(hash_null_safe_joins(plan, state)?)?)
}

/// The physical plan of each optimized one, and the effort to run them with.
pub async fn steps(
    planners: &Planners,
    context: &Arc<QueryContext>,
    plans: &[LogicalPlan],
    must_spill: bool,
) -> Result<(Effort, Steps)> {
    let state = |effort| planners.state(effort, context);
    let effort = if must_spill {
        Effort::Spilling
    } else if let [LogicalPlan::Explain(explain)] = plans {
        let query = [explain.plan.as_ref().clone()];
        Box::pin(steps(planners, context, &query, false)).await.map_or(Effort::Heavy, |own| own.0)
    } else if plans.iter().all(lookups::is_plain) {
        // The whole set of rules decides whether a query fails, and with which error.
        match physical(&state(Effort::Lookup), plans).await {
            Ok(steps) if rows_scanned(&steps)? < LIGHT_ROWS => return Ok((Effort::Lookup, steps)),
            _ => Effort::Heavy,
        }
    } else if reads_little(&state(Effort::Light), plans).await? {
        Effort::Light
    } else {
        Effort::Heavy
    };
    Ok((effort, physical(&state(effort), plans).await?))
}

/// False if the plan holds rows, or has a call such as `now()`, which the optimizer turns into its value.
fn lasts(plan: &LogicalPlan) -> Result<bool> {
    let is_stable = |part: &Expr| {
        Ok(
            matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable),
        )
    };
    let ended = plan.apply_with_subqueries(|step| match step {
        LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) => Ok(TreeNodeRecursion::Stop),
        LogicalPlan::TableScan(scan)
            if source_as_provider(&scan.source).is_ok_and(|own| own.is::<MemTable>()) =>
        {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => step.apply_expressions(|own| {
            Ok(if own.exists(is_stable)? {
                TreeNodeRecursion::Stop
            } else {
                TreeNodeRecursion::Continue
            })
        }),
    });
    Ok(ended? != TreeNodeRecursion::Stop)
}

async fn physical(state: &SessionState, plans: &[LogicalPlan]) -> Result<Steps> {
    let mut steps = Vec::new();
    for plan in plans {
        let step = state.query_planner().create_physical_plan(plan, state).await;
        steps.push(step.map_err(|error| unplanned_subquery(plan).unwrap_or(error.into()))?);
    }
    Ok(steps)
}

/// The error for a plan in which a subquery has not become a join. DataFusion's shows a Rust structure.
fn unplanned_subquery(plan: &LogicalPlan) -> Option<Error> {
    let is_left = |part: &Expr| {
        Ok(subquery_of(part).is_some_and(|own| {
            !matches!(part, Expr::ScalarSubquery(_)) || !own.outer_ref_columns.is_empty()
        }))
    };
    let found = plan.apply_with_subqueries(|step| {
        let has_one = step.expressions().iter().any(|own| own.exists(is_left).unwrap_or(false));
        Ok(if has_one { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    matches!(found, Ok(TreeNodeRecursion::Stop))
        .then(|| error!(Unsupported, "this subquery is not supported here; write it as a join"))
}

/// Whether the work is bounded by a few catalog rows.
async fn reads_little(state: &SessionState, plans: &[LogicalPlan]) -> Result<bool> {
    let (mut is_bounded, mut scans, mut rows) = (true, Vec::new(), 0);
    for plan in plans {
        plan.apply_with_subqueries(|node| {
            is_bounded &= match node {
                LogicalPlan::TableScan(scan) => {
                    source_as_provider(&scan.source).is_ok_and(|provider| {
                        scans.extend(
                            provider
                                .downcast_ref::<CatalogTable>()
                                .map(|own| (own.clone(), scan.filters.clone())),
                        );
                        provider.is::<CatalogTable>()
                            || provider.is::<MemTable>()
                            || provider.is::<ComputedTable>()
                            || provider.is::<ReportTable>()
                    })
                }
                LogicalPlan::Join(join) => !join.on.is_empty(),
                LogicalPlan::RecursiveQuery(_) | LogicalPlan::Unnest(_) => false,
                _ => true,
            };
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    for (table, filters) in if is_bounded { &scans[..] } else { &[] } {
        rows += table.rows_scanned(state, filters).await?;
    }
    Ok(is_bounded && rows < LIGHT_ROWS)
}

/// About how many catalog rows the steps go through.
fn rows_scanned(steps: &Steps) -> Result<usize> {
    let mut rows = 0;
    for step in steps {
        step.apply(|node| {
            let scan = node
                .downcast_ref::<DataSourceExec>()
                .and_then(|own| own.data_source().downcast_ref::<CatalogScan>());
            rows += scan.map_or(0, |own| own.rows_scanned);
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(rows)
}
