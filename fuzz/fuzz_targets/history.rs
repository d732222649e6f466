//! A graph of commits, partly on GitHub and partly pushed: the verdict is the one that a plain model gives.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sandbox_fuzz::history::assert_verdict(bytes);
});
