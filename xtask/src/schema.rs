//! `cargo xtask schema`: the part of GitHub's GraphQL schema that the allow-list names.
//!
//! The whole schema would take longer to parse than a `gh` command takes to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;

use anyhow::{Context, anyhow, ensure};
use apollo_compiler::Schema;
use apollo_compiler::ast::InputValueDefinition;
use apollo_compiler::schema::ExtendedType;
use sandbox_tests::locations;

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// Only check that the committed schema is current
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let source = tools::fetch()?.join("npm/node_modules/@octokit/graphql-schema/schema.graphql");
    let schema = Schema::parse(fs::read_to_string(source)?, "schema.graphql")
        .map_err(|it| anyhow!("{}", it.errors))?;
    let data = locations::project().join("github/data");
    let list = fs::read_to_string(data.join("graphql.txt"))?;
    let trimmed = trim(&schema, &listed(&list))?;
    if args.check {
        ensure!(fs::read_to_string(data.join("schema.graphql"))? == trimmed, "run `cargo xtask schema`");
        return Ok(());
    }
    Ok(fs::write(data.join("schema.graphql"), trimmed)?)
}

/// The fields that the allow-list has for each type.
fn listed(list: &str) -> BTreeMap<&str, Vec<&str>> {
    let mut types: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        match (line.split_once(':'), types.last_mut()) {
            (Some((_, names)), Some((_, fields))) => {
                fields.extend(names.split_whitespace().map(|name| name.trim_end_matches(['>', '~'])));
            }
            _ => types.extend(line.split_whitespace().next().map(|name| (name, Vec::new()))),
        }
    }
    types.into_iter().collect()
}

/// The listed types and fields, and the enums, scalars, inputs and connections that they use.
fn trim(schema: &Schema, listed: &BTreeMap<&str, Vec<&str>>) -> anyhow::Result<String> {
    let mut wanted: Vec<&str> = listed.keys().copied().filter(|name| !name.starts_with('*')).collect();
    let (mut seen, mut lines) = (BTreeSet::new(), BTreeMap::new());
    while let Some(name) = wanted.pop() {
        let definition = schema.types.get(name).with_context(|| format!("GitHub has no type {name}"))?;
        let family =
            listed.iter().find(|(key, _)| key.strip_prefix('*').is_some_and(|end| name.ends_with(end)));
        let names = listed.get(name).or(family.map(|(_, names)| names));
        if !seen.insert(name) || definition.is_built_in() || names.is_none() && !definition.is_input_type() {
            continue;
        }
        let (keyword, fields) = match definition {
            ExtendedType::Object(object) => ("type", &object.fields),
            ExtendedType::Interface(interface) => ("interface", &interface.fields),
            // Every member is kept, so that a refusal can tell an empty one from a set one.
            ExtendedType::InputObject(input) => {
                wanted.extend(input.fields.values().map(|field| field.ty.inner_named_type().as_str()));
                let fields: Vec<_> = input.fields.values().map(|field| typed(field)).collect();
                lines.insert(name, format!("input {name} {{ {} }}\n", fields.join(", ")));
                continue;
            }
            ExtendedType::Enum(choices) => {
                let values: Vec<_> = choices.values.keys().map(|value| value.as_str()).collect();
                lines.insert(name, format!("enum {name} {{ {} }}\n", values.join(" ")));
                continue;
            }
            ExtendedType::Scalar(_) | ExtendedType::Union(_) => {
                lines.insert(
                    name,
                    format!("{} {name}\n", if definition.is_scalar() { "scalar" } else { "union" }),
                );
                continue;
            }
        };
        let mut body = String::new();
        for &field in names.into_iter().flatten().filter(|field| !field.starts_with("__")) {
            let Some(field) = fields.get(field) else {
                ensure!(!listed.contains_key(name), "GitHub has no field {name}.{field}");
                continue;
            };
            wanted.push(field.ty.inner_named_type());
            wanted.extend(field.arguments.iter().map(|argument| argument.ty.inner_named_type().as_str()));
            let arguments: Vec<_> = field.arguments.iter().map(|argument| typed(argument)).collect();
            let arguments =
                if arguments.is_empty() { String::new() } else { format!("({})", arguments.join(", ")) };
            writeln!(body, "  {}{arguments}: {}", field.name, field.ty)?;
        }
        let body = if body.is_empty() { body } else { format!(" {{\n{body}}}") };
        lines.insert(name, format!("{keyword} {name}{body}\n"));
    }
    Ok(lines.into_values().fold(HEADING.to_owned(), |text, line| text + &line))
}

fn typed(value: &InputValueDefinition) -> String {
    format!("{}: {}", value.name, value.ty)
}

const HEADING: &str = "# Made by `cargo xtask schema` from GitHub's GraphQL schema (@octokit/graphql-schema, MIT, (c) GitHub).\n";
