//! DataFusion's settings and optimizer rules, for each way in which a query can be run.

use std::sync::Arc;

use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use super::compact_results::CompactResults;
use super::early_totals::EarlyTotals;
use super::grouping::GroupByPosition;
use super::join_sizes::SelectJoins;
use super::likes::QuickLikes;
use super::limited_filters::LimitedFilters;
use super::lookups;
use super::shared_owners::ShareOwners;
use super::spilling::SortForJoins;
use super::yielding::YieldAroundJoins;
use crate::error::Result;
use crate::sql::context::QueryContext;
use crate::sql::thread_safe::ThreadSafe;
use crate::sql::upstream::{self, LogicalRule, PhysicalRule};
use crate::sql::{analyze, functions};
use crate::types::UTC;

/// How a query is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// As `Light`, with [few physical rules](lookups).
    Lookup,
    /// On one core, with no exchanges.
    Light,
    /// On every core.
    Heavy,
    /// In the least memory: one core, small batches, and joins that sort, as a hash join cannot spill.
    Spilling,
}

/// DataFusion, set up for each effort. Setting it up copies every function, so it is done once.
pub struct Planners(ThreadSafe<[(SessionState, Arc<TaskContext>); 4]>);

impl Planners {
    /// `query_memory` is for the operators of all queries together.
    pub fn new(query_memory: usize) -> Result<Self> {
        let pool = Arc::new(FairSpillPool::new(query_memory));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
        let state = |effort| session_state(effort, query_memory, &runtime);
        Ok(Self(ThreadSafe::new([
            state(Effort::Lookup)?,
            state(Effort::Light)?,
            state(Effort::Heavy)?,
            state(Effort::Spilling)?,
        ])))
    }

    /// A state that plans in `context`, and in which `now()` is this moment.
    pub fn state(&self, effort: Effort, context: &Arc<QueryContext>) -> SessionState {
        let mut state = self.0[effort as usize].0.clone();
        context.attach(&mut state);
        state
    }

    /// For a plan that outlives its run. A call that is planned in a context holds on to it.
    pub fn state_without_context(&self, effort: Effort) -> &SessionState {
        &self.0[effort as usize].0
    }

    pub fn task_context(&self, effort: Effort) -> Arc<TaskContext> {
        self.0[effort as usize].1.clone()
    }
}

fn rules(effort: Effort) -> (Vec<LogicalRule>, Vec<PhysicalRule>) {
    let mut logical_rules = upstream::mend_logical_rules(Optimizer::new().rules);
    let mut physical_rules = match effort {
        Effort::Lookup => lookups::physical_rules(),
        _ => upstream::mend_physical_rules(PhysicalOptimizer::new().rules),
    };
    for rule in physical_rules.iter_mut().filter(|own| own.name() == SelectJoins.name()) {
        *rule = Arc::new(SelectJoins);
    }
    logical_rules.push(Arc::new(ShareOwners));
    logical_rules.push(Arc::new(EarlyTotals));
    if effort == Effort::Spilling {
        physical_rules.insert(0, Arc::new(SortForJoins));
    }
    physical_rules.push(Arc::new(YieldAroundJoins));
    if effort != Effort::Lookup {
        physical_rules.push(Arc::new(CompactResults));
    }
    if effort == Effort::Heavy {
        physical_rules.push(Arc::new(LimitedFilters));
        physical_rules.push(Arc::new(QuickLikes));
        physical_rules.push(Arc::new(GroupByPosition));
    }
    (logical_rules, physical_rules)
}

fn session_state(
    effort: Effort,
    query_memory: usize,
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
    // Our scans read a struct whole, and this loses columns in `WHERE s.a + b = (a correlated total)`.
    // apache/datafusion#25459 lists more of its faults.
    options.optimizer.enable_leaf_expression_pushdown = false;
    // A join on integers takes an array for its table if one key in 50 of their range is there: 200 bytes a row at most.
    options.execution.perfect_hash_join_min_key_density = 0.02;
    let reserve = &mut options.execution.sort_spill_reservation_bytes;
    *reserve = (*reserve).min(query_memory / 32);
    if effort != Effort::Heavy {
        options.execution.target_partitions = 1;
    }
    if effort == Effort::Spilling {
        options.set("datafusion.execution.batch_size", "1024")?;
    }
    let (logical_rules, physical_rules) = rules(effort);
    let mut state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.clone())
        .with_default_features()
        .with_analyzer_rules(analyze::rules())
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .build();
    functions::register(&mut state)?;
    upstream::mend_functions(&mut state)?;
    let task_context = state.task_ctx();
    Ok((state, task_context))
}
