//! Keeps a static binary from loading the system's name service modules, which belong to another glibc.

#![expect(unsafe_code, reason = "one call into glibc")]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Limits look-ups to the services that are built in. Call it before any thread starts.
pub fn use_built_in_name_services() {
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
        // SAFETY: both are static C strings, and no other thread is looking a name up yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
