//! Holds the agent's changes to start-up files back from the host, while they work inside.
//!
//! Each such file or folder has a private copy mounted over it, so a change on the host's side is the user's and
//! one to the copy is the agent's. A mount cannot cover what does not exist, nor be replaced. Where the agent has
//! made or replaced one, we cannot tell who wrote what: the host's side is watched, and whatever appears there
//! that no commit vouches for goes into a copy.

mod all;
mod entry;
mod exclude;
mod prepare;
mod review;

pub use self::all::Holds;
