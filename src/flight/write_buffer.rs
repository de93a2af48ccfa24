//! Gathers a connection's frames into few writes.
//!
//! HTTP/2 flushes after every frame of data, and clients take 16 KiB in one. So a large result
//! would cost thousands of system calls, and the smallest reply would wake its client twice.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// Beyond this, a write waits until what came before it is sent.
const MAX_UNSENT_BYTES: usize = 256 << 10;

/// A flush that follows a write is put off. It wakes the task, whose next read or flush sends.
pub struct WriteBuffer<S: AsyncWrite + Unpin> {
    stream: S,
    unsent: BytesMut,
    has_grown: bool,
}

impl<S: AsyncWrite + Unpin> WriteBuffer<S> {
    pub fn new(stream: S) -> Self {
        Self { stream, unsent: BytesMut::new(), has_grown: false }
    }

    fn poll_send(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                sent => self.unsent.advance(sent),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for WriteBuffer<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        // A peer that is slow to read may still have something to say.
        let _ = self.poll_send(cx)?;
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for WriteBuffer<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if self.unsent.len() >= MAX_UNSENT_BYTES {
            ready!(self.poll_send(cx))?;
        }
        let before = self.unsent.len();
        slices.iter().for_each(|slice| self.unsent.extend_from_slice(slice));
        self.has_grown = true;
        Poll::Ready(Ok(self.unsent.len() - before))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.has_grown) {
            // Unlike a plain wake-up, this does not rouse a second thread.
            let _ = pin!(tokio::task::yield_now()).poll(cx);
            return Poll::Ready(Ok(()));
        }
        ready!(self.poll_send(cx))?;
        // The connection may now be idle for long.
        self.unsent = BytesMut::new();
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

/// TLS writes the alert that tells a client why it was refused, and never flushes it.
impl<S: AsyncWrite + Unpin> Drop for WriteBuffer<S> {
    fn drop(&mut self) {
        let _ = self.poll_send(&mut Context::from_waker(std::task::Waker::noop()));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn flushed_bytes_go_together_at_the_next_read_and_the_rest_at_the_end() {
        let (near, mut far) = duplex(64);
        let mut near = WriteBuffer::new(near);
        let mut arrived = || {
            let mut bytes = Vec::new();
            far.read_buf(&mut bytes).now_or_never();
            bytes
        };
        for frame in ["data ", "trailers"] {
            near.write_all(frame.as_bytes()).await.unwrap();
            near.flush().await.unwrap();
        }
        assert_eq!(arrived(), b"");
        assert!(near.read_u8().now_or_never().is_none());
        assert_eq!(arrived(), b"data trailers");
        near.write_all(b"alert").await.unwrap();
        drop(near);
        assert_eq!(arrived(), b"alert");
    }

    #[tokio::test]
    async fn a_slow_peer_holds_the_writer_back_and_loses_nothing() {
        let sent: Vec<u8> = (0..MAX_UNSENT_BYTES * 3).map(|at| (at % 251) as u8).collect();
        let (near, mut far) = duplex(1000);
        let (mut near, mut received) = (WriteBuffer::new(near), Vec::new());
        let writing = async {
            for frame in sent.chunks(16 << 10) {
                near.write_all(frame).await.unwrap();
                near.flush().await.unwrap();
                assert!(near.unsent.len() <= MAX_UNSENT_BYTES + frame.len());
            }
            near.shutdown().await.unwrap();
        };
        tokio::join!(writing, far.read_to_end(&mut received)).1.unwrap();
        assert!(received == sent);
    }
}
