//! Runs a plan against one state of the catalog.
//!
//! The first rows are held back, so that a query can still start again unseen: on the newer state if a
//! commit changed what it was loading, or in the least memory if it ran out.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, StreamExt, TryStreamExt};

use super::Engine;
use super::jobs::{Batches, Budget};
use super::plan::{Plan, plan_query};
use super::queries::Running;
use crate::catalog::{ATTEMPTS, retry_if_changed};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::metering::release_freed_memory;
use crate::sql::optimize::Effort;
use crate::sql::system::CatalogScan;
use crate::types::wire::to_plain;

/// A result is held back until it has either of these, so a small one can start again to its end.
const HELD_ROWS: usize = 1024;
const HELD_BYTES: usize = 1 << 20;

pub async fn rows(
    engine: &Engine,
    plan: Plan,
    budget: &Budget,
    running: Arc<Running>,
) -> Result<Batches> {
    let (schema, limit, mut total) = (plan.schema.clone(), engine.options.max_result_bytes, 0);
    let batches = start(engine, plan, budget).await?;
    let batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    let plain = batches.map(move |batch| {
        let batch = to_plain(&batch?, &schema)?;
        let bytes = own_bytes(&batch)?;
        total += bytes;
        if total > limit {
            bail!(
                Exhausted,
                "the result is over the {limit} bytes that --max-result-size allows; add a LIMIT"
            );
        }
        running.sent(batch.num_rows(), bytes);
        Ok(batch)
    });
    Ok(plain.boxed())
}

/// Until it has sent a row, a query can start again: on a newer state if its own has gone, or
/// in the least memory if it ran out.
async fn start(engine: &Engine, mut plan: Plan, budget: &Budget) -> Result<Batches> {
    let (asked, mut request) = (plan.request.clone(), plan.request.clone());
    request.session.settings.snapshot = Some(plan.snapshot());
    let (schema, parsed) = (plan.schema.clone(), plan.parsed.clone());
    for _ in 1..ATTEMPTS {
        let was_spilling = plan.effort == Effort::Spilling;
        let must_spill = match budget.run(first_rows(engine, plan)).await {
            Err(error) if error.kind == ErrorKind::Changed => was_spilling,
            Err(error) if error.kind == ErrorKind::Exhausted && !was_spilling => true,
            started => return started,
        };
        budget.abandon_attempt().await;
        if must_spill {
            release_freed_memory();
        }
        let planning = async || {
            match plan_query(engine, &request, &parsed, budget, must_spill).await {
                // The snapshot has expired, and the query did not ask for that one.
                Err(error) if error.kind == ErrorKind::OutOfRange => {
                    plan_query(engine, &asked, &parsed, budget, must_spill).await
                }
                planned => planned,
            }
        };
        plan = budget.run(retry_if_changed(&planning)).await?;
        if plan.schema != schema {
            bail!(Changed, "the query's columns changed while it was starting; run it again");
        }
    }
    budget.run(first_rows(engine, plan)).await
}

async fn first_rows(engine: &Engine, plan: Plan) -> Result<Batches> {
    for step in &plan.steps {
        hold_scans(step).await?;
    }
    let context = engine.planners.task_context(plan.effort);
    let merge = plan.steps.first().filter(|root| root.is::<SortPreservingMergeExec>()).cloned();
    let runs = stream::iter(plan.steps).map(move |step| execute_stream(step, context.clone()));
    let mut batches = runs.try_flatten().err_into::<Error>().fuse().boxed();
    let (mut first, mut rows, mut bytes) = (Vec::new(), 0, 0);
    while rows < HELD_ROWS
        && bytes < HELD_BYTES
        && let Some(batch) = batches.try_next().await?
    {
        (rows, bytes) = (rows + batch.num_rows(), bytes + own_bytes(&batch)?);
        first.push(batch);
    }
    // Merging partitions that have spilled can run out of memory when it is too late to start again.
    let has_spilled = |node: &Arc<dyn ExecutionPlan>| {
        Ok(node.metrics().and_then(|all| all.spill_count()) > Some(0))
    };
    if plan.effort == Effort::Heavy && merge.map_or(Ok(false), |root| root.exists(has_spilled))? {
        bail!(Exhausted, "the sort needs more memory than --query-memory allows");
    }
    Ok(stream::iter(first).map(Ok).chain(batches).boxed())
}

/// Without the rest of the buffers that it is a slice of.
fn own_bytes(batch: &RecordBatch) -> Result<usize> {
    let sizes = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
    Ok(sizes.sum::<Result<_, _>>()?)
}

async fn hold_scans(plan: &Arc<dyn ExecutionPlan>) -> Result<()> {
    let mut sources = Vec::new();
    plan.apply(|node| {
        sources
            .extend(node.downcast_ref::<DataSourceExec>().map(|exec| exec.data_source().clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let scans = sources.iter().filter_map(|source| source.downcast_ref::<CatalogScan>());
    futures::future::try_join_all(scans.map(CatalogScan::hold).collect::<Vec<_>>()).await.map(drop)
}
