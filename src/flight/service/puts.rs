//! DoPut: binding parameters, updates, and bulk loads.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    Command, CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult,
    TableExistsOption, TableNotExistOption,
};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::{Code, Status, Streaming};

use super::Service;
use super::statements::unexpected;
use crate::engine::{Batches, Input};
use crate::error::{Error, Result, bail, error};
use crate::flight::messages::decode_command;
use crate::flight::sessions::Caller;
use crate::flight::upload::whole_messages;
use crate::sql::bind::parameters::MAX_ROWS;
use crate::sql::parse::write::{Existing, Ingest};

/// A load of no more than this is read whole before it begins, so that it can begin again after a conflict.
const REPLAYED_BYTES: usize = 1 << 20;

/// The start of what a client sends.
struct Sent {
    schema: SchemaRef,
    first: Vec<RecordBatch>,
    /// `None` if the first are all.
    rest: Option<Batches>,
}

impl Service {
    /// The metadata of the one result.
    pub(super) async fn put(
        &self,
        caller: &Caller,
        mut data: Streaming<FlightData>,
    ) -> Result<Vec<u8>, Status> {
        let first = data.message().await?.unwrap_or_default();
        let descriptor = first.flight_descriptor.as_ref().ok_or_else(|| {
            error!(
                Invalid,
                "DoPut has no descriptor; to ingest no rows, send one batch that is empty"
            )
        })?;
        let (engine, session) = (&self.engine, &caller.session);
        let done = match decode_command(&descriptor.cmd)? {
            Command::CommandPreparedStatementQuery(statement) => {
                let handle = statement.prepared_statement_handle;
                let prepared = self.sessions.prepared(caller, &handle)?;
                prepared.bind(&self.parameters(first, data, MAX_ROWS).await?, engine)?;
                return Ok(DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(handle),
                }
                .encode_to_vec());
            }
            Command::CommandPreparedStatementUpdate(statement) => {
                let prepared =
                    self.sessions.prepared(caller, &statement.prepared_statement_handle)?;
                let Some(write) = prepared.bulk_insert.clone() else {
                    let limit = if prepared.is_write { usize::MAX } else { MAX_ROWS };
                    prepared.bind(&self.parameters(first, data, limit).await?, engine)?;
                    return self
                        .updated(caller, engine.update(&prepared.request(session).0).await?);
                };
                let Sent { schema, first, rest } = read_start(first, data, REPLAYED_BYTES).await?;
                if schema.fields().len() != write.parameters {
                    bail!(
                        Invalid,
                        "the statement takes {} parameters, not {}",
                        write.parameters,
                        schema.fields().len()
                    );
                }
                engine
                    .run_prepared(
                        &prepared.request(session).0,
                        write,
                        Some(Input::new(schema, first, rest)),
                    )
                    .await?
            }
            Command::CommandStatementUpdate(update) => {
                caller.check_transaction(update.transaction_id.as_deref(), engine)?;
                engine.update(&engine.request(session, &update.query)?).await?
            }
            Command::CommandStatementIngest(command) => {
                caller.check_transaction(command.transaction_id.as_deref(), engine)?;
                if !command.temporary && engine.options.committer.is_none() {
                    return Err(crate::sql::parse::read_only().into());
                }
                let (ingest, Sent { schema, first, rest }) =
                    (ingest(command)?, read_start(first, data, REPLAYED_BYTES).await?);
                engine.ingest(session, ingest, Input::new(schema, first, rest)).await?
            }
            other => return Err(unexpected(&other)),
        };
        self.updated(caller, done)
    }

    fn updated(&self, caller: &Caller, done: crate::engine::Done) -> Result<Vec<u8>, Status> {
        self.sessions.set(caller, done.settings)?;
        Ok(DoPutUpdateResult { record_count: done.count.unwrap_or_default() }.encode_to_vec())
    }

    async fn parameters(
        &self,
        first: FlightData,
        rest: Streaming<FlightData>,
        max_rows: usize,
    ) -> Result<Vec<RecordBatch>> {
        let limit = self.max_message_bytes;
        match read_start(first, rest, limit).await? {
            Sent { rest: Some(_), .. } => {
                bail!(Exhausted, "the parameters are over the --max-message-size of {limit} bytes")
            }
            Sent { first, .. }
                if first.iter().fold(0, |rows: usize, own| rows.saturating_add(own.num_rows()))
                    > max_rows =>
            {
                bail!(Exhausted, "a statement takes at most {max_rows} rows of parameters")
            }
            Sent { first, .. } => Ok(first),
        }
    }
}

/// Reads until the messages end, or have passed `limit` bytes.
async fn read_start(first: FlightData, rest: Streaming<FlightData>, limit: usize) -> Result<Sent> {
    let bytes = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
    let read_so_far = || bytes.load(std::sync::atomic::Ordering::Relaxed);
    let counter = bytes.clone();
    let messages = stream::iter([Ok::<_, Status>(first)]).chain(whole_messages(rest)).try_filter(
        move |message| {
            counter.fetch_add(message.encoded_len(), std::sync::atomic::Ordering::Relaxed);
            // A descriptor can come in a message of its own.
            std::future::ready(!message.data_header.is_empty())
        },
    );
    let malformed = |error| match error {
        FlightError::Tonic(status) if status.code() == Code::OutOfRange => {
            Error::from(*status).context("a batch is over --max-batch-size")
        }
        FlightError::Tonic(status) => Error::from(*status),
        other => error!(Invalid, "the rows that were sent are malformed: {other}"),
    };
    let (mut decoded, mut first) =
        (FlightRecordBatchStream::new_from_flight_data(messages.err_into()), Vec::new());
    let has_more = loop {
        let Some(batch) = decoded.try_next().await.map_err(malformed)? else { break false };
        first.push(batch);
        if read_so_far() > limit {
            break true;
        }
    };
    let schema = decoded.schema().cloned().unwrap_or_else(|| Schema::empty().into());
    Ok(Sent { schema, first, rest: has_more.then(|| decoded.map_err(malformed).boxed()) })
}

fn ingest(command: CommandStatementIngest) -> Result<Ingest> {
    let options = command.table_definition_options.unwrap_or_default();
    if let Some(name) = command.options.keys().next() {
        bail!(Invalid, "an ingest takes no option, and {name} is set");
    }
    let existing = match options.if_exists() {
        TableExistsOption::Fail | TableExistsOption::Unspecified => Existing::Fail,
        TableExistsOption::Append => Existing::Keep,
        TableExistsOption::Replace => Existing::Replace,
    };
    let [catalog, schema] =
        [command.catalog, command.schema].map(|own| own.filter(|name| !name.is_empty()));
    let may_create = options.if_not_exist() != TableNotExistOption::Fail;
    Ok(Ingest {
        catalog,
        schema,
        table: command.table,
        is_temporary: command.temporary,
        may_create,
        existing,
    })
}
