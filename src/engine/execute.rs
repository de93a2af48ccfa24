//! Runs a plan against one state of the catalog.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};

use super::jobs::{Batches, Budget, Message};
use super::plan::Plan;
use super::queries::Running;
use super::{Effort, Engine};
use crate::catalog::{ATTEMPTS, retry_if_changed};
use crate::error::{Error, ErrorKind, Result, bail};
use crate::sql::system::CatalogScan;
use crate::types::wire::to_plain;

/// A result is held back until it has either of these, so a small one can start again to its end.
const HELD_ROWS: usize = 1024;
const HELD_BYTES: usize = 1 << 20;

impl Engine {
    /// The rows have exactly `plan.schema`. Dropping the stream stops the work.
    pub fn execute<M: Message>(
        self: &Arc<Self>,
        plan: Plan,
    ) -> Result<BoxStream<'static, Result<M>>> {
        let running = Arc::new(self.queries.start(&plan.request.user, &plan.request.sql));
        let job = self.jobs.admit(plan.budget.clone());
        let job = job.inspect_err(|error| running.end(Some(error)))?;
        let (engine, progress) = (self.clone(), running.clone());
        let start = async move |budget| engine.rows(plan, &budget, progress).await;
        Ok(job.stream(start, move |error| running.end(error)))
    }

    /// As [`Self::execute`], for rows that come from no SQL, such as a listing of tables.
    pub fn stream<M: Message>(
        &self,
        rows: impl Future<Output = Result<Batches>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<M>>> {
        let job = self.jobs.admit(self.jobs.new_budget()?)?;
        Ok(job.stream(async move |budget| budget.run(rows).await, |_| ()))
    }

    async fn rows(
        self: &Arc<Self>,
        plan: Plan,
        budget: &Budget,
        running: Arc<Running>,
    ) -> Result<Batches> {
        let (schema, limit, mut total) = (plan.schema.clone(), self.options.max_result_bytes, 0);
        let batches = self.start(plan, budget).await?;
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
    async fn start(self: &Arc<Self>, mut plan: Plan, budget: &Budget) -> Result<Batches> {
        let (asked, mut request) = (plan.request.clone(), plan.request.clone());
        request.settings.snapshot = Some(plan.snapshot());
        let (schema, parsed) = (plan.schema.clone(), plan.parsed.clone());
        for _ in 1..ATTEMPTS {
            let was_spilling = plan.effort == Effort::Spilling;
            let must_spill = match budget.run(self.first_rows(plan)).await {
                Err(error) if error.kind == ErrorKind::Changed => was_spilling,
                Err(error) if error.kind == ErrorKind::Exhausted && !was_spilling => true,
                started => return started,
            };
            budget.abandon_attempt().await;
            let planning = async || {
                match self.plan_once(&request, &parsed, budget, must_spill).await {
                    // The snapshot has expired, and the query did not ask for that one.
                    Err(error) if error.kind == ErrorKind::OutOfRange => {
                        self.plan_once(&asked, &parsed, budget, must_spill).await
                    }
                    planned => planned,
                }
            };
            plan = budget.run(retry_if_changed(&planning)).await?;
            if plan.schema != schema {
                bail!(Changed, "the query's columns changed while it was starting; run it again");
            }
        }
        budget.run(self.first_rows(plan)).await
    }

    async fn first_rows(&self, plan: Plan) -> Result<Batches> {
        for step in &plan.steps {
            hold_scans(step).await?;
        }
        let context = self.task_context(plan.effort);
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
        if plan.effort == Effort::Heavy
            && merge.map_or(Ok(false), |root| root.exists(has_spilled))?
        {
            bail!(Exhausted, "the sort needs more memory than --query-memory allows");
        }
        Ok(stream::iter(first).map(Ok).chain(batches).boxed())
    }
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
