//! Plans `FROM t, unnest(t.l)` as `SELECT t.*, unnest(t.l) FROM t`. DataFusion cannot turn a lateral
//! subquery that reads no table of its own into a join, and needs none.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullHandling, Result};
use datafusion::logical_expr::builder::unnest_with_options;
use datafusion::logical_expr::{
    Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Projection, lit,
};

pub fn unnest_in_place(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if let Some(plain) = without_join(join)? => {
            Ok(Transformed::yes(plain))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

fn without_join(join: &Join) -> Result<Option<LogicalPlan>> {
    let keeps_all_rows = match join.join_type {
        JoinType::Inner => false,
        JoinType::Left if join.filter.as_ref().is_none_or(|own| *own == lit(true)) => true,
        _ => return Ok(None),
    };
    let LogicalPlan::SubqueryAlias(named) = &*join.right else { return Ok(None) };
    let LogicalPlan::Subquery(lateral) = &*named.input else { return Ok(None) };
    let Some(rows) = over(&join.left, &lateral.subquery, keeps_all_rows)? else { return Ok(None) };
    let width = join.left.schema().fields().len();
    let outputs = rows.schema().columns().into_iter().zip(join.schema.iter()).enumerate();
    let outputs = outputs.map(|(at, (own, (table, field)))| match at < width {
        true => Expr::Column(own),
        false => Expr::Column(own).alias_qualified(table.cloned(), field.name()),
    });
    let joined = LogicalPlanBuilder::new(LogicalPlan::Projection(Projection::try_new(
        outputs.collect(),
        rows.into(),
    )?));
    match join.filter.clone() {
        Some(condition) => joined.filter(condition)?.build().map(Some),
        None => joined.build().map(Some),
    }
}

/// The subquery's steps over the rows of `left`, whose columns they pass on before their own. `None`
/// if a step reads a table, or looks at several rows.
fn over(
    left: &Arc<LogicalPlan>,
    step: &LogicalPlan,
    keeps_all_rows: bool,
) -> Result<Option<LogicalPlan>> {
    let input = match step {
        LogicalPlan::EmptyRelation(one) if one.produce_one_row => {
            return Ok(Some(LogicalPlan::clone(left)));
        }
        LogicalPlan::Projection(own) => &own.input,
        LogicalPlan::Unnest(own) => &own.input,
        _ => return Ok(None),
    };
    let Some(input) = over(left, input, keeps_all_rows)? else { return Ok(None) };
    // Apart from the columns of `left`, whose names the subquery may repeat.
    let own_name = |name: &str| Column::new_unqualified(format!("Lateral:{name}"));
    let within = |part: Expr| {
        Ok(Transformed::yes(match part {
            Expr::OuterReferenceColumn(_, column) if left.schema().has_column(&column) => {
                Expr::Column(column)
            }
            Expr::Column(column) => Expr::Column(own_name(&column.name)),
            other => other,
        }))
    };
    Ok(Some(match step {
        LogicalPlan::Projection(own) => {
            // For a row with no match, any other value would have to become NULL.
            if keeps_all_rows
                && matches!(*own.input, LogicalPlan::Unnest(_))
                && !own
                    .expr
                    .iter()
                    .all(|own| matches!(own.clone().unalias_nested().data, Expr::Column(_)))
            {
                return Ok(None);
            }
            let outputs = own.expr.iter().zip(own.schema.fields());
            let outputs = outputs.map(|(expr, field)| {
                Ok(expr
                    .clone()
                    .unalias()
                    .transform_up(within)?
                    .data
                    .alias(own_name(field.name()).name))
            });
            let outputs =
                left.schema().columns().into_iter().map(|own| Ok(Expr::Column(own))).chain(outputs);
            LogicalPlan::Projection(Projection::try_new(
                outputs.collect::<Result<_>>()?,
                input.into(),
            )?)
        }
        LogicalPlan::Unnest(own)
            if own.struct_type_columns.is_empty()
                && own.options.recursions.iter().all(|each| each.depth == 1) =>
        {
            let mut options = own.options.clone();
            for each in &mut options.recursions {
                (each.input_column, each.output_column) =
                    (own_name(&each.input_column.name), own_name(&each.output_column.name));
            }
            if keeps_all_rows {
                options.null_handling = NullHandling::PreserveAndExpandEmpty;
            }
            unnest_with_options(
                input,
                own.exec_columns.iter().map(|column| own_name(&column.name)).collect(),
                options,
            )?
        }
        _ => return Ok(None),
    }))
}
