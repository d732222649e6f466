//! Links to GitHub's pages and to attachments, as people paste them.

use sandbox_tests::{Script, World};
use serde_json::{Value, json};

use crate::guardrails::{APP, open_pull};

const PAGES: &str = "https://github.com/acme/app";
const READER: &str = "--repo acme/app --preset read-only";

#[test]
fn a_link_gives_what_the_api_would_under_the_same_rules() {
    let world = World::new();
    open_pull(&world, "agent/feature", "main", "feature.txt");
    world.github("PATCH", &format!("{APP}/issues/1"), json!({ "body": "Shown<!-- hidden -->" }));
    let commit = world.github("GET", &format!("{APP}/commits/main"), Value::Null)["sha"].take();
    let commit = commit.as_str().unwrap();
    let links = [
        ("issues/1?referrer=x", "issues/1"),
        ("pull/76/", "pulls/76"),
        ("pull/76/files", "pulls/76/files"),
        (&format!("commit/{commit}"), &format!("commits/{commit}")),
    ];
    let mut agent = world.agent(READER);
    for (page, call) in links {
        let reply = agent.get(&format!("{PAGES}/{page}")).has_status(200);
        assert_eq!(reply.body, agent.get(&format!("{APP}/{call}")).body);
        assert!(!reply.body.contains("<!--"));
    }
    let file =
        agent.get("https://raw.githubusercontent.com/acme/app/agent/feature/feature.txt").has_status(200);
    assert_eq!(agent.get(&format!("{PAGES}/blob/agent/feature/feature.txt")).body, file.body);

    let mut narrow = world.agent("--repo acme/app --allow repos/get");
    world.forget_requests();
    for page in
        links.map(|(page, _)| page).into_iter().chain(["blob/main/README.md", "settings", "issues/new"])
    {
        narrow.get(&format!("{PAGES}/{page}")).is_refused("no-rule");
    }
    agent.get("https://github.com/rival/vault/issues/1").is_refused("repository");
    agent.get(&format!("{PAGES}/commit/..%2f..%2f..%2frival%2fvault")).has_status(403);
    agent.call("POST", &format!("{PAGES}/issues/1"), json!({})).is_refused("no-rule");
    world.upstream_saw_nothing();
}

#[test]
fn an_installer_follows_the_latest_release_to_its_tag() {
    let world = World::new();
    let release = json!({ "tag_name": "v2.0", "html_url": format!("{PAGES}/releases/tag/v2.0") });
    world.script(Script::on(&format!("{APP}/releases/*")).json(release));
    let mut agent = world.agent(READER);
    for flags in ["", "-I", "-I --http1.1"] {
        let follow =
            format!("curl -fsSL {flags} -o /dev/null -w '%{{url_effective}}' {PAGES}/releases/latest");
        agent.shell(&follow).succeeds().prints("/releases/tag/v2.0");
    }
    let json = agent.shell(&format!("curl -fs -H 'accept: application/json' {PAGES}/releases/latest")).json();
    assert_eq!(json["tag_name"], "v2.0");
}

#[test]
fn a_screenshot_can_be_fetched_once_an_issue_has_shown_it() {
    let world = World::new();
    let asset = "/user-attachments/assets/0b9c1a52-6f0e-4c1d-9a3b-2f4e5d6c7b8a";
    let signed = "https://private-user-images.githubusercontent.com/1/a.png?jwt=abc";
    let urls = [
        &format!("https://github.com{asset}"),
        "https://github.com/user-attachments/files/7/log.txt",
        signed,
    ];
    let body = format!("![before]({})\n[log]({}).\n<img src=\"{}\">", urls[0], urls[1], urls[2]);
    world.github("PATCH", &format!("{APP}/issues/1"), json!({ "body": body }));
    world.add_public_host("private-user-images.githubusercontent.com storage.example.com");
    world.script(Script::on("/1/a.png").body("a picture"));
    world.script(
        Script::on("/user-attachments/*")
            .status(302)
            .header("location", "https://storage.example.com/1/a.png?s=1"),
    );

    for read in [format!("gh api {APP}/issues/1"), "gh issue view 1 -R acme/app".into()] {
        world.forget_requests();
        let mut agent = world.agent(&format!("{READER} --graphql scoped"));
        urls.iter().for_each(|url| drop(agent.get(url).has_status(403)));
        world.upstream_saw_nothing();
        agent.shell(&read).succeeds();
        world.forget_requests();
        urls.iter().for_each(|url| drop(agent.shell(&format!("curl -fsSL '{url}'")).prints("a picture")));
        let with_token = world.upstream_requests().into_iter().filter(|seen| seen.has_token());
        assert_eq!(with_token.map(|seen| seen.path).collect::<Vec<_>>(), [asset]);
    }
}

#[test]
fn gh_says_how_to_read_a_public_issue() {
    let world = World::new();
    let mut agent = world.agent(&format!("{READER} --graphql scoped --public-reads"));
    agent.shell("gh issue view 1 -R rival/vault").fails().complains("gh api repos/rival/vault/issues/NUMBER");
    world.upstream_saw_nothing();
}
