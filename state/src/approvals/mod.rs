//! The queue of writes that wait for a person: signed, durable, bounded and spent once.

mod held;
mod marker;
mod outlines;
mod queue;
mod record;

pub use held::Held;
pub use outlines::{Outlines, Stamp};
pub use queue::{Approvals, PRESENCE, Presence, QUEUE_LIMIT, Queue, Submission};
pub use record::{Answer, ApprovalRequest, Choice, Flaw, Proposal};
