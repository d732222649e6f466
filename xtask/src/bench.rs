//! `cargo xtask bench`: installs the peers, builds with optimisation, and starts `tests/bench`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use nix::unistd::geteuid;
use sandbox_tests::locations;

use crate::execute::execute;
use crate::tools;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    ensure!(geteuid().is_root(), "the benchmark needs root, for the eBPF enforcer and for Squid");
    let programs = [("nginx", "nginx"), ("bwrap", "bubblewrap"), ("openssl", "openssl"), ("curl", "curl")];
    tools::require(&[&tools::FOR_A_WORLD[..], &programs].concat())?;
    let (tools, target) = (tools::fetch()?, locations::project().join("target"));
    if !args.arguments.iter().any(|argument| argument == "--few-peers") {
        tools::require(&[("squid", "squid-openssl"), ("socat", "socat"), ("rg", "ripgrep")])?;
        install_peers(&tools, &target.join("peers"))?;
    }
    let packages = ["sandbox", "sandbox-standin", "sandbox-bench"].map(|name| format!("--package={name}"));
    execute(locations::cargo().args(["build", "--release", "--target-dir"]).arg(&target).args(packages))?;
    let binaries = target.join("release");
    execute(
        Command::new(binaries.join("sandbox-bench")).args(args.arguments).env("SANDBOX_BINARIES", binaries),
    )
}

fn install_peers(tools: &Path, peers: &Path) -> anyhow::Result<()> {
    let program = |name| Command::new(tools.join("conda/bin").join(name));
    if !peers.join("python/bin/mitmdump").exists() {
        execute(program("python3").args(["-m", "venv"]).arg(peers.join("python")))?;
        execute(Command::new(peers.join("python/bin/pip")).args([
            "install",
            "--quiet",
            "mitmproxy==12.3.2",
        ]))?;
    }
    if !peers.join("npm/node_modules/.bin/srt").exists() {
        let mut npm = program("node");
        npm.arg(tools.join("conda/bin/npm")).args([
            "install",
            "@anthropic-ai/sandbox-runtime@0.0.84",
            "--prefix",
        ]);
        execute(npm.arg(peers.join("npm")))?;
    }
    // Its later releases download V8 while they build.
    if !peers.join("cargo/bin/httpjail").exists() {
        execute(locations::cargo().args(["install", "httpjail@0.1.1", "--root"]).arg(peers.join("cargo")))?;
    }
    Ok(())
}
