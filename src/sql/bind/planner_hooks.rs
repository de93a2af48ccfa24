//! Hooks into DataFusion's SQL planner: DuckDB's type names, field names and division.

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, cast};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};

use crate::types::{TIMESTAMP, UTC};

/// Times are microseconds, as in the lake; nanoseconds would end in the year 2262.
#[derive(Debug)]
pub struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, name: &ast::DataType) -> Result<Option<FieldRef>> {
        use TimezoneInfo::{Tz, WithTimeZone};
        use ast::DataType as Sql;
        let data_type = match name {
            Sql::Timestamp(None, Tz | WithTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
            }
            Sql::Timestamp(None, _) | Sql::Datetime(None) => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            Sql::Time(None, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                DataType::Time64(TimeUnit::Microsecond)
            }
            Sql::Float(ast::ExactNumberInfo::Precision(25..=53)) => DataType::Float64,
            Sql::Uuid | Sql::JSON => DataType::Utf8,
            Sql::HugeInt | Sql::UHugeInt => DataType::Decimal256(39, 0),
            Sql::UBigInt => DataType::Decimal128(20, 0),
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}

#[derive(Debug)]
pub struct Expressions {
    /// DuckDB's `/` gives a float even for two integers.
    pub float_division: bool,
}

impl ExprPlanner for Expressions {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if self.float_division
            && expr.op == BinaryOperator::Divide
            && expr.left.get_type(schema)?.is_integer()
            && expr.right.get_type(schema)?.is_integer()
        {
            expr.left = cast(expr.left, DataType::Float64);
        }
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        if matches!(expr.op, Plus | Minus | Multiply | Divide | Modulo) {
            // Going by the right operand first keeps a long chain of sums quick to plan.
            match expr.right.get_type(schema) {
                Ok(DataType::Interval(_) | DataType::Duration(_)) => {
                    date_to_timestamp(&mut expr.left, schema)
                }
                Ok(DataType::Date32)
                    if matches!(expr.left.get_type(schema), Ok(DataType::Interval(_))) =>
                {
                    date_to_timestamp(&mut expr.right, schema);
                }
                _ => {}
            }
            to_signed(&mut expr.left, schema);
            to_signed(&mut expr.right, schema);
        }
        Ok(PlannerResult::Original(expr))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let Some(Some(wanted)) = name.try_as_str()
            && let Some(field) = find_field(&access.expr.get_type(schema)?, wanted)
        {
            *name = ScalarValue::from(field.name().as_str());
        }
        Ok(PlannerResult::Original(access))
    }
}

/// DataFusion would drop the hours of an interval that is added to a date.
fn date_to_timestamp(operand: &mut Expr, schema: &DFSchema) {
    if matches!(operand.get_type(schema), Ok(DataType::Date32)) {
        *operand = cast(std::mem::take(operand), TIMESTAMP);
    }
}

/// `row_number()` and its like are unsigned, and would not subtract or divide as integers do.
fn to_signed(operand: &mut Expr, schema: &DFSchema) {
    let is_exempt = matches!(operand, Expr::BinaryExpr(_) | Expr::Literal(..));
    if !is_exempt && matches!(operand.get_type(schema), Ok(DataType::UInt64)) {
        *operand = cast(std::mem::take(operand), DataType::Int64);
    }
}

/// A struct's fields keep their case, and match without it.
fn find_field(parent: &DataType, name: &str) -> Option<FieldRef> {
    let DataType::Struct(fields) = parent else { return None };
    fields.iter().find(|field| field.name().eq_ignore_ascii_case(name)).cloned()
}
