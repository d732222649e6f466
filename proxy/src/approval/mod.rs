//! Who decides on the writes that the policy does not let through by itself.

/// The people and the model that may clear a write. By default there is nobody.
#[derive(Default)]
pub struct Oversight {}
