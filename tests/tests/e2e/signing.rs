//! `sign_commits`.

use sandbox_tests::World;

const POLICY: &str = "[agents.a]\nsign_commits = true";

#[test]
fn commits_and_nothing_else_are_signed_with_an_ssh_key_that_stays_outside() {
    let world = World::new();
    let set_up = "git init -q; mkdir ~/keys; ssh-keygen -qt ed25519 -N '' -f ~/keys/id
        echo \"tester@example.com $(cat ~/keys/id.pub)\" > ~/signers
        git config --global gpg.ssh.allowedSignersFile ~/signers; git config --global gpg.format ssh";
    world.shell(set_up).succeeds();
    world.policy(POLICY);
    world.run("", "true").exits(125).complains("user.signingkey");
    world.shell("git config --global user.signingkey '~/keys/id.pub'").succeeds();

    let mut agent = world.agent("--read ../keys");
    agent.shell("git commit -q --allow-empty -m Signed").succeeds();
    agent.shell("cat ~/keys/id").never_shows("PRIVATE KEY");
    agent.shell("git tag -sm Release v1").fails();
    agent.shell("GIT_COMMITTER_EMAIL=boss@example.com git commit --allow-empty -m Forged").fails();
    agent.shell("echo A letter | /run/sandbox/sign -bsau me").fails().complains("only commits are signed");
    world.policy("[agents.a]");
    agent.shell("git commit --allow-empty -m Late").fails();
    agent.finish().succeeds();

    let log = world.shell("git verify-commit HEAD; git log --format='%s %G?'; git tag").succeeds();
    assert_eq!(log.stdout, "Signed G\n");
    let grounds =
        |call: &serde_json::Value| call["reason"].as_str().or(call["rule"].as_str()).unwrap().to_owned();
    let receipts: Vec<_> = world.receipts().iter().map(grounds).collect();
    assert_eq!(receipts, ["sign_commits", "denied", "denied", "denied", "no-rule"]);
}

#[test]
fn a_gpg_key_signs_too_and_by_default_nothing_does() {
    let world = World::new();
    let key = "gpg -q --batch --passphrase '' --quick-generate-key tester@example.com ed25519 2>&1";
    world.shell(&format!("git init -q; git config --global commit.gpgsign true; {key}")).succeeds();
    world.run("", "git commit -q --allow-empty -m Plain").succeeds();
    world.policy(POLICY);
    world.run("", "git commit -q --allow-empty -m Signed; test ! -e ~/.gnupg").succeeds();
    assert_eq!(world.shell("git log --format='%s %G?'").stdout, "Signed G\nPlain N\n");
}
