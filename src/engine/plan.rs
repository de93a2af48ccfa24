//! From a statement's text to a physical plan and the schema that its rows will have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlan;

use super::Engine;
use super::auditing::Audited;
use super::head_start::HeadStart;
use super::jobs::Budget;
use super::plan_cache::{Asked, plan_and_keep};
use crate::access::Policy;
use crate::error::{Result, bail};
use crate::lake::scan::shares::{Share, cut, only_scan};
use crate::sql::bind::listing::{ListedColumn, Listing, describe_bound};
use crate::sql::bind::parameters::MAX_ROWS;
use crate::sql::bind::{Binder, Bound, Extras};
use crate::sql::coerce::first_override;
use crate::sql::context::{QueryContext, Reuse, SnapshotRef};
use crate::sql::optimize::{Effort, Steps, physical_plans};
use crate::sql::parse::{Parsed, Statement};
use crate::sql::resolve::OutputColumn;
use crate::sql::session::{Dialect, Session};
use crate::sql::system::{batch_of, in_memory};
use crate::types::wire::{plain_field, type_name};

/// How long a plan stands for its statement: it has fixed `now()`.
const FRESH: Duration = Duration::from_secs(1);

/// A statement as a client sent it. It is parsed whenever it is planned anew: a syntax tree is a hundred times the
/// size of its text.
#[derive(Clone)]
pub struct Request {
    pub session: Session,
    pub sql: Arc<str>,
    /// The statement runs once for each row of values.
    pub parameters: Vec<Arc<[ScalarValue]>>,
    /// Whether its plan should have a [note](Plan::note).
    pub wants_note: bool,
    /// Set if it is to give only the rows of that.
    pub share: Option<Arc<Share>>,
    /// Set by the engine for each run, if there is an audit log.
    pub audited: Option<Audited>,
}

/// A query that is ready to be executed. It is tied to one state of the catalog and to one session,
/// and its operators keep what they have read, so it can be run only once. Its memory counts
/// against `--query-memory` until it is dropped.
pub struct Plan {
    pub request: Request,
    pub schema: SchemaRef,
    /// For a person: that the statement means something else than it does in DuckDB.
    pub note: Option<String>,
    context: Arc<QueryContext>,
    pub steps: Vec<Arc<dyn ExecutionPlan>>,
    /// As many as the session's `partitions` allows. Empty unless it can be cut.
    pub shares: Vec<Share>,
    pub effort: Effort,
    pub budget: Budget,
    pub head_start: Option<HeadStart>,
    made: Instant,
}

impl Request {
    /// As [`bind`], and tells the audit log what was reached.
    pub(super) async fn bind(&self, binder: &Binder, statement: &Statement) -> Result<Bound> {
        let bound = bind(binder, statement).await;
        self.audit(&binder.context);
        bound
    }

    fn attach(&self, context: &QueryContext, budget: &Budget) {
        let _ = context.counts.set(budget.usage.reads.clone());
        let _ = self.share.clone().map(|own| context.share.set(own));
    }

    fn audit(&self, context: &QueryContext) {
        if let Some(audited) = &self.audited {
            audited.reach(context.trail.lock().clone(), context.snapshot_id(SnapshotRef::Session));
        }
    }

    /// `None` if its plan is not to be kept. A plan with holes can scan other columns than one without, and the shares of a
    /// query must all scan the same.
    fn asked(&self, context: &QueryContext) -> Option<Asked> {
        let has_shares = self.share.is_some() || self.session.settings.partitions > Some(1);
        (!self.wants_note && !has_shares)
            .then(|| Asked::new(&self.sql, &self.parameters, context))?
    }

    pub fn rows(&self, parsed: &Parsed) -> Result<Vec<Arc<[ScalarValue]>>> {
        let wanted = parsed.parameters;
        match self.parameters.len() {
            _ if wanted == 0 => Ok(vec![Arc::new([])]),
            0 => bail!(
                Invalid,
                "the statement takes {wanted} parameters; prepare it and bind their values"
            ),
            1..=MAX_ROWS => Ok(self.parameters.clone()),
            _ => bail!(Exhausted, "a statement takes at most {MAX_ROWS} rows of parameters"),
        }
    }
}

impl Plan {
    fn new(
        request: &Request,
        budget: &Budget,
        context: Arc<QueryContext>,
        (effort, steps): (Effort, Steps),
        columns: &[OutputColumn],
    ) -> Result<Self> {
        let mut schemas = steps.iter().map(|step| wire_schema(&step.schema(), columns));
        let schema = schemas.next().transpose()?.unwrap_or_else(|| Arc::new(Schema::empty()));
        if !schemas.all(|other| other.is_ok_and(|other| other == schema)) {
            bail!(
                Invalid,
                "the rows of parameters give results of different types; cast the parameters"
            );
        }
        if request.share.is_some()
            && !matches!(steps.as_slice(), [only] if only_scan(only.as_ref()).is_some())
        {
            bail!(
                Changed,
                "the query reads something else than when its ticket was issued; run it again"
            );
        }
        // Each share is planned anew, and must come to the same values of `now()` and the like.
        let is_repeatable = context.reuse() > Reuse::Never && context.catalog.versions().is_some();
        let shares = match (steps.as_slice(), request.session.settings.partitions) {
            ([only], Some(count)) if is_repeatable => cut(only, count as usize)?,
            _ => Vec::new(),
        };
        let (request, budget, made) = (request.clone(), budget.clone(), Instant::now());
        Ok(Self {
            request,
            schema,
            note: None,
            budget,
            context,
            steps,
            shares,
            effort,
            head_start: None,
            made,
        })
    }

    /// `None` if it sees what a transaction has not committed.
    pub fn snapshot(&self) -> Option<i64> {
        (!self.context.catalog.has_pending())
            .then(|| self.context.snapshot_id(SnapshotRef::Session))
    }

    pub fn policy(&self) -> Option<&Arc<Policy>> {
        self.context.rights.policy.as_ref()
    }

    pub fn generation(&self) -> u64 {
        self.context.catalog.head().hot.generation
    }

    /// Whether planning again in that session would give the same.
    pub fn is_fresh(&self, session: &Session) -> bool {
        self.made.elapsed() < FRESH
            && self.context.catalog.is_latest()
            && self.request.session.settings == session.settings
            && !session.workspace.has_own_rows()
            && !self.is_evicted()
    }

    /// Whether its memory is needed for other queries.
    pub fn is_evicted(&self) -> bool {
        self.budget.is_stopped()
    }
}

/// From the cache. `None` if that has no plan for it, or the plan fails: planning anew then says why.
pub async fn kept_plan(engine: &Engine, request: &Request, budget: &Budget) -> Option<Plan> {
    let (session, catalog) = (&request.session, engine.catalog.state());
    engine
        .own_writes(session, true)
        .ok()
        .filter(|own| own.steps.is_empty() && own.temporary.is_none())?;
    let rights = engine.rights(&catalog, &session.principal).await.ok()?;
    let context = QueryContext::new(catalog, session.clone(), engine.server.clone(), rights);
    let asked = request.asked(&context)?;
    let template = engine.plans.find(&asked)?;
    request.attach(&context, budget);
    let planned = template.steps(&engine.planners, (&asked, &context), false).await.ok()?;
    if request.audited.is_some() {
        context.trail.lock().add(&template.trail);
        request.audit(&context);
    }
    engine.queries.kept_plans_used.inc();
    Plan::new(request, budget, context, planned, &template.columns).ok()
}

/// Plans against the newest state. `must_spill` asks for the plan that takes the least memory.
pub async fn plan_query(
    engine: &Engine,
    request: &Request,
    parsed: &Parsed,
    budget: &Budget,
    must_spill: bool,
) -> Result<Plan> {
    let mut binder = engine.binder(&request.session).await?;
    request.attach(&binder.context, budget);
    binder.seeks_overrides =
        request.wants_note && engine.dialect(&request.session) == Dialect::DataFusion;
    Box::pin(engine.losses.warn(&binder.context.catalog)).await;
    let mut bound = Vec::new();
    for values in request.rows(parsed)? {
        binder.parameters = Some(values);
        bound.push(request.bind(&binder, &parsed.statement).await?);
    }
    let met = bound
        .first()
        .filter(|_| binder.seeks_overrides)
        .map(|own| first_override(&own.plan))
        .transpose()?
        .flatten();
    let note = met.map(|what| {
        format!("{what} has DataFusion's meaning here; for DuckDB's, SET dialect = 'duckdb'")
    });
    let (context, dialect) = (binder.context.clone(), engine.dialect(&request.session));
    let planned = match (bound.as_slice(), request.asked(&context)) {
        ([only], Some(asked)) => {
            let template = Box::pin(plan_and_keep(
                &engine.plans,
                (&request.sql, dialect, &asked),
                &binder,
                only,
            ))
            .await?;
            template.steps(&engine.planners, (&asked, &context), must_spill).await?
        }
        _ => {
            let logical: Vec<_> = bound.iter().map(|own| own.plan.clone()).collect();
            physical_plans(&engine.planners, &context, &logical, must_spill).await?
        }
    };
    let columns = bound.pop().map(|own| own.columns).unwrap_or_default();
    Ok(Plan { note, ..Plan::new(request, budget, context, planned, &columns)? })
}

pub async fn bind(binder: &Binder, statement: &Statement) -> Result<Bound> {
    let columns = match statement {
        Statement::Query(query) => {
            return binder.plan_statement(*query.clone(), Extras::None).await;
        }
        Statement::DescribeQuery(query) => {
            describe_bound(binder, binder.plan_statement(*query.clone(), Extras::None).await?)?
        }
        Statement::DescribeTable(name) => {
            Box::pin(Listing::read(binder.clone(), SnapshotRef::Session).await?.describe(name))
                .await?
        }
        Statement::Command(_) => bail!(Internal, "a command has no plan"),
    };
    let texts = |pick: fn(&ListedColumn) -> Option<String>| -> ArrayRef {
        Arc::new(columns.iter().map(pick).collect::<StringArray>())
    };
    let description = batch_of([
        ("column_name", texts(|column| Some(column.name.clone()))),
        ("data_type", texts(|column| Some(type_name(&column.data_type)))),
        ("is_nullable", texts(|column| Some(column.is_nullable().into()))),
        ("comment", texts(|column| column.comment.clone())),
        ("lake_type", texts(|column| Some(column.duckdb_type()))),
    ]);
    Bound::scan("describe".into(), in_memory(description?)?)
}

pub fn wire_schema(planned: &Schema, columns: &[OutputColumn]) -> Result<SchemaRef> {
    let fields = planned.fields().iter().zip(columns);
    let fields = fields.map(|(field, column)| plain_field(&column.label, field.data_type()));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}
