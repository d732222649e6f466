//! Hooks and filters work inside as they do outside, or fail.

use sandbox_tests::eventually;

use super::help::{git, repository};

#[test]
fn hooks_run_inside_with_the_users_aliases_and_are_confined() {
    let world = repository();
    let set_up = r#"mkdir scripts ~/hooks; printf '#!/bin/sh\ntouch ~/ran; ! grep -q bad a\n' > scripts/check; chmod +x scripts/check
        ln -s ../../scripts/check .git/hooks/pre-commit; git config --global alias.save 'commit -qam Saved'"#;
    world.shell(set_up).succeeds();
    world.run("", "echo bad > a; git save").fails();
    world
        .run("", "echo good > a; git save; test -e ~/ran; echo evil >> scripts/check")
        .succeeds()
        .complains("held");
    assert!(!world.home().join("ran").exists() && !world.read("scripts/check").contains("evil"));

    world.shell("echo 'echo global hook' > ~/hooks/post-commit; chmod +x ~/hooks/*; git config --global core.hooksPath '~/hooks'").succeeds();
    world.run("", "echo more > a; git save").succeeds().complains("global hook");
}

#[test]
fn a_hook_manager_installs_inside_and_stays_held() {
    let world = repository();
    let install = r#"mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; printf '#!/bin/sh\necho managed >&2\n' | tee .husky/_/pre-commit > .git/hooks/pre-push
        chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_; git commit -q --allow-empty -m Inside"#;
    world.run("", install).succeeds().complains("managed");
    world
        .shell("git commit -q --allow-empty -m Host; test ! -e .husky -a ! -e .git/hooks/pre-push")
        .succeeds()
        .never_shows("managed");
    world
        .run("", "git commit -q --allow-empty -m Again; test -e .git/hooks/pre-push")
        .succeeds()
        .complains("managed");

    world.sandbox("workspace accept --yes").output().succeeds().prints(".git/config");
    world
        .shell("git commit -q --allow-empty -m Host; test -e .git/hooks/pre-push")
        .succeeds()
        .complains("managed");
    world.run("", install).succeeds().never_shows("held");
}

#[test]
fn git_crypt_never_commits_in_the_clear() {
    let world = repository();
    let set_up = "git-crypt init; echo '*.secret filter=git-crypt' > .gitattributes; echo old > a.secret; git add .; git commit -qm Crypt";
    world.shell(set_up).succeeds();
    let commit = "echo hunter2 > b.secret; git add b.secret; git commit -qm Secret";
    world.run("", commit).fails().complains("git-crypt");
    world.run("--read .git/git-crypt", commit).succeeds();
    world.shell("git cat-file blob HEAD:b.secret | head -c 9 | tail -c 8").succeeds().prints("GITCRYPT");
    assert_eq!(git(&world, "status --short; git cat-file --filters HEAD:b.secret"), "hunter2");
}

#[test]
fn a_filter_that_would_give_another_result_in_silence_fails() {
    let world = repository();
    let set_up = r#"echo n-za-m > ~/key; git config filter.rot.clean 'tr a-z "$(cat ~/key 2>/dev/null || echo a-z)"'
        echo '*.rot filter=rot' > .gitattributes; echo abc > a.rot; touch -d yesterday a.rot; git add .; git commit -qm Rot"#;
    world.shell(set_up).succeeds();
    let commit = "echo hunter > b.rot; git add b.rot; git commit -qm Secret";
    world.run("", commit).fails().complains("--read PATH");
    world.run("--read ~/key", commit).succeeds();
    assert_eq!(git(&world, "show HEAD:b.rot"), "uhagre");
}

#[test]
fn a_filter_that_appears_during_the_run_or_is_set_aside_fails_rather_than_pass_a_secret() {
    let world = repository();
    let mut agent = world.agent("");
    let set_up = "git-crypt init; echo '*.secret filter=git-crypt' > .gitattributes; git add .gitattributes; git commit -qm Crypt";
    world.shell(&format!("{set_up}; git init -q new; cd new; {set_up}")).succeeds();
    eventually("the commit inside", || agent.shell("git log -1 | grep Crypt").code == Some(0));
    let commit = "echo hunter2 > b.secret; git add b.secret";
    agent.shell(commit).fails().complains("git-crypt");
    agent.finish().succeeds();
    world.shell(&format!("cd new; {commit}")).fails().complains("git-crypt");
}

#[test]
fn a_key_that_a_tool_makes_in_the_git_folder_is_kept() {
    let world = repository();
    let script = "git-crypt init; echo '*.secret filter=git-crypt' > .gitattributes; echo hunter2 > a.secret; git add .; git commit -qm Crypt";
    world.run("", script).succeeds().complains(".git/git-crypt/keys/default");
    world.sandbox("workspace accept --yes").output().succeeds();
    assert_eq!(git(&world, "cat-file --filters HEAD:a.secret"), "hunter2");
}
