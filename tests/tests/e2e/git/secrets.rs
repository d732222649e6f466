//! Secrets in a push.

use sandbox_tests::{TOKEN, World};

use super::{CODER, Checkout, URL, colleague, key};

const PUSH: &str = "git push --force origin HEAD:refs/heads/agent/x";

#[test]
fn a_key_anywhere_in_a_push_is_refused_by_kind_and_place() {
    let (mut checkout, key) = (Checkout::new(&format!("{CODER} --allow git/push-tag")), key('a'));
    for (place, script) in [
        ("src/config.py, line 2", format!("put src/config.py \"#\n{key}\"; {PUSH}")),
        ("early.txt", format!("put early.txt {key}; put early.txt gone; {PUSH}")),
        ("big, line 9001", format!("put big \"$(seq 9000; echo {key})\"; put big \"$(seq 9100)\"; {PUSH}")),
        ("the message of commit", format!("git commit -q --allow-empty -m {key}; {PUSH}")),
        ("the tree", format!("touch {key}; git add -A; git commit -qm Name; {PUSH}")),
        ("the tag", format!("git tag -am {key} v1; git push origin v1")),
        ("push option", format!("git push -o {key} origin HEAD:refs/heads/agent/x")),
    ] {
        let outcome = checkout.is_refused("secret", &format!("git reset -q --hard origin/main; {script}"));
        outcome.complains("a GitHub token").complains(place).never_shows(&key);
    }
}

#[test]
fn a_key_that_a_file_held_does_not_block_work_on_it() {
    let (world, held) = (World::new(), key('a'));
    colleague(&world, &format!("put tests/keys.py {held}; git push -q"));
    let mut checkout = Checkout::of(world, CODER);
    for work in [
        format!("put tests/keys.py '{held} 1'; put tests/keys.py '{held} 2'"),
        format!("git rm -q tests/keys.py; put moved/keys.py '{held} 3'"),
        "git rm -q moved/keys.py; put a 1".into(),
        "git revert --no-edit HEAD".into(),
    ] {
        checkout.run(&format!("{work}; {PUSH}")).succeeds();
    }
    checkout.is_refused("secret", &format!("put moved/keys.py '{held} {}'; {PUSH}", key('b')));
    checkout.is_refused("secret", &format!("git reset -q --hard HEAD~; put other.py 'copy {held}'; {PUSH}"));
}

#[test]
fn the_real_token_is_refused_even_where_secrets_are_allowed() {
    let world = World::new();
    world.policy(
        "[agents.a]\nrepos = ['acme/app']\npresets = ['coding-agent']\nbranches = ['agent/*']\n\
        approval = 'skip'\nsecrets = 'allow'",
    );
    let mut checkout = Checkout::of(world, "");
    checkout.run(&format!("put a {}; {PUSH}", key('a'))).succeeds();
    checkout
        .is_refused("secret", &format!("put env.txt {TOKEN}; {PUSH}"))
        .complains("env.txt")
        .never_shows(TOKEN);
}

#[test]
fn a_fetch_cannot_carry_a_key() {
    let mut checkout = Checkout::new(CODER);
    checkout.world.forget_requests();
    let post = format!("curl -sS --data-binary @- {URL}/git-upload-pack");
    for sender in [post.clone(), format!("gzip | {post} -H 'Content-Encoding: gzip'")] {
        checkout.run(&format!("echo agent={} | {sender}", key('a'))).prints("(secret)");
    }
    checkout.world.upstream_saw_nothing();
}
