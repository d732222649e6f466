//! Seeded sequences of git commands leave the same refs, index, stash, files and status, whether they all run bare
//! or the agent and the user take turns at them, with the run killed now and then.

use std::time::{Duration, Instant};

use sandbox_tests::{Agent, World, eventually};

use super::help::{STATE, crash};

macro_rules! layouts {
    ($($name:ident: $init:literal, $then:literal;)+) => {$(
        #[test]
        fn $name() {
            // `SEEDS=50` tries more.
            let seeds = std::env::var("SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
            (0..seeds).for_each(|seed| compare(seed * 10_000 + stringify!($name).bytes().map(u64::from).sum::<u64>(), $init, $then));
        }
    )+};
}

// Each has the flags of `git clone`, and a script that ends in the folder to work in.
layouts! {
    plain: "", "";
    subfolder: "", "cd near";
    packed_refs: "", "git pack-refs --all";
    linked_worktree: "", "git worktree add -q ../tree -b side; cd ../tree";
    worktree_of_a_bare_clone: "--bare", "git worktree add -q ../tree -b side; cd ../tree";
    separate_git_folder: "--separate-git-dir=store", "";
    linked_git_folder: "", "mv .git ../store; ln -s ../store .git";
    borrowed_objects: "--shared", "";
    shallow: "--no-local --depth=1 --no-single-branch", "";
    partial: "--no-local --filter=blob:none", "git log --all -p >/dev/null";
    sparse: "", "git sparse-checkout set near .vscode";
    sparse_index: "", "git sparse-checkout set --sparse-index near .vscode";
    split_index: "", "git config core.splitIndex true; git update-index --split-index";
    many_files_feature: "-c feature.manyFiles=true", "git update-index --index-version 4";
    reftable: "--ref-format=reftable", "";
    sha256: "--origin sha256", "git remote rename sha256 origin";
    detached: "", "git switch -q --detach";
    crlf: "-c core.autocrlf=true", "";
    filtered: "", "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'; echo '*.new filter=rot' > .gitattributes; git add .; git commit -qm Rot";
    with_a_submodule: "", "git -c protocol.file.allow=always submodule -q add ./ lib; git commit -qm Lib; for it in $(git branch -r --format='%(refname:lstrip=3)' | grep -v -e HEAD -e main); do git branch $it; done";
    in_a_submodule: "", "git -c protocol.file.allow=always submodule -q add ./ lib; git commit -qm Lib; cd lib";
}

fn compare(seed: u64, flags: &str, then: &str) {
    let world = World::new();
    let hash = if flags.contains("sha256") { "sha256" } else { "sha1" };
    world
        .shell(&format!("{FIXED}; git init -q --object-format={hash} ~/origin; cd ~/origin; {ORIGIN}"))
        .succeeds();
    let [bare, boxed] = ["bare", "boxed"].map(|side| {
        let set_up = format!(
            "{FIXED}; mkdir {side}; cd {side}; git clone -q {flags} ~/origin app; cd app\n{then}\npwd"
        );
        world.shell(&set_up).succeeds().stdout.trim_end().to_owned()
    });
    let state = |folder: &str| format!("cd {folder}; cd \"$(git rev-parse --show-toplevel)\"; {STATE}");
    let start = || Agent::start(world.inside("--read ~/origin").directory(&boxed));
    let (mut agent, mut random, mut history) = (start(), seed, format!("seed {seed}\n"));
    let mut next = |below: usize| {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (random >> 33) as usize % below
    };

    for turn in 0..10 {
        let commands = Vec::from_iter((0..4).map(|step| {
            COMMANDS[next(COMMANDS.len())]
                .replace("%N", &format!("{turn}{step}"))
                .replace("%K", &next(3).to_string())
        }));
        let (is_users, is_killed) = (next(3) == 0, next(6) == 0);
        let script = |folder: &str| {
            format!(
                "{FIXED}; cd {folder}; set +e\n{}",
                Vec::from_iter(commands.iter().map(|it| format!("{{ {it}; }} >&2; echo $?"))).join("\n")
            )
        };
        history += &format!("{} {}\n", if is_users { "user:" } else { "agent:" }, commands.join(" | "));
        let statuses = world.shell(&script(&bare));
        let outcome = if is_users { world.shell(&script(&boxed)) } else { agent.shell(&script(&boxed)) };
        assert_eq!(
            outcome.stdout, statuses.stdout,
            "{history}{}\nbare:\n{}",
            outcome.stderr, statuses.stderr
        );
        let expected = world.shell(&state(&bare)).succeeds().stdout;
        if is_killed {
            crash(&world, agent);
            history += "killed\n";
            agent = start();
        }
        let deadline = Instant::now() + Duration::from_secs(20);
        eventually("both sides as the bare run left them", || {
            let seen = [world.shell(&state(&boxed)).stdout, agent.shell(&state(&boxed)).stdout];
            assert!(
                Instant::now() < deadline,
                "{history}\nexpected:\n{expected}\nhost:\n{}\ninside:\n{}",
                seen[0],
                seen[1]
            );
            seen == [expected.as_str(); 2]
        });
    }
    agent.finish().succeeds().never_shows("held").never_shows("/agent/");
    assert_eq!(world.shell(&state(&boxed)).stdout, world.shell(&state(&bare)).stdout, "{history}");
    world.shell(&format!("cd {boxed}; git fsck --no-dangling")).succeeds();
}

/// With fixed dates, equal commits have equal ids.
const FIXED: &str =
    "export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true";

/// `b0` and `b1` conflict, and `b2` changes start-up files.
const ORIGIN: &str = "git config uploadpack.allowFilter true; mkdir near far .vscode
    for file in f0 f1 f2 near/f0 near/f1 near/f2 far/f0 .envrc .vscode/settings.json; do echo one > $file; done
    git add .; git commit -qm One; echo two > far/f0; git commit -qam Two
    for k in 0 1; do git switch -qc b$k main; echo $k | tee f0 near/f0 > far/f$k; git add .; git commit -qm B$k; done
    git switch -qc b2 main; echo new | tee .envrc .vscode/settings.json > .mcp.json; git add .; git commit -qm B2
    git switch -q main";

/// `%N` stands for a number that is new, and `%K` for 0, 1 or 2.
const COMMANDS: &[&str] = &[
    "echo %N >> f%K",
    "echo %N >> f%K; git commit -qam %N",
    "echo text > %N.new; git add %N.new; git commit -qm %N",
    "mkdir -p d%K; echo %N > 'd%K/with space'; git add d%K",
    "echo %N > %N.txt; git add --intent-to-add %N.txt",
    "git rm -qf f%K",
    "git mv f%K moved-%N",
    "chmod +x f%K; ln -sf f%K link-%K; git add -A",
    "git add -A",
    "git commit -qm %N",
    "git commit -q --amend -m %N",
    "git reset -q HEAD~ -- f%K",
    "git reset -q --hard",
    "git reset -q --hard origin/b%K",
    "git restore --staged --worktree .",
    "git clean -qfd",
    "git switch -qc topic-%N",
    "git switch -q b%K",
    "git switch -q main",
    "git switch -q --detach HEAD~",
    "git branch -f keep-%K",
    "git branch -D keep-%K",
    "git branch -m keep-%K keep-%K/%N",
    "git tag -fa v%K -m %N",
    "git tag -d v%K",
    "git notes add -fm %N",
    "echo %N >> f%K; git stash -q",
    "echo %N > %N.txt; git stash -qu",
    "git stash pop -q",
    "git stash drop -q stash@{1}",
    "git merge -q origin/b%K",
    "git merge --abort",
    "git rebase -q origin/b%K",
    "git add -A; git rebase --continue",
    "git rebase --abort",
    "git cherry-pick origin/b0 origin/b1",
    "git cherry-pick --abort",
    "git revert --no-edit HEAD",
    "git fetch -q origin b%K:fetched-%K",
    "git pack-refs --all",
];
