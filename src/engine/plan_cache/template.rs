//! A plan as it is kept, and how a statement comes to have one.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;

use super::holes::{Holes, stand_in};
use super::{Asked, PlanCache, Slot};
use crate::error::{ErrorKind, Result};
use crate::sql::bind::{Binder, Bound, Extras};
use crate::sql::context::{QueryContext, Reuse};
use crate::sql::optimize::{
    Effort, MAX_VARIANTS, Planners, Skeleton, Steps, analyzed, optimized, steps,
};
use crate::sql::parse::shape::with_literals;
use crate::sql::parse::{Statement, parse};
use crate::sql::resolve::OutputColumn;
use crate::sql::session::Dialect;
use crate::sql::system::{SealedTable, Snapshots};
use crate::sql::thread_safe::ThreadSafe;
use crate::sql::trail::Trail;

/// Guesses at the memory of a plan's parts.
const STEP_BYTES: usize = 512;
const PART_BYTES: usize = 160;

pub struct Template {
    /// Optimized, with holes.
    plan: ThreadSafe<LogicalPlan>,
    holes: Holes,
    skeleton: ThreadSafe<Option<Skeleton>>,
    pub columns: Arc<[OutputColumn]>,
    pub trail: Trail,
    snapshots: Snapshots,
    /// The version of the rows, if it is right for no other.
    rows_at: Option<u64>,
    pub(super) bytes: usize,
}

impl Template {
    pub(super) fn holds_at(&self, version: u64) -> bool {
        self.rows_at.is_none_or(|own| own == version)
    }

    /// The statement's physical plan in `context`, and the effort to run it with.
    pub async fn steps(
        &self,
        planners: &Planners,
        (asked, context): (&Asked, &Arc<QueryContext>),
        must_spill: bool,
    ) -> Result<(Effort, Steps)> {
        self.snapshots.load(context).await?;
        let fill = |filter| self.holes.fill_expression(filter, &asked.values);
        // The whole set of rules decides whether a query fails, and with which error.
        if let Some(skeleton) = self.skeleton.as_ref().filter(|_| !must_spill)
            && let Ok(planned) = skeleton.steps(planners, context, fill).await
        {
            return Ok(planned);
        }
        let plan = self.holes.fill(LogicalPlan::clone(&self.plan), &asked.values)?;
        Box::pin(steps(planners, context, &[plan], must_spill)).await
    }
}

/// Optimizes a statement that `binder` has just bound, and keeps that if it can.
pub async fn plan_and_keep(
    cache: &PlanCache,
    (sql, dialect, asked): (&str, Dialect, &Asked),
    binder: &Binder,
    bound: &Bound,
) -> Result<Arc<Template>> {
    let (context, trail) = (&binder.context, binder.context.trail.lock().clone());
    let plan = analyzed(&binder.state, context, bound.plan.clone()).await?;
    if context.session.settings.snapshot.is_some() {
        context.limit_reuse(Reuse::SameRows);
    }
    let template = |own: LogicalPlan, holes| -> Result<_> {
        let skeleton = Skeleton::of(&own)?;
        Ok(Arc::new(Template {
            bytes: memory(&own)? * if skeleton.is_some() { 1 + MAX_VARIANTS } else { 1 },
            plan: ThreadSafe::new(own),
            holes,
            skeleton: ThreadSafe::new(skeleton),
            columns: bound.columns.clone(),
            trail: trail.clone(),
            snapshots: Snapshots::of(&plan)?,
            rows_at: (context.reuse() == Reuse::SameRows).then_some(asked.versions.1),
        }))
    };
    let closed = || template(optimized(&binder.state, plan.clone())?, Holes::default());
    if context.reuse() == Reuse::Never {
        return closed();
    }
    let [known, wanted] = cache.slots(asked);
    let newly_fixed = known
        .iter()
        .zip(&wanted)
        .map(|(&own, other)| if own == *other { own } else { Slot::Fixed });
    let mut attempts = vec![wanted.clone(), newly_fixed.collect()];
    attempts.dedup();
    for slots in attempts {
        let made = if slots.contains(&Slot::Open) {
            let opening = with_holes((sql, dialect, asked), &slots, binder, (bound, &plan));
            match Box::pin(opening).await {
                Ok(Some((own, holes))) => template(own, holes)?,
                Err(error) if error.kind == ErrorKind::Changed => return Err(error),
                Ok(None) | Err(_) => continue,
            }
        } else {
            closed()?
        };
        cache.insert(asked, slots, made.clone());
        return Ok(made);
    }
    closed()
}

/// Plans the statement once more, with stand-ins for the open values, and makes holes of those. `None` unless the real values in
/// the holes then give the statement's own plan.
async fn with_holes(
    (sql, dialect, asked): (&str, Dialect, &Asked),
    slots: &[Slot],
    binder: &Binder,
    (bound, plan): (&Bound, &LogicalPlan),
) -> Result<Option<(LogicalPlan, Holes)>> {
    let (mut values, mut stand_ins) = (asked.values.clone(), Vec::new());
    for (at, value) in values.iter_mut().enumerate().filter(|(at, _)| slots[*at] == Slot::Open) {
        let Some(other) = stand_in(value) else { return Ok(None) };
        stand_ins.push((at, other.clone()));
        *value = other;
    }
    let (literals, parameters) = values.split_at(asked.literals);
    let Some(text) = with_literals(sql, literals) else { return Ok(None) };
    let Statement::Query(query) = parse(&text, dialect)?.statement else { return Ok(None) };
    let mut binder = binder.clone();
    if binder.parameters.as_ref().is_some_and(|own| !own.is_empty()) {
        binder.parameters = Some(parameters.into());
    }
    let other = binder.context.apart(binder.plan_statement(*query, Extras::None)).await.0?;
    let other_plan = analyzed(&binder.state, &binder.context, other.plan).await?;
    let (opened, holes, found) = Holes::open(other_plan, &stand_ins)?;
    let is_same = found.len() == stand_ins.len()
        && other
            .columns
            .iter()
            .map(|own| &own.label)
            .eq(bound.columns.iter().map(|own| &own.label))
        && holes.fill(opened.clone(), &asked.values)? == Holes::open(plan.clone(), &[])?.0;
    is_same.then(|| Ok((optimized(&binder.state, opened)?, holes))).transpose()
}

/// About how much the plan takes.
fn memory(plan: &LogicalPlan) -> Result<usize> {
    let mut bytes = 0;
    plan.apply_with_subqueries(|step| {
        bytes += STEP_BYTES + PART_BYTES * step.schema().fields().len();
        if let LogicalPlan::TableScan(scan) = step
            && let Ok(provider) = source_as_provider(&scan.source)
        {
            bytes += 4 * PART_BYTES * provider.schema().fields().len();
            bytes +=
                provider.downcast_ref::<SealedTable>().map_or(Ok(0), |own| memory(&own.plan))?;
        }
        step.apply_expressions(|own| {
            own.apply(|part| {
                bytes += PART_BYTES + part.as_literal().map_or(0, |own| own.size());
                Ok(TreeNodeRecursion::Continue)
            })
        })
    })?;
    Ok(bytes)
}
