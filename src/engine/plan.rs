//! From a statement's text to a physical plan and the schema that its rows will have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlan;

use super::Engine;
use super::head_start::HeadStart;
use super::jobs::Budget;
use crate::error::{Result, bail};
use crate::sql::bind::listing::{ListedColumn, Listing, describe_bound};
use crate::sql::bind::parameters::MAX_ROWS;
use crate::sql::bind::{Binder, Bound, Extras};
use crate::sql::coerce::first_override;
use crate::sql::context::{QueryContext, SnapshotRef};
use crate::sql::optimize::{Effort, physical_plans};
use crate::sql::parse::{Parsed, Statement};
use crate::sql::resolve::OutputColumn;
use crate::sql::session::{Dialect, Session, Settings};
use crate::sql::system::{batch_of, in_memory};
use crate::sql::thread_safe::ThreadSafe;
use crate::types::wire::{plain_field, type_name};

/// How long a plan stands for its statement: it has fixed `now()`.
const FRESH: Duration = Duration::from_secs(1);

/// A statement as a client sent it. It is parsed at each use: a syntax tree is a hundred times the
/// size of its text.
#[derive(Clone, Debug)]
pub struct Request {
    pub session: Session,
    pub sql: Arc<str>,
    /// The statement runs once for each row of values.
    pub parameters: Vec<Arc<[ScalarValue]>>,
    /// Whether its plan should have a [note](Plan::note).
    pub wants_note: bool,
}

/// A query that is ready to be executed. It is tied to one state of the catalog and to one session,
/// and its operators keep what they have read, so it can be run only once. Its memory counts
/// against `--query-memory` until it is dropped.
pub struct Plan {
    pub request: Request,
    pub schema: SchemaRef,
    /// For a person: that the statement means something else than it does in DuckDB.
    pub note: Option<String>,
    pub parsed: ThreadSafe<Arc<Parsed>>,
    context: Arc<QueryContext>,
    pub steps: Vec<Arc<dyn ExecutionPlan>>,
    pub effort: Effort,
    pub budget: Budget,
    pub head_start: Option<HeadStart>,
    made: Instant,
}

impl Request {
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
    pub fn snapshot(&self) -> i64 {
        self.context.snapshot_id(SnapshotRef::Session)
    }

    pub fn generation(&self) -> u64 {
        self.context.catalog.head().hot.generation
    }

    /// Whether planning again under `settings` would give the same.
    pub fn is_fresh(&self, settings: &Settings) -> bool {
        self.made.elapsed() < FRESH
            && self.context.catalog.is_latest()
            && self.request.session.settings == *settings
            && !self.is_evicted()
    }

    /// Whether its memory is needed for other queries.
    pub fn is_evicted(&self) -> bool {
        self.budget.is_stopped()
    }
}

/// Plans against the newest state. `must_spill` asks for the plan that takes the least memory.
pub async fn plan_query(
    engine: &Engine,
    request: &Request,
    parsed: &Arc<Parsed>,
    budget: &Budget,
    must_spill: bool,
) -> Result<Plan> {
    let mut binder = engine.binder(&request.session);
    binder.seeks_overrides =
        request.wants_note && engine.dialect(&request.session) == Dialect::DataFusion;
    engine.losses.warn(&binder.context.catalog).await;
    let (mut logical, mut columns) = (Vec::new(), Arc::default());
    for values in request.rows(parsed)? {
        binder.parameters = Some(values);
        let bound = bind(&binder, &parsed.statement).await?;
        logical.push(bound.plan);
        columns = bound.columns;
    }
    let met = logical
        .first()
        .filter(|_| binder.seeks_overrides)
        .map(first_override)
        .transpose()?
        .flatten();
    let note = met.map(|what| {
        format!("{what} has DataFusion's meaning here; for DuckDB's, SET dialect = 'duckdb'")
    });
    let (effort, steps) =
        physical_plans(&engine.planners, &binder.context, &logical, must_spill).await?;
    let mut schemas = steps.iter().map(|step| wire_schema(&step.schema(), &columns));
    let schema = schemas.next().transpose()?.unwrap_or_else(|| Arc::new(Schema::empty()));
    if !schemas.all(|other| other.is_ok_and(|other| other == schema)) {
        bail!(
            Invalid,
            "the rows of parameters give results of different types; cast the parameters"
        );
    }
    Ok(Plan {
        request: request.clone(),
        schema,
        note,
        parsed: ThreadSafe::new(parsed.clone()),
        budget: budget.clone(),
        context: binder.context,
        steps,
        effort,
        head_start: None,
        made: Instant::now(),
    })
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
            Listing::read(binder.clone(), SnapshotRef::Session).await?.describe(name).await?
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
        ("lake_type", texts(|column| Some(column.lake_type.sql_name(&column.data_type)))),
    ]);
    Bound::scan("describe".into(), in_memory(description?)?)
}

pub fn wire_schema(planned: &Schema, columns: &[OutputColumn]) -> Result<SchemaRef> {
    let fields = planned.fields().iter().zip(columns);
    let fields = fields.map(|(field, column)| plain_field(&column.label, field.data_type()));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}
