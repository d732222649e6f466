//! An interactive agent, in a real terminal.

use sandbox_tests::{World, eventually};

#[test]
fn the_agent_has_a_terminal_of_its_own() {
    let world = World::new();
    world.write("inject.py", "import fcntl, termios\nfcntl.ioctl(0, termios.TIOCSTI, b'x')");
    let terminal = world.terminal();
    terminal.enter("stty -g > before; sandbox run -- env PS1='inner> ' bash --norc; stty -g | cmp - before && echo re$?stored");
    terminal.wait_for("\ninner>");
    terminal.enter("echo $(ls /dev/pts) $(stty size); python3 inject.py");
    terminal.wait_for("0 ptmx 40 120");
    terminal.wait_for("PermissionError");

    terminal.resize(100, 30);
    terminal.enter("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; echo size $(stty size)");
    terminal.wait_for("size 30 100");
    terminal.enter("stty raw -echo; kill -KILL $$");
    terminal.wait_for("re0stored");
}

#[test]
fn ctrl_c_interrupts_the_command() {
    let world = World::new();
    let terminal = world.terminal();
    for (rest, run) in [("", "plain"), ("| cat", "piped"), ("< /dev/null", "no-input")] {
        terminal.enter(&format!("clear; sandbox run -- sh -c 'echo {run} $?; sleep 1000' {rest}"));
        terminal.wait_for(&format!("{run} 0"));
        terminal.press("C-c");
        terminal.wait_for("sandbox: receipts:");
        terminal.enter("echo status ${PIPESTATUS[0]}");
        terminal.wait_for("status 130");
    }
}

#[test]
fn ctrl_z_suspends_and_fg_resumes() {
    let world = World::new();
    let terminal = world.terminal();
    for (rest, run) in [("", "plain"), ("| cat", "piped")] {
        terminal
            .enter(&format!("clear; sandbox run -- sh -c 'echo {run} $?; read line; echo got $line' {rest}"));
        terminal.wait_for(&format!("{run} 0"));
        terminal.press("C-z");
        terminal.wait_for("Stopped");
        terminal.enter("echo outer $((6 * 7)); fg");
        terminal.wait_for("outer 42");
        eventually("the job in front", || {
            terminal.tmux(&["display", "-p", "#{pane_current_command}"]) == "sandbox\n"
        });
        terminal.enter("typed");
        terminal.wait_for("got typed");
        terminal.wait_for("sandbox: receipts:");
    }
}

#[test]
fn a_background_job_leaves_the_keyboard_alone() {
    let world = World::new();
    let terminal = world.terminal();
    terminal.enter("sandbox run -- sh -c 'echo started $?; read line; echo got $line' &");
    terminal.wait_for("started 0");
    terminal.enter("jobs; fg");
    terminal.wait_for("Running");
    terminal.enter("typed");
    terminal.wait_for("got typed");
}

#[test]
fn a_full_screen_program_draws_reads_keys_and_follows_the_window() {
    let world = World::new();
    world.write("screen.py", FULL_SCREEN);
    let terminal = world.terminal();
    terminal.enter("TERM=xterm TERMINFO=~/../tools/share/terminfo sandbox run -- python3 screen.py");
    terminal.wait_for("120x40 start");
    terminal.press("Up");
    terminal.wait_for("120x40 KEY_UP");
    terminal.resize(90, 20);
    terminal.wait_for("90x20 KEY_RESIZE");
    terminal.press("q");
    assert!(!terminal.wait_for("sandbox: receipts:").contains("KEY_RESIZE"));
}

const FULL_SCREEN: &str = r#"
import curses
def show(screen, key="start"):
    while key != "q":
        screen.erase()
        screen.addstr(5, 5, "{1}x{0} {2}".format(*screen.getmaxyx(), key))
        key = screen.getkey()
curses.wrapper(show)
"#;
