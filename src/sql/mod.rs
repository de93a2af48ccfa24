//! From a statement's text to a physical plan.
//!
//! ```text
//! text -parse-> syntax tree -bind (which calls resolve and coerce)-> logical plan -analyze, optimize-> physical plan
//! ```
//!
//! [`functions`] and [`system`] hold what a plan can call and scan. [`upstream`] holds each workaround
//! for a fault of DataFusion's. A plan is run in a [`context`], which has the caller's [`session`].

mod analyze;
pub mod bind;
pub mod coerce;
pub mod context;
mod correlation;
pub mod functions;
pub mod optimize;
pub mod parse;
pub mod resolve;
mod rewrite;
pub mod session;
pub mod system;
pub mod thread_safe;
pub mod trail;
mod upstream;
pub mod workspace;
mod wrapper;
