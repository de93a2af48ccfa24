//! The engine's calls for statements that are not queries.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::Engine;
use super::auditing::{Audited, Ending};
use super::jobs::Budget;
use super::plan::Request;
use super::write::{self, Input, Run};
use crate::error::{Error, ErrorKind, Result, error};
use crate::sql::parse::read_only;
use crate::sql::parse::write::{Action, Ingest, Write};
use crate::sql::session::{Session, Settings};
use crate::sql::system::batch_of;
use crate::sql::workspace::Transaction;

/// What a statement that is not a query has done.
pub struct Done {
    /// Those that the session should have from now on.
    pub settings: Settings,
    /// How many rows it inserted, changed or deleted, if it is about rows.
    pub count: Option<i64>,
    /// Of a function that reports what it did.
    pub rows: Option<RecordBatch>,
}

impl Done {
    /// What it gives a caller that has run it as a query. A count has DuckDB's label.
    pub fn result(&self) -> Result<Option<RecordBatch>> {
        let counted = self
            .count
            .map(|own| batch_of([("Count", Arc::new(Int64Array::from(vec![own])) as ArrayRef)]));
        self.rows.clone().map(Ok).or(counted).transpose()
    }
}

impl From<Settings> for Done {
    fn from(settings: Settings) -> Self {
        Self { settings, count: None, rows: None }
    }
}

impl Engine {
    /// Loads the rows as one statement.
    pub async fn ingest(
        self: &Arc<Self>,
        session: &Session,
        ingest: Ingest,
        rows: Input,
    ) -> Result<Done> {
        let name =
            ingest.schema.iter().chain([&ingest.table]).map(|own| crate::types::quote_name(own));
        let request = self
            .request(session, &format!("-- ingest into {}", name.collect::<Vec<_>>().join(".")))?;
        self.write(self.audited(&request)?, Some(Arc::new(ingest.into())), Some(rows)).await
    }

    /// For a write that [`Self::prepare`] has parsed. `rows` stand for the request's parameters.
    pub async fn run_prepared(
        self: &Arc<Self>,
        request: &Request,
        write: Arc<Write>,
        rows: Option<Input>,
    ) -> Result<Done> {
        self.write(self.audited(request)?, Some(write), rows).await
    }

    /// For the protocol's own way to end a transaction, which the audit log has as the statement.
    pub async fn end_transaction(
        self: &Arc<Self>,
        session: &Session,
        commits: bool,
    ) -> Result<Settings> {
        if !session.open_transaction().is_some_and(|own| own.has_written) {
            return self.end(session, commits).await;
        }
        let request =
            self.audited(&self.request(session, if commits { "COMMIT" } else { "ROLLBACK" })?)?;
        self.end_audited(&request, commits).await
    }

    pub(super) async fn end_audited(
        self: &Arc<Self>,
        request: &Request,
        commits: bool,
    ) -> Result<Settings> {
        let (engine, request) = (self.clone(), request.clone());
        tokio::spawn(async move {
            let ended = engine.end(&request.session, commits).await;
            let error = ended.as_ref().err();
            let ending = Ending {
                outcome: if error.is_some() { "failed" } else { "completed" },
                error,
                rows: 0,
                query_id: None,
            };
            // The commit stands, whatever the log says. The next statement is refused if it cannot be written.
            let _ = request.audited.as_ref().map(|audited| Audited::end(audited, ending));
            ended
        })
        .await?
    }

    /// For a statement that the parser has refused with `refusal`, as a write.
    pub(super) fn parse_write(&self, request: &Request, refusal: Error) -> Result<Write> {
        let parsed = Write::parse(&request.sql, self.dialect(&request.session));
        let is_possible = self.options.committer.is_some()
            || request.session.workspace.has_own_rows()
            || parsed.as_ref().is_ok_and(Write::makes_temporary);
        if is_possible { parsed } else { Err(refusal) }
    }

    /// With no `write`, the job parses the request first.
    pub(super) async fn write(
        self: &Arc<Self>,
        request: Request,
        write: Option<Arc<Write>>,
        input: Option<Input>,
    ) -> Result<Done> {
        let session = request.session.clone();
        let job = self
            .new_budget(&session.principal)
            .and_then(|budget| Ok((self.jobs.admit(budget.clone())?, budget)));
        let running =
            Arc::new(self.queries.start(&request, job.as_ref().ok().map(|own| own.1.clone())));
        let (job, _) = job.inspect_err(|error| drop(running.end(Some(error))))?;
        let (engine, progress, has_committed) =
            (self.clone(), running.clone(), Arc::new(AtomicBool::new(false)));
        let flag = has_committed.clone();
        let is_call = write.as_ref().is_some_and(|own| matches!(own.action, Action::Call(_)));
        let writing = async move |budget: Budget| {
            let write = match write {
                Some(parsed) => parsed,
                None => {
                    budget.run(async { engine.parse_write(&request, read_only()) }).await?.into()
                }
            };
            if engine.options.committer.is_none()
                && !write.makes_temporary()
                && !request.session.workspace.has_own_rows()
            {
                return Err(read_only());
            }
            let run = Run {
                engine: &engine,
                request: &request,
                budget: &budget,
                running: Some(&progress),
                input: RefCell::new(input),
                has_committed: &flag,
            };
            let written = Box::pin(write::write(&run, &write)).await;
            budget.stop_tasks();
            // A commit message is for one statement, however many commits that makes.
            if flag.load(Ordering::SeqCst) {
                request.session.workspace.contents.lock().authorship = None;
            }
            written.inspect(|own| progress.sent(own.count.unwrap_or_default() as usize, 0))
        };
        let written =
            job.spawn(writing, move |error| running.end(error)).await.map_err(|error| {
                match has_committed.load(Ordering::SeqCst)
                    && error.kind != ErrorKind::OutcomeUnknown
                {
                    true if is_call => error.context("the work up to here is committed"),
                    true => error!(
                        OutcomeUnknown,
                        "the commit may or may not have happened, so look before you repeat it: {}",
                        error.message
                    ),
                    false => error,
                }
            })?;
        let mut settings = session.settings.clone();
        settings.transaction = session.open_transaction().map(|mut mark| {
            mark.has_written |= session
                .workspace
                .contents
                .lock()
                .transaction
                .as_ref()
                .is_some_and(Transaction::has_written);
            mark
        });
        Ok(Done { settings, count: written.count, rows: written.rows })
    }
}
