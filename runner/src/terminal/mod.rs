//! The command gets a terminal of its own, which we relay to the user's. It cannot type into the user's, and
//! while a prompt is up it neither draws there nor sees a key.

mod keys;
mod modes;
mod prompt;
mod pty;
mod relay;
mod user;

pub use self::keys::Key;
pub use self::prompt::Prompt;
pub use self::pty::Pty;
pub use self::relay::Relay;
pub use self::user::Terminal;
