//! Starts a real sandbox, in a process of its own: under sudo, making one gives up root.

use std::env;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use sandbox_runner::{Enforcer, Sandbox, Spec};

use sandbox_workspace::layout::Layout;

#[derive(Clone, Copy, ValueEnum)]
pub enum Probe {
    Isolation,
    Netfilter,
    Ebpf,
}

impl Probe {
    /// Runs the probe in a child, and returns its complaint.
    pub fn run(self) -> anyhow::Result<()> {
        let name = self.to_possible_value().context("the probe has no name")?;
        let mut child = Command::new(env::current_exe()?);
        let output = child.args(["doctor", "--probe", name.get_name()]).stdin(Stdio::null()).output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim().trim_start_matches("sandbox: "));
        Ok(())
    }

    /// The runner checks an enforcer with a connection of its own, so the command only looks at its confinement.
    pub fn run_here(self) -> anyhow::Result<ExitCode> {
        let sandbox = Sandbox::create(Some(match self {
            Self::Isolation => Enforcer::Direct,
            Self::Netfilter => Enforcer::Netfilter,
            Self::Ebpf => Enforcer::Ebpf,
        }))?;
        let (prepared, _network) = sandbox.prepare(Spec {
            command: ["/bin/sh", "-c", IS_FILTERED].map(Into::into).into(),
            directory: "/".into(),
            mounts: Layout::system()?.into_mounts(),
            ..Spec::default()
        })?;
        let status = prepared.start()?.wait()?.status;
        ensure!(status == 0, "a shell in the sandbox did not find itself confined (status {status})");
        Ok(ExitCode::SUCCESS)
    }
}

const IS_FILTERED: &str =
    r#"while read -r name value; do [ "$name$value" = Seccomp:2 ] && exit; done < /proc/self/status; exit 1"#;
