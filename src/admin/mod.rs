//! What an operator does to a catalog: verify, repair, upgrade, back up and restore.

mod backup;
mod restore;
#[cfg(test)]
mod tests;
mod upgrade;
mod verify;

pub use backup::backup;
pub use restore::restore;
pub use upgrade::{needs_upgrade, upgrade};
pub use verify::{Finding, Severity, repair, verify};
