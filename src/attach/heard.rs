//! One reply, from upstream or from a recording, and how much of it the program has had.

use crate::{
    event::Stop,
    wire::{Head, Reply},
};

#[derive(Default)]
pub struct Heard {
    pub reply: Reply,
    pub head: Head,
    /// Of a reply that was refused.
    pub status: Option<u16>,
    /// The bytes that the program has not had. Absent if it cannot be given this reply as it came.
    pub rest: Option<Vec<u8>>,
    /// How much of the reply's text the program has had.
    pub shown_text: usize,
    /// The program has had calls already, because nothing could have held them when they came.
    pub is_early: bool,
    /// Part of a call has been kept back.
    pub is_withholding: bool,
    /// The body stopped short; and it was the connection that broke.
    pub was_cut: bool,
    pub is_broken: bool,
    /// Why it may hold calls that bough has not found.
    pub unread: Option<String>,
}

impl Heard {
    pub fn rejected(status: u16, error: String) -> Self {
        Self { reply: Reply::failed(Stop::Rejected, error), status: Some(status), ..Self::default() }
    }
}
