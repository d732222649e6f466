//! Typed messages, with descriptors, between the runner and the sandbox's init.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{During, Error, Result};
use crate::{Identity, Spec};

/// From the runner to init, which carries them out in turn.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The id maps are written: become this user and open the network. Answered by [`Report::Done`] with
    /// the listener, the DNS socket, the network namespace and the dialer's channel.
    Open(Identity),
    /// Steer connections with netfilter. Answered by [`Report::Done`] or [`Report::Unavailable`].
    Netfilter,
    /// Answered by [`Report::Done`] with a listener.
    Listen(SocketAddr),
    /// Build the file system. Not answered.
    Build(Spec),
    /// Comes with a file, to which init adds a line break as it ends. Answered by [`Report::Done`] with
    /// the channel of [`crate::Covers`] and, if the kernel gave one, the listener of [`crate::Removals`].
    Guard,
    /// Start the command. Answered by [`Report::Done`], with the terminal's master if it got one.
    Start,
    /// Send the command this signal, or its whole job.
    Signal { number: i32, to_job: bool },
}

/// From init to the runner.
#[derive(Serialize, Deserialize)]
pub enum Report {
    Done,
    /// The order failed, and the sandbox goes on.
    Unavailable(Error),
    /// The sandbox cannot go on.
    Failed(Error),
    /// The command was stopped by a signal.
    Stopped,
    /// The command ended with this status, and nothing else inside is alive.
    Ended(u8),
}

/// One end of a connected pair.
pub struct Channel(UnixStream);

impl Channel {
    pub fn pair() -> Result<(Self, Self)> {
        let (one, other) = UnixStream::pair().during("open a channel to the sandbox")?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
        let mut frame = postcard::to_extend(message, vec![0; HEADER]).map_err(io::Error::other)?;
        let length = frame.len() - HEADER;
        frame[..HEADER].copy_from_slice(&length.to_ne_bytes());

        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            control.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let sent =
            retry_on_intr(|| sendmsg(&self.0, &[IoSlice::new(&frame)], &mut control, SendFlags::NOSIGNAL))?;
        (&self.0).write_all(&frame[sent..])
    }

    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut header = [0; HEADER];
        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            recvmsg(&self.0, &mut [IoSliceMut::new(&mut header)], &mut control, RecvFlags::CMSG_CLOEXEC)
        })?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = message {
                descriptors.extend(passed);
            }
        }
        (&self.0).read_exact(&mut header[received.bytes..])?;
        let mut body = vec![0; usize::from_ne_bytes(header)];
        (&self.0).read_exact(&mut body)?;
        Ok((postcard::from_bytes(&body).map_err(io::Error::other)?, descriptors))
    }

    /// Gives init an order. If init has failed, the next report says why.
    pub fn order(&self, order: &Order) {
        let _ = self.send(order, &[]);
    }

    /// Init's next report, unless that is a failure.
    pub fn report(&self) -> Result<(Report, Vec<OwnedFd>)> {
        match self.receive() {
            Ok((Report::Failed(error), _)) => Err(error),
            Ok(report) => Ok(report),
            Err(cause) => {
                Err(Error::new("hear from the sandbox's first process, which may have been killed", cause))
            }
        }
    }

    /// The `N` descriptors that answer an order.
    pub fn descriptors<const N: usize>(&self) -> Result<[OwnedFd; N]> {
        self.report()?.1.try_into().map_err(|_| {
            Error::new("take over the sandbox's sockets", "too many open files").with_fix("raise `ulimit -n`")
        })
    }
}

impl From<OwnedFd> for Channel {
    fn from(socket: OwnedFd) -> Self {
        Self(socket.into())
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Blocks until one of `sources` can be read or has ended, and says which.
pub fn wait_readable<const N: usize>(sources: [BorrowedFd; N]) -> Result<[bool; N]> {
    let mut polled = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
    match poll(&mut polled, PollTimeout::NONE) {
        Err(Errno::EINTR) => Ok([false; N]),
        outcome => outcome.map(|_| polled.map(|source| source.any() == Some(true))).during("wait for events"),
    }
}

const HEADER: usize = size_of::<usize>();
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(4));
