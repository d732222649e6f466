//! The sandbox's network: loopback, one range of addresses, and what steers that range to our listener.

mod addresses;
mod attempts;
mod dialer;
mod ebpf;
pub mod inside;
pub mod netfilter;
mod processes;

use std::net::{TcpListener, UdpSocket};
use std::thread::JoinHandle;

use nix::unistd::geteuid;

use self::addresses::PROBE;
pub use self::addresses::RESOLVER;
pub use self::attempts::{Attempt, Attempts, Watcher};
pub use self::dialer::{Dialer, hand_out_socket};
use crate::Enforcer;
use crate::channel::{Channel, Order, Report};
use crate::error::{During, Error, Result};

/// Sockets that are bound inside, to be served from outside. All are blocking.
pub struct Network {
    /// `local_addr()` of an accepted stream is the address that the command dialled.
    pub listeners: Vec<TcpListener>,
    /// Where the command's DNS queries arrive.
    pub dns: UdpSocket,
    /// One listener for each of [`Spec::host_ports`](crate::Spec::host_ports).
    pub host_ports: Vec<(u16, TcpListener)>,
    /// Reaches the command's own servers.
    pub dialer: Dialer,
}

/// An enforcer that is being set up.
pub struct Steering {
    wanted: Option<Enforcer>,
    /// Unless this is set, init has been told to try netfilter, or none is wanted.
    loading: Option<JoinHandle<Result<aya::Ebpf>>>,
}

/// A network whose enforcer was seen to work.
pub struct Fence {
    pub enforcer: Enforcer,
    pub listener: TcpListener,
    pub dns: UdpSocket,
    pub dialer: Dialer,
    pub attempts: Attempts,
    pub program: Option<aya::Ebpf>,
}

impl Steering {
    pub fn begin(wanted: Option<Enforcer>, init: &Channel) -> Result<Self> {
        let mut loading = None;
        match wanted {
            Some(Enforcer::Direct) => {}
            Some(Enforcer::Ebpf) => loading = Some(ebpf::load_in_background()?),
            None if geteuid().is_root() => loading = Some(ebpf::load_in_background()?),
            None | Some(Enforcer::Netfilter) => init.order(&Order::Netfilter),
        }
        Ok(Self { wanted, loading })
    }

    pub fn finish(self, init: &Channel) -> Result<Fence> {
        let [listener, dns, namespace, dialer] = init.descriptors()?;
        let attempts = Attempts::new(init.report()?.1);
        let (listener, dialer) = (TcpListener::from(listener), Dialer::new(dialer.into()));
        let mut fence =
            Fence { enforcer: Enforcer::Direct, listener, dns: dns.into(), dialer, attempts, program: None };

        if let Some(loading) = self.loading {
            match ebpf::attach(loading, &fence.listener, &namespace).and_then(|it| fence.check().map(|()| it))
            {
                Ok(program) => {
                    return Ok(Fence { enforcer: Enforcer::Ebpf, program: Some(program), ..fence });
                }
                Err(error) if self.wanted.is_some() => return Err(error),
                Err(_) => init.order(&Order::Netfilter),
            }
        }
        if self.wanted != Some(Enforcer::Direct) {
            let steered = match init.report()?.0 {
                Report::Unavailable(error) => Err(error),
                _ => fence.check(),
            };
            match steered {
                Ok(()) => fence.enforcer = Enforcer::Netfilter,
                Err(error) if self.wanted.is_some() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(fence)
    }
}

impl Fence {
    /// Dials an arbitrary address and port of the range, which must arrive at the listener.
    fn check(&self) -> Result<()> {
        let step = "reach the proxy's listener through the enforcer";
        let _probe = self.dialer.dial(PROBE.into()).during(step)?;
        let arrived = self.listener.accept().and_then(|(stream, _)| stream.local_addr()).during(step)?;
        if arrived == PROBE.into() { Ok(()) } else { Err(Error::new(step, "the address dialled was lost")) }
    }
}
