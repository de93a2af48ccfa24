//! Rewrites parts of a logical plan: the expressions of one step, or the uses of a materialized query.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, LogicalPlan, MaterializedCte, MaterializedCtePlan, MaterializedCteScan,
};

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

/// The rest of the statement, with what `by` makes of each use of the query.
pub fn replace_uses(
    query: &MaterializedCte,
    by: impl Fn(MaterializedCteScan) -> Result<LogicalPlan>,
) -> Result<Arc<LogicalPlan>> {
    let rest =
        query.continuation.as_ref().clone().transform_up_with_subqueries(|step| match step {
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(own)) if own.id == query.id => {
                by(own).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        });
    Ok(rest?.data.into())
}
