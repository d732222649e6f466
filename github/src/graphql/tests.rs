use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sandbox_policies::call::{Reason, Refusal};
use sandbox_policies::{InForce, Policy};
use serde_json::{Value, json};

use super::document::Document;
use super::{parse, reply};
use crate::base::context::Context;
use crate::base::hosts::Hosts;

fn parsed(query: &str, variables: Value) -> Result<Document, Refusal> {
    parse::parse(&json!({ "query": query, "variables": variables }))
}

fn refusal(query: &str) -> Refusal {
    parsed(query, Value::Null).err().unwrap()
}

#[test]
fn what_is_sent_has_nothing_left_to_resolve() {
    let query = r#"query Other { viewer { login } }
        query Chosen($name: String = "app", $hide: Boolean!, $after: String) {
            mine: repository(owner: """acme""", name: $name) { ...Issues tempCloneToken @skip(if: $hide) }
        }
        fragment Issues on Repository { issues(states: OPEN, after: $after) { nodes { title } } }"#;
    let body =
        json!({ "query": query, "operationName": "Chosen", "variables": { "hide": true, "unused": 1 } });
    let expected = json!({
        "query": "query Chosen($owner:String!,$name:String!,$states:[IssueState!])\
            {mine:repository(owner:$owner,name:$name){issues(states:$states){nodes{title home0_By:author{__typename login}home0_As:authorAssociation \
        home0_In:repository{nameWithOwner isPrivate}}}home0_:nameWithOwner}}",
        "variables": { "owner": "acme", "name": "app", "states": ["OPEN"] },
    });
    assert_eq!(parse::parse(&body).unwrap().body(), expected);
}

#[test]
fn what_is_not_listed_is_refused_by_name() {
    for (query, name) in [
        ("{ viewer { login: repositories { totalCount } } }", "User.repositories"),
        (r#"{ repository(owner: "a", name: "b") { tempCloneToken } }"#, "Repository.tempCloneToken"),
        (r#"{ node(id: "x") { ... on Gist { name } } }"#, "Gist"),
        ("{ relay { viewer { login } } }", "Query.relay"),
        ("{ viewer @defer { login } }", "@defer"),
        (r#"mutation { deleteIssue(input: { issueId: "x" }) { __typename } }"#, "Mutation.deleteIssue"),
        (
            r#"mutation { addSubIssue(input: { issueId: "x", subIssueUrl: "y" }) { __typename } }"#,
            "subIssueUrl",
        ),
        (r#"{ repository(owner: "a", name: "b") { parent { issue(number: 1) { id } } } }"#, "past `parent`"),
    ] {
        let refusal = refusal(query);
        assert!(refusal.reason == Reason::Graphql && refusal.message.contains(name), "{refusal}");
    }
}

#[test]
fn what_could_be_read_two_ways_is_refused() {
    for query in [
        r#"{ repository(owner: "a", name: "b", name: "c") { id } }"#,
        r#"mutation { addComment(input: { subjectId: "a", subjectId: "b", body: "" }) { __typename } }"#,
        "query A { __typename } query B { __typename }",
        "{ viewer { ...F } } fragment F on User { id } fragment F on User { login }",
        r#"query($a: ID = "x", $a: ID = "y") { node(id: $a) { id } }"#,
        "{ viewer { login }",
    ] {
        assert_eq!(refusal(query).reason, Reason::Malformed, "{query}");
    }
}

#[test]
fn a_document_that_explodes_is_refused() {
    let doubling: String =
        (0..25).map(|n| format!("fragment F{n} on User {{ ...F{0} ...F{0} }}", n + 1)).collect();
    for query in [
        format!("{{ viewer {{ ...F0 }} }} {doubling} fragment F25 on User {{ id }}"),
        "{ viewer { ...F } } fragment F on User { ...F }".into(),
        format!("{{ {}: __typename }}", "a".repeat(300)),
        "{ viewer ".repeat(5000),
        format!("{{ node(id: {}) {{ id }} }}", "[".repeat(5000)),
    ] {
        assert_eq!(refusal(&query).reason, Reason::TooLarge, "{query:.80}");
    }
    let query = format!("query($a: ID!) {{ {} }}", "node(id: $a) { id } ".repeat(100));
    assert_eq!(parsed(&query, json!({ "a": "x".repeat(1 << 20) })).err().unwrap().reason, Reason::TooLarge);
}

#[test]
fn an_alias_cannot_pose_as_the_probe_or_hide_a_title() {
    let policy = Policy::parse(
        "p",
        "[agents.a]\nrepos = ['a/b']\npresets = ['read-only']".into(),
        &Default::default(),
    );
    let policy = InForce::only(policy.unwrap().agents["a"].clone());
    let query = r#"{ repository(owner: "a", name: "b") { issue(number: 1) { parent { home0_: url number: title } } } }"#;
    let parent = json!({ "home0_": "a/b", "number": "Plans", "home1_": { "nameWithOwner": "x/y" } });
    let mut data = json!({ "repository": { "issue": { "parent": parent }, "home1_": "a/b" } });
    let context = Context::new(Hosts::new(None));
    reply::confine(&context, &policy, &parsed(query, Value::Null).unwrap(), &mut data).unwrap();
    assert_eq!(data, json!({ "repository": { "issue": { "parent": { "home0_": "a/b", "number": "" } } } }));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reading_what_was_sent_gives_the_same_again(body: String, alias in "[a-z_][a-z0-9_]{0,8}") {
        let query = format!("mutation($b: String!) {{ {alias}: addComment(input: {{ subjectId: 7, body: $b }}) {{ subject {{ id }} }} }}");
        let sent = parsed(&query, json!({ "b": body })).unwrap().body();
        prop_assert_eq!(&sent["variables"]["input"], &json!({ "subjectId": "7", "body": body }));
        prop_assert_eq!(parse::parse(&sent).unwrap().body(), sent);
    }
}
