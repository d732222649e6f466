//! A signed log with bytes spliced in, or any file: only the log itself verifies as complete.

#![no_main]

use std::fs;
use std::sync::LazyLock;

use sandbox_receipts::{Entry, Keys, Log, LogFile, Opening, Proof, RunId, Status, Trust};
use tempfile::TempDir;

libfuzzer_sys::fuzz_target!(|input: (u16, u16, &[u8])| {
    let (folder, trust, genuine) = &*GENUINE;
    let (start, length, inserted) = (usize::from(input.0) % genuine.len(), usize::from(input.1), input.2);
    let spliced = [&genuine[..start], inserted, genuine.get(start + length..).unwrap_or_default()].concat();
    assert!(Proof::verify(inserted, trust).is_err());

    let path = folder.path().join("spliced.jsonl");
    fs::write(&path, &spliced).unwrap();
    if let Ok(log) = LogFile::open(&path, trust) {
        assert_eq!(log.verification().status == Status::Complete, spliced == *genuine);
        log.calls().for_each(drop);
    }
});

static GENUINE: LazyLock<(TempDir, Trust, Vec<u8>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (keys, path) = (Keys::open(folder.path()).unwrap(), folder.path().join("genuine.jsonl"));
    let log = Log::create(&path, RunId::generate(), &keys, Opening::default()).unwrap();
    for path in ["/repos/acme/app", "/user", "/search/issues?q=\"é\""] {
        log.record(&Entry { agent: "a", method: "GET", path, ..Entry::default() }).unwrap();
    }
    log.close(Some(0)).unwrap();
    (folder, Trust::from_iter([keys.public().clone().into()]), fs::read(path).unwrap())
});
