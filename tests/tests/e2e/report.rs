//! The HTML report, in a real browser.

use sandbox_receipts::{Decision, Entry, Keys, Log, Opening, Outcome, RunId};
use sandbox_tests::World;
use serde_json::{Value, json};

const HOSTILE: &str = "</script><!--<img src=x onerror=document.title='owned'>\"'&amp;\u{202e}\u{1b}[2J";

/// Writes a log straight from the library, since no agent can make these calls quickly or get this text in.
fn report(world: &World, opening: Opening, record: impl FnOnce(&Log)) {
    let keys = Keys::open(&world.path("keys")).unwrap();
    let log = Log::create(&world.path("run.jsonl"), RunId::generate(), &keys, opening).unwrap();
    record(&log);
    log.close(Some(0)).unwrap();
    world.write("run.jsonl", std::fs::read(world.path("run.jsonl")).unwrap());
    world.write("host.pub", keys.public().to_string());
    world.sandbox("receipts report run.jsonl --key host.pub --output report.html").output().succeeds();
}

/// The value of each expression in turn, in the page.
fn browse(world: &World, expressions: &[&str]) -> Vec<Value> {
    world.write("browse.py", include_str!("browse.py"));
    let page = world.workspace().join("report.html");
    world.outside("python3").arg("browse.py").arg(page).args(expressions).output().succeeds().json_lines()
}

#[test]
fn hostile_text_stays_text() {
    let world = World::new();
    let text = || Some(HOSTILE.to_owned());
    report(
        &world,
        Opening { agent: text(), command: vec![HOSTILE.into()], task: text(), ..Opening::default() },
        |log| {
            let some = Some(HOSTILE);
            let [agent, method, host, path] = [HOSTILE; 4];
            let refused = Entry {
                agent,
                method,
                host,
                path,
                operation: some,
                repository: some,
                reason: some,
                message: some,
                ..Entry::default()
            };
            log.record(&refused).unwrap();
            let write =
                Entry { decision: Decision::Allow, reason: None, rule: some, approval: some, ..refused };
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            for url in [HOSTILE, "javascript:alert(1)", "https://github.com/acme/app/pull/7"] {
                let outcome = Outcome { status: Some(201), url: Some(url.into()), ..Outcome::default() };
                runtime.block_on(log.intent(&write)).unwrap().finish(&outcome).unwrap();
            }
        },
    );
    let seen = browse(
        &world,
        &[
            "document.title",
            "[document.images.length, document.scripts.length, performance.getEntriesByType('resource').length]",
            "Array.from(document.links, (link) => link.href)",
            "document.querySelector('#shown td:nth-child(3)').textContent",
            "document.querySelector('[data-reason]').click(); document.querySelector('#position').textContent",
            "getComputedStyle(document.querySelector('#totals')).display",
        ],
    );
    let shown = HOSTILE.replace('\u{202e}', r"\u{202e}").replace('\u{1b}', r"\u{1b}");
    let link = "https://github.com/acme/app/pull/7";
    assert_eq!(
        json!(seen),
        json!(["Sandbox receipts: Verified", [0, 2, 0], [link], shown, "1 to 1 of 1", "flex"])
    );
    let table = world.sandbox("receipts show run.jsonl --key host.pub").output().succeeds();
    table.never_shows("\u{1b}").never_shows("\u{202e}");
}

#[test]
fn a_hundred_thousand_calls_can_be_filtered() {
    let world = World::new();
    report(&world, Opening::default(), |log| {
        for number in 0..100_000 {
            let (path, decision) = (&format!("/repos/acme/app/issues/{number}"), Decision::Allow);
            let read = Entry {
                agent: "bot",
                method: "GET",
                host: "api.github.com",
                path,
                decision,
                ..Entry::default()
            };
            let refused = Entry { decision: Decision::Refuse, reason: Some("cap"), ..read };
            log.record(if number % 100 == 0 { &refused } else { &read }).unwrap();
        }
    });
    let position = "document.querySelector('#position').textContent";
    let set = |id, value| {
        format!(
            "{{ const it = document.querySelector('#{id}'); it.value = '{value}'; it.dispatchEvent(new Event('input')); }} {position}"
        )
    };
    let next = format!("document.querySelector('#next').click(); {position}");
    let small = "document.querySelectorAll('*').length < 3000";
    let seen =
        browse(&world, &[position, &next, &set("search", "ISSUES/9990"), &set("decision", "refuse"), small]);
    assert_eq!(
        json!(seen),
        json!(["1 to 100 of 100,000", "101 to 200 of 100,000", "1 to 11 of 11", "1 to 1 of 1", true])
    );

    let on_terminal = "import pty; pty.spawn('sandbox receipts verify run.jsonl --key host.pub'.split())";
    let verified = world.outside("python3").args(["-c", on_terminal]).env("TERM", "xterm").output();
    verified.prints("Reading receipts").prints("complete: 100,000 calls");
}

#[test]
fn the_summary_and_the_keys_come_as_json_too() {
    let world = World::new();
    world.run("", "curl -s https://api.github.com/user").succeeds();
    let summary = world.sandbox("receipts report --last --json").output().succeeds().json();
    assert_eq!(
        (&summary["runs"][0]["status"], &summary["refusals"]["no-rule"]["count"]),
        (&"complete".into(), &1.into())
    );
    let key = world.sandbox("keys public").output().stdout;
    assert_eq!(world.sandbox("keys public --json").output().json()["key"], key.trim());
}
