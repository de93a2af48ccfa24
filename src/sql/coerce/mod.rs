//! Gives a plan DuckDB's types and casts. A statement under `duckdb`, and every view, passes through here.
//!
//! Each implicit cast is written out, and each cast whose values are not Arrow's becomes a call of
//! ours. So nothing after this stage knows of dialects, and one plan can hold SQL of both. With `n` a
//! `SMALLINT` and `t` a timestamp:
//!
//! ```text
//! n / 2 > '1.5' AND t || 'Z' LIKE '2026%'
//! CAST(n AS Float64) / Float64(2) > Float64(1.5) AND cast_to_VARCHAR(t) || 'Z' LIKE '2026%'
//! ```

mod calls;
mod casts;
mod expressions;
pub mod input_order;
mod overrides;

pub use overrides::first_override;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, LogicalPlan, MaterializedCtePlan, Projection, Subquery, Union, Values,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;

use super::resolve::AS_WRITTEN;
use crate::error::error;
use crate::types::Zone;
use crate::types::value::{canonical, common_type};
use casts::{Caster, Typed, common_of, no_common_type};
use expressions::Context;

/// The alias of a view's plan, or of any other whose types are settled.
pub const SETTLED: &str = "Settled";

pub fn coerce(plan: LogicalPlan, state: &SessionState, zone: Zone) -> Result<LogicalPlan> {
    // It matches the arguments of `grouping()` with the keys, which are renamed here.
    let plan = ResolveGroupingFunction::new().analyze(plan, state.config_options())?;
    Coercion { state, caster: Caster(zone) }.plan(plan, &[])
}

/// For an expression that reads no table.
pub fn coerce_constant(expr: Expr, state: &SessionState, zone: Zone) -> Result<Expr> {
    let coercion = Coercion { state, caster: Caster(zone) };
    Ok(coercion.context(&DFSchema::empty().into(), &[], |context| context.coerce(expr))?.expr)
}

struct Coercion<'a> {
    state: &'a SessionState,
    caster: Caster,
}

impl Coercion<'_> {
    /// `outer` has the schemas of the queries around it, the innermost last.
    fn plan(&self, plan: LogicalPlan, outer: &[DFSchemaRef]) -> Result<LogicalPlan> {
        if matches!(&plan, LogicalPlan::SubqueryAlias(own) if own.alias.table() == SETTLED) {
            return Ok(plan);
        }
        if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own)) = plan {
            let body = self.plan(own.cte.as_ref().clone(), outer)?;
            let mut own = input_order::hand_to_uses(&own, body)?;
            own.continuation = self.plan(Arc::unwrap_or_clone(own.continuation), outer)?.into();
            return Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own)));
        }
        let planned: Vec<_> =
            plan.inputs().into_iter().map(|input| input.schema().clone()).collect();
        // The right side of a join may be lateral.
        let (is_join, mut visible) = (matches!(plan, LogicalPlan::Join(_)), outer.to_vec());
        let with_inputs = plan.map_children(|input| {
            let input = self.plan(input, &visible)?;
            visible.extend(is_join.then(|| input.schema().clone()));
            Ok(Transformed::yes(input))
        });
        match with_inputs?.data {
            LogicalPlan::TableScan(scan) => Ok(LogicalPlan::TableScan(scan)),
            LogicalPlan::Union(union) => self.union(union),
            // At this stage only `INTERSECT` and `EXCEPT` are joins in which NULLs match.
            LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
                let types = common_types(&[join.left.clone(), join.right.clone()])?;
                join.left = self.with_types(join.left, &types)?;
                join.right = self.with_types(join.right, &types)?;
                self.expressions(LogicalPlan::Join(join), outer)?.recompute_schema()
            }
            LogicalPlan::Values(values) => self.values(values, outer),
            LogicalPlan::Subquery(own) => Ok(LogicalPlan::Subquery(Subquery {
                outer_ref_columns: own.subquery.all_out_ref_exprs(),
                ..own
            })),
            // Its scans were planned with the types of before.
            LogicalPlan::RecursiveQuery(mut own) => {
                own.static_term = self.widened(own.static_term, &planned[0])?;
                own.recursive_term = self.with_types(own.recursive_term, &types_of(&planned[0]))?;
                Ok(LogicalPlan::RecursiveQuery(own))
            }
            node => self.expressions(input_order::keep(node)?, outer)?.recompute_schema(),
        }
    }

    fn context<T>(
        &self,
        schema: &DFSchemaRef,
        outer: &[DFSchemaRef],
        work: impl FnOnce(&Context) -> T,
    ) -> T {
        let subquery = |plan| self.plan(plan, &[outer, std::slice::from_ref(schema)].concat());
        let with_types = |plan, types: &[DataType]| self.with_types(plan, types);
        work(&Context {
            state: self.state,
            caster: self.caster,
            schema,
            outer,
            variables: Vec::new(),
            subquery: &subquery,
            with_types: &with_types,
        })
    }

    fn expressions(&self, mut node: LogicalPlan, outer: &[DFSchemaRef]) -> Result<LogicalPlan> {
        let schema = match node.inputs().as_slice() {
            [only] => only.schema().clone(),
            inputs => merge_schema(inputs).into(),
        };
        self.context(&schema, outer, |context| {
            let as_type = |expr: &mut Expr, wanted: &DataType| -> Result<()> {
                *expr = self.caster.cast(context.coerce(std::mem::take(expr))?, wanted)?.expr;
                Ok(())
            };
            let compared = |left: &mut Expr, right: &mut Expr| -> Result<()> {
                let operands = vec![
                    context.coerce(std::mem::take(left))?,
                    context.coerce(std::mem::take(right))?,
                ];
                [&mut *left, &mut *right]
                    .into_iter()
                    .zip(self.caster.comparable(operands)?)
                    .for_each(|(place, own)| *place = own.expr);
                Ok(())
            };
            match &mut node {
                LogicalPlan::Filter(filter) => as_type(&mut filter.predicate, &DataType::Boolean)?,
                LogicalPlan::Limit(limit) => limit
                    .skip
                    .iter_mut()
                    .chain(&mut limit.fetch)
                    .try_for_each(|own| as_type(own, &DataType::Int64))?,
                LogicalPlan::Sort(sort) => {
                    for key in &mut sort.expr {
                        key.expr = self
                            .caster
                            .sortable(context.coerce(std::mem::take(&mut key.expr))?)?
                            .expr;
                    }
                }
                LogicalPlan::Join(join) => {
                    join.on.iter_mut().try_for_each(|(left, right)| compared(left, right))?;
                    join.filter.iter_mut().try_for_each(|own| as_type(own, &DataType::Boolean))?;
                }
                LogicalPlan::AsOfJoin(join) => {
                    join.on.iter_mut().try_for_each(|(left, right)| compared(left, right))?;
                    let condition = &mut *join.match_condition;
                    compared(&mut condition.left, &mut condition.right)?;
                }
                LogicalPlan::Unnest(_) => {}
                _ => {
                    let names = NamePreserver::new(&node);
                    let keeping_name = |expr: Expr| {
                        let name = names.save(&expr);
                        Ok(Transformed::yes(name.restore(context.coerce(expr)?.expr)))
                    };
                    let each = |expr: Expr| match expr {
                        Expr::Column(_) => Ok(Transformed::no(expr)),
                        Expr::GroupingSet(_) => expr.map_children(keeping_name),
                        other => keeping_name(other),
                    };
                    return Ok(node.map_expressions(each)?.data);
                }
            }
            Ok(node)
        })
    }

    fn union(&self, union: Union) -> Result<LogicalPlan> {
        let types = common_types(&union.inputs)?;
        let inputs = union.inputs.into_iter().map(|input| self.with_types(input, &types));
        Union::try_new_with_loose_types(inputs.collect::<Result<_>>()?).map(LogicalPlan::Union)
    }

    /// DataFusion has cast each item to a type of its own choice, outside the mark of what was written.
    fn values(
        &self,
        Values { schema, values }: Values,
        outer: &[DFSchemaRef],
    ) -> Result<LogicalPlan> {
        let as_written =
            |item: Expr| match if let Expr::Cast(cast) = item { *cast.expr } else { item } {
                Expr::ScalarFunction(mut call) if call.name() == AS_WRITTEN => call.args.remove(0),
                Expr::Literal(value, _) if value.is_null() => Expr::default(),
                literal => literal,
            };
        let mut columns: Vec<Vec<Typed>> =
            schema.fields().iter().map(|_| Vec::with_capacity(values.len())).collect();
        let mut rows = vec![Vec::new(); values.len()];
        self.context(&DFSchema::empty().into(), outer, |context| {
            let mut items = values.into_iter().flat_map(|row| row.into_iter().enumerate());
            items.try_for_each(|(at, item)| {
                context.coerce(as_written(item)).map(|own| columns[at].push(own))
            })
        })?;
        let mut fields = Vec::new();
        for (column, field) in columns.into_iter().zip(schema.fields()) {
            let common = common_of(&column)?;
            for (row, item) in rows.iter_mut().zip(column) {
                row.push(self.caster.cast_exactly(item, &common)?.expr);
            }
            fields.push(Field::new(field.name(), common, true));
        }
        Ok(LogicalPlan::Values(Values {
            schema: DFSchema::from_unqualified_fields(fields.into(), HashMap::new())?.into(),
            values: rows,
        }))
    }

    /// With the types of `planned`, which must hold all of its values.
    fn widened(&self, plan: Arc<LogicalPlan>, planned: &DFSchema) -> Result<Arc<LogicalPlan>> {
        let wanted = types_of(planned);
        let holds = |(own, wanted): (&DataType, &DataType)| {
            common_type(&canonical(own), &canonical(wanted)) == Some(canonical(wanted))
        };
        if !types_of(plan.schema()).iter().zip(&wanted).all(holds) {
            return Err(error!(
                Unsupported,
                "a column of a recursive WITH query mixes types; cast it"
            )
            .into());
        }
        self.with_types(plan, &wanted)
    }

    fn with_types(&self, plan: Arc<LogicalPlan>, wanted: &[DataType]) -> Result<Arc<LogicalPlan>> {
        let types = types_of(plan.schema());
        if types == wanted {
            return Ok(plan);
        }
        let outputs = plan.schema().columns().into_iter().zip(types).zip(wanted).map(
            |((column, data_type), wanted)| {
                let (relation, name) = (column.relation.clone(), column.name.clone());
                Ok(
                    match self
                        .caster
                        .cast_exactly(Typed { expr: column.into(), data_type }, wanted)?
                        .expr
                    {
                        same @ Expr::Column(_) => same,
                        cast => cast.alias_qualified(relation, name),
                    },
                )
            },
        );
        Ok(LogicalPlan::Projection(Projection::try_new(outputs.collect::<Result<_>>()?, plan)?)
            .into())
    }
}

/// For the sides of a set operation. Text takes in any other type here, where elsewhere it is read as that type.
fn common_types(sides: &[Arc<LogicalPlan>]) -> Result<Vec<DataType>> {
    let meet = |a: DataType, b: DataType| match (&a, &b) {
        (DataType::Utf8, _) | (_, DataType::Utf8) => Ok(DataType::Utf8),
        _ => common_type(&a, &b).ok_or_else(|| no_common_type(&a, &b)),
    };
    let of_column = |at: usize| {
        let mut types = sides.iter().map(|own| canonical(own.schema().field(at).data_type()));
        types.try_fold(DataType::Null, meet)
    };
    (0..sides[0].schema().fields().len()).map(of_column).collect()
}

fn types_of(schema: &DFSchema) -> Vec<DataType> {
    schema.fields().iter().map(|own| own.data_type().clone()).collect()
}
