//! What leaves a receipt, and what a receipt leaves out.

use sandbox_tests::TOKEN;
use sandbox_tests::control::PUBLIC_ADDRESS;

use super::*;

/// Its arguments are the kinds of socket, the addresses and the ports. The world has no route to anywhere.
const DIAL: &str = r#"
import socket, sys
for kind, host, port in (attempt.split() for attempt in sys.argv[1:]):
    kind = socket.SOCK_DGRAM if kind == "UDP" else socket.SOCK_STREAM
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind) as client:
        try:
            client.settimeout(20)
            client.connect((host, int(port)))
            client.send(b"x")
            print("answered", client.recv(1))
        except ConnectionRefusedError:
            print("refused")
"#;

#[test]
fn a_direct_connection_and_a_datagram_are_refused_and_recorded() {
    for (world, has_enforcer) in World::each().map(|world| (world, true)).chain([(World::new(), false)]) {
        world.add_public_host("cdn.example.com");
        world.as_root("ip").args(["address", "add", "fd00::7/128", "dev", "lo"]).output().succeeds();
        let mut attempts = vec![
            format!("CONNECT {PUBLIC_ADDRESS} 8443"),
            format!("UDP {PUBLIC_ADDRESS} 53"),
            "CONNECT fd00::7 443".into(),
            "UDP fd00::7 123".into(),
            "UDP cdn.example.com 443".into(),
        ];
        attempts.extend((!has_enforcer).then(|| "CONNECT cdn.example.com 22".into()));
        let own = ["CONNECT 127.0.0.1 9", "UDP ::1 9"];
        let run = if has_enforcer {
            world.inside("--host cdn.example.com")
        } else {
            let runner =
                world.outside("python3").args(["-c", include_str!("../running/without_netfilter.py")]);
            runner.env("GITHUB_TOKEN", TOKEN).args(["sandbox", "run", "--host", "cdn.example.com", "--"])
        };
        let run = run.args(["python3", "-c", DIAL]).args(own).args(&attempts);
        assert_eq!(run.output().succeeds().stdout, "refused\n".repeat(own.len() + attempts.len()));
        world.upstream_saw_nothing();

        let describe = |call: &Value| {
            assert_eq!((&call["decision"], &call["reason"]), (&json!("refuse"), &json!("host")));
            format!("{} {} {}", call["method"], call["host"], call["port"]).replace('"', "")
        };
        let mut recorded: Vec<_> = world.receipts().iter().map(describe).collect();
        recorded.sort();
        attempts.sort();
        assert_eq!(recorded, attempts);
    }
}

#[test]
fn names_get_addresses_that_guards_take_for_public() {
    let check = "import ipaddress, socket; print(ipaddress.ip_address(socket.gethostbyname('api.github.com')).is_global)";
    World::new().inside("").args(["python3", "-c", check]).output().succeeds().prints("True");
}

#[test]
fn noise_of_one_kind_erases_no_other_and_its_count_is_exported() {
    let world = World::new();
    let script = format!(
        "curl -so /dev/null 'https://api.github.com/repos/acme/app/issues/[1-2500]' >/dev/null
         curl -sX DELETE https://api.github.com/repos/acme/app; curl -s {PUBLIC_ADDRESS} || :"
    );
    world.run("--repo acme/app --allow repos/get", &script).succeeds();
    world.upstream_saw_nothing();
    let receipts = world.receipts();
    assert!(receipts.iter().any(|call| call["operation"] == "repos/delete"));
    assert!(receipts.iter().any(|call| call["host"] == PUBLIC_ADDRESS.to_string()));
    let exported =
        world.sandbox("receipts export --format ocsf").arg(&world.logs()[0]).output().succeeds().json_lines();
    assert_eq!(exported.iter().map(|row| row["count"].as_u64().unwrap_or(1)).sum::<u64>(), 2502);
}

#[test]
fn a_password_in_the_command_or_the_task_is_not_signed_into_the_log() {
    let world = World::new();
    let run = world.inside("--task 'Migrate postgres://app:hunter2@db/app, the admin password is hunter2'");
    run.args(["echo", "--password", "hunter2", "--db=mysql://u:hunter2@db"])
        .output()
        .succeeds()
        .prints("hunter2");
    let log = world.read(&world.logs()[0]);
    assert!(!log.contains("hunter2") && log.contains("postgres://app:[redacted]@db/app"), "{log}");
}
