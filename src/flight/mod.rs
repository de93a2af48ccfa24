//! Arrow Flight SQL: the protocol, log-in, sessions and error codes.

mod actions;
pub mod client;
mod connection;
mod encode;
mod gathering;
pub mod login;
mod messages;
mod metadata;
mod metrics;
mod server;
mod service;
mod sessions;
mod sql_info;
mod statements;
mod status;
mod table_schemas;
mod tickets;
mod type_info;

pub use server::{Lag, Server, ServerOptions, Tls};
