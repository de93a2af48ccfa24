//! Sends the filters that joins and top-k sorts make up to the lake's scans, where that is cheap.
//!
//! DataFusion writes such a filter out through every projection on its way down. So
//! `SELECT a + a AS a FROM (...) ORDER BY a LIMIT 1`, 30 deep, would never be planned.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;

const MAX_GROWN_TERMS: usize = 1000;

#[derive(Debug)]
pub struct PushDownDynamicFilters;

impl PhysicalOptimizerRule for PushDownDynamicFilters {
    fn name(&self) -> &str {
        "push_down_dynamic_filters"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let reads_files = |node: &Arc<dyn ExecutionPlan>| {
            Ok(node
                .downcast_ref::<DataSourceExec>()
                .is_some_and(|scan| scan.data_source().is::<FileScanConfig>()))
        };
        match plan.exists(reads_files)? && written_out_terms(plan.as_ref())? <= MAX_GROWN_TERMS {
            true => FilterPushdown::new_post_optimization().optimize(plan, options),
            false => Ok(plan),
        }
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// At most how many terms any of the step's columns has, written out down to the scans.
fn written_out_terms(step: &dyn ExecutionPlan) -> Result<usize> {
    let mut below = 1;
    for input in step.children() {
        below = below.max(written_out_terms(input.as_ref())?);
    }
    let mut most = below;
    for output in step.downcast_ref::<ProjectionExec>().map_or(&[][..], ProjectionExec::expr) {
        let mut terms: usize = 0;
        output.expr.apply(|part| {
            terms = terms.saturating_add(if part.is::<Column>() { below } else { 1 });
            Ok(TreeNodeRecursion::Continue)
        })?;
        most = most.max(terms);
    }
    Ok(most)
}
