//! A stand-in for GitHub, shared by the tests and the demo.
//!
//! `sandbox-standin FOLDER` serves ports 443 and 80 in a world's network, keeps its files in the
//! folder, and takes [`Instruction`]s on stdin until that closes.

mod answer;
mod app;
mod authority;
mod git;
mod github;
mod graphql;
mod message;
mod rest;
mod script;
mod server;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::{env, fs, io};

use anyhow::Context;
use sandbox_tests::TOKEN;
use sandbox_tests::control::Instruction;
use serde_json::{Value, json};

use crate::message::Request;
use crate::server::Server;

fn main() -> anyhow::Result<()> {
    let directory = PathBuf::from(env::args_os().nth(1).context("usage: sandbox-standin FOLDER")?);
    let server = Arc::new(Server::new(directory.clone())?);
    fs::write(directory.join("authority.pem"), server.authority.pem())?;
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.block_on(server.listen())?;
    for line in io::stdin().lines() {
        println!("{}", obey(&server, serde_json::from_str(&line?)?)?);
    }
    runtime.shutdown_background();
    Ok(())
}

fn obey(server: &Server, instruction: Instruction) -> anyhow::Result<Value> {
    match instruction {
        Instruction::Requests => return Ok(json!(*server.log.lock())),
        Instruction::Model => return Ok(json!(*server.github.model.lock())),
        Instruction::Certificate(host) => return Ok(json!(server.authority.pem_for(&host)?)),
        Instruction::Call { method, path, body } => return call(server, &method, &path, &body),
        Instruction::Forget => server.log.lock().clear(),
        Instruction::Script(script) => server.scripts.add(*script),
        Instruction::Release => server.scripts.release(),
        Instruction::Disconnect => server.disconnect.notify_waiters(),
        Instruction::OnlyHttp1 => server.only_http1.store(true, Ordering::Relaxed),
        Instruction::Distrust(host) => server.authority.distrust(&host)?,
        Instruction::SetModel(model) => *server.github.model.lock() = serde_json::from_value(model)?,
    }
    Ok(Value::Null)
}

fn call(server: &Server, method: &str, path: &str, body: &Value) -> anyhow::Result<Value> {
    let head = http::Request::builder().method(method).uri(format!("https://api.github.com{path}"));
    let (head, ()) = head.header("authorization", format!("Bearer {TOKEN}")).body(())?.into_parts();
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let response =
        crate::answer::answer(&server.github, &Request { body: body.into(), ..Request::new(head) });
    let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
    Ok(json!({ "status": response.status().as_u16(), "body": body }))
}
