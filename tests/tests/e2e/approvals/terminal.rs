//! Answering at the run's own terminal.

use sandbox_tests::Terminal;

use super::*;

/// Starts `script` in the sandbox. In it, `post TEXT` comments and prints the status.
fn start<'w>(world: &'w World, script: &str) -> Terminal<'w> {
    let curl = format!(r#"curl -s -o reply -w 'status %{{http_code}}\n' https://api.github.com{COMMENTS}"#);
    world.write("agent.sh", format!("post() {{ {curl} -d \"{{\\\"body\\\":\\\"$1\\\"}}\"; }}\n{script}"));
    let terminal = world.terminal();
    terminal.enter("sandbox run -- sh agent.sh; echo \"ended $?\"");
    terminal
}

/// Waits for the prompt, then as long as a person would look at it.
fn read(terminal: &Terminal<'_>, text: &str) -> String {
    terminal.wait_for(text);
    std::thread::sleep(std::time::Duration::from_millis(1500));
    terminal.screen()
}

#[test]
fn a_person_approves_denies_with_a_reason_and_approves_for_the_run() {
    let world = world_with("");
    let terminal = start(&world, "post One; post Two; cp reply denial; post Three; post Four");
    let screen = read(&terminal, "body: One");
    assert!(screen.contains("Comment on acme/app#42, Crash on start"), "{screen}");
    terminal.press("y");
    read(&terminal, "body: Two");
    terminal.press("n");
    terminal.wait_for("Reason for the agent");
    terminal.enter("Too chatty");
    read(&terminal, "body: Three");
    terminal.press("a");
    terminal.wait_for("ended 0");
    assert!(world.read("denial").contains("Too chatty"));
    assert_eq!(sent_comments(&world), ["One", "Three", "Four"]);
}

#[test]
fn a_full_screen_agent_is_hidden_meanwhile_and_redrawn_after() {
    let world = world_with("");
    let agent = r"draw() { printf '\033[H\033[2JMY SCREEN\n'; }; trap draw WINCH; printf '\033[?1049h'; draw
        (while :; do printf '\033[20;1HIMITATION'; sleep 0.1; done) & post 'Hi\u001b[2J' & while :; do sleep 0.1; done";
    let terminal = start(&world, agent);
    let screen = read(&terminal, r"body: Hi\u{1b}[2J");
    assert!(!screen.contains("IMITATION") && !screen.contains("MY SCREEN"), "{screen}");
    terminal.press("y");
    assert!(!terminal.wait_for("MY SCREEN").contains("[y] approve"));
    eventually("the comment", || world.upstream_writes().len() == 1);
}

#[test]
fn neither_type_ahead_nor_an_imitation_nor_the_terminal_can_answer() {
    let world = world_with("");
    let agent = r"echo '[y] approve'; read imitated; echo y > /dev/tty
        (while :; do printf '\033[c\033[6n\033[?2026$p\033]11;?\007'; sleep 0.02; done) & post Hi";
    let terminal = start(&world, agent);
    terminal.wait_for("[y] approve");
    terminal.enter("y");
    // One command, so that a busy machine leaves no pause among the keys.
    let typing = "send-keys y ; run-shell -d 0.02 ; ".repeat(100);
    terminal.tmux(&typing.split_whitespace().collect::<Vec<_>>());
    read(&terminal, "body: Hi");
    world.upstream_saw_no_write();

    answer(&world, "deny");
    terminal.wait_for("ended 0");
    world.upstream_saw_no_write();
}

#[test]
fn a_long_write_scrolls_and_one_that_is_put_off_stays_in_the_queue() {
    let world = world_with("");
    let terminal = start(&world, r#"echo started; post "$(seq -s '\\n' 60 | sed 's/\\\\/\\/g')\\nThe end""#);
    assert!(!read(&terminal, "more lines below").contains("The end"));
    terminal.press("NPage");
    terminal.press("NPage");
    terminal.wait_for("The end");
    terminal.press("l");
    terminal.wait_for("started");
    answer(&world, "approve");
    terminal.wait_for("status 201");
}

#[test]
fn a_run_that_ends_during_a_prompt_gives_the_terminal_back() {
    let world = world_with("");
    let terminal = start(&world, "post Hi & until [ -e stop ]; do sleep 0.1; done");
    terminal.wait_for("body: Hi");
    world.write("stop", "");
    terminal.wait_for("ended 0");
    terminal.enter("echo $((6 * 7))th");
    terminal.wait_for("42th");
    assert_eq!(only_request(&world)["input"]["body"], "Hi");
}

#[test]
fn ctrl_c_leaves_the_prompt_and_a_second_one_stops_the_agent() {
    let world = world_with("");
    let terminal = start(&world, "echo started; post Hi");
    read(&terminal, "body: Hi");
    terminal.resize(40, 12);
    terminal.wait_for("┆");
    terminal.resize(120, 40);
    terminal.press("C-c");
    terminal.wait_for("started");
    terminal.press("C-c");
    terminal.wait_for("1 request left waiting");
    world.upstream_saw_no_write();
}

#[test]
fn a_push_shows_its_diff_and_one_key_approves_it_with_its_pull_request() {
    let world = world_with("");
    let pull = r#"curl -sf https://api.github.com/repos/acme/app/pulls -d '{"title":"Fix","head":"agent/fix","base":"main"}'"#;
    let terminal = start(&world, &format!("{COMMIT}; git push origin HEAD && {pull}"));
    let screen = read(&terminal, "[p] approve it and, unseen, one pull request from agent/fix");
    assert!(screen.contains("│ +fixed") && !screen.contains("has left"), "{screen}");
    terminal.press("p");
    terminal.wait_for("ended 0");
    assert_eq!(world.upstream_writes().len(), 2);
}
