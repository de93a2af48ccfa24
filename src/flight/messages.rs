//! The protocol's messages that arrow-flight lacks, and decoding of those that clients send.

use std::collections::BTreeMap;

use arrow_flight::sql::{Any, Command, ProstMessageExt};
use bytes::Bytes;
use prost::{Message, Oneof};

use crate::error::{Result, bail, error};

/// `ActionCreatePreparedStatementResult`, with its `is_update`.
#[derive(Message)]
pub struct Prepared {
    #[prost(bytes = "bytes", tag = 1)]
    pub handle: Bytes,
    #[prost(bytes = "bytes", tag = 2)]
    pub dataset_schema: Bytes,
    #[prost(bytes = "bytes", tag = 3)]
    pub parameter_schema: Bytes,
    #[prost(bool, optional, tag = 4)]
    pub is_update: Option<bool>,
}

/// `SetSessionOptionsRequest` and `GetSessionOptionsResult`.
#[derive(Message)]
pub struct SessionOptions {
    #[prost(btree_map = "string, message", tag = 1)]
    pub options: BTreeMap<String, SessionOption>,
}

/// With no value, it erases the option.
#[derive(PartialEq, Message)]
pub struct SessionOption {
    #[prost(oneof = "OptionValue", tags = "1, 2, 3, 4, 5")]
    pub value: Option<OptionValue>,
}

#[derive(PartialEq, Oneof)]
pub enum OptionValue {
    #[prost(string, tag = 1)]
    Text(String),
    #[prost(bool, tag = 2)]
    Flag(bool),
    #[prost(sfixed64, tag = 3)]
    Integer(i64),
    #[prost(double, tag = 4)]
    Float(f64),
    #[prost(bytes, tag = 5)]
    TextList(Vec<u8>),
}

/// `SetSessionOptionsResult`.
#[derive(Message)]
pub struct OptionErrors {
    #[prost(btree_map = "string, message", tag = 1)]
    pub errors: BTreeMap<String, Code>,
}

/// Any message that is one enum: an option's error, or `CloseSessionResult`.
#[derive(PartialEq, Message)]
pub struct Code {
    #[prost(int32, tag = 1)]
    pub code: i32,
}

pub const INVALID_OPTION_NAME: Code = Code { code: 1 };
pub const INVALID_OPTION_VALUE: Code = Code { code: 2 };
pub const SESSION_CLOSED: Code = Code { code: 1 };

pub fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|e| error!(Invalid, "the request is malformed: {e}"))
}

pub fn decode_command(bytes: &[u8]) -> Result<Command> {
    Command::try_from(decode::<Any>(bytes)?)
        .map_err(|e| error!(Invalid, "the command is malformed: {e}"))
}

/// Decodes a message that is wrapped in an `Any`.
pub fn unpack<M: ProstMessageExt>(bytes: &[u8]) -> Result<M> {
    let wrapped: Any = decode(bytes)?;
    if !wrapped.is::<M>() {
        bail!(Invalid, "the request is malformed: it should be a {}", M::type_url());
    }
    decode(&wrapped.value)
}

/// Wraps `message` in an `Any` that calls it an `M`.
pub fn pack<M: ProstMessageExt>(message: &impl Message) -> Vec<u8> {
    Any { type_url: M::type_url().to_owned(), value: message.encode_to_vec().into() }
        .encode_to_vec()
}

/// Asks GetFlightInfo for a note on the statement, as text in the reply's `app_metadata`.
pub const NOTES_HEADER: &str = "lakeflight-notes";
