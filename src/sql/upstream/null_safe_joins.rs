//! Turns `IS NOT DISTINCT FROM` into join keys only when no rule is left to mix them with others.
//!
//! A join has one flag for whether NULL matches NULL, and DataFusion's rules move keys between joins
//! without regard to it. `t JOIN u ON t.a IS NOT DISTINCT FROM u.a WHERE t.b = u.b` would match
//! NULL to NULL on `b` too.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// DataFusion's rule, but for the joins whose flag it would set or contradict.
#[derive(Debug)]
pub struct ExtractPlainKeys;

impl OptimizerRule for ExtractPlainKeys {
    fn name(&self) -> &str {
        "extract_equijoin_predicate"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        node: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if !matches!(&node, LogicalPlan::Join(join) if join.filter.is_some()) {
            return Ok(Transformed::no(node));
        }
        let extracted = ExtractEquijoinPredicate::new().rewrite(node.clone(), config)?;
        Ok(match &extracted.data {
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
                Transformed::no(node)
            }
            _ => extracted,
        })
    }
}

/// For a plan that the optimizer has finished.
pub fn hash_null_safe_joins(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<LogicalPlan> {
    let extracted = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if join.on.is_empty() => {
            ExtractEquijoinPredicate::new().rewrite(node, config)
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(extracted?.data)
}
