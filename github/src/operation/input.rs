//! What a write was given.

use serde_json::{Map, Value};

/// What a REST write was given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Input {
    /// The parameters in the path, decoded.
    pub(crate) parameters: Map<String, Value>,
    /// The query, decoded.
    pub(crate) query: Vec<(String, String)>,
    /// The body, or null if there is none or it is an upload.
    pub(crate) body: Value,
}

impl Input {
    /// A parameter of the path.
    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name)?.as_str()
    }
}
