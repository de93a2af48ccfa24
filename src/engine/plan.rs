//! From a statement's text to a physical plan and the schema that its rows will have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlan;

use super::jobs::Budget;
use super::settings::Settings;
use super::{Effort, Engine};
use crate::catalog::{CatalogState, retry_if_changed};
use crate::error::{ErrorKind, Result, bail};
use crate::sql::bind::listing::{ListedColumn, Listing};
use crate::sql::bind::parameters::{ExpectedTypes, MAX_ROWS};
use crate::sql::bind::planner_context::Scope;
use crate::sql::bind::{Binder, Bound, scan};
use crate::sql::parse::{Command, Parsed, Statement, parse};
use crate::sql::resolve::OutputColumn;
use crate::sql::system::{batch_of, in_memory};
use crate::sql::thread_safe::ThreadSafe;
use crate::types::wire::{plain_field, type_name};

/// How long a plan stands for its statement: it has fixed `now()`.
const FRESH: Duration = Duration::from_secs(1);

/// A statement as a client sent it. It is parsed at each use: a syntax tree is a hundred times the
/// size of its text.
#[derive(Clone, Debug)]
pub struct Request {
    pub user: Arc<str>,
    pub sql: Arc<str>,
    pub settings: Settings,
    /// The statement runs once for each row of values.
    pub parameters: Vec<Arc<[ScalarValue]>>,
}

/// A query that is ready to be executed, once. Its memory counts until it is dropped.
pub struct Plan {
    pub request: Request,
    pub schema: SchemaRef,
    pub parsed: ThreadSafe<Arc<Parsed>>,
    pub catalog: CatalogState,
    pub steps: Vec<Arc<dyn ExecutionPlan>>,
    pub effort: Effort,
    pub budget: Budget,
    made: Instant,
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
        self.request.settings.snapshot.unwrap_or(self.catalog.head().current_snapshot())
    }

    pub fn generation(&self) -> u64 {
        self.catalog.head().hot.generation
    }

    /// Whether planning again under `settings` would give the same.
    pub fn is_fresh(&self, settings: &Settings) -> bool {
        self.made.elapsed() < FRESH
            && self.catalog.is_latest()
            && self.request.settings == *settings
            && !self.is_evicted()
    }

    /// Whether its memory is needed for other queries.
    pub fn is_evicted(&self) -> bool {
        self.budget.is_stopped()
    }
}

impl Engine {
    pub fn request(&self, user: &Arc<str>, sql: &str, settings: Settings) -> Result<Request> {
        let limit = self.options.max_sql_bytes;
        if sql.len() > limit {
            bail!(Exhausted, "the SQL has {} bytes, and --max-sql-size allows {limit}", sql.len());
        }
        Ok(Request { user: user.clone(), sql: sql.into(), settings, parameters: Vec::new() })
    }

    pub async fn plan(self: &Arc<Self>, request: &Request) -> Result<Planned> {
        self.planning(request, |engine, request, parsed, budget| async move {
            if parsed.is_command() {
                return engine.settings_after(&request, &parsed).await.map(Planned::Command);
            }
            let plan = retry_if_changed(|| engine.plan_once(&request, &parsed, &budget, false));
            Ok(Planned::Query(Box::new(plan.await?)))
        })
        .await
    }

    pub async fn prepare(self: &Arc<Self>, request: &Request) -> Result<Prepared> {
        self.planning(request, |engine, request, parsed, budget| async move {
            let is_command = parsed.is_command();
            if is_command || (parsed.parameters > 0 && request.parameters.is_empty()) {
                let (parameters, schema) =
                    retry_if_changed(|| engine.describe_once(&request, &parsed)).await?;
                return Ok(Prepared { is_command, parameters, schema, plan: None });
            }
            let plan =
                retry_if_changed(|| engine.plan_once(&request, &parsed, &budget, false)).await?;
            let (parameters, schema) = (ExpectedTypes::default(), Some(plan.schema.clone()));
            Ok(Prepared { is_command, parameters, schema, plan: Some(plan) })
        })
        .await
    }

    /// The settings after a statement that gives no rows. Any other is an error.
    pub async fn run_command(self: &Arc<Self>, request: &Request) -> Result<Settings> {
        self.planning(request, |engine, request, parsed, _| async move {
            engine.settings_after(&request, &parsed).await
        })
        .await
    }

    /// Parses the request and hands it to `work`, as a job.
    async fn planning<T, F, W>(self: &Arc<Self>, request: &Request, work: W) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>>,
        W: FnOnce(Arc<Self>, Request, Arc<Parsed>, Budget) -> F + Send + 'static,
    {
        let planning = self.queries.plan(&request.user, &request.sql);
        let job = self.jobs.new_budget().and_then(|budget| self.jobs.admit(budget));
        let job = job.inspect_err(|error| planning.end(Some(error)))?;
        let (engine, request) = (self.clone(), request.clone());
        let parse_and_work = async move |budget: Budget| {
            let own = budget.clone();
            let working = async {
                let parsed = Arc::new(parse(&request.sql)?);
                work(engine, request, parsed, own).await
            };
            budget.run(working).await
        };
        job.spawn(parse_and_work, move |error| planning.end(error)).await
    }

    pub fn binder(self: &Arc<Self>, user: &Arc<str>, settings: &Settings) -> Binder {
        Binder {
            engine: self.clone(),
            catalog: self.catalog.state(),
            state: ThreadSafe::new(self.state(Effort::Light)),
            user: user.clone(),
            settings: settings.clone(),
            parameters: None,
            parameter_hints: Vec::new(),
            view_depth: 0,
        }
    }

    pub async fn plan_once(
        self: &Arc<Self>,
        request: &Request,
        parsed: &Arc<Parsed>,
        budget: &Budget,
        must_spill: bool,
    ) -> Result<Plan> {
        let mut binder = self.binder(&request.user, &request.settings);
        let (mut logical, mut columns) = (Vec::new(), Arc::default());
        for values in request.rows(parsed)? {
            binder.parameters = Some(values);
            let bound = bind(&binder, &parsed.statement).await?;
            logical.push(bound.plan);
            columns = bound.columns;
        }
        let (effort, steps) = self.physical_plans(&logical, must_spill).await?;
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
            parsed: ThreadSafe::new(parsed.clone()),
            budget: budget.clone(),
            catalog: binder.catalog,
            steps,
            effort,
            made: Instant::now(),
        })
    }

    /// For a statement whose parameters have no values yet: their types, and the schema that it
    /// will have with values of those types, unless that depends on the values.
    async fn describe_once(
        self: &Arc<Self>,
        request: &Request,
        parsed: &Parsed,
    ) -> Result<(ExpectedTypes, Option<SchemaRef>)> {
        let mut types = ExpectedTypes::unknown(parsed.parameters);
        match &parsed.statement {
            Statement::Query(query) | Statement::DescribeQuery(query) => {
                types.learn_from_syntax(query)
            }
            Statement::Command(command) => {
                if let Command::SetSnapshot(value) = command {
                    types.learn_from_placeholder(value, &DataType::Int64);
                }
                return Ok((types, Some(Arc::new(Schema::empty()))));
            }
            Statement::DescribeTable(_) => {}
        }
        let mut binder = self.binder(&request.user, &request.settings);
        let mut planned = bind(&binder, &parsed.statement).await;
        for guess in types.clone().guesses().skip(1) {
            if !planned.as_ref().is_err_and(|error| error.kind == ErrorKind::Invalid) {
                break;
            }
            binder.parameter_hints = guess.hints();
            if let Ok(plan) = bind(&binder, &parsed.statement).await {
                (planned, types) = (Ok(plan), guess);
            }
        }
        let Bound { plan, columns, .. } = match planned {
            // With `AT (VERSION => ?)`, a table or column may exist only at the bound snapshot.
            Err(error)
                if error.kind == ErrorKind::NeedsParameters
                    || (types.knows_any() && error.kind != ErrorKind::Changed) =>
            {
                return Ok((types, None));
            }
            planned => planned?,
        };
        types.learn_from_plan(&plan)?;
        let with_types = |types: ExpectedTypes| {
            let nulls =
                types.concrete().map(ScalarValue::try_from).collect::<Result<Vec<_>, _>>().ok()?;
            Some((types, binder.analyzed(plan.clone().with_param_values(nulls).ok()?).ok()?))
        };
        let found = types.guesses().find_map(with_types);
        let (types, typed) = found.unwrap_or((types, plan));
        Ok((types, Some(wire_schema(typed.schema().as_arrow(), &columns)?)))
    }
}

async fn bind(binder: &Binder, statement: &Statement) -> Result<Bound> {
    let columns = match statement {
        Statement::Query(query) => {
            return binder.plan_statement(*query.clone(), Scope::default()).await;
        }
        Statement::DescribeQuery(query) => {
            binder.columns_of(binder.plan_statement(*query.clone(), Scope::default()).await?)?
        }
        Statement::DescribeTable(name) => {
            Listing::read(binder, binder.snapshot().await?).await?.describe(name).await?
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
    scan("describe".into(), in_memory(description?)?).map(Bound::of)
}

fn wire_schema(planned: &Schema, columns: &[OutputColumn]) -> Result<SchemaRef> {
    let fields = planned.fields().iter().zip(columns);
    let fields = fields.map(|(field, column)| plain_field(&column.label, field.data_type()));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}
