//! What changes or examines a catalog: import and sync, verify, repair, upgrade, backup, restore.

mod backup;
mod check;
mod restore;
pub mod source;
mod sync;
mod tally;
#[cfg(test)]
mod tests;
mod upgrade;

pub use backup::backup;
pub use check::{Finding, Severity, repair, verify};
pub use restore::restore;
pub use sync::{Follower, import};
pub use upgrade::{needs_upgrade, upgrade};

use crate::error::{Result, bail};
use crate::store::Location;

/// How far a long job has come. Both calls may come from any thread.
pub trait Progress: Send + Sync {
    fn begin(&self, _total: u64) {}
    fn advance(&self, _done: u64) {}
}

/// For work that nobody watches.
impl Progress for () {}

/// Whether a store exists at `location`. If not, the place must be empty, to make one.
async fn has_store(location: &Location) -> Result<bool> {
    if location.has_database().await? {
        return Ok(true);
    }
    if !location.is_empty().await? {
        bail!(
            Invalid,
            "{location} is not empty, and holds no catalog; give a new directory or prefix"
        );
    }
    Ok(false)
}
