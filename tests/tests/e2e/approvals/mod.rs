//! Writes that wait for a person or a model, and dry runs and deferred writes.

mod apply;
mod auto;
mod choices;
mod dry_run;
mod modes;
mod pushes;
mod queue;
mod records;
mod retries;
mod terminal;

use sandbox_tests::{Agent, Outcome, Process, Program, Reply, World, eventually};
use serde_json::{Value, json};

const COMMENTS: &str = "/repos/acme/app/issues/42/comments";
const GATEWAY: &str = "127.0.0.1:8700";

/// Clones `acme/app` and commits a file on the branch `agent/fix`.
const COMMIT: &str = "git clone -q https://github.com/acme/app; cd app; git switch -qc agent/fix
    echo fixed > fix.txt; git add .; git commit -qm 'Fix the crash'";

/// Binds `app` to `acme/app` through the real PyGithub.
const PYGITHUB: &str = "import github, os\n\
    app = github.Github(auth=github.Auth.Token(os.environ['GITHUB_TOKEN'])).get_repo('acme/app')\n";

/// A world whose default policy has one maintainer of `acme/*`, and then `more`.
fn world_with(more: &str) -> World {
    let world = World::new();
    set_policy(&world, more);
    world
}

fn set_policy(world: &World, more: &str) {
    let agent =
        "[agents.bot]\nrepos = ['acme/*']\npresets = ['maintainer', 'coding-agent']\nbranches = ['agent/*']";
    world.policy(&format!("{agent}\n{more}"));
}

fn comment(agent: &mut Agent, text: &str) -> Reply {
    agent.call("POST", COMMENTS, json!({ "body": text }))
}

fn start_gateway(serve: Program) -> Process {
    let gateway = serve.args(["--listen", GATEWAY]).spawn();
    gateway.wait_for(GATEWAY);
    gateway
}

/// Prints the reply with its head.
fn comment_at_gateway(world: &World, agent: &str, text: &str) -> Outcome {
    let credential = world.sandbox("agents issue").arg(agent).output().succeeds().stdout;
    let authorization = format!("Authorization: Bearer {}", credential.trim());
    let (url, body) = (format!("http://{GATEWAY}{COMMENTS}"), json!({ "body": text }).to_string());
    world.outside("curl").args(["-si", "-H", &authorization, "-d", &body, &url]).output()
}

fn waiting(world: &World) -> Vec<Value> {
    world.sandbox("approvals list --json").output().succeeds().json_lines()
}

/// Waits until there is exactly one request.
fn only_request(world: &World) -> Value {
    let mut requests = Vec::new();
    eventually("one request", || {
        requests = waiting(world);
        requests.len() == 1
    });
    requests.remove(0)
}

/// Answers the only request with a subcommand of `approvals`.
fn answer(world: &World, how: &str) {
    let request = only_request(world);
    world.sandbox(&format!("approvals {how}")).arg(request["id"].as_str().unwrap()).output().succeeds();
}

fn sent_comments(world: &World) -> Vec<String> {
    world.upstream_writes().iter().map(|write| write.json()["body"].as_str().unwrap().to_owned()).collect()
}

/// What the receipts say of who let each sent write through.
fn approvers(world: &World) -> Vec<String> {
    let sent = world.receipts().into_iter().filter(|receipt| receipt["decision"] == "allow");
    sent.filter_map(|receipt| Some(receipt["approval"].as_str()?.to_owned())).collect()
}
