//! From a parsed statement to a physical plan and the schema that its rows will have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;

use super::binder::{Binder, scan};
use super::context::Scope;
use super::engine::Effort;
use super::execute::{retry_if_changed, within_budget};
use super::listing::{ListedColumn, Listing, columns_of};
use super::parameters::{ExpectedTypes, MAX_ROWS};
use super::providers::{batch_of, in_memory};
use super::syntax::{Command, Labels, Parsed, Statement, parse};
use super::table_functions::awaiting_values;
use super::wire::{plain_field, type_name};
use super::{Engine, Settings};
use crate::catalog::View;
use crate::error::{ErrorKind, Result, bail};

/// Longer SQL takes long enough to plan that it could hold up other calls.
const LIGHT_SQL_BYTES: usize = 4096;
/// How long a plan stands for its statement: it has fixed `now()`.
const FRESH: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Request {
    pub user: Arc<str>,
    pub sql: Arc<str>,
    pub parsed: Arc<Parsed>,
    pub settings: Settings,
    /// The statement runs once for each row of values.
    pub parameters: Vec<Arc<[ScalarValue]>>,
}

/// Runs once.
pub struct Plan {
    pub request: Request,
    pub schema: SchemaRef,
    pub(super) view: View,
    pub(super) steps: Vec<Arc<dyn ExecutionPlan>>,
    pub(super) effort: Effort,
    made: Instant,
}

impl Request {
    pub fn is_command(&self) -> bool {
        matches!(self.parsed.statement, Statement::Command(_))
    }

    /// Whether its text alone could hold up other calls, whatever it reads.
    pub(super) fn may_be_slow(&self) -> bool {
        self.parsed.has_costly_call
            || self.sql.len() * self.parameters.len().max(1) > LIGHT_SQL_BYTES
    }

    pub(super) fn rows(&self) -> Result<Vec<Arc<[ScalarValue]>>> {
        let wanted = self.parsed.parameters;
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
        self.request.settings.snapshot.unwrap_or(self.view.head().current_snapshot())
    }

    pub fn generation(&self) -> u64 {
        self.view.head().hot.generation
    }

    /// Whether planning again under `settings` would give the same.
    pub fn is_fresh(&self, settings: &Settings) -> bool {
        self.made.elapsed() < FRESH && self.view.is_latest() && self.request.settings == *settings
    }
}

impl Engine {
    pub fn parse(&self, user: &Arc<str>, sql: &str, settings: Settings) -> Result<Request> {
        let limit = self.options.max_sql_bytes;
        if sql.len() > limit {
            bail!(Exhausted, "the SQL has {} bytes, and --max-sql-size allows {limit}", sql.len());
        }
        let parsed = Arc::new(self.logging_failure(user, sql, parse(sql))?);
        Ok(Request {
            user: user.clone(),
            sql: sql.into(),
            parsed,
            settings,
            parameters: Vec::new(),
        })
    }

    pub async fn plan(self: &Arc<Self>, request: &Request) -> Result<Plan> {
        let (engine, own) = (self.clone(), request.clone());
        let planning = async move { retry_if_changed(|| engine.plan_once(&own, false)).await };
        let plan = within_budget(&self.options, request.may_be_slow(), planning).await;
        self.logging_failure(&request.user, &request.sql, plan)
    }

    /// For a statement whose parameters have no values yet: their types, and the schema that it
    /// will have with values of those types, unless that depends on the values.
    pub async fn describe(
        self: &Arc<Self>,
        request: &Request,
    ) -> Result<(ExpectedTypes, Option<SchemaRef>)> {
        let (engine, own) = (self.clone(), request.clone());
        let describing = async move { retry_if_changed(|| engine.describe_once(&own)).await };
        let described = within_budget(&self.options, request.may_be_slow(), describing).await;
        self.logging_failure(&request.user, &request.sql, described)
    }

    pub(super) fn binder(self: &Arc<Self>, user: &Arc<str>, settings: &Settings) -> Binder {
        Binder {
            engine: self.clone(),
            view: self.catalog.view(),
            state: self.state(Effort::Light),
            user: user.clone(),
            settings: settings.clone(),
            parameters: None,
            view_depth: 0,
        }
    }

    pub(super) async fn plan_once(
        self: &Arc<Self>,
        request: &Request,
        must_spill: bool,
    ) -> Result<Plan> {
        let mut binder = self.binder(&request.user, &request.settings);
        let (mut logical, mut labels) = (Vec::new(), request.parsed.labels.clone());
        for values in request.rows()? {
            binder.parameters = Some(values);
            logical.push(logical_plan(&binder, &request.parsed.statement, &mut labels).await?);
        }
        let (effort, steps) = self.physical_plans(&logical, must_spill).await?;
        let mut schemas = steps.iter().map(|step| wire_schema(&step.schema(), &labels));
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
            view: binder.view,
            steps,
            effort,
            made: Instant::now(),
        })
    }

    async fn describe_once(
        self: &Arc<Self>,
        request: &Request,
    ) -> Result<(ExpectedTypes, Option<SchemaRef>)> {
        let mut types = ExpectedTypes::unknown(request.parsed.parameters);
        match &request.parsed.statement {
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
        let (binder, mut labels) =
            (self.binder(&request.user, &request.settings), request.parsed.labels.clone());
        let plan = match logical_plan(&binder, &request.parsed.statement, &mut labels).await {
            // With `AT (VERSION => ?)`, a table or column may exist only at the bound snapshot.
            Err(error)
                if error == awaiting_values()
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
        Ok((types, Some(wire_schema(typed.schema().as_arrow(), &labels)?)))
    }

    /// A statement that fails before it runs is still one of the user's queries.
    fn logging_failure<T>(&self, user: &Arc<str>, sql: &str, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| self.queries.start(user, sql).end(Some(error)))
    }
}

async fn logical_plan(
    binder: &Binder,
    statement: &Statement,
    labels: &mut Labels,
) -> Result<LogicalPlan> {
    let columns = match statement {
        Statement::Query(query) => {
            return binder.plan_statement(*query.clone(), Scope::default(), labels).await;
        }
        Statement::DescribeQuery(query) => {
            let mut labels = std::mem::take(labels);
            let plan = binder.plan_statement(*query.clone(), Scope::default(), &mut labels).await?;
            columns_of(&*wire_schema(binder.analyzed(plan)?.schema().as_arrow(), &labels)?)?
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
    ]);
    scan("describe".into(), in_memory(description?)?)
}

fn wire_schema(planned: &Schema, labels: &Labels) -> Result<SchemaRef> {
    let fields = planned.fields().iter().enumerate();
    let fields =
        fields.map(|(at, field)| plain_field(&labels.label(at, field.name()), field.data_type()));
    Ok(Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?)))
}
