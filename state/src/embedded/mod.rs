//! The store that needs no set-up: files in the state folder.

mod clock;
mod counter;
mod records;
mod watch;
mod window;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use futures_util::stream::BoxStream;
use parking_lot::RwLock;
use sandbox_common::private;

use crate::error::at;
use crate::store::TAIL;
use crate::store::blocking;
use crate::{Admission, EVERYONE, Error, Reply, Standing, Store, Table, key_for};
use counter::{Counter, Lock};

/// A [`Store`] for the runs and gateways of one host.
pub struct Embedded {
    folder: PathBuf,
    counters: RwLock<HashMap<String, Counter>>,
}

impl Embedded {
    /// Uses the given state folder. Nothing is read or created until it is needed.
    pub fn open(state: &Path) -> Self {
        Self { folder: state.to_owned(), counters: RwLock::default() }
    }

    fn counter_file(&self, agent: &str) -> PathBuf {
        if agent == EVERYONE {
            self.folder.join("everyone")
        } else {
            self.folder.join(COUNTERS).join(key_for(agent))
        }
    }

    /// Nearly always this is a few atomic operations. Making the file or waiting for its lock is left to the
    /// blocking pool, since a slow disk or another process could otherwise hold up every call.
    async fn admit_one(&self, agent: &str, cap: Option<u32>) -> Result<Admission, Error> {
        let now = clock::Uptime::now()?;
        if let Some(counter) = self.counters.read().get(agent).filter(|counter| counter.is_in_place(now))
            && let Some(admission) = counter.admit(cap, now, Lock::Try)?
        {
            return Ok(admission);
        }
        let admit = move |counter: &Counter| counter.admit(cap, now, Lock::Wait);
        let admission = self.with_counter(agent, admit).await?;
        admission.ok_or_else(|| Error::Unavailable("the counter is locked".into()))
    }

    async fn with_counter<T: Send + 'static>(
        &self,
        agent: &str,
        work: impl FnOnce(&Counter) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (file, name) = (self.counter_file(agent), agent.to_owned());
        let (result, counter) = blocking(move || {
            let counter = Counter::open(file, &name)?;
            Ok((work(&counter)?, counter))
        })
        .await?;
        self.counters.write().insert(agent.to_owned(), counter);
        Ok(result)
    }
}

impl Store for Embedded {
    fn check(&self) -> Reply<'_, ()> {
        Box::pin(async move { private::create_folder(&self.folder).map_err(at(&self.folder)) })
    }

    fn admit<'a>(&'a self, agent: &'a str, cap: Option<u32>) -> Reply<'a, Admission> {
        Box::pin(async move {
            match self.admit_one(EVERYONE, None).await? {
                Admission::Admitted => self.admit_one(agent, cap).await,
                barred => Ok(barred),
            }
        })
    }

    fn set_suspended<'a>(&'a self, agent: &'a str, suspended: bool) -> Reply<'a, ()> {
        Box::pin(self.with_counter(agent, move |counter| counter.set_suspended(suspended)))
    }

    fn standings(&self) -> Reply<'_, Vec<Standing>> {
        Box::pin(async move {
            let folder = self.folder.join(COUNTERS);
            let standing = |name| Counter::open_existing(folder.join(name))?.standing();
            let mut all = names_in(&folder)?.into_iter().map(standing).collect::<Result<Vec<_>, _>>()?;
            if self.counter_file(EVERYONE).exists() {
                all.push(Counter::open_existing(self.counter_file(EVERYONE))?.standing()?);
            }
            all.retain(|standing| standing.suspended || standing.agent != EVERYONE);
            all.sort_by(|one, other| one.agent.cmp(&other.agent));
            Ok(all)
        })
    }

    fn get<'a>(&'a self, table: Table, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        Box::pin(async move { records::read(&self.folder.join(table.name()).join(key)) })
    }

    fn tail<'a>(&'a self, table: Table, key: &'a str) -> Reply<'a, Option<Vec<u8>>> {
        Box::pin(async move { records::read_last(&self.folder.join(table.name()).join(key), TAIL) })
    }

    fn watch(&self, tables: &[Table]) -> Result<BoxStream<'static, ()>, Error> {
        watch::changes(tables.iter().map(|table| self.folder.join(table.name()))).map_err(at(&self.folder))
    }

    fn keys(&self, table: Table) -> Reply<'_, Vec<String>> {
        Box::pin(async move { names_in(&self.folder.join(table.name())) })
    }

    fn swap<'a>(
        &'a self,
        table: Table,
        key: &'a str,
        old: Option<&'a [u8]>,
        new: Option<&'a [u8]>,
    ) -> Reply<'a, bool> {
        let (folder, key) = (self.folder.join(table.name()), key.to_owned());
        let (old, new) = (old.map(<[u8]>::to_vec), new.map(<[u8]>::to_vec));
        let swap = move || records::swap(&folder, &key, old.as_deref(), new.as_deref());
        Box::pin(blocking(swap))
    }
}

/// The files of a folder, without the hidden ones that are still being written.
fn names_in(folder: &Path) -> Result<Vec<String>, Error> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(at(folder))?,
    };
    let names = entries.into_iter().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.filter(|name| !name.starts_with('.')).collect())
}

const COUNTERS: &str = "counters";

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    struct Fixture(tempfile::TempDir);

    impl Fixture {
        fn new() -> Self {
            Self(tempfile::tempdir().unwrap())
        }

        fn connect(&self) -> Arc<dyn Store> {
            Arc::new(Embedded::open(self.0.path()))
        }
    }

    crate::conformance::suite!(Fixture);

    #[tokio::test]
    async fn a_damaged_counter_refuses_until_it_is_deleted() {
        let fixture = Fixture::new();
        let store = fixture.connect();
        let path = fixture.0.path().join(COUNTERS).join(key_for("triage"));
        store.admit("triage", Some(1)).await.unwrap();
        let length = fs::read(&path).unwrap().len();

        for damage in [Vec::new(), b"garbage".to_vec(), vec![0; length], vec![0xff; length]] {
            fs::write(&path, damage).unwrap();
            tokio::time::sleep(2 * counter::CHECK_INTERVAL).await;
            for store in [&store, &fixture.connect()] {
                let message = store.admit("triage", Some(1)).await.unwrap_err().to_string();
                assert!(message.contains(path.to_str().unwrap()) && message.contains("delete it"));
            }
            fs::remove_file(&path).unwrap();
            tokio::time::sleep(2 * counter::CHECK_INTERVAL).await;
            assert_eq!(store.admit("triage", Some(1)).await.unwrap(), Admission::Admitted);
        }
    }

    #[tokio::test]
    async fn a_locked_counter_holds_up_nothing_else_on_its_thread() {
        let fixture = Fixture::new();
        let store = fixture.connect();
        store.admit("full", Some(1)).await.unwrap();
        let lock = fs::File::open(fixture.0.path().join(COUNTERS).join(key_for("full"))).unwrap();
        lock.lock().unwrap();
        let other = async {
            assert_eq!(store.admit("other", Some(1)).await.unwrap(), Admission::Admitted);
            drop(lock);
        };
        let (waited, ()) = tokio::join!(biased; store.admit("full", Some(1)), other);
        assert!(matches!(waited, Ok(Admission::Full { .. })));
    }

    #[tokio::test]
    async fn the_counter_does_not_grow_with_the_cap_or_the_calls() {
        let fixture = Fixture::new();
        let store = fixture.connect();
        for _ in 0..100_000 {
            assert_eq!(store.admit("busy", Some(1_000_000_000)).await.unwrap(), Admission::Admitted);
        }
        let file = fixture.0.path().join(COUNTERS).join(key_for("busy"));
        assert!(fs::metadata(file).unwrap().len() < 32 * 1024);
    }
}
