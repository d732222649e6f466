//! The world keeps its own promises, so that other tests can lean on them.

use std::path::Path;

use sandbox_tests::{Agent, Script, TOKEN, World, eventually};
use serde_json::json;

#[test]
fn a_world_has_only_loopback_and_its_own_user() {
    for world in World::each() {
        let outcome = world.shell("id -u; ip -oneline link | cut -d: -f2; sandbox --version >&2").succeeds();
        assert_eq!(outcome.stdout, format!("{}\n lo\n", world.setup.user.ids().0));
    }
}

#[test]
fn the_standin_checks_the_token_pages_and_logs() {
    let world = World::new();
    let list = "import github, os\n\
        app = github.Github(auth=github.Auth.Token(os.environ['TOKEN'])).get_repo('acme/app')\n\
        print(len(list(app.get_issues())))";
    let python = |token| world.outside("python3").args(["-c", list]).env("TOKEN", token).output();
    python(TOKEN).succeeds().prints("75");
    assert_eq!(world.upstream_calls()[2], "GET /repositories/1001/issues?page=2");
    python("ghp_wrong").fails().complains("Bad credentials");
}

#[test]
fn scripts_answer_under_any_name_and_protocol() {
    let world = World::new();
    world.add_host("cdn.example.com");
    world.script(Script::on("GET /big").host("cdn.example.com").zeros(3_000_000));
    world.script(Script::on("/torn").body("0123456789").reset_in_body());
    world.script(Script::on("/gone").reset());
    for protocol in ["--http1.1", "--http2"] {
        let curl = |path| world.shell(&format!("curl -sS {protocol} https://cdn.example.com{path}"));
        assert_eq!(curl("/big").succeeds().stdout.len(), 3_000_000);
        assert_eq!(curl("/echo").succeeds().json()["path"], "/echo");
        assert_eq!(curl("/torn").fails().stdout, "01234");
        assert_eq!(curl("/gone").fails().stdout, "");
    }
    world.distrust("cdn.example.com");
    world.shell("curl -sS https://cdn.example.com").exits(60);
}

#[test]
fn held_replies_and_events_wait_for_the_test() {
    let world = World::new();
    world.script(Script::on("/events").events(&["one\n", "two\n"]));
    let mut curl = world.outside("curl").args(["-sN", "https://api.github.com/events"]).spawn();
    assert_eq!(curl.line(), "one");
    world.release();
    assert_eq!(curl.line(), "two");

    world.script(Script::on("POST /repos/*").held());
    let mut agent = Agent::start(world.outside("env").env("GITHUB_TOKEN", TOKEN));
    agent.begin("POST", "/repos/acme/app/issues/1/comments", json!({ "body": "Hello" }));
    eventually("the write arrive", || world.upstream_writes().len() == 1);
    world.release();
    agent.reply().has_status(201).says("Hello");
}

#[test]
fn a_terminal_ends_with_its_world() {
    let world = World::new();
    let terminal = world.terminal();
    terminal.enter("echo $((6 * 7))");
    terminal.wait_for("42");
    let shell = format!("/proc/{}/cwd", terminal.tmux(&["display-message", "-p", "#{pane_pid}"]).trim());
    let home = world.home();
    drop(world);
    eventually("the shell end", || Path::new(&shell).read_link().is_err());
    assert!(!home.exists());
}
