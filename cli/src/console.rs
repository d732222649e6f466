//! `sandbox console`.

use std::io::{self, BufRead, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use nix::sys::signal::{SigSet, Signal};
use sandbox_common::private;
use sandbox_console::{Config, Console, Entrance, Listener, Provider};
use sandbox_host::{HostCommands, read_secret};
use sandbox_receipts::{default_folder, person};
use tokio::signal::unix::{SignalKind, signal};

use crate::listening::{TlsArgs, address};
use crate::output::say;
use crate::paths;
use crate::store::StoreArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The address to listen on; any but loopback needs TLS or --behind-tls-proxy [default: 127.0.0.1:8378]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    tls: TlsArgs,
    /// Show the logs in this folder; may be repeated [default: that of all receipts]
    #[arg(long, value_name = "FOLDER")]
    receipts: Vec<PathBuf>,
    /// Trust logs signed by the public keys in this file, in place of this host's; may be repeated
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(serve(args))
}

async fn serve(args: Args) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (access, state) = (args.store.open()?, paths::state()?);
    let settings = access.live.starting().settings.console.clone();
    let listener = args.listen(&settings)?;
    let entrance = match settings.oidc {
        None => Entrance::Link(person()),
        Some(oidc) => {
            let secret =
                oidc.client_secret.map(|source| read_secret(&source, &HostCommands::without_agent()));
            let client_secret =
                secret.transpose().context("cannot read the client_secret of [console.oidc]")?;
            Entrance::Provider(Provider { issuer: oidc.issuer, client_id: oidc.client_id, client_secret })
        }
    };
    let mut receipts = args.receipts;
    if receipts.is_empty() {
        private::create_folder(receipts.push_mut(default_folder(&state)))
            .context("cannot make the state folder")?;
    }
    access.store.check().await?;
    if !access.is_approver() {
        say(format_args!("warning: {}", sandbox_state::Error::NotApprover));
    }
    let is_accepted =
        |file: &_, digest: &_| matches!(crate::policy::accept::unaccepted(file, Some(digest)), Ok(None));
    let config = Config { access, entrance, state, receipts, keys: args.keys, is_accepted };
    let console = Console::open(config, listener.address()?)?;

    say(format_args!("the console listens on {}", listener.address()?));
    match console.invite() {
        Some(link) => {
            say("this link signs you in, once; press Enter for another");
            writeln!(io::stdout(), "{link}")?;
            invite_on_enter(console.clone())?;
        }
        None => say(format_args!("approvers sign in at {}", console.url())),
    }
    tokio::select! {
        () = sandbox_console::serve(console.clone(), listener) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    console.close().await?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn listen(&self, settings: &sandbox_policies::Console) -> anyhow::Result<Listener> {
        let is_secure = settings.url.as_ref().is_some_and(|url| url.scheme() == "https");
        let port = settings
            .address()
            .filter(|_| !is_secure)
            .map_or(sandbox_policies::Console::PORT, |(_, port)| port);
        let address = self.listen.unwrap_or(([127, 0, 0, 1], port).into());
        self.tls.require_for(address)?;
        ensure!(
            is_secure || !self.tls.is_used(),
            "with TLS, the console must know its name: set url = \"https://…\" under [console] in the policy"
        );
        let hint = || {
            format!("cannot listen on {address}; if a console runs there already, use it or pass --listen")
        };
        Listener::bind(address, self.tls.config()?).with_context(hint)
    }
}

/// A thread of its own, since a read of stdin cannot be cancelled.
fn invite_on_enter(console: Arc<Console>) -> io::Result<()> {
    let invite = move || {
        // As a background job, the read then fails instead of stopping the whole console.
        SigSet::from(Signal::SIGTTIN).thread_block()?;
        io::stdin().lock().lines().try_for_each(|line| {
            line.and_then(|_| writeln!(io::stdout(), "{}", console.invite().unwrap_or_default()))
        })
    };
    std::thread::Builder::new().spawn(invite).map(drop)
}
