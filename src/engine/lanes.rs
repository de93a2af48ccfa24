//! The threads that queries run on.
//!
//! Tokio cannot take a thread from a task that does not yield, so on one runtime a single slow step
//! would hold up every other query. A lane is a runtime with a thread for each core. A job goes to
//! a lane that has no other, and the system shares the cores between the lanes.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use super::start_runtime;
use crate::error::Result;

/// More jobs than this share lanes.
const MAX_LANES: usize = 8;

static LANES: Mutex<Vec<Lane>> = Mutex::new(Vec::new());

/// Each clone but the list's own belongs to a job.
#[derive(Clone)]
pub struct Lane(Arc<Runtime>);

impl Lane {
    pub fn least_busy() -> Result<Self> {
        let mut lanes = LANES.lock();
        match lanes.iter().min_by_key(|lane| lane.jobs()) {
            Some(lane) if lane.jobs() == 0 || lanes.len() == MAX_LANES => Ok(lane.clone()),
            _ => Self::start().inspect(|lane| lanes.push(lane.clone())),
        }
    }

    /// Runs `job` on a thread of its own, and the tasks that it spawns on the lane's. `then` gets
    /// its output when the lane is free again.
    pub fn run<T>(
        self,
        job: impl AsyncFnOnce() -> T + Send + 'static,
        then: impl FnOnce(T) + Send + 'static,
    ) {
        self.0.handle().clone().spawn_blocking(move || {
            let output = self.0.block_on(job());
            drop(self);
            then(output);
        });
    }

    fn jobs(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }

    fn start() -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        // `--max-queries` bounds the jobs, whose reads of files need further threads.
        builder.thread_name("query").max_blocking_threads(1 << 16);
        Ok(Self(Arc::new(start_runtime(&mut builder)?)))
    }
}
