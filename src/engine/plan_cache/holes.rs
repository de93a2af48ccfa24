//! Takes values out of an analyzed plan, and puts others in.
//!
//! A hole is a constant that a filter compares with a column of the same type. Nothing but that comparison's result can
//! depend on it, and the optimizer takes it for a parameter. The constant is a value, or whole-number arithmetic on values.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit};

use crate::error::{Result, error};
use crate::sql::functions::arithmetic::{ADD, MULTIPLY, SUBTRACT};
use crate::sql::functions::is_lookup;
use crate::sql::parse::parameter_index;

/// By the number of its placeholder, how each hole gets its constant.
#[derive(Default)]
pub struct Holes(Vec<Formula>);

#[derive(PartialEq)]
enum Formula {
    /// The statement's value at that position.
    Value(usize),
    Constant(ScalarValue),
    Cast(Box<Formula>, DataType),
    /// Both operands have the type of the result.
    Arithmetic(Operator, Box<[Formula; 2]>),
}

/// A value of the same kind that no statement is likely to have. `None` if that kind cannot be a hole.
pub fn stand_in(value: &ScalarValue) -> Option<ScalarValue> {
    // Odd and large, so that a cast to a float and back changes it.
    let number = rand::random_range(1 << 30..i32::MAX) | 1;
    let other = match value {
        _ if value.is_null() => return None,
        ScalarValue::Int64(Some(own)) if i32::try_from(*own).is_err() => {
            ScalarValue::from(i64::from(number) << 31 | 1)
        }
        ScalarValue::Int32(_) | ScalarValue::Int64(_) => number.into(),
        // Whatever trims text or changes its case changes this.
        _ if value.data_type().is_string() => format!(" Stand-in {number} ").into(),
        _ => return None,
    };
    other.cast_to(&value.data_type()).ok().filter(|own| own != value)
}

impl Holes {
    /// The plan with a hole wherever it compares a column with what comes from `values`, and the positions of those that it found.
    /// The other constants that could be holes are worked out, so two plans that differ only in holes become equal.
    pub fn open(
        plan: LogicalPlan,
        values: &[(usize, ScalarValue)],
    ) -> Result<(LogicalPlan, Self, HashSet<usize>)> {
        let (mut formulas, mut found) = (Vec::new(), HashSet::new());
        let mut visit = |mut test: Expr| {
            for operand in compared_constants(&mut test) {
                let mut used = Vec::new();
                let Some(formula) = Formula::of(operand, values, &mut used) else { continue };
                if used.is_empty() {
                    formula.result(&[]).into_iter().for_each(|own| *operand = lit(own));
                    continue;
                }
                found.extend(used);
                let at = formulas.iter().position(|own| *own == formula).unwrap_or_else(|| {
                    formulas.push(formula);
                    formulas.len() - 1
                });
                let field = Field::new("", operand.get_type(&DFSchema::empty())?, false);
                let hole =
                    Placeholder::new_with_field(format!("${}", at + 1), Some(Arc::new(field)));
                *operand = Expr::Placeholder(hole);
            }
            Ok(Transformed::yes(test))
        };
        let opened = plan.transform_up_with_subqueries(|step| match step {
            LogicalPlan::Filter(_) | LogicalPlan::Join(_) => {
                step.map_expressions(|own| own.transform_up(&mut visit))
            }
            _ => Ok(Transformed::no(step)),
        });
        Ok((opened?.data, Self(formulas), found))
    }

    /// Fails if a value does not fit its hole.
    pub fn fill(&self, plan: LogicalPlan, values: &[ScalarValue]) -> Result<LogicalPlan> {
        if self.0.is_empty() {
            return Ok(plan);
        }
        let filled = |own| Ok(Transformed::yes(self.fill_expression(own, values)?));
        Ok(plan.transform_up_with_subqueries(|step| step.map_expressions(filled))?.data)
    }

    pub fn fill_expression(&self, expr: Expr, values: &[ScalarValue]) -> Result<Expr> {
        let filled = expr.transform_up(|part| {
            let Expr::Placeholder(hole) = &part else { return Ok(Transformed::no(part)) };
            let value = parameter_index(&hole.id).and_then(|at| self.0.get(at)?.result(values));
            let value = value.ok_or_else(|| error!(Invalid, "a value does not fit a kept plan"))?;
            Ok(Transformed::yes(lit(value)))
        });
        Ok(filled?.data)
    }
}

impl Formula {
    /// `used` gets the positions of the values that are in it.
    fn of(operand: &Expr, values: &[(usize, ScalarValue)], used: &mut Vec<usize>) -> Option<Self> {
        let is_kept = |own: &DataType| {
            matches!(own, DataType::Int32 | DataType::Int64 | DataType::Utf8 | DataType::Utf8View)
        };
        Some(match operand {
            Expr::Literal(own, None) if is_kept(&own.data_type()) && !own.is_null() => {
                let is_own = |value| converted(value, &own.data_type()).as_ref() == Some(own);
                let Some(&(at, _)) = values.iter().find(|(_, value)| is_own(value)) else {
                    return Some(Self::Constant(own.clone()));
                };
                used.push(at);
                Self::Cast(Self::Value(at).into(), own.data_type())
            }
            Expr::Cast(cast) if is_kept(cast.field.data_type()) => {
                let from = cast.expr.get_type(&DFSchema::empty()).ok()?;
                let to =
                    Some(cast.field.data_type()).filter(|to| to.is_string() == from.is_string())?;
                Self::Cast(Self::of(&cast.expr, values, used)?.into(), to.clone())
            }
            Expr::ScalarFunction(call) => {
                let known = [
                    (&ADD, Operator::Plus),
                    (&SUBTRACT, Operator::Minus),
                    (&MULTIPLY, Operator::Multiply),
                ];
                let (_, operator) = known.into_iter().find(|(own, _)| ****own == *call.func)?;
                let [left, right] = call.args.as_slice() else { return None };
                let operands = [Self::of(left, values, used)?, Self::of(right, values, used)?];
                Self::Arithmetic(operator, operands.into())
            }
            _ => return None,
        })
    }

    /// `None` if a number does not fit its type.
    fn result(&self, values: &[ScalarValue]) -> Option<ScalarValue> {
        match self {
            Self::Value(at) => values.get(*at).cloned(),
            Self::Constant(own) => Some(own.clone()),
            Self::Cast(own, data_type) => converted(&own.result(values)?, data_type),
            Self::Arithmetic(operator, operands) => {
                let (left, right) = (operands[0].result(values)?, operands[1].result(values)?);
                let (a, b) = (integer(&left)?, integer(&right)?);
                let result = match operator {
                    Operator::Plus => a.checked_add(b),
                    Operator::Minus => a.checked_sub(b),
                    _ => a.checked_mul(b),
                };
                converted(&result?.into(), &left.data_type())
            }
        }
    }
}

/// The operands that a test compares a column with.
fn compared_constants(test: &mut Expr) -> Vec<&mut Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let is_column = |own: &Expr| match own {
        Expr::ScalarFunction(call) => is_lookup(&call.func),
        other => other.try_as_col().is_some(),
    };
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) => {
            match (is_column(left), is_column(right)) {
                (true, _) => vec![right],
                (_, true) => vec![left],
                _ => Vec::new(),
            }
        }
        Expr::Between(own) if is_column(&own.expr) => vec![&mut own.low, &mut own.high],
        Expr::InList(own) if is_column(&own.expr) => own.list.iter_mut().collect(),
        _ => Vec::new(),
    }
}

/// The same integer or the same text in that type.
fn converted(value: &ScalarValue, data_type: &DataType) -> Option<ScalarValue> {
    let text = || value.try_as_str().flatten().map(str::to_owned);
    Some(match data_type {
        DataType::Int32 => i32::try_from(integer(value)?).ok()?.into(),
        DataType::Int64 => integer(value)?.into(),
        DataType::Utf8 => ScalarValue::Utf8(Some(text()?)),
        DataType::Utf8View => ScalarValue::Utf8View(Some(text()?)),
        _ => return None,
    })
}

fn integer(value: &ScalarValue) -> Option<i64> {
    match value {
        ScalarValue::Int32(own) => own.map(i64::from),
        ScalarValue::Int64(own) => *own,
        _ => None,
    }
}
