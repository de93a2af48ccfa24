//! Rewrites the expressions of one step of a logical plan.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// Rewrites one node's expressions from the leaves up, keeping the names of its outputs.
pub fn rewrite_expressions(
    node: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = match node.inputs().as_slice() {
        [only] => only.schema().clone(),
        inputs => merge_schema(inputs).into(),
    };
    let names = NamePreserver::new(&node);
    let keeping_name = |expr: Expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| rewrite(expr, &schema))?.update_data(|expr| name.restore(expr)))
    };
    node.map_expressions(|expr| {
        if matches!(expr, Expr::Column(_)) {
            return Ok(Transformed::no(expr));
        }
        // Each key of `ROLLUP` and its kin is an output of its own.
        match expr {
            Expr::GroupingSet(_) => expr.map_children(keeping_name),
            other => keeping_name(other),
        }
    })
}
