//! A request's body, counted against `--query-memory` and bounded by `--query-timeout`.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
use tokio::time::Sleep;
use tonic::Status;
use tonic::body::Body;

use crate::engine::{Engine, Reservation};
use crate::error::{Result, error};

/// Before each gRPC message: a flag byte, and the length as a big-endian `u32`.
const PREFIX_BYTES: usize = 5;
/// tonic gives every call a buffer of this size anyway, so that much is never refused.
const FREE_BYTES: usize = 8 << 10;

pub struct Upload {
    body: Body,
    memory: Reservation,
    free_bytes: usize,
    max_message_bytes: usize,
    deadline: Pin<Box<Sleep>>,
    /// What has come of the next message's prefix.
    prefix: Vec<u8>,
    /// What is still to come of the current message.
    remaining: usize,
}

impl Upload {
    pub fn new(body: Body, engine: &Engine, max_message_bytes: usize) -> Self {
        Self {
            body,
            memory: engine.reserve_memory("messages from clients"),
            free_bytes: FREE_BYTES,
            max_message_bytes,
            deadline: Box::pin(tokio::time::sleep(engine.options.query_timeout)),
            prefix: Vec::new(),
            remaining: 0,
        }
    }

    /// A message counts in full from its prefix on, since that is when tonic makes room for it.
    fn count(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let skipped = self.remaining.min(bytes.len());
            self.remaining -= skipped;
            let wanted = (PREFIX_BYTES - self.prefix.len()).min(bytes.len() - skipped);
            self.prefix.extend(&bytes[skipped..][..wanted]);
            bytes = &bytes[skipped + wanted..];
            if let [_, a, b, c, d] = self.prefix[..] {
                self.prefix.clear();
                self.remaining = u32::from_be_bytes([a, b, c, d]) as usize;
                if let Some(left) = self.free_bytes.checked_sub(self.remaining) {
                    self.free_bytes = left;
                // tonic refuses a longer one unread.
                } else if self.remaining <= self.max_message_bytes {
                    self.memory.grow(self.remaining)?;
                }
            }
        }
        Ok(())
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx)?;
        match &polled {
            Poll::Ready(Some(frame)) => {
                frame.data_ref().map_or(Ok(()), |data| self.count(data)).map_err(Status::from)?;
            }
            Poll::Pending if self.deadline.as_mut().poll(cx).is_ready() => {
                let late = error!(TimedOut, "the request did not arrive within --query-timeout");
                return Poll::Ready(Some(Err(late.into())));
            }
            _ => {}
        }
        polled.map(|frame| frame.map(Ok))
    }
}
