//! Caps, approvals, suspensions and gateway credentials.
