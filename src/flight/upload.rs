//! A request's body, counted against `--query-memory` and bounded by `--query-timeout`. One that its client
//! has cancelled ends in an error.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use datafusion::common::runtime::SpawnedTask;
use futures::{Stream, stream};
use http_body::Frame;
use tokio::runtime::Handle;
use tokio::time::Sleep;
use tonic::body::Body;
use tonic::{Code, Status, Streaming};

use super::status::cancelled_upload;
use crate::engine::{Engine, Reservation};
use crate::error::{Error, Result, error};
use crate::metering::unmetered;

/// Before each gRPC message: a flag byte, and the length as a big-endian `u32`.
const PREFIX_BYTES: usize = 5;
/// tonic gives every call a buffer of this size anyway, so that much is never refused.
const FREE_BYTES: usize = 8 << 10;

pub struct Upload {
    body: Body,
    memory: Reservation,
    /// The sizes of the last two messages that count.
    counted: [usize; 2],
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
            counted: [0; 2],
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
                    // The message before it may still be in use, and no earlier one is.
                    self.memory.shrink(std::mem::take(&mut self.counted[0]));
                    self.memory.grow(self.remaining)?;
                    self.counted = [self.counted[1], self.remaining];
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
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        let polled = polled.map_err(|cause| match cause.code() {
            Code::Cancelled => cancelled_upload(),
            _ => cause,
        })?;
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

/// The messages of a call, for a job to read. Each is put together on the runtime that serves the call, so the job
/// wakes once for a message and not for every frame of 16 KiB. None is read ahead: [`Upload`] counts only two.
pub fn whole_messages<M: Send + 'static>(
    messages: Streaming<M>,
) -> impl Stream<Item = Result<M, Status>> {
    let serving = Handle::current();
    stream::try_unfold(messages, move |mut messages| {
        let serving = serving.clone();
        // A job must never be stopped inside the runtime's own code, nor may the task inherit its account.
        unmetered(async move {
            // The call reads the first messages itself.
            if Handle::current().id() == serving.id() {
                return Ok(messages.message().await?.map(|own| (own, messages)));
            }
            let reading = {
                let _entered = serving.enter();
                SpawnedTask::spawn(async move { (messages.message().await, messages) })
            };
            let (message, rest) = reading.await.map_err(Error::from)?;
            Ok(message?.map(|own| (own, rest)))
        })
    })
}
