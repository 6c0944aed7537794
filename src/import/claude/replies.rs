//! Puts each response together from its lines. They repeat its usage, and results may come between them.

use rustc_hash::FxHashMap;

use super::{
    family::ThreadId,
    line::{Ending, Reply},
};
use crate::{
    event::{BodyRef, Hash, Micros, RequestId, Response, RunId, Status, Stop, Usage},
    import::{
        log::{Exchange, Log},
        read::{Part, Pause},
    },
    price,
};

#[derive(Default)]
pub struct Replies {
    open: FxHashMap<ThreadId, Open>,
    /// By thread and message id.
    closed: FxHashMap<Hash, Closed>,
    /// The thread that first had a message, by its id and the size of its prompt.
    owners: FxHashMap<Hash, (ThreadId, RunId)>,
}

struct Open {
    key: Hash,
    run: RunId,
    exchange: Exchange,
    /// Of the latest line.
    usage: Option<Usage>,
    kept_an_hour: u64,
    stop: Option<Ending>,
    has_text: bool,
    calls: usize,
    bytes: usize,
    /// What the log has of it already, if it goes on after it seemed complete.
    earlier: Option<Closed>,
}

#[derive(Clone, Copy)]
struct Closed {
    request: RequestId,
    output: u32,
}

impl Replies {
    /// Whether the line repeats another thread's message, as a forked agent's history does. Its usage still counts.
    pub fn is_copy(&mut self, thread: ThreadId, reply: &Reply, log: &mut Log) -> bool {
        let Some(&(owner, run)) = self.owners.get(&reply.identity()).filter(|(owner, _)| *owner != thread) else {
            return false;
        };
        let (key, output) = (message_key(owner, reply), reply.usage.map_or(0, |usage| usage.output));
        if let Some(open) = self.open.get_mut(&owner).filter(|open| open.key == key) {
            if open.usage.is_none_or(|usage| usage.output < output) {
                (open.usage, open.stop) = (reply.usage, reply.stop);
            }
        } else if let Some(closed) = self.closed.get_mut(&key).filter(|closed| u64::from(closed.output) < output) {
            *closed = supplement(*closed, output, &log.exchange(run, 0, reply.model.clone()), log);
        }
        true
    }

    pub fn add(&mut self, thread: ThreadId, run: RunId, t: Micros, reply: &Reply, log: &mut Log) {
        let key = message_key(thread, reply);
        if self.open.get(&thread).is_some_and(|open| open.key != key) {
            self.close(thread, log);
        }
        let open = self.open.entry(thread).or_insert_with(|| {
            self.owners.insert(reply.identity(), (thread, run));
            let (exchange, earlier) = (log.exchange(run, t, reply.model.clone()), self.closed.get(&key).copied());
            Open {
                key,
                run,
                exchange,
                usage: None,
                kept_an_hour: 0,
                stop: None,
                has_text: false,
                calls: 0,
                bytes: 0,
                earlier,
            }
        });
        if open.calls == 0 {
            open.exchange.answered = log.slot(run, t);
        }
        open.exchange.body = Part::Reply.across(open.exchange.body, reply.words);
        (open.usage, open.stop) = (reply.usage.or(open.usage), reply.stop);
        open.has_text |= reply.has_text;
        open.calls += reply.calls.len();
        open.kept_an_hour = reply.kept_an_hour;
        open.bytes += reply.bytes;
    }

    /// Closes the response of one thread, or of all. While they are followed, one that is streaming stays open.
    pub fn pause(&mut self, thread: Option<ThreadId>, pause: Pause, log: &mut Log) {
        let is_due = |open: &Open| pause == Pause::Final || (open.stop.is_some() && (open.has_text || open.calls > 0));
        let mut threads: Vec<_> = thread.map_or_else(|| self.open.keys().copied().collect(), |thread| vec![thread]);
        threads.retain(|thread| self.open.get(thread).is_some_and(is_due));
        threads.sort_unstable();
        threads.into_iter().for_each(|thread| self.close(thread, log));
    }

    /// Closes a response that something stopped, so that its text is no answer.
    pub fn cut(&mut self, thread: ThreadId, log: &mut Log) {
        self.open.entry(thread).and_modify(|open| open.has_text = false);
        self.close(thread, log);
    }

    /// A response without calls is the thread's answer.
    pub fn close(&mut self, thread: ThreadId, log: &mut Log) {
        let Some(open) = self.open.remove(&thread) else { return };
        let output = open.usage.map_or(0, |usage| usage.output);
        let stop = if open.stop == Some(Ending::Length) { Stop::Length } else { Stop::End };
        let closed = match open.earlier {
            Some(earlier) => supplement(earlier, output, &open.exchange, log),
            None => {
                let response = Response {
                    stop,
                    usage: open.usage,
                    cost: open.cost(),
                    at_least: open.is_placeholder(),
                    ..Response::default()
                };
                Closed { request: log.close(&open.exchange, response), output: output as u32 }
            }
        };
        self.closed.insert(open.key, closed);
        if open.calls == 0 && open.has_text && open.stop != Some(Ending::More) {
            let status = if stop == Stop::Length { Status::CutOff } else { Status::Done };
            log.end(open.run, 0, status, Part::Answer.of(open.exchange.body));
        }
    }
}

impl Open {
    /// The table has the price of writing to the cache for five minutes, 1.25 times that of input. An hour costs twice.
    fn cost(&self) -> Option<f64> {
        let rates = price::lookup(self.exchange.model.as_ref()?)?;
        Some(rates.cost(&self.usage?)? + self.kept_an_hour as f64 * (2.0 - 1.25) * rates.price()?.input / 1e6)
    }

    /// Some versions keep the count from the start of the stream, which is far too small for what was written.
    fn is_placeholder(&self) -> bool {
        let least = 3 + self.bytes / 8 + 30 * self.calls;
        self.stop.is_none() && self.usage.is_some_and(|usage| usage.output <= least as u64)
    }
}

fn message_key(thread: ThreadId, reply: &Reply) -> Hash {
    reply.id.then(thread.to_le_bytes())
}

/// Logs what a response has gained since it was closed, as a second one to the same request.
fn supplement(earlier: Closed, output: u64, exchange: &Exchange, log: &mut Log) -> Closed {
    let usage = Usage { output: output.saturating_sub(earlier.output.into()), ..Usage::default() };
    if usage.output > 0 || exchange.body != BodyRef::NONE {
        let response = Response { request: earlier.request, usage: Some(usage), ..Response::default() };
        log.response(exchange.answered, exchange.model.as_deref(), response, exchange.body);
    }
    Closed { output: earlier.output.max(output as u32), ..earlier }
}
