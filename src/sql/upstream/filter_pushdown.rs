//! Keeps a filter above an aggregate where moving it would change the answer.
//!
//! DataFusion moves any condition that names no column below the aggregate. A total over no rows
//! is still a row, so `HAVING 1 = 2` would give a count of 0, and `HAVING random() < 0.5` half of
//! each count.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// Takes the place of DataFusion's rule of the same name.
#[derive(Debug)]
pub struct PushDownSafeFilter;

impl OptimizerRule for PushDownSafeFilter {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match must_stay(&node) {
            true => Ok(Transformed::no(node)),
            false => PushDownFilter::new().rewrite(node, config),
        }
    }
}

/// The rule merges a stack of filters and moves it in one step.
fn must_stay(mut node: &LogicalPlan) -> bool {
    let mut predicates = Vec::new();
    while let LogicalPlan::Filter(filter) = node {
        predicates.push(&filter.predicate);
        node = &filter.input;
    }
    let LogicalPlan::Aggregate(aggregate) = node else { return false };
    matches!(aggregate.group_expr.as_slice(), [] | [Expr::GroupingSet(_), ..])
        || predicates.into_iter().any(Expr::is_volatile)
}
