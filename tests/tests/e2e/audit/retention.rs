//! Logs over the years: compressed, copied, deleted, pruned, and signed by keys that are retired.

use nix::sys::signal::Signal;
use sandbox_tests::{World, eventually};

use crate::receipts::triage;

const OWN: &str = "~/.local/state/sandbox/receipts";

#[test]
fn a_compressed_log_is_verified_or_named_but_never_passed_over() {
    let world = World::new();
    let log = triage(&world);
    world.shell(&format!("gzip {OWN}/*.jsonl")).succeeds();
    let packed = log.with_added_extension("gz");
    world.sandbox("receipts verify").output().exits(0).prints(".jsonl.gz: complete: 3 calls");
    world.sandbox("receipts show").arg(&packed).output().succeeds().prints("rival/vault");

    world
        .shell(&format!("mkdir old; zcat {packed:?} | sed s/vault/other/ | gzip > old/run.jsonl.1.gz"))
        .succeeds();
    world.sandbox("receipts verify old").output().exits(1).prints("altered at line");
    world.write("other/run.jsonl.zst", b"\x28\xb5\x2f\xfd and so on");
    world.sandbox("receipts verify other").output().exits(2).complains("unzstd").never_shows("altered");
}

#[test]
fn the_host_misses_its_newest_logs() {
    let world = World::new();
    let logs = [triage(&world), triage(&world)];
    std::fs::remove_file(&logs[1]).unwrap();
    for flags in ["", "../.local/state/sandbox/receipts"] {
        world.sandbox(&format!("receipts verify {flags}")).output().exits(3).prints("run 2 of host");
    }
    world.sandbox("receipts export").output().complains("run 2 of host").complains("is missing");
    world.sandbox("receipts verify").arg(&logs[0]).output().exits(0);
    std::fs::remove_file(&logs[0]).unwrap();
    world.sandbox("receipts verify").output().exits(3).prints("runs 1 to 2 of host");
}

#[test]
fn copies_of_a_log_count_once_and_the_fullest_is_read() {
    let world = World::new();
    let log = world.read(triage(&world));
    world.write("all/a.jsonl", &log[..log.find("rival/vault").unwrap()]);
    world.write("all/b.jsonl", &log);
    world.write("all/backup/b.jsonl", &log);
    assert_eq!(world.sandbox("receipts export all").output().succeeds().json_lines().len(), 3);
    assert_eq!(world.sandbox("receipts report all --json").output().json()["totals"]["calls"], 3);
    world.write("all/c.jsonl", log.replace("rival/vault", "acme/public"));
    assert_eq!(world.sandbox("receipts export all").output().exits(1).json_lines().len(), 3);
}

#[test]
fn a_pinned_root_finds_a_log_that_was_cut_or_swapped() {
    let world = World::new();
    let log = triage(&world);
    let root = world.sandbox("receipts verify --json").output().json()["root"].take();
    let verify = |logs: &str| world.sandbox(&format!("receipts verify {logs} --root {root}")).output();
    verify("").exits(0);
    let text = world.read(&log);
    world.write("cut.jsonl", &text[..text.find("rival/vault").unwrap()]);
    verify("cut.jsonl").exits(1).prints("no log here has the root");
    verify(triage(&world).to_str().unwrap()).exits(1);
    world.sandbox("receipts verify --root abc").output().exits(2).complains("base64");
}

#[test]
fn pruning_leaves_no_gap_and_only_a_signed_note_excuses_one() {
    let world = World::new();
    let logs = [triage(&world), triage(&world)];
    let running = world.agent("");
    let prune = |flags: &str| world.sandbox(&format!("receipts prune {flags}")).output();
    prune("--older-than 0s").exits(2).complains("--drop");
    prune("--older-than 1d --drop").succeeds().complains("dropped 0 logs");
    prune("--older-than 0s --drop --dry-run").succeeds().prints(logs[1].to_str().unwrap());
    prune("--older-than 0s --archive ../attic").succeeds().complains("moved 2 logs");
    assert_eq!(world.logs().len(), 1, "the run that is going on stays");
    running.finish().succeeds();
    world.sandbox("receipts verify").output().exits(0).prints("2 logs moved to");
    world.sandbox("receipts verify ../attic").output().exits(0).prints("complete: 3 calls");

    prune("--older-than 0s --drop").succeeds().complains("dropped 1 log");
    world.sandbox("receipts verify").output().exits(0).prints("1 log dropped by tester");
    world.shell(&format!(r#"sed -i 's/"number":2/"number":4/' {OWN}/*.pruned"#)).succeeds();
    world.sandbox("receipts verify").output().exits(1).prints("altered: not a note");
}

#[test]
fn a_log_that_does_not_verify_is_never_pruned() {
    let world = World::new();
    let log = triage(&world);
    world.write(&log, world.read(&log).replace("rival/vault", "acme/public"));
    world.sandbox("receipts prune --older-than 0s --drop").output().exits(1).complains("kept");
    assert!(log.exists());
}

#[test]
fn a_retired_key_counts_only_until_its_end() {
    let world = World::new();
    let before = triage(&world);
    let leaked = world.read(world.state().join("keys/signing.key"));
    world.sandbox("keys rotate").output().succeeds();
    world.sandbox("keys public --output host.pub").output().succeeds();
    let thief = world.inside("--receipts ../after.jsonl").arg("true").env("SANDBOX_SIGNING_KEY", leaked);
    thief.output().succeeds();
    for keys in ["", "--key host.pub"] {
        world.sandbox(&format!("receipts verify {keys}")).arg(&before).output().exits(0);
        world
            .sandbox(&format!("receipts verify {keys} ../after.jsonl"))
            .output()
            .exits(4)
            .prints("was retired");
    }
    let recent = triage(&world);
    world.sandbox("keys rotate --until 1h").output().succeeds();
    world.sandbox("receipts verify").arg(recent).output().exits(4);
}

#[test]
fn a_gateway_signs_its_next_log_with_the_new_key() {
    let world = World::new();
    world.policy("[agents.a]\nallow = ['GET /user']");
    let gateway = world.sandbox("serve --listen 8000 --roll-age 1s").spawn();
    gateway.wait_for("listening on");
    world.write("new.pub", world.sandbox("keys rotate").output().succeeds().stdout);
    let so_far = world.logs().len();
    eventually("two more logs", || world.logs().len() > so_far + 1);
    gateway.signal(Signal::SIGTERM);
    gateway.finish().succeeds();
    world.sandbox("receipts verify --key new.pub").arg(world.logs().pop().unwrap()).output().exits(0);
    world.sandbox("receipts verify").output().exits(0);
}

#[test]
fn the_host_misses_its_oldest_logs() {
    let world = World::new();
    let logs = [triage(&world), triage(&world)];
    std::fs::remove_file(&logs[0]).unwrap();
    world.sandbox("receipts verify").output().exits(3).prints("run 1 of host");
    world.sandbox("receipts verify").arg(&logs[1]).output().exits(0);
}

#[test]
fn the_last_of_some_copies_is_the_last_run_and_not_the_last_copied() {
    let world = World::new();
    let [first, second] = [triage(&world), triage(&world)];
    world
        .shell(&format!(
            "mkdir all; cp {second:?} all/a.jsonl; touch -d yesterday all/*; cp {first:?} all/b.jsonl"
        ))
        .succeeds();
    assert_eq!(world.sandbox("receipts list all --last --json").output().json()["number"], 2);
}

#[test]
fn months_are_not_taken_for_minutes_and_a_pruned_run_is_accounted_for() {
    let world = World::new();
    let log = triage(&world);
    let prune = |flags: &str| world.sandbox(&format!("receipts prune --older-than {flags}")).output();
    for age in ["6m", "6M", "'6 m'", "P6M"] {
        prune(&format!("{age} --drop")).exits(2).complains("6mo");
    }
    for age in ["6mo", "6min"] {
        prune(&format!("{age} --drop")).succeeds().complains("dropped 0 logs");
    }
    prune("0s --archive ../attic").succeeds();
    world.sandbox("receipts show").arg(log.file_stem().unwrap()).output().exits(2).complains("/attic");
    world.sandbox("receipts find vault").output().complains("not searched").complains("/attic");
    let both = format!("receipts find vault ../attic {}", log.parent().unwrap().display());
    world.sandbox(&both).output().prints("rival/vault").never_shows("not searched");
}
