//! `cargo xtask ebpf`: builds the eBPF program, whose object is committed so that users need stable Rust alone.

use std::{env, fs};

use anyhow::{Context, ensure};
use sandbox_tests::locations;

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if the committed object is not what the source gives
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (project, committed) = (locations::project(), locations::project().join(OBJECT));
    let mut cargo = locations::cargo();
    cargo
        .args(["build", "--release", "--locked", "--target", TARGET, "-Z", "build-std=core", "--target-dir"])
        .arg(project.join("target/ebpf"))
        .current_dir(project.join("ebpf"))
        // No `core` is shipped for this target, and building it is not stable yet.
        .env("RUSTC_BOOTSTRAP", "1")
        .env_remove("RUSTFLAGS");
    if let Some(library) = env::var_os("RUST_SRC_PATH") {
        cargo.env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
    }
    crate::execute::execute(&mut cargo).context(
        "this needs `cargo install bpf-linker@0.10.3 --locked`, and Rust's source: \
         `rustup component add rust-src`, or its `library` folder in RUST_SRC_PATH",
    )?;

    let built = fs::read(project.join("target/ebpf").join(TARGET).join("release/steer"))?;
    if args.check {
        ensure!(fs::read(committed)? == built, "{OBJECT} is not what ebpf/ gives: run `cargo xtask ebpf`");
        return Ok(());
    }
    Ok(fs::write(committed, built)?)
}

const OBJECT: &str = "runner/src/network/steer.bpf.o";
const TARGET: &str = "bpfel-unknown-none";
