//! Runs that are killed, and runs in numbers.

use std::collections::HashMap;
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;
use sandbox_tests::World;

#[test]
fn sigkill_at_any_moment_leaves_nothing_behind_and_every_log_intact() {
    let world = World::new();
    world.shell("git init -q; git commit -q --allow-empty -m First").succeeds();
    let mounts = || world.shell("cat /proc/self/mountinfo").stdout;
    let mounts_before = mounts();
    let flags = "--repo acme/app --preset issue-triage --approval skip --policy policy.toml";
    world.write("policy.toml", "[agents.a]\ncalls_per_hour = 1000000\n");

    for round in 0..200u64 {
        let mut run = world.inside(flags).args(["sh", "-c", LOAD, &round.to_string()]).spawn();
        // One in four dies while it is starting. A prime step spreads the moments evenly.
        if round % 4 != 0 {
            run.line();
        }
        thread::sleep(Duration::from_micros(round * 7919 % 60_000));
        run.signal(Signal::SIGKILL);
        // This returns only once every process inside has let go of the output pipes.
        run.finish().exits(-9);
    }

    assert_eq!(mounts(), mounts_before);
    let logs = world.logs();
    assert!(logs.len() >= 150, "only {} runs got as far as their log", logs.len());

    let mut recorded = HashMap::<_, usize>::new();
    for log in logs {
        world.sandbox("receipts verify").arg(&log).output().exits(3);
        let shown = world.sandbox("receipts show --json").arg(&log).output().json_lines();
        for call in shown.iter().filter(|call| call["method"] == "POST") {
            *recorded.entry(call["body_sha256"].as_str().unwrap().to_owned()).or_default() += 1;
        }
    }
    let writes = world.upstream_writes();
    assert!(writes.len() > 50, "only {} writes were under way", writes.len());
    // Each round posts a body of its own, so no round's receipts can stand in for another's.
    for write in writes.iter().filter(|write| !write.body_sha256.is_empty()) {
        let left = recorded.entry(write.body_sha256.clone()).or_default();
        *left = left.checked_sub(1).unwrap_or_else(|| panic!("{} was sent without a receipt", write.body));
    }
    world.run(flags, "git fsck").succeeds();
}

#[test]
fn fifty_sandboxes_run_at_once() {
    let world = World::new();
    world.shell("git init -q; git commit -q --allow-empty -m First").succeeds();
    let script = "echo ready; read _; curl -fsS https://api.github.com/repos/acme/app; git branch run-$0";
    let start = |number: usize| {
        world
            .inside("--repo acme/app --preset read-only")
            .args(["sh", "-ec", script, &number.to_string()])
            .spawn()
    };
    let mut runs: Vec<_> = (0..50).map(start).collect();
    runs.iter_mut().for_each(|run| assert_eq!(run.line(), "ready"));
    runs.iter_mut().for_each(|run| run.send("go"));
    runs.into_iter().for_each(|run| drop(run.finish().succeeds().prints("acme/app")));

    assert_eq!((world.upstream_calls().len(), world.logs().len()), (50, 50));
    world.sandbox("receipts verify").arg(world.state().join("receipts")).output().succeeds();
    world.shell("git branch --list 'run-*' | wc -l; test ! -e .git/sandbox").succeeds().prints("50");
}

/// Reads and writes without end, from processes that ignore what signals they can.
const LOAD: &str = r#"
    trap '' TERM HUP PIPE
    issue=https://api.github.com/repos/acme/app/issues/1
    setsid sleep 1000 &
    curl -s "$issue?page=[1-9999]" > /dev/null &
    curl -sN -w '\n' --json "{\"body\": \"round $0\"}" $(yes $issue/comments | head -500)
"#;
