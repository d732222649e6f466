//! GraphQL, executed on GitHub's published schema. It guards nothing: the token sees everything.

mod fields;
mod mutations;
mod store;

use std::sync::LazyLock;

use apollo_compiler::ast::Type;
use apollo_compiler::resolvers::{Execution, FieldError, ObjectValue, ResolveInfo, ResolvedValue};
use apollo_compiler::response::JsonMap;
use apollo_compiler::schema::ExtendedType;
use apollo_compiler::validation::Valid;
use apollo_compiler::{ExecutableDocument, Schema};
use serde_json::{Value, json};

use self::store::Store;
use crate::github::GitHub;
use crate::message::{Request, Response, Service, json};

/// Answers `POST /graphql`.
pub fn handle(github: &GitHub, request: &Request) -> Option<Response> {
    if request.service != Service::Api || request.path != "/graphql" {
        return None;
    }
    // A mutation reads the model and then writes it, and gh sends several at once.
    static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let failed = |message| json!({ "errors": [{ "message": message }] });
    Some(json(200, &execute(Store { github, request }, &request.json()).unwrap_or_else(failed)))
}

fn execute(store: Store<'_>, body: &Value) -> Result<Value, String> {
    let text = body["query"].as_str().ok_or("A query attribute must be specified")?;
    let document = ExecutableDocument::parse_and_validate(&SCHEMA, text, "query").or_else(|invalid| {
        // GitHub lets gh select `state` on both Issue and PullRequest.
        let mut messages = invalid.errors.iter().map(|diagnostic| diagnostic.error.to_string());
        let serious = messages.find(|message| !message.contains("must not select different types"));
        drop(messages);
        serious.map_or(Ok(Valid::assume_valid(invalid.partial)), Err)
    })?;
    let operation =
        document.operations.get(body["operationName"].as_str()).map_err(|it| it.message().to_string())?;
    let mut variables: JsonMap = serde_json::from_value(body["variables"].clone()).unwrap_or_default();
    variables.retain(|name, _| operation.variables.iter().any(|declared| declared.name == name.as_str()));
    let root = Object { store, value: json!({ "__typename": operation.object_type() }) };
    let execution = Execution::new(&SCHEMA, &document).operation(operation).raw_variable_values(&variables);
    let response = execution.enable_schema_introspection(true).execute_sync(&root);
    Ok(json!(response.map_err(|error| error.message().to_string())?))
}

/// Any object: JSON with its `__typename`.
struct Object<'a> {
    store: Store<'a>,
    value: Value,
}

impl ObjectValue for Object<'_> {
    fn type_name(&self) -> &str {
        self.value["__typename"].as_str().unwrap_or_default()
    }

    fn resolve_field<'a>(&'a self, info: &'a ResolveInfo<'a>) -> Result<ResolvedValue<'a>, FieldError> {
        let (name, arguments) = (info.field_name(), json!(info.arguments()));
        let value = match self.type_name() {
            "Mutation" => mutations::run(self.store, name, &arguments["input"])
                .ok_or_else(|| FieldError { message: format!("{name} cannot be carried out") })?,
            _ => fields::resolve(self.store, &self.value, name, &arguments).unwrap_or_default(),
        };
        Ok(complete(self.store, value, &info.field_definition().ty, &arguments))
    }
}

/// Fits a value to its type. What the model lacks is null, or else empty.
fn complete<'a>(store: Store<'a>, value: Value, ty: &Type, arguments: &Value) -> ResolvedValue<'a> {
    let name = ty.inner_named_type().as_str();
    let leaf = |value: Value| ResolvedValue::Leaf(serde_json::from_value(value).expect("it is JSON"));
    match (value, &SCHEMA.types[name]) {
        (value, _) if ty.is_list() => {
            let items = value.as_array().into_iter().flatten();
            ResolvedValue::list(
                items
                    .map(|item| complete(store, item.clone(), ty.item_type(), arguments))
                    .collect::<Vec<_>>(),
            )
        }
        (value, _) if name.ends_with("Connection") => {
            ResolvedValue::object(Object { store, value: page(name, &value, arguments) })
        }
        (Value::Null, _) if !ty.is_non_null() => ResolvedValue::null(),
        (Value::Null, ExtendedType::Enum(choices)) => leaf(json!(choices.values.keys().next())),
        (Value::String(choice), ExtendedType::Enum(_)) => leaf(choice.to_uppercase().into()),
        (Value::Null, ExtendedType::Scalar(_)) => leaf(match name {
            "Int" => json!(0),
            "Float" => json!(0.0),
            "Boolean" => json!(false),
            "DateTime" => json!("2026-01-05T09:00:00Z"),
            _ => json!(""),
        }),
        (value, ExtendedType::Scalar(_)) => leaf(value),
        (mut value, definition) => {
            if definition.is_object() || value["__typename"].is_null() {
                value["__typename"] = if definition.is_object() { name } else { "User" }.into();
            }
            ResolvedValue::object(Object { store, value })
        }
    }
}

fn page(type_name: &str, all: &Value, arguments: &Value) -> Value {
    let all = all.as_array().map_or(&[][..], Vec::as_slice);
    let number = |key: &str| arguments[key].as_u64().map(|number| number as usize);
    let after = arguments["after"].as_str().and_then(|cursor| cursor.parse().ok()).unwrap_or(0);
    let start = number("last").map_or(after, |last| all.len().saturating_sub(last)).min(all.len());
    let end = all.len().min(start + number("first").unwrap_or(100));
    let edges: Vec<_> = all[start..end].iter().map(|node| json!({ "node": node })).collect();
    json!({
        "__typename": type_name, "nodes": all[start..end], "edges": edges, "totalCount": all.len(), "issueCount": all.len(),
        "pageInfo": { "hasNextPage": end < all.len(), "endCursor": end.to_string() },
    })
}

static SCHEMA: LazyLock<Valid<Schema>> = LazyLock::new(|| {
    let path =
        sandbox_tests::locations::tools().join("npm/node_modules/@octokit/graphql-schema/schema.graphql");
    let text = std::fs::read_to_string(&path).expect("`cargo xtask tools` has been run");
    Valid::assume_valid(Schema::parse(text, path).unwrap_or_else(|invalid| invalid.partial))
});
