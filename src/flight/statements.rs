//! Statements, prepared or not, from their first call to their rows.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow_flight::sql::Command;
use arrow_flight::{FlightDescriptor, FlightEndpoint, FlightInfo};
use bytes::Bytes;
use crc32c::crc32c;
use datafusion::common::ScalarValue;
use datafusion::execution::memory_pool::MemoryReservation;
use futures::stream::{self, StreamExt};
use parking_lot::Mutex;
use tonic::Status;

use super::encode::{result_schema, schema_bytes};
use super::messages::{self, decode_command};
use super::metadata;
use super::service::Service;
use super::sessions::Caller;
use super::tickets::Ticket;
use crate::error::{Result, bail};
use crate::sql::parameters::ExpectedTypes;
use crate::sql::{Batches, Engine, Plan, Request};

/// How long a replica waits to reach the state of another's ticket.
const CATCH_UP: Duration = Duration::from_secs(10);

pub struct PreparedStatement {
    request: Request,
    types: ExpectedTypes,
    /// The plan that gave its schema, for an execution that follows at once.
    plan: Mutex<Option<Plan>>,
    /// Kept here because flightsql-dbapi ignores a new handle.
    bound: Mutex<Option<Bound>>,
}

struct Bound {
    rows: Vec<Arc<[ScalarValue]>>,
    /// As the client sent them, for the ticket.
    stream: Bytes,
    _memory: MemoryReservation,
}

impl PreparedStatement {
    pub fn bind(&self, batches: &[RecordBatch], engine: &Engine) -> Result<()> {
        // An update with no parameters still sends a schema with no columns.
        let Some(first) = batches.first().filter(|first| first.num_columns() > 0) else {
            *self.bound.lock() = None;
            return Ok(());
        };
        // A failed bind must not leave the old values to run.
        *self.bound.lock() = None;
        let (mut rows, mut stream) =
            (Vec::new(), StreamWriter::try_new(Vec::new(), &first.schema())?);
        let memory = engine.reserve_memory("bound parameters");
        for batch in batches {
            // A row at a time, as one dictionary value can stand in every row.
            for row in 0..batch.num_rows() {
                for values in self.types.bind(&batch.slice(row, 1))? {
                    memory.try_grow(values.iter().map(ScalarValue::size).sum())?;
                    rows.push(values);
                }
            }
            stream.write(batch)?;
        }
        let stream = Bytes::from(stream.into_inner()?);
        memory.try_grow(stream.len())?;
        *self.bound.lock() = Some(Bound { rows, stream, _memory: memory });
        Ok(())
    }

    pub fn drop_stale_plan(&self) {
        self.plan.lock().take_if(|plan| !plan.is_fresh(&self.request.settings));
    }

    /// A statement runs under the session's settings of now, not of when it was prepared.
    pub fn request(&self, caller: &Caller) -> (Request, Option<Bytes>) {
        let (parameters, stream) = self
            .bound
            .lock()
            .as_ref()
            .map(|bound| (bound.rows.clone(), bound.stream.clone()))
            .unzip();
        let (settings, parameters) = (caller.settings.clone(), parameters.unwrap_or_default());
        (Request { settings, parameters, ..self.request.clone() }, stream)
    }
}

impl Service {
    pub(super) async fn prepare(&self, caller: &Caller, sql: &str) -> Result<messages::Prepared> {
        let request = self.engine.parse(&caller.user, sql, caller.settings.clone())?;
        let (types, schema, plan) = match request.parsed.parameters == 0 && !request.is_command() {
            true => {
                let plan = self.engine.plan(&request).await?;
                (ExpectedTypes::default(), Some(plan.schema.clone()), Some(plan))
            }
            false => {
                self.engine.describe(&request).await.map(|(types, schema)| (types, schema, None))?
            }
        };
        let parameters =
            types.concrete().zip(1..).map(|(t, n)| Field::new(format!("${n}"), t.clone(), true));
        let parameter_schema = schema_bytes(&Schema::new(parameters.collect::<Vec<_>>()))?;
        // JDBC takes a statement without a schema for an update.
        let schema = schema.filter(|_| !request.is_command());
        let dataset_schema =
            schema.map(|schema| schema_bytes(&result_schema(&schema))).transpose()?;
        let is_update = Some(request.is_command());
        let statement =
            PreparedStatement { request, types, plan: Mutex::new(plan), bound: Mutex::default() };
        let handle = self.sessions.add_prepared(caller, statement)?.into();
        Ok(messages::Prepared {
            handle,
            dataset_schema: dataset_schema.unwrap_or_default(),
            parameter_schema,
            is_update,
        })
    }

    pub(super) async fn run_command(&self, caller: &Caller, request: &Request) -> Result<()> {
        self.sessions.set(caller, self.engine.run_command(request).await?)
    }

    /// A statement that gives no rows runs here, since its DoGet may never come.
    pub(super) async fn flight_info(
        &self,
        caller: &Caller,
        descriptor: FlightDescriptor,
    ) -> Result<FlightInfo, Status> {
        let (mut ticket, mut plan) = (Ticket::new(caller), None);
        let command = decode_command(&descriptor.cmd)?;
        let schema = if let Some(schema) = metadata::schema(&command)? {
            ticket.command = Some(descriptor.cmd.clone());
            schema
        } else {
            let (request, parameters, prepared_plan) = self.statement(caller, &command)?;
            if request.is_command() {
                self.run_command(caller, &request).await?;
                Arc::new(Schema::empty())
            } else {
                let plan = plan.insert(
                    match prepared_plan.filter(|plan| plan.is_fresh(&caller.settings)) {
                        Some(fresh) => fresh,
                        None => self.engine.plan(&request).await?,
                    },
                );
                (ticket.sql, ticket.parameters) = (Some(request.sql.to_string()), parameters);
                (ticket.snapshot, ticket.generation) = (Some(plan.snapshot()), plan.generation());
                result_schema(&plan.schema)
            }
        };
        let info = FlightInfo { schema: schema_bytes(&schema)?, ..FlightInfo::new() };
        ticket.schema_checksum = crc32c(&info.schema);
        let ticket = arrow_flight::Ticket::new(self.tickets.issue(&ticket, plan));
        Ok(info
            .with_descriptor(descriptor)
            .with_endpoint(FlightEndpoint::new().with_ticket(ticket)))
    }

    /// Runs nothing.
    pub(super) async fn schema(
        &self,
        caller: &Caller,
        descriptor: &FlightDescriptor,
    ) -> Result<SchemaRef, Status> {
        let command = decode_command(&descriptor.cmd)?;
        if let Some(schema) = metadata::schema(&command)? {
            return Ok(schema);
        }
        let (request, ..) = self.statement(caller, &command)?;
        if request.is_command() || (request.parsed.parameters > 0 && request.parameters.is_empty())
        {
            let unknown = || {
                Status::failed_precondition("the columns depend on the parameters; bind them first")
            };
            return Ok(result_schema(
                &*self.engine.describe(&request).await?.1.ok_or_else(unknown)?,
            ));
        }
        Ok(result_schema(&self.engine.plan(&request).await?.schema))
    }

    pub(super) async fn rows(
        &self,
        caller: &Caller,
        ticket: &Ticket,
    ) -> Result<(SchemaRef, Batches)> {
        if let Some(command) = &ticket.command {
            return metadata::rows(&self.engine, ticket.settings(), decode_command(command)?).await;
        }
        let plan = match (self.tickets.take_plan(ticket), &ticket.sql) {
            (Some(plan), _) => plan,
            (None, Some(sql)) => self.plan_again(caller, ticket, sql).await?,
            (None, None) => return Ok((Arc::new(Schema::empty()), stream::empty().boxed())),
        };
        Ok((result_schema(&plan.schema), self.engine.execute(plan)?))
    }

    fn statement(
        &self,
        caller: &Caller,
        command: &Command,
    ) -> Result<(Request, Option<Bytes>, Option<Plan>), Status> {
        match command {
            Command::CommandStatementQuery(statement) => Ok((
                self.engine.parse(&caller.user, &statement.query, caller.settings.clone())?,
                None,
                None,
            )),
            Command::CommandPreparedStatementQuery(statement) => {
                let prepared =
                    self.sessions.prepared(caller, &statement.prepared_statement_handle)?;
                let ((request, parameters), plan) =
                    (prepared.request(caller), prepared.plan.lock().take());
                Ok((request, parameters, plan))
            }
            other => Err(unexpected(other)),
        }
    }

    async fn plan_again(&self, caller: &Caller, ticket: &Ticket, sql: &str) -> Result<Plan> {
        let is_behind = || {
            let view = self.engine.catalog.view();
            view.head().hot.generation < ticket.generation
                || Some(view.head().current_snapshot()) < ticket.snapshot
        };
        let deadline = tokio::time::Instant::now() + CATCH_UP;
        while is_behind() {
            if tokio::time::Instant::now() > deadline {
                bail!(
                    Unavailable,
                    "this replica has not reached the ticket's state of the catalog; try again"
                );
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let mut request = self.engine.parse(&caller.user, sql, ticket.settings())?;
        if let Some(stream) = &ticket.parameters {
            let (types, _) = self.engine.describe(&request).await?;
            for batch in StreamReader::try_new(Cursor::new(stream), None)? {
                request.parameters.extend(types.bind(&batch?)?);
            }
        }
        let plan = self.engine.plan(&request).await?;
        if crc32c(&schema_bytes(&result_schema(&plan.schema))?) != ticket.schema_checksum {
            bail!(
                Changed,
                "the query's columns have changed since its ticket was issued; run it again"
            );
        }
        Ok(plan)
    }
}

/// The answer to a command that has no place in the call that brought it.
pub fn unexpected(command: &Command) -> Status {
    match command {
        Command::CommandStatementSubstraitPlan(_) => {
            Status::unimplemented("Substrait is not supported; send SQL")
        }
        Command::CommandStatementIngest(_) => crate::sql::syntax::read_only().into(),
        _ => Status::invalid_argument("this call does not take that command"),
    }
}
