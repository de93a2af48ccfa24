//! Where Lakeflight's SQL differs from DataFusion's: nothing wraps, and nothing loses digits.

mod arithmetic;
mod casts;
mod floats;
mod function;
mod in_views;
mod intervals;
mod planners;
mod sliding;
mod sum;
mod times;

pub use arithmetic::CheckArithmetic;
pub use floats::WidenOperands;
pub use function::function;
pub use in_views::view_functions;
pub use intervals::CompareIntervals;
pub use planners::{Expressions, Types};
pub use sum::{checked_sum, sum_of_subtotals};
pub use times::whole_months;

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
