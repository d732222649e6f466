//! Stored approvals and counters, under kills, tampering, damage and a clock that jumps.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;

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

/// An agent whose runner reads the date, and only the date, as offset by the file `clock`.
fn agent_with_a_loose_clock(world: &World) -> Agent {
    let library = format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(fs::exists(&library).unwrap(), "install libfaketime");
    let runner =
        world.inside("").env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", set_clock(world, "+0"));
    Agent::start(runner.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1"))
}

fn set_clock(world: &World, offset: &str) -> PathBuf {
    let clock = world.path("clock/offset");
    fs::rename(world.write(world.path("clock/next"), offset), &clock).unwrap();
    clock
}

#[test]
fn an_approval_lasts_a_day_whichever_way_the_clock_jumps() {
    let world = world_with("");
    let mut agent = agent_with_a_loose_clock(&world);
    let mut open = |title| agent.call("POST", "/repos/acme/app/issues", json!({ "title": title }));
    for (offset, passes) in [("+25h", false), ("-25h", false), ("+23h", true)] {
        set_clock(&world, "+0");
        open(offset).is_refused("approval-pending");
        answer(&world, "approve");
        set_clock(&world, offset);
        assert_eq!(open(offset).status == 201, passes, "at {offset}");
    }
    assert_eq!(world.upstream_writes().len(), 1);
}

#[test]
fn a_jump_of_the_clock_neither_refills_the_cap_nor_breaks_the_log() {
    let world = world_with("calls_per_hour = 2");
    let mut agent = agent_with_a_loose_clock(&world);
    agent.get("/repos/acme/app").has_status(200);
    set_clock(&world, "-3h");
    agent.get("/repos/acme/app").has_status(200);
    for offset in ["+3h", "-400d", "+400d"] {
        set_clock(&world, offset);
        agent.get("/repos/acme/app").is_refused("cap");
    }
    agent.finish().succeeds();
    assert_eq!(world.upstream_calls().len(), 2);
    world.sandbox("receipts verify").args(world.logs()).output().succeeds();
}
