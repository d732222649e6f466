//! Running the real binary in a world, and reading what it leaves behind.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::{Outcome, Program, TOKEN, World};

impl World {
    /// `sandbox` with these arguments, split as a shell would, and the real token in its environment.
    pub fn sandbox(&self, arguments: &str) -> Program {
        let arguments = shlex::split(arguments).expect("the arguments' quotes are closed");
        self.program(self.setup.user, "sandbox").env("GITHUB_TOKEN", TOKEN).args(arguments)
    }

    /// `sandbox run FLAGS --` under the world's enforcer. Add the command as arguments.
    pub fn inside(&self, flags: &str) -> Program {
        self.sandbox(&format!("run --enforcer {} {flags} --", self.setup.enforcer))
    }

    /// Runs a shell script in the sandbox. It stops at the first command that fails.
    #[track_caller]
    pub fn run(&self, flags: &str, script: &str) -> Outcome {
        self.inside(flags).args(["sh", "-ec", script]).output()
    }

    /// Saves the default policy, which a run without policy flags uses, and returns its path.
    pub fn policy(&self, toml: &str) -> PathBuf {
        self.write(self.home().join(".config/sandbox/policy.toml"), toml)
    }

    /// The folder of receipts, keys, approvals and counters.
    pub fn state(&self) -> PathBuf {
        self.home().join(".local/state/sandbox")
    }

    /// The receipt logs in the state folder, oldest first.
    pub fn logs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.state().join("receipts")).into_iter().flatten().flatten();
        let mut logs: Vec<_> = entries.map(|entry| entry.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
        logs.sort();
        logs
    }

    /// Every call of every run, as `sandbox receipts show --json` gives them.
    #[track_caller]
    pub fn receipts(&self) -> Vec<Value> {
        let show = |log| self.sandbox("receipts show --json").arg(log).output().json_lines();
        self.logs().into_iter().flat_map(show).collect()
    }
}
