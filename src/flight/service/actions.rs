//! DoAction and DoPut: preparing and binding, transactions, cancelling, and session options.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    ActionBeginTransactionRequest, ActionBeginTransactionResult,
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest,
    ActionCreatePreparedStatementResult, ActionEndTransactionRequest, Command,
    DoPutPreparedStatementResult, DoPutUpdateResult,
};
use arrow_flight::{
    Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightData,
};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use tonic::{Status, Streaming};

use super::Service;
use super::statements::unexpected;
use crate::error::{Error, ErrorKind, Result, bail, error};
use crate::flight::messages::{
    self, OptionErrors, OptionValue, SessionOption, SessionOptions, decode, decode_command, pack,
    unpack,
};
use crate::flight::sessions::Caller;
use crate::sql::bind::parameters::MAX_ROWS;
use crate::sql::session::{Session, Settings};

pub const ACTIONS: [(&str, &str); 8] = [
    ("CreatePreparedStatement", "Prepares a statement."),
    ("ClosePreparedStatement", "Closes a prepared statement."),
    ("BeginTransaction", "Begins a read-only, read committed transaction."),
    ("EndTransaction", "Commits or rolls back a transaction."),
    ("CancelFlightInfo", "Stops a query."),
    ("SetSessionOptions", "Sets catalog, schema, snapshot, dialect or timezone."),
    ("GetSessionOptions", "Gives catalog, schema, and those of the others that are set."),
    ("CloseSession", "Forgets the session's options and prepared statements."),
];

impl Service {
    /// The body of the action's result, if it has one.
    pub(super) async fn action(
        &self,
        caller: &Caller,
        action: Action,
    ) -> Result<Option<Vec<u8>>, Status> {
        let body = action.body.as_ref();
        if ["CreatePreparedStatement", "GetSessionOptions", "SetSessionOptions"]
            .contains(&action.r#type.as_str())
        {
            self.sessions.check_not_lost(caller)?;
        }
        Ok(match action.r#type.as_str() {
            "CreatePreparedStatement" => {
                let request: ActionCreatePreparedStatementRequest = unpack(body)?;
                Some(pack::<ActionCreatePreparedStatementResult>(
                    &self.prepare(caller, &request.query).await?,
                ))
            }
            "ClosePreparedStatement" => {
                let request: ActionClosePreparedStatementRequest = unpack(body)?;
                self.sessions.close_prepared(caller, &request.prepared_statement_handle);
                None
            }
            // Each statement sees the newest state and writes nothing, so there is nothing to keep.
            "BeginTransaction" => {
                unpack::<ActionBeginTransactionRequest>(body)?;
                let transaction_id = rand::random::<[u8; 16]>().to_vec().into();
                Some(pack::<ActionBeginTransactionResult>(&ActionBeginTransactionResult {
                    transaction_id,
                }))
            }
            "EndTransaction" => unpack::<ActionEndTransactionRequest>(body).map(|_| None)?,
            "CancelFlightInfo" => Some(self.cancel(caller, decode(body)?)?.encode_to_vec()),
            "SetSessionOptions" => {
                Some(self.set_options(caller, decode(body)?).await?.encode_to_vec())
            }
            "GetSessionOptions" => Some(self.options(&caller.session.settings).encode_to_vec()),
            "CloseSession" => {
                self.sessions.close(caller);
                Some(messages::SESSION_CLOSED.encode_to_vec())
            }
            _ => {
                return Err(Status::unimplemented(
                    "there is no such action; ListActions names those that there are",
                ));
            }
        })
    }

    /// The metadata of the one result.
    pub(super) async fn put(
        &self,
        caller: &Caller,
        mut data: Streaming<FlightData>,
    ) -> Result<Vec<u8>, Status> {
        let first = data.message().await?.unwrap_or_default();
        let descriptor = first
            .flight_descriptor
            .as_ref()
            .ok_or_else(|| error!(Invalid, "DoPut has no descriptor"))?;
        let request = match decode_command(&descriptor.cmd)? {
            Command::CommandPreparedStatementQuery(statement) => {
                let handle = statement.prepared_statement_handle;
                self.sessions
                    .prepared(caller, &handle)?
                    .bind(&self.parameters(first, data).await?, &self.engine)?;
                return Ok(DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(handle),
                }
                .encode_to_vec());
            }
            Command::CommandPreparedStatementUpdate(statement) => {
                let prepared =
                    self.sessions.prepared(caller, &statement.prepared_statement_handle)?;
                prepared.bind(&self.parameters(first, data).await?, &self.engine)?;
                prepared.request(&caller.session.settings).0
            }
            Command::CommandStatementUpdate(update) => {
                self.engine.request(&caller.session, &update.query)?
            }
            other => return Err(unexpected(&other)),
        };
        self.sessions.set(caller, self.engine.run_command(&request).await?)?;
        Ok(DoPutUpdateResult { record_count: 0 }.encode_to_vec())
    }

    async fn parameters(
        &self,
        first: FlightData,
        rest: Streaming<FlightData>,
    ) -> Result<Vec<RecordBatch>> {
        let (limit, mut bytes) = (self.max_message_bytes, 0);
        let messages = stream::iter([Ok(first)]).chain(rest).map(move |message| {
            let message = message?;
            bytes += message.encoded_len();
            if bytes > limit {
                bail!(Exhausted, "the parameters are over the --max-message-size of {limit} bytes");
            }
            Ok::<_, Status>(message)
        });
        // A descriptor can come in a message of its own.
        let messages =
            messages.try_filter(|message| std::future::ready(!message.data_header.is_empty()));
        let mut decoded = FlightRecordBatchStream::new_from_flight_data(messages.err_into());
        let (mut batches, mut rows) = (Vec::new(), 0_usize);
        let malformed = |error| match error {
            FlightError::Tonic(status) => Error::from(*status),
            other => error!(Invalid, "the parameters are malformed: {other}"),
        };
        while let Some(batch) = decoded.try_next().await.map_err(malformed)? {
            rows = rows.saturating_add(batch.num_rows());
            if rows > MAX_ROWS {
                bail!(Exhausted, "a statement takes at most {MAX_ROWS} rows of parameters");
            }
            batches.push(batch);
        }
        Ok(batches)
    }

    fn cancel(
        &self,
        caller: &Caller,
        request: CancelFlightInfoRequest,
    ) -> Result<CancelFlightInfoResult> {
        let endpoint = request.info.and_then(|mut info| info.endpoint.pop());
        let sealed = endpoint.and_then(|endpoint| endpoint.ticket).unwrap_or_default();
        self.tickets.cancel(&self.tickets.read(caller, &sealed.ticket)?);
        Ok(CancelFlightInfoResult::new(CancelStatus::Cancelled))
    }

    fn options(&self, settings: &Settings) -> SessionOptions {
        let text = |text: &str| Some(OptionValue::Text(text.to_owned()));
        let options = [
            ("catalog", text(&self.engine.options.name)),
            ("schema", text(settings.current_schema())),
            ("snapshot", settings.snapshot.map(OptionValue::Integer)),
            ("dialect", settings.dialect.and_then(|own| text(&own.to_string()))),
            ("timezone", settings.zone.and_then(|own| text(own.name()))),
        ];
        let set = options.into_iter().filter(|(_, value)| value.is_some());
        SessionOptions {
            options: set.map(|(name, value)| (name.to_owned(), SessionOption { value })).collect(),
        }
    }

    async fn set_options(&self, caller: &Caller, request: SessionOptions) -> Result<OptionErrors> {
        let (mut session, mut errors) = (caller.session.clone(), BTreeMap::new());
        // In reverse order of name, the schema is looked for at the new snapshot.
        for (name, SessionOption { value }) in request.options.into_iter().rev() {
            let value = value.filter(|value| *value != OptionValue::Text(String::new()));
            match self.set_option(&mut session, &name, value).await {
                Ok(true) => {}
                Ok(false) => drop(errors.insert(name, messages::INVALID_OPTION_NAME)),
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Invalid | ErrorKind::NotFound | ErrorKind::OutOfRange
                    ) =>
                {
                    errors.insert(name, messages::INVALID_OPTION_VALUE);
                }
                Err(error) => return Err(error),
            }
        }
        self.sessions.set(caller, session.settings)?;
        Ok(OptionErrors { errors })
    }

    /// False if there is no such option.
    async fn set_option(
        &self,
        session: &mut Session,
        name: &str,
        value: Option<OptionValue>,
    ) -> Result<bool> {
        use OptionValue::{Integer, Text};
        match (name, value) {
            ("catalog", None) => {}
            ("catalog", Some(Text(name)))
                if name.eq_ignore_ascii_case(&self.engine.options.name) => {}
            ("schema", None) => session.settings.schema = None,
            ("schema", Some(Text(name))) => {
                session.settings.schema = Some(self.engine.find_schema(session, &name).await?)
            }
            ("snapshot", None) => session.settings.snapshot = None,
            ("snapshot", Some(Integer(id))) => {
                session.settings.snapshot = self.engine.find_snapshot(id.into()).await?
            }
            ("snapshot", Some(Text(text))) => {
                session.settings.snapshot =
                    self.engine.find_snapshot(ScalarValue::from(text)).await?
            }
            ("dialect", None) => session.settings.dialect = None,
            ("dialect", Some(Text(name))) => session.settings.dialect = Some(name.parse()?),
            ("timezone", None) => session.settings.zone = None,
            ("timezone", Some(Text(name))) => session.settings.zone = Some(name.parse()?),
            ("catalog" | "schema" | "snapshot" | "dialect" | "timezone", Some(_)) => {
                bail!(Invalid, "{name} cannot have that value")
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
