//! Signing in from inside, with the real agents. The tokens stay outside.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sandbox_tests::{Agent, Script, World};
use serde_json::json;

fn start(world: &World) -> Agent {
    let path = format!(
        "{}/node_modules/.bin:{}",
        world.path("clients").display(),
        world.shell("echo $PATH").stdout.trim()
    );
    Agent::start(world.inside("").env("PATH", path))
}

fn issue(world: &World, path: &str, number: u8) {
    let claims =
        json!({ "email": "me@example.com", "https://api.openai.com/auth": { "chatgpt_account_id": "mine" } });
    world.script(Script::on(path).json(json!({
        "access_token": format!("real-access-{number}"),
        "refresh_token": format!("real-refresh-{number}"),
        "id_token": format!("e30.{}.real-signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())),
        "token_type": "Bearer",
        "expires_in": 3600,
        "scope": "user:inference user:profile",
    })));
}

fn credential_for(world: &World, path: &str) -> Option<String> {
    world.upstream_requests().into_iter().rfind(|seen| seen.path.starts_with(path))?.credential
}

#[test]
fn codex_signs_in_and_refreshes_and_cannot_change_its_account() {
    let world = World::new();
    world.add_tools("clients");
    world.add_host("auth.openai.com chatgpt.com");
    let code = json!({ "device_auth_id": "device", "user_code": "ABCD", "interval": "1" });
    world.script(Script::on("/api/accounts/deviceauth/usercode").json(code));
    let grant = json!({ "authorization_code": "code", "code_challenge": "a", "code_verifier": "b" });
    world.script(Script::on("/api/accounts/deviceauth/token").json(grant));
    world.script(Script::on("/backend-api/*").status(400).body("{}"));
    let account = json!({
        "id": "mine",
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    });
    world.script(Script::on("/backend-api/wham/accounts/check").json(json!({ "accounts": [account] })));
    issue(&world, "/oauth/token", 1);
    world
        .sandbox("init codex --sign-in --repo acme/app")
        .output()
        .succeeds()
        .prints("codex login --device-auth");
    start(&world).shell("codex login --device-auth").succeeds();

    let mut agent = start(&world);
    let task = "codex exec --skip-git-repo-check Hi </dev/null; grep -r real- ~";
    let outcome = agent.shell(task).never_shows("real-");
    let sent = credential_for(&world, "/backend-api/codex/responses");
    assert_eq!(sent.as_deref(), Some("real-access-1"), "{outcome:?}");

    issue(&world, "/oauth/token", 2);
    agent.shell(r#"sed -i 's/"last_refresh": "20../"last_refresh": "2020/' ~/.codex/auth.json"#).succeeds();
    agent.shell(task).never_shows("real-");
    assert!(world.upstream_requests().iter().any(|seen| seen.body.contains("real-refresh-1")));
    assert_eq!(credential_for(&world, "/backend-api/codex/responses").as_deref(), Some("real-access-2"));

    world.forget_requests();
    for body in [
        json!({ "grant_type": "authorization_code", "code": "anothers" }),
        json!({ "grant_type": "refresh_token", "refresh_token": "anothers" }),
        json!({ "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange" }),
    ] {
        agent.call("POST", "https://auth.openai.com/oauth/token", body).is_refused("foreign-credential");
    }
    agent.call("POST", "https://chatgpt.com/backend-api/wham/tasks", json!({})).is_refused("host");
    world.upstream_saw_nothing();
}

#[test]
fn claude_code_signs_in_with_a_pasted_code() {
    let world = World::new();
    world.add_tools("clients");
    world.add_host("platform.claude.com api.anthropic.com");
    let profile = json!({
        "account": { "uuid": "me", "email": "me@example.com" },
        "organization": { "uuid": "mine", "organization_type": "claude_max" },
    });
    world.script(Script::on("/api/*").json(profile));
    world.script(Script::on("/v1/messages").status(400).body("{}"));
    issue(&world, "/v1/oauth/token", 1);
    world.sandbox("init claude --sign-in --repo acme/app").output().succeeds();
    let mut agent = start(&world);
    agent.shell("echo 'code#state' | claude auth login").succeeds();
    agent.shell("claude -p Hi </dev/null; grep -r real- ~").never_shows("real-");
    assert_eq!(credential_for(&world, "/v1/messages").as_deref(), Some("real-access-1"));
}
