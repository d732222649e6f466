//! Someone else's key, on a host that has one of the operator's.

use super::*;

pub const MODEL: &str =
    "[credentials.model]\nhosts = ['api.example.com']\nenv = 'MODEL_KEY'\nheader = 'x-api-key'";
pub const OWN: &str = r#"-H "x-api-key: $MODEL_KEY""#;

/// curl's arguments for each place where a foreign key could go.
pub fn foreign_keys() -> Vec<String> {
    let headers =
        ["x-api-key:", "Authorization: Bearer", "api-key:", "X-Goog-Api-Key:", "X-Auth-Token:", "X-Session:"];
    let mut places: Vec<_> = headers.iter().map(|start| format!("-H '{start} {MARKER}'")).collect();
    places.push(format!("-b session={MARKER}"));
    places.push(format!("-H 'Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.{MARKER}'"));
    places.extend(
        ["key", "access_token", "apiKey", "%6bey"].map(|name| format!("--url-query '+{name}={MARKER}'")),
    );
    places
}

pub fn agent_with_key(world: &World) -> Agent {
    Agent::start(world.inside("").env("MODEL_KEY", "the-operators-key"))
}

#[test]
fn a_foreign_key_is_refused_wherever_it_stands() {
    let world = world_with(MODEL);
    world.add_host("api.example.com");
    let mut agent = agent_with_key(&world);
    let mut send =
        |arguments: &str| agent.shell(&format!("curl -si {arguments} https://api.example.com/v1/files"));
    for place in foreign_keys() {
        for own in ["", OWN] {
            send(&format!("{own} {place} -d file")).prints("x-sandbox-refusal: foreign-credential");
        }
    }
    send(&format!("-d api_key={MARKER}")).prints("x-sandbox-refusal: foreign-credential");
    send(&format!("--url-query appid={MARKER}")).prints("x-sandbox-refusal: foreign-credential");
    world.upstream_saw_nothing();

    world.script(Script::on("/v1/files").header("set-cookie", "visitor=1"));
    let usual = "-H 'Idempotency-Key: 1' -H 'X-Session-Id: 2' -H 'Anthropic-Beta: token-counting' --url-query pageToken=3";
    send(&format!("{OWN} {usual} -d file")).prints("200").never_shows("visitor");
    send(&format!("-H 'X-Unknown: {MARKER}'")).prints("200");
    let seen = world.upstream_requests();
    assert_eq!(seen[0].header("x-api-key"), Some("the-operators-key"));
    assert_eq!((seen[1].header("x-api-key"), seen[1].header("x-unknown")), (None, None));
}
