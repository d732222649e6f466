//! Reads REST, git and GraphQL requests into calls, and filters replies.
