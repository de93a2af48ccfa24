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
//!
//! Any other statement is done by the first call. A [write] has a path of its own.

mod auditing;
mod commands;
mod describe;
mod execute;
mod first_rows;
mod head_start;
mod jobs;
mod lanes;
mod plan;
mod plan_cache;
mod queries;
mod quotas;
mod reservation;
mod rights;
#[cfg(test)]
mod tests;
mod threads;
mod transactions;
mod usage;
mod write;
mod writes;

pub use jobs::{Batches, Message};
pub use plan::{Plan, Request};
pub use queries::LATENCY_BUCKETS;
pub use reservation::Reservation;
pub use threads::{start_runtime, start_thread};
pub use write::Input;
pub use writes::Done;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use futures::stream::BoxStream;
use parking_lot::Mutex;

use crate::access::audit::AuditLog;
use crate::access::{Policy, Principal, Watched};
use crate::catalog::{Catalog, CatalogState, Layer, retry_if_changed};
use crate::error::{ErrorKind, Result, error};
use crate::lake::losses::LossLog;
use crate::sql::bind::Binder;
use crate::sql::bind::listing::Listing;
use crate::sql::bind::parameters::ExpectedTypes;
use crate::sql::bind::time_travel::snapshot_of;
use crate::sql::context::{QueryContext, Rights, ServerContext, SessionList, SnapshotRef};
use crate::sql::optimize::{Effort, Planners};
use crate::sql::parse::write::Write;
use crate::sql::parse::{Command, Parsed, Statement, parse, starts_as_write};
use crate::sql::session::{Dialect, Session};
use crate::txn::Committer;
use auditing::{Audited, Ending};
use first_rows::FirstRows;
use head_start::HeadStart;
use jobs::{Budget, Jobs};
use plan_cache::PlanCache;
use queries::Queries;
use rights::KnownGrants;
use write::{Layouts, TableLocks};

#[derive(Clone)]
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
    pub policy: Option<Arc<Watched<Policy>>>,
    pub audit_log: Option<Arc<AuditLog>>,
    /// Set if the lake can be written.
    pub committer: Option<Committer>,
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
            policy: None,
            audit_log: None,
            committer: None,
        }
    }
}

pub struct Engine {
    pub catalog: Arc<Catalog>,
    pub options: EngineOptions,
    pub queries: Arc<Queries>,
    server: Arc<ServerContext>,
    planners: Planners,
    pub plans: PlanCache,
    jobs: Jobs,
    /// Apart from the operators' pool, so that idle clients cannot keep queries from sorting.
    client_memory: Arc<dyn MemoryPool>,
    losses: LossLog,
    known_grants: Mutex<KnownGrants>,
    table_locks: TableLocks,
    layouts: Layouts,
}

pub enum Planned {
    Query(Box<Plan>),
    Done(Done),
}

enum AnyStatement {
    /// A query whose plan was kept.
    Planned(Box<Plan>),
    Read(Arc<Parsed>),
    Write(Arc<Write>),
}

/// What is left to do when a statement's first job has ended.
enum Next {
    Return(Planned),
    Write(Request, Arc<Write>),
    End { request: Request, commits: bool, begins_next: bool },
}

/// What can be told of a statement without running it.
pub struct Prepared {
    /// Whether it gives no rows.
    pub is_command: bool,
    pub parameters: ExpectedTypes,
    /// `None` if it depends on the parameters' values.
    pub schema: Option<SchemaRef>,
    /// Of a query that waits for no values.
    pub plan: Option<Plan>,
    pub write: Option<Arc<Write>>,
}

impl Prepared {
    fn of(plan: Plan) -> Self {
        let (parameters, schema) = (ExpectedTypes::default(), Some(plan.schema.clone()));
        Self { is_command: false, parameters, schema, plan: Some(plan), write: None }
    }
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
            sessions: OnceLock::new(),
        });
        let engine = Arc::new(Self {
            planners: Planners::new(options.query_memory)?,
            plans: PlanCache::default(),
            jobs: Jobs::new(options.max_queries, options.query_timeout, options.query_memory),
            client_memory: Arc::new(GreedyMemoryPool::new(options.query_memory)),
            catalog,
            options,
            queries,
            server,
            losses: LossLog::default(),
            known_grants: Mutex::default(),
            table_locks: TableLocks::default(),
            layouts: Layouts::default(),
        });
        engine.losses.warn(&engine.catalog.state()).await;
        engine.review_policy().await;
        Ok(engine)
    }

    /// For `ducklake.sessions`.
    pub fn list_sessions_of(&self, server: Arc<dyn SessionList>) {
        let _ = self.server.sessions.set(server);
    }

    pub fn dialect(&self, session: &Session) -> Dialect {
        session.settings.dialect.unwrap_or(self.options.dialect)
    }

    /// Fails if the text is too long.
    pub fn request(&self, session: &Session, sql: &str) -> Result<Request> {
        let limit = self.options.max_sql_bytes;
        if sql.len() > limit {
            let error = error!(
                Exhausted,
                "the SQL has {} bytes, and --max-sql-size allows {limit}",
                sql.len()
            );
            if let Some(log) = &self.options.audit_log {
                let ending =
                    Ending { outcome: "failed", error: Some(&error), rows: 0, query_id: None };
                Audited::begin(
                    log,
                    &session.principal,
                    &sql[..sql.floor_char_boundary(limit)].into(),
                )?
                .end(ending)?;
            }
            return Err(error);
        }
        Ok(Request {
            session: session.clone(),
            sql: sql.into(),
            parameters: Vec::new(),
            wants_note: false,
            share: None,
            audited: None,
        })
    }

    /// Plans a query against the newest state of the catalog, or carries out any other statement.
    pub async fn plan(self: &Arc<Self>, request: &Request) -> Result<Planned> {
        self.plan_or_run(request, true).await
    }

    /// For SQL that comes from a ticket, which must never write.
    pub async fn plan_query(self: &Arc<Self>, request: &Request) -> Result<Plan> {
        self.planning(request, true, |engine, request, statement, budget| async move {
            match statement {
                AnyStatement::Planned(plan) => Ok(*plan),
                AnyStatement::Read(parsed) if !parsed.is_command() => {
                    retry_if_changed(|| {
                        plan::plan_query(&engine, &request, &parsed, &budget, false)
                    })
                    .await
                }
                _ => Err(error!(Invalid, "the ticket holds no query")),
            }
        })
        .await
    }

    /// Tells what it can of a statement without running it.
    pub async fn prepare(self: &Arc<Self>, request: &Request) -> Result<Prepared> {
        self.planning(request, true, |engine, request, statement, budget| async move {
            let parsed = match statement {
                AnyStatement::Planned(plan) => return Ok(Prepared::of(*plan)),
                AnyStatement::Read(parsed) => parsed,
                AnyStatement::Write(write) => {
                    return Ok(Box::pin(describe::write(&engine, &request, &budget, write)).await);
                }
            };
            let is_command = parsed.is_command();
            if is_command || (parsed.parameters > 0 && request.parameters.is_empty()) {
                let (parameters, schema) =
                    retry_if_changed(|| describe::before_values(&engine, &request, &parsed))
                        .await?;
                return Ok(Prepared { is_command, parameters, schema, plan: None, write: None });
            }
            retry_if_changed(|| plan::plan_query(&engine, &request, &parsed, &budget, false))
                .await
                .map(Prepared::of)
        })
        .await
    }

    /// Carries out a statement. A query is an error.
    pub async fn update(self: &Arc<Self>, request: &Request) -> Result<Done> {
        match self.plan_or_run(request, false).await? {
            Planned::Done(done) => Ok(done),
            Planned::Query(_) => Err(error!(Internal, "an update was planned as a query")),
        }
    }

    /// Whether a plan that was kept may still be run by that user: its grants are as they were.
    pub fn allows(&self, plan: &Plan, user: &Principal) -> bool {
        let (planned, policy) = (&plan.request.session.principal, self.policy());
        planned.memberships == user.memberships
            && plan.policy().map(Arc::as_ptr) == policy.as_ref().map(Arc::as_ptr)
    }

    /// Gives a lookup a [head start](head_start), for a caller that will soon execute it.
    pub fn start_early(&self, plan: &mut Plan) {
        if plan.effort == Effort::Lookup
            && let Some(job) = self.jobs.admit_spare(plan.budget.clone())
        {
            let context = self.planners.task_context(plan.effort);
            let reading = FirstRows::read(
                std::mem::take(&mut plan.steps),
                plan.effort,
                context,
                plan.budget.usage.clone(),
            );
            plan.head_start = Some(HeadStart::begin(job, reading));
        }
    }

    /// The rows have exactly `plan.schema`. Dropping the stream stops the work.
    pub fn execute<M: Message>(
        self: &Arc<Self>,
        mut plan: Plan,
    ) -> Result<BoxStream<'static, Result<M>>> {
        plan.request.audited.iter().try_for_each(Audited::check)?;
        let running = Arc::new(self.queries.start(&plan.request, Some(plan.budget.clone())));
        if let Some(all) = plan.head_start.as_mut().and_then(HeadStart::take_small_result) {
            let messages =
                M::encode(execute::for_the_wire(self, all, plan.schema, running.clone()));
            return Ok(running.until_end_of(messages));
        }
        let job = self.jobs.admit(plan.budget.clone());
        let job = job.inspect_err(|error| drop(running.end(Some(error))))?;
        let (engine, progress) = (self.clone(), running.clone());
        let start = async move |budget| execute::rows(&engine, plan, &budget, progress).await;
        Ok(job.stream(start, move |error| running.end(error)))
    }

    /// As [`Self::execute`], for rows that come from no SQL, such as a listing of tables.
    pub fn stream<M: Message>(
        &self,
        user: &Principal,
        rows: impl Future<Output = Result<Batches>> + Send + 'static,
    ) -> Result<BoxStream<'static, Result<M>>> {
        let job = self.jobs.admit(self.new_budget(user)?)?;
        Ok(job.stream(async move |budget| budget.run(rows).await, |_| Ok(())))
    }

    /// The schemas, tables and views that the session sees.
    pub async fn listing(&self, session: &Session) -> Result<Listing> {
        Listing::read(self.binder(session).await?, SnapshotRef::Session).await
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

    async fn plan_or_run(
        self: &Arc<Self>,
        request: &Request,
        takes_query: bool,
    ) -> Result<Planned> {
        // A job for parsing alone would be a large part of a small write.
        if self.options.committer.is_some() && starts_as_write(&request.sql) {
            let writing = self.write(self.audited(request)?, None, None);
            return Box::pin(writing).await.map(Planned::Done);
        }
        let planning = self.planning(
            request,
            takes_query,
            move |engine, request, statement, budget| async move {
                let parsed = match statement {
                    AnyStatement::Planned(plan) => return Ok(Next::Return(Planned::Query(plan))),
                    AnyStatement::Read(parsed) => parsed,
                    AnyStatement::Write(write) => return Ok(Next::Write(request, write)),
                };
                if let Statement::Command(Command::End { commits, begins_next }) = parsed.statement
                {
                    return Ok(Next::End { request, commits, begins_next });
                } else if parsed.is_command() || !takes_query {
                    let settings =
                        Box::pin(commands::settings_after(&engine, &request, &parsed)).await?;
                    return Ok(Next::Return(Planned::Done(settings.into())));
                }
                let plan = retry_if_changed(|| {
                    plan::plan_query(&engine, &request, &parsed, &budget, false)
                });
                Ok(Next::Return(Planned::Query(Box::new(plan.await?))))
            },
        );
        match planning.await? {
            Next::Return(planned) => Ok(planned),
            Next::Write(request, write) => {
                Box::pin(self.write(request, Some(write), None)).await.map(Planned::Done)
            }
            Next::End { request, commits, begins_next } => {
                if commits {
                    self.check_has_begun(&request.session)?;
                }
                let session = request.session.with(self.end_audited(&request, commits).await?);
                Ok(Planned::Done(
                    if begins_next { self.begin(&session, None)? } else { session.settings }.into(),
                ))
            }
        }
    }

    /// For the newest state of the catalog, with what the session has written.
    async fn binder(&self, session: &Session) -> Result<Binder> {
        let own = self.own_writes(session, true)?;
        let steps = if session.settings.snapshot.is_none() { &own.steps[..] } else { &[] };
        self.binder_at(self.state_after(session, steps).await?, own.temporary, session).await
    }

    async fn binder_at(
        &self,
        catalog: CatalogState,
        temporary: Option<Arc<Layer>>,
        session: &Session,
    ) -> Result<Binder> {
        let rights = self.rights(&catalog, &session.principal).await?;
        Ok(self.binder_with(catalog.with_temporary(temporary), session, rights))
    }

    /// For one run of it. Fails if the audit log cannot be written.
    fn audited(&self, request: &Request) -> Result<Request> {
        let begin = |log| Audited::begin(log, &request.session.principal, &request.sql);
        Ok(Request {
            audited: self.options.audit_log.as_ref().map(begin).transpose()?,
            ..request.clone()
        })
    }

    fn binder_with(&self, catalog: CatalogState, session: &Session, rights: Rights) -> Binder {
        let context = QueryContext::new(catalog, session.clone(), self.server.clone(), rights);
        Binder::new(context.clone(), self.planners.state(Effort::Light, &context))
    }

    /// Parses the request, unless it `takes_query` and that has a kept plan, and hands it to `work`, as a job.
    async fn planning<T, F, W>(
        self: &Arc<Self>,
        request: &Request,
        takes_query: bool,
        work: W,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>>,
        W: FnOnce(Arc<Self>, Request, AnyStatement, Budget) -> F + Send + 'static,
    {
        let request = self.audited(request)?;
        let planning = self.queries.plan(&request);
        let job =
            self.new_budget(&request.session.principal).and_then(|budget| self.jobs.admit(budget));
        let job = job.inspect_err(|error| drop(planning.end(Some(error))))?;
        let engine = self.clone();
        let parse_and_work = async move |budget: Budget| {
            let (own, started) = (budget.clone(), Instant::now());
            let working = async {
                if takes_query && let Some(plan) = plan::kept_plan(&engine, &request, &own).await {
                    return work(engine, request, AnyStatement::Planned(Box::new(plan)), own).await;
                }
                let statement = match parse(&request.sql, engine.dialect(&request.session)) {
                    Err(refusal) if refusal.kind == ErrorKind::ReadOnly => {
                        AnyStatement::Write(Arc::new(engine.parse_write(&request, refusal)?))
                    }
                    parsed => AnyStatement::Read(Arc::new(parsed?)),
                };
                work(engine, request, statement, own).await
            };
            budget.run(working).await.inspect(|_| budget.usage.has_planned(started))
        };
        job.spawn(parse_and_work, move |error| planning.end(error)).await
    }
}
