//! The world that end-to-end tests and the demo run in.
//!
//! A [`World`] is a network with only loopback, a stand-in for GitHub under GitHub's real host
//! names, and a user with a home, a workspace and a token. Tests run the real binary in it:
//!
//! ```no_run
//! use sandbox_tests::World;
//!
//! let world = World::new();
//! let mut agent = world.agent("--repo acme/app --preset read-only");
//! agent.get("/repos/acme/app").has_status(200);
//! agent.get("/repos/rival/vault").is_refused("repository");
//! assert_eq!(world.upstream_calls(), ["GET /repos/acme/app"]);
//! ```
//!
//! Whatever goes wrong here panics, with what was seen, and nothing waits for ever.

mod agent;
pub mod control;
pub mod locations;
mod namespace;
mod process;
mod product;
mod terminal;
mod upstream;
mod world;

pub use agent::{Agent, Reply};
pub use control::{Script, Seen, TOKEN};
pub use process::{Outcome, Process, Program, eventually};
pub use terminal::Terminal;
pub use world::{Setup, User, World};
