//! Files that an agent can change under our hands, and our records of them.

pub mod folder;
pub mod patterns;
pub mod route;
pub mod stored;
pub mod version;
pub mod watch;
