//! Arrow Flight SQL: the protocol, log-in, sessions and error codes.

pub mod client;
mod connection;
mod encode;
mod gate;
mod listener;
mod messages;
mod metadata;
mod metrics;
mod places;
mod prepared;
mod server;
mod service;
mod sessions;
mod sql_info;
mod status;
mod table_schemas;
mod tickets;
pub mod tls;
pub mod type_info;
mod upload;
mod write_buffer;

pub use server::{Lag, Server, ServerOptions};
