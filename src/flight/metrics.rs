//! Counts calls, and writes the server's figures in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use parking_lot::Mutex;
use tonic::{Code, Status};

use super::service::Service;
use crate::metering::Account;

const METHODS: [&str; 10] = [
    "DoAction",
    "DoExchange",
    "DoGet",
    "DoPut",
    "GetFlightInfo",
    "GetSchema",
    "Handshake",
    "ListActions",
    "ListFlights",
    "PollFlightInfo",
];

#[derive(Default)]
pub struct Calls(Mutex<BTreeMap<(&'static str, i32), u64>>);

/// Counted when it is dropped: as cancelled, unless it has ended.
pub struct Call<'a> {
    calls: &'a Calls,
    method: &'static str,
    code: Code,
}

impl Calls {
    pub fn start(&self, method: &'static str) -> Call<'_> {
        Call { calls: self, method, code: Code::Cancelled }
    }

    /// Counts a call that reached no handler. A client can send any path, and each would be a label.
    pub fn refused(&self, path: &str, code: Code) {
        let method = path.rsplit('/').next();
        let known = METHODS.into_iter().find(|&known| Some(known) == method);
        drop(known.map(|method| Call { calls: self, method, code }));
    }
}

impl Call<'_> {
    pub fn end<T>(&mut self, reply: Result<T, Status>) -> Result<T, Status> {
        self.code = reply.as_ref().map_or_else(Status::code, |_| Code::Ok);
        reply
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        *self.calls.0.lock().entry((self.method, self.code.into())).or_default() += 1;
    }
}

pub fn render(service: &Service, lag: Duration) -> String {
    let mut text = String::new();
    let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP lakeflight_{name} {help}\n# TYPE lakeflight_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "lakeflight_{name}{labels} {value}");
        }
    };
    let calls = service.calls.0.lock().clone().into_iter().map(|((method, code), count)| {
        (format!("{{method=\"{method}\",code=\"{}\"}}", code_name(code.into())), count as f64)
    });
    family(
        "calls_total",
        "Flight calls, by the code with which their reply began.",
        calls.collect(),
    );
    let engine = &service.engine;
    let outcomes = engine
        .queries
        .outcomes()
        .map(|(name, count)| (format!("{{outcome=\"{name}\"}}"), count as f64));
    family("queries_total", "Queries that have ended.", outcomes.into());
    for (name, help, value) in [
        (
            "queries_planning",
            "Statements that are being planned.",
            engine.queries.planning() as f64,
        ),
        (
            "query_memory_bytes",
            "Memory that queries and their plans hold.",
            Account::total_bytes() as f64,
        ),
        ("queries_running", "Queries that are running.", engine.queries.running() as f64),
        ("sessions", "Sessions that are stored.", service.sessions.count() as f64),
        (
            "cache_bytes",
            "Memory of the decoded catalog rows.",
            engine.catalog.cached_bytes() as f64,
        ),
        (
            "snapshot",
            "The newest snapshot being served.",
            engine.catalog.state().head().current_snapshot() as f64,
        ),
        (
            "lag_seconds",
            "Time since the store and the source were last seen to have nothing newer.",
            lag.as_secs_f64(),
        ),
    ] {
        family(name, help, vec![(String::new(), value)]);
    }
    text
}

/// As gRPC's documents write it, such as `NOT_FOUND`.
fn code_name(code: Code) -> String {
    let words = format!("{code:?}").chars().fold(String::new(), |mut name, letter| {
        name.extend(letter.is_ascii_uppercase().then_some('_'));
        name.push(letter.to_ascii_uppercase());
        name
    });
    words[1..].to_owned()
}
