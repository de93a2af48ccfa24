//! Keeps a large `LIMIT` or `OFFSET` from sizing an allocation, or from overflowing.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Expr, Limit};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::topk_aggregation::TopKAggregation;
use datafusion::physical_plan::ExecutionPlan;

/// Past this, a plain aggregate is no slower, and its memory follows its groups.
const MAX_TOP_K: usize = 10_000;
/// More rows than any query gives, and little enough that a thousand such counts can be added.
const MAX_ROWS: i64 = 1 << 53;

/// A top-k aggregation allocates ten slots for each row of its limit before it reads one, as in
/// `SELECT DISTINCT a FROM t ORDER BY a LIMIT 99999999999999`.
#[derive(Debug)]
pub struct SmallTopKAggregation;

impl PhysicalOptimizerRule for SmallTopKAggregation {
    fn name(&self) -> &str {
        "small_top_k_aggregation"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        match plan.exists(|node| Ok(node.fetch() > Some(MAX_TOP_K)))? {
            true => Ok(plan),
            false => TopKAggregation::new().optimize(plan, options),
        }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// DataFusion adds the two, and in `LIMIT 9223372036854775807 OFFSET 5` the sum turns negative.
pub fn clamp(limit: &mut Limit) {
    for count in [&mut limit.fetch, &mut limit.skip].into_iter().flatten() {
        if let Expr::Literal(ScalarValue::Int64(Some(rows)), _) = count.as_mut() {
            *rows = MAX_ROWS.min(*rows);
        }
    }
}
