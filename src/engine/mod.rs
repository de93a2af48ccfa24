//! The engine: DataFusion set up once, shared by every session.

mod execute;
mod jobs;
mod lanes;
mod plan;
mod queries;
mod reservation;
mod settings;
#[cfg(test)]
mod tests;

pub use jobs::{Batches, Message};
pub use lanes::STACK_BYTES;
pub use plan::{Plan, Planned, Prepared, Request};
pub use queries::LATENCY_BUCKETS;
pub use reservation::Reservation;
pub use settings::Settings;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool};
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use parking_lot::Mutex;

use crate::catalog::{Catalog, CatalogState};
use crate::error::Result;
use crate::lake::Storage;
use crate::lake::losses::find_losses;
use crate::sql::analyze::{CheckArithmetic, CompareIntervals, WidenOperands, whole_months};
use crate::sql::functions::canonical_uuid;
use crate::sql::functions::checked_sum;
use crate::sql::optimize::early_totals::EarlyTotals;
use crate::sql::optimize::fast_path;
use crate::sql::optimize::spilling::SortForJoins;
use crate::sql::optimize::yielding::YieldAroundJoins;
use crate::sql::thread_safe::ThreadSafe;
use crate::sql::upstream::{self, CheckSubqueries, MendCalls};
use crate::types::UTC;
use jobs::Jobs;
use queries::Queries;

#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// The catalog's name in SQL.
    pub name: String,
    pub metadata_schema: String,
    pub query_timeout: Duration,
    /// For all running queries together.
    pub query_memory: usize,
    pub max_result_bytes: usize,
    pub max_queries: usize,
    pub max_sql_bytes: usize,
}

impl Default for EngineOptions {
    fn default() -> Self {
        Self {
            name: "lake".into(),
            metadata_schema: "ducklake".into(),
            query_timeout: Duration::MAX,
            query_memory: 2 << 30,
            max_result_bytes: usize::MAX,
            max_queries: 256,
            max_sql_bytes: 1 << 20,
        }
    }
}

/// How a query is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// As `Light`, and planned with [few rules](fast_path).
    FastPath,
    /// On one core, with no exchanges.
    Light,
    /// On every core.
    Heavy,
    /// In the least memory: one core, small batches, and joins that sort, as a hash join cannot spill.
    Spilling,
}

/// A table id, and the warning about it.
type Loss = (i64, String);

pub struct Engine {
    pub catalog: Arc<Catalog>,
    pub options: EngineOptions,
    pub queries: Arc<Queries>,
    pub storage: Arc<Storage>,
    pub jobs: Jobs,
    /// Apart from the operators' pool, so that idle clients cannot keep queries from sorting.
    client_memory: Arc<dyn MemoryPool>,
    /// By effort. Building either copies every function, so it is done once.
    states: ThreadSafe<[(SessionState, Arc<TaskContext>); 4]>,
    /// The snapshot last searched for RockLake's losses, and those already logged.
    logged_losses: Mutex<(Option<i64>, HashSet<Loss>)>,
}

impl Engine {
    pub async fn new(catalog: Arc<Catalog>, options: EngineOptions) -> Result<Arc<Self>> {
        let pool = Arc::new(FairSpillPool::new(options.query_memory));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let state = |effort| session_state(effort, &options, &runtime);
        let engine = Arc::new(Self {
            states: ThreadSafe::new([
                state(Effort::FastPath)?,
                state(Effort::Light)?,
                state(Effort::Heavy)?,
                state(Effort::Spilling)?,
            ]),
            jobs: Jobs::new(options.max_queries, options.query_timeout, options.query_memory),
            client_memory: Arc::new(GreedyMemoryPool::new(options.query_memory)),
            catalog,
            options,
            queries: Arc::new(Queries::new()?),
            storage: Arc::default(),
            logged_losses: Mutex::default(),
        });
        engine.log_losses(&engine.catalog.state()).await;
        Ok(engine)
    }

    /// A state in which `now()` is this moment.
    pub fn state(&self, effort: Effort) -> SessionState {
        let mut state = self.states[effort as usize].0.clone();
        state.mark_start_execution();
        state
    }

    pub fn task_context(&self, effort: Effort) -> Arc<TaskContext> {
        self.states[effort as usize].1.clone()
    }

    /// An empty share of the pool for what clients leave with the server.
    pub fn reserve_memory(&self, purpose: &str) -> Reservation {
        Reservation::new(purpose, &self.client_memory, self.options.query_memory)
    }

    /// Warns, once each, of what RockLake's record shows that it lost.
    pub async fn log_losses(&self, catalog: &CatalogState) {
        let snapshot = catalog.head().current_snapshot();
        if catalog.head().capabilities().complete_history
            || self.logged_losses.lock().0 == Some(snapshot)
        {
            return;
        }
        // A damaged row has logged itself, and must fail only the queries that need it.
        let Ok((losses, namespace)) =
            futures::try_join!(find_losses(catalog, snapshot), catalog.namespace(snapshot))
        else {
            return;
        };
        let mut logged = self.logged_losses.lock();
        logged.0 = Some(snapshot);
        for (id, warning) in losses {
            if let Some(position) = namespace.position_of(id)
                && logged.1.insert((id, warning.clone()))
            {
                tracing::warn!(
                    table = namespace.full_name(&namespace.relations[position]),
                    "{warning}"
                );
            }
        }
    }
}

fn session_state(
    effort: Effort,
    limits: &EngineOptions,
    runtime: &Arc<RuntimeEnv>,
) -> Result<(SessionState, Arc<TaskContext>)> {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.set("datafusion.execution.time_zone", UTC)?;
    // Names arrive folded as DuckDB folds them, and DataFusion's folding goes beyond ASCII.
    options.sql_parser.enable_ident_normalization = false;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.default_null_ordering = "nulls_last".into();
    // It walks the whole plan for every relation, and drops the ORDER BY of a view.
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Only the filters of joins and top-k sorts are tested against DuckDB.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let reserve = &mut options.execution.sort_spill_reservation_bytes;
    *reserve = (*reserve).min(limits.query_memory / 32);
    if effort != Effort::Heavy {
        options.execution.target_partitions = 1;
    }
    if effort == Effort::Spilling {
        options.set("datafusion.execution.batch_size", "1024")?;
    }
    let (mut logical_rules, mut physical_rules) =
        (Optimizer::new().rules, upstream::mend_physical_rules(PhysicalOptimizer::new().rules));
    if effort == Effort::FastPath {
        options.optimizer.max_passes = 1;
        (logical_rules, physical_rules) = (fast_path::logical_rules(), fast_path::physical_rules());
    }
    upstream::mend_logical_rules(&mut logical_rules);
    logical_rules.push(Arc::new(EarlyTotals));
    if effort == Effort::Spilling {
        physical_rules.insert(0, Arc::new(SortForJoins));
    }
    physical_rules.push(Arc::new(YieldAroundJoins));
    let mut state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.clone())
        .with_default_features()
        .with_analyzer_rules(vec![
            Arc::new(ResolveGroupingFunction::new()),
            Arc::new(MendCalls),
            Arc::new(WidenOperands),
            Arc::new(TypeCoercion::new()),
            Arc::new(CheckSubqueries),
            Arc::new(CheckArithmetic),
            Arc::new(CompareIntervals),
        ])
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .build();
    state.register_udaf(checked_sum())?;
    state.register_udf(canonical_uuid())?;
    state.register_udf(whole_months())?;
    state.register_udf(upstream::levenshtein())?;
    for function in upstream::patched_aggregates(state.aggregate_functions()) {
        state.register_udaf(function)?;
    }
    let task_context = state.task_ctx();
    Ok((state, task_context))
}
