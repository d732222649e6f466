//! What the agent sees of the host's files: nothing, but for what is added here.

mod cgroups;
mod home;
mod mount_points;
mod personal;
mod plan;
mod secrets;
mod shares;
mod toolchains;

pub use self::home::Home;
pub use self::mount_points::MountPoints;
pub use self::plan::Layout;
pub use crate::files::route::real_path;
