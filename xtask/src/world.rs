//! `cargo xtask world`: a shell in a test world, for trying things by hand.

use std::ffi::OsString;

use sandbox_tests::{TOKEN, World, locations};

use crate::tools;

#[derive(clap::Args)]
pub struct Args {
    /// A command to run in the place of the shell
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

pub fn run(Args { command }: Args) -> anyhow::Result<()> {
    tools::require(&tools::FOR_A_WORLD)?;
    eprintln!("Building sandbox and a stand-in for GitHub. The first time, this takes a few minutes.");
    locations::binaries();
    let world = World::new();
    // The user's own git reaches the stand-in as it would reach GitHub.
    let helper = format!("!f() {{ echo username=x-access-token; echo password={TOKEN}; }}; f");
    world.outside("git").args(["config", "--global", "credential.helper", &helper]).output().succeeds();
    world.shell("git clone -q https://github.com/acme/app .").succeeds();
    eprintln!(
        "You are in a clone of acme/app, on a network with nothing but a stand-in for GitHub. Try:\n\
         \x20 sandbox run --repo acme/app --preset coding-agent --branch 'agent/*' -- bash\n\
         All of {} is removed when you leave.",
        world.path("").display()
    );
    let (program, arguments) =
        command.split_first().map_or(("bash".as_ref(), &[][..]), |(first, rest)| (first.as_os_str(), rest));
    let shell = world
        .outside(program)
        .args(arguments)
        .env("GITHUB_TOKEN", TOKEN)
        .env("TERM", std::env::var_os("TERM").unwrap_or_default());
    let status = shell.into_foreground().status()?;
    drop(world);
    std::process::exit(status.code().unwrap_or(1))
}
