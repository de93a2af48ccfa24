//! The engine: what Flight and the shell call to have a statement planned and run.
//!
//! Every call takes a [`Session`], and does its work as a [job](jobs), which has a deadline, a place
//! among `--max-queries` and a budget of memory. A query takes two calls, as Flight SQL does:
//!
//! ```text
//! let request = engine.request(&session, "SELECT count(*) FROM orders")?;
//! let Planned::Query(plan) = engine.plan(&request).await? else { ... };   // its schema is known
//! let batches = engine.execute(*plan)?;                                   // its rows stream
//! ```

mod commands;
mod describe;
mod execute;
mod first_rows;
mod head_start;
mod jobs;
mod lanes;
mod plan;
mod queries;
mod reservation;
#[cfg(test)]
mod tests;

pub use jobs::{Batches, Message};
pub use lanes::STACK_BYTES;
pub use plan::{Plan, Request};
pub use queries::LATENCY_BUCKETS;
pub use reservation::Reservation;

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use futures::stream::BoxStream;

use crate::catalog::{Catalog, retry_if_changed};
use crate::error::{Result, bail, error};
use crate::lake::losses::LossLog;
use crate::sql::bind::Binder;
use crate::sql::bind::listing::Listing;
use crate::sql::bind::parameters::ExpectedTypes;
use crate::sql::bind::time_travel::snapshot_of;
use crate::sql::context::{QueryContext, ServerContext, SnapshotRef};
use crate::sql::optimize::{Effort, Planners};
use crate::sql::parse::{Parsed, parse};
use crate::sql::session::{Dialect, Session, Settings};
use first_rows::FirstRows;
use head_start::HeadStart;
use jobs::{Budget, Jobs};
use queries::Queries;

#[derive(Clone, Debug)]
pub struct EngineOptions {
    /// The catalog's name in SQL.
    pub name: String,
    pub metadata_schema: String,
    /// Of a session that has set none.
    pub dialect: Dialect,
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
            dialect: Dialect::default(),
            query_timeout: Duration::MAX,
            query_memory: 2 << 30,
            max_result_bytes: usize::MAX,
            max_queries: 256,
            max_sql_bytes: 1 << 20,
        }
    }
}

pub struct Engine {
    pub catalog: Arc<Catalog>,
    pub options: EngineOptions,
    pub queries: Arc<Queries>,
    server: Arc<ServerContext>,
    planners: Planners,
    jobs: Jobs,
    /// Apart from the operators' pool, so that idle clients cannot keep queries from sorting.
    client_memory: Arc<dyn MemoryPool>,
    losses: LossLog,
}

pub enum Planned {
    Query(Box<Plan>),
    /// A statement that gives no rows, as the settings that the session should have after it.
    Command(Settings),
}

/// What can be told of a statement without running it.
pub struct Prepared {
    pub is_command: bool,
    pub parameters: ExpectedTypes,
    /// `None` if it depends on the parameters' values.
    pub schema: Option<SchemaRef>,
    /// Of a query that waits for no values.
    pub plan: Option<Plan>,
}

impl Engine {
    pub async fn new(catalog: Arc<Catalog>, options: EngineOptions) -> Result<Arc<Self>> {
        let queries = Arc::new(Queries::new()?);
        let server = Arc::new(ServerContext {
            catalog_name: options.name.clone(),
            metadata_schema: options.metadata_schema.clone(),
            dialect: options.dialect,
            storage: Arc::default(),
            queries: queries.clone(),
        });
        let engine = Arc::new(Self {
            planners: Planners::new(options.query_memory)?,
            jobs: Jobs::new(options.max_queries, options.query_timeout, options.query_memory),
            client_memory: Arc::new(GreedyMemoryPool::new(options.query_memory)),
            catalog,
            options,
            queries,
            server,
            losses: LossLog::default(),
        });
        engine.losses.warn(&engine.catalog.state()).await;
        Ok(engine)
    }

    pub fn dialect(&self, session: &Session) -> Dialect {
        session.settings.dialect.unwrap_or(self.options.dialect)
    }

    /// Fails if the text is too long.
    pub fn request(&self, session: &Session, sql: &str) -> Result<Request> {
        let limit = self.options.max_sql_bytes;
        if sql.len() > limit {
            bail!(Exhausted, "the SQL has {} bytes, and --max-sql-size allows {limit}", sql.len());
        }
        Ok(Request {
            session: session.clone(),
            sql: sql.into(),
            parameters: Vec::new(),
            wants_note: false,
        })
    }

    /// Plans a query against the newest state of the catalog, or carries out a command.
    pub async fn plan(self: &Arc<Self>, request: &Request) -> Result<Planned> {
        self.planning(request, |engine, request, parsed, budget| async move {
            if parsed.is_command() {
                return commands::settings_after(&engine, &request, &parsed)
                    .await
                    .map(Planned::Command);
            }
            let plan =
                retry_if_changed(|| plan::plan_query(&engine, &request, &parsed, &budget, false));
            Ok(Planned::Query(Box::new(plan.await?)))
        })
        .await
    }

    /// Tells what it can of a statement without running it.
    pub async fn prepare(self: &Arc<Self>, request: &Request) -> Result<Prepared> {
        self.planning(request, |engine, request, parsed, budget| async move {
            let is_command = parsed.is_command();
            if is_command || (parsed.parameters > 0 && request.parameters.is_empty()) {
                let (parameters, schema) =
                    retry_if_changed(|| describe::before_values(&engine, &request, &parsed))
                        .await?;
                return Ok(Prepared { is_command, parameters, schema, plan: None });
            }
            let plan =
                retry_if_changed(|| plan::plan_query(&engine, &request, &parsed, &budget, false))
                    .await?;
            let (parameters, schema) = (ExpectedTypes::default(), Some(plan.schema.clone()));
            Ok(Prepared { is_command, parameters, schema, plan: Some(plan) })
        })
        .await
    }

    /// The settings after a statement that gives no rows. Any other is an error.
    pub async fn run_command(self: &Arc<Self>, request: &Request) -> Result<Settings> {
        self.planning(request, |engine, request, parsed, _| async move {
            commands::settings_after(&engine, &request, &parsed).await
        })
        .await
    }

    /// Gives a lookup a [head start](head_start), for a caller that will soon execute it.
    pub fn start_early(&self, plan: &mut Plan) {
        if plan.effort == Effort::FastPath
            && let Some(job) = self.jobs.admit_spare(plan.budget.clone())
        {
            let context = self.planners.task_context(plan.effort);
            let reading = FirstRows::read(std::mem::take(&mut plan.steps), plan.effort, context);
            plan.head_start = Some(HeadStart::begin(job, reading));
        }
    }

    /// The rows have exactly `plan.schema`. Dropping the stream stops the work.
    pub fn execute<M: Message>(
        self: &Arc<Self>,
        mut plan: Plan,
    ) -> Result<BoxStream<'static, Result<M>>> {
        let running =
            Arc::new(self.queries.start(&plan.request.session.principal, &plan.request.sql));
        if let Some(all) = plan.head_start.as_mut().and_then(HeadStart::take_small_result) {
            let messages =
                M::encode(execute::for_the_wire(self, all, plan.schema, running.clone()));
            return Ok(running.until_end_of(messages));
        }
        let job = self.jobs.admit(plan.budget.clone());
        let job = job.inspect_err(|error| running.end(Some(error)))?;
        let (engine, progress) = (self.clone(), running.clone());
        let start = async move |budget| execute::rows(&engine, plan, &budget, progress).await;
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

    /// The schemas, tables and views that the session sees.
    pub async fn listing(&self, session: &Session) -> Result<Listing> {
        Listing::read(self.binder(session), SnapshotRef::Session).await
    }

    /// The schema's name as the lake spells it.
    pub async fn find_schema(&self, session: &Session, name: &str) -> Result<String> {
        let listing = self.listing(session).await?;
        let found = listing.schemas().into_iter().find(|schema| schema.eq_ignore_ascii_case(name));
        found.map(str::to_owned).ok_or_else(|| {
            error!(NotFound, "schema {name} does not exist; SHOW SCHEMAS lists those that do")
        })
    }

    /// A version or a time. NULL, empty text and `latest` mean the newest.
    pub async fn find_snapshot(&self, value: ScalarValue) -> Result<Option<i64>> {
        let word = value.try_as_str().flatten().map(str::trim);
        if value.is_null()
            || word.is_some_and(|word| word.is_empty() || word.eq_ignore_ascii_case("latest"))
        {
            return Ok(None);
        }
        snapshot_of(&self.catalog.state(), None, value).await.map(Some)
    }

    /// An empty share of the pool for what clients leave with the server.
    pub fn reserve_memory(&self, purpose: &str) -> Reservation {
        Reservation::new(purpose, &self.client_memory, self.options.query_memory)
    }

    /// For the newest state of the catalog.
    fn binder(&self, session: &Session) -> Binder {
        let context = QueryContext::new(self.catalog.state(), session.clone(), self.server.clone());
        Binder::new(context.clone(), self.planners.state(Effort::Light, &context))
    }

    /// Parses the request and hands it to `work`, as a job.
    async fn planning<T, F, W>(self: &Arc<Self>, request: &Request, work: W) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>>,
        W: FnOnce(Arc<Self>, Request, Arc<Parsed>, Budget) -> F + Send + 'static,
    {
        let planning = self.queries.plan(&request.session.principal, &request.sql);
        let job = self.jobs.new_budget().and_then(|budget| self.jobs.admit(budget));
        let job = job.inspect_err(|error| planning.end(Some(error)))?;
        let (engine, request) = (self.clone(), request.clone());
        let parse_and_work = async move |budget: Budget| {
            let own = budget.clone();
            let working = async {
                let parsed = Arc::new(parse(&request.sql, engine.dialect(&request.session))?);
                work(engine, request, parsed, own).await
            };
            budget.run(working).await
        };
        job.spawn(parse_and_work, move |error| planning.end(error)).await
    }
}
