//! `sandbox policy test`: a file of requests, each with the verdict that it should get.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, ensure};
use sandbox_common::text::{count, visible};
use sandbox_policies::Live;
use sandbox_policies::call::Reason;
use serde::Deserialize;
use serde_json::json;
use toml::Spanned;

use super::PolicyArgs;
use super::explain::{Explanation, Typed};
use crate::output::{self, Listing};

#[derive(clap::Args)]
pub struct Args {
    /// The tests: [[test]] tables, each with `request` and `expect`
    file: PathBuf,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tests {
    version: Option<u8>,
    #[serde(default)]
    test: Vec<Spanned<Test>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Test {
    agent: Option<String>,
    request: String,
    /// JSON as text, or a table.
    body: Option<serde_json::Value>,
    expect: String,
    reason: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (live, file) = (args.policy.read()?, args.file.display());
    let text = read(&args.file).with_context(|| format!("cannot read {file}"))?;
    let tests: Tests = toml::from_str(&text).with_context(|| format!("{file} is not a file of tests"))?;
    ensure!(
        tests.version.is_none_or(|it| it == 1),
        "{file} is not of version 1; a newer sandbox may read it"
    );
    ensure!(!tests.test.is_empty(), "{file} has no test: add a table [[test]] with `request` and `expect`");

    let (mut out, mut failed) = (args.listing.destination.open()?, 0);
    let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    for test in &tests.test {
        let (line, test) = (line_ends.partition_point(|end| *end < test.span().start) + 1, test.get_ref());
        let (got, has_passed) = test.run(&args.policy, &live).with_context(|| format!("{file}:{line}"))?;
        failed += u64::from(!has_passed);
        if args.listing.json {
            let result = json!({ "line": line, "request": test.request, "expect": test.expect, "passed": has_passed, "got": got });
            output::json_line(&mut out, &result)?;
        } else if !has_passed {
            let spell = |verdict, reason: Option<&str>| {
                reason.map_or(String::from(verdict), |it| format!("{verdict} ({it})"))
            };
            let (expected, verdict) =
                (spell(&*test.expect, test.reason.as_deref()), spell(got.verdict, got.reason));
            let grounds =
                got.message.or(got.rule.map(|rule| format!("The rule is {rule}."))).unwrap_or_default();
            let failure =
                format!("{file}:{line}: {}: expected {expected}, got {verdict}. {grounds}", test.request);
            writeln!(out, "{}", visible(&failure))?;
        }
    }
    if !args.listing.json {
        writeln!(out, "{}, {failed} failed.", count(tests.test.len() as u64, "test"))?;
    }
    out.flush()?;
    Ok(ExitCode::from(u8::from(failed > 0)))
}

impl Test {
    fn run(&self, flags: &PolicyArgs, live: &Live) -> anyhow::Result<(Explanation, bool)> {
        let expected = self.expect.trim().to_ascii_lowercase();
        ensure!(VERDICTS.contains(&&*expected), "`expect` must be one of: {}", VERDICTS.join(", "));
        let reason = self.reason.as_ref().map(|it| it.trim().to_ascii_lowercase().parse::<Reason>());
        let reason = reason.transpose().map_err(|why| anyhow!(why))?;
        let parts = self.request.trim().split_once(char::is_whitespace);
        let (method, url) = parts.context("`request` is a method and an address, as in \"GET /user\"")?;
        let body =
            self.body.as_ref().map(|body| body.as_str().map_or_else(|| body.to_string(), str::to_owned));
        let agent = self.agent.clone().map_or_else(|| flags.choose_agent(live), Ok)?;
        let got = Typed { method: method.into(), url: url.into(), body }.explain(live, &agent)?;
        let has_passed = got.verdict == expected && reason.is_none_or(|it| got.reason == Some(it.as_str()));
        Ok((got, has_passed))
    }
}

fn read(file: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    ensure!(
        File::open(file)?.take(LARGEST + 1).read_to_string(&mut text)? as u64 <= LARGEST,
        "it is larger than 16 MiB"
    );
    Ok(text)
}

const VERDICTS: [&str; 4] = ["allow", "ask", "refuse", "depends"];
const LARGEST: u64 = 16 << 20;
