//! `cargo xtask demo`: an example agent in the real sandbox, with no token, network or root.

use std::io::{IsTerminal, stdout};
use std::{env, fs};

use anyhow::ensure;
use sandbox_tests::control::PUBLIC_ADDRESS;
use sandbox_tests::{World, locations};

use crate::execute::execute;
use crate::tools;

pub fn run() -> anyhow::Result<()> {
    tools::require(&[&tools::FOR_A_WORLD[..], &[("python3", "python3")]].concat())?;
    eprintln!("Building sandbox and a stand-in for GitHub. The first time, this takes a few minutes.");
    let world = World::new();
    let example = locations::project().join("examples/demo");
    world.write("agent.py", fs::read(example.join("agent.py"))?);
    let policy = fs::read_to_string(example.join("policy.toml"))?;
    world.policy(&policy);

    heading("1. The policy");
    print!("{policy}");

    heading("2. The agent");
    sandbox(&world, "run -- python3 agent.py")?;

    heading("3. What reached GitHub");
    let requests = world.upstream_requests();
    for seen in &requests {
        println!("{} {}{}, with the real token added on the way", seen.method, seen.host, seen.path);
    }
    ensure!(matches!(&requests[..], [read] if read.has_token()), "only the read should have got through");

    heading("4. The receipts");
    let log = world.logs().pop().unwrap_or_default();
    let log = log.strip_prefix(world.home())?.display();
    sandbox(&world, &format!("receipts show ../{log}"))?;
    println!();
    sandbox(&world, &format!("receipts verify ../{log}"))
}

/// Shows a command as if it were typed, and runs it.
fn sandbox(world: &World, arguments: &str) -> anyhow::Result<()> {
    println!("{}", styled(CYAN, &format!("$ sandbox {arguments}")));
    let mut command =
        world.sandbox(arguments).env("GITHUB_ADDRESS", PUBLIC_ADDRESS.to_string()).into_command();
    execute(command.stdin(std::process::Stdio::null()))
}

fn heading(text: &str) {
    println!("\n{}\n", styled(BOLD, text));
}

fn styled(style: u8, text: &str) -> String {
    let is_plain = !stdout().is_terminal() || env::var_os("NO_COLOR").is_some();
    if is_plain { text.into() } else { format!("\x1b[{style}m{text}\x1b[0m") }
}

const BOLD: u8 = 1;
const CYAN: u8 = 36;
