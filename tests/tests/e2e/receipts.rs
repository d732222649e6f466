//! Receipts as an auditor uses them: with the files and a public key.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use sandbox_tests::{TOKEN, World};
use serde_json::{Value, json};

const TRIAGE: &str = "--repo acme/app --preset issue-triage --approval skip";

/// A run with a read, a write and a refusal. Returns its log.
pub fn triage(world: &World) -> PathBuf {
    let before = world.logs();
    let mut agent = world.agent(TRIAGE);
    agent.get("/repos/acme/app/issues/42").has_status(200);
    agent.call("POST", "/repos/acme/app/issues/42/comments", json!({ "body": "Thanks" })).has_status(201);
    agent.get("/repos/rival/vault").is_refused("repository");
    agent.finish().succeeds();
    world.logs().into_iter().find(|log| !before.contains(log)).unwrap()
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn each_call_names_its_rule_or_reason_and_a_write_its_outcome() {
    let world = World::new();
    let log = triage(&world);
    let calls = world.receipts();
    assert_eq!(column(&calls, "operation"), json!(["issues/get", "issues/create-comment", "repos/get"]));
    assert_eq!(column(&calls, "decision"), json!(["allow", "allow", "refuse"]));
    assert_eq!(column(&calls, "rule"), json!(["issue-triage", "issue-triage", null]));
    assert_eq!(column(&calls, "reason"), json!([null, null, "repository"]));
    assert_eq!(column(&calls, "status"), json!([200, 201, 403]));
    assert!(calls[1]["outcome"]["request_id"].as_str().unwrap().starts_with("STAND:IN"));
    assert!(!world.read(log).contains(TOKEN));

    let url = calls[1]["outcome"]["url"].as_str().unwrap();
    world.sandbox("receipts show").output().succeeds().prints("GET /repos/rival/vault").prints(url);
    let run = world.sandbox("receipts list --json").output().succeeds().json();
    assert_eq!([&run["calls"], &run["writes"], &run["refused"], &run["exit_status"]], [3, 1, 1, 0]);
    world.sandbox("receipts list").output().prints(run["run"].as_str().unwrap()).prints("complete");
}

#[test]
fn filters_work_across_runs() {
    let world = World::new();
    let _ = [triage(&world), triage(&world)];
    for (flags, expected) in [
        ("", 6),
        ("--last", 3),
        ("--writes", 2),
        ("--decision refuse", 2),
        ("--reason cap,repository", 2),
        ("--repo https://github.com/ACME/app.git", 4),
        ("--repo 'rival/*'", 2),
        ("--agent work --since 1h", 6),
        ("--agent other", 0),
        ("--until 2020-01-01", 0),
    ] {
        let shown = world.sandbox(&format!("receipts show --json {flags}")).output().succeeds();
        assert_eq!(shown.json_lines().len(), expected, "{flags}");
    }
    world.sandbox("receipts show --since yesterdayish").output().exits(2).complains("such as 2h");
}

#[test]
fn verify_tells_the_verdicts_apart_on_another_machine() {
    let (host, auditor) = (World::new(), World::new());
    let log = host.read(triage(&host));
    auditor.write("host.pub", host.sandbox("keys public").output().succeeds().stdout);
    let verify = |text: &str, flags| {
        auditor.write("run.jsonl", text);
        auditor.sandbox(&format!("receipts verify run.jsonl {flags}")).output()
    };
    verify(&log, "--key host.pub").exits(0).prints("complete: 3 calls");
    verify(&log, "").exits(4).prints("--key");
    verify(&log[..log.len() - 40], "--key host.pub").exits(3).prints("unfinished");
    verify(&log, "--key missing.pub").exits(2);
    auditor.sandbox("receipts verify missing.jsonl").output().exits(2);

    let line = log.lines().position(|line| line.contains("rival/vault")).unwrap() + 1;
    verify(&log.replace("rival/vault", "acme/public"), "--key host.pub")
        .exits(1)
        .prints(&format!("line {line}:"));
    for reader in ["receipts show", "receipts export", "receipts report", "policy suggest"] {
        let read = auditor.sandbox(&format!("{reader} run.jsonl --key host.pub")).output();
        read.exits(1).complains("altered at line").never_shows("acme/public");
    }
}

#[test]
fn a_run_that_was_taken_out_of_a_folder_is_reported() {
    let world = World::new();
    for name in ["a", "b", "c"] {
        world.run(&format!("--receipts ../logs/{name}.jsonl"), "true").succeeds();
    }
    world.sandbox("receipts verify ../logs").output().exits(0);
    world.shell("rm ../logs/b.jsonl").succeeds();
    world.sandbox("receipts verify ../logs").output().exits(3).prints("run 2 of host").prints("is missing");
}

#[test]
fn a_proof_shows_one_call_and_outlasts_a_rotation() {
    let world = World::new();
    triage(&world);
    let write = &world.receipts()[1];
    let id = format!("{}:{}", write["run"].as_str().unwrap(), write["seq"]);
    world.sandbox(&format!("receipts prove {id} --output proof.json")).output().succeeds();
    let proof = world.read("proof.json");
    assert!(proof.len() < 4000 && !proof.contains("rival") && !proof.contains("issues/get"), "{proof}");

    let old = world.sandbox("keys public").output().stdout;
    let new = world.sandbox("keys rotate").output().succeeds().stdout;
    world.sandbox("keys public").output().prints(&format!("{new}{} until 20", old.trim()));
    triage(&world);
    world.sandbox("receipts verify").output().exits(0);
    world.sandbox("receipts verify proof.json").output().exits(0).prints(&id).prints("issuecomment");

    world.write("new.pub", new);
    world.sandbox("receipts verify proof.json --key new.pub").output().exits(4);
    world.write("proof.json", proof.replace("issues/42", "issues/43"));
    world.sandbox("receipts verify proof.json").output().exits(1);
    world
        .sandbox("receipts prove")
        .arg(&world.logs()[0])
        .arg("1")
        .output()
        .exits(2)
        .complains("not a signed call");
}

#[test]
fn a_generated_key_signs_on_a_throwaway_machine() {
    let world = World::new();
    let generated = world.sandbox("keys generate").output().succeeds();
    world.write("ci.pub", generated.stderr.lines().last().unwrap());
    let run = world.inside("").arg("env").env("SANDBOX_SIGNING_KEY", &generated.stdout);
    run.output().succeeds().never_shows("PRIVATE+KEY");
    world.sandbox("receipts verify --key ci.pub").output().exits(0);
    world.write("ci.pub", &generated.stdout);
    world.sandbox("receipts verify --key ci.pub").output().exits(2).never_shows(generated.stdout.trim());
}

#[test]
fn follow_shows_calls_as_they_happen() {
    let world = World::new();
    let mut everything = world.sandbox("receipts show --follow --json").spawn();
    let mut agent = world.agent(TRIAGE);
    let mut one_run = world.sandbox("receipts show --follow --json").arg(&world.logs()[0]).spawn();
    for number in 1..=2 {
        agent.get(&format!("/repos/acme/app/issues/{number}")).has_status(200);
        for line in [everything.line(), one_run.line()] {
            assert!(
                line.contains(&format!("/issues/{number}")) && line.contains(r#""signed":true"#),
                "{line}"
            );
        }
    }
    agent.finish().succeeds();
    one_run.finish().succeeds();
    assert!(everything.is_running());
    everything.signal(Signal::SIGINT);
}

#[test]
fn exports_hold_every_call_and_never_replace_a_log() {
    let world = World::new();
    let log = triage(&world);
    let events = world.sandbox("receipts export").output().succeeds().json_lines();
    assert_eq!(column(&events, "type_uid"), json!([400_203, 400_206, 400_203]));
    assert_eq!(column(&events, "disposition"), json!(["Allowed", "Allowed", "Blocked"]));
    world.sandbox("receipts export --output calls.csv").output().succeeds();
    let read = "import csv; print([row['decision'] for row in csv.DictReader(open('calls.csv'))])";
    world.outside("python3").args(["-c", read]).output().prints("['allow', 'allow', 'refuse']");

    world.sandbox("receipts export --output").arg(log).output().exits(2).complains("never overwritten");
    world.sandbox("receipts verify").output().exits(0);
}
