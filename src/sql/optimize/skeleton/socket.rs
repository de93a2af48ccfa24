//! The place of a scan in a kept physical plan.
//!
//! The planner sees only what a socket declares: its columns, its partitions, their order, and a guess at its size. So the plan
//! is right for every scan that [fits](Socket::fits).

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
    PlanProperties, StatisticsArgs, StatisticsContext,
};

use crate::error::error;

/// Sizes up to this count as one.
const FEW_ROWS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Socket {
    /// Which of the plan's scans it is for.
    pub position: usize,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
    scan: Option<Arc<dyn ExecutionPlan>>,
}

/// Gives the planner a socket for a table of that schema.
#[derive(Debug)]
pub struct SocketTable(pub SchemaRef, pub Socket);

impl Socket {
    /// An empty one, which keeps nothing of the scan's rows.
    pub fn shaped_like(scan: &Arc<dyn ExecutionPlan>, position: usize) -> Result<Self> {
        let statistics = Arc::unwrap_or_clone(statistics_of(scan)?).to_inexact().into();
        Ok(Self { position, properties: scan.properties().clone(), statistics, scan: None })
    }

    /// Whether a plan that was made for this socket gives right answers with that scan.
    pub fn fits(&self, scan: &Arc<dyn ExecutionPlan>) -> bool {
        let own = &self.properties;
        own.partitioning.partition_count() == scan.output_partitioning().partition_count()
            && own.output_ordering() == scan.output_ordering()
    }

    /// Whether it is also a good plan for it: their sizes are within a factor of two.
    pub fn suits(&self, scan: &Arc<dyn ExecutionPlan>) -> bool {
        let rows = |of: &Statistics| of.num_rows.get_value().map_or(0, |&own| own).max(FEW_ROWS);
        statistics_of(scan).is_ok_and(|other| {
            let (own, other) = (rows(&self.statistics), rows(&other));
            own.max(other) <= 2 * own.min(other)
        })
    }

    pub fn with_scan(&self, scan: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { scan: Some(scan), ..self.clone() })
    }
}

fn statistics_of(scan: &Arc<dyn ExecutionPlan>) -> Result<Arc<Statistics>> {
    StatisticsContext::new().compute(scan.as_ref(), &StatisticsArgs::new())
}

impl DisplayAs for Socket {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Socket {
    fn name(&self) -> &str {
        "Socket"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.scan.iter().collect()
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
        Ok(Arc::new(Self { scan: children.pop(), ..Self::clone(&self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let scan = self.scan.as_ref().ok_or_else(|| error!(Internal, "a plan lacks a scan"))?;
        scan.execute(partition, context)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        arguments: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let is_all =
            arguments.partition().is_none() || self.properties.partitioning.partition_count() == 1;
        Ok(match is_all {
            true => self.statistics.clone(),
            false => Statistics::new_unknown(&self.schema()).into(),
        })
    }
}

#[async_trait]
impl TableProvider for SocketTable {
    fn schema(&self) -> SchemaRef {
        self.0.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(self.1.clone()))
    }
}
