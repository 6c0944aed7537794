//! Starts a source of events with its recording and its gate, and starts another when the operator forks.

mod attach;
mod files;
mod host;
mod live;
mod options;
mod plan;
mod run;
mod verdict;

pub use attach::{Attachment, Replay};
pub use files::{load, open};
pub use host::Sessions;
pub use live::{Handle, Live, Session, launch};
pub use options::Options;
pub use plan::{Plan, Recorded};
pub use run::start;
pub use verdict::{Ended, Exit, code};
