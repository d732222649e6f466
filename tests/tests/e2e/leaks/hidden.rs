//! Text that a page hides, on each way to the agent.

use sandbox_tests::Outcome;

use super::*;

/// A body that shows `Visible`, and hides the marker in every way.
pub fn body() -> String {
    "Visible <?MARK?> ![MARK](a.png) [link](/b 'MARK') <img alt='MARK'>\n\n[//]: # (MARK)\n[x]: <> \"MARK\"\n\n<!-- MARK -->"
        .replace("MARK", MARKER)
}

/// Runs a script as a job that `event` started.
pub fn in_a_job(world: &World, event: &Value, script: &str) -> Outcome {
    let file = world.write(world.path("runner/_temp/_github_workflow/event.json"), event.to_string());
    let run = world.inside("").env("GITHUB_ACTIONS", "true").env("RUNNER_TEMP", world.path("runner/_temp"));
    run.env("GITHUB_EVENT_PATH", file).args(["sh", "-ec", script]).output()
}

#[test]
fn markdown_loses_what_it_hides_and_a_title_keeps_what_it_shows() {
    let world = world_with("");
    let title = "Support <!-- comments --> in [a](b 'c')";
    world.github("PATCH", PUBLIC_ISSUE, json!({ "title": title, "body": body() }));
    let mut found = world.github("GET", PUBLIC_ISSUE, Value::Null);
    let matched = |fragment: &str| json!({ "property": "body", "fragment": fragment, "matches": [{ "text": fragment }] });
    found["text_matches"] = json!([matched(MARKER), matched("Visible")]);
    world.script(Script::on("/search/issues").json(json!({ "total_count": 1, "items": [found] })));

    let mut agent = world.agent("");
    let graphql = r#"{ repository(owner: "acme", name: "site") { issue(number: 1) { title body } } }"#;
    let search = agent.get("/search/issues?q=a");
    assert_eq!(search.json()["items"][0]["text_matches"], json!([matched("Visible")]));
    for reply in [agent.get(PUBLIC_ISSUE), query(&mut agent, graphql), search] {
        let reply = reply.says("Visible").says("[link](/b)").says(title);
        assert!(!reply.body.contains(MARKER), "{reply:#?}");
    }
}

#[test]
fn the_jobs_event_is_filtered_as_a_reply_is() {
    let world = world_with("");
    let event = json!({
        "issue": written_by("mallory", "NONE", "A <!-- title -->", &body()),
        "changes": { "body": { "from": body() } },
        "comment": written_by("owner", "OWNER", "", "By the owner"),
        "repository": { "full_name": "acme/site", "private": false },
    });
    let read = "cat $GITHUB_EVENT_PATH";
    in_a_job(&world, &event, read)
        .succeeds()
        .prints("Visible")
        .prints("A <!-- title -->")
        .never_shows(MARKER);
    let write = format!(r#"curl -s https://api.github.com{PUBLIC_ISSUE}/comments -d '{{"body":"Hi"}}'"#);
    in_a_job(&world, &event, &write).prints("approval-pending");
    assert!(waiting(&world)[0].to_string().contains("mallory in acme/site"));
    assert!(world.receipts().iter().any(|call| call["strangers"] == json!(["mallory in acme/site"])));

    set_policy(&world, "authors = 'trusted'");
    in_a_job(&world, &event, read)
        .succeeds()
        .prints("withheld")
        .prints("By the owner")
        .never_shows("Visible");
}
