//! Mends or refuses the correlated subqueries that DataFusion turns into a join with other rows.
//!
//! It lifts a condition on the outer query above the subquery's aggregate, and groups by the inner
//! columns of that condition. That is wrong in three cases:
//!
//! - The inner side is a cast that merges values, as in `WHERE CAST(sold AS DATE) = outer.day`.
//!   There is then a group for each time, not for each day. Where the condition lies right under
//!   the aggregate, we make the cast a column, which mends it.
//! - A `LATERAL` subquery has `DISTINCT` or `GROUP BY` above a condition other than equality
//!   (apache/datafusion#25808).
//! - A total with no `GROUP BY` is a row even over no rows, which `EXISTS`, `ANY`, `ALL` and
//!   `HAVING` can tell (apache/datafusion#24960).

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Projection, lit,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};

use crate::error::error;

/// Runs after type coercion, whose casts count too.
#[derive(Debug)]
pub struct CheckSubqueries;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// `EXISTS`, `ANY` or `ALL`.
    Quantified,
    /// A scalar subquery, or that of `IN`.
    Value,
    Lateral,
}

/// What lies between the top of a subquery and one of its steps.
#[derive(Clone, Copy, Default)]
struct Above {
    filter: bool,
    correlated_filter: bool,
    /// `DISTINCT`, or `GROUP BY` with no aggregate function.
    distinct: bool,
    aggregate: bool,
    /// An aggregate with no `GROUP BY`.
    total: bool,
    /// Such a total, under a filter that DataFusion would misapply to it.
    filtered_total: bool,
}

impl AnalyzerRule for CheckSubqueries {
    fn name(&self) -> &str {
        "check_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let plan = plan.transform_up_with_subqueries(compute_keys_first)?.data;
        plan.apply_with_subqueries(|node| {
            for input in node.inputs() {
                if let LogicalPlan::Subquery(lateral) = input
                    && !matches!(node, LogicalPlan::Subquery(_))
                {
                    check(&lateral.subquery, Role::Lateral, Above::default())?;
                }
            }
            node.apply_expressions(|expr| {
                expr.apply(|part| {
                    let (inner, role) = match part {
                        Expr::Exists(test) => (&test.subquery, Role::Quantified),
                        Expr::SetComparison(test) => (&test.subquery, Role::Quantified),
                        Expr::InSubquery(test) => (&test.subquery, Role::Value),
                        Expr::ScalarSubquery(inner) => (inner, Role::Value),
                        _ => return Ok(TreeNodeRecursion::Continue),
                    };
                    check(&inner.subquery, role, Above::default())?;
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok(plan)
    }
}

/// Moves an aggregate's computed keys, such as a cast or a struct's field, into a projection under
/// its filter.
fn compute_keys_first(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(groups) = &node else { return Ok(Transformed::no(node)) };
    let LogicalPlan::Filter(filter) = &*groups.input else { return Ok(Transformed::no(node)) };
    let (schema, mut keys, mut conditions) = (filter.input.schema(), Vec::new(), Vec::new());
    for condition in split_conjunction(&filter.predicate) {
        let key = inner_key(condition).filter(|_| condition.contains_outer());
        let is_computed = match key {
            None | Some(Expr::Column(_)) => false,
            Some(key) if key.contains_outer() || key.is_volatile() => false,
            Some(Expr::Cast(cast)) if let Expr::Column(_) = *cast.expr => {
                !keeps_values_apart(&cast.expr.get_type(schema)?, cast.field.data_type())
            }
            Some(_) => true,
        };
        conditions.push(match key {
            Some(key) if is_computed => {
                let name = format!("__correlated_key_{}", keys.len());
                keys.push(key.clone().alias(&name));
                let named = |part: Expr| match &part == key {
                    true => Ok(Transformed::yes(Column::new_unqualified(&name).into())),
                    false => Ok(Transformed::no(part)),
                };
                condition.clone().map_children(named)?.data
            }
            _ => condition.clone(),
        });
    }
    let Some(predicate) = conjunction(conditions).filter(|_| !keys.is_empty()) else {
        return Ok(Transformed::no(node));
    };
    let outputs = schema.columns().into_iter().map(Expr::Column).chain(keys).collect();
    let keyed = LogicalPlan::Projection(Projection::try_new(outputs, filter.input.clone())?);
    let input = Arc::new(LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(keyed))?));
    let groups = Aggregate::try_new(input, groups.group_expr.clone(), groups.aggr_expr.clone())?;
    Ok(Transformed::yes(LogicalPlan::Aggregate(groups)))
}

/// Whether this is a `HAVING` that no total of no rows can pass, such as `count(*) > 1`.
fn drops_empty_total(having: &Filter) -> bool {
    let LogicalPlan::Aggregate(total) = &*having.input else { return false };
    let over_no_rows = |part: Expr| {
        let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
        let position = total.schema.index_of_column(column)?;
        let function = match total.aggr_expr.get(position).map(|call| call.clone().unalias()) {
            Some(Expr::AggregateFunction(call)) => call.func,
            _ => return Ok(Transformed::no(part)),
        };
        let data_type = total.schema.field(position).data_type();
        Ok(match function.name() {
            "count" => Transformed::yes(lit(ScalarValue::new_zero(data_type)?)),
            "avg" | "max" | "min" | "sum" => {
                Transformed::yes(lit(ScalarValue::try_from(data_type)?))
            }
            _ => Transformed::no(part),
        })
    };
    let context = SimplifyContext::builder().with_schema(total.schema.clone()).build();
    let verdict = having.predicate.clone().transform_up(over_no_rows);
    let verdict = verdict.and_then(|test| ExprSimplifier::new(context).simplify(test.data));
    total.group_expr.is_empty()
        && !having.predicate.contains_outer()
        && matches!(verdict, Ok(Expr::Literal(ScalarValue::Boolean(None | Some(false)), _)))
}

fn check(step: &LogicalPlan, role: Role, mut above: Above) -> Result<()> {
    match step {
        LogicalPlan::Filter(filter) => {
            check_conditions(&filter.predicate, filter.input.schema(), role, above)?;
            above.filter |= role != Role::Value || !drops_empty_total(filter);
            above.correlated_filter |= filter.predicate.contains_outer();
        }
        LogicalPlan::Join(join) => {
            let mut conditions = join.filter.iter();
            conditions.try_for_each(|on| check_conditions(on, &join.schema, role, above))?;
        }
        LogicalPlan::Distinct(_) => above.distinct = true,
        LogicalPlan::Aggregate(groups) if groups.aggr_expr.is_empty() => above.distinct = true,
        LogicalPlan::Aggregate(groups) => {
            above.aggregate = true;
            if groups.group_expr.is_empty() {
                above.total = true;
                above.filtered_total |=
                    if role == Role::Quantified { above.correlated_filter } else { above.filter };
            }
        }
        _ => {}
    }
    step.inputs().into_iter().try_for_each(|input| check(input, role, above))
}

fn check_conditions(conditions: &Expr, schema: &DFSchema, role: Role, above: Above) -> Result<()> {
    let is_regrouped = above.aggregate || (above.distinct && role == Role::Lateral);
    let refuse = |what: &str| {
        let cure = "write it as a join to a grouped subquery";
        Err(error!(Unsupported, "a correlated subquery {what} is not supported; {cure}").into())
    };
    for condition in split_conjunction(conditions) {
        if !is_regrouped || !condition.contains_outer() {
            continue;
        }
        match inner_key(condition) {
            _ if above.filtered_total => return refuse("that filters its one total"),
            Some(Expr::Column(_)) => {}
            Some(_) if above.total && role == Role::Quantified => {
                return refuse("that tests a total, and compares a column of another type");
            }
            Some(Expr::Cast(cast))
                if keeps_values_apart(&cast.expr.get_type(schema)?, cast.field.data_type()) => {}
            Some(_) => return refuse("that groups, and compares a converted or computed column"),
            // DataFusion refuses this one above an aggregate function by itself.
            None if above.aggregate => {}
            None => return refuse("that has DISTINCT or GROUP BY, and another test than equality"),
        }
    }
    Ok(())
}

/// The subquery's side of `inner = outer`.
fn inner_key(condition: &Expr) -> Option<&Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    match (left.any_column_refs(), right.any_column_refs()) {
        (true, false) => Some(left),
        (false, true) => Some(right),
        _ => None,
    }
}

fn keeps_values_apart(from: &DataType, to: &DataType) -> bool {
    use DataType::{Date32, Decimal128, Decimal256, Float32, Float64, Timestamp};
    let places = |of: &DataType| match of {
        Decimal128(_, scale) | Decimal256(_, scale) => Some(*scale),
        other => other.is_integer().then_some(0),
    };
    match (from, to) {
        (Timestamp(coarse, _), Timestamp(fine, _)) => coarse <= fine,
        (Date32, Timestamp(..)) | (Float32, Float64) => true,
        (_, Float64) if from.is_integer() => from.primitive_width() < Some(8),
        _ if places(from).is_some() && places(to).is_some() => places(from) <= places(to),
        _ => from == to || (to.is_string() && (from.is_string() || from.is_integer())),
    }
}
