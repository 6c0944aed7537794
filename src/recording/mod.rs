//! bough's own files: append-only JSON lines with a versioned header. `docs/recording.md` describes the format.

mod echo;
mod reader;
mod requests;
pub mod store;
mod writer;

pub use reader::{FileBodies, RecordingReader, is_recording};
pub use requests::{Prefix, Stream};
pub use writer::{Recorder, now};

/// Raised only for a change that an older reader would get wrong. New types and fields need no new version.
pub const FORMAT: u32 = 1;
