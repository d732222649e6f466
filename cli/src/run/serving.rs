//! The proxy of a run, on a thread of its own. The main thread is kept for signals.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use sandbox_assembly::Running;
use sandbox_policies::Agent;
use sandbox_proxy::{Inside, Tally};
use sandbox_runner::{Network, Terminal};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::credentials::Credentials;
use crate::approvals;

/// A proxy at work.
pub struct Serving {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Tally>,
}

impl Serving {
    pub fn start(
        running: Arc<Running>,
        agent: &Agent,
        Credentials { authority, github: credential, keys }: Credentials,
        Network { listeners, dns, host_ports, dialer }: Network,
        terminal: Option<Terminal>,
    ) -> anyhow::Result<Self> {
        let published = agent.published_ports.iter().map(|&port| publish(port)).collect::<Result<_, _>>()?;
        let (agent, dialer) = (agent.name.clone(), Arc::new(move |port| dialer.connect(port)));
        let inside =
            Inside { agent, authority, credential, keys, listeners, dns, host_ports, published, dialer };

        // One thread is fastest: a call is too short to be worth handing to another.
        let runtime = Builder::new_current_thread().enable_all().build().context(FAILURE)?;
        let in_runtime = runtime.enter();
        if let Some((inbox, terminal)) = running.inbox().zip(terminal)
            && running.access().is_approver()
        {
            approvals::attach_terminal(inbox.clone(), terminal);
        }
        running.proxy.serve(inside).context(FAILURE)?;
        drop(in_runtime);

        let (stop, stopped) = oneshot::channel();
        let serve = move || {
            let tally = runtime.block_on(async {
                let _ = stopped.await;
                running.proxy.finish().await
            });
            // A name look-up that hangs must not hold up the exit.
            runtime.shutdown_background();
            tally
        };
        Ok(Self { stop, thread: thread::Builder::new().spawn(serve).context(FAILURE)? })
    }

    /// Lets the writes under way end, and says what the proxy did.
    pub fn finish(self) -> anyhow::Result<Tally> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the proxy failed, so the agent had no network from then on"))
    }
}

/// Listens on the host's localhost for one of `ports.publish`.
fn publish(port: u16) -> anyhow::Result<(u16, TcpListener)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    Ok((port, listener.with_context(|| format!("cannot publish port {port} on localhost"))?))
}

const FAILURE: &str = "cannot start the proxy";
