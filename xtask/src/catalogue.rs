//! `cargo xtask catalogue`: the table of REST operations, from GitHub's OpenAPI description.

use std::fs;

use anyhow::{Context, ensure};
use sandbox_tests::locations;
use serde_json::Value;

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Only check that the committed table is current
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let source = tools::fetch()?.join("npm/node_modules/@octokit/openapi/generated/api.github.com.json");
    let description: Value = serde_json::from_slice(&fs::read(source)?)?;
    let mut rows = Vec::new();
    for (path, methods) in description["paths"].as_object().context("the description has no paths")? {
        for (method, operation) in methods.as_object().into_iter().flatten() {
            // `{base}...{head}` is a second name for the route of `{basehead}`.
            if let Some(id) = operation["operationId"].as_str().filter(|_| !path.contains("...")) {
                let path = mark_parameters(path, operation, &description);
                rows.push(format!("{id}\t{}\t{path}\n", method.to_uppercase()));
            }
        }
    }
    rows.sort();
    let table = HEADING.to_owned() + &rows.concat();
    let target = locations::project().join("policies/data/rest.tsv");
    if args.check {
        ensure!(fs::read_to_string(target)? == table, "the catalogue is stale: run `cargo xtask catalogue`");
        return Ok(());
    }
    Ok(fs::write(target, table)?)
}

fn mark_parameters(path: &str, operation: &Value, description: &Value) -> String {
    let mut path = path.to_owned();
    for parameter in operation["parameters"].as_array().into_iter().flatten() {
        let shared = parameter["$ref"].as_str().and_then(|pointer| description.pointer(&pointer[1..]));
        let parameter = shared.unwrap_or(parameter);
        let name = parameter["name"].as_str().unwrap_or_default();
        let mark = match (&parameter["x-multi-segment"], parameter["schema"]["type"].as_str()) {
            (Value::Bool(true), _) => "+",
            // The description does not say so, but GitHub's own links leave the slash in `kind/bug`.
            _ if name == "name" && path.ends_with("/labels/{name}") && !path.contains("/runners/") => "+",
            (_, Some("integer")) => "#",
            _ => continue,
        };
        path = path.replace(&format!("{{{name}}}"), &format!("{{{mark}{name}}}"));
    }
    path
}

const HEADING: &str = "\
# Made by `cargo xtask catalogue` from GitHub's OpenAPI description (@octokit/openapi, MIT, (c) GitHub).
# {+name} spans segments, and {#name} is a whole number.
";
