//! The running and recent queries, for `ducklake.queries`, the metrics and the log.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::{Duration, Instant};

use arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, Opts};

use crate::access::Principal;
use crate::error::{Error, ErrorKind, Result};
use crate::sql::context::QueryHistory;
use crate::sql::system::batch_of;
use crate::types::UTC;

const RECENT_QUERIES: usize = 1000;
const KEPT_TEXT_BYTES: usize = 4096;

/// In seconds, from a warm lookup to a long report.
pub const LATENCY_BUCKETS: [f64; 12] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0, 300.0];

pub struct Queries {
    log: Mutex<Log>,
    /// How many have ended, by outcome.
    pub outcomes: IntCounterVec,
    pub durations: Histogram,
}

#[derive(Default)]
struct Log {
    last_id: i64,
    planning: usize,
    running: BTreeMap<i64, Query>,
    recent: VecDeque<Query>,
}

struct Query {
    id: i64,
    user: Principal,
    sql: String,
    started_at: i64,
    started: Instant,
    rows: i64,
    bytes: i64,
    end: Option<(&'static str, Duration, Option<String>)>,
}

/// A query that is dropped before it ends was cancelled.
pub struct Running {
    queries: Arc<Queries>,
    id: i64,
}

/// A statement that is being planned. It becomes one of the user's queries only if that fails.
pub struct Planning {
    queries: Arc<Queries>,
    user: Principal,
    sql: Arc<str>,
    started: Instant,
}

impl Queries {
    pub fn new() -> Result<Self> {
        let outcomes = Opts::new("queries_total", "Queries that have ended.");
        let outcomes = IntCounterVec::new(outcomes, &["outcome"])?;
        for outcome in ["completed", "failed", "cancelled"] {
            outcomes.with_label_values(&[outcome]).reset();
        }
        let durations = HistogramOpts::new("query_duration_seconds", "How long queries ran.");
        let durations = Histogram::with_opts(durations.buckets(LATENCY_BUCKETS.into()))?;
        Ok(Self { log: Mutex::default(), outcomes, durations })
    }

    pub fn plan(self: &Arc<Self>, user: &Principal, sql: &Arc<str>) -> Planning {
        self.log.lock().planning += 1;
        let (user, sql) = (user.clone(), sql.clone());
        Planning { queries: self.clone(), user, sql, started: Instant::now() }
    }

    pub fn start(self: &Arc<Self>, user: &Principal, sql: &str) -> Running {
        self.started_at(Instant::now(), user, sql)
    }

    fn started_at(self: &Arc<Self>, started: Instant, user: &Principal, sql: &str) -> Running {
        let started_at = (chrono::Utc::now() - started.elapsed()).timestamp_micros();
        let (user, sql) = (user.clone(), shortened(sql));
        let mut log = self.log.lock();
        log.last_id += 1;
        let id = log.last_id;
        let query = Query { id, user, sql, started_at, started, rows: 0, bytes: 0, end: None };
        log.running.insert(id, query);
        Running { queries: self.clone(), id }
    }

    pub fn planning(&self) -> usize {
        self.log.lock().planning
    }

    pub fn running(&self) -> usize {
        self.log.lock().running.len()
    }
}

impl QueryHistory for Queries {
    fn visible_to(&self, user: &Principal) -> Result<RecordBatch> {
        let log = self.log.lock();
        let own =
            || log.recent.iter().chain(log.running.values()).filter(|query| query.user == *user);
        let ints =
            |pick: fn(&Query) -> i64| Arc::new(Int64Array::from_iter_values(own().map(pick)));
        let texts =
            |pick: fn(&Query) -> Option<&str>| Arc::new(own().map(pick).collect::<StringArray>());
        let starts =
            TimestampMicrosecondArray::from_iter_values(own().map(|query| query.started_at));
        let durations = own()
            .map(|query| query.end.as_ref().map_or_else(|| query.started.elapsed(), |end| end.1));
        batch_of([
            ("query_id", ints(|query| query.id) as ArrayRef),
            ("sql", texts(|query| Some(&query.sql))),
            ("state", texts(|query| Some(query.end.as_ref().map_or("running", |end| end.0)))),
            ("started_at", Arc::new(starts.with_timezone(UTC))),
            (
                "duration_ms",
                Arc::new(Float64Array::from_iter_values(durations.map(|d| d.as_secs_f64() * 1e3))),
            ),
            ("rows", ints(|query| query.rows)),
            ("bytes", ints(|query| query.bytes)),
            ("error", texts(|query| query.end.as_ref()?.2.as_deref())),
        ])
    }
}

impl Planning {
    pub fn end(&self, error: Option<&Error>) {
        if error.is_some() {
            self.queries.started_at(self.started, &self.user, &self.sql).end(error);
        }
    }
}

impl Drop for Planning {
    fn drop(&mut self) {
        self.queries.log.lock().planning -= 1;
    }
}

impl Running {
    pub fn sent(&self, rows: usize, bytes: usize) {
        if let Some(query) = self.queries.log.lock().running.get_mut(&self.id) {
            query.rows += rows as i64;
            query.bytes += bytes as i64;
        }
    }

    /// Ends the query when `messages` do.
    pub fn until_end_of<M: Send + 'static>(
        self: Arc<Self>,
        mut messages: BoxStream<'static, Result<M>>,
    ) -> BoxStream<'static, Result<M>> {
        Box::pin(stream::poll_fn(move |context| {
            let next = ready!(messages.poll_next_unpin(context));
            match &next {
                Some(Ok(_)) => {}
                Some(Err(error)) => self.end(Some(error)),
                None => self.end(None),
            }
            Poll::Ready(next)
        }))
    }

    pub fn end(&self, error: Option<&Error>) {
        let outcome = match error.map(|error| error.kind) {
            None => "completed",
            Some(ErrorKind::Cancelled) => "cancelled",
            Some(_) => "failed",
        };
        let mut log = self.queries.log.lock();
        let Some(mut query) = log.running.remove(&self.id) else { return };
        let (user, rows, took) = (query.user.clone(), query.rows, query.started.elapsed());
        query.end = Some((outcome, took, error.map(|error| shortened(&error.message))));
        self.queries.outcomes.with_label_values(&[outcome]).inc();
        self.queries.durations.observe(took.as_secs_f64());
        if log.recent.len() == RECENT_QUERIES {
            log.recent.pop_front();
        }
        log.recent.push_back(query);
        drop(log);
        // Neither the SQL nor its error is logged: either may quote a secret.
        let (query_id, ms, kind) =
            (self.id, took.as_millis() as u64, error.map(|e| format!("{:?}", e.kind)));
        tracing::info!(
            query_id,
            user = user.name(),
            outcome,
            error = kind,
            rows,
            ms,
            "query ended"
        );
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end(Some(&Error::new(ErrorKind::Cancelled, "the client went away or cancelled it")));
    }
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(KEPT_TEXT_BYTES)].to_owned()
}
