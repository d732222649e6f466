//! In GitHub Actions, keeps the agent from the job's credentials and from steering later steps.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use anyhow::Context;
use sandbox_policies::InForce;
use sandbox_workspace::environment::COMMAND_FILES;
use sandbox_workspace::layout::Layout;

use sandbox_common::random;

/// Hides the job's files, but for the event that started it.
pub fn guard_files(layout: &mut Layout) -> anyhow::Result<()> {
    if !is_in_a_job() {
        return Ok(());
    }
    // actions/checkout keeps the job's token there, and the runner each step's script.
    env::var_os("RUNNER_TEMP").iter().for_each(|folder| layout.hide(Path::new(folder)));
    for file in COMMAND_FILES.iter().filter_map(env::var_os).filter(|file| !file.is_empty()) {
        layout.forbid(Path::new(&file), "the files that steer the job")?;
    }
    env::var_os("GITHUB_EVENT_PATH").iter().for_each(|file| layout.show_if_present(Path::new(file)));
    Ok(())
}

/// Filters the event as a reply from GitHub is filtered. Gives the strangers whose text it holds.
pub fn filter_event(layout: &mut Layout, policy: &InForce) -> anyhow::Result<Vec<String>> {
    let file = env::var_os("GITHUB_EVENT_PATH").filter(|file| is_in_a_job() && Path::new(file).is_file());
    let Some(file) = file.map(|file| layout.resolve(Path::new(&file))).transpose()? else {
        return Ok(Vec::new());
    };
    let failure = || format!("cannot read the job's event in {}", file.display());
    let event = fs::read(&file).with_context(failure)?;
    let (event, strangers) = sandbox_github::filter_event(policy, &event).with_context(failure)?;
    layout.replace(&file, event);
    Ok(strangers)
}

/// While this lives, the job's runner takes no line of output for a command.
pub struct CommandsStopped {
    token: String,
}

impl CommandsStopped {
    /// The runner reads commands from both streams, and stdout is the command's.
    pub fn in_a_job() -> Option<Self> {
        let stopped = is_in_a_job().then(|| Self { token: random::hex::<16>() })?;
        let _ = writeln!(io::stderr(), "::stop-commands::{}", stopped.token);
        Some(stopped)
    }
}

impl Drop for CommandsStopped {
    fn drop(&mut self) {
        // The two streams are read apart, and the agent's last lines on stdout must be dealt with first.
        std::thread::sleep(READING_TIME);
        let _ = writeln!(io::stderr(), "\n::{}::", self.token);
    }
}

fn is_in_a_job() -> bool {
    env::var_os("GITHUB_ACTIONS").is_some()
}

const READING_TIME: Duration = Duration::from_millis(500);
