//! What a person is shown of a push.

use super::*;

/// Puts `list.txt` and `old.txt` on `agent/fix` at GitHub, with nobody asked.
fn world_with_branch() -> World {
    let world = world_with("approval = 'skip'");
    let files = "seq 1 400 > list.txt; echo gone > old.txt; git add .; git commit -qm 'Add a list'";
    world.run("", &format!("{COMMIT}; {files}; git push -q origin HEAD")).succeeds();
    set_policy(&world, "");
    world.forget_requests();
    world
}

fn details(world: &World) -> String {
    let lines: Vec<String> = serde_json::from_value(only_request(world)["details"].take()).unwrap();
    lines.join("\n")
}

const EDITS: &str = "cd app; sed -i 's/^200$/two hundred/' list.txt; git rm -q old.txt
    git commit -qam 'Spell it out' -m 'Numbers are hard.'
    sed -i 's/^300$/three hundred/' list.txt; chmod +x fix.txt; ln -s /etc/passwd link
    printf '\\377\\0' > blob.bin; git add .; git commit -qm 'And more'; git push origin HEAD";

#[test]
fn a_push_shows_each_commit_with_the_diff_that_git_gives() {
    let world = world_with_branch();
    world.run("", EDITS).fails().complains("approval");
    let shown = details(&world);
    let mut rest = shown.as_str();
    for part in [
        ":\n  Spell it out\n  \n  Numbers are hard.\n",
        "changed file: list.txt\n@@ -197,7 +197,7 @@\n 197\n 198\n 199\n-200\n+two hundred\n 201\n",
        "deleted file: old.txt\n@@ -1 +0,0 @@\n-gone\n",
        ": And more\n",
        "added file: blob.bin\nNOT SHOWN: 2 bytes",
        "changed file: fix.txt\n  was a plain file, becomes an executable\n\n",
        "added file: link\n  a symbolic link\n@@ -0,0 +1 @@\n+/etc/passwd\n",
        "changed file: list.txt\n@@ -297,7 +297,7 @@\n 297\n 298\n 299\n-300\n+three hundred\n",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is not in its place in\n{shown}")).1;
    }
    assert_eq!(only_request(&world)["title"], "Push agent/fix to acme/app");
    world.sandbox("approvals list").output().prints("│ +two hundred");
    world.upstream_saw_no_write();

    // Nobody reads the diff a second time, so its files are not fetched again.
    answer(&world, "approve");
    world.forget_requests();
    world.run("", "cd app; git push origin HEAD").succeeds();
    assert!(!world.upstream_calls().iter().any(|call| call.contains("/git/blobs/")));
}

#[test]
fn a_deferred_push_shows_its_diff() {
    let world = world_with_branch();
    world.run("--defer writes.bundle", EDITS).succeeds();
    let shown = world.sandbox("apply --show writes.bundle").output().succeeds();
    shown.prints("│ -200\n│ +two hundred\n").prints("│ +three hundred\n").prints("│   Numbers are hard.");
    world.upstream_saw_no_write();
}

#[test]
fn a_force_push_says_so_and_lists_the_commits_that_it_drops() {
    let world = world_with_branch();
    let lost = world.shell("git -C app log -2 --abbrev=10 --format='  %h %s'").stdout;
    let rewrite =
        "cd app; git reset -q --hard HEAD~2; git commit -q --allow-empty -m Instead; git push -f origin HEAD";
    world.run("", rewrite).fails().complains("approval");
    assert_eq!(only_request(&world)["title"], "Force-push agent/fix to acme/app");
    let shown = details(&world);
    assert!(shown.contains(&format!("drops 2 commits from agent/fix:\n{lost}1 new commit:")), "{shown}");
    world.upstream_saw_no_write();
}

#[test]
fn a_change_of_line_endings_is_seen_but_not_those_that_a_whole_file_has() {
    let world = world_with_branch();
    let edits = r"cd app; printf 'gone\r\n' > old.txt; printf 'one\r\ntwo\r\n' > run.bat
        git add .; git commit -qm Endings; git push origin HEAD";
    world.run("", edits).fails().complains("approval");
    world.sandbox("approvals list").output().prints("│ -gone\n│ +gone\\r\n").prints("│ +one\n│ +two\n");
}

#[test]
fn what_a_diff_leaves_out_is_marked() {
    let world = world_with_branch();
    world.script(sandbox_tests::Script::on("GET /repos/acme/app/git/blobs/*").status(500));
    let large = "cd app; echo 401 >> list.txt; for n in 1 2 3; do seq ${n}00000 ${n}99999 > z$n.txt; done
        git add .; git commit -qm Large; git push origin HEAD";
    world.run("", large).fails().complains("approval");
    let shown = details(&world);
    assert!(shown.contains("changed file: list.txt\nNOT SHOWN: its content"), "{shown:.2000}");
    assert!(shown.contains("NOT SHOWN: the end of the diff, which is over 2 MiB"), "{shown:.2000}");
    assert!(shown.contains("\n+199999\n") && shown.len() < 3 << 20);
}

#[test]
fn a_force_push_through_the_api_says_so_too_and_asks_again_if_it_would_drop_more() {
    let world = world_with_branch();
    set_policy(&world, "allow = ['git/update-ref']");
    let older = world.shell("git -C app rev-parse HEAD^").stdout;
    let mut agent = world.agent("");
    let rewind = json!({ "sha": older.trim(), "force": true });
    let mut send = || agent.call("PATCH", "/repos/acme/app/git/refs/heads/agent/fix", rewind.clone());
    send().is_refused("approval-pending");
    assert!(only_request(&world)["title"].as_str().unwrap().starts_with("Force-push: Move heads/agent/fix"));
    assert!(details(&world).contains("drops 1 commit from agent/fix:"), "{}", details(&world));
    answer(&world, "approve");

    let file = json!({ "message": "A colleague's work", "branch": "agent/fix", "content": "eAo=" });
    world.github("PUT", "/repos/acme/app/contents/more.txt", file);
    send().is_refused("approval-pending");
    assert!(details(&world).contains("A colleague's work"));
    world.upstream_saw_no_write();
}
