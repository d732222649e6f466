//! The receiving end: an OTLP/HTTP collector, or any server that takes lines of JSON.

use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use sandbox_common::text::{shorten, visible};
use sandbox_net::upstream::Upstream;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};
use url::Url;

use crate::output::say;
use crate::receipts::follow::Until;

#[derive(clap::Args)]
pub struct CollectorArgs {
    /// Where to post the events
    #[arg(long, value_name = "URL")]
    to: Url,
    /// [default: otlp if the URL ends in /v1/logs, else http]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Send the header NAME with the value of the environment variable VARIABLE; may be repeated
    #[arg(long, value_name = "NAME=VARIABLE")]
    header_from: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// OTLP/HTTP in JSON: a log record for each event
    Otlp,
    /// One JSON object a line
    Http,
}

pub struct Collector {
    url: Url,
    format: Format,
    headers: HeaderMap,
    until: Until,
    upstream: Upstream,
    runtime: Runtime,
}

/// An OCSF event in JSON, and what OTLP wants to know of it.
pub struct Event {
    pub text: String,
    milliseconds: u64,
    is_routine: bool,
}

impl Event {
    pub fn of(event: &Value) -> Self {
        let milliseconds = event["time"].as_u64().unwrap_or_default();
        Self { text: event.to_string(), milliseconds, is_routine: event["severity_id"] == 1 }
    }

    fn log_record(&self) -> Value {
        let (number, text) = if self.is_routine { (9, "INFO") } else { (13, "WARN") };
        json!({
            "timeUnixNano": self.milliseconds.saturating_mul(1_000_000).to_string(),
            "severityNumber": number, "severityText": text, "body": { "stringValue": self.text },
        })
    }
}

impl Collector {
    pub fn new(
        CollectorArgs { mut to, format, header_from }: CollectorArgs,
        until: Until,
    ) -> anyhow::Result<Self> {
        ensure!(
            matches!(to.scheme(), "http" | "https"),
            "--to takes an address such as https://siem.example.com/events"
        );
        ensure!(
            to.username().is_empty() && to.password().is_none(),
            "--to holds no password: use --header-from"
        );
        let is_local = matches!(to.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
        ensure!(
            header_from.is_empty() || is_local || to.scheme() == "https",
            "--header-from travels only over https"
        );
        let format =
            format.unwrap_or(if to.path().ends_with(OTLP_PATH) { Format::Otlp } else { Format::Http });
        if format == Format::Otlp && to.path() == "/" {
            to.set_path(OTLP_PATH);
        }
        let mut headers: HeaderMap =
            header_from.iter().map(|typed| header(typed)).collect::<anyhow::Result<_>>()?;
        let kind = if format == Format::Otlp { "application/json" } else { "application/x-ndjson" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { url: to, format, headers, until, upstream: Upstream::new(), runtime })
    }

    /// The URL without its query, which may hold a key.
    pub fn address(&self) -> String {
        self.url[..url::Position::AfterPath].to_owned()
    }

    /// Returns once the collector has accepted every event. Unless it is to try just once, it never gives up.
    pub fn deliver(&self, events: &[Event]) -> anyhow::Result<()> {
        let mut pause = FIRST_PAUSE;
        loop {
            let problem = match self.post(events) {
                Ok(reply) if reply.status() == StatusCode::PAYLOAD_TOO_LARGE && events.len() > 1 => {
                    return events.chunks(events.len().div_ceil(2)).try_for_each(|half| self.deliver(half));
                }
                Ok(reply) if reply.status().is_success() && !is_partial(&reply) => {
                    if pause > FIRST_PAUSE {
                        say("the collector takes events again");
                    }
                    return Ok(());
                }
                Ok(reply) => format!(
                    "it answered {}: {}",
                    reply.status(),
                    shorten(&String::from_utf8_lossy(reply.body()), 200)
                ),
                Err(cause) => cause.to_string(),
            };
            let problem = format!("cannot ship to {}: {}", self.address(), visible(&problem));
            if self.until == Until::Now {
                bail!("{problem}; the next `ship` goes on from here");
            }
            if pause == FIRST_PAUSE {
                say(format_args!("{problem}; trying again until it works"));
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn post(&self, events: &[Event]) -> anyhow::Result<Response<Bytes>> {
        let body = match self.format {
            Format::Http => events.iter().flat_map(|event| [&event.text, "\n"]).collect(),
            Format::Otlp => json!({ "resourceLogs": [{
                "resource": { "attributes": [{ "key": "service.name", "value": { "stringValue": "sandbox" } }] },
                "scopeLogs": [{
                    "scope": { "name": "sandbox.receipts" },
                    "logRecords": events.iter().map(Event::log_record).collect::<Value>(),
                }],
            }] })
            .to_string(),
        };
        let mut request = Request::post(self.url.as_str()).body(Bytes::from(body))?;
        request.headers_mut().clone_from(&self.headers);
        let fetch =
            async { tokio::time::timeout(PATIENCE, self.upstream.fetch(request, LONGEST_REPLY)).await };
        Ok(self.runtime.block_on(fetch).map_err(|_| anyhow!("it did not answer in time"))??)
    }
}

/// OTLP turns some of a batch down inside a 200, and does not say which.
fn is_partial(reply: &Response<Bytes>) -> bool {
    let reply: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
    let rejected = &reply["partialSuccess"]["rejectedLogRecords"];
    !rejected.is_null() && rejected != 0 && rejected != "0"
}

/// Its errors quote nothing, since the secret itself may have been typed.
fn header(typed: &str) -> anyhow::Result<(HeaderName, HeaderValue)> {
    const USAGE: &str =
        "--header-from takes a header's name and a variable that is set, as in Authorization=SIEM_TOKEN";
    let (name, variable) = typed.split_once('=').context(USAGE)?;
    let value = env::var(variable.trim().trim_start_matches('$')).ok().filter(|value| !value.is_empty());
    let mut value: HeaderValue = value.and_then(|value| value.trim().parse().ok()).context(USAGE)?;
    value.set_sensitive(true);
    Ok((name.trim().parse().ok().context(USAGE)?, value))
}

const OTLP_PATH: &str = "/v1/logs";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_REPLY: usize = 1 << 20;
