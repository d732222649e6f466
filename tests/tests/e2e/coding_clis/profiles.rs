//! What `init NAME` writes, and what a profile brings into the agent's home.

use sandbox_tests::{Agent, Script, World};
use serde_json::{Map, json};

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

#[test]
fn a_setting_that_the_user_removes_goes_and_what_the_agent_added_stays() {
    let world = World::new();
    let set = |servers: &[&str], settings: &str| {
        let servers: Map<_, _> = servers.iter().map(|it| ((*it).into(), json!({ "command": it }))).collect();
        world.write("../.claude.json", json!({ "mcpServers": servers }).to_string());
        world.write("../.claude/settings.json", settings);
    };
    set(&["kept", "gone"], r#"{ "model": "opus", "permissions": { "deny": ["kept", "gone"] } }"#);
    world.sandbox("init claude --repo acme/app").output().succeeds();
    let mut agent = start(&world, "");
    let add = r#"sed -i 's/"mcpServers": {/&"own": {},/; s/"deny": \[/&"own",/' ~/.claude.json ~/.claude/settings.json"#;
    agent.shell(add).succeeds();
    agent.finish().succeeds();

    // A file that is broken for the moment takes none of its rules away.
    for settings in [r#"{ "permissions": { "deny": ["kept"] } }"#, r#"{ "permissions": "#] {
        set(&["kept"], settings);
        let mut agent = start(&world, "");
        let servers = json!({ "kept": { "command": "kept" }, "own": {} });
        assert_eq!(agent.shell("cat ~/.claude.json").json()["mcpServers"], servers);
        let inside = agent.shell("cat ~/.claude/settings.json").json();
        assert_eq!(
            [&inside["permissions"]["deny"], &inside["model"]],
            [&json!(["kept", "own"]), &json!(null)]
        );
        agent.finish().succeeds();
    }
}

#[test]
fn each_project_gets_one_agent_and_never_anothers() {
    let world = World::new();
    for name in ["claude", "codex"] {
        world.write(name, "#!/bin/sh\n");
    }
    world
        .shell("chmod +x claude codex; git init -q; git remote add origin https://github.com/acme/app")
        .succeeds();
    let origin =
        |name: &str| world.shell(&format!("git remote set-url origin git@github.com:{name}")).succeeds();
    let init = || world.sandbox("init claude").output().succeeds().prints("sandbox run -- claude");
    let run = |command: &str| world.inside("").env("ANTHROPIC_API_KEY", KEY).arg(command).output();
    init();
    run("./codex").exits(125).complains("`sandbox init codex`");

    origin("Acme/App");
    init().prints("app-claude already");
    run("./claude").succeeds().complains("agent app-claude");

    origin("rival/app");
    run("./claude").exits(125).complains("`sandbox init claude`");
    init().prints("Added the agent rival-app-claude");
    init().prints("rival-app-claude already");
    run("./claude").succeeds().complains("agent rival-app-claude");

    origin("fork/app");
    world.shell("git remote add upstream https://github.com/acme/app").succeeds();
    run("./claude").succeeds().complains("agent app-claude");
    world.sandbox("init claude --repo 'acme/*'").output().succeeds().prints("the agent all-claude");
}

#[test]
fn init_again_changes_the_key_that_it_wrote_and_nothing_of_the_users() {
    let world = World::new();
    let policy = "../.config/sandbox/policy.toml";
    let mine = "\u{feff}# Mine\r\n[agents.older]\r\n";
    world.write(policy, mine);
    let init = |flags: &str| world.sandbox(&format!("init claude --repo acme/app {flags}"));
    init("").output().succeeds().prints("run `sandbox init claude --sign-in`");
    init("").env("CLAUDE_CODE_OAUTH_TOKEN", KEY).output().succeeds().prints("uses CLAUDE_CODE_OAUTH_TOKEN");
    let with_token = world.read(policy);
    assert!(!with_token.contains("ANTHROPIC_API_KEY"), "{with_token}");
    init("").output().succeeds().prints("already");

    let edited = format!("{with_token}from = {{ env = 'MINE' }}\r\n");
    world.write(policy, &edited);
    init("--sign-in").output().exits(1).complains("[agents.app-claude.credentials.subscription]");
    assert_eq!(world.read(policy), edited);

    world.write(policy, &with_token);
    init("--sign-in").output().succeeds().prints("claude auth login");
    init("--sign-in").output().succeeds().prints("already");
    let text = world.read(policy);
    assert!(text.starts_with(mine) && text.contains("sign_in") && !text.contains("OAUTH_TOKEN"), "{text}");
    assert!(!text.replace("\r\n", "").contains('\n'), "{text:?}");
}

#[test]
fn a_worktree_is_trusted_under_the_name_that_the_agent_finds() {
    let world = World::new();
    world.shell("git init -q; git commit -q --allow-empty -m First").succeeds();
    world.sandbox("init claude --repo acme/app").output().succeeds();
    let mut agent = start(&world, "--worktree one");
    let folder = agent.shell("pwd -P").stdout;
    assert_eq!(
        agent.shell("cat ~/.claude.json").json()["projects"][folder.trim()]["hasTrustDialogAccepted"],
        true
    );
}

#[test]
fn comments_and_unreadable_settings_in_the_agents_home_are_not_lost() {
    let world = World::new();
    world.sandbox("init claude --repo acme/app").output().succeeds();
    let mut agent = start(&world, "");
    agent
        .shell(r"printf '// Mine\n{}' > ~/.claude/settings.json; printf 'caf\351' > ~/.claude.json")
        .succeeds();
    agent.finish().succeeds();
    let mut agent = start(&world, "");
    agent.shell("cat ~/.claude/settings.json.before-1").prints("// Mine");
    agent.shell(r"printf 'caf\351' | cmp - ~/.claude.json").succeeds();
    agent.finish().succeeds().complains("has them").complains("no plain text file");
}
