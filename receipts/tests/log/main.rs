//! Logs as a writer makes them and an auditor gets them.

mod formats;
mod independent;
mod reading;
mod tampering;

use std::fs;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use sandbox_receipts::{Call, Decision, Entry, Intent, Keys, Log, LogFile, Opening, Outcome, RunId, Trust};
use tempfile::TempDir;

/// A state folder with its key.
struct Host {
    folder: TempDir,
    keys: Keys,
}

impl Host {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { keys: Keys::open(folder.path()).unwrap(), folder }
    }

    fn trust(&self) -> Trust {
        Trust::host(self.folder.path()).unwrap()
    }

    fn start(&self) -> (Log, PathBuf) {
        let run = RunId::generate();
        let path = self.folder.path().join(format!("{run}.jsonl"));
        (Log::create(&path, run, &self.keys, Opening::default()).unwrap(), path)
    }

    /// A closed log of `calls` calls, of which every fifth is a write.
    fn run(&self, calls: u64) -> Vec<u8> {
        let (log, path) = self.start();
        for number in 0..calls {
            let path = format!("/call-{number}-");
            if number % 5 == 2 {
                intend(&log, &path).finish(&created(number)).unwrap();
            } else {
                log.record(&read(&path)).unwrap();
            }
        }
        log.close(Some(0)).unwrap();
        fs::read(path).unwrap()
    }

    fn open(&self, bytes: &[u8]) -> LogFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        LogFile::open(file.path(), &self.trust()).unwrap()
    }
}

fn read(path: &str) -> Entry<'_> {
    let (decision, rule) = (Decision::Allow, Some("GET /**"));
    Entry { agent: "bot", method: "GET", host: "api.github.com", path, decision, rule, ..Entry::default() }
}

fn intend(log: &Log, path: &str) -> Intent {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(log.intent(&Entry { method: "POST", ..read(path) })).unwrap()
}

fn created(number: u64) -> Outcome {
    Outcome { status: Some(201), number: Some(number), ..Outcome::default() }
}

fn calls(log: &LogFile) -> Vec<Call> {
    log.calls().map(Result::unwrap).collect()
}

fn lines(log: &[u8]) -> Vec<&[u8]> {
    log.split_inclusive(|&byte| byte == b'\n').collect()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(6962), failure_persistence: None, ..Config::default() }
}
