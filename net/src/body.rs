//! The one body type of requests and replies that the proxy sends.

use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};
use sandbox_policies::call::{self, Spool};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;

/// Bytes that are held, passed on as they arrive, or read from a spool.
pub struct Body(Source, Option<OwnedSemaphorePermit>);

impl Body {
    /// The bytes, if they are all here.
    pub fn whole(&self) -> Option<&Bytes> {
        if let Source::Whole(bytes) = &self.0 { Some(bytes) } else { None }
    }

    /// Keeps `permit` until the last byte is on its way.
    pub fn holding(mut self, permit: OwnedSemaphorePermit) -> Self {
        self.1 = Some(permit);
        self
    }
}

enum Source {
    Whole(Bytes),
    Streamed(Incoming),
    Spooled { spool: Spool, sent: u64, reading: Option<JoinHandle<io::Result<Bytes>>> },
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self(Source::Whole(bytes), None)
    }
}

impl From<Incoming> for Body {
    fn from(incoming: Incoming) -> Self {
        Self(Source::Streamed(incoming), None)
    }
}

impl From<&call::Body> for Body {
    fn from(body: &call::Body) -> Self {
        match body {
            call::Body::Empty => Bytes::new().into(),
            call::Body::Bytes(bytes) => bytes.clone().into(),
            call::Body::Spool(spool) => {
                Self(Source::Spooled { spool: spool.clone(), sent: 0, reading: None }, None)
            }
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match &mut self.0 {
            Source::Whole(bytes) => {
                Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes)))))
            }
            Source::Streamed(incoming) => Pin::new(incoming).poll_frame(context).map_err(io::Error::other),
            Source::Spooled { spool, sent, .. } if *sent == spool.length => Poll::Ready(None),
            Source::Spooled { spool, sent, reading } => {
                let task = reading.get_or_insert_with(|| {
                    let (file, offset, length) =
                        (spool.file.clone(), *sent, SPOOL_CHUNK.min(spool.length - *sent));
                    tokio::task::spawn_blocking(move || {
                        let mut chunk = vec![0; length as usize];
                        file.read_exact_at(&mut chunk, offset).map(|()| chunk.into())
                    })
                });
                let chunk = ready!(Pin::new(task).poll(context));
                *reading = None;
                let chunk = chunk??;
                *sent += chunk.len() as u64;
                Poll::Ready(Some(Ok(Frame::data(chunk))))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Source::Streamed(incoming) => incoming.is_end_stream(),
            _ => self.size_hint().exact() == Some(0),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Source::Streamed(incoming) => incoming.size_hint(),
            Source::Spooled { spool, sent, .. } => SizeHint::with_exact(spool.length - sent),
        }
    }
}

pub const SPOOL_CHUNK: u64 = 512 << 10;
