//! Runs a grouping of the lake's rows once, where a query has it several times, as when it names a `WITH` query twice.
//!
//! This comes after the optimizer. Two uses that it has given different filters are no longer equal, and each keeps its own.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{
    Expr, LogicalPlan, MaterializedCte, MaterializedCteId, MaterializedCtePlan, MaterializedCteScan,
};

use super::lookups::any_expression;
use crate::sql::correlation::subquery_of;
use crate::sql::system::LakeTableProvider;

/// Each takes a pass over the plan.
const MAX_SHARED: usize = 8;
const NAME: &str = "repeated";

/// A grouping, with what DataFusion's equality leaves out.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Identity {
    grouping: LogicalPlan,
    /// Their addresses.
    tables: Vec<usize>,
    /// A timestamp's zone is only in its type.
    literals: Vec<DataType>,
}

pub fn run_once(mut plan: LogicalPlan) -> Result<LogicalPlan> {
    for _ in 0..MAX_SHARED {
        let Some(repeated) = first_repeated(&plan)? else { break };
        plan = share(plan, &repeated)?;
    }
    Ok(plan)
}

/// Of one within another, that is the outer.
fn first_repeated(plan: &LogicalPlan) -> Result<Option<Identity>> {
    let mut groupings = Vec::new();
    plan.apply_with_subqueries(|step| {
        groupings.extend(identity(step)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut counts = HashMap::<_, usize>::new();
    groupings.iter().for_each(|own| *counts.entry(own).or_default() += 1);
    Ok(groupings.iter().find(|own| counts[own] > 1).cloned())
}

/// `None` unless the step is a grouping whose rows depend only on tables of the lake.
fn identity(step: &LogicalPlan) -> Result<Option<Identity>> {
    use LogicalPlan::*;
    if !matches!(step, Aggregate(_)) {
        return Ok(None);
    }
    let (mut tables, mut literals) = (Vec::new(), Vec::new());
    let mut may_vary = |part: &Expr| {
        literals.extend(part.as_literal().map(|own| own.data_type()));
        Ok(part.is_volatile_node()
            || subquery_of(part).is_some()
            || matches!(part, Expr::OuterReferenceColumn(..)))
    };
    let is_other = step.exists(|own| {
        let is_known = match own {
            TableScan(scan) => {
                let table = source_as_provider(&scan.source)?;
                tables.push(Arc::as_ptr(&table).addr());
                table.is::<LakeTableProvider>()
            }
            Projection(_) | Filter(_) | Join(_) | Aggregate(_) | Window(_) | Union(_) => true,
            SubqueryAlias(_) => true,
            _ => false,
        };
        Ok(!is_known || any_expression(own, |expr| expr.exists(&mut may_vary))?)
    })?;
    Ok((!is_other).then(|| Identity { grouping: step.clone(), tables, literals }))
}

/// Holds its rows at the lowest step that has all of its uses below it in any case.
fn share(plan: LogicalPlan, repeated: &Identity) -> Result<LogicalPlan> {
    let has_subquery = any_expression(&plan, |own| own.exists(|e| Ok(subquery_of(e).is_some())))?;
    if plan.inputs().len() == 1 && !has_subquery {
        return Ok(plan.map_children(|own| share(own, repeated).map(Transformed::yes))?.data);
    }
    let (id, grouping) = (MaterializedCteId::next(), &repeated.grouping);
    let rest = plan.transform_down_with_subqueries(|step| {
        if identity(&step)?.as_ref() != Some(repeated) {
            return Ok(Transformed::no(step));
        }
        let scan = MaterializedCteScan::new(id, NAME, grouping.schema().clone());
        Ok(Transformed::yes(LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan))))
    })?;
    let whole = MaterializedCte::try_new(id, NAME, grouping.clone().into(), rest.data.into())?;
    Ok(LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(whole)))
}
