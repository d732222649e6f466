//! Puts the origin 40 ms away, on a kernel that cannot delay packets itself.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::channel;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use crate::stage::{FAR_ORIGIN, ORIGIN};

pub fn serve() -> anyhow::Result<()> {
    let listener = TcpListener::bind((FAR_ORIGIN, 443))?;
    println!("ready");
    for client in listener.incoming() {
        let client = client?;
        spawn(move || -> io::Result<()> {
            // TCP's own handshake takes a round trip.
            sleep(2 * ONE_WAY);
            let server = TcpStream::connect((ORIGIN, 443))?;
            delay(client.try_clone()?, server.try_clone()?);
            delay(server, client);
            Ok(())
        });
    }
    Ok(())
}

fn delay(mut source: TcpStream, mut sink: TcpStream) {
    let (sender, receiver) = channel();
    spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            let _ = sender.send((Instant::now() + ONE_WAY, buffer[..length].to_vec()));
        }
    });
    spawn(move || -> io::Result<()> {
        sink.set_nodelay(true)?;
        for (due, bytes) in receiver {
            sleep(due.saturating_duration_since(Instant::now()));
            sink.write_all(&bytes)?;
        }
        sink.shutdown(Shutdown::Write)
    });
}

const ONE_WAY: Duration = Duration::from_millis(20);
