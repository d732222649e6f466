//! The console, in a real browser.

mod access;
mod runs;
mod slips;
mod team;
mod waiting;

use sandbox_tests::{Agent, Process, World, eventually};
use serde_json::{Value, json};

const COMMENTS: &str = "/repos/acme/app/issues/42/comments";
const ADDRESS: &str = "http://127.0.0.1:8378";
const POLICY: &str =
    "[agents.bot]\nrepos = ['acme/*']\npresets = ['maintainer', 'coding-agent']\nbranches = ['agent/*']";
const HOSTILE: &str =
    "</div><img src=//evil.test/x onerror=alert(1)><a href=//evil.test>[x](//evil.test)\u{202e}\u{200b}";

/// A world with a browser's driver, whose default policy has one maintainer of `acme/*`, and then `more`.
fn world_with(more: &str) -> World {
    let world = World::new();
    world.policy(&format!("{POLICY}\n{more}"));
    world.add_node_modules();
    world
}

/// Starts a console, and gives the link that it prints.
fn start_console(world: &World, flags: &str) -> (Process, String) {
    let mut console = world.sandbox(&format!("console {flags}")).spawn();
    let link = console.line();
    (console, link)
}

/// Starts a console, and a browser in which the operator has signed in.
fn open_console(world: &World) -> (Process, Browser) {
    let ((console, link), mut browser) = (start_console(world, ""), Browser::start(world));
    browser.run(&format!("await page.goto('{link}'); await sees('#person', 'tester')"));
    (console, browser)
}

fn begin_comment(agent: &mut Agent, text: &str) {
    agent.begin("POST", COMMENTS, json!({ "body": text }));
}

/// What the receipts say of who let each sent write through.
fn approvers(world: &World) -> Vec<String> {
    let sent = world.receipts().into_iter().filter(|receipt| receipt["decision"] == "allow");
    sent.filter_map(|receipt| Some(receipt["approval"].as_str()?.to_owned())).collect()
}

/// Runs scripts with Playwright's `page`, and with `sees(selector, text)`, which waits.
struct Browser(Process);

impl Browser {
    fn start(world: &World) -> Self {
        Self(world.outside("node").arg(world.write("browser.mjs", include_str!("browser.mjs"))).spawn())
    }

    #[track_caller]
    fn run(&mut self, script: &str) -> Value {
        self.run_as("operator", script)
    }

    /// Each person has a profile of their own.
    #[track_caller]
    fn run_as(&mut self, person: &str, script: &str) -> Value {
        self.0.send(&json!([person, script]).to_string());
        let mut answer: Value = self.0.line().parse().unwrap();
        assert!(answer["faults"] == json!([]), "{script}\n{answer:#}");
        answer["value"].take()
    }

    /// Posts to the console as the page's own script would, and gives the status.
    #[track_caller]
    fn post_as(&mut self, person: &str, path: &str, body: &Value) -> Value {
        let post = format!(
            "import('/api.js').then((api) => api.call('{path}', {body})).then(() => 200, (it) => it.status)"
        );
        self.run_as(person, &format!("return page.evaluate({})", json!(post)))
    }

    /// The request that the page shows, as the console sends it.
    #[track_caller]
    fn request_of(&mut self, person: &str) -> Value {
        let get = "import('/api.js').then((api) => api.call('requests/' + location.hash.split('/')[1]))";
        self.run_as(person, &format!("await sees('#approve'); return page.evaluate({})", json!(get)))
    }
}
