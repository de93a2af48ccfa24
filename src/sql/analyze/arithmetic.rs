//! Integer `+`, `-` and `*` that fail on overflow, and float arithmetic whose NaN sorts last.

use std::sync::Arc;

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ScalarUDF,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::physical_expr_common::datum::apply;

use crate::metering::Lazy;
use crate::sql::functions::function;
use crate::sql::rewrite::rewrite_expressions;
use crate::types::with_one_nan;

/// Runs after type coercion, and before constants are folded with wrapping arithmetic.
#[derive(Debug)]
pub struct CheckArithmetic;

impl AnalyzerRule for CheckArithmetic {
    fn name(&self) -> &str {
        "check_arithmetic"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| rewrite_expressions(node, checked))?.data)
    }
}

type Kernel = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

fn binary(name: &str, kernel: Kernel) -> Arc<ScalarUDF> {
    function(name, 2, |types| Ok(types[0].clone()), move |v| Ok(apply(&v[0], &v[1], kernel)?))
}

static ADD: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("add", numeric::add));
static SUBTRACT: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("subtract", numeric::sub));
static MULTIPLY: Lazy<Arc<ScalarUDF>> = Lazy::new(|| binary("multiply", numeric::mul));
static NEGATE: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    function(
        "negate",
        1,
        |types| Ok(types[0].clone()),
        |values| {
            Ok(ColumnarValue::Array(numeric::neg(&ColumnarValue::values_to_arrays(values)?[0])?))
        },
    )
});

static ONE_NAN: Lazy<Arc<ScalarUDF>> = Lazy::new(|| {
    let body = |values: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(with_one_nan(ColumnarValue::values_to_arrays(values)?.remove(0))))
    };
    function("one_nan", 1, |types| Ok(types[0].clone()), body)
});

fn checked(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Divide, Minus, Modulo, Multiply, Plus};
    let is_integer = |operand: &Expr| operand.get_type(schema).map(|t| t.is_integer());
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus | Multiply), right })
            if is_integer(&right)? && is_integer(&left)? =>
        {
            let function = match op {
                Plus => &ADD,
                Minus => &SUBTRACT,
                _ => &MULTIPLY,
            };
            Transformed::yes(function.call(vec![*left, *right]))
        }
        Expr::Negative(operand) if is_integer(&operand)? => {
            Transformed::yes(NEGATE.call(vec![*operand]))
        }
        Expr::Negative(_)
        | Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply | Divide | Modulo, .. })
            if expr.get_type(schema)?.is_floating() =>
        {
            Transformed::yes(ONE_NAN.call(vec![expr]))
        }
        other => Transformed::no(other),
    })
}
