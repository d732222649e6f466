//! Stored approvals and counters, under kills, tampering, damage and a clock that jumps.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use sandbox_tests::TOKEN;

use super::*;

fn only_file(world: &World, table: &str) -> PathBuf {
    let files = fs::read_dir(world.state().join(table)).unwrap().map(|entry| entry.unwrap().path());
    let [file] = files.collect::<Vec<_>>().try_into().unwrap();
    file
}

#[test]
fn a_request_survives_a_kill() {
    let world = world_with("approval_wait = '1m'");
    let post = format!(r#"curl -sf https://api.github.com{COMMENTS} -d '{{"body":"Hi"}}'"#);
    let run = world.inside("").args(["sh", "-c", &post]).spawn();
    only_request(&world);
    run.signal(Signal::SIGKILL);
    run.finish();
    answer(&world, "approve");
    world.upstream_saw_no_write();
    world.run("", &post).succeeds();
    assert_eq!(sent_comments(&world), ["Hi"]);
}

#[test]
fn a_forged_edited_damaged_or_reused_approval_grants_nothing() {
    let world = world_with("");
    let mut agent = world.agent("");
    comment(&mut agent, "Hello").is_refused("approval-pending");
    let file = only_file(&world, "approvals");
    let unanswered = world.read(&file);
    answer(&world, "approve");
    let approved = world.read(&file);

    let signature = |record: &str| record.parse::<Value>().unwrap()["signature"].as_str().unwrap().to_owned();
    let forged = approved.replace(&signature(&approved), &signature(&unanswered));
    for record in [&*forged, &approved.replace("tester", "somebody"), &approved[..approved.len() / 2], ""] {
        world.write(&file, record);
        world.sandbox("approvals list").output().succeeds().complains("is rejected");
        comment(&mut agent, "Hello").is_refused("approval-pending");
    }
    world.upstream_saw_no_write();

    world.write(&file, &approved);
    comment(&mut agent, "Hello").has_status(201);
    world.write(&file, &approved);
    comment(&mut agent, "Hello").is_refused("approval-pending");
    assert_eq!(sent_comments(&world), ["Hello"]);
    agent.finish().complains("warning: the stored approval for this write was rejected: it was edited");
}

#[test]
fn at_a_terminal_warnings_wait_until_the_agent_has_ended() {
    let world = world_with("");
    let terminal = world.terminal();
    let get = "curl -s -o /dev/null -w 'status %{http_code}\n' https://api.github.com/user";
    world.write("agent.sh", format!("echo ready; read _; {get}; read _"));
    terminal.enter("sandbox run -- sh agent.sh");
    terminal.wait_for("ready");
    world.policy("not a policy");
    terminal.enter("");
    assert!(!terminal.wait_for("status 403").contains("warning"));
    terminal.enter("");
    terminal.wait_for("warning: every call is refused");
}

#[test]
fn a_gateway_logs_json_on_request() {
    let world = world_with("");
    let gateway = world.sandbox("serve --listen 8377 --log-format json --dry-run").spawn();
    gateway.wait_for("listening on");
    let failed = world.sandbox("serve --listen 8377 --log-format json").output().fails();
    gateway.signal(Signal::SIGTERM);
    let lines = gateway.finish().succeeds().stderr + &failed.stderr;
    let events: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert!(events.iter().all(|event| event["time"].is_string() && event["message"].is_string()), "{lines}");
    assert_eq!(events.last().unwrap()["level"], "ERROR");
}

#[test]
fn an_approval_signed_after_a_key_rotation_counts_in_a_run_from_before_it() {
    let world = world_with("");
    let mut agent = world.agent("");
    comment(&mut agent, "Hello").is_refused("approval-pending");
    world.sandbox("keys rotate").output().succeeds();
    answer(&world, "approve");
    comment(&mut agent, "Hello").has_status(201);
}

#[test]
fn a_damaged_counter_refuses_every_call_until_it_is_deleted() {
    let world = world_with("");
    let mut agent = world.agent("");
    agent.get("/repos/acme/app").has_status(200);
    world.forget_requests();
    let counter = only_file(&world, "counters");
    for damage in [vec![0xff; fs::read(&counter).unwrap().len()], Vec::new()] {
        world.write(&counter, damage);
        world.sandbox("agents list").output().fails().complains("damaged");
        agent.get("/repos/acme/app").is_refused("state-unavailable").says("delete it");
    }
    world.upstream_saw_nothing();
    fs::remove_file(counter).unwrap();
    agent.get("/repos/acme/app").has_status(200);
}

/// A gateway whose date, and no other clock, follows [`set_clock`].
fn gateway_with_a_loose_clock(world: &World) -> Process {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(fs::exists(&library).unwrap(), "install libfaketime");
    // Through `env`, so that the library is not loaded by what enters the world as root.
    let serve = world.outside("env").args([&format!("LD_PRELOAD={library}"), "sandbox", "serve"]);
    let serve = serve.env("GITHUB_TOKEN", TOKEN).env("FAKETIME_TIMESTAMP_FILE", set_clock(world, "+0"));
    start_gateway(serve.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

fn set_clock(world: &World, offset: &str) -> PathBuf {
    let clock = world.path("clock/offset");
    fs::rename(world.write(world.path("clock/next"), offset), &clock).unwrap();
    clock
}

fn stop_and_verify(world: &World, gateway: Process) {
    gateway.signal(Signal::SIGTERM);
    gateway.finish().succeeds();
    world.sandbox("receipts verify").args(world.logs()).output().succeeds();
}

#[test]
fn an_approval_lasts_a_day_whichever_way_the_clock_jumps() {
    for (offset, reply) in
        [("+25h", "approval-pending"), ("-25h", "approval-pending"), ("+23h", "201 Created")]
    {
        let world = world_with("");
        let gateway = gateway_with_a_loose_clock(&world);
        comment_at_gateway(&world, "bot", "Hello").prints("approval-pending");
        answer(&world, "approve");
        set_clock(&world, offset);
        comment_at_gateway(&world, "bot", "Hello").prints(reply);
        assert_eq!(world.upstream_writes().len(), usize::from(offset == "+23h"));
        stop_and_verify(&world, gateway);
    }
}

#[test]
fn a_jump_of_the_clock_neither_refills_the_cap_nor_breaks_the_log() {
    let world = world_with("calls_per_hour = 2\napproval = 'skip'");
    let gateway = gateway_with_a_loose_clock(&world);
    for (offset, reply) in [
        ("+0", "201 Created"),
        ("-3h", "201 Created"),
        ("+3h", "(cap)"),
        ("-400d", "(cap)"),
        ("+400d", "(cap)"),
    ] {
        set_clock(&world, offset);
        comment_at_gateway(&world, "bot", offset).prints(reply);
    }
    assert_eq!(sent_comments(&world), ["+0", "-3h"]);
    stop_and_verify(&world, gateway);
}

#[test]
fn the_agent_cannot_answer_for_itself() {
    let world = world_with("");
    let mut agent = world.agent("");
    comment(&mut agent, "Hello").is_refused("approval-pending");
    let (request, state) = (only_request(&world), world.home().join(".local/state"));
    let approve = format!("XDG_STATE_HOME={state:?} sandbox approvals approve {}", request["id"]);
    agent.shell(&approve).fails().complains("no request");
    comment(&mut agent, "Hello").is_refused("approval-pending");
    assert_eq!(only_request(&world), request);
    world.upstream_saw_no_write();
}
