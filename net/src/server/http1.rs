//! Two things that hyper's HTTP/1.1 server has no setting for.
//!
//! It answers a request that it cannot parse by itself, with a bare status; we owe a reason and a receipt.
//! And it either drops a call when the client stops sending, or never notices; we need to notice
//! (a held write must not be sent for a client that left) and still reply (it may be a half-close).

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::Response;
use sandbox_policies::call::{Reason, Refusal};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::client::Presence;
use super::handler::Handler;

/// The stream under hyper.
pub(super) struct Watched<S, H> {
    stream: S,
    presence: Arc<Presence>,
    handler: Arc<H>,
    /// How many calls have had their whole reply written.
    answered: u64,
    /// Runs while the end of the client's stream is kept from hyper.
    grace: Option<Pin<Box<Sleep>>>,
    /// What is left to write in place of hyper's own reply.
    substitute: Option<Bytes>,
}

impl<S, H> Watched<S, H> {
    pub fn new(stream: S, presence: Arc<Presence>, handler: Arc<H>) -> Self {
        Self { stream, presence, handler, answered: 0, grace: None, substitute: None }
    }

    fn owes_reply(&self) -> bool {
        self.presence.calls_begun() != self.answered
    }
}

impl<S: AsyncRead + Unpin, H> AsyncRead for Watched<S, H> {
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

impl<S: AsyncWrite + Unpin, H: Handler> AsyncWrite for Watched<S, H> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        if this.owes_reply() || this.presence.upgraded.load(Acquire) {
            if let Some(grace) = &mut this.grace {
                grace.as_mut().reset(tokio::time::Instant::now() + HALF_CLOSE_GRACE);
            }
            return Pin::new(&mut this.stream).poll_write_vectored(context, slices);
        }
        let substitute = this.substitute.get_or_insert_with(|| {
            on_the_wire(&this.handler.turn_away(why_unparsed(slices.first().map_or(&[], |slice| slice))))
        });
        while substitute.has_remaining() {
            match ready!(Pin::new(&mut this.stream).poll_write(context, substitute))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => substitute.advance(written),
            }
        }
        Poll::Ready(Ok(slices.iter().map(|slice| slice.len()).sum()))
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

fn why_unparsed(hypers_reply: &[u8]) -> Refusal {
    match hypers_reply.split(|&byte| byte == b' ').nth(1) {
        Some(b"414" | b"431") => Refusal::new(
            Reason::TooLarge,
            "The request's URL and headers exceed 64 KiB or 100 headers. Send fewer.",
        ),
        _ => Refusal::new(
            Reason::Malformed,
            "The request is not valid HTTP/1.1. Check its request line, headers and length.",
        ),
    }
}

fn on_the_wire(reply: &Response<Bytes>) -> Bytes {
    let mut bytes = format!(
        "HTTP/1.1 {}\r\nconnection: close\r\ncontent-length: {}\r\n",
        reply.status(),
        reply.body().len()
    )
    .into_bytes();
    for (name, value) in reply.headers() {
        bytes.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    bytes.extend([b"\r\n", &reply.body()[..]].concat());
    bytes.into()
}

/// How long a client that has stopped sending waits for the next byte of its reply.
const HALF_CLOSE_GRACE: Duration = Duration::from_secs(15);
