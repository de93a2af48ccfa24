//! Mends or refuses single calls and operators, before their types are settled.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::and_kleene;
use arrow::compute::kernels::cmp::lt_eq;
use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::WindowFunctionDefinition::{AggregateUDF, WindowUDF};
use datafusion::logical_expr::binary::comparison_coercion;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, ScalarUDF};
use datafusion::optimizer::AnalyzerRule;

use super::arguments::{bound_centroids, check_frame, clamp_size};
use super::limits;
use super::patched_aggregate::irreversible;
use super::shifts::interruptible;
use crate::error::error;
use crate::sql::functions::function;
use crate::sql::rewrite::rewrite_expressions;
use crate::types::checked_cast;

#[derive(Debug)]
pub struct MendCalls;

impl AnalyzerRule for MendCalls {
    fn name(&self) -> &str {
        "mend_calls"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mended = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Limit(mut limit) => {
                limits::clamp(&mut limit);
                Ok(Transformed::yes(LogicalPlan::Limit(limit)))
            }
            other => rewrite_expressions(other, mend),
        });
        Ok(mended?.data)
    }
}

fn mend(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    if let Expr::WindowFunction(call) = &expr {
        check_frame(&call.params.window_frame)?;
    }
    let is_null = |given: &Expr| given.as_literal().is_some_and(|value| value.is_null());
    let changed = match &mut expr {
        // The operand would be drawn twice (apache/datafusion#25457).
        Expr::Between(test) if test.expr.is_volatile() => {
            let operands = [&mut test.expr, &mut test.low, &mut test.high];
            let call =
                between().call(operands.map(|operand| std::mem::take(&mut **operand)).into());
            return Ok(Transformed::yes(if test.negated { !call } else { call }));
        }
        // `lag(a, NULL)` would give `a`.
        Expr::WindowFunction(call)
            if matches!(call.fun.name(), "lag" | "lead")
                && call.params.args.get(1).is_some_and(is_null) =>
        {
            return Err(error!(Invalid, "the offset of {} cannot be NULL", call.fun.name()).into());
        }
        Expr::WindowFunction(call) => match &mut call.fun {
            AggregateUDF(function) if matches!(function.name(), "array_agg" | "string_agg") => {
                *function = irreversible(function.clone());
                true
            }
            WindowUDF(function)
                if matches!(function.name(), "lag" | "lead")
                    && call.params.null_treatment == Some(NullTreatment::IgnoreNulls) =>
            {
                *function = interruptible(function.clone());
                true
            }
            other => bound_centroids(other.name(), &mut call.params.args),
        },
        Expr::AggregateFunction(call) => bound_centroids(call.func.name(), &mut call.params.args),
        Expr::ScalarFunction(call) => clamp_size(call.func.name(), &mut call.args, schema),
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// `between(value, low, high)`.
fn between() -> Arc<ScalarUDF> {
    let body = |operands: &[ColumnarValue]| {
        let operands = ColumnarValue::values_to_arrays(operands)?;
        let is_ordered = |low: &ArrayRef, high: &ArrayRef| -> Result<BooleanArray> {
            let common = comparison_coercion(low.data_type(), high.data_type())
                .ok_or_else(|| error!(Invalid, "the operands of BETWEEN cannot be compared"))?;
            Ok(lt_eq(&checked_cast(low, &common)?, &checked_cast(high, &common)?)?)
        };
        let (value, low, high) = (&operands[0], &operands[1], &operands[2]);
        let is_within = and_kleene(&is_ordered(low, value)?, &is_ordered(value, high)?)?;
        Ok(ColumnarValue::Array(Arc::new(is_within)))
    };
    function("between", 3, |_| Ok(DataType::Boolean), body)
}
