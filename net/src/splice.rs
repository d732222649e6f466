//! Moves bytes between two sockets without copying them through this process.

use std::io;

use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::Interest;
use tokio::net::TcpStream;

/// Relays both ways until both have ended, or either fails.
pub async fn both_ways(one: &TcpStream, other: &TcpStream) -> io::Result<()> {
    tokio::try_join!(one_way(one, other), one_way(other, one)).map(drop)
}

/// Relays until `source` ends, then passes the half-close on.
pub async fn one_way(source: &TcpStream, sink: &TcpStream) -> io::Result<()> {
    let (outlet, inlet) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
    let flags = SpliceFFlags::SPLICE_F_MOVE | SpliceFFlags::SPLICE_F_NONBLOCK;
    let mut widened = false;
    loop {
        // The pipe is empty here, so "would block" can only mean the socket.
        let fill = || Ok(splice(source, None, &inlet, None, WIDE_PIPE, flags)?);
        let mut waiting = source.async_io(Interest::READABLE, fill).await?;
        if waiting == 0 {
            return Ok(shutdown(std::os::fd::AsRawFd::as_raw_fd(sink), Shutdown::Write)?);
        }
        // Wide pipes count against a limit for each user, so only bulk transfers get one. A narrow one still works.
        if !widened && waiting >= BULK {
            widened = true;
            let _ = fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(WIDE_PIPE as i32));
        }
        while waiting > 0 {
            let drain = || Ok(splice(&outlet, None, sink, None, waiting, flags)?);
            waiting -= sink.async_io(Interest::WRITABLE, drain).await?;
        }
    }
}

const BULK: usize = 32 << 10;
const WIDE_PIPE: usize = 512 << 10;
