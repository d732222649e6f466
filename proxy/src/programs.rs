//! Names the program behind a connection, without holding up other calls.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::Mutex;

/// Finds the program inside that holds the connection from the first address to the second.
pub struct Programs(Arc<Mutex<Box<Search>>>);

type Search = dyn Fn(SocketAddr, SocketAddr) -> Option<String> + Send;

impl Programs {
    /// `search` may block: reading the kernel's table of sockets takes milliseconds.
    pub fn new(search: impl Fn(SocketAddr, SocketAddr) -> Option<String> + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(Box::new(search))))
    }

    /// Searches take turns, so that a flood of them occupies one thread.
    pub(crate) async fn of(&self, (client, server): (SocketAddr, SocketAddr)) -> Option<String> {
        let search = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || search(client, server)).await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn other_calls_go_on_during_a_search() {
        let (other_call, finished) = mpsc::channel();
        let programs = Programs::new(move |_, _| finished.recv_timeout(Duration::from_secs(60)).ok());
        let end = SocketAddr::from(([127, 0, 0, 1], 1));
        let (found, _) =
            tokio::join!(biased; programs.of((end, end)), async { other_call.send("curl".into()) });
        assert_eq!(found.as_deref(), Some("curl"));
    }
}
