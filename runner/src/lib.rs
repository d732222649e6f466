//! Runs a command in namespaces whose only way out is a set of listeners.
