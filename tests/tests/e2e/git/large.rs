//! Pushes of many bytes and of many objects.

use super::{CODER, Checkout};

/// The sandbox's peak memory, in MiB.
fn peak(checkout: &Checkout) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", checkout.agent.process.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
fn a_large_push_is_not_held_in_memory() {
    let mut checkout = Checkout::new(CODER);
    let before = peak(&checkout);
    let script = "git config core.compression 0; head -c 80M /dev/urandom > big; put a 1
        echo more >> big; put a 2; git push origin agent/x";
    checkout.run(script).succeeds();
    assert!(peak(&checkout) < before + 24, "from {before} to {} MiB", peak(&checkout));
}

#[test]
fn many_objects_take_few_look_ups() {
    let mut checkout = Checkout::new(CODER);
    let import = r#"
print("reset refs/heads/agent/many\nfrom origin/main")
for commit in range(500):
    print("commit refs/heads/agent/many\ncommitter A <a@example.com> 1767603600 +0000\ndata 4\nMore")
    for file in range(97):
        print(f"M 100644 inline many/{commit}/{file}\ndata <<END\n{commit} {file}\nEND")
"#;
    checkout.world.forget_requests();
    let script =
        format!("python3 -c '{import}' | git fast-import --quiet; git push --progress origin agent/many");
    checkout.run(&script).succeeds().complains("Total 50500");
    assert!(checkout.world.upstream_requests().len() < 10, "{:#?}", checkout.world.upstream_calls());
}

#[test]
fn many_refs_take_few_look_ups() {
    let mut checkout = Checkout::new(CODER);
    checkout.world.forget_requests();
    checkout
        .run(
            "put a 1; for n in $(seq 50); do git branch agent/$n; done; git push origin 'refs/heads/agent/*'",
        )
        .succeeds();
    assert!(checkout.world.upstream_requests().len() < 10, "{:#?}", checkout.world.upstream_calls());
}
