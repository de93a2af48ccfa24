//! Runs a filter that has a `LIMIT` on the partitions of the lake scan below it, if that has less than a batch in each file.
//!
//! A small scan has fewer partitions than there are cores, so DataFusion deals its rows out first. That exchange passes nothing
//! on until it has a whole batch for each core, and by then most such files are read.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, Partitioning};

use crate::lake::scan::shares::only_scan;

/// It comes after the rules that add exchanges and push limits down.
#[derive(Debug)]
pub struct LimitedFilters;

impl PhysicalOptimizerRule for LimitedFilters {
    fn name(&self) -> &str {
        "limited_filters"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let replaced = plan.transform_up(|node| {
            if node.fetch().is_some()
                && let Some(filter) = node.downcast_ref::<FilterExec>()
                && let Some(exchange) = filter.input().downcast_ref::<RepartitionExec>()
                && matches!(exchange.partitioning(), Partitioning::RoundRobinBatch(_))
                && let Some((scan, source)) = only_scan(exchange)
                && let Some(&rows) = scan.statistics().num_rows.get_value()
                && rows < source.file_count() * config.execution.batch_size.get()
            {
                let direct = FilterExecBuilder::from(filter).with_input(exchange.input().clone());
                return Ok(Transformed::yes(Arc::new(direct.build()?) as _));
            }
            Ok(Transformed::no(node))
        });
        Ok(replaced?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}
