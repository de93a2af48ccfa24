//! Keeps a join from claiming an order that its rows do not have (apache/datafusion#25052).
//!
//! DataFusion takes the output of a join of two sorted inputs to be sorted by one input's keys and
//! then by the other's. Where a key repeats it is not, and a sort above the join is wrongly dropped.
//!
//! A sort is also kept out of a union's inputs. Each would shorten the keys in its own way, and
//! DataFusion then refuses its own plan of `SELECT a, a FROM t UNION ALL SELECT a, b FROM t ORDER BY 1, 2`.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::joins::{HashJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    StatisticsArgs,
};

use crate::error::error;

/// Must come after the sides of hash joins are chosen, and before sorts are placed.
#[derive(Debug)]
pub struct HideJoinOrder;

/// Its input's rows, in no known order.
#[derive(Debug)]
struct UnorderedExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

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
                let mut inputs = [unordered(join.left.clone()), join.right.clone()].into_iter();
                return node.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))));
            }
            Ok(match node.is::<SortMergeJoinExec>() || node.is::<UnionExec>() {
                true => Transformed::yes(unordered(node)),
                false => Transformed::no(node),
            })
        });
        Ok(hidden?.data)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn unordered(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
    let mut equivalences = input.properties().equivalence_properties().clone();
    equivalences.clear_orderings();
    let properties = input.properties().as_ref().clone().with_eq_properties(equivalences).into();
    Arc::new(UnorderedExec { input, properties })
}

impl DisplayAs for UnorderedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for UnorderedExec {
    fn name(&self) -> &str {
        "UnorderedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(unordered(children.pop().ok_or_else(|| error!(Internal, "a step has lost its input"))?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
