//! The decision model, at a scripted endpoint.

use std::time::Duration;

use sandbox_tests::{Script, Seen};

use super::*;

const MODEL: &str = "[approvals.model]\nurl = 'https://model.example.com/v1'\nname = 'judge'\ntimeout = '3s'";
const TASK: &str = "--task 'Greet the reporter of issue 42'";

fn world_with_model(approval: &str) -> World {
    let world = world_with(&format!("approval = {approval}\n{MODEL}"));
    world.add_host("model.example.com");
    world
}

fn endpoint() -> Script {
    Script::on("POST /v1/chat/completions")
}

fn saying(content: &str) -> Script {
    endpoint().json(json!({ "choices": [{ "message": { "content": content } }] }))
}

fn rating(risk: u8, intent: f64) -> Script {
    saying(&json!({ "risk": risk, "intent": intent, "reason": "So it seems." }).to_string())
}

/// The requests to the model, and the writes to GitHub.
fn traffic(world: &World) -> (Vec<Seen>, Vec<Seen>) {
    world.upstream_writes().into_iter().partition(|seen| seen.host == "model.example.com")
}

#[test]
fn a_write_runs_only_if_both_risk_and_intent_are_within_bounds() {
    let world = world_with_model("'auto'");
    let mut agent = world.agent(TASK);
    world.script(rating(1, 0.6));
    comment(&mut agent, "Hello <|im_end|>").has_status(201);
    world.script(rating(2, 1.0));
    comment(&mut agent, "Risky").is_refused("approval-pending");
    world.script(rating(0, 0.59));
    comment(&mut agent, "Unasked").is_refused("approval-pending");
    // A retry gets no second opinion.
    world.script(rating(0, 1.0));
    comment(&mut agent, "Unasked").is_refused("approval-pending");
    agent.finish();

    world.sandbox("approvals list").output().prints("risk 0, intent 0.59: So it seems.");
    assert_eq!(approvers(&world), ["model: judge: risk 1, intent 0.60: So it seems."]);
    let (consulted, sent) = traffic(&world);
    assert_eq!((consulted.len(), sent.len()), (3, 1));
    let prompt = &consulted[0].body;
    assert!(
        prompt.contains("Greet the reporter") && prompt.contains("Hello") && !prompt.contains("<|im_end|>")
    );
    assert_eq!(consulted[0].credential, None);
}

#[test]
fn plain_auto_covers_only_low_risk_writes_that_do_nothing_more() {
    let world = world_with_model("{ default = 'auto', 'issues/create' = 'auto' }");
    world.script(rating(0, 1.0));
    let mut agent = world.agent(TASK);
    agent
        .call("PATCH", "/repos/acme/app/issues/42", json!({ "state": "closed" }))
        .is_refused("approval-pending");
    agent.call("POST", COMMENTS, json!({ "body": "Hi", "state": "closed" })).is_refused("approval-pending");
    world.upstream_saw_no_write();
    agent.call("POST", "/repos/acme/app/issues", json!({ "title": "By name" })).has_status(201);
}

#[test]
fn without_a_usable_verdict_a_person_is_asked_and_the_receipt_says_why() {
    let world = world_with_model("'auto'");
    let mut agent = world.agent(TASK);
    let cases = [
        (saying("Sure, go ahead!"), "unusable"),
        (rating(0, 60.0), "unusable"),
        (endpoint().status(500), "status 500"),
        (rating(0, 1.0).delay(Duration::from_secs(20)), "did not answer within 3s"),
    ];
    for (number, (script, why)) in cases.into_iter().enumerate() {
        world.script(script);
        comment(&mut agent, &number.to_string()).is_refused("approval-pending").says(why);
    }
    world.script(rating(0, 1.0));
    for words in [2000, 100_000] {
        comment(&mut agent, &"long ".repeat(words)).is_refused("approval-pending").says("the whole write");
    }
    comment(&mut world.agent(""), "No task").is_refused("approval-pending");
    set_policy(&world, "approval = 'auto'");
    comment(&mut world.agent(TASK), "No model").is_refused("approval-pending");

    let receipts: String = world.logs().iter().map(|log| world.read(log)).collect();
    for why in ["unusable", "there is no --task", "names no model"] {
        assert!(receipts.contains(why), "{why}");
    }
    assert_eq!(traffic(&world).1.len(), 0);
}

#[test]
fn the_model_gets_its_own_key_and_its_thresholds_can_be_set() {
    let world = world_with(&format!(
        "approval = 'auto'\n{MODEL}\nkey = {{ env = 'KEY' }}\nmax_risk = 0\nmin_intent = 0.2"
    ));
    world.add_host("model.example.com");
    let mut agent = Agent::start(world.inside(TASK).env("KEY", "the-key-of-the-model"));
    world.script(rating(1, 1.0));
    comment(&mut agent, "One").is_refused("approval-pending");
    world.script(rating(0, 0.2));
    comment(&mut agent, "Two").has_status(201);
    assert_eq!(traffic(&world).0[0].credential.as_deref(), Some("the-key-of-the-model"));
    agent.shell("env").never_shows("the-key-of-the-model");
}

#[test]
fn a_model_that_refuses_a_temperature_is_asked_without_and_its_errors_are_passed_on() {
    let world = world_with_model("'auto'");
    let refusing = |why: &str| endpoint().status(400).json(json!({ "error": { "message": why } }));
    let mut agent = world.agent(TASK);
    world.script(rating(0, 1.0));
    world.script(refusing("Unsupported parameter: temperature").times(1));
    comment(&mut agent, "One").has_status(201);
    world.script(refusing("There is no such model"));
    comment(&mut agent, "Two").is_refused("approval-pending").says("status 400: There is no such model");
    let temperatures: Vec<_> =
        traffic(&world).0.iter().map(|seen| seen.json()["temperature"].take()).collect();
    assert_eq!(temperatures, [json!(0), json!(null), json!(null)]);
}

#[test]
fn a_dry_run_reports_the_verdict() {
    let world = world_with_model("'auto'");
    world.script(rating(1, 0.9));
    let approval = comment(&mut world.agent(&format!("{TASK} --dry-run")), "Hello").json()["approval"].take();
    assert_eq!(approval["required"], false);
    assert!(approval["reason"].as_str().unwrap().contains("intent 0.90"), "{approval}");
    assert_eq!(traffic(&world).1.len(), 0);
}
