//! `sandbox run`: wires the runner, the proxy and the log together, from top to bottom.

mod actions;
mod credentials;
mod serving;
mod summary;
mod world;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use nix::sys::resource::{Resource, getrlimit, setrlimit};

use sandbox_assembly::{Assembly, Plan};
use sandbox_common::random::hex as random_hex;
use sandbox_common::text::remark;
use sandbox_policies::call::Reason;
use sandbox_receipts::Opening;
use sandbox_runner::{Enforcer, Sandbox};

use self::actions::CommandsStopped;
use self::credentials::Credentials;
use self::serving::Serving;
use self::summary::Summary;
use self::world::World;
use crate::policy::PolicyArgs;
use crate::writes::WriteArgs;
use crate::{output, paths, writes};
use sandbox_workspace::environment::Secrets;

#[derive(clap::Args)]
pub struct Args {
    /// The command and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    writes: WriteArgs,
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

pub fn run(mut args: Args) -> anyhow::Result<ExitCode> {
    // First, so that the namespaces are made while we plan, and so that under sudo we read nothing as root.
    let sandbox = Sandbox::create(match args.enforcer {
        EnforcerChoice::Auto => None,
        EnforcerChoice::Ebpf => Some(Enforcer::Ebpf),
        EnforcerChoice::Netfilter => Some(Enforcer::Netfilter),
    })?;
    set_own_limits()?;
    args.policy.program = args.command.first().map(PathBuf::from);
    let (mut live, name) = args.policy.load()?;
    live.confine(&name).map_err(anyhow::Error::msg)?;
    let agent = live.starting().agents[&name].clone();
    agent.warnings().iter().for_each(remark);

    let files = world::lay_out(&args, &live, &agent)?;
    let commands = files.0.commands();
    let writes = args.writes.choose()?;
    let (credentials, secrets) = (Credentials::generate(&agent, &commands)?, Secrets::of(live.starting()));
    let World { spec, withheld, past, mut guards } =
        World::furnish(files, &args, &mut live, &agent, &credentials, &secrets)?;

    let (live, task) = (Arc::new(live), args.writes.task.as_deref().map(|task| secrets.redact_task(task)));
    let assembly = Assembly::open(Plan {
        live: live.clone(),
        state: paths::state()?,
        commands,
        writes,
        task: task.clone(),
    })?;

    let (mut prepared, network) = sandbox.prepare(spec)?;
    let enforcer = prepared.enforcer();
    let opening = Opening {
        agent: Some(name.clone()),
        command: secrets.redact_command(&args.command),
        task,
        enforcer: Some(enforcer.to_string()),
        policy: agent.effective(),
        ..Opening::default()
    };
    let running = Arc::new(assembly.start(args.receipts.clone(), opening)?);
    running.proxy.resume(&name, past, Vec::new());
    let (attempts, terminal) = (prepared.take_attempts(), prepared.terminal());
    let serving = Serving::start(running.clone(), &agent, credentials, network, attempts, terminal);
    let serving = serving.inspect_err(|_| drop(running.log.close(None)))?;

    let _commands = CommandsStopped::in_a_job();
    // A failure ends everything inside at once. Otherwise the empty namespaces go while we finish.
    let ended = guards.git.wait_until_ready().and_then(|()| Ok(prepared.start()?.wait()?));

    let tally = serving.finish();
    drop(guards);
    let concluded = running.conclude().map(writes::report);
    let closed = running.log.close(ended.as_ref().ok().map(|ended| ended.status.into()));
    let (ended, tally) = (ended?, tally?);

    let (policy, withheld, before_flags) = (live.path(), &withheld, &args.policy.before_flags(&live, &name));
    Summary {
        agent: &name,
        policy,
        before_flags,
        enforcer,
        withheld,
        tally: &tally,
        receipts: &running.receipts,
    }
    .print();
    let mut has_failed = args.fail_on_refusal.is_some_and(|reasons| summary::has_refusal(&tally, &reasons));
    for error in [concluded.err(), closed.err().map(anyhow::Error::from)].into_iter().flatten() {
        output::say(format_args!("{error:#}"));
        has_failed = true;
    }
    Ok(ExitCode::from(if ended.status == 0 && has_failed { 1 } else { ended.status }))
}

/// The command keeps the limits that it was started with, since init has its own copy by now.
pub fn set_own_limits() -> nix::Result<()> {
    // A core dump would put the token into the workspace.
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)
}
