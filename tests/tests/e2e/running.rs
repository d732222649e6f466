//! `sandbox run` as a command: its status, signals, streams, enforcers and closing lines.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use nix::sys::signal::Signal;
use sandbox_tests::{Setup, TOKEN, User, World, eventually};

#[test]
fn the_status_is_the_commands() {
    for world in World::each() {
        world.write("plain", "not a program");
        world.run("", "exit 7").exits(7);
        world.run("", "kill -KILL $$").exits(137);
        world.inside("").arg("no-such-program").output().exits(127).complains("no-such-program: not found");
        world.inside("").arg("./plain").output().exits(126).complains("Permission denied");
        world.run("--read missing", "touch started").exits(125).complains("does not exist");
        world.sandbox("run --no-such-flag -- true").output().exits(125);
        assert!(!world.workspace().join("started").exists());
    }
}

#[test]
fn arguments_and_streams_pass_byte_for_byte() {
    let world = World::new();
    let script = "import os, sys; print([os.fsencode(word) for word in sys.argv[1:]], sys.stdin.read())";
    let words =
        ["", "a b", "'\"$x", "--help"].map(OsStr::new).into_iter().chain([OsStr::from_bytes(b"\xff")]);
    let mut process = world.inside("").args(["python3", "-c", script]).args(words).spawn();
    process.write("input");
    let expected = r#"[b'', b'a b', b'\'"$x', b'--help', b'\xff'] input"#;
    assert_eq!(process.finish().succeeds().stdout.trim_end(), expected);

    let piped =
        world.shell("sandbox run -- yes | head -1; sandbox run -- sh -c 'echo a >/dev/stdout' >../out");
    assert_eq!((piped.succeeds().stdout, world.read("../out")), ("y\n".into(), "a\n".into()));
}

#[test]
fn signals_reach_the_command() {
    let world = World::new();
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGUSR1] {
        let script =
            format!("trap 'exit 9' {}; echo ready; while :; do sleep 0.05 || :; done", signal as i32);
        let mut process = world.inside("").args(["env", "--default-signal", "sh", "-c", &script]).spawn();
        assert_eq!(process.line(), "ready");
        process.signal(signal);
        process.finish().exits(9).complains("receipts:");
    }
}

#[test]
fn orphans_are_reaped_and_end_with_the_command() {
    let world = World::new();
    let mut agent = world.agent("");
    agent.shell("(true &); (setsid sleep 1000 >/dev/null 2>&1 &)").succeeds();
    eventually("the zombie go", || !agent.shell("cat /proc/[0-9]*/stat || :").stdout.contains(") Z "));
    agent.finish().succeeds();
    // A process that outlived the run would hold the pipe open.
    world.run("", "sleep 1000 &").succeeds();
}

#[test]
fn each_enforcer_steers_every_port_and_leaves_localhost_alone() {
    for world in World::each() {
        let mut agent = world.agent("--repo acme/app --preset read-only");
        agent.get("/repos/acme/app").has_status(200);
        agent.shell(OWN_SERVER).succeeds().prints("own server");
        agent.shell("curl -s http://example.com:8123/").prints("\"host\"");
        agent.shell("ip -oneline link | cut -d: -f2").succeeds().prints("lo");
        agent.shell("ip address add 10.0.0.1/8 dev lo").fails();
        agent.finish().succeeds().complains(&format!("enforcer {}", world.setup.enforcer));
        assert_eq!(world.upstream_calls(), ["GET /repos/acme/app"]);
    }
}

#[test]
fn an_enforcer_that_cannot_work_starts_nothing() {
    let world = World::new();
    world
        .sandbox("run --enforcer ebpf -- touch started")
        .output()
        .exits(125)
        .complains("fix: eBPF takes root");
    let without = |flags: &str| {
        let runner = world.outside("python3").args(["-c", include_str!("running/without_netfilter.py")]);
        runner.env("GITHUB_TOKEN", TOKEN).args(["sandbox", "run"]).args(flags.split(' ')).output()
    };
    without("--enforcer iptables -- touch started").exits(125).complains("modprobe nft_tproxy");
    let no_namespaces = "echo 0 > /proc/sys/user/max_user_namespaces; sandbox run -- touch started";
    let refused =
        world.outside("unshare").args(["--user", "--map-root-user", "sh", "-c", no_namespaces]).output();
    refused.exits(125).complains("sysctl user.max_user_namespaces");
    assert!(!world.workspace().join("started").exists());

    let read = "--repo acme/app --preset read-only -- curl -fsS https://api.github.com/repos/acme/app";
    without(read).succeeds().prints("acme/app").complains("enforcer direct");
    without("-- curl -sS http://example.com:8123").exits(7);
}

#[test]
fn under_sudo_only_the_set_up_is_roots() {
    let world = World::new();
    let (uid, gid) = User::Ordinary.ids();
    let sudo = world.as_root("sandbox").env("SUDO_UID", uid.to_string()).env("SUDO_GID", gid.to_string());
    let flags = "run --repo acme/app --preset read-only --".split(' ');
    let mut agent =
        sandbox_tests::Agent::start(sudo.env("HOME", "/root").env("GITHUB_TOKEN", TOKEN).args(flags));
    agent.get("/repos/acme/app").has_status(200);
    agent.shell("touch made; id -u; echo $HOME").prints(&format!("{uid}\n{}\n", world.home().display()));
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.process.pid())).unwrap();
    assert!(status.contains(&format!("Uid:\t{uid}\t{uid}\t{uid}")), "{status}");
    assert!(status.contains("CapPrm:\t0000000000000000"), "{status}");
    agent.finish().succeeds().complains("enforcer ebpf");
    assert_eq!(world.shell("find ~ -user root").succeeds().stdout, "");
    assert_eq!(world.receipts().len(), 1);
}

#[test]
fn the_closing_lines_say_what_was_refused_and_how_to_admit_it() {
    let world = World::with(Setup::ORDINARY);
    let script = "cd /tmp; for path in '' /issues /issues; do curl -so out https://api.github.com/repos/acme/app$path; done";
    let run = world.inside("--repo acme/app --allow repos/get").env("MY_API_KEY", "hunter2hunter2");
    let outcome = run.args(["sh", "-c", script]).output().succeeds();
    assert_eq!(outcome.stdout, "");
    outcome
        .complains("1 call admitted, 2 refused")
        .complains("--allow issues/list-for-repo")
        .complains("MY_API_KEY")
        .complains(&format!("receipts: {}", world.logs()[0].display()));
}

#[test]
fn a_refusal_can_fail_the_run() {
    let world = World::new();
    let refused = "curl -s https://api.github.com/user";
    world.run("--fail-on-refusal", "true").succeeds();
    world.run("--fail-on-refusal", refused).exits(1).complains("no-rule");
    world.run("--fail-on-refusal=secret,no-rule", refused).exits(1);
    world.run("--fail-on-refusal=approval-pending", refused).succeeds();
    world.run("--fail-on-refusal", &format!("{refused}; exit 3")).exits(3);
    world.run("--fail-on-refusal=nonsense", "true").exits(125).complains("approval-pending");
    world.upstream_saw_nothing();
}

const OWN_SERVER: &str = r#"python3 -c "
import socket
server = socket.create_server(('', 8123))
client = socket.create_connection(('localhost', 8123))
client.send(b'own server')
print(server.accept()[0].recv(99))""#;
