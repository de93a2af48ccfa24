//! A date or a text that meets a timestamp takes its microseconds.
//!
//! DataFusion would turn both into nanoseconds, which end in 2262: too soon for `9999-12-31`. And
//! it cannot compare times of day in different units.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, cast};

use crate::types::TIMESTAMP;

pub fn keep_microseconds(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(test) if matches!(test.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) => {
            vec![&mut test.left, &mut test.right]
        }
        Expr::Between(test) => vec![&mut test.expr, &mut test.low, &mut test.high],
        Expr::InList(test) => test.list.iter_mut().chain([&mut *test.expr]).collect(),
        Expr::ScalarFunction(call) if call.name() == "date_trunc" => {
            let date = call
                .args
                .last_mut()
                .filter(|last| matches!(last.get_type(schema), Ok(DataType::Date32)));
            let changed = date.map(|date| *date = cast(std::mem::take(date), TIMESTAMP)).is_some();
            return Ok(Transformed::new_transformed(expr, changed));
        }
        _ => Vec::new(),
    };
    let types: Vec<_> =
        operands.iter().map(|operand| operand.get_type(schema).unwrap_or(DataType::Null)).collect();
    let mut changed = false;
    let is_time = |t: &DataType| matches!(t, DataType::Time32(_) | DataType::Time64(_));
    if types.iter().all(is_time) && types.iter().any(|t| *t != types[0]) {
        for operand in operands {
            *operand = cast(std::mem::take(operand), DataType::Time64(TimeUnit::Nanosecond));
        }
        return Ok(Transformed::yes(expr));
    }
    if let Some(timestamp) =
        types.iter().find(|t| matches!(t, DataType::Timestamp(TimeUnit::Microsecond, _)))
    {
        for (operand, _) in operands
            .into_iter()
            .zip(&types)
            .filter(|(_, t)| t.is_string() || **t == DataType::Date32)
        {
            (*operand, changed) = (cast(std::mem::take(operand), timestamp.clone()), true);
        }
    }
    Ok(Transformed::new_transformed(expr, changed))
}
