//! The steps of a grouping, for keys that need not be hashed row by row.
//!
//! Most reports group by ids, dates, short lists of names or the branches of a `CASE`. DataFusion hashes each row's key. Our [first step](partial)
//! finds most rows' groups by [position](numbering) instead, and gives the same partial states. If a key is of integers, they
//! are [merged](merging) by position too.

mod choice;
mod merging;
mod numbering;
mod partial;

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, GroupClusteringMode};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use crate::error::error;
use numbering::Groups;

/// Each further key takes two more tables, where DataFusion has one for all.
const MAX_KEYS: usize = 3;
/// The last step holds all groups, so its tables are the larger.
const MAX_MERGED_KEYS: usize = 2;

type Accumulators = Vec<Box<dyn GroupsAccumulator>>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Debug)]
pub struct GroupByPosition;

/// Runs in the place of that step.
#[derive(Debug)]
struct GroupingExec(Arc<AggregateExec>, ExecutionPlanMetricsSet);

impl PhysicalOptimizerRule for GroupByPosition {
    fn name(&self) -> &str {
        "group_by_position"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|node| {
            Ok(match node.downcast_ref::<AggregateExec>().filter(|own| is_plain(own)) {
                Some(step) => Transformed::yes(GroupingExec::replacing(step)),
                None => Transformed::no(node),
            })
        });
        Ok(replaced?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn is_plain(step: &AggregateExec) -> bool {
    let (keys, schema) = (step.group_expr(), step.schema());
    let is_flat = |own: &DataType| {
        own.is_primitive() || matches!(own, DataType::Boolean | DataType::Utf8 | DataType::Utf8View)
    };
    let types = || schema.fields()[..keys.expr().len()].iter().map(|own| own.data_type());
    let can_merge = keys.expr().len() <= MAX_MERGED_KEYS
        && types().any(numbering::has_positions)
        && *step.group_clustering_mode() == GroupClusteringMode::None;
    let is_ours = match step.mode() {
        AggregateMode::Partial => true,
        AggregateMode::Final | AggregateMode::FinalPartitioned => can_merge,
        _ => false,
    };
    is_ours
        && step.limit_options().is_none()
        && keys.is_single()
        && (1..=MAX_KEYS).contains(&keys.expr().len())
        && types().all(is_flat)
        && step.filter_expr().iter().all(Option::is_none)
        && step.aggr_expr().iter().all(|own| {
            own.groups_accumulator_supported() && own.order_bys().is_empty() && !own.is_distinct()
        })
}

impl GroupingExec {
    fn replacing(step: &AggregateExec) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self(step.clone().into(), ExecutionPlanMetricsSet::new()))
    }
}

impl DisplayAs for GroupingExec {
    fn fmt_as(&self, form: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(form, f)?;
        f.write_str(", by_position")
    }
}

impl ExecutionPlan for GroupingExec {
    fn name(&self) -> &str {
        "GroupingExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut children = children.into_iter();
        let step = (self.0.clone() as Arc<dyn ExecutionPlan>).map_children(|_| {
            let input =
                children.next().ok_or_else(|| error!(Internal, "a step has lost its input"));
            Ok(Transformed::yes(input?))
        })?;
        Ok(match step.data.downcast_ref::<AggregateExec>() {
            Some(own) => Self::replacing(own),
            None => step.data,
        })
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.1.clone_inner())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let memory = MemoryConsumer::new("GroupingExec").with_can_spill(true);
        let memory = memory.register(context.memory_pool());
        let batch_rows = context.session_config().batch_size();
        let input = self.0.input().execute(partition, context.clone())?;
        let groups = match self.0.mode() {
            AggregateMode::Partial => partial::states(self.0.clone(), input, memory)?,
            _ => merging::results(self.0.clone(), input, memory, context, self.1.clone()),
        };
        let output_rows = MetricBuilder::new(&self.1).output_rows(partition);
        let sliced = groups.map_ok(move |all| {
            output_rows.add(all.num_rows());
            slices(all, batch_rows)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), sliced.try_flatten())))
    }
}

fn no_groups(step: &AggregateExec) -> Result<(Groups, Accumulators)> {
    let groups = Groups::new(&step.schema().fields()[..step.group_expr().expr().len()])?;
    let accumulators = step.aggr_expr().iter().map(|own| own.create_groups_accumulator());
    Ok((groups, accumulators.collect::<Result<_>>()?))
}

fn memory_of(groups: &Groups, accumulators: &Accumulators) -> usize {
    groups.size() + accumulators.iter().map(|own| own.size()).sum::<usize>()
}

/// The columns of the keys, and then those of each partial state.
fn state_columns(groups: Groups, accumulators: Accumulators) -> Result<Vec<ArrayRef>> {
    let mut columns = groups.into_keys()?;
    for mut accumulator in accumulators {
        columns.extend(accumulator.state(EmitTo::All)?);
    }
    Ok(columns)
}

fn slices(all: RecordBatch, batch_rows: usize) -> Batches {
    let rows = all.num_rows();
    let starts = (0..rows).step_by(batch_rows);
    stream::iter(starts.map(move |at| Ok(all.slice(at, batch_rows.min(rows - at))))).boxed()
}
