//! What the workspace's tests share.

use nix::sys::signal::Signal;
use sandbox_tests::{Agent, TOKEN, World, eventually};

/// A workspace with the files `a` and `c`, one commit, and the branches `main` and `spare`.
pub fn repository() -> World {
    let world = World::new();
    world
        .shell("git init -q; echo 1 > a; echo 1 > c; git add .; git commit -qm First; git branch spare")
        .succeeds();
    world
}

/// A clone of the stand-in's `acme/app`, which the user's own git can push to.
pub fn clone() -> World {
    let world = World::new();
    let helper = format!("!f() {{ echo username=x; echo password={TOKEN}; }}; f");
    world
        .shell(&format!(
            "git config --global credential.helper '{helper}'; git clone -q https://github.com/acme/app ."
        ))
        .succeeds();
    world
}

#[track_caller]
pub fn git(world: &World, arguments: &str) -> String {
    world.shell(&format!("git {arguments}")).succeeds().stdout.trim_end().to_owned()
}

/// Waits until a script succeeds on the host.
#[track_caller]
pub fn soon(world: &World, script: &str) {
    eventually(script, || world.shell(script).code == Some(0));
}

/// Kills the run, and waits until its end is noted.
#[track_caller]
pub fn crash(world: &World, agent: Agent) {
    agent.process.signal(Signal::SIGKILL);
    agent.finish().exits(-9);
    soon(
        world,
        "for journal in ~/.local/state/sandbox/workspaces/*.json; do test $(wc -l < $journal) -ge 1; done",
    );
}

/// Prints the refs, index, stash, status and files of the repository in the current folder, and changes nothing.
pub const STATE: &str = r#"
    export GIT_OPTIONAL_LOCKS=0
    git for-each-ref --format='%(refname) %(objectname) %(upstream)' | grep -v ^refs/sandbox/ || :
    git ls-files --stage -t; git stash list --format='%H %gs'; git status --porcelain=v2 --branch
    git status | grep -i -E 'rebase|merging|cherry|revert|bisect' | grep -v '^ ' || :
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 -r cksum
    find . -name .git -prune -o \( -type l -o -type f -perm -u+x \) -printf '%p %l\n' | sort"#;

pub const PUSHER: &str = "--repo acme/app --preset coding-agent --branch agent/* --approval skip";
