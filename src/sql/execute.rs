//! Runs a plan against one state of the catalog, within the budgets.

use std::panic::AssertUnwindSafe;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{Array, RecordBatch};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::FutureExt;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::runtime::{Handle, Runtime};
use tokio::sync::mpsc;

use super::engine::Effort;
use super::providers::CatalogScan;
use super::queries::Running;
use super::wire::to_plain;
use super::{Engine, EngineOptions, Plan};
use crate::error::{ErrorKind, Result, bail, error};

/// Planning recurses as deep as the SQL nests. Only the part that is used takes memory.
pub const STACK_BYTES: usize = 256 << 20;
/// How often a query starts again because a commit changed what it was loading.
const ATTEMPTS: usize = 20;
/// Before each attempt in the least memory, since the last one gives its memory back only as its
/// tasks end.
const SPILL_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(1)];

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Heavy work has threads of its own, so that the system shares the cores between it and calls.
static WORKERS: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.thread_name("query").thread_stack_size(STACK_BYTES).enable_all().build()
});

impl Engine {
    /// Batches have exactly `plan.schema`. Dropping the stream stops the work.
    pub fn execute(self: &Arc<Self>, plan: Plan) -> Result<Batches> {
        let running = self.queries.start(&plan.request.user, &plan.request.sql);
        let permit = self.permits.clone().try_acquire_owned().map_err(|_| {
            error!(
                Exhausted,
                "the server is running its --max-queries of {}; try again",
                self.options.max_queries
            )
        });
        let permit = permit.inspect_err(|error| running.end(Some(error)))?;
        let (sender, mut receiver) = mpsc::channel(2);
        let is_heavy =
            matches!(plan.effort, Effort::Heavy | Effort::Spilling) || plan.request.may_be_slow();
        let (engine, runtime) = (self.clone(), runtime(is_heavy)?);
        let _entered = runtime.enter();
        let mut work = Box::pin(async move {
            // If this is cancelled, its place is free before it shows as ended.
            let (running, permit) = (running, permit);
            let outcome = guarded(&engine.options, engine.send_rows(plan, &sender, &running)).await;
            drop(permit);
            running.end(outcome.as_ref().err());
            outcome
        });
        // A lookup in cached rows ends at once, so its whole reply goes out in one write.
        let outcome = match (!is_heavy).then(|| work.as_mut().now_or_never()).flatten() {
            Some(outcome) => std::future::ready(Ok(outcome)).left_future(),
            None => SpawnedTask::spawn(work).right_future(),
        };
        let failure = stream::once(outcome).filter_map(async |joined| {
            joined.unwrap_or_else(|error| Err(error.into())).err().map(Err)
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context))
            .map(Ok)
            .chain(failure)
            .boxed())
    }

    async fn send_rows(
        self: &Arc<Self>,
        plan: Plan,
        sender: &mpsc::Sender<RecordBatch>,
        running: &Running,
    ) -> Result<()> {
        let (schema, limit) = (plan.schema.clone(), self.options.max_result_bytes);
        let (mut batches, mut total) = (self.start(plan).await?, 0);
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() == 0 {
                continue;
            }
            let batch = to_plain(&batch, &schema)?;
            let sizes =
                batch.columns().iter().map(|column| column.to_data().get_slice_memory_size());
            let bytes: usize = sizes.sum::<Result<_, _>>()?;
            total += bytes;
            if total > limit {
                bail!(
                    Exhausted,
                    "the result is over the {limit} bytes that --max-result-size allows; add a LIMIT"
                );
            }
            running.sent(batch.num_rows(), bytes);
            sender.send(batch).await.map_err(|_| error!(Cancelled, "the client went away"))?;
        }
        Ok(())
    }

    /// Until the first batch, a query can start again: on a newer state if its own has gone, or
    /// with joins that spill if it ran out of memory.
    async fn start(self: &Arc<Self>, mut plan: Plan) -> Result<Batches> {
        let mut request = plan.request.clone();
        request.settings.snapshot = Some(plan.snapshot());
        let schema = plan.schema.clone();
        let mut spill_pauses = SPILL_PAUSES.into_iter();
        for _ in 1..ATTEMPTS {
            let must_spill = plan.effort == Effort::Spilling;
            let must_spill = match self.first_batch(plan).await {
                Err(error) if error.kind == ErrorKind::Changed => must_spill,
                Err(error) if error.kind == ErrorKind::Exhausted => {
                    tokio::time::sleep(spill_pauses.next().ok_or(error)?).await;
                    true
                }
                started => return started,
            };
            plan = retry_if_changed(|| self.plan_once(&request, must_spill)).await?;
            if plan.schema != schema {
                bail!(Changed, "the query's columns changed while it was starting; run it again");
            }
        }
        self.first_batch(plan).await
    }

    async fn first_batch(&self, plan: Plan) -> Result<Batches> {
        for step in &plan.steps {
            hold_scans(step).await?;
        }
        let context = self.task_context(plan.effort);
        let merge =
            plan.steps.first().filter(|root| root.name() == "SortPreservingMergeExec").cloned();
        let runs = stream::iter(plan.steps).map(move |step| execute_stream(step, context.clone()));
        let mut batches = runs.try_flatten().err_into().boxed();
        let first = batches.try_next().await?;
        // Merging partitions that have spilled can run out of memory when it is too late to start again.
        let has_spilled = |node: &Arc<dyn ExecutionPlan>| {
            Ok(node.metrics().and_then(|all| all.spill_count()) > Some(0))
        };
        if plan.effort == Effort::Heavy
            && merge.map_or(Ok(false), |root| root.exists(has_spilled))?
        {
            bail!(Exhausted, "the sort needs more memory than --query-memory allows");
        }
        Ok(stream::iter(first.map(Ok)).chain(batches.fuse()).boxed())
    }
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

pub async fn retry_if_changed<T, F: Future<Output = Result<T>>>(
    attempt: impl Fn() -> F,
) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.kind == ErrorKind::Changed => {}
            done => return done,
        }
    }
    attempt().await
}

/// Runs `work` under the time limit, and away from the calls if it `is_heavy`.
pub async fn within_budget<T: Send + 'static>(
    options: &EngineOptions,
    is_heavy: bool,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    if !is_heavy {
        return guarded(options, work).await;
    }
    let task = {
        let runtime = runtime(true)?;
        let _entered = runtime.enter();
        SpawnedTask::spawn(work)
    };
    guarded(options, async { task.await? }).await
}

async fn guarded<T>(options: &EngineOptions, work: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = options.query_timeout;
    match tokio::time::timeout(limit, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(done)) => done,
        Ok(Err(_)) => {
            bail!(Internal, "the query met a fault in the engine; the server's log has it")
        }
        Err(_) => bail!(
            TimedOut,
            "the query ran past the --query-timeout of {}",
            humantime::format_duration(limit)
        ),
    }
}

fn runtime(is_heavy: bool) -> Result<Handle> {
    if !is_heavy {
        return Ok(Handle::current());
    }
    let workers = WORKERS.as_ref().map_err(|e| error!(Exhausted, "cannot start threads: {e}"))?;
    Ok(workers.handle().clone())
}
