//! The effect of a REST write.

use http::Method;
use sandbox_common::text::count;
use sandbox_policies::Operation;
use sandbox_policies::call::Body;
use serde_json::{Map, Value};

use super::{Draft, NOT_SHOWN, phrase};
use crate::rest::{self, Input, encode};

impl Draft<'_> {
    /// Gives the title and the input. Every part of the query and the body goes into the details.
    pub(super) async fn rest(&mut self) -> (String, Value) {
        let (call, none) = (self.call, Input::default());
        let input = call.notes.get::<Input>().unwrap_or(&none);
        let issue = self.numbered(input).await;
        input.query.iter().for_each(|(name, value)| self.details.text(name, value));
        self.body(input).await;
        self.earlier_comment(input).await;

        let (mut flat, repository) = (flatten(input), self.repository());
        // Redacting the input cannot see into base64.
        if let Some(file) = self.file(input).filter(|file| !self.details.scanner.scan(file, "").is_empty()) {
            flat.insert(
                "content".into(),
                format!("[{} with a secret]", count(file.len() as u64, "byte")).into(),
            );
        }
        let value = |name: &str| match (name, flat.get(name)) {
            ("issue", _) => issue.clone(),
            ("repository", _) => repository.clone(),
            (_, Some(Value::String(text))) => Some(text.clone()),
            (_, other) => other.map(Value::to_string),
        };
        let place = call.path.as_deref().unwrap_or(call.request.path_and_query.path());
        (phrase::title(&call.actions, place, value), Value::Object(flat))
    }

    async fn numbered(&mut self, input: &Input) -> Option<String> {
        let (kind, number) = match input.parameter("pull_number") {
            Some(number) => ("pulls", number),
            None => ("issues", input.parameter("issue_number")?),
        };
        let found = self.look_up(&format!("/repos/{}/{kind}/{}", self.repository()?, encode(number))).await;
        Some(self.issue(number, found.as_ref().and_then(|issue| issue["title"].as_str())))
    }

    fn file(&self, input: &Input) -> Option<Vec<u8>> {
        rest::file_content(self.call.operation()?, &input.body).ok()?
    }

    async fn body(&mut self, input: &Input) {
        match (&input.body, self.file(input)) {
            (Value::Object(members), Some(file)) => {
                let others = members.iter().filter(|(name, _)| *name != "content");
                others.for_each(|(name, member)| self.details.json(name, member));
                let old = self.replaced_file(input).await;
                self.details.push(if old.is_some() { "changes:" } else { "content:" });
                self.details.diff(&old.unwrap_or_default(), &file);
            }
            (Value::Null, _) if matches!(self.call.request.body, Body::Empty) => {}
            (Value::Null, _) => {
                let body = &self.call.request.body;
                let size = count(body.length(), "byte");
                self.details
                    .push(&format!("{NOT_SHOWN}: {size} with SHA-256 {}", hex::encode(body.sha256())));
            }
            (body, _) => self.details.json("", body),
        }
    }

    /// GitHub replaces a file only if `sha` is the one it holds, so no other contents would be right.
    async fn replaced_file(&mut self, input: &Input) -> Option<Vec<u8>> {
        let sha = input.body["sha"].as_str().filter(|_| self.call.operation() == Some(WRITE_FILE))?;
        let branch = input.body["branch"].as_str().map(|branch| format!("?ref={}", encode(branch)));
        let file =
            self.look_up(&format!("{}{}", self.call.path.as_ref()?, branch.unwrap_or_default())).await?;
        rest::decode_base64(&file["content"]).filter(|_| file["sha"] == sha && file["encoding"] == "base64")
    }

    /// A comment's id says nothing of what editing or deleting it would lose.
    async fn earlier_comment(&mut self, input: &Input) -> Option<()> {
        let is_change = matches!(self.call.request.method, Method::PATCH | Method::DELETE);
        let id = input.parameter("comment_id").filter(|_| is_change)?;
        let path = self.call.path.as_ref().filter(|path| path.ends_with(&format!("/comments/{id}")))?;
        let comment = self.look_up(path).await?;
        let (author, text) = (comment["user"]["login"].as_str()?, comment["body"].as_str()?);
        self.details.text(&format!("the comment of {author} now reads"), text);
        self.shown_facts.push(text.to_owned());
        Some(())
    }
}

/// The input as SDKs take it. The path comes last, so that no member can pose as a part of it.
fn flatten(input: &Input) -> Map<String, Value> {
    let mut flat: Map<_, _> =
        input.query.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
    match &input.body {
        Value::Null => {}
        Value::Object(members) => flat.extend(members.clone()),
        other => drop(flat.insert("data".into(), other.clone())),
    }
    for (name, value) in &input.parameters {
        let is_number = name.ends_with("_number") || name.ends_with("_id");
        let number = value.as_str().and_then(|text| text.parse::<u64>().ok()).filter(|_| is_number);
        flat.insert(name.clone(), number.map_or_else(|| value.clone(), Value::from));
    }
    flat
}

const WRITE_FILE: Operation = Operation::named("repos/create-or-update-file-contents");
