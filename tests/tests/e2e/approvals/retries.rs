//! Clients that give up and send a write again.

use std::thread::sleep;
use std::time::Duration;

use sandbox_tests::Script;

use super::*;

fn post(options: &str) -> String {
    format!(r#"curl -s {options} https://api.github.com{COMMENTS} -d '{{"body":"Hello"}}'"#)
}

#[test]
fn pygithub_asks_once_and_posts_once_when_it_times_out_and_retries() {
    let world = world_with("approval_wait = '5m'\n[approvals]\nnotify = 'echo asked >> \"$HOME/notices\"'");
    let impatient = PYGITHUB.replace("Github(", "Github(timeout=2, ");
    let script = format!("{impatient}print(app.get_issue(42).create_comment('Hello').body)");
    let run = world.inside("").args(["python3", "-c", &script]).spawn();
    let request = only_request(&world);
    let given_up = || world.receipts().iter().filter(|call| call["reason"] == "approval-pending").count();
    eventually("two attempts time out", || given_up() >= 2);
    assert_eq!(only_request(&world)["id"], request["id"]);
    answer(&world, "approve");
    run.finish().succeeds().prints("Hello");
    assert_eq!(sent_comments(&world), ["Hello"]);
    assert_eq!(world.read(world.home().join("notices")), "asked\n");
}

#[test]
fn identical_held_writes_share_one_answer_and_one_reply() {
    for (how, reply, sent) in [("approve", r#""body":"Hello""#, 1), ("deny", "approval-denied", 0)] {
        let world = world_with("approval_wait = '1m'");
        let post = post("-v");
        let script = format!("for n in 1 2 3; do {post} > reply$n 2> trace$n & done; wait");
        let run = world.inside("").args(["sh", "-c", &script]).spawn();
        only_request(&world);
        let has_sent = |number| std::fs::read_to_string(world.workspace().join(format!("trace{number}")));
        eventually("all three", || {
            (1..=3).all(|number| has_sent(number).is_ok_and(|trace| trace.contains("> POST")))
        });
        sleep(Duration::from_secs(1));
        answer(&world, how);
        run.finish().succeeds();
        for file in ["reply1", "reply2", "reply3"] {
            assert!(world.read(file).contains(reply), "{}", world.read(file));
        }
        assert_eq!((world.upstream_writes().len(), waiting(&world).len()), (sent, 0));
    }
}

#[test]
fn a_write_is_sent_only_while_a_client_waits_for_it() {
    for protocol in ["--http1.1", "--http2"] {
        let world = world_with("approval_wait = '1m'");
        let mut agent = world.agent("");
        agent.shell(&post(&format!("{protocol} --max-time 3"))).exits(28);
        answer(&world, "approve");
        sleep(Duration::from_secs(1));
        world.upstream_saw_no_write();
        agent.shell(&post(protocol)).prints("Hello");
        assert_eq!(sent_comments(&world), ["Hello"]);
    }
}

#[test]
fn a_reply_that_was_not_delivered_answers_the_retry() {
    let world = world_with("approval = 'skip'");
    world.script(Script::on(&format!("POST {COMMENTS}")).held().times(1));
    let mut agent = world.agent("");
    agent.shell(&post("--max-time 3")).exits(28);
    eventually("the write arrive", || world.upstream_writes().len() == 1);
    world.release();
    let first = agent.shell(&post("")).json();
    assert_eq!((&first["body"], world.upstream_writes().len()), (&json!("Hello"), 1));

    // That reply has been delivered now, so the same request is a second comment.
    assert_ne!(agent.shell(&post("")).json()["id"], first["id"]);
}

#[test]
fn of_two_runs_that_hold_the_same_write_one_gets_the_approval() {
    let world = world_with("approval_wait = '1m'");
    let mut agents = [world.agent(""), world.agent("")];
    agents.iter_mut().for_each(|agent| agent.begin("POST", COMMENTS, json!({ "body": "Hello" })));
    eventually("both look up the title", || world.upstream_calls().len() == 2);
    sleep(Duration::from_secs(1));
    answer(&world, "approve");
    let mut statuses = agents.map(|mut agent| agent.reply().status);
    statuses.sort_unstable();
    assert_eq!((statuses, waiting(&world).len()), ([201, 403], 0));
    assert_eq!(sent_comments(&world), ["Hello"]);
}
