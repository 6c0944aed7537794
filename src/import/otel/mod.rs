//! OpenTelemetry traces. A span's meaning depends on those around it, and they come in any order, so all are read
//! before the first becomes an event.

mod attributes;
mod body;
mod events;
mod forest;
mod messages;
mod plan;
mod protobuf;
mod siblings;
mod span;

use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashSet;

use self::{events::Events, span::Span};
use super::{
    Importer, Opened,
    log::Log,
    read::{Files, Source},
};
use crate::{event::Hash, feed::Progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Document,
    Lines,
    Protobuf,
}

pub fn open(path: &Path, encoding: Encoding) -> Opened {
    let source = match encoding {
        Encoding::Document => Source::document(path, "\"spans\"", span::parse),
        Encoding::Lines => Source::lines(path, span::parse_request),
        Encoding::Protobuf => Source::new(path, protobuf::reader()),
    };
    let files = Files::new(Some(path), if encoding == Encoding::Protobuf { protobuf::decode } else { body::decode });
    let (spans, begun) = Default::default();
    Opened { importer: Box::new(Otel { source, spans, begun, events: None, is_following: false }), files, title: None }
}

struct Otel {
    source: Source<Span>,
    /// Read, and not yet turned into events.
    spans: Vec<Span>,
    /// The traces of which some spans are events already.
    begun: FxHashSet<Hash>,
    events: Option<Events>,
    is_following: bool,
}

impl Importer for Otel {
    fn advance(&mut self, log: &mut Log) -> Result<Progress> {
        if self.events.is_none() {
            let mut new = self.source.read()?;
            log.begin(new.iter().map(|span| span.start).min().unwrap_or_default());
            let (progress, has_new) = (self.source.progress(), !new.is_empty());
            self.spans.append(&mut new);
            if progress.done < progress.total {
                return Ok(progress);
            }
            let first = self.spans.first().map(|span| (span.start, span.body)).filter(|_| !self.is_following);
            self.events = self.take_complete(has_new).map(Events::new).filter(|events| !events.is_empty());
            if let Some((t, span)) = first.filter(|_| self.events.is_none()) {
                events::warn_of_no_agents(t, span, log);
            }
            self.is_following = true;
        }
        self.events.iter_mut().for_each(|events| events.log_some(log));
        self.events.take_if(|events| events.is_empty());
        let progress = self.source.progress();
        Ok(Progress { done: progress.done.saturating_sub(self.events.is_some().into()), ..progress })
    }

    fn is_growing(&self) -> bool {
        self.source.stamp.is_fresh() || !self.spans.is_empty()
    }
}

impl Otel {
    /// At first, all spans. While a collector's file is followed, those of the traces whose roots have ended.
    fn take_complete(&mut self, has_new: bool) -> Option<Vec<Span>> {
        let mut complete = if !self.is_following || !self.source.stamp.is_fresh() {
            std::mem::take(&mut self.spans)
        } else if has_new {
            let ended: FxHashSet<_> = self.spans.iter().filter(|span| span.parent.is_none()).map(|s| s.trace).collect();
            self.spans.extract_if(.., |span| ended.contains(&span.trace)).collect()
        } else {
            return None;
        };
        // An agent's usage repeats that of its model calls, which may be among the earlier spans.
        for span in complete.iter_mut().filter(|span| span.role == span::Role::Agent) {
            span.usage.take_if(|_| self.begun.contains(&span.trace));
        }
        self.begun.extend(complete.iter().map(|span| span.trace));
        (!complete.is_empty()).then_some(complete)
    }
}
