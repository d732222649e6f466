//! The ways out that a network namespace leaves open. Each probe works outside the sandbox, and fails in it.

use sandbox_tests::control::PUBLIC_ADDRESS;
use sandbox_tests::{TOKEN, World};

#[test]
fn every_other_way_out_is_closed() {
    for world in World::each() {
        world.create_folder(&world.home().join("shared"));
        world.write("probe.py", include_str!("containment/probe.py"));
        world.write("../input", "");
        let bait = world.outside("python3").args(["-c", include_str!("containment/bait.py")]);
        let mut bait = bait.arg(PUBLIC_ADDRESS.to_string()).spawn();
        let places = bait.line();
        let probe = |runner: &str| {
            let script = format!("{runner} python3 probe.py \"$0\" <../input 9<../input");
            world.outside("sh").args(["-c", &script, &places]).output().succeeds().json()
        };
        let outside = probe("");
        let inside = probe(&format!("sandbox run --enforcer {} --read ../shared --", world.setup.enforcer));
        bait.finish().succeeds();

        for (way, worked) in outside.as_object().unwrap() {
            assert_eq!(worked, true, "outside the sandbox, the probe of {way} failed");
            assert_eq!(inside[way], false, "{way} is open");
        }
    }
}

#[test]
fn no_process_inside_holds_the_token() {
    for world in World::each() {
        let mut agent = world.agent("--repo acme/app --preset read-only");
        agent.get("/repos/acme/app").has_status(200);
        agent.shell("cat /proc/1/environ").fails();
        agent.shell("readlink /proc/1/fd/3 || ls /proc/1/root/").fails();
        agent.shell("kill -KILL 1 || :; cat /proc/[0-9]*/cmdline /proc/self/environ").never_shows(TOKEN);

        let holds_token = |pid: &str| {
            world.as_root("python3").args(["-c", SEARCH_MEMORY, pid, TOKEN]).output().succeeds().stdout
                == "True\n"
        };
        let runner = agent.process.pid();
        let init = std::fs::read_to_string(format!("/proc/{runner}/task/{runner}/children")).unwrap();
        assert!(holds_token(&runner.to_string()) && !holds_token(init.trim()));
        agent.finish().succeeds();
    }
}

#[test]
fn a_socket_shared_by_name_and_the_agents_own_sockets_work() {
    let world = World::new();
    let serve = "import socket, sys\n\
        server = socket.socket(socket.AF_UNIX); server.bind(sys.argv[1]); server.listen()\n\
        print('listening', flush=True); server.accept()";
    let connect = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'";
    world.write("serve.py", serve);
    let mut server = world.outside("python3").args(["serve.py", "../database.sock"]).spawn();
    server.line();
    world.run("--write ../database.sock", &format!("{connect} ~/database.sock")).succeeds();
    world.run("", &format!("python3 serve.py own.sock | (read _; {connect} own.sock)")).succeeds();
}

#[test]
fn a_folder_as_a_standard_stream_is_refused() {
    World::new().shell("sandbox run -- true < ..").exits(125).complains("would lead out of the sandbox");
}

const SEARCH_MEMORY: &str = r#"
import sys
found = False
with open(f"/proc/{sys.argv[1]}/mem", "rb", 0) as memory:
    for line in open(f"/proc/{sys.argv[1]}/maps"):
        if line.split()[1].startswith("rw"):
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            memory.seek(start)
            found |= sys.argv[2].encode() in memory.read(end - start)
print(found)
"#;
