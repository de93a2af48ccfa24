//! A step of a physical plan that passes on its one input's rows, and differs from it in one respect: its [`Role`].

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::filter_pushdown::{FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::{
    ChildStats, ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr,
    PlanProperties, ReplaceChildrenOptions, StatisticsArgs,
};

use crate::error::error;

pub trait Role: Clone + fmt::Debug + Send + Sync + 'static {
    /// As `EXPLAIN` shows the step.
    const NAME: &str;

    fn properties(&self, input: &Arc<PlanProperties>) -> Arc<PlanProperties> {
        input.clone()
    }

    /// `None` leaves them the input's.
    fn statistics(&self, _input: &dyn ExecutionPlan) -> Option<Statistics> {
        None
    }

    fn pass_on(&self, batches: SendableRecordBatchStream) -> SendableRecordBatchStream {
        batches
    }
}

#[derive(Debug)]
pub struct Wrapper<R> {
    pub input: Arc<dyn ExecutionPlan>,
    pub role: R,
    properties: Arc<PlanProperties>,
}

pub fn wrapped(input: Arc<dyn ExecutionPlan>, role: impl Role) -> Arc<dyn ExecutionPlan> {
    Arc::new(Wrapper { properties: role.properties(input.properties()), input, role })
}

pub fn only_input(mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
    Ok(inputs.pop().ok_or_else(|| error!(Internal, "a step has lost its input"))?)
}

impl<R: Role> DisplayAs for Wrapper<R> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(R::NAME)
    }
}

impl<R: Role> ExecutionPlan for Wrapper<R> {
    fn name(&self) -> &str {
        R::NAME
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

    fn replace_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
        options: ReplaceChildrenOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (input, role) = (only_input(children)?, self.role.clone());
        Ok(match options.children_properties {
            ChildrenPropertiesMode::Keep => {
                Arc::new(Self { input, role, properties: self.properties.clone() })
            }
            ChildrenPropertiesMode::Recompute => wrapped(input, role),
        })
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(wrapped(only_input(children)?, self.role.clone()))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        Ok(self.role.pass_on(self.input.execute(partition, context)?))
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
        let own = self.role.statistics(self.input.as_ref());
        vec![own.map_or(ChildStats::At(partition), |_| ChildStats::Skip)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(self.role.statistics(self.input.as_ref()).map_or_else(|| inputs[0].clone(), Arc::new))
    }
}
