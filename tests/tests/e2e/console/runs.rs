//! Live runs, and past ones.

use nix::sys::signal::Signal;
use sandbox_receipts::{Keys, Log, Opening, RunId};

use super::*;

#[test]
fn a_live_run_shows_its_calls_and_fixes_and_can_be_suspended() {
    let world = world_with("");
    let (_console, mut browser) = open_console(&world);
    browser.run("await page.click('nav >> text=Running'); await sees('#running', 'No agent is running')");
    let mut agent = world.agent("");
    agent.get("/repos/acme/app").has_status(200);
    browser.run("await sees('.card h2', 'bot'); await sees('.calls li', 'GET /repos/acme/app')");
    agent.get("/repos/rival/vault").is_refused("repository");
    browser.run("await sees('.refusals .fix', 'rival/vault')");

    browser.run("await page.click('button >> text=Suspend'); await sees('#agents .tag', 'suspended')");
    world.forget_requests();
    agent.get("/repos/acme/app").is_refused("suspended");
    world.upstream_saw_nothing();
    browser.run("await page.click('button >> text=Resume'); await sees('button', 'Suspend')");
    agent.get("/repos/acme/app").has_status(200);

    agent.process.signal(Signal::SIGKILL);
    browser.run("await sees('#running', 'No agent is running'); await page.click('nav >> text=History'); await sees('#past .unfinished')");
}

#[test]
fn history_has_each_runs_verdict_and_report_and_can_be_searched() {
    let world = world_with("approval = 'skip'");
    world.run("", &format!(r#"curl -s https://api.github.com{COMMENTS} -d '{{"body":"Hi"}}'"#)).succeeds();
    world.run("", "exit 3").exits(3);
    let (_console, mut browser) = open_console(&world);
    browser.run("await page.click('nav >> text=History'); await sees('#position', '1 to 2 of 2'); await sees('#past li:first-child', 'exit 3')");
    let report = browser.run(
        "await page.fill('#search', 'Create-Comment acme/app'); await sees('#position', '1 to 1 of 1'); await sees('#past .complete');
         const [report] = await Promise.all([page.context().waitForEvent('page'), page.click('#past a')]);
         await report.locator('#shown tr').first().waitFor();
         return [await report.title(), await report.evaluate(() => window.origin), report.url()]",
    );
    assert_eq!([&report[0], &report[1]], ["Sandbox receipts: Verified", "null"]);
    let status = |url: &str| format!("return (await page.goto('{url}')).status()");
    let address = report[2].as_str().unwrap();
    assert_eq!(browser.run_as("stranger", &status(address)), 401);

    let log = &world.logs()[0];
    world.write(log, world.read(log).replace("issues/42", "issues/43"));
    browser.run("await page.fill('#search', 'altered'); await sees('#past .altered')");
    assert_eq!(browser.run(&status(address.split('?').next().unwrap())), 401);
}

#[test]
fn ten_thousand_past_runs_come_a_page_at_a_time_and_then_the_console_idles() {
    let world = world_with("");
    let (keys, folder) = (Keys::open(&world.path("keys")).unwrap(), world.path("logs"));
    let run = |name: &str| {
        let (path, opening) = (
            folder.join(format!("{name}.jsonl")),
            Opening { command: vec![name.into()], ..Opening::default() },
        );
        Log::create(&path, RunId::generate(), &keys, opening).unwrap().close(Some(0)).unwrap();
        std::fs::read(path).unwrap()
    };
    world.write("logs/needle.jsonl", run("needle"));
    let hay = run("hay");
    (1..10_000).for_each(|number| drop(world.write(format!("logs/{number}.jsonl"), &hay)));
    world.write("host.pub", keys.public().to_string());

    let ((console, link), mut browser) =
        (start_console(&world, "--receipts logs --key host.pub"), Browser::start(&world));
    let shown = browser.run(&format!(
        "await page.goto('{link}'); await page.click('nav >> text=History'); await sees('#position', /of 10,000$/);
         await page.click('#next'); await sees('#position', '51 to 100'); const rows = await page.locator('#past .complete').count();
         await page.fill('#search', 'needle'); await sees('#position', '1 to 1 of 1'); return rows"
    ));
    assert_eq!(shown, 50);

    let wake_ups = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", console.pid())).unwrap().flatten();
        let statuses =
            threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok());
        let count = |status: String| {
            status.split("\nvoluntary_ctxt_switches:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()
        };
        statuses.filter_map(count).sum()
    };
    eventually("two seconds without a wake-up", || {
        let before = wake_ups();
        std::thread::sleep(std::time::Duration::from_secs(2));
        wake_ups() == before
    });
}

#[test]
fn a_gateway_on_valkey_is_answered_and_its_agent_suspended_in_the_persons_name() {
    let world = world_with("[state]\nurl = 'redis://localhost:6379'");
    let valkey =
        world.outside("valkey-server").args(["--appendonly", "yes", "--appendfsync", "always"]).spawn();
    valkey.wait_for("Ready to accept");
    let gateway = world.sandbox("serve --listen 8700").spawn();
    gateway.wait_for("listening on");
    let header =
        format!("Authorization: Bearer {}", world.sandbox("agents issue bot").output().stdout.trim());
    let url = format!("http://localhost:8700{COMMENTS}");
    let post = || world.outside("curl").args(["-si", "-H", &header, "-d", r#"{"body":"Hi"}"#, &url]).spawn();

    let (_console, mut browser) = open_console(&world);
    let client = post();
    browser.run("await sees('.quoted', 'Hi'); await page.click('#approve')");
    client.finish().prints("201 Created");
    browser.run("await page.click('nav >> text=Running'); await page.click('text=Suspend'); await sees('.tag', 'suspended')");
    post().finish().prints("x-sandbox-refusal: suspended");
    assert_eq!(world.upstream_writes().len(), 1);
    let logs = world.sandbox("receipts list --json").output().json_lines();
    assert!(
        logs.iter().any(|log| log["act"] == json!({ "verb": "suspend", "agent": "bot", "by": "tester" }))
    );

    drop(valkey);
    browser.run("await sees('#trouble', 'Trying again')");
}
