//! The one function that decides a call.
