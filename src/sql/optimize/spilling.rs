//! Joins by sorting, for a query whose hash join ran out of memory.

use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};

/// The planner does this only for several partitions, and merging those takes memory that it
/// cannot spill. This rule goes first, so that later ones add the sorts.
#[derive(Debug)]
pub struct SortForJoins;

impl PhysicalOptimizerRule for SortForJoins {
    fn name(&self) -> &str {
        "sort_for_joins"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|node| {
            let join = node.downcast_ref::<HashJoinExec>();
            let Some(join) = join.filter(|join| join.projection.is_none() && !join.null_aware)
            else {
                return Ok(Transformed::no(node));
            };
            Ok(Transformed::yes(Arc::new(SortMergeJoinExec::try_new(
                join.left.clone(),
                join.right.clone(),
                join.on.clone(),
                join.filter.clone(),
                join.join_type,
                vec![SortOptions::default(); join.on.len()],
                join.null_equality,
            )?) as _))
        });
        Ok(replaced?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}
