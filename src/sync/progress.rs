//! Reports on a long job.

/// How far a long job has come. Both calls may come from any thread.
pub trait Progress: Send + Sync {
    fn begin(&self, _total: u64) {}
    fn advance(&self, _done: u64) {}
}

/// For work that nobody watches.
impl Progress for () {}
