//! Keeps a catalog query's physical plan, less its scans.
//!
//! Only the scans depend on the state of the catalog and on the values in its filters. So each run plans those, and puts them
//! in the [sockets](socket) of a copy of the rest. That spares it DataFusion's physical planner and rules, which take longer than
//! most such queries do.

mod socket;

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::{ChildrenPropertiesMode, ExecutionPlan, ReplaceChildrenOptions};
use parking_lot::Mutex;

use super::{Effort, LIGHT_ROWS, Planners, Steps, lookups, physical, rows_scanned};
use crate::error::Result;
use crate::sql::context::QueryContext;
use crate::sql::correlation::subquery_of;
use crate::sql::system::{CatalogTable, ReportTable};
use socket::{Socket, SocketTable};

/// How many physical plans one query keeps, for scans of different sizes.
pub const MAX_VARIANTS: usize = 3;

pub struct Skeleton {
    plan: LogicalPlan,
    /// In the order of the plan's leaves.
    scans: Vec<Scan>,
    is_plain: bool,
    /// The oldest first.
    variants: Mutex<Vec<Arc<Variant>>>,
}

struct Scan {
    table: Arc<dyn TableProvider>,
    projection: Option<Vec<usize>>,
    filters: Vec<Expr>,
    limit: Option<usize>,
}

struct Variant {
    effort: Effort,
    sockets: Vec<Socket>,
    /// It is never run itself.
    root: Arc<dyn ExecutionPlan>,
}

impl Skeleton {
    /// For an optimized plan. `None` unless it reads only the catalog, has placeholders only in its scans, and has only steps whose
    /// copies share nothing.
    pub fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        use LogicalPlan::*;
        let is_of_one_run =
            |part: &Expr| Ok(subquery_of(part).is_some() || matches!(part, Expr::Placeholder(_)));
        let mut scans = Vec::new();
        let ended = plan.apply(|step| {
            let can_be_kept = match step {
                TableScan(scan) => {
                    let table = source_as_provider(&scan.source)?;
                    let is_catalog = table.is::<CatalogTable>() || table.is::<ReportTable>();
                    let (projection, filters) =
                        (scan.projection.clone(), unnormalize_cols(scan.filters.clone()));
                    scans.push(Scan { table, projection, filters, limit: scan.fetch });
                    // A bare `count(*)` is answered from the scan's exact size, which a socket hides.
                    is_catalog && scan.skip.is_none() && !scan.projected_schema.fields().is_empty()
                }
                Join(join) if join.on.is_empty() => false,
                Projection(_) | Filter(_) | Join(_) | Aggregate(_) | Window(_) | Sort(_) => {
                    !lookups::any_expression(step, |own| own.exists(is_of_one_run))?
                }
                Limit(_) | Union(_) | SubqueryAlias(_) | EmptyRelation(_) => true,
                _ => false,
            };
            Ok(if can_be_kept { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        })?;
        Ok((ended != TreeNodeRecursion::Stop).then(|| Self {
            plan: plan.clone(),
            scans,
            is_plain: lookups::is_plain(plan),
            variants: Mutex::default(),
        }))
    }

    /// As [`super::steps`]. `fill` gives a filter with values for its placeholders.
    pub async fn steps(
        &self,
        planners: &Planners,
        context: &Arc<QueryContext>,
        fill: impl Fn(Expr) -> Result<Expr>,
    ) -> Result<(Effort, Steps)> {
        // A scan of few rows has one partition, whatever the effort.
        let (state, mut scans) = (planners.state(Effort::Heavy, context), Vec::new());
        for Scan { table, projection, filters, limit } in &self.scans {
            let filters = filters.iter().cloned().map(&fill).collect::<Result<Vec<_>>>()?;
            scans.push(table.scan(&state, projection.as_deref(), &filters, *limit).await?);
        }
        let effort = match rows_scanned(&scans)? < LIGHT_ROWS {
            true if self.is_plain => Effort::Lookup,
            true => Effort::Light,
            false => Effort::Heavy,
        };
        let kept = self.variants.lock().iter().find(|own| own.serves(effort, &scans)).cloned();
        let variant = match kept {
            Some(own) => own,
            None => Box::pin(self.add_variant(planners, effort, &scans)).await?,
        };
        Ok((effort, vec![copy_with(&variant.root, &scans)?]))
    }

    async fn add_variant(
        &self,
        planners: &Planners,
        effort: Effort,
        scans: &Steps,
    ) -> Result<Arc<Variant>> {
        let mut sockets = Vec::new();
        let plan = self.plan.clone().transform_up(|step| {
            let LogicalPlan::TableScan(mut scan) = step else { return Ok(Transformed::no(step)) };
            let socket = Socket::shaped_like(&scans[sockets.len()], sockets.len())?;
            sockets.push(socket.clone());
            scan.source = provider_as_source(Arc::new(SocketTable(scan.source.schema(), socket)));
            Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
        })?;
        let root = physical(planners.state_without_context(effort), &[plan.data]).await?.remove(0);
        let (variant, mut variants) =
            (Arc::new(Variant { effort, sockets, root }), self.variants.lock());
        if variants.len() == MAX_VARIANTS {
            variants.remove(0);
        }
        variants.push(variant.clone());
        Ok(variant)
    }
}

impl Variant {
    fn serves(&self, effort: Effort, scans: &Steps) -> bool {
        // No rule for lookups goes by sizes.
        let serves = |(socket, scan): (&Socket, _)| {
            socket.fits(scan) && (effort == Effort::Lookup || socket.suits(scan))
        };
        self.effort == effort && self.sockets.iter().zip(scans).all(serves)
    }
}

/// A copy that has state of its own, and the scans in its sockets. Copies would share a join's dynamic filter, but no socket
/// takes one.
fn copy_with(step: &Arc<dyn ExecutionPlan>, scans: &Steps) -> Result<Arc<dyn ExecutionPlan>> {
    if let Some(socket) = step.downcast_ref::<Socket>() {
        return Ok(socket.with_scan(scans[socket.position].clone()));
    }
    let inputs = step.children().into_iter().map(|own| copy_with(own, scans));
    let inputs = inputs.collect::<Result<Steps>>()?;
    if inputs.is_empty() {
        return Ok(step.clone());
    }
    let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep);
    Ok(step.clone().reset_state()?.replace_children(inputs, options)?)
}
