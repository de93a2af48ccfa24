//! Intervals compare by their length, with a month as 30 days and a day as 24 hours.
//!
//! Arrow compares months, then days, then nanoseconds, so `25 hours` would be less than `1 day`.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::AnalyzerRule;

use crate::error::error;
use crate::sql::functions::times::INTERVAL_LENGTH;
use crate::sql::rewrite::rewrite_expressions;

/// Runs after type coercion, which turns a difference of times into an interval beside one.
#[derive(Debug)]
pub struct CompareIntervals;

impl AnalyzerRule for CompareIntervals {
    fn name(&self) -> &str {
        "compare_intervals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let mut node = rewrite_expressions(node, rewrite)?;
            if matches!(node.data, LogicalPlan::Sort(_) | LogicalPlan::Join(_)) {
                let schema = merge_schema(&node.data.inputs());
                let keys: Vec<&mut Expr> = match &mut node.data {
                    LogicalPlan::Sort(sort) => {
                        sort.expr.iter_mut().map(|key| &mut key.expr).collect()
                    }
                    LogicalPlan::Join(join) => {
                        join.on.iter_mut().flat_map(|(a, b)| [a, b]).collect()
                    }
                    _ => Vec::new(),
                };
                node.transformed |= by_length(keys, &schema);
            }
            Ok(node)
        });
        Ok(rewritten?.data)
    }
}

fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let has_interval = |values: &[Expr]| values.iter().any(|value| is_interval(value, schema));
    let refuse = |name: &str| {
        Err(error!(Unsupported, "{name} cannot take intervals here; compare them, or use ORDER BY")
            .into())
    };
    let changed = match &mut expr {
        Expr::BinaryExpr(test)
            if matches!(
                test.op,
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            ) =>
        {
            by_length([&mut *test.left, &mut *test.right], schema)
        }
        Expr::Between(test) => {
            by_length([&mut *test.expr, &mut *test.low, &mut *test.high], schema)
        }
        Expr::InList(test) => by_length(test.list.iter_mut().chain([&mut *test.expr]), schema),
        Expr::InSubquery(test) if is_interval(&test.expr, schema) => {
            return refuse("IN (SELECT ...)");
        }
        Expr::SetComparison(test) if is_interval(&test.expr, schema) => {
            return refuse("ANY or ALL");
        }
        Expr::ScalarFunction(call)
            if matches!(call.name(), "greatest" | "least" | "nullif")
                && has_interval(&call.args) =>
        {
            return refuse(call.name());
        }
        Expr::WindowFunction(call)
            if matches!(call.fun.name(), "min" | "max") && has_interval(&call.params.args) =>
        {
            return refuse(call.fun.name());
        }
        Expr::WindowFunction(call) => {
            by_length(call.params.order_by.iter_mut().map(|key| &mut key.expr), schema)
        }
        Expr::AggregateFunction(call)
            if matches!(call.func.name(), "min" | "max") && has_interval(&call.params.args) =>
        {
            let value = call.params.args[0].clone();
            let order =
                INTERVAL_LENGTH.call(vec![value.clone()]).sort(call.func.name() == "min", false);
            let Expr::AggregateFunction(mut first) = first_value(value, vec![order]) else {
                return refuse(call.func.name());
            };
            first.params.filter = call.params.filter.take();
            *call = first;
            true
        }
        Expr::AggregateFunction(call) => {
            by_length(call.params.order_by.iter_mut().map(|key| &mut key.expr), schema)
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn is_interval(value: &Expr, schema: &DFSchema) -> bool {
    matches!(value.get_type(schema), Ok(DataType::Interval(_)))
}

fn by_length<'a>(operands: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for operand in operands.into_iter().filter(|operand| is_interval(operand, schema)) {
        (*operand, changed) = (INTERVAL_LENGTH.call(vec![std::mem::take(operand)]), true);
    }
    changed
}
