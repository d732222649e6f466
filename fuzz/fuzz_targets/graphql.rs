//! A GraphQL document, a NUL and its variables: what would be sent is scoped as what was judged.

#![no_main]

use sandbox_fuzz::requests::assert_canonical;
use sandbox_policies::call::Body;
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (query, variables) = text.split_once('\0').unwrap_or((text, ""));
    let body = json!({ "query": query, "variables": variables.parse::<Value>().unwrap_or_default() });
    assert_canonical("POST", "api.github.com", "/graphql", Body::from(&body));
});
