//! Reads the objects in every array with a given key, from a JSON document of any size.
//!
//! Objects from one writer begin alike. So a thread starts at the next place that looks like the last object's
//! beginning, and its work is kept only if the thread before it arrives at that very place.

use std::{ops::Range, path::Path};

use anyhow::Result;
use memchr::memmem;
use rayon::prelude::*;

use super::{Batch, Flaw, ROUND, Scan, Scanner, Window, lines::Parse, stretches};

const SLACK: u64 = 16 << 10;
const LONGEST_LIKENESS: usize = 200;

#[derive(Clone)]
pub struct Elements {
    /// With its quotes, which no text within a string can match.
    key: &'static str,
    state: State,
    /// The last object's bytes up to its first colon.
    likeness: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Outside,
    Inside,
    /// After damage, or at the start of a thread's stretch.
    Lost,
}

struct Walk<R> {
    /// Where its first object begins.
    first: Option<u64>,
    batch: Batch<R>,
    after: Elements,
}

impl Elements {
    pub fn new(key: &'static str) -> Self {
        Self { key, state: State::Outside, likeness: Vec::new() }
    }

    /// Reads on from `from`, where the last batch ended.
    pub fn read<R: Send>(&mut self, path: &Path, from: u64, len: u64, parse: Parse<R>) -> Result<Batch<R>> {
        let stretches = stretches(from..len.min(from + ROUND));
        let guess = |stretch: &Range<u64>| {
            let state = if stretch.start == from { self.state } else { State::Lost };
            let walker = (!self.likeness.is_empty()).then(|| Self { state, ..self.clone() });
            walker?.walk(path, stretch.clone(), len, parse).ok()
        };
        let guesses: Vec<_> = stretches.par_iter().with_max_len(1).map(guess).collect();
        let mut all = Batch::at(from);
        for (stretch, guess) in stretches.into_iter().zip(guesses) {
            if all.end >= stretch.end || all.is_torn {
                continue;
            }
            let was_blind = self.likeness.is_empty();
            let is_right = |walk: &Walk<R>| stretch.start == from || walk.first == Some(all.end);
            let walk = match guess.filter(is_right) {
                Some(walk) => walk,
                None => self.clone().walk(path, all.end..stretch.end, len, parse)?,
            };
            *self = walk.after;
            all.append(walk.batch);
            // From here on there is a likeness to share the work by.
            if was_blind && !self.likeness.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    /// Takes the objects that begin in `range`, and stops at the beginning of the next one if that is near.
    fn walk<R>(mut self, path: &Path, range: Range<u64>, len: u64, parse: Parse<R>) -> Result<Walk<R>> {
        let mut window = Window::open(path, range.start, range.end - range.start + SLACK, len)?;
        let (mut batch, mut first, mut at) = (Batch::at(0), None, 0);
        let stop = (range.end - range.start) as usize;
        loop {
            let (rest, before) = (&window.bytes[at..], batch.records.len());
            let mut scanner = Scanner::new(rest);
            let step = match (self.state, rest.first()) {
                (State::Inside, Some(b'{')) if at >= stop => break,
                (State::Inside, Some(b'{')) => {
                    first.get_or_insert(window.start + at as u64);
                    parse(&mut scanner, window.place(0), &mut batch.records).map(|()| self.passed(rest, &scanner))
                }
                (State::Inside, _) => self.between(&mut scanner),
                _ => match self.seek(rest) {
                    Some(step) => step,
                    None => {
                        let is_open = rest.trim_ascii_end().last().is_some_and(|last| !b"}]".contains(last));
                        batch.is_torn = window.end() == len && is_open;
                        // What was sought may straddle the end of the window.
                        let overlap = if window.end() < len || is_open { LONGEST_LIKENESS } else { 0 };
                        at = at.max(window.bytes.len().saturating_sub(overlap));
                        break;
                    }
                },
            };
            match step {
                Ok(len) => at += len,
                Err(Flaw::Short) => {
                    batch.records.truncate(before);
                    batch.is_torn = !window.grow()?;
                    if batch.is_torn {
                        break;
                    }
                }
                Err(Flaw::Broken) => {
                    batch.records.truncate(before);
                    (self.state, at, batch.damaged) = (State::Lost, at + 1, batch.damaged + 1);
                }
            }
        }
        batch.end = window.start + at as u64;
        Ok(Walk { first, batch, after: self })
    }

    /// Remembers how an object began, and returns its length.
    fn passed(&mut self, object: &[u8], scanner: &Scanner) -> usize {
        let head = &object[..scanner.position().min(LONGEST_LIKENESS)];
        if let Some(colon) = memchr::memchr(b':', head) {
            head[..=colon].clone_into(&mut self.likeness);
        }
        scanner.position()
    }

    /// Takes one step from an object toward the next.
    fn between(&mut self, scanner: &mut Scanner) -> Scan<usize> {
        match scanner.peek()? {
            b'{' => {}
            b',' => drop(scanner.take()),
            b']' => self.state = State::Outside,
            _ => scanner.skip()?,
        }
        Ok(scanner.position())
    }

    /// Takes one step toward the next object. `None` if there is no sign of one.
    fn seek(&mut self, rest: &[u8]) -> Option<Scan<usize>> {
        let is_lost = self.state == State::Lost && !self.likeness.is_empty();
        let alike = is_lost.then(|| memmem::find(rest, &self.likeness)).flatten();
        let Some(key) = memmem::find(&rest[..alike.unwrap_or(rest.len())], self.key.as_bytes()) else {
            return alike.inspect(|_| self.state = State::Inside).map(Ok);
        };
        let after = key + self.key.len();
        let mut scanner = Scanner::new(&rest[after..]);
        let is_array = scanner.take().and_then(|colon| Ok(colon == b':' && scanner.take()? == b'['));
        Some(is_array.map(|is_array| {
            if !is_array {
                return after;
            }
            self.state = State::Inside;
            after + scanner.position()
        }))
    }
}
