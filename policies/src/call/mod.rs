//! A request in canonical form, and the actions that it implies.
