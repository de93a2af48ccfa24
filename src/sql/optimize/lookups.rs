//! Tells the optimized plans that can run as DataFusion's planner first makes them.
//!
//! Its physical rules take longer than a lookup does, and not every plan is kept. On one core,
//! no step of a plain query needs its input exchanged or sorted.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;

use crate::sql::system::{CatalogTable, ReportTable};
use crate::sql::upstream::{HideJoinOrder, PhysicalRule};

pub fn physical_rules() -> Vec<PhysicalRule> {
    vec![Arc::new(AggregateStatistics::new()), Arc::new(HideJoinOrder)]
}

/// Whether it reads only the catalog, and has no step that needs another rule in order to run.
pub fn is_plain(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    let needs_rule = |expr: &Expr| {
        Ok(match expr {
            Expr::AggregateFunction(call) => {
                call.params.distinct || !call.params.order_by.is_empty()
            }
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) => true,
            Expr::SetComparison(_) | Expr::GroupingSet(_) => true,
            _ => false,
        })
    };
    let is_other = |node: &LogicalPlan| match node {
        TableScan(scan) => Ok(!source_as_provider(&scan.source)
            .is_ok_and(|table| table.is::<CatalogTable>() || table.is::<ReportTable>())),
        // A repeated key has one column in the schema, but two in the rows.
        Aggregate(step)
            if step.group_expr.len() + step.aggr_expr.len() != step.schema.fields().len() =>
        {
            Ok(true)
        }
        Join(join) if join.on.is_empty() => Ok(true),
        Projection(_) | Filter(_) | Join(_) | Aggregate(_) | Sort(_) | Limit(_) => {
            any_expression(node, |expr| expr.exists(needs_rule))
        }
        SubqueryAlias(_) | EmptyRelation(_) | Analyze(_) => Ok(false),
        _ => Ok(true),
    };
    matches!(plan.exists(is_other), Ok(false))
}

pub fn any_expression(
    node: &LogicalPlan,
    mut test: impl FnMut(&Expr) -> Result<bool>,
) -> Result<bool> {
    use TreeNodeRecursion::{Continue, Stop};
    Ok(node.apply_expressions(|expr| Ok(if test(expr)? { Stop } else { Continue }))? == Stop)
}
