//! What `init NAME` writes, and what a profile brings into the agent's home.

use sandbox_tests::{Agent, Script, World};
use serde_json::json;

use super::KEY;

fn start(world: &World, flags: &str) -> Agent {
    Agent::start(world.inside(flags).env("ANTHROPIC_API_KEY", KEY))
}

#[test]
fn skills_settings_and_servers_come_along_without_their_secrets() {
    let world = World::new();
    let server = json!({ "command": "serve", "env": { "SERVICE_TOKEN": "hunter2", "LEVEL": "debug" } });
    let account = json!({ "mcpServers": { "docs": server }, "oauthAccount": { "email": "hunter2" } });
    world.write("../.claude.json", format!("\u{feff}{account}"));
    let settings =
        r#"{ "model": "opus", /* mine */ "sandbox": { "enabled": true }, "apiKeyHelper": "echo hunter2" }"#;
    world.write("../.claude/settings.json", settings);
    world.write("../.claude/.credentials.json", "hunter2");
    world.write("../dotfiles/review/SKILL.md", format!("Review it, with {KEY}."));
    world.write("../dotfiles/review/.env", "SERVICE_TOKEN=hunter2\n");
    world.shell("mkdir ~/.claude/skills; ln -s ~/dotfiles/review ~/.claude/skills").succeeds();
    world.sandbox("init claude --repo acme/app").output().succeeds().prints("export ANTHROPIC_API_KEY");
    world.run("", "true").exits(125).complains("ANTHROPIC_API_KEY");

    for flags in ["--fresh-home", ""] {
        let mut agent = start(&world, flags);
        agent.shell(&format!("! grep -r -e hunter2 -e {KEY} ~")).succeeds();
        agent.shell("cat ~/.claude/skills/review/SKILL.md").prints("Review it, with [redacted].");
        let kept = json!({ "docs": { "command": "serve", "env": { "LEVEL": "debug" } } });
        assert_eq!(agent.shell("cat ~/.claude.json").json()["mcpServers"], kept);
        let inside = agent.shell("cat ~/.claude/settings.json").json();
        assert_eq!([&inside["model"], &inside["sandbox"]["enabled"]], [&json!("opus"), &json!(false)]);
        agent
            .shell(r#"echo '{ "own": 1 }' > ~/.claude/settings.json; mkdir ~/.claude/skills/own"#)
            .succeeds();
        agent.finish().succeeds();
    }
    let inside = start(&world, "").shell("cat ~/.claude/settings.json").json();
    assert_eq!([&inside["model"], &inside["own"]], [&json!("opus"), &json!(1)]);
    assert_eq!(world.read("../.claude/settings.json"), settings);
}

#[test]
fn nothing_is_written_into_the_users_own_files() {
    let world = World::new();
    let (own, other) =
        (world.write("../.claude/settings.json", "{}"), world.write("../other.json", r#"{"a":"mine"}"#));
    world.sandbox("init claude --repo acme/app").output().succeeds();
    let mut agent = start(&world, "--write ../.claude");
    agent.shell(&format!("ln -sf {} ~/.claude.json", other.display())).succeeds();
    agent.finish();
    start(&world, "").shell("cat ~/.claude.json").succeeds().never_shows("mine");
    assert_eq!([world.read(own), world.read(other)], ["{}", r#"{"a":"mine"}"#]);
}

#[test]
fn each_profile_has_its_own_key_and_is_chosen_by_its_command() {
    let world = World::new();
    world.policy("[agents.older]");
    world.shell("git init -q; git remote add origin https://github.com/acme/app").succeeds();
    world.sandbox("init Claude").env("CLAUDE_CODE_OAUTH_TOKEN", KEY).output().prints("sandbox run -- claude");
    world.sandbox("init codex").env("CODEX_API_KEY", KEY).output().prints("sandbox run -- codex");
    world.sandbox("init codex").output().succeeds().prints("already");
    world.sandbox("init codex --agent app-claude").output().fails().complains("not for Codex");
    world.sandbox("init clod").output().fails().complains("claude");
    world.sandbox("policy check").output().succeeds().prints("0 warnings");

    world.write("codex", "#!/bin/sh\nenv");
    world.shell("chmod +x codex").succeeds();
    let keys = |flags| world.inside(flags).env("CLAUDE_CODE_OAUTH_TOKEN", KEY).env("CODEX_API_KEY", KEY);
    let codex = keys("").arg("./codex").output().complains("agent app-codex").never_shows(KEY);
    codex.prints("OPENAI_API_KEY=sbx_").never_shows("CLAUDE_CODE_OAUTH_TOKEN=");
    keys("--agent app-claude").arg("env").output().prints("CLAUDE_CODE_OAUTH_TOKEN=sbx_");
    keys("--agent older").arg("env").output().succeeds().never_shows("API_KEY=").never_shows("OAUTH_TOKEN=");
}

#[test]
fn copilots_token_reaches_its_model_and_not_its_ways_to_github() {
    let world = World::new();
    world.add_host("api.githubcopilot.com");
    world.script(Script::on("/chat/completions").body("ok"));
    world.sandbox("init copilot --repo acme/app").output().succeeds();
    let mut agent = world.agent("");
    let mut post = |path: &str| {
        let header = "authorization: Bearer $COPILOT_GITHUB_TOKEN";
        agent.shell(&format!(
            "curl -si --path-as-is -d{{}} -H \"{header}\" 'https://api.githubcopilot.com{path}'"
        ))
    };
    for path in ["/mcp", "/agents/swe/v1/jobs/acme/app", "/models/../mcp"] {
        post(path).prints("x-sandbox-refusal: host");
    }
    world.upstream_saw_nothing();
    post("/chat/completions").prints("ok").never_shows(sandbox_tests::TOKEN);
    assert!(world.upstream_requests()[0].has_token());
}
