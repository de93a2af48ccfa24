//! SQL over the catalog and the lake: sessions' settings, planning, time travel, checked
//! arithmetic and budgets.
//!
//! A statement goes `syntax` → `binder` → `optimize` → `execute`, and leaves through `wire`.

mod binder;
mod brief;
mod context;
mod correlation;
mod engine;
mod execute;
mod jobs;
mod lanes;
pub mod listing;
mod names;
mod optimize;
pub mod parameters;
mod plan;
mod providers;
mod queries;
mod reservation;
mod semantics;
mod settings;
mod spilling;
pub mod syntax;
mod table_functions;
mod thread_safe;
mod time_travel;
mod upstream;
mod views;
mod yielding;

pub use engine::{Engine, EngineOptions};
pub use jobs::{Batches, Message};
pub use lanes::STACK_BYTES;
pub use names::DEFAULT_SCHEMA;
pub use plan::{Plan, Planned, Prepared, Request};
pub use reservation::Reservation;
pub use settings::Settings;
