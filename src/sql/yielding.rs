//! Lets a query that multiplies its rows be cancelled, timed out, and share its thread.
//!
//! DataFusion yields only as it reads its sources, and a join can run for hours on one batch.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::StreamExt;

#[derive(Debug)]
pub struct YieldAroundJoins;

/// Yields once it has a batch. `CooperativeExec` asks first, so a chain of 128 would never read one.
#[derive(Debug)]
struct YieldExec(Arc<dyn ExecutionPlan>, When);

#[derive(Clone, Copy, Debug)]
enum When {
    Always,
    Sometimes,
}

impl PhysicalOptimizerRule for YieldAroundJoins {
    fn name(&self) -> &str {
        "yield_around_joins"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let wrapped = plan.transform_up(|mut node| {
            // It may give no rows at all for a batch that it compares with every row of a table.
            if node.name() == "NestedLoopJoinExec" {
                node = node
                    .map_children(|input| {
                        Ok(Transformed::yes(Arc::new(YieldExec(input, When::Always)) as _))
                    })?
                    .data;
            }
            Ok(match node.name().contains("Join") || node.name() == "UnnestExec" {
                true => Transformed::yes(Arc::new(YieldExec(node, When::Sometimes)) as _),
                false => Transformed::no(node),
            })
        });
        Ok(wrapped?.data)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

impl DisplayAs for YieldExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for YieldExec {
    fn name(&self) -> &str {
        "YieldExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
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
        Ok(Arc::new(Self(children.pop().unwrap_or_else(|| self.0.clone()), self.1)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let when = self.1;
        let batches = self.0.execute(partition, context)?.then(move |batch| async move {
            match when {
                When::Always => tokio::task::yield_now().await,
                When::Sometimes => tokio::task::consume_budget().await,
            }
            batch
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
