//! Keeps `ORDER BY ... LIMIT` from multiplying its keys.
//!
//! To look for a join under such a sort, DataFusion writes its keys out through all the projections
//! below it, as it does [a filter](super::filter_pushdown). So planning
//! `SELECT a + a AS a FROM (...) ORDER BY a LIMIT 1` takes twice as long with each level.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{FetchType, LogicalPlan, SkipType};
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::filter_pushdown::{grows_too_large, written_out_sizes};

#[derive(Debug)]
pub struct PushDownLimitCheaply;

impl OptimizerRule for PushDownLimitCheaply {
    fn name(&self) -> &str {
        "push_down_limit"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        mut node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !is_costly_sort(&node) {
            return PushDownLimit::new().rewrite(node, config);
        }
        // The sort still need keep only the rows that are wanted.
        if let LogicalPlan::Limit(limit) = &mut node
            && let SkipType::Literal(skip) = limit.get_skip_type()?
            && let FetchType::Literal(Some(fetch)) = limit.get_fetch_type()?
            && let LogicalPlan::Sort(sort) = Arc::make_mut(&mut limit.input)
            && sort.fetch.is_none()
        {
            sort.fetch = Some(skip.saturating_add(fetch));
            return Ok(Transformed::yes(node));
        }
        Ok(Transformed::no(node))
    }
}

/// Looks under any limits.
fn is_costly_sort(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Limit(limit) => is_costly_sort(&limit.input),
        LogicalPlan::Sort(sort) => {
            let sizes = written_out_sizes(&sort.input);
            sort.expr.iter().any(|key| grows_too_large(&key.expr, &sizes))
        }
        _ => false,
    }
}
