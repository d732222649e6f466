//! The real git, inside the sandbox.

mod api;
mod downloads;
mod hostile;
mod large;
mod lfs;
mod lookups;
mod protected;
mod secrets;
mod transport;

use sandbox_tests::{Agent, Outcome, TOKEN, World};

const CODER: &str = "--repo acme/app --preset coding-agent --branch agent/* --approval skip";
const URL: &str = "https://github.com/acme/app";
const WORKFLOW: &str = ".github/workflows/ci.yml";

/// `put FILE TEXT` commits one file.
const PUT: &str =
    r#"put() { mkdir -p "$(dirname "$1")"; echo "$2" > "$1"; git add -A; git commit -qm "Write $1"; }"#;

/// An agent with a clone of `acme/app`, on a new branch `agent/x`.
struct Checkout {
    agent: Agent,
    world: World,
}

impl Checkout {
    fn new(flags: &str) -> Self {
        Self::of(World::new(), flags)
    }

    fn of(world: World, flags: &str) -> Self {
        let mut agent = world.agent(flags);
        agent.shell(&format!("git clone -q {URL} app && git -C app switch -qc agent/x")).succeeds();
        Self { agent, world }
    }

    /// Runs a script in the clone.
    #[track_caller]
    fn run(&mut self, script: &str) -> Outcome {
        self.agent.shell(&format!("set -e; {PUT}; cd app\n{script}"))
    }

    /// Runs a script that ends in a push, which must be refused and must not reach GitHub.
    #[track_caller]
    fn is_refused(&mut self, reason: &str, script: &str) -> Outcome {
        self.world.forget_requests();
        let outcome =
            self.run(script).fails().complains("! [remote rejected]").complains(&format!("({reason})"));
        let mut pushes = self.world.upstream_requests();
        pushes.retain(|seen| {
            seen.path.ends_with("git-receive-pack") && seen.method == "POST" && seen.body != "0000"
        });
        assert!(pushes.is_empty(), "a push reached GitHub: {pushes:#?}");
        outcome
    }
}

/// Runs a script as a colleague: outside the sandbox, with the real token, in a clone that is up to date.
#[track_caller]
fn colleague(world: &World, script: &str) -> String {
    let clone = format!("git clone -q https://x-access-token:{TOKEN}@github.com/acme/app .");
    let script = format!("{PUT}; cd \"$(mktemp -d -p ~)\"; {clone}\n{script}");
    world.shell(&script).succeeds().stdout.trim().to_owned()
}

/// Something shaped like a GitHub token. Each `letter` gives another.
fn key(letter: char) -> String {
    format!("ghp_{letter}{}", "q7Rk2Zp".repeat(5))
}
