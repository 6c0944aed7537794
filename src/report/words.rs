//! The few words and signs that every report uses for the same things.

use crate::{
    event::{Body, Kind, Micros, Status},
    text::one_line,
    tree::{Node, RunNode, Tree},
};

pub fn glyph(status: Status) -> &'static str {
    match (status, status.coarse()) {
        (Status::Running, _) => "●",
        (Status::Held, _) => "◆",
        (Status::HandedOff, _) => "↪",
        (_, Status::Done) => "✓",
        (_, Status::Failed) => "✗",
        (_, Status::Cancelled) => "⊘",
        _ => "?",
    }
}

pub fn status_words(status: Status) -> String {
    status.name().replace('_', " ")
}

/// A name from a recording, safe and of a sane length.
pub fn name(name: &str) -> String {
    one_line(name, 60)
}

/// A call's arguments as one safe line of `key=value`.
pub fn arguments(body: &Body, width: usize) -> String {
    let Some(members) = body.arguments.as_ref().and_then(|arguments| arguments.members()) else {
        return one_line(body.argument_text(), width);
    };
    let pairs = members.iter().take(width).map(|(key, value)| format!("{key}={}", one_line(&value.to_text(), width)));
    one_line(&pairs.collect::<Vec<_>>().join(" "), width)
}

/// The run's id in the tool that recorded it, or else our number.
pub fn run_id(tree: &Tree, run: &RunNode) -> String {
    match &tree.event(run.life.start()).kind {
        Kind::Start(start) => start.source_id.clone(),
        _ => None,
    }
    .unwrap_or_else(|| run.id.to_string())
}

pub fn status(tree: &Tree, node: Node) -> Status {
    tree.now().status(node).unwrap_or(Status::Unknown)
}

/// `None` until the node has ended, and where the file has no times.
pub fn time_taken(tree: &Tree, node: Node) -> Option<Micros> {
    let (start, end) = tree.now().interval(node)?;
    end.filter(|_| start > 0 && status(tree, node) != Status::Missing).map(|end| end - start)
}
