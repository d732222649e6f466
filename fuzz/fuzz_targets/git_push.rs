//! The body of a push: the one that would be sent reads as the one that was judged.

#![no_main]

use sandbox_fuzz::requests::assert_canonical;
use sandbox_policies::call::Body;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_canonical(
        "POST",
        "github.com",
        "/acme/app.git/git-receive-pack",
        Body::Bytes(bytes.to_vec().into()),
    );
});
