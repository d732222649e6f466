//! Plays the replies and faults that a test has scripted.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use http::{HeaderName, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use sandbox_tests::control::{Content, Fault};
use sandbox_tests::{Script, Seen};
use tokio::sync::{Notify, Semaphore};

use crate::message::Response;

/// The scripts in force, and the gate that held replies wait at.
pub struct Scripts {
    scripts: Mutex<Vec<Script>>,
    gate: Arc<Semaphore>,
}

pub type Streamed = UnsyncBoxBody<Bytes, Infallible>;

impl Scripts {
    pub fn new() -> Self {
        Self { scripts: Mutex::default(), gate: Arc::new(Semaphore::new(0)) }
    }

    pub fn add(&self, script: Script) {
        self.scripts.lock().push(script);
    }

    /// Lets one reply or event through the gate.
    pub fn release(&self) {
        self.gate.add_permits(1);
    }

    /// Uses the latest script that matches, or one that changes nothing.
    pub fn take(&self, seen: &Seen) -> Script {
        let mut scripts = self.scripts.lock();
        let Some(script) = scripts.iter_mut().rfind(|script| matches(script, seen)) else {
            return Script::default();
        };
        script.times = script.times.map(|times| times - 1);
        script.clone()
    }

    /// Replies as the script says. `usual` carries the request out, and `reset` closes its connection.
    pub async fn play(
        &self,
        script: Script,
        usual: impl FnOnce() -> Response + Send + 'static,
        reset: Arc<Notify>,
    ) -> anyhow::Result<http::Response<Streamed>> {
        if !script.delay.is_zero() {
            tokio::time::sleep(script.delay).await;
        }
        if script.held {
            pass(&self.gate).await;
        }
        let response = match (script.status, &script.body) {
            (None, None) => tokio::task::spawn_blocking(usual).await?,
            _ => Response::default(),
        };
        let (mut head, usual_body) = response.into_parts();
        head.status = script.status.map_or(Ok(head.status), StatusCode::from_u16)?;
        for (name, value) in &script.headers {
            head.headers.insert(name.parse::<HeaderName>()?, value.parse()?);
        }
        let bytes = match script.body {
            None => usual_body,
            Some(Content::Bytes(bytes)) => bytes.into(),
            Some(Content::Events(events)) => return Ok(http::Response::from_parts(head, self.gated(events))),
            Some(Content::Zeros(length)) => {
                head.headers.insert("content-length", length.into());
                return Ok(http::Response::from_parts(head, zeros(length)));
            }
        };
        let body = match script.fault {
            None => Full::new(bytes).boxed_unsync(),
            Some(Fault::Reset) => {
                reset.notify_one();
                pending().await
            }
            Some(fault) => {
                head.headers.insert("content-length", bytes.len().into());
                torn(bytes, (fault == Fault::ResetInBody).then_some(reset))
            }
        };
        Ok(http::Response::from_parts(head, body))
    }

    fn gated(&self, events: Vec<String>) -> Streamed {
        let gate = Arc::clone(&self.gate);
        let events = stream::iter(events).enumerate().then(move |(index, event)| {
            let gate = Arc::clone(&gate);
            async move {
                if index > 0 {
                    pass(&gate).await;
                }
                Bytes::from(event)
            }
        });
        streamed(events.boxed())
    }
}

fn matches(script: &Script, seen: &Seen) -> bool {
    let path = seen.path.split('?').next().unwrap_or_default();
    script.times != Some(0)
        && script.method.as_ref().is_none_or(|method| *method == seen.method)
        && script.request_header.as_ref().is_none_or(|(name, value)| seen.header(name) == Some(value))
        && script.host.as_ref().is_none_or(|host| *host == seen.host)
        && script.path.strip_suffix('*').map_or(script.path == path, |prefix| path.starts_with(prefix))
}

async fn pass(gate: &Semaphore) {
    gate.acquire().await.expect("the gate is never closed").forget();
}

fn zeros(length: u64) -> Streamed {
    static BLOCK: [u8; 1 << 16] = [0; _];
    let starts = (0..length).step_by(BLOCK.len());
    let block = move |start| Bytes::from_static(BLOCK.get(..(length - start) as usize).unwrap_or(&BLOCK));
    streamed(stream::iter(starts.map(block)).boxed())
}

/// Half of the bytes, then a reset or silence.
fn torn(bytes: Bytes, reset: Option<Arc<Notify>>) -> Streamed {
    let never = async move {
        // Gives the connection time to write the first half.
        tokio::time::sleep(Duration::from_millis(100)).await;
        reset.inspect(|reset| reset.notify_one());
        pending().await
    };
    streamed(stream::iter([bytes.slice(..bytes.len() / 2)]).chain(stream::once(never)).boxed())
}

fn streamed(chunks: BoxStream<'static, Bytes>) -> Streamed {
    StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk)))).boxed_unsync()
}
