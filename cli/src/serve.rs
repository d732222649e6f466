//! `sandbox serve`: the gateway.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use sandbox_assembly::{Assembly, Plan, Running};
use sandbox_host::HostCommands;
use sandbox_policies::Live;
use sandbox_proxy::Gateway;
use sandbox_receipts::Opening;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::listening::{TlsArgs, address};
use crate::logging::Format;
use crate::writes::WriteArgs;
use crate::{paths, policy, writes};

#[derive(clap::Args)]
pub struct Args {
    /// The policy, with an agent for each caller [default: the default policy]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The address to listen on; any but loopback needs TLS or --behind-tls-proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8377", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    tls: TlsArgs,
    /// The gateway's address as callers see it [default: the Host of each request]
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// Serve /healthz and /metrics on this address
    #[arg(long, value_name = "ADDR", value_parser = address)]
    admin_listen: Option<SocketAddr>,
    /// The folder for the logs [default: that of all receipts]
    #[arg(long, value_name = "FOLDER")]
    receipts: Option<PathBuf>,
    /// Start a new log once this one has so many bytes
    #[arg(long, value_name = "BYTES", default_value_t = 256 << 20, value_parser = clap::value_parser!(u64).range(4096..))]
    roll_size: u64,
    /// Start a new log once this one is so old
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = sandbox_policies::duration)]
    roll_age: Duration,
    /// The form of the lines on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: Format,
    #[command(flatten)]
    writes: WriteArgs,
    #[command(flatten)]
    ceilings: policy::Ceilings,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.tls.require_for(args.listen)?;
    let live = Arc::new(policy::load_file(
        &args.policy.clone().map_or_else(paths::default_policy, Ok)?,
        &args.ceilings,
    )?);
    ensure!(!live.starting().agents.is_empty(), "the policy has no agent: add an [agents.NAME] table");
    for (name, agent) in &live.starting().agents {
        agent.warnings().iter().for_each(|warning| tracing::warn!("{name}: {warning}"));
    }
    crate::run::set_own_limits()?;
    let assembly = Assembly::open(Plan {
        live: live.clone(),
        state: paths::state()?,
        commands: HostCommands::without_agent(),
        writes: args.writes.choose()?,
        task: args.writes.task.clone(),
    })?;
    tokio::runtime::Runtime::new()?.block_on(serve(args, live, assembly))
}

async fn serve(args: Args, live: Arc<Live>, assembly: Assembly) -> anyhow::Result<ExitCode> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    assembly.access.store.check().await?;
    let gateway = args.gateway().await?;
    let address =
        format!("http{}://{}", if gateway.tls.is_some() { "s" } else { "" }, gateway.listener.local_addr()?);
    let admin = gateway.admin.as_ref().map(TcpListener::local_addr).transpose()?;

    let folder = args.receipts.clone().unwrap_or(sandbox_receipts::default_folder(&paths::state()?));
    let first = folder.join(format!("{}.jsonl", assembly.run));
    let running = assembly.start(Some(first), args.opening(&live))?;
    let Running { proxy, log, .. } = &running;
    proxy.serve_gateway(gateway);
    admin.inspect(|admin| tracing::info!("health and metrics on http://{admin}"));
    tracing::info!("receipts in {}", folder.display());
    tracing::info!("listening on {address}");

    let (mut opened, mut opening_size) = (Instant::now(), log.size());
    loop {
        tokio::select! {
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            () = tokio::time::sleep(ROLL_CHECK) => {}
        }
        if opened.elapsed() >= args.roll_age || log.size() >= opening_size + args.roll_size {
            match running.roll_over(args.opening(&live)) {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error) => tracing::warn!("the log goes on in its old file: {error}"),
            }
            (opened, opening_size) = (Instant::now(), log.size());
        }
    }
    tracing::info!("letting the calls in progress finish");
    proxy.drain(DRAIN_TIME).await;
    proxy.finish().await;
    let concluded = running
        .conclude()
        .map(|unsent| writes::closing_lines(unsent).iter().for_each(|line| tracing::info!("{line}")));
    log.close(Some(0))?;
    concluded.map(|()| ExitCode::SUCCESS)
}

impl Args {
    async fn gateway(&self) -> anyhow::Result<Gateway> {
        let bind = async |address| {
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
        };
        Ok(Gateway {
            tls: self.tls.config()?,
            listener: bind(self.listen).await?,
            public_url: self.public_url.clone(),
            is_behind_proxy: self.tls.behind_tls_proxy,
            admin: match self.admin_listen {
                Some(address) => Some(bind(address).await?),
                None => None,
            },
        })
    }

    fn opening(&self, live: &Live) -> Opening {
        let agents: serde_json::Value =
            live.agents().iter().map(|agent| (agent.name.as_str(), agent.effective())).collect();
        Opening {
            command: vec!["sandbox".into(), "serve".into(), "--listen".into(), self.listen.to_string()],
            task: self.writes.task.clone(),
            policy: serde_json::json!({ "agents": agents }),
            ..Opening::default()
        }
    }
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let is_plain = |url: &url::Url| {
        matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.fragment().is_none()
    };
    let url = url::Url::parse(text)
        .ok()
        .filter(is_plain)
        .ok_or("expected an address such as https://gateway.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

const ROLL_CHECK: Duration = Duration::from_secs(1);
const DRAIN_TIME: Duration = Duration::from_secs(30);
