//! The flags of `sandbox run`.

use std::ffi::OsString;
use std::path::PathBuf;

use sandbox_policies::call::Reason;

use crate::policy::PolicyArgs;
use crate::writes::WriteArgs;

#[derive(clap::Args)]
pub struct Args {
    /// The command and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub writes: WriteArgs,
    /// Start with an empty home, and keep nothing of it
    #[arg(long)]
    pub fresh_home: bool,
    /// Work in a lasting worktree of this name, on the branch agent/NAME, and leave this folder alone
    #[arg(long, value_name = "NAME")]
    pub worktree: Option<String>,
    /// Write the receipts to this new file [default: one in ~/.local/state/sandbox/receipts]
    #[arg(long, value_name = "FILE")]
    pub receipts: Option<PathBuf>,
    /// Exit with 1 if the command succeeded but a call was refused, for any reason or one of these
    #[arg(long, value_name = "REASONS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    pub fail_on_refusal: Option<Vec<Reason>>,
    /// What steers the agent's connections to the proxy
    #[arg(long, value_name = "ENFORCER", default_value = "auto", ignore_case = true)]
    pub enforcer: EnforcerChoice,
    #[command(flatten)]
    pub policy: PolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum EnforcerChoice {
    /// The best that works here
    Auto,
    /// An sk_lookup program; needs root
    Ebpf,
    /// A tproxy rule; needs no root
    #[value(alias = "iptables")]
    Netfilter,
}
