//! `sandbox run`: wires the runner, the proxy and the log together, from top to bottom.

mod actions;
mod environment;
pub mod git;
mod keystore;
pub mod layout;
mod serving;
mod summary;
mod trust;
mod world;

use std::ffi::OsString;
use std::fmt::Display;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sandbox_github::Hosts;
use sandbox_policies::call::Reason;
use sandbox_proxy::{Authority, Config, Inside, Proxy, new_credential, token};
use sandbox_receipts::text::visible;
use sandbox_receipts::{Keys, Log, Opening, RunId};
use sandbox_runner::{Enforcer, Network, Sandbox, Spec};

use self::actions::CommandsStopped;
use self::environment::{Environment, Secrets};
use self::git::Git;
use self::serving::Serving;
use self::summary::Summary;
use crate::approvals::{self, OversightArgs};
use crate::policy::{PolicyArgs, accept};
use crate::{output, paths, store};

#[derive(clap::Args)]
pub struct Args {
    /// The command and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    oversight: OversightArgs,
    /// Start with an empty home, and keep nothing of it
    #[arg(long)]
    fresh_home: bool,
    /// Write the receipts to this new file [default: one in ~/.local/state/sandbox/receipts]
    #[arg(long, value_name = "FILE")]
    receipts: Option<PathBuf>,
    /// Exit with 1 if the command succeeded but a call was refused, for any reason or one of these
    #[arg(long, value_name = "REASONS", num_args = 0..=1, require_equals = true, value_delimiter = ',')]
    fail_on_refusal: Option<Vec<Reason>>,
    /// What steers the agent's connections to the proxy
    #[arg(long, value_name = "ENFORCER", default_value = "auto", ignore_case = true)]
    enforcer: EnforcerChoice,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum EnforcerChoice {
    /// The best that works here
    Auto,
    /// An sk_lookup program; needs root
    Ebpf,
    /// A tproxy rule; needs no root
    #[value(alias = "iptables")]
    Netfilter,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // First, so that the namespaces are made while we plan, and so that under sudo we read nothing as root.
    let sandbox = Sandbox::create(match args.enforcer {
        EnforcerChoice::Auto => None,
        EnforcerChoice::Ebpf => Some(Enforcer::Ebpf),
        EnforcerChoice::Netfilter => Some(Enforcer::Netfilter),
    })?;
    set_own_limits()?;
    let (mut live, name) = args.policy.load()?;
    let (agent, settings) = (live.starting().agents[&name].clone(), live.starting().settings.clone());
    let (state, run) = (paths::state()?, RunId::generate()?);

    let (mut layout, directory) = world::lay_out(&args, &live, &agent)?;
    token::distrust(layout.writable().iter().cloned().chain([layout.homes().to_owned()]));
    let mut exposure = None;
    if let Some(file) = live.path().map(|file| layout.resolve(file)).transpose()?
        && layout.is_exposed(&file)
    {
        // The mount lasts only until the user saves the file by renaming another over it.
        layout.freeze(&file);
        exposure = accept::note_exposed(&mut live)?;
    }
    let (keys, store) = (Arc::new(Keys::open(&state)?), store::open(&settings)?);
    if settings.state.is_some() {
        store::block_on(async { Ok(store.check().await?) })?;
    }
    let oversight = args.oversight.open(&settings, store.clone(), keys.clone(), run)?;
    for file in args.receipts.iter().chain(&args.oversight.defer) {
        world::reserve(file, &mut layout)?;
    }

    let (authority, credential, secrets) =
        (Authority::generate()?, new_credential(), Secrets::of(live.starting()));
    world::redact_settings(&mut layout, &secrets);
    let mut environment = Environment::inherit(&agent.env, &secrets);
    environment.set("PWD", &directory);
    world::introduce(&mut environment, &credential, &settings, &layout);
    let attached = world::attach_keys(&agent, &mut environment)?;
    trust::install(authority.certificate_der(), &mut layout, &mut environment);
    let (environment, withheld) = environment.into_parts();
    let published = serving::publish(&agent.published_ports)?;
    let mut git = Git::cover(&mut layout, &state, Hosts::new(settings.host.as_deref()).web_host())?;

    let attached_hosts = agent.credentials.iter().map(|credential| &credential.hosts);
    let (prepared, Network { listeners, dns, host_ports, dialer }) = sandbox.prepare(Spec {
        command: args.command.clone(),
        environment,
        directory,
        mounts: layout.into_mounts(),
        host_ports: agent.host_ports.clone(),
        direct_ports: attached_hosts.chain([&agent.hosts]).flat_map(|hosts| hosts.ports()).collect(),
    })?;
    let enforcer = prepared.enforcer();

    let receipts = args.receipts.unwrap_or_else(|| sandbox_receipts::default_path(&state, run));
    let opening = Opening {
        agent: Some(name.clone()),
        command: args.command.iter().map(|word| secrets.redact(&word.to_string_lossy())).collect(),
        task: args.oversight.task.as_deref().map(|task| secrets.redact(task)),
        enforcer: Some(enforcer.to_string()),
        policy: agent.effective(),
    };
    let log = Log::create(&receipts, run, &keys, opening)?;

    let (live, runtime) = (Arc::new(live), Serving::runtime()?);
    let in_runtime = runtime.enter();
    let config = Config {
        live: live.clone(),
        log: log.clone(),
        store,
        oversight: oversight.clone(),
        spool_folder: state,
    };
    let proxy = Proxy::new(config);
    let dialer = Arc::new(move |port| dialer.connect(port));
    let (agent, keys) = (name.clone(), attached);
    proxy.serve(Inside {
        agent,
        authority,
        credential,
        keys,
        listeners,
        dns,
        host_ports,
        published,
        dialer,
    })?;
    if let Some(terminal) = prepared.terminal() {
        approvals::attach_terminal(&oversight, terminal);
    }
    drop(in_runtime);
    git.wait_until_ready()?;
    let serving = Serving::start(runtime, proxy)?;

    let _commands = CommandsStopped::in_a_job();
    let mut running = prepared.start();
    let status = running.as_mut().map_err(|error| error.clone()).and_then(|running| running.wait());
    // After a failure something may still be alive inside. Otherwise the namespaces go while we finish.
    let _running = running.ok().filter(|_| status.is_ok());

    let tally = serving.finish();
    drop((git, exposure));
    let concluded = args.oversight.conclude(&oversight);
    let closed = log.close(status.as_ref().ok().map(|&status| status.into()));
    let (mut status, tally) = (status?, tally?);

    let (policy, withheld) = (live.path(), &withheld);
    Summary { agent: &name, policy, enforcer, withheld, tally: &tally, receipts: &receipts }.print();
    let mut has_failed = args.fail_on_refusal.is_some_and(|reasons| summary::has_refusal(&tally, &reasons));
    for error in [concluded.err(), closed.err().map(anyhow::Error::from)].into_iter().flatten() {
        output::say(format_args!("{error:#}"));
        has_failed = true;
    }
    if status == 0 && has_failed {
        status = 1;
    }
    Ok(ExitCode::from(status))
}

/// The command keeps the limits that it was started with, since init has its own copy by now.
pub fn set_own_limits() -> nix::Result<()> {
    // A core dump would put the token into the workspace.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}

/// A line on stderr that may hold names which the agent chose.
fn remark(text: impl Display) {
    output::say(visible(&text.to_string()));
}

/// Makes a folder, and those above it, that only the user can enter.
fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// `N` random bytes, in hexadecimal.
fn random_hex<const N: usize>() -> String {
    let bytes = ring::rand::generate::<[u8; N]>(&ring::rand::SystemRandom::new());
    hex::encode(bytes.expect("the kernel gives random bytes").expose())
}
