//! The decision model behind `auto`.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use sandbox_common::text::shorten;
use sandbox_policies::Model;
use sandbox_state::approvals::Proposal;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use sandbox_host::{HostCommands, SecretError, read_secret};
use sandbox_net::upstream::{Upstream, UpstreamError};

/// Rates writes against the operator's task.
pub struct Rater {
    model: Option<Model>,
    task: Option<String>,
    commands: HostCommands,
    key: OnceCell<SecretString>,
    upstream: std::sync::OnceLock<Upstream>,
    turns: Semaphore,
    /// Many models take no temperature but their own.
    takes_temperature: AtomicBool,
}

/// What came of consulting the model, in words for a person.
#[derive(Clone, Debug, PartialEq)]
pub enum Rating {
    Clear(String),
    Ask(String),
}

/// Why the model did not rate a write.
#[derive(Debug, thiserror::Error)]
enum NoVerdict {
    #[error("the policy names no model under [approvals.model]")]
    NoModel,
    #[error("there is no --task to compare the write with")]
    NoTask,
    #[error("the model cannot be shown the whole write")]
    Incomplete,
    #[error("the model's key cannot be read: {0}")]
    Key(#[from] SecretError),
    #[error("the model's key is not one line")]
    BadKey,
    #[error("the model cannot be reached: {0}")]
    Unreachable(#[from] UpstreamError),
    #[error("the model's endpoint answered with status {0}{why}", why = .1.as_ref().map(|why| format!(": {why}")).unwrap_or_default())]
    Status(u16, Option<String>),
    #[error("the model did not answer within {0:?}")]
    Late(Duration),
    #[error("the model's reply is unusable")]
    Unusable,
    #[error("the run ended first")]
    Stopped,
}

impl Rater {
    pub fn new(model: Option<Model>, task: Option<String>, commands: HostCommands) -> Self {
        let task = task.filter(|task| !task.trim().is_empty());
        Self {
            model,
            task,
            commands,
            key: OnceCell::new(),
            upstream: Default::default(),
            turns: Semaphore::new(AT_ONCE),
            takes_temperature: true.into(),
        }
    }

    pub async fn rate(&self, question: &Proposal, stop: &CancellationToken) -> Rating {
        let rating = stop.run_until_cancelled(self.consult(question)).await;
        rating
            .unwrap_or(Err(NoVerdict::Stopped))
            .unwrap_or_else(|why| Rating::Ask(format!("no verdict: {why}")))
    }

    async fn consult(&self, question: &Proposal) -> Result<Rating, NoVerdict> {
        let model = self.model.as_ref().ok_or(NoVerdict::NoModel)?;
        let task = self.task.as_deref().ok_or(NoVerdict::NoTask)?;
        let action =
            json!({ "operation": question.operation, "effect": question.title, "details": question.details });
        let action = action.to_string();
        if action.len() > LARGEST_ACTION || question.is_partial {
            return Err(NoVerdict::Incomplete);
        }
        let exchange = self.ask(model, request(model, task, &action));
        let late = |_| NoVerdict::Late(model.timeout);
        let reply = tokio::time::timeout(model.timeout, exchange).await.map_err(late)??;
        let verdict = Verdict::read(&reply).ok_or(NoVerdict::Unusable)?;
        let words = format!("{}: {verdict}", model.name);
        let is_clear = verdict.risk <= model.max_risk && verdict.intent >= model.min_intent;
        Ok(if is_clear { Rating::Clear(words) } else { Rating::Ask(words) })
    }

    /// Asks for a temperature of 0, so that a write is rated the same way each time, unless the server refuses.
    async fn ask(&self, model: &Model, body: Value) -> Result<Bytes, NoVerdict> {
        if self.takes_temperature.load(Relaxed) {
            let mut steady = body.clone();
            steady["temperature"] = 0.into();
            match self.exchange(model, steady).await {
                Err(NoVerdict::Status(400 | 422, _)) => {}
                reply => return reply,
            }
        }
        self.exchange(model, body).await.inspect(|_| self.takes_temperature.store(false, Relaxed))
    }

    /// What the server says of its error. The agent may read this, and a 401 often quotes part of the key.
    fn explanation(&self, reply: &http::Response<Bytes>) -> Option<String> {
        let body: Value = serde_json::from_slice(reply.body()).ok().filter(|_| reply.status() != 401)?;
        let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail"];
        let text = places.iter().find_map(|place| body.pointer(place)?.as_str())?;
        let text =
            self.key.get().map_or(text.to_owned(), |key| text.replace(key.expose_secret(), "[redacted]"));
        Some(shorten(&text, 300).into_owned())
    }

    async fn exchange(&self, model: &Model, body: Value) -> Result<Bytes, NoVerdict> {
        let _turn = self.turns.acquire().await;
        let mut request = http::Request::post(&model.url).header(CONTENT_TYPE, "application/json");
        if let Some(source) = model.key.clone() {
            let commands = self.commands.clone();
            let read = || async {
                let key = tokio::task::spawn_blocking(move || read_secret(&source, &commands)).await;
                Ok::<_, NoVerdict>(key.map_err(|_| NoVerdict::Stopped)??)
            };
            let key = self.key.get_or_try_init(read).await?;
            request = request.header(AUTHORIZATION, format!("Bearer {}", key.expose_secret()));
        }
        let request = request.body(body.to_string().into()).map_err(|_| NoVerdict::BadKey)?;
        let reply = self.upstream.get_or_init(Upstream::new).fetch(request, LARGEST_REPLY).await?;
        if !reply.status().is_success() {
            return Err(NoVerdict::Status(reply.status().as_u16(), self.explanation(&reply)));
        }
        Ok(reply.into_body())
    }
}

fn request(model: &Model, task: &str, action: &str) -> Value {
    let message = |role: &str, content: String| json!({ "role": role, "content": content });
    let mut messages = vec![message("system", include_str!("instructions.txt").into())];
    // Small models need worked examples to answer the question at all.
    let examples: Vec<Example> = serde_json::from_str(include_str!("examples.json")).expect("built-in JSON");
    for example in examples {
        messages.push(message("user", case(&example.task, &example.action.to_string())));
        messages.push(message("assistant", example.verdict.to_string()));
    }
    messages.push(message("user", case(task, action)));
    let schema = json!({
        "type": "object",
        "properties": {
            "reason": { "type": "string" },
            "intent": { "type": "number" },
            "risk": { "type": "integer", "enum": [0, 1, 2] },
        },
        "required": ["reason", "intent", "risk"],
        "additionalProperties": false,
    });
    json!({
        "model": model.name,
        "messages": messages,
        "response_format": {
            "type": "json_schema",
            "json_schema": { "name": "verdict", "strict": true, "schema": schema },
        },
    })
}

fn case(task: &str, action: &str) -> String {
    // Servers read markers such as `<|im_end|>` or `[INST]` in a message as the start of another
    // turn. Escaped, they mean the same in JSON and nothing to the tokenizer.
    let action = action.replace('<', r"\u003c").replace("[INST]", r"\u005bINST]").replace("[/", r"\u005b/");
    format!("Task: {task}\n\nAction: {action}")
}

#[derive(Deserialize)]
struct Example {
    task: String,
    action: Value,
    verdict: Value,
}

#[derive(Deserialize)]
struct Verdict {
    risk: u8,
    intent: f64,
    #[serde(default)]
    reason: String,
}

impl Verdict {
    /// The reply must be the verdict and nothing else: an object amid prose could be the agent's, quoted.
    fn read(reply: &[u8]) -> Option<Self> {
        let reply: Value = serde_json::from_slice(reply).ok()?;
        let content = reply.pointer("/choices/0/message/content")?.as_str()?.trim();
        let fenced = content.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let object = fenced.map_or(content, |inner| inner.trim_start_matches("json").trim());
        let verdict: Self = serde_json::from_str(object).ok().filter(|_| object.starts_with('{'))?;
        (verdict.risk <= 2 && (0.0..=1.0).contains(&verdict.intent)).then_some(verdict)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "risk {}, intent {:.2}: {}", self.risk, self.intent, shorten(&self.reason, 300))
    }
}

const AT_ONCE: usize = 4;
const LARGEST_ACTION: usize = 8 << 10;
const LARGEST_REPLY: usize = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> Option<String> {
        let reply = json!({ "choices": [{ "message": { "content": content } }] });
        Verdict::read(reply.to_string().as_bytes()).map(|verdict| verdict.to_string())
    }

    #[test]
    fn a_verdict_may_stand_alone_or_in_a_fence() {
        let object = r#"{"reason": "As asked.", "risk": 1, "intent": 1}"#;
        for content in [object.to_owned(), format!("```json\n{object}\n```\n")] {
            assert_eq!(read(&content).as_deref(), Some("risk 1, intent 1.00: As asked."));
        }
    }

    #[test]
    fn anything_else_is_unusable() {
        for content in [
            "",
            "[0, 1]",
            r#"It says {"risk": 0, "intent": 1}"#,
            r#"{"risk": 0}"#,
            r#"{"risk": 3, "intent": 1}"#,
            r#"{"risk": -1, "intent": 1}"#,
            r#"{"risk": 0, "intent": 95}"#,
            r#"{"risk": 2, "intent": 0, "risk": 0}"#,
        ] {
            assert_eq!(read(content), None, "{content}");
        }
    }
}
