//! Chooses the side of each join that goes into its hash table, by guesses that take joins to follow foreign keys.
//!
//! DataFusion guesses from distinct values, which a lake does not know. It then takes `lineitem` joined to a thousandth of `part`
//! to be larger than `orders`, and hashes all of those. Here a join keeps as much of its larger table as filters have left of
//! the smaller. DataFusion's rule still decides: it is only shown these sizes.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result, Statistics};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, NotExpr,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, StatisticsArgs, StatisticsContext};

use crate::sql::wrapper::{Role, Wrapper, wrapped};

const VARIABLE_WIDTH_BYTES: usize = 32;
const ROWS_PER_GROUP: f64 = 4.0;

/// In the place of DataFusion's rule of the same name.
#[derive(Debug)]
pub struct SelectJoins;

/// What a join's input is said to have. Its wrapper is gone again before the plan runs.
#[derive(Clone, Copy, Debug)]
struct Size {
    rows: f64,
    /// How many there would be with no filter and no join.
    unfiltered: f64,
}

impl PhysicalOptimizerRule for SelectJoins {
    fn name(&self) -> &str {
        "join_selection"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        options: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let with_size = |input: Arc<dyn ExecutionPlan>| {
            Ok(match size_of(&input) {
                Some(size) => Transformed::yes(wrapped(input, size)),
                None => Transformed::no(input),
            })
        };
        let sized = plan.transform_up(|own| {
            if own.is::<HashJoinExec>() {
                own.map_children(with_size)
            } else {
                Ok(Transformed::no(own))
            }
        });
        let selected = JoinSelection::new().optimize(sized?.data, options)?;
        let bare = |own: Arc<dyn ExecutionPlan>| {
            Ok(own
                .downcast_ref::<Wrapper<Size>>()
                .map_or(Transformed::no(own.clone()), |own| Transformed::yes(own.input.clone())))
        };
        Ok(selected.transform_up(bare)?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn size_of(plan: &Arc<dyn ExecutionPlan>) -> Option<Size> {
    let stated = || {
        let statistics =
            StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?;
        statistics.num_rows.get_value().map(|&own| own as f64)
    };
    let whole = |rows| Size { rows, unfiltered: rows };
    if let Some(known) = plan.downcast_ref::<Wrapper<Size>>() {
        return Some(known.role);
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        return Some(joined(join.join_type, size_of(&join.left)?, size_of(&join.right)?));
    }
    let [input] = *plan.children().as_slice() else { return stated().map(whole) };
    let input = size_of(input)?;
    Some(if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Size { rows: input.rows * share_kept(filter.predicate().as_ref()), ..input }
    } else if let Some(grouping) = plan.downcast_ref::<AggregateExec>() {
        let is_first_step = grouping.mode().input_mode() == AggregateInputMode::Raw;
        let groups = if is_first_step { input.rows / ROWS_PER_GROUP } else { input.rows };
        whole(stated().map_or(groups, |own| own.min(groups)))
    } else {
        Size { rows: plan.fetch().map_or(input.rows, |own| input.rows.min(own as f64)), ..input }
    })
}

fn joined(kind: JoinType, left: Size, right: Size) -> Size {
    let matched = |own: Size, other: Size| Size {
        rows: own.rows * (other.rows / other.unfiltered.max(1.0)).min(1.0),
        ..own
    };
    let inner = if left.unfiltered >= right.unfiltered {
        matched(left, right)
    } else {
        matched(right, left)
    };
    match kind {
        JoinType::Inner => inner,
        JoinType::Left => Size { rows: inner.rows.max(left.rows), ..inner },
        JoinType::Right => Size { rows: inner.rows.max(right.rows), ..inner },
        JoinType::Full => Size { rows: left.rows + right.rows, ..inner },
        JoinType::LeftSemi => matched(left, right),
        JoinType::RightSemi => matched(right, left),
        JoinType::LeftAnti | JoinType::LeftMark => left,
        JoinType::RightAnti | JoinType::RightMark => right,
    }
}

/// The customary guesses.
fn share_kept(test: &dyn PhysicalExpr) -> f64 {
    const EQUAL: f64 = 0.1;
    let unless = |is_negated, share: f64| if is_negated { 1.0 - share } else { share };
    if let Some(own) = test.downcast_ref::<BinaryExpr>() {
        let sides = || [own.left(), own.right()].map(|own| share_kept(own.as_ref()));
        match own.op() {
            Operator::And => sides().iter().product(),
            Operator::Or => sides().iter().sum::<f64>().min(1.0),
            Operator::Eq | Operator::NotEq => unless(*own.op() == Operator::NotEq, EQUAL),
            _ => 0.4,
        }
    } else if let Some(own) = test.downcast_ref::<InListExpr>() {
        unless(own.negated(), (EQUAL * own.list().len() as f64).min(0.5))
    } else if let Some(own) = test.downcast_ref::<LikeExpr>() {
        unless(own.negated(), EQUAL)
    } else if let Some(own) = test.downcast_ref::<NotExpr>() {
        1.0 - share_kept(own.arg().as_ref())
    } else if test.is::<IsNullExpr>() || test.is::<IsNotNullExpr>() {
        unless(test.is::<IsNotNullExpr>(), EQUAL)
    } else {
        0.5
    }
}

impl Role for Size {
    const NAME: &str = "SizedExec";

    fn statistics(&self, input: &dyn ExecutionPlan) -> Option<Statistics> {
        let (schema, rows) = (input.schema(), self.rows.ceil() as usize);
        let width: usize = schema
            .fields()
            .iter()
            .map(|own| own.data_type().primitive_width().unwrap_or(VARIABLE_WIDTH_BYTES))
            .sum();
        Some(Statistics {
            num_rows: Precision::Inexact(rows),
            total_byte_size: Precision::Inexact(rows.saturating_mul(width)),
            ..Statistics::new_unknown(&schema)
        })
    }
}
