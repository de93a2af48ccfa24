//! Leaves out of a materialized query the columns that no use reads, and the rows that every use filters out.
//!
//! DataFusion pushes nothing into such a query. This comes after its optimizer, which has moved each use's projection and
//! filters next to that use. With `k = 5` on one use and `k = 6` on the other, the body is filtered by `k = 5 OR k = 6`, and
//! optimized again.

use std::collections::BTreeSet;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, disjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, MaterializedCte, MaterializedCteId, MaterializedCtePlan,
    MaterializedCteScan, Projection,
};

use super::lookups::any_expression;
use crate::sql::correlation::subquery_of;
use crate::sql::rewrite::replace_uses;

/// One scan of the query, with the steps above it that only filter, compute or rename. A position is among the body's columns.
struct Use {
    /// The positions that are read.
    columns: BTreeSet<usize>,
    /// Over the body's columns.
    conditions: Vec<Expr>,
    /// The position of each of the top step's outputs, unless it is computed.
    origins: Vec<Option<usize>>,
}

pub fn leave_out(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    // A query's uses may be in the bodies of later ones, which are below it.
    let narrowed = plan.transform_up_with_subqueries(|step| match &step {
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(own))
            if let Some(query) = narrowed(own, state)? =>
        {
            Ok(Transformed::yes(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(query))))
        }
        _ => Ok(Transformed::no(step)),
    });
    Ok(narrowed?.data)
}

fn narrowed(query: &MaterializedCte, state: &SessionState) -> Result<Option<MaterializedCte>> {
    let (mut columns, mut conditions) = (BTreeSet::new(), Vec::new());
    query.continuation.apply_with_subqueries(|step| {
        let Some(found) = use_at(step, query)? else { return Ok(TreeNodeRecursion::Continue) };
        columns.extend(found.columns);
        conditions.push(conjunction(found.conditions));
        Ok(TreeNodeRecursion::Jump)
    })?;
    let all = query.cte.schema().columns();
    // Rows that are only counted still need a column to be spilled in.
    if columns.is_empty() && !all.is_empty() {
        columns.insert(0);
    }
    let mut body = query.cte.clone();
    match conditions.into_iter().collect::<Option<Vec<_>>>().and_then(disjunction) {
        Some(any) => body = LogicalPlan::Filter(Filter::try_new(any, body)?).into(),
        None if columns.len() == all.len() => return Ok(None),
        None => {}
    }
    let outputs = columns.iter().map(|&at| Expr::Column(all[at].clone())).collect();
    let body = LogicalPlan::Projection(Projection::try_new(outputs, body)?);
    // Another copy of this query may keep other rows.
    let id = MaterializedCteId::next();
    let rest = replace_uses(query, |MaterializedCteScan { name, schema, .. }| {
        let fields = columns.iter().map(|&at| schema.qualified_field(at));
        let fields = fields.map(|(table, field)| (table.cloned(), field.clone())).collect();
        let schema = DFSchema::new_with_metadata(fields, schema.metadata().clone())?;
        let scan = MaterializedCteScan::new(id, name, schema.into());
        Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)))
    })?;
    let body = state.optimizer().optimize(body, state, |_, _| {})?;
    MaterializedCte::try_new(id, &query.name, body.into(), rest).map(Some)
}

/// `None` unless the step is the top of a use.
fn use_at(step: &LogicalPlan, query: &MaterializedCte) -> Result<Option<Use>> {
    let input = match step {
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(own)) if own.id == query.id => {
            let all = 0..own.schema.fields().len();
            let (columns, origins) = (all.clone().collect(), all.map(Some).collect());
            return Ok(Some(Use { columns, conditions: Vec::new(), origins }));
        }
        LogicalPlan::SubqueryAlias(own) => return use_at(&own.input, query),
        // It can hold further uses, and name any column.
        _ if any_expression(step, |own| own.exists(|part| Ok(subquery_of(part).is_some())))? => {
            return Ok(None);
        }
        LogicalPlan::Filter(own) => &own.input,
        LogicalPlan::Projection(own) => &own.input,
        _ => return Ok(None),
    };
    let Some(mut found) = use_at(input, query)? else { return Ok(None) };
    let origin = |column: &Column| found.origins[input.schema().maybe_index_of_column(column)?];
    match step {
        LogicalPlan::Filter(own) => {
            for condition in split_conjunction(&own.predicate) {
                let is_plain = !condition.is_volatile() && !condition.contains_outer();
                if is_plain && condition.column_refs().into_iter().all(|own| origin(own).is_some())
                {
                    let in_body = condition.clone().transform(|part| {
                        Ok(match part.try_as_col().and_then(origin) {
                            Some(at) => {
                                Transformed::yes(query.cte.schema().qualified_field(at).into())
                            }
                            None => Transformed::no(part),
                        })
                    });
                    found.conditions.push(in_body?.data);
                }
            }
        }
        LogicalPlan::Projection(own) => {
            if matches!(**input, LogicalPlan::MaterializedCte(_)) {
                found.columns =
                    own.expr.iter().flat_map(Expr::column_refs).filter_map(origin).collect();
            }
            found.origins = own
                .expr
                .iter()
                .map(|own| own.clone().unalias().try_as_col().and_then(origin))
                .collect();
        }
        _ => {}
    }
    Ok(Some(found))
}
