//! Things that go wrong around the proxy. Nothing unjudged gets out, and no forwarded write lacks a receipt.

use std::fs;

use sandbox_tests::{Agent, Script, World, eventually};
use serde_json::json;

const FLAGS: &str = "--repo acme/app --preset issue-triage --approval skip";
const COMMENTS: &str = "/repos/acme/app/issues/1/comments";

/// Asserts the most memory that the runner has used, in MiB, apart from the pages of its own program.
#[track_caller]
fn peaks_below(agent: &Agent, limit: u64) {
    let peak = (agent.process.memory("VmHWM") - agent.process.memory("RssFile")) >> 10;
    assert!(peak < limit, "it used {peak} MiB");
}

fn python(world: &World, agent: &mut Agent, script: &str) -> String {
    let prelude = "import resource, socket, ssl, time\nresource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)\n\
        context = ssl.create_default_context()\n\
        def connect(): return context.wrap_socket(socket.create_connection(('api.github.com', 443)), server_hostname='api.github.com')\n";
    world.write("script.py", [prelude, script].concat());
    agent.shell("python3 script.py").succeeds().stdout
}

#[test]
fn an_unreachable_or_untrusted_upstream_is_a_502_that_says_so() {
    let world = World::new();
    world.distrust("api.github.com");
    let mut agent = world.agent(&format!("{FLAGS} --host nowhere.example.com"));
    agent.get("/user").has_status(502).says("not trusted");
    agent.call("POST", COMMENTS, json!({ "body": "Hi" })).has_status(502);
    agent.get("https://nowhere.example.com/").has_status(502).says("cannot reach nowhere.example.com");
    agent.finish();
    world.upstream_saw_nothing();
    assert_eq!(world.receipts()[1]["outcome"]["unsent"], true);
}

#[test]
fn a_write_whose_reply_is_lost_is_not_sent_again() {
    for is_http1 in [false, true] {
        let world = World::new();
        if is_http1 {
            world.only_http1();
        }
        let mut agent = world.agent(FLAGS);
        for (sent, fault) in [
            (1, Script::reset as fn(Script) -> Script),
            (2, Script::reset_in_body),
            (3, |script| script.status(504)),
        ] {
            agent.get("/user").has_status(200);
            world.script(fault(Script::on(COMMENTS).times(1)));
            agent
                .call("POST", COMMENTS, json!({ "body": sent }))
                .has_status(409)
                .is_refused("outcome-unknown");
            assert_eq!(world.upstream_writes().len(), sent);
        }
        agent.finish();
        let statuses: Vec<_> = world
            .receipts()
            .iter()
            .filter(|call| call["write"] == true)
            .map(|call| call["status"].clone())
            .collect();
        assert_eq!(statuses, [json!(null), json!(201), json!(504)]);
    }
}

#[test]
fn reads_survive_closed_connections_and_a_torn_reply_is_never_whole() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset read-only");
    for _ in 0..3 {
        agent.get("/user").has_status(200);
        world.disconnect_upstream();
    }
    world.script(Script::on("/user").times(1).reset());
    agent.get("/user").has_status(200);
    world.script(Script::on("/user").times(1).reset_in_body());
    agent.get("/user").has_status(502).says("cut off");
    world.script(Script::on("/repos/acme/app/git/blobs/1").body("0123456789").reset_in_body());
    agent.shell("curl -s https://api.github.com/repos/acme/app/git/blobs/1").fails();
}

#[test]
fn a_stalled_upstream_holds_up_no_other_call_and_its_write_is_recorded() {
    let world = World::new();
    world.script(Script::on(COMMENTS).held());
    world.script(Script::on("/rate_limit").stall_in_body());
    let mut agent = world.agent(FLAGS);
    agent.shell(&format!("curl -m 1 -d '{{}}' https://api.github.com{COMMENTS}")).exits(28);
    agent.shell("curl -m 1 https://api.github.com/rate_limit").exits(28);
    agent.get("/user").has_status(200);
    world.release();
    agent.finish().succeeds();
    let statuses: Vec<_> = world.receipts().iter().map(|call| call["status"].clone()).collect();
    assert_eq!(statuses, [201, 200, 502]);
}

#[test]
fn on_a_full_disk_calls_are_refused_until_there_is_room() {
    let world = World::new();
    let disk = world.path("disk");
    world.create_folder(&disk);
    world
        .as_root("mount")
        .args(["-t", "tmpfs", "-o", "size=1m,mode=777", "none"])
        .arg(&disk)
        .output()
        .succeeds();
    let (filler, log) = (disk.join("filler"), disk.join("log.jsonl"));
    let mut agent = world.agent(&format!("{FLAGS} --receipts {}", log.display()));
    world.shell(&format!("cat /dev/zero > {}", filler.display())).fails();
    let admitted = (0..900).take_while(|_| agent.get("/user").status == 200).count();
    agent.get("/user").is_refused("receipts-unwritable");
    agent.call("POST", COMMENTS, json!({ "body": "Hi" })).is_refused("receipts-unwritable");
    assert_eq!(world.upstream_calls().len(), admitted);

    world.outside("rm").arg(filler).output().succeeds();
    agent.get("/user").has_status(200);
    agent.finish();
    let calls = world.sandbox("receipts show --json").arg(&log).output().succeeds().json_lines();
    assert_eq!(calls.iter().filter(|call| call["decision"] == "allow").count(), admitted + 1);
    let run = world.sandbox("receipts list --json").arg(&log).output().json();
    assert_eq!(run["refused"], 3, "each refusal is counted once");
}

#[test]
fn with_no_descriptors_left_calls_wait_and_then_pass() {
    let world = World::new();
    let mut agent = world.agent(FLAGS);
    agent.get("/user").has_status(200);
    world
        .outside("prlimit")
        .args([format!("--pid={}", agent.process.pid()), "--nofile=64:64".into()])
        .output()
        .succeeds();
    let script =
        "held = [socket.create_connection(('api.github.com', 443)) for _ in range(100)]\ntime.sleep(0.3)";
    python(&world, &mut agent, script);
    agent.shell("curl -fsS --retry 3 --retry-all-errors https://api.github.com/user").succeeds();
}

#[test]
fn ten_thousand_connections_and_dripped_headers_take_bounded_memory() {
    let world = World::new();
    let mut agent = world.agent(FLAGS);
    let script = "drips = [connect() for _ in range(100)]\nfor drip in drips: drip.sendall(b'GET /user HTTP/1.1\\r\\nX: ')\n\
        address = socket.gethostbyname('api.github.com')\nheld = [socket.create_connection((address, 443)) for _ in range(10000)]\n\
        for drip in drips: drip.sendall(b'x')\nprint(held[-1].recv(1))";
    assert_eq!(python(&world, &mut agent, script), "b''\n");
    eventually("an ordinary call pass", || agent.get("/user").status == 200);
    peaks_below(&agent, 64);
    assert_eq!(world.upstream_calls(), ["GET /user"]);
}

#[test]
fn floods_of_names_and_refusals_take_bounded_memory_and_disk() {
    let world = World::new();
    let mut agent = world.agent(FLAGS);
    agent.get("/user").has_status(200);
    python(&world, &mut agent, "for number in range(20000): socket.gethostbyname(f'{number}.example.com')");
    let before = agent.process.memory("RssAnon");
    agent.shell("curl -s 'https://api.github.com/emojis?n=[1-10000]' >/dev/null").succeeds();
    agent.get("/user").has_status(200);
    assert!(agent.process.memory("RssAnon") < before + 5000);
    agent.finish().complains("10,000");
    assert!(fs::metadata(&world.logs()[0]).unwrap().len() < 2 << 20);
    world.sandbox("receipts verify").arg(&world.logs()[0]).output().succeeds();
    assert_eq!(world.upstream_calls(), ["GET /user"; 2]);
}

#[test]
fn an_endless_body_and_a_compression_bomb_are_cut_short() {
    use std::io::Write;
    let world = World::new();
    let mut agent = world.agent(FLAGS);
    for protocol in ["--http1.1", "--http2"] {
        agent
            .shell(&format!("curl -s {protocol} -X POST -T - https://api.github.com{COMMENTS} </dev/zero"))
            .prints("too-large");
    }
    agent.raw("POST", COMMENTS, &[], Some(&"[".repeat(100_000))).is_refused("malformed");
    world.upstream_saw_nothing();

    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&[b' '; 1 << 20]).unwrap();
    world.script(
        Script::on("/user")
            .json(json!(null))
            .header("content-encoding", "gzip")
            .body(gzip.finish().unwrap().repeat(300)),
    );
    agent.get("/user").is_refused("too-large");
    agent.get("/rate_limit").has_status(200);
    peaks_below(&agent, 200);
}

#[test]
fn large_downloads_and_uploads_are_not_held_in_memory() {
    let world = World::new();
    world.script(Script::on("/repos/acme/app/git/blobs/1").zeros(300 << 20));
    let mut agent =
        world.agent("--repo acme/app --preset release-manager --allow git/get-blob --approval skip");
    agent
        .shell("curl -fsS -o asset https://api.github.com/repos/acme/app/git/blobs/1; truncate -s 100M asset")
        .succeeds();
    agent
        .shell(
            "curl -fsS -X POST -T asset 'https://uploads.github.com/repos/acme/app/releases/1/assets?name=a'",
        )
        .prints("104857600");
    peaks_below(&agent, 64);
}
