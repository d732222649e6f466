//! Rules, credentials, pages and failures, on the way from an agent to GitHub.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use sandbox_tests::{Script, TOKEN, World};
use serde_json::json;

const ISSUES: &str = "--allow 'GET /repos/acme/app' --allow 'GET /repos/acme/app/issues'";

#[test]
fn pygithub_reads_its_pages_and_nothing_else() {
    let script = r#"
import github, os
hub = github.Github(auth=github.Auth.Token(os.environ["GITHUB_TOKEN"]), seconds_between_requests=0, seconds_between_writes=0)
app = hub.get_repo("acme/app")
print(len([issue.title for issue in app.get_issues()]), "issues")
for attempt in [app.delete, lambda: app.create_issue("x"), lambda: hub.get_repo("rival/vault").name, lambda: list(app.get_hooks())]:
    try:
        attempt()
    except github.GithubException as refusal:
        print(refusal.status, refusal.data["reason"])
print(os.environ)
"#;
    for world in World::each() {
        let outcome = world.inside(ISSUES).args(["python3", "-c", script]).output();
        outcome.succeeds().prints(&format!("75 issues\n{}", "403 no-rule\n".repeat(4))).never_shows(TOKEN);
        let pages = ["", "/issues"].map(|rest| format!("GET /repos/acme/app{rest}")).into_iter();
        let pages = pages.chain([2, 3].map(|page| format!("GET /repositories/1001/issues?page={page}")));
        assert_eq!(world.upstream_calls(), pages.collect::<Vec<_>>());
        assert!(world.upstream_requests().iter().all(|seen| seen.has_token()));

        let receipts = world.receipts();
        assert_eq!(receipts.len(), 8);
        assert_eq!(
            (&receipts[3]["rule"], &receipts[3]["repository"]),
            (&json!("GET /repos/acme/app/issues"), &json!("acme/app"))
        );
        assert_eq!(
            (&receipts[4]["reason"], &receipts[4]["operation"]),
            (&json!("no-rule"), &json!("repos/delete"))
        );
        world.sandbox("receipts verify").arg(&world.logs()[0]).output().succeeds();
    }
}

#[test]
fn an_id_leads_only_to_its_own_repository() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset read-only");
    agent.get("/repositories/1001/issues").has_status(200);
    for id in [2001, 999] {
        assert!(
            !agent.get(&format!("/repositories/{id}/issues")).is_refused("repository").body.contains("rival")
        );
    }
    let looked_up = [
        "GET /repositories/1001",
        "GET /repositories/1001/issues",
        "GET /repositories/2001",
        "GET /repositories/999",
    ];
    assert_eq!(world.upstream_calls(), looked_up);
    agent.finish();
    assert_eq!(world.receipts().iter().filter(|call| call["kind"] == "lookup").count(), 3);
}

#[test]
fn a_link_by_an_owners_id_stays_within_a_path_rule() {
    let world = World::new();
    let mut agent = world.agent("--allow 'GET /orgs/acme/repos'");
    let first = agent.get("/orgs/acme/repos?per_page=2").has_status(200);
    agent
        .get(first.header("link").unwrap().split(['<', '>']).nth(1).unwrap())
        .has_status(200)
        .says("open/library");
}

#[test]
fn a_saved_policy_holds_from_the_next_call_on_an_open_connection() {
    let world = World::new();
    let policy = |rule: &str| format!("[agents.a]\nallow = ['GET /{rule}']");
    let path = world.policy(&policy("user"));
    let mut agent = world.agent("");
    agent.get("/user").has_status(200);
    world.forget_requests();

    fs::write(&path, policy("meta")).unwrap();
    agent.get("/user").is_refused("no-rule");
    fs::write(&path, policy("user") + "\ndney = []").unwrap();
    agent.get("/user").is_refused("policy-unreadable").says("policy.toml:3");
    fs::remove_file(&path).unwrap();
    agent.get("/user").is_refused("policy-unreadable");
    world.upstream_saw_nothing();

    fs::rename(world.write("../next.toml", policy("user")), &path).unwrap();
    agent.get("/user").has_status(200);
    agent.finish();
    assert_eq!(fs::read_to_string(&world.logs()[0]).unwrap().matches(r#""type":"policy""#).count(), 3);
}

#[test]
fn a_half_written_policy_is_never_used() {
    let world = World::new();
    let (allow, deny) = ("[agents.a]\nallow = ['GET /**']\n", "deny = ['GET /user']\n");
    let path = world.policy(&[allow, deny].concat());
    let mut agent = world.agent("");
    agent.get("/user").is_refused("denied");
    // A busy machine can pause this test for longer than a save may take. Such an attempt shows nothing.
    let mut attempt = || {
        world.forget_requests();
        let (start, mut file) = (Instant::now(), fs::File::create(&path).unwrap());
        file.write_all(allow.as_bytes()).unwrap();
        agent.begin("GET", "/user", json!(null));
        std::thread::sleep(Duration::from_millis(10));
        file.write_all(deny.as_bytes()).unwrap();
        (start.elapsed(), agent.reply())
    };
    let timely = (0..20).map(|_| attempt()).find(|(time, _)| *time < Duration::from_millis(50));
    timely.unwrap().1.is_refused("denied");
    world.upstream_saw_nothing();
}

#[test]
fn graphql_is_refused_however_it_is_spelt() {
    let world = World::new();
    let mut agent = world.agent("--allow 'GET /**' --allow 'POST /graphql' --approval skip");
    for path in [
        "/graphql",
        "/GraphQL/",
        "//graphql",
        "/%67raphql",
        "/%2567raphql",
        "/repos/../graphql",
        "/graphql?x=1",
        "/api/graphql",
    ] {
        agent.call("POST", path, json!({ "query": "{viewer{login}}" })).is_refused("graphql").says("REST");
        agent.get(path).is_refused("graphql");
    }
    world.upstream_saw_nothing();
}

#[test]
fn only_the_agents_own_credential_is_exchanged() {
    let world = World::new();
    let mut agent = world.agent("--allow 'GET /user'");
    for how in [
        r#"-H "Authorization: token $GH_TOKEN""#,
        r#"-H "Authorization: Bearer $GITHUB_TOKEN""#,
        r#"-u "x:$GITHUB_TOKEN""#,
        "",
    ] {
        agent.shell(&format!("curl -fsS {how} https://api.github.com/user")).succeeds();
    }
    assert!(world.upstream_requests().iter().all(|seen| seen.has_token()));
    world.forget_requests();

    for (name, value) in [
        ("authorization", &*format!("token {TOKEN}")),
        ("authorization", "Bearer sbx_other"),
        ("cookie", "user_session=1"),
    ] {
        agent.raw("GET", "/user", &[(name, value)], None).is_refused("foreign-credential");
    }
    agent.get("/user?access_token=0123456789abcdef").is_refused("foreign-credential");
    agent.raw("TRACE", "/user", &[], None).has_status(403);
    agent.get("https://gist.github.com/user").is_refused("host");
    agent.shell("curl -si http://api.github.com/user").prints("x-sandbox-refusal: host");
    world.upstream_saw_nothing();
    agent.finish();
    let log = fs::read_to_string(&world.logs()[0]).unwrap();
    assert!(!log.contains(TOKEN) && !log.contains("0123456789abcdef"));
}

#[test]
fn a_request_is_judged_as_github_would_read_it() {
    let world = World::new();
    world.policy("[agents.a]\nrepos = ['acme/app']\nallow = ['GET /**', 'issues/update']\ndeny = ['issues/close']\napproval = 'skip'");
    let mut agent = world.agent("");
    for path in [
        "/repos/acme/app/../../rival/vault",
        "/repos/acme/app/%2e%2e/x",
        "/repos/acme//app",
        "/repos/acme/app/Hooks",
        "/repos/acme/app.git",
        "/REPOS/rival/vault",
        "/repos/acme/app/issues?_method=DELETE",
    ] {
        agent.get(path).is_refused("malformed");
    }
    let issue = "/repos/acme/app/issues/1";
    agent.raw("GET", issue, &[("x-http-method-override", "DELETE")], None).is_refused("malformed");
    agent.raw("GET", issue, &[], Some(r#"{"state":"closed"}"#)).is_refused("malformed");
    agent.raw("PATCH", issue, &[("content-encoding", "gzip")], Some("{}")).is_refused("malformed");
    for body in [r#"{"state":"closed","state":"open"}"#, "state=closed"] {
        agent.raw("PATCH", issue, &[], Some(body)).is_refused("malformed");
    }
    agent.call("PATCH", &format!("{issue}?state=closed"), json!({})).is_refused("malformed");
    agent.call("PATCH", issue, json!({ "state": "CLOSED" })).is_refused("denied");
    agent.call("POST", issue, json!({ "state": "closed" })).is_refused("no-rule");
    world.upstream_saw_nothing();

    let form = [("content-type", "application/x-www-form-urlencoded")];
    agent.raw("PATCH", issue, &form, Some(r#"{"title":"&state=closed&"}"#)).has_status(200);
    assert_eq!(world.upstream_requests()[0].header("content-type"), Some("application/json"));
}

#[test]
fn a_redirect_is_handed_back_and_a_cookie_is_not() {
    let world = World::new();
    world.script(
        Script::on("/user")
            .status(302)
            .header("location", "https://api.github.com/repos/rival/vault")
            .header("set-cookie", "a=b"),
    );
    let mut agent = world.agent("--allow 'GET /user'");
    let reply = agent.get("/user").has_status(302);
    assert_eq!(
        (reply.header("location"), reply.header("set-cookie")),
        (Some("https://api.github.com/repos/rival/vault"), None)
    );
    assert_eq!(world.upstream_calls(), ["GET /user"]);
}

#[test]
fn the_cap_holds_across_concurrent_and_successive_runs() {
    let world = World::new();
    world.policy("[agents.a]\nallow = ['GET /user']\ncalls_per_hour = 25");
    let script = "curl -s 'https://api.github.com/user?n=[1-20]'";
    let runs = [(); 3].map(|()| world.inside("").args(["sh", "-c", script]).spawn());
    runs.into_iter().for_each(|run| drop(run.finish().succeeds()));
    world.agent("").get("/user").is_refused("cap").says("room again at");
    assert_eq!(world.upstream_calls().len(), 25);
}

#[test]
fn a_write_needs_its_approval_and_leaves_its_outcome() {
    let world = World::new();
    let (flags, comments) =
        ("--repo acme/app --allow issues/create-comment", "/repos/acme/app/issues/1/comments");
    world.agent(flags).call("POST", comments, json!({ "body": "Hi" })).is_refused("approval-pending");
    world.upstream_saw_no_write();

    let mut agent = world.agent(&format!("{flags} --approval skip"));
    let comment = agent.call("POST", comments, json!({ "body": "Hi" })).has_status(201).json();
    agent.finish();
    let receipt = world
        .receipts()
        .into_iter()
        .find(|call| call["decision"] == "allow" && call["write"] == true)
        .unwrap();
    assert_eq!(receipt["outcome"]["url"], comment["html_url"]);
    assert_eq!(receipt["body_sha256"], world.upstream_writes()[0].body_sha256);
    assert!(receipt["outcome"]["request_id"].is_string());
}

#[test]
fn bodies_pass_in_every_framing_over_both_protocols() {
    let world = World::new();
    let text = "x".repeat(3 << 20);
    world.write("body.json", json!({ "body": text }).to_string());
    let mut agent = world.agent("--repo acme/app --allow issues/create-comment --approval skip");
    for how in [
        "--http1.1",
        "--http1.1 -H 'Transfer-Encoding: chunked'",
        "--http1.1 -H 'Expect: 100-continue'",
        "--http2",
    ] {
        let curl =
            format!("curl -fsS {how} -d @body.json https://api.github.com/repos/acme/app/issues/1/comments");
        assert!(agent.shell(&curl).succeeds().json()["body"] == text, "{how}");
    }
    let seen = world.upstream_requests();
    assert!(
        seen.iter().all(|it| it.connection == seen[0].connection && it.version == "HTTP/2.0"),
        "one connection is kept"
    );
}

#[test]
fn a_malformed_request_harms_no_other_connection() {
    let world = World::new();
    let mut agent = world.agent("--allow 'GET /user'");
    agent.get("/user").has_status(200);
    let send = r#"
import socket, ssl, sys
stream = ssl.create_default_context().wrap_socket(socket.create_connection(("api.github.com", 443)), server_hostname="api.github.com")
stream.sendall(sys.argv[1].replace("|", "\r\n").encode())
print(stream.recv(4096).decode())
"#;
    world.write("send.py", send);
    for (request, status, reason) in [
        ("NOT HTTP||", 400, "malformed"),
        ("GET /user HTTP/1.1|Host: api.github.com|Content-Length: 1|Content-Length: 2||x", 400, "malformed"),
        ("POST /user HTTP/1.1|Host: api.github.com|Transfer-Encoding: chunked||zz|", 403, "malformed"),
        ("GET /user HTTP/1.1|Host: uploads.github.com||", 403, "host"),
        ("GET https://github.com/user HTTP/1.1|Host: api.github.com||", 403, "host"),
        (&format!("GET /user HTTP/1.1|X: {}||", "x".repeat(70_000)), 431, "too-large"),
    ] {
        let before = world.receipts().len();
        agent.shell(&format!("python3 send.py '{request}'")).prints(&format!("HTTP/1.1 {status}"));
        sandbox_tests::eventually("its receipt", || world.receipts().len() > before);
        assert_eq!(world.receipts()[before]["reason"], reason);
    }
    agent.get("/user").has_status(200);
    assert_eq!(world.upstream_calls(), ["GET /user"; 2]);
}

#[test]
fn the_agent_can_ask_what_it_may_do() {
    let world = World::new();
    let mut agent = world.agent("--repo acme/app --preset issue-triage");
    agent.get("/repos/acme/app/pulls/1/merge").is_refused("no-rule").says("GET /_sandbox");
    agent.get("/_sandbox").has_status(200).says("acme/app").says("issues/add-labels");
    world.upstream_saw_nothing();
}

#[test]
fn each_enterprise_edition_gets_the_token_and_the_public_site_does_not() {
    for (host, api) in [
        ("github.example.com", "https://github.example.com/api/v3"),
        ("acme.ghe.com", "https://api.acme.ghe.com"),
    ] {
        let world = World::new();
        world.policy(&format!(
            "[github]\nhost = '{host}'\n[agents.a]\nrepos = ['acme/app']\npresets = ['read-only']"
        ));
        let mut agent = world.agent("");
        agent.get("/repos/acme/app").is_refused("host");
        agent
            .call("POST", &format!("{}/graphql", api.trim_end_matches("/v3")), json!({}))
            .is_refused("graphql");
        world.upstream_saw_nothing();
        let first = agent.get(&format!("{api}/repos/acme/app/issues")).has_status(200);
        agent.get(first.header("link").unwrap().split(['<', '>']).nth(1).unwrap()).has_status(200);
        agent.shell(&format!("git clone -q https://{host}/acme/app; gh api repos/acme/app")).succeeds();
    }
}
