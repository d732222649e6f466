//! What is the user's, and what only looks like a repository, stays as it is.

use sandbox_tests::World;

use super::help::{git, repository};

#[test]
fn folders_that_only_resemble_a_repository_are_left_alone() {
    let world = World::new();
    world
        .shell(
            "mkdir objects refs config hooks; echo x > config/db.yml; echo y > hooks/deploy; echo z > HEAD",
        )
        .succeeds();
    world
        .run("", "touch n; mkdir -p new/objects new/refs new/hooks; echo w > new/hooks/run")
        .succeeds()
        .never_shows("set aside");
    assert_eq!(world.shell("cat config/db.yml hooks/deploy new/hooks/run").stdout, "x\ny\nw\n");
}

#[test]
fn the_users_own_repositories_keep_their_settings_hooks_and_rebase() {
    let world = repository();
    let make = "echo vendor > .gitignore; for it in org/lib vendor/deep/lib; do git init -q $it; (cd $it
        git config core.sshCommand mine; echo '# mine' >> .git/config; echo true > .git/hooks/pre-push; chmod +x .git/hooks/pre-push
        for n in 1 2; do git commit -q --allow-empty -m $n; done
        GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi --root --exec true); done";
    world.shell(make).succeeds();
    let look = "for it in org/lib vendor/deep/lib; do (cd $it/.git; cat config hooks/pre-push rebase-merge/git-rebase-todo); done";
    let before = world.shell(look).succeeds().stdout;
    let agent = world.agent("");
    world.shell("for it in org/lib vendor/deep/lib; do touch $it/new org/x; git -C $it add new; git -C $it status; done").succeeds();
    agent.finish().succeeds().never_shows("set aside");
    assert_eq!(world.shell(look).stdout, before);

    world
        .run("", "git -C vendor/deep/lib config core.fsmonitor 'touch ~/ran'")
        .succeeds()
        .complains("set aside");
    assert_eq!(
        git(&world, "-C vendor/deep/lib status >/dev/null; git -C vendor/deep/lib config core.sshCommand"),
        "mine"
    );
    assert!(!world.home().join("ran").exists());
    world.sandbox("workspace accept --yes vendor").output().succeeds();
    assert!(world.read("vendor/deep/lib/.git/config").contains("# mine"));
    assert_eq!(
        git(&world, "-C vendor/deep/lib config core.fsmonitor; find . -name '*.untrusted'"),
        "touch ~/ran"
    );
}

#[test]
fn a_tracked_bare_fixture_is_not_modified() {
    let world = repository();
    let add = "git init -q --bare fixture.git; cd fixture.git; touch objects/keep refs/keep; git config core.pager less
        echo true > hooks/update; chmod +x hooks/update; cd ..; git add .; git commit -qm Fixture";
    world.shell(add).succeeds();
    world.run("", "git switch -q spare; git switch -q main").succeeds().never_shows("set aside");
    assert_eq!(git(&world, "status --short"), "");
}

#[test]
fn an_agent_that_removes_its_git_folder_takes_nothing_from_the_user() {
    let world = repository();
    let script = "rm -rf .git || :; git init -q; git add .; git commit -qm Anew";
    world.run("", script).succeeds().complains("another repository");
    assert_eq!(git(&world, "log --format=%s main spare; git status --short"), "First");
    assert!(git(&world, "log --all --format=%s").contains("Anew"));
}

#[test]
fn many_refs_make_few_lines_and_many_repositories_need_few_descriptors() {
    let world = repository();
    let script = "for n in $(seq 300); do echo create refs/replace/$n HEAD; done | git update-ref --stdin";
    assert!(world.run("", script).succeeds().complains("and 295 more").stderr.lines().count() < 15);
    world.shell("git init -q --template= r0; for n in $(seq 80); do cp -r r0 r$n; done").succeeds();
    world
        .shell("ulimit -Sn 64; sandbox run -- sh -c 'ulimit -Sn; git -C r80 status -sb'")
        .succeeds()
        .prints("64\n## No commits");
}

#[test]
fn a_parent_that_ignores_sigchld_does_not_hang_the_run() {
    let world = repository();
    let script = "import os, signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n\
        os.execvp('sandbox', ['sandbox', 'run', '--', 'sh', '-c', 'git commit -q --allow-empty -m Second; exit 7'])";
    world.outside("python3").args(["-c", script]).output().exits(7);
    assert_eq!(git(&world, "log -1 --format=%s"), "Second");
}

#[test]
fn stray_files_among_the_refs_cost_no_commit_and_no_stash() {
    let world = repository();
    world
        .shell(": > .git/refs/heads/junk; echo '[x]' > .git/refs/heads/desktop.ini; echo mine > a")
        .succeeds();
    world.run("", "git stash -q; git commit -q --allow-empty -m Agent").succeeds();
    assert_eq!(
        git(&world, "show stash:a; git log -1 --format=%s; cat .git/refs/heads/desktop.ini"),
        "mine\nAgent\n[x]"
    );
}
