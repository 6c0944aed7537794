//! Takes content out of one event.
//!
//! Payloads are taken apart field by field, so that a new field does not compile until it has been thought about.

use rustc_hash::FxHashMap;

use super::{redact::Redactor, selection::Keep};
use crate::event::*;

const REMOVED: &str = "[removed]";

pub struct Scrubber<'a> {
    pub redactor: Redactor<'a>,
    /// A short text can be guessed from its hash, so hashes become numbers that keep only their equality.
    hashes: FxHashMap<Hash, u64>,
    keep: Keep,
}

impl<'a> Scrubber<'a> {
    pub fn new(redactor: Redactor<'a>) -> Self {
        Self { redactor, hashes: FxHashMap::from_iter([(Hash::default(), 0)]), keep: Keep::Nothing }
    }

    #[rustfmt::skip]
    pub fn kind(&mut self, kind: &mut Kind, keep: Keep) {
        self.keep = keep;
        match kind {
            Kind::Header(header) => {
                let Header { mode, title, origin, id, format: _, writer: _ } = &mut **header;
                (*mode, *origin) = (Mode::Excerpt, None);
                self.prose([title]);
                self.names([id]);
            }
            Kind::Start(start) => {
                let Start { agent, display, guess, model, hash, source_id, thread, link: _, missing: _, loose: _ } =
                    &mut **start;
                display.take_if(|_| keep < Keep::Content);
                self.agent(agent, *guess);
                self.names([display, model, thread].into_iter().flatten());
                self.names(source_id);
                self.hash(hash);
            }
            Kind::Rename(Rename { agent, guess }) => self.agent(agent, *guess),
            Kind::Request(Request { model, input, request: _, turn: _, attempt: _ }) => {
                self.names([model]);
                input.take_if(|_| keep < Keep::Everything);
                input.iter_mut().for_each(|input| self.hash(&mut input.hash));
            }
            Kind::Response(response) => {
                let Response { error, items, request: _, stop: _, usage: _, at_least: _, cost: _, window: _, retry_ms: _ } =
                    &mut **response;
                self.prose(error);
                items.retain(|_| keep == Keep::Everything);
            }
            Kind::Call(call) => {
                let Call { tool, qualified, id, hash, delegation: _, again: _ } = &mut **call;
                self.names([tool].into_iter().chain(qualified));
                self.names(id);
                self.hash(hash);
            }
            Kind::Held(held) => {
                let Held {
                    agent, tool, rule, about, callee, model,
                    hold: _, stage: _, cause: _, soft: _, price: _, status: _, limit: _,
                } = &mut **held;
                // It may be a name that was inferred from a prompt, and the event's run says who it is.
                self.agent(agent, true);
                self.names([tool, callee, model].into_iter().flatten());
                self.prose([rule, about].into_iter().flatten());
            }
            Kind::Decided(Decided { rule, stage: _, verdict: _, by: _, hold: _ }) => self.prose(rule),
            Kind::Exec(Exec { definition, script, effect: _, edited: _ }) => {
                self.hash(definition);
                self.hash(script);
            }
            Kind::Outcome(Outcome { hash, status: _, background: _ }) => self.hash(hash),
            Kind::Effect(effect) => {
                let Effect { tool, hash, key: _, finished: _, redone: _ } = &mut **effect;
                self.names([tool]);
                self.hash(hash);
            }
            Kind::Server(Server { name }) => self.names([name]),
            Kind::Override(Override { model, turn: _, instructions: _ }) => self.names(model),
            Kind::Controls(controls) => {
                let Controls { breakpoints, allowed, paused: _ } = &mut **controls;
                self.prose(breakpoints.iter_mut().map(|breakpoint| &mut breakpoint.filter).chain(allowed));
            }
            Kind::Rejected(Rejected { reason }) => self.prose([reason]),
            Kind::Chart(Chart {})
            | Kind::Item(Item { item: _ })
            | Kind::Relink(Relink { link: _ })
            | Kind::Queued(Queued { follow_up: _ })
            | Kind::Message(Message { turn: _, follow_up: _ })
            | Kind::Delta(Delta { request: _ })
            | Kind::End(End { status: _ })
            | Kind::Note(Note { error: _, warning: _ })
            | Kind::Finished(Finished { status: _ })
            | Kind::Other => {}
        }
    }

    /// An outline keeps names, unless a pattern matches them.
    fn names<'n, T: AsRef<str> + From<String> + 'n>(&mut self, names: impl IntoIterator<Item = &'n mut T>) {
        for name in names {
            if let Some(redacted) = self.redactor.text((*name).as_ref()) {
                *name = redacted.into();
            }
        }
    }

    fn prose<'t>(&mut self, texts: impl IntoIterator<Item = &'t mut String>) {
        if self.keep < Keep::Content {
            texts.into_iter().for_each(|text| *text = REMOVED.into());
        } else {
            self.names(texts);
        }
    }

    /// A name that was inferred is taken from a prompt, which makes it content.
    fn agent(&mut self, name: &mut Name, is_inferred: bool) {
        if is_inferred && self.keep < Keep::Content {
            *name = "agent".into();
        } else {
            self.names([name]);
        }
    }

    fn hash(&mut self, hash: &mut Hash) {
        let next = self.hashes.len() as u64;
        *hash = Hash(*self.hashes.entry(*hash).or_insert(next));
    }
}
