//! Moves bytes between two sockets, where possible without copying them through this process.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, splice};
use nix::sys::socket::{Shutdown, shutdown};
use parking_lot::Mutex;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Relays until `source` ends, then passes the half-close on. It adds the bytes to `moved`.
pub async fn one_way(source: &TcpStream, sink: &TcpStream, moved: &AtomicU64) -> io::Result<()> {
    loop {
        source.readable().await?;
        let step = match Pipe::take() {
            Some(mut pipe) => {
                let step = pipe.relay(source, sink).await;
                pipe.give_back();
                step
            }
            None => copy(source, sink).await,
        };
        match step {
            Ok(0) => return Ok(shutdown(sink.as_raw_fd(), Shutdown::Write)?),
            Ok(length) => drop(moved.fetch_add(length as u64, Relaxed)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        // `readable` does not give other tasks their turn.
        tokio::task::coop::consume_budget().await;
    }
}

async fn copy(source: &TcpStream, sink: &TcpStream) -> io::Result<usize> {
    let mut buffer = Vec::with_capacity(COPY_BUFFER);
    source.try_read_buf(&mut buffer)?;
    let mut rest = &buffer[..];
    while !rest.is_empty() {
        let write = || Ok(nix::unistd::write(sink, rest)?);
        rest = &rest[sink.async_io(Interest::WRITABLE, write).await?..];
    }
    Ok(buffer.len())
}

/// One of a few pipes. Each costs two descriptors, so a connection has one only while its bytes are in it.
struct Pipe {
    outlet: OwnedFd,
    inlet: OwnedFd,
    waiting: usize,
    _permit: SemaphorePermit<'static>,
}

impl Pipe {
    fn take() -> Option<Self> {
        static PERMITS: Semaphore = Semaphore::const_new(PIPES);
        IDLE.lock().pop().or_else(|| {
            let _permit = PERMITS.try_acquire().ok()?;
            let (outlet, inlet) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).ok()?;
            // Wide pipes count against a limit for each user. A narrow one still works.
            let _ = fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(WIDE_PIPE as i32));
            Some(Self { outlet, inlet, waiting: 0, _permit })
        })
    }

    async fn relay(&mut self, source: &TcpStream, sink: &TcpStream) -> io::Result<usize> {
        let flags = SpliceFFlags::SPLICE_F_MOVE | SpliceFFlags::SPLICE_F_NONBLOCK;
        // The pipe is empty here, so "would block" can only mean the socket.
        let fill = || Ok(splice(source, None, &self.inlet, None, WIDE_PIPE, flags)?);
        let length = source.try_io(Interest::READABLE, fill)?;
        self.waiting = length;
        while self.waiting > 0 {
            let drain = || Ok(splice(&self.outlet, None, sink, None, self.waiting, flags)?);
            self.waiting -= sink.async_io(Interest::WRITABLE, drain).await?;
        }
        Ok(length)
    }

    /// A pipe that still holds one connection's bytes must never serve another.
    fn give_back(self) {
        if self.waiting == 0 {
            IDLE.lock().push(self);
        }
    }
}

static IDLE: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());
const PIPES: usize = 16;
const WIDE_PIPE: usize = 512 << 10;
const COPY_BUFFER: usize = 32 << 10;

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    async fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (near, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn bytes_arrive_whole_with_a_pipe_or_when_none_is_free() {
        for pipes_taken in [0, PIPES] {
            let _taken: Vec<_> = (0..pipes_taken).map(|_| Pipe::take().unwrap()).collect();
            let ((mut writer, source), (sink, mut reader)) = (pair().await, pair().await);
            let sent: Vec<_> = (0..3_000_000u32).map(|index| (index % 251) as u8).collect();
            let (moved, mut received) = (AtomicU64::new(0), Vec::new());
            let write = async {
                writer.write_all(&sent).await?;
                writer.shutdown().await
            };
            tokio::try_join!(write, one_way(&source, &sink, &moved), reader.read_to_end(&mut received))
                .unwrap();
            assert!(received == sent && moved.into_inner() == 3_000_000);
        }
    }
}
