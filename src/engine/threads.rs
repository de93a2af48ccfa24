//! Starts threads and runtimes, all with stacks that are deep enough to plan on.

use std::thread::JoinHandle;

use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result, error};

/// Planning recurses as deep as the SQL nests. Only the part that is used takes memory.
const STACK_BYTES: usize = 256 << 20;

pub fn start_runtime(builder: &mut Builder) -> Result<Runtime> {
    builder.thread_stack_size(STACK_BYTES).enable_all().build().map_err(not_started)
}

pub fn start_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    builder.spawn(work).map_err(not_started)
}

fn not_started(cause: std::io::Error) -> Error {
    error!(Exhausted, "cannot start threads: {cause}")
}
