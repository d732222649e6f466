//! The body of a push: every ref command that is read becomes something for the judge to check.

#![no_main]

use std::io::Write;

use sandbox_fuzz::{assert_canonical, read};
use sandbox_github::git;
use sandbox_policies::call::{Body, Spool};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let body = Body::Spool(Spool { file: file.into(), length: bytes.len() as u64, sha256: [0; 32] });
    if let Some(call) = read("POST", "github.com", "/acme/app.git/git-receive-pack", body) {
        let effects: usize = call.actions.iter().map(|action| action.effects.len()).sum();
        assert!(effects >= git::commands(&call).map_or(0, <[_]>::len));
        assert_canonical(&call);
    }
});
