//! The proxy of a run, on a thread of its own. The main thread is kept for signals.

use std::net::{Ipv4Addr, TcpListener};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use sandbox_proxy::{Proxy, Tally};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

/// A proxy at work.
pub struct Serving {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Tally>,
}

impl Serving {
    /// One thread is fastest: a call is too short to be worth handing to another.
    pub fn runtime() -> anyhow::Result<Runtime> {
        Builder::new_current_thread().enable_all().build().context("cannot start the proxy")
    }

    /// Runs what `proxy` has spawned on `runtime`.
    pub fn start(runtime: Runtime, proxy: Proxy) -> anyhow::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let serve = move || {
            let tally = runtime.block_on(async {
                let _ = stopped.await;
                proxy.finish().await
            });
            // A name look-up that hangs must not hold up the exit.
            runtime.shutdown_background();
            tally
        };
        Ok(Self { stop, thread: thread::Builder::new().spawn(serve).context("cannot start the proxy")? })
    }

    /// Lets the writes under way end, and says what the proxy did.
    pub fn finish(self) -> anyhow::Result<Tally> {
        drop(self.stop);
        self.thread.join().map_err(|_| anyhow!("the proxy failed, so the agent had no network from then on"))
    }
}

/// Listens on the host's localhost for each of `ports.publish`.
pub fn publish(ports: &[u16]) -> anyhow::Result<Vec<(u16, TcpListener)>> {
    let listen = |&port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        Ok((port, listener.with_context(|| format!("cannot publish port {port} on localhost"))?))
    };
    ports.iter().map(listen).collect()
}
