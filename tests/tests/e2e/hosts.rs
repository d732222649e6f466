//! Hosts other than GitHub: tunnels, attached credentials, local ports and a corporate proxy.

use std::fs;

use sandbox_tests::{Agent, Process, Script, World, eventually};

const KEY: &str = "real-model-key-0123456789";
const MODEL: &str = "[agents.a]\n[credentials.model]\nhosts = ['api.example.com', 'api.example.com:8443']\nenv = 'MODEL_KEY'\nheader = 'x-api-key'";

/// A server outside the sandbox that greets, then echoes.
fn echo_server(world: &World, port: u16) -> Process {
    let script = "import socket, sys\nserver = socket.create_server(('', int(sys.argv[1])))\nprint('ready', flush=True)\n\
        while True:\n  client = server.accept()[0]\n  print('connected', flush=True)\n  client.sendall(b'hello ')\n  \
        while data := client.recv(99): client.sendall(data)\n  client.sendall(b' bye')\n  client.close()";
    let mut server = world.outside("python3").args(["-c", script, &port.to_string()]).spawn();
    assert_eq!(server.line(), "ready");
    server
}

fn talk(host: &str, port: u16) -> String {
    format!(
        "python3 -c \"import socket; s = socket.create_connection(('{host}', {port})); first = s.recv(6); \
         s.sendall(b'ping'); s.shutdown(1); print((first + s.makefile('rb').read()).decode())\""
    )
}

#[test]
fn an_allowed_host_is_tunnelled_with_one_receipt_a_connection() {
    for world in World::each() {
        world.add_host("cdn.example.com");
        world.add_public_host("a.example.org");
        let script = "curl -fsv https://cdn.example.com/1 https://cdn.example.com/2 https://a.example.org/3 http://cdn.example.com/4";
        world
            .run("--host cdn.example.com --host '*.example.org'", script)
            .succeeds()
            .complains("Stand-in authority");
        assert!(world.upstream_requests().iter().all(|seen| seen.credential.is_none()));
        let rules: Vec<_> = world.receipts().iter().map(|call| call["rule"].clone()).collect();
        assert_eq!(rules, ["cdn.example.com", "*.example.org", "cdn.example.com"]);
    }
}

#[test]
fn everything_else_is_refused_and_recorded() {
    for world in World::each() {
        ["cdn.example.com", "other.example.com", "private.example.org"]
            .iter()
            .for_each(|name| world.add_host(name));
        let mut agent = world.agent("--host cdn.example.com --host '*.example.org' --host '*.github.com'");
        let attempts = [
            "https://other.example.com",
            "http://other.example.com",
            "https://cdn.example.com:8443",
            "https://private.example.org",
            "https://28.0.200.200",
            "https://gist.github.com",
            "--connect-to other.example.com:443:cdn.example.com:443 https://other.example.com",
            "--connect-to api.github.com:443:cdn.example.com:443 https://api.github.com/user",
            "--connect-to cdn.example.com:443:api.github.com:443 https://cdn.example.com",
            "-H 'Host: other.example.com' http://cdn.example.com",
        ];
        for attempt in attempts {
            agent.shell(&format!("curl -sSi {attempt}")).prints("x-sandbox-refusal: host");
        }
        agent.shell(&talk("github.com", 22)).never_shows("hello");
        agent.finish();
        world.upstream_saw_nothing();
        assert_eq!(
            world.receipts().iter().filter(|call| call["reason"] == "host").count(),
            attempts.len() + 1
        );
    }
}

#[test]
fn a_server_may_speak_first_and_a_client_may_half_close() {
    let world = World::new();
    world.add_host("db.internal");
    let _server = echo_server(&world, 5432);
    world.run("--host db.internal:5432", &talk("db.internal", 5432)).succeeds().prints("hello ping bye");
}

#[test]
fn removing_a_host_closes_its_tunnel() {
    let world = World::new();
    world.add_host("db.internal");
    let _server = echo_server(&world, 5432);
    let policy = world.policy("[agents.a]\nhosts = ['db.internal:5432']");
    let script = "import socket\ns = socket.create_connection(('db.internal', 5432))\nprint(s.recv(6), flush=True)\nprint(s.recv(6))";
    let mut run = world.inside("").args(["python3", "-c", script]).spawn();
    assert_eq!(run.line(), "b'hello '");
    fs::write(policy, "[agents.a]").unwrap();
    assert_eq!(run.line(), "b''");
}

#[test]
fn an_attached_key_goes_only_to_its_header_on_its_host() {
    let world = World::new();
    ["api.example.com", "cdn.example.com"].iter().for_each(|name| world.add_host(name));
    world.script(Script::on("/*").body("ok"));
    world.policy(MODEL);
    let mut agent = Agent::start(world.inside("--agent a --host cdn.example.com").env("MODEL_KEY", KEY));
    let send = |url| {
        format!(
            "curl -fsS -H \"x-api-key: $MODEL_KEY\" -H \"x-other: $MODEL_KEY\" -d \"$MODEL_KEY\" {url}; env"
        )
    };
    for url in
        ["https://api.example.com/v1", "--http1.1 https://api.example.com/v1", "https://cdn.example.com/v1"]
    {
        agent.shell(&send(url)).succeeds().never_shows(KEY);
    }
    let seen = world.upstream_requests();
    assert_eq!(
        seen.iter().map(|it| it.header("x-api-key") == Some(KEY)).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert!(seen.iter().all(|it| it.header("x-other") != Some(KEY) && it.body != KEY));

    agent.shell("curl -s -H \"x-api-key: $MODEL_KEY\" http://api.example.com/v1");
    assert!(world.upstream_requests().iter().all(|it| it.tls || it.header("x-api-key") != Some(KEY)));
    world.forget_requests();
    agent.shell("curl -si -d data http://api.example.com/v1").prints("x-sandbox-refusal: host");
    agent
        .raw("POST", "https://api.example.com/v1", &[("x-api-key", "somebody-elses")], None)
        .is_refused("foreign-credential");
    agent.raw("TRACE", "https://api.example.com/v1", &[], None).has_status(403);
    agent.raw("GET", "https://api.example.com/v1", &[("host", "cdn.example.com")], None).is_refused("host");
    world.upstream_saw_nothing();
}

#[test]
fn events_arrive_chunk_by_chunk() {
    let world = World::new();
    world.add_host("api.example.com");
    world.policy(MODEL);
    world.script(Script::on("/stream").events(&["data: one\n", "data: two\n"]));
    for protocol in ["--http1.1", "--http2"] {
        let mut curl = world
            .inside("")
            .env("MODEL_KEY", KEY)
            .args(["curl", "-sN", protocol, "https://api.example.com/stream"])
            .spawn();
        assert_eq!(curl.line(), "data: one");
        world.release();
        assert_eq!(curl.line(), "data: two");
    }
}

#[test]
fn websockets_work_with_and_without_a_credential() {
    let world = World::new();
    world.add_host("api.example.com");
    let server = r#"
const pem = require("fs").readFileSync(process.argv[1]);
require("https").createServer({ key: pem, cert: pem }).on("upgrade", (request, socket) => {
  const accept = require("crypto").createHash("sha1").update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  console.log("key", request.headers["x-api-key"]);
  socket.on("error", () => {}).write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  socket.once("data", () => socket.write(Buffer.from("\x81\x04pong", "latin1")));
}).listen(8443, () => console.log("ready"));
"#;
    let mut server =
        world.outside("node").args(["-e", server]).arg(world.certificate("api.example.com")).spawn();
    assert_eq!(server.line(), "ready");
    let client = r#"
const socket = new WebSocket("wss://api.example.com:8443/", { headers: { "x-api-key": process.env.MODEL_KEY ?? "none" } });
socket.onopen = () => socket.send("ping");
socket.onmessage = (message) => { console.log(message.data); process.exit(0); };
"#;
    world.policy(MODEL);
    for (flags, key) in [("", KEY), ("--allow 'GET /user' --host api.example.com:8443", "none")] {
        world.inside(flags).env("MODEL_KEY", KEY).args(["node", "-e", client]).output().prints("pong");
        assert_eq!(server.line(), format!("key {key}"));
    }
}

#[test]
fn chosen_ports_of_localhost_cross_in_each_direction() {
    for world in World::each() {
        let (_chosen, other) = (echo_server(&world, 11434), echo_server(&world, 11435));
        world.policy("[agents.a]\nports = { host = [11434], publish = [3000] }");
        world.write("index.html", "the agent's page");
        let mut agent = world.agent("");
        for localhost in ["localhost", "127.0.0.1", "::1"] {
            agent.shell(&talk(localhost, 11434)).prints("hello ping bye");
        }
        agent.shell(&talk("localhost", 11435)).fails();
        agent.shell("python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 &");
        eventually("the page", || world.shell("curl -s localhost:3000").stdout == "the agent's page");
        other.signal(nix::sys::signal::Signal::SIGTERM);
        other.finish().never_shows("connected");
    }
}

#[test]
fn the_runners_own_proxy_is_used_and_stays_outside() {
    let world = World::new();
    ["cdn.example.com", "near.example.com"].iter().for_each(|name| world.add_host(name));
    let proxy = r#"
require("http").createServer().on("connect", (request, client) => {
  console.log(request.url, request.headers["proxy-authorization"]);
  const server = require("net").connect(443, request.url.split(":")[0], () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
  client.on("error", () => {}).pipe(server).on("error", () => {}).pipe(client);
}).listen(3128, "127.0.0.1", () => console.log("ready"));
"#;
    let mut proxy = world.outside("node").args(["-e", proxy]).spawn();
    assert_eq!(proxy.line(), "ready");
    let run = world.inside("--allow 'GET /user' --host cdn.example.com --host near.example.com");
    let run = run.env("HTTPS_PROXY", "http://me:pw@127.0.0.1:3128").env("NO_PROXY", "near.example.com");
    let script =
        "curl -fsS https://near.example.com https://api.github.com/user https://cdn.example.com; env";
    run.args(["sh", "-ec", script]).output().succeeds().never_shows("3128");
    assert_eq!(
        [proxy.line(), proxy.line()],
        ["api.github.com", "cdn.example.com"].map(|host| format!("{host}:443 Basic bWU6cHc="))
    );
}

#[test]
fn a_published_port_that_is_taken_moves_and_answers_at_both_addresses() {
    let world = World::new();
    let _other = echo_server(&world, 3000);
    world.write("index.html", "the agent's page");
    let mut agent = world.agent("--publish 3000 --publish 3001");
    agent.process.wait_for("port 3000 is not free here, so the agent's is at localhost:3002");
    agent.shell("python3 -m http.server -b ::1 3000 >/dev/null 2>&1 &");
    for address in ["127.0.0.1", "[::1]"] {
        eventually("the page", || {
            world.shell(&format!("curl -s {address}:3002")).stdout == "the agent's page"
        });
    }
}

#[test]
fn an_edit_of_a_credential_never_opens_its_host() {
    let world = World::new();
    ["api.example.com", "new.example.com"].iter().for_each(|name| world.add_host(name));
    world.script(Script::on("/*").body("ok"));
    world.policy(MODEL);
    let mut agent = Agent::start(world.inside("--agent a").env("MODEL_KEY", KEY));
    for (policy, header, host) in [
        (MODEL.replace("credentials.model", "credentials.other"), "somebody-elses", "api"),
        (
            format!("{MODEL}\n[credentials.new]\nhosts = ['new.example.com']\nenv = 'NEW'"),
            "somebody-elses",
            "new",
        ),
        (format!("{MODEL}\npaths = ['/v2']"), "$MODEL_KEY", "api"),
    ] {
        world.policy(&policy);
        agent
            .shell(&format!("curl -si -d data -H \"x-api-key: {header}\" https://{host}.example.com/v1"))
            .prints("x-sandbox-refusal: host");
    }
    world.upstream_saw_nothing();
}

#[test]
fn a_sign_in_cannot_pass_as_an_ordinary_call() {
    let world = World::new();
    let login = "[agents.a]\n[credentials.login]\nhosts = ['a.example.com']\nsign_in = ['https://a.example.com/oauth/token']";
    for paths in ["", "paths = ['/oauth/*']"] {
        world.policy(&format!("{login}\n{paths}"));
        world.sandbox("policy check").output().fails().complains("none that matches a sign-in");
    }
}

#[test]
fn a_request_with_a_key_is_recorded_before_its_reply() {
    let world = World::new();
    world.add_host("api.example.com");
    world.script(Script::on("/*").held());
    world.policy(MODEL);
    let call = "curl -s -d data -H \"x-api-key: $MODEL_KEY\" https://api.example.com/v1";
    let _runner = world.inside("--agent a").env("MODEL_KEY", KEY).args(["sh", "-c", call]).spawn();
    eventually("the request's receipt", || world.receipts().iter().any(|call| call["path"] == "/v1"));
}
