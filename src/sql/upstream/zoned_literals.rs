//! DataFusion takes two timestamp literals for equal if their numbers are, whatever their zones. So it
//! would compute `iv + TIMESTAMP '2024-01-01'` and `iv + TIMESTAMPTZ '2024-01-01'` once, and give both
//! outputs one type. A plan that has such twins keeps its common subexpressions.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub struct ShareUnlessZonesDiffer;

impl OptimizerRule for ShareUnlessZonesDiffer {
    fn name(&self) -> &str {
        "common_sub_expression_eliminate"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match has_twins(&plan)? {
            true => Ok(Transformed::no(plan)),
            false => CommonSubexprEliminate::new().rewrite(plan, config),
        }
    }
}

fn has_twins(plan: &LogicalPlan) -> Result<bool> {
    let mut zones = HashMap::new();
    let walk = plan.apply(|step| {
        step.apply_expressions(|expr| {
            expr.apply(|part| {
                Ok(match part.as_literal().map(|own| (own, own.data_type())) {
                    Some((value, DataType::Timestamp(_, zone)))
                        if *zones.entry(value.clone()).or_insert_with(|| zone.clone()) != zone =>
                    {
                        TreeNodeRecursion::Stop
                    }
                    _ => TreeNodeRecursion::Continue,
                })
            })
        })
    });
    Ok(walk? == TreeNodeRecursion::Stop)
}
