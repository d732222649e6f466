//! The workspace: nothing of the user's is lost, git works as one repository, and a run can be undone.

mod differential;
mod git;
mod help;
mod hidden;
mod live;
mod recovery;
mod startup;
mod tools;
mod undo;
mod untouched;
