//! Keeps the planner and the optimizer from trusting a key that is none.
//!
//! If one column of a `GROUP BY` determines any other, DataFusion takes it to determine them all.
//! With `g` as `(SELECT k FROM t GROUP BY k)`, it drops the second key of
//! `SELECT k, x FROM g, u GROUP BY k, x ORDER BY k, x`. A `DISTINCT` or a `GROUP BY` above that loses
//! columns in the same way, and so rows. And the planner adds `x` to a `GROUP BY k` above it, which
//! splits the groups.
//!
//! Each step derives its dependencies anew whenever it is rebuilt. So they are forgotten as a
//! relation enters a `FROM`, and again just before every rule that reads them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{
    DFSchema, FunctionalDependencies, Result, get_target_functional_dependencies,
};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, MaterializedCtePlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

/// The rules of DataFusion's that read functional dependencies.
pub const READERS: [&str; 4] = [
    "eliminate_duplicated_expr",
    "eliminate_join",
    "optimize_projections",
    "replace_distinct_aggregate",
];

#[derive(Debug)]
pub struct ForgetFalseDependencies;

impl OptimizerRule for ForgetFalseDependencies {
    fn name(&self) -> &str {
        "forget_false_dependencies"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        forget_if_false(plan)
    }
}

pub fn without_false_dependencies(relation: LogicalPlan) -> Result<LogicalPlan> {
    if relation.schema().functional_dependencies().is_empty() {
        return Ok(relation);
    }
    Ok(forget_if_false(relation)?.data)
}

fn forget_if_false(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let search = plan.apply_with_subqueries(|step| {
        Ok(if claims_a_false_key(step) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    match search? {
        TreeNodeRecursion::Stop => plan.transform_up_with_subqueries(forget),
        _ => Ok(Transformed::no(plan)),
    }
}

/// Some columns of a `GROUP BY` are a key only if they determine all the others in its input.
fn claims_a_false_key(step: &LogicalPlan) -> bool {
    let LogicalPlan::Aggregate(groups) = step else { return false };
    let input = groups.input.schema();
    let place = |group: &Expr| input.maybe_index_of_column(group.try_as_col()?);
    let dependencies = groups.schema.functional_dependencies().iter();
    dependencies.filter(|own| own.source_indices.len() < groups.group_expr.len()).any(|own| {
        let key = own.source_indices.iter().map(|&index| place(groups.group_expr.get(index)?));
        let determined =
            get_target_functional_dependencies(input, &key.collect::<Vec<_>>()).unwrap_or_default();
        !groups
            .group_expr
            .iter()
            .all(|group| place(group).is_some_and(|at| determined.contains(&at)))
    })
}

fn forget(mut step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = match &mut step {
        LogicalPlan::Aggregate(own) => &mut own.schema,
        LogicalPlan::AsOfJoin(own) => &mut own.schema,
        LogicalPlan::Distinct(Distinct::On(own)) => &mut own.schema,
        LogicalPlan::Join(own) => &mut own.schema,
        LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(own)) => &mut own.schema,
        LogicalPlan::Projection(own) => &mut own.schema,
        LogicalPlan::RecursiveQuery(own) => &mut own.schema,
        LogicalPlan::SubqueryAlias(own) => &mut own.schema,
        LogicalPlan::Union(own) => &mut own.schema,
        LogicalPlan::Unnest(own) => &mut own.schema,
        LogicalPlan::Window(own) => &mut own.schema,
        _ => return Ok(Transformed::no(step)),
    };
    *schema = Arc::new(
        DFSchema::clone(schema).with_functional_dependencies(FunctionalDependencies::empty())?,
    );
    Ok(Transformed::yes(step))
}
