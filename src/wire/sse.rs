//! Cuts a stream of server-sent events into frames, and keeps their bytes.

use std::borrow::Cow;

pub const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub struct Framer {
    buffer: Vec<u8>,
    /// Where the unfinished frame and its last line begin, and how far that line has been searched.
    frame: usize,
    line: usize,
    searched: usize,
}

impl Framer {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.frame);
        (self.frame, self.line, self.searched) = (0, self.line - self.frame, self.searched - self.frame);
        self.buffer.extend_from_slice(bytes);
    }

    /// The next whole frame, with the blank line that ends it.
    pub fn next_frame(&mut self) -> Option<&[u8]> {
        loop {
            let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.searched..]) else {
                self.searched = self.buffer.len();
                return None;
            };
            let end = self.searched + found;
            let is_blank = end == self.line;
            self.searched = match self.buffer[end..] {
                [b'\r'] => return None,
                [b'\r', b'\n', ..] => end + 2,
                _ => end + 1,
            };
            self.line = self.searched;
            if is_blank {
                return Some(&self.buffer[std::mem::replace(&mut self.frame, self.line)..self.line]);
            }
        }
    }

    /// What has not been given out as a frame.
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.frame..]
    }
}

/// A frame's data. Lines that are no field count too, since Gemini sends its errors that way.
pub fn data(frame: &str) -> Cow<'_, str> {
    let is_other_field = |line: &str| [":", "event:", "id:", "retry:"].iter().any(|field| line.starts_with(field));
    let lines = frame.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let mut lines = (lines.filter(|line| !line.is_empty() && !is_other_field(line)))
        .map(|line| line.strip_prefix("data:").unwrap_or(line).trim_ascii());
    let first = Cow::Borrowed(lines.next().unwrap_or_default());
    lines.fold(first, |all, line| (all.into_owned() + "\n" + line).into())
}
