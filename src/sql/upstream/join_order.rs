//! Keeps a join from claiming an order that its rows do not have (apache/datafusion#25052).
//!
//! DataFusion takes the output of a join of two sorted inputs to be sorted by one input's keys and
//! then by the other's. Where a key repeats it is not, and a sort above the join is wrongly dropped.
//!
//! A sort is also kept out of a union's inputs. Each would shorten the keys in its own way, and
//! DataFusion then refuses its own plan of `SELECT a, a FROM t UNION ALL SELECT a, b FROM t ORDER BY 1, 2`.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, PlanProperties};

use crate::sql::wrapper::{Role, wrapped};

/// Must come after the sides of hash joins are chosen, and before sorts are placed.
#[derive(Debug)]
pub struct HideJoinOrder;

/// Its input's rows, in no known order.
#[derive(Clone, Debug)]
struct Unordered;

impl PhysicalOptimizerRule for HideJoinOrder {
    fn name(&self) -> &str {
        "hide_join_order"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let hidden = plan.transform_up(|node| {
            // The order of a hash join's probe side does hold, and is worth keeping.
            if let Some(join) = node.downcast_ref::<HashJoinExec>() {
                let mut inputs =
                    [wrapped(join.left.clone(), Unordered), join.right.clone()].into_iter();
                return node.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))));
            }
            Ok(match node.is::<SortMergeJoinExec>() || node.is::<UnionExec>() {
                true => Transformed::yes(wrapped(node, Unordered)),
                false => Transformed::no(node),
            })
        });
        Ok(hidden?.data)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

impl Role for Unordered {
    const NAME: &str = "UnorderedExec";

    fn properties(&self, input: &Arc<PlanProperties>) -> Arc<PlanProperties> {
        let mut equivalences = input.equivalence_properties().clone();
        equivalences.clear_orderings();
        input.as_ref().clone().with_eq_properties(equivalences).into()
    }
}
