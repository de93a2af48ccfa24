//! Statements, prepared or not, from their first call to their rows.

use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::ipc::reader::StreamReader;
use arrow_flight::sql::Command;
use arrow_flight::{FlightDescriptor, FlightEndpoint, FlightInfo};
use bytes::Bytes;
use futures::stream::{self, StreamExt};
use tonic::Status;

use super::Service;
use crate::engine::{Plan, Planned, Prepared, Request};
use crate::error::{Result, bail};
use crate::flight::encode::{Messages, result_schema, schema_bytes};
use crate::flight::messages::{self, decode_command};
use crate::flight::metadata;
use crate::flight::prepared::PreparedStatement;
use crate::flight::sessions::Caller;
use crate::flight::tickets::Ticket;

/// How long a replica waits to reach the state of another's ticket.
const CATCH_UP: Duration = Duration::from_secs(10);

impl Service {
    pub(super) async fn prepare(&self, caller: &Caller, sql: &str) -> Result<messages::Prepared> {
        let request = self.engine.request(&caller.session, sql)?;
        let Prepared { is_command, parameters: types, schema, plan } =
            self.engine.prepare(&request).await?;
        let parameters =
            types.advertised().enumerate().map(|(at, own)| Field::new(types.name(at), own, true));
        let parameter_schema = schema_bytes(&Schema::new(parameters.collect::<Vec<_>>()))?;
        // Where there are no columns, or none are known yet, zero bytes would crash ODBC.
        let schema = schema.unwrap_or_else(|| Arc::new(Schema::empty()));
        let dataset_schema = schema_bytes(&result_schema(&schema))?;
        let is_update = Some(is_command);
        let statement = PreparedStatement::new(request, types, plan, &self.engine)?;
        let handle = self.sessions.add_prepared(caller, statement)?.into();
        Ok(messages::Prepared { handle, dataset_schema, parameter_schema, is_update })
    }

    /// A statement that gives no rows runs here, since its DoGet may never come.
    pub(super) async fn flight_info(
        &self,
        caller: &Caller,
        descriptor: FlightDescriptor,
        wants_note: bool,
    ) -> Result<FlightInfo, Status> {
        let (mut ticket, mut plan) =
            (Ticket::new(caller, self.engine.dialect(&caller.session)), None::<Plan>);
        let command = decode_command(&descriptor.cmd)?;
        let schema = if let Some(schema) = metadata::schema(&command)? {
            ticket.command = Some(descriptor.cmd.clone());
            schema
        } else {
            let (request, parameters, prepared_plan) = self.statement(caller, &command)?;
            let request = Request { wants_note, ..request };
            let planned = match prepared_plan.filter(|plan| plan.is_fresh(&caller.session.settings))
            {
                Some(fresh) => Planned::Query(Box::new(fresh)),
                None => self.engine.plan(&request).await?,
            };
            match planned {
                Planned::Command(settings) => {
                    self.sessions.set(caller, settings)?;
                    Arc::new(Schema::empty())
                }
                Planned::Query(query) => {
                    let plan = plan.insert(*query);
                    self.engine.start_early(plan);
                    (ticket.sql, ticket.parameters) = (Some(request.sql.to_string()), parameters);
                    ticket.snapshot = Some(plan.snapshot());
                    ticket.generation = plan.generation();
                    result_schema(&plan.schema)
                }
            }
        };
        let app_metadata =
            plan.as_ref().and_then(|own| own.note.clone()).unwrap_or_default().into();
        let info = FlightInfo { schema: schema_bytes(&schema)?, app_metadata, ..FlightInfo::new() };
        ticket.schema_checksum = ticket.checksum(&info.schema);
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
        let schema = self.engine.prepare(&request).await?.schema.ok_or_else(|| {
            Status::failed_precondition("the columns depend on the parameters; bind them first")
        })?;
        Ok(result_schema(&schema))
    }

    pub(super) async fn rows(
        &self,
        caller: &Caller,
        ticket: &Ticket,
    ) -> Result<(SchemaRef, Messages)> {
        if let Some(command) = &ticket.command {
            return metadata::rows(
                &self.engine,
                caller.session.with(ticket.settings()?),
                decode_command(command)?,
            );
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
            Command::CommandStatementQuery(statement) => {
                Ok((self.engine.request(&caller.session, &statement.query)?, None, None))
            }
            Command::CommandPreparedStatementQuery(statement) => {
                let prepared =
                    self.sessions.prepared(caller, &statement.prepared_statement_handle)?;
                let ((request, parameters), plan) =
                    (prepared.request(&caller.session.settings), prepared.take_plan());
                Ok((request, parameters, plan))
            }
            other => Err(unexpected(other)),
        }
    }

    async fn plan_again(&self, caller: &Caller, ticket: &Ticket, sql: &str) -> Result<Plan> {
        let reached = self.engine.catalog.wait_until(|head| {
            head.hot.generation >= ticket.generation
                && Some(head.current_snapshot()) >= ticket.snapshot
        });
        if tokio::time::timeout(CATCH_UP, reached).await.is_err() {
            bail!(
                Unavailable,
                "this replica has not reached the ticket's state of the catalog; try again"
            );
        }
        let mut request = self.engine.request(&caller.session.with(ticket.settings()?), sql)?;
        if let Some(stream) = &ticket.parameters {
            let types = self.engine.prepare(&request).await?.parameters;
            for batch in StreamReader::try_new(Cursor::new(stream), None)? {
                request.parameters.extend(types.bind(&batch?)?);
            }
        }
        let Planned::Query(plan) = self.engine.plan(&request).await? else {
            bail!(Invalid, "the ticket holds no query");
        };
        if ticket.checksum(&schema_bytes(&result_schema(&plan.schema))?) != ticket.schema_checksum {
            bail!(
                Changed,
                "the query's columns have changed since its ticket was issued; run it again"
            );
        }
        Ok(*plan)
    }
}

/// The answer to a command that has no place in the call that brought it.
pub fn unexpected(command: &Command) -> Status {
    match command {
        Command::CommandStatementSubstraitPlan(_) => {
            Status::unimplemented("Substrait is not supported; send SQL")
        }
        Command::CommandStatementIngest(_) => crate::sql::parse::read_only().into(),
        _ => Status::invalid_argument("this call does not take that command"),
    }
}
