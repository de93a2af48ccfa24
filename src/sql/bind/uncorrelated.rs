//! DataFusion does not materialize a `WITH` query that has an outer column anywhere, even one that its own lateral join
//! provides. So while the statement is planned, a scan stands in for such a query.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, TableReference};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, SubqueryAlias, TableSource};

use crate::sql::resolve::UNCORRELATED;

struct StandIn(LogicalPlan);

impl TableSource for StandIn {
    fn schema(&self) -> SchemaRef {
        self.0.schema().inner().clone()
    }
}

/// For the relation whose alias is [`UNCORRELATED`].
pub fn hide(plan: LogicalPlan) -> Result<LogicalPlan> {
    if plan.all_out_ref_exprs().is_empty() {
        return Ok(plan);
    }
    LogicalPlanBuilder::scan(TableReference::bare(UNCORRELATED), Arc::new(StandIn(plan)), None)?
        .build()
}

pub fn restore(plan: LogicalPlan) -> Result<LogicalPlan> {
    let restored = plan.transform_down_with_subqueries(|step| match &step {
        LogicalPlan::TableScan(scan) if let Some(StandIn(hidden)) = scan.source.downcast_ref() => {
            let named = SubqueryAlias::try_new(hidden.clone().into(), scan.table_name.clone())?;
            Ok(Transformed::yes(LogicalPlan::SubqueryAlias(named)))
        }
        _ => Ok(Transformed::no(step)),
    });
    Ok(restored?.data)
}
