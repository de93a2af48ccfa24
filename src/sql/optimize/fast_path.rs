//! The few rules that a plain query of the catalog is planned with.
//!
//! DataFusion's whole set, in several passes, takes longer than most such queries do. Some of its
//! rules are needed for a right answer, so a plan is plain only if it is known to need none of them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::aggregate_statistics::AggregateStatistics;

use crate::sql::system::{CatalogTable, cannot_fail};
use crate::sql::upstream::{HideJoinOrder, PushDownSafeFilter};

/// For one pass.
pub fn logical_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    vec![
        Arc::new(SimplifyComputed),
        Arc::new(ExtractEquijoinPredicate::new()),
        Arc::new(EliminateFilter::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(PushDownLimit::new()),
        Arc::new(PushDownSafeFilter),
        Arc::new(OptimizeProjections::new()),
    ]
}

/// For one partition, in which no step of a plain query needs its input exchanged or sorted.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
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
        TableScan(scan) => {
            Ok(!source_as_provider(&scan.source).is_ok_and(|table| table.is::<CatalogTable>()))
        }
        // A repeated key has one column in the schema, but two in the rows.
        Aggregate(step)
            if step.group_expr.len() + step.aggr_expr.len() != step.schema.fields().len() =>
        {
            Ok(true)
        }
        Projection(_) | Filter(_) | Join(_) | Aggregate(_) | Sort(_) | Limit(_) => {
            any_expression(node, |expr| expr.exists(needs_rule))
        }
        SubqueryAlias(_) | EmptyRelation(_) | Explain(_) | Analyze(_) => Ok(false),
        _ => Ok(true),
    };
    matches!(plan.exists(is_other), Ok(false))
}

/// For a plan that these rules made: whether it can run as it is.
pub fn is_finished(plan: &LogicalPlan) -> bool {
    // Other rules can move such a filter to where it does not see the rows that would fail it.
    let may_fail = |node: &LogicalPlan| {
        Ok(matches!(node, LogicalPlan::Filter(filter) if !cannot_fail(&filter.predicate)))
    };
    // Settling the types can add an ordered aggregate.
    is_plain(plan) && matches!(plan.exists(may_fail), Ok(false))
}

/// For a plan that these rules made: whether the others might save much over many rows.
pub fn may_improve(plan: &LogicalPlan) -> bool {
    let is_call = |expr: &Expr| Ok(matches!(expr, Expr::ScalarFunction(_)));
    let found = plan.exists(|node| match node {
        LogicalPlan::Filter(_) | LogicalPlan::EmptyRelation(_) => Ok(true),
        LogicalPlan::Join(join) if join.on.is_empty() => Ok(true),
        _ => any_expression(node, |expr| expr.exists(is_call)),
    });
    found.unwrap_or(true)
}

fn any_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> Result<bool>) -> Result<bool> {
    use TreeNodeRecursion::{Continue, Stop};
    Ok(node.apply_expressions(|expr| Ok(if test(expr)? { Stop } else { Continue }))? == Stop)
}

/// A column, or tests of columns that hold no constant part to fold.
fn is_simple(expr: &Expr) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    match expr {
        Expr::Column(_) => true,
        Expr::IsNull(tested) | Expr::IsNotNull(tested) => matches!(**tested, Expr::Column(_)),
        Expr::BinaryExpr(BinaryExpr { left, op: And | Or, right }) => {
            is_simple(left) && is_simple(right)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            matches!((&**left, &**right), (Expr::Column(_), Expr::Column(_) | Expr::Literal(..)))
        }
        _ => false,
    }
}

/// Leaves alone a step whose expressions are all simple.
#[derive(Debug)]
struct SimplifyComputed;

impl OptimizerRule for SimplifyComputed {
    fn name(&self) -> &str {
        "simplify_computed"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match any_expression(&node, |expr| Ok(!is_simple(expr)))? {
            true => SimplifyExpressions::new().rewrite(node, config),
            false => Ok(Transformed::no(node)),
        }
    }
}
