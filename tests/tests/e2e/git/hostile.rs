//! Pushes that git itself would not send.

use super::{CODER, Checkout, URL, key};

/// Pushes `HEAD` to a new branch with the pack that a command prints, and gives the reply.
fn send(checkout: &mut Checkout, make_pack: &str, options: &str) -> String {
    checkout.world.forget_requests();
    let script = format!(
        r#"{make_pack} > ../pack
        printf '0078%040d %s refs/heads/agent/x\0 report-status\n0000' 0 "$(git rev-parse HEAD)" > ../body
        cat ../pack >> ../body
        curl -sS {options} -H 'Content-Type: application/x-git-receive-pack-request' \
            --data-binary @../body {URL}/git-receive-pack"#
    );
    checkout.run(&script).succeeds().stdout
}

const NEW_OBJECTS: &str = "git rev-list --objects origin/main..HEAD";

#[test]
fn a_pack_is_refused_unless_all_of_it_can_be_judged() {
    let mut checkout = Checkout::new(CODER);
    checkout
        .run("put big \"$(seq 9000)\"; git push -q origin HEAD:agent/base; put big \"$(seq 9001)\"")
        .succeeds();
    let plain = format!("{NEW_OBJECTS} | git pack-objects -q --stdout");
    let stowaway = format!("echo {} | git hash-object -w --stdin", key('a'));
    for (reason, make_pack, options) in [
        ("secret", format!("({NEW_OBJECTS}; {stowaway}) | git pack-objects -q --stdout"), ""),
        ("malformed", "printf 'HEAD\\n^HEAD~\\n' | git pack-objects -q --stdout --revs --thin".into(), ""),
        ("malformed", format!("({plain}; echo more)"), ""),
        ("malformed", format!("{plain} | head -c 300"), ""),
        ("malformed", plain.clone(), "-H 'Content-Encoding: gzip'"),
        ("too-large", r"printf 'PACK\0\0\0\2\377\0\0\0'".into(), ""),
        ("fact-unavailable", "git pack-objects -q --stdout < /dev/null".into(), ""),
    ] {
        let reply = send(&mut checkout, &make_pack, options);
        assert!(reply.contains(&format!("({reason})")), "{make_pack} gave {reply}");
        checkout.world.upstream_saw_no_write();
    }
    assert!(send(&mut checkout, &plain, "").contains("ok refs/heads/agent/x"));
}

#[test]
fn a_tree_that_names_a_folder_twice_is_refused() {
    let mut checkout = Checkout::new(CODER);
    let script = r#"twin=$(printf '040000 tree %s\t.github' "$(git rev-parse HEAD:src)")
        tree=$( (git ls-tree HEAD; echo "$twin") | git mktree)
        git push origin "$(git commit-tree -m Twice -p HEAD "$tree")":refs/heads/agent/x"#;
    checkout.is_refused("malformed", script);
}

#[test]
fn a_submodule_entry_does_not_vouch_for_a_blob() {
    let mut checkout = Checkout::new(CODER);
    let blob = format!("echo {} | git hash-object -w --stdin", key('a'));
    let link = format!("git update-index --add --cacheinfo 160000,$({blob}),link; git commit -qm Link");
    checkout
        .run(&format!("{link}; git push -q origin HEAD:agent/base; echo 1 > a; git add a; git commit -qm A"))
        .succeeds();
    let reply = send(&mut checkout, &format!("({NEW_OBJECTS}; {blob}) | git pack-objects -q --stdout"), "");
    assert!(reply.contains("(secret)"), "{reply}");
    checkout.world.upstream_saw_no_write();
}

#[test]
fn the_pack_of_an_agent_that_may_not_push_is_not_read() {
    let mut checkout = Checkout::new("--repo acme/app --preset read-only");
    assert!(send(&mut checkout, "echo garbage", "").contains("(no-rule)"));
    checkout.world.upstream_saw_nothing();
}
