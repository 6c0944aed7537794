//! Tries filters on events.

use std::cell::OnceCell;

use super::{Node, Row, RunNode, Totals, Tree};
use crate::{
    event::{Bodies, Body, Kind, RunId, Status, Stop},
    filter::{Glob, Subject, Term},
};

impl RunNode {
    pub fn is_named(&self, glob: &Glob) -> bool {
        glob.matches(&self.agent) || self.display.as_ref().is_some_and(|name| glob.matches(name))
    }
}

impl Tree {
    /// Answers a term about where a run is, and says whether the answer rests on a guess. Other terms do not match.
    pub fn locate(&self, run: RunId, term: &Term) -> (bool, bool) {
        let Some(node) = self.run(run) else { return (false, false) };
        let has_guessed_link = |run: &RunNode| run.link.is_some_and(|link| link.guess);
        match term {
            Term::Run(comparison) => (comparison.holds(run.into()), false),
            Term::Agent(glob) => (node.is_named(glob), node.guess),
            Term::Depth(comparison) => {
                let may_be_elsewhere = |run: &RunNode| run.link.map_or(run.guess, |link| link.guess);
                (comparison.holds(node.depth.into()), self.lineage(run).any(may_be_elsewhere))
            }
            Term::Under(glob) => {
                let mut is_guess = false;
                for above in self.lineage(run) {
                    is_guess |= above.guess;
                    if above.is_named(glob) {
                        return (true, is_guess);
                    }
                    is_guess |= has_guessed_link(above);
                }
                (false, is_guess)
            }
            _ => (false, false),
        }
    }

    /// The status that an event reports. One that begins a run or a call has that node's latest.
    pub fn status_of(&self, row: Row) -> Option<Status> {
        let event = self.event(row);
        match &event.kind {
            Kind::Start(_) => self.now().status(Node::Run(event.run?)),
            Kind::Call(_) | Kind::Exec(_) => self.now().status(Node::Call(event.call?)),
            Kind::Held(_) => Some(Status::Held),
            Kind::Outcome(outcome) => Some(outcome.status),
            Kind::End(end) => Some(end.status),
            Kind::Finished(finished) => Some(finished.status),
            Kind::Note(note) if note.error => Some(Status::Failed),
            Kind::Response(response) => Some(match response.stop {
                Stop::End if response.error.is_none() => Status::Done,
                Stop::Length => Status::CutOff,
                Stop::Cancelled => Status::Cancelled,
                _ => Status::Failed,
            }),
            _ => None,
        }
    }

    pub fn subject<'a>(&'a self, row: Row, bodies: &'a dyn Bodies) -> RowSubject<'a> {
        RowSubject { tree: self, row, bodies, body: OnceCell::new() }
    }
}

/// One event, whose body is read only if a term needs it. Guesses count as true here: only rules must fail closed.
pub struct RowSubject<'a> {
    tree: &'a Tree,
    row: Row,
    bodies: &'a dyn Bodies,
    body: OnceCell<Body>,
}

impl RowSubject<'_> {
    fn body(&self) -> &Body {
        self.body.get_or_init(|| self.bodies.shown(self.tree.entry(self.row).body))
    }

    /// A response's own figures; for the start or end of a run, or a delegation, its subtree's.
    fn totals(&self) -> Option<Totals> {
        let (tree, event) = (self.tree, self.tree.event(self.row));
        match event.kind {
            Kind::Response(_) => Totals::of(event),
            Kind::Start(_) | Kind::End(_) => Some(tree.run(event.run?)?.subtree),
            Kind::Finished(_) => Some(tree.totals),
            _ => Some(tree.run(*tree.call(event.call?)?.runs.first()?)?.subtree),
        }
    }

    fn model(&self) -> Option<&str> {
        let event = self.tree.event(self.row);
        let request = match &event.kind {
            Kind::Response(response) => self.tree.event(self.tree.exchange(response.request)?.request),
            _ => event,
        };
        match &request.kind {
            Kind::Request(request) => Some(&request.model),
            _ => self.tree.run(event.run?)?.model.as_deref(),
        }
    }
}

impl Subject for RowSubject<'_> {
    fn test(&self, term: &Term) -> Option<bool> {
        let (tree, event) = (self.tree, self.tree.event(self.row));
        let call = || tree.call(event.call?);
        Some(match term {
            Term::Tool(glob) => call().is_some_and(|call| match &tree.event(call.life.start()).kind {
                Kind::Call(call) => call.qualified.iter().chain([&call.tool]).any(|name| glob.matches(name)),
                _ => false,
            }),
            Term::Type(glob) => glob.matches(event.kind.name()),
            Term::Seq(comparison) => comparison.holds(event.seq as f64),
            Term::Model(glob) => self.model().is_some_and(|model| glob.matches_model(model)),
            Term::Status(pattern) => tree.status_of(self.row).is_some_and(|status| pattern.matches(status)),
            Term::Finding(glob) => tree.findings.at(self.row).any(|finding| glob.matches(finding.symptom.name())),
            Term::Cost(comparison) => self.totals().is_some_and(|totals| comparison.holds(totals.known_cost())),
            Term::Tokens(comparison) => {
                self.totals().and_then(|t| t.tokens()).is_some_and(|usage| comparison.holds(usage.total() as f64))
            }
            Term::Args(needle) => call().is_some_and(|call| {
                let rows = [call.life.start()].into_iter().chain(call.exec);
                rows.into_iter().any(|row| needle.is_in_json(self.bodies.shown(tree.entry(row).body).argument_text()))
            }),
            Term::Text(needle) => {
                let error = if let Kind::Response(response) = &event.kind { response.error.as_deref() } else { None };
                let agent = event.run.and_then(|run| tree.run(run)).map(RunNode::name);
                [call().map(|call| &*call.tool), agent, error].into_iter().flatten().any(|text| needle.is_in(text))
                    || needle.is_in_body(self.body())
            }
            Term::Depth(depth) => {
                event.run.and_then(|run| tree.run(run)).is_some_and(|it| depth.holds(it.depth.into()))
            }
            Term::Agent(_) | Term::Under(_) | Term::Run(_) => event.run.is_some_and(|run| tree.locate(run, term).0),
        })
    }
}
