//! Finds where a plan of the dialect `datafusion` has a meaning that is not DuckDB's.
//!
//! `docs/sql.md` lists the overrides. An implicit cast is not in the plan yet, and so is not found.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast};

use super::SETTLED;
use crate::sql::functions::library::{Aggregate, Scalar};
use crate::types::Zone;
use crate::types::value::{Conversion, sql_name};

/// DataFusion's functions that give another value than DuckDB's of the same name for everyday arguments.
const FUNCTIONS: [&str; 15] = [
    "array_distinct",
    "array_has_all",
    "array_has_any",
    "array_intersect",
    "array_resize",
    "array_sort",
    "array_to_string",
    "arrays_zip",
    "levenshtein",
    "regexp_replace",
    "sha256",
    "split_part",
    "string_to_array",
    "substr",
    "to_hex",
];

/// The first one, in a few words such as "/ of integers".
pub fn first_override(plan: &LogicalPlan) -> Result<Option<String>> {
    let mut found = None;
    plan.apply_with_subqueries(|node| {
        if matches!(node, LogicalPlan::SubqueryAlias(own) if own.alias.table() == SETTLED) {
            return Ok(TreeNodeRecursion::Jump);
        }
        let schema = merge_schema(&node.inputs());
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                found = override_in(part, &schema);
                Ok(if found.is_some() {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            })
        })
    })?;
    Ok(found)
}

fn override_in(expr: &Expr, schema: &DFSchema) -> Option<String> {
    let is =
        |own: &Expr, test: fn(&DataType) -> bool| own.get_type(schema).is_ok_and(|own| test(&own));
    let has_other_text = |own: &Expr| {
        is(own, |own| {
            own.is_floating() || own.is_nested() || (own.is_temporal() && *own != DataType::Date32)
        })
    };
    Some(match expr {
        Expr::BinaryExpr(own) => match own.op {
            Operator::Divide
                if is(&own.right, DataType::is_integer) && is(&own.left, DataType::is_integer) =>
            {
                "/ of integers".into()
            }
            Operator::StringConcat if has_other_text(&own.left) || has_other_text(&own.right) => {
                "|| of a value that is not text".into()
            }
            Operator::RegexMatch | Operator::RegexNotMatch => "~".into(),
            _ => return None,
        },
        Expr::SimilarTo(_) => "SIMILAR TO".into(),
        Expr::Like(test)
            if test.pattern.as_literal()?.try_as_str()??.contains('\\')
                && test.escape_char.is_none() =>
        {
            "a backslash in LIKE".into()
        }
        Expr::Cast(Cast { expr: operand, field })
        | Expr::TryCast(TryCast { expr: operand, field }) => {
            let (from, to) = (operand.get_type(schema).ok()?, field.data_type());
            let how = Conversion { zone: Zone::UTC, is_lenient: true };
            let differs = match operand.as_literal() {
                Some(value) if from.is_string() => {
                    value.cast_to(to).ok()?.to_array().ok()?
                        != how.array(&value.to_array().ok()?, to).ok()?
                }
                _ => {
                    (to.is_string() && has_other_text(operand))
                        || (from.is_string() && !to.is_string() && matches!(expr, Expr::TryCast(_)))
                }
            };
            differs.then(|| format!("a cast of {} to {}", sql_name(&from), sql_name(to)))?
        }
        Expr::ScalarFunction(call) if !call.func.inner().is::<Scalar>() => {
            let differs = match call.name() {
                "character_length" => call.args.iter().any(|own| is(own, DataType::is_nested)),
                "concat" | "concat_ws" => call.args.iter().any(has_other_text),
                "date_part" => {
                    call.args.iter().any(|own| is(own, |own| matches!(own, DataType::Duration(_))))
                }
                name => FUNCTIONS.contains(&name),
            };
            differs.then(|| format!("the function {}", call.name()))?
        }
        Expr::AggregateFunction(call)
            if call.func.name() == "string_agg" && !call.func.inner().is::<Aggregate>() =>
        {
            call.params
                .args
                .iter()
                .any(has_other_text)
                .then(|| "the function string_agg".to_owned())?
        }
        _ => return None,
    })
}
