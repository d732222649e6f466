//! Notices when an HTTP/1.1 client stops sending, and still lets it have its reply.
//!
//! hyper either drops the call then, or never notices. We need both: a held write must not be sent for a
//! client that left, yet the client may only have closed its sending side.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::client::Presence;

/// The stream under hyper.
pub(super) struct Watched<S> {
    stream: S,
    presence: Arc<Presence>,
    /// How many calls have had their whole reply written.
    answered: u64,
    /// Runs while the end of the client's stream is kept from hyper.
    grace: Option<Pin<Box<Sleep>>>,
}

impl<S> Watched<S> {
    pub fn new(stream: S, presence: Arc<Presence>) -> Self {
        Self { stream, presence, answered: 0, grace: None }
    }

    fn owes_reply(&self) -> bool {
        self.presence.calls_begun() != self.answered
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.grace.is_none() {
            let before = buffer.filled().len();
            match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
                Ok(()) if buffer.filled().len() > before => return Poll::Ready(Ok(())),
                // Many clients end TLS without a closing alert.
                Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Poll::Ready(Err(error)),
                _ => self.presence.hung_up.cancel(),
            }
        }
        if self.owes_reply() {
            ready!(
                self.grace.get_or_insert_with(|| Box::pin(sleep(HALF_CLOSE_GRACE))).as_mut().poll(context)
            );
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if let Some(grace) = &mut this.grace {
            grace.as_mut().reset(tokio::time::Instant::now() + HALF_CLOSE_GRACE);
        }
        Pin::new(&mut this.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes only after it has written all that it holds.
        if self.owes_reply() && self.presence.is_idle() {
            self.answered = self.presence.calls_begun();
            if self.grace.is_some() {
                context.waker().wake_by_ref();
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

/// How long a client that has stopped sending waits for the next byte of its reply.
const HALF_CLOSE_GRACE: Duration = Duration::from_secs(15);
