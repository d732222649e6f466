//! Each real coding agent, at a terminal and against a scripted model, from `init` to a round of review.

mod profiles;
mod sign_in;

use sandbox_tests::{Process, Script, Terminal, World};
use serde_json::{Value, json};

const KEY: &str = "real-model-key-0123456789";

struct Cli {
    name: &'static str,
    key_variable: &'static str,
    host: &'static str,
    instructions: &'static str,
    /// On the screen once it takes a task.
    ready: &'static str,
}

#[test]
fn claude_code() {
    from_init_to_review(&Cli {
        name: "claude",
        key_variable: "ANTHROPIC_API_KEY",
        host: "api.anthropic.com",
        instructions: ".claude/CLAUDE.md",
        ready: "bypass permissions on",
    });
}

#[test]
fn codex() {
    from_init_to_review(&Cli {
        name: "codex",
        key_variable: "OPENAI_API_KEY",
        host: "api.openai.com",
        instructions: ".codex/AGENTS.md",
        ready: "default · ",
    });
}

#[test]
fn gemini_cli() {
    from_init_to_review(&Cli {
        name: "gemini",
        key_variable: "GEMINI_API_KEY",
        host: "generativelanguage.googleapis.com",
        instructions: ".gemini/GEMINI.md",
        ready: "Type your message",
    });
}

#[test]
fn copilot_cli() {
    from_init_to_review(&Cli {
        name: "copilot",
        key_variable: "COPILOT_GITHUB_TOKEN",
        host: "api.individual.githubcopilot.com",
        instructions: ".copilot/copilot-instructions.md",
        ready: "/ commands",
    });
}

#[test]
fn opencode() {
    from_init_to_review(&Cli {
        name: "opencode",
        key_variable: "ANTHROPIC_API_KEY",
        host: "api.anthropic.com",
        instructions: ".config/opencode/AGENTS.md",
        ready: "Ask anything",
    });
}

fn from_init_to_review(cli: &Cli) {
    let Cli { name, key_variable, .. } = cli;
    let world = World::new();
    let model = start_model(&world, cli.host);
    let user = json!({ "login": "octocat", "endpoints": { "api": format!("https://{}", cli.host) } });
    world.script(Script::on("/copilot_internal/user").json(user));
    world.write(world.home().join(cli.instructions), "Always answer in rhyme.");
    let clone = "git clone -q https://x:$GITHUB_TOKEN@github.com/acme/app .; \
                 git remote set-url origin git@github.com:acme/app.git";
    world.outside("sh").args(["-ec", clone]).env("GITHUB_TOKEN", sandbox_tests::TOKEN).output().succeeds();
    let commit = "echo $0 >> fix.txt; git add fix.txt; git commit -qm Fix; git push -qu origin HEAD";
    world.write("step-open", format!("git switch -qc agent/fix; {commit}; gh pr create -t 'A fix' -b Done"));
    let answer = "gh pr view --comments | grep -q Shorter && gh pr comment -b Shortened";
    world.write("step-review", format!("{commit}; {answer}"));

    let terminal = world.terminal();
    let clients = world.add_tools("clients");
    terminal
        .enter(&format!("export {key_variable}={KEY} PATH={}/node_modules/.bin:$PATH", clients.display()));
    terminal.enter(&format!("sandbox init {name}"));
    terminal.wait_for(&format!("  sandbox run -- {name}"));

    launch(&terminal, cli, "open", "pulls/create");
    let pull = world.github("GET", "/repos/acme/app/pulls?head=acme:agent/fix", Value::Null)[0].take();
    assert_eq!(pull["title"], "A fix");
    let comments = format!("/repos/acme/app/issues/{}/comments", pull["number"]);
    world.github("POST", &comments, json!({ "body": "Shorter, please" }));
    launch(&terminal, cli, "review", "issues/create-comment");
    assert_eq!(world.github("GET", &comments, Value::Null)[1]["body"], "Shortened");

    model.signal(nix::sys::signal::Signal::SIGTERM);
    let requests = model.finish().json_lines();
    let turns: Vec<_> = requests.iter().filter(|it| it["body"].to_string().contains("sh step-")).collect();
    assert!(!turns.is_empty() && turns.iter().all(|it| it["headers"].to_string().contains(KEY)));
    for told in ["Always answer in rhyme.", "Branches that you may write: agent/*"] {
        assert!(turns.iter().any(|it| it["body"].to_string().contains(told)), "{told}");
    }
    assert!(requests.iter().all(|it| !it["body"].to_string().contains(KEY)));
    let paths: Vec<_> = requests.iter().map(|it| it["request"].to_string()).collect();
    assert!(
        !paths.iter().any(|path| ["/mcp", "/agents/", "event_logging"].iter().any(|it| path.contains(it))),
        "{paths:?}"
    );
    assert!(world.receipts().iter().all(|call| call["kind"] != "tunnel" || call["decision"] == "refuse"));
}

/// One session, in which nothing is asked but the task and two approvals.
fn launch(terminal: &Terminal<'_>, cli: &Cli, step: &str, second_write: &str) {
    terminal.enter(&format!("clear; sandbox run -- {}", cli.name));
    terminal.wait_for(cli.ready);
    let task = format!("run step-{step}");
    terminal.tmux(&["send-keys", "-l", &task]);
    terminal.wait_for(&task);
    // Enter that comes too soon after the text is taken for part of a paste.
    terminal.press_until(&["Enter"], |screen| screen.contains("asks for git/push"));
    for operation in ["git/push", second_write] {
        let question = format!("asks for {operation}");
        terminal.wait_for(&question);
        terminal.press_until(&["y"], |screen| !screen.contains(&question));
    }
    terminal.wait_for(&format!("Finished {step}"));
    terminal.press_until(&["C-c", "C-c"], |screen| screen.contains("sandbox: receipts:"));
    let screen = terminal.screen();
    assert!(screen.contains(" 0 refused"), "{screen}");
}

fn start_model(world: &World, host: &str) -> Process {
    world.add_host_at(host, [127, 0, 0, 4]);
    world.certificate(host);
    let server = world.as_root("python3").args(["-c", include_str!("model.py"), "127.0.0.4"]);
    let model = server.arg(world.path("certificates")).spawn();
    model.wait_for("ready");
    model
}
