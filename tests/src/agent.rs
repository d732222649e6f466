//! An agent in a running sandbox, which a test drives call by call.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Outcome, Process, Program, World};

/// A Python program that keeps one connection open to each host, and sends its own credential to GitHub's.
///
/// A URL is `https://HOST/PATH`, or a path on `api.github.com`. It is sent exactly as written.
pub struct Agent {
    /// The `sandbox run` around it.
    pub process: Process,
}

impl World {
    /// Starts an [`Agent`] with these flags of `sandbox run`.
    #[track_caller]
    pub fn agent(&self, flags: &str) -> Agent {
        Agent::start(self.inside(flags))
    }
}

impl Agent {
    /// Starts one as the command of `runner`, such as [`World::inside`] with further variables.
    #[track_caller]
    pub fn start(runner: Program) -> Self {
        let mut process = runner.args(["python3", "-c", include_str!("agent.py")]).spawn();
        assert_eq!(process.line(), "ready");
        Self { process }
    }

    /// Makes a `GET` request.
    #[track_caller]
    pub fn get(&mut self, url: &str) -> Reply {
        self.call("GET", url, Value::Null)
    }

    /// Makes a request with a JSON body, or with none if `body` is null.
    #[track_caller]
    pub fn call(&mut self, method: &str, url: &str, body: Value) -> Reply {
        self.begin(method, url, body);
        self.reply()
    }

    /// Makes a request with these headers, named in lowercase. An empty value removes a usual header.
    #[track_caller]
    pub fn raw(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Reply {
        self.order(method, url, headers, body);
        self.reply()
    }

    /// Sends a request that may be held. [`Agent::reply`] waits for its end.
    #[track_caller]
    pub fn begin(&mut self, method: &str, url: &str, body: Value) {
        self.order(method, url, &[], (!body.is_null()).then(|| body.to_string()).as_deref());
    }

    /// Waits for the reply to the request that was begun.
    #[track_caller]
    pub fn reply(&mut self) -> Reply {
        self.answer()
    }

    /// Runs a shell script in the same sandbox.
    #[track_caller]
    pub fn shell(&mut self, script: &str) -> Outcome {
        self.process.send(&json!({ "script": script }).to_string());
        self.answer()
    }

    /// Ends the run.
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.process.finish()
    }

    #[track_caller]
    fn order(&mut self, method: &str, url: &str, headers: &[(&str, &str)], body: Option<&str>) {
        let (host, path) = match url.strip_prefix("https://") {
            Some(rest) => rest.find('/').map_or((rest, "/"), |slash| rest.split_at(slash)),
            None => ("api.github.com", url),
        };
        let headers: BTreeMap<_, _> = headers.iter().copied().collect();
        let order = json!({ "host": host, "method": method, "path": path, "headers": headers, "body": body });
        self.process.send(&order.to_string());
    }

    #[track_caller]
    fn answer<T: DeserializeOwned>(&mut self) -> T {
        serde_json::from_str(&self.process.line()).expect("the agent answers in JSON")
    }
}

/// What an [`Agent`] got back. If the connection failed, the status is 0 and the body says how.
#[derive(Debug, Deserialize)]
pub struct Reply {
    pub status: u16,
    /// By lowercase name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl Reply {
    /// Asserts the status.
    #[track_caller]
    pub fn has_status(self, status: u16) -> Self {
        assert!(self.status == status, "expected status {status}, got {self:#?}");
        self
    }

    /// Asserts that the sandbox refused the call for this reason.
    #[track_caller]
    pub fn is_refused(self, reason: &str) -> Self {
        assert!(self.header("x-sandbox-refusal") == Some(reason), "expected `{reason}`, got {self:#?}");
        self
    }

    /// Asserts that the body holds this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "expected {text:?} in {self:#?}");
        self
    }

    /// The value of a header, by its lowercase name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}
