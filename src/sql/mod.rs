//! SQL over the catalog and the lake: sessions' settings, planning, time travel, checked
//! arithmetic and budgets.
//!
//! A statement goes `syntax` → `binder` → `optimize` → `execute`, and leaves through `wire`.

pub mod analyze;
pub mod bind;
pub mod functions;
pub mod optimize;
pub mod parse;
pub mod resolve;
mod rewrite;
pub mod system;
pub mod thread_safe;
pub mod upstream;
