//! Small questions about a run that several panes ask.

use super::Source;
use crate::{
    event::{Kind, Micros, Mode, RunId, Stage, Status},
    text::{one_line, plural},
    tree::{CallNode, Moment, Node, Row, RunNode},
};

/// How far back a run's calls are searched for open ones.
const RECENT_CALLS: usize = 256;
const LONGEST_NAME: usize = 80;
const LONGEST_PATH: usize = 64;

/// What a running agent is waiting for.
pub struct Wait {
    /// Safe text.
    pub what: String,
    pub since: Micros,
    pub is_held: bool,
}

/// A safe name, with a question mark if it was inferred.
pub fn name(run: &RunNode) -> String {
    one_line(run.name(), LONGEST_NAME) + if run.guess { "?" } else { "" }
}

pub fn tool(call: &CallNode) -> String {
    one_line(&call.tool, LONGEST_NAME)
}

impl Source {
    pub fn can_fork(&self) -> bool {
        !matches!(self.tree.mode(), Some(Mode::Import | Mode::Excerpt) | None)
    }

    pub fn is_attached(&self) -> bool {
        self.is_live() && self.tree.mode() == Some(Mode::Attach)
    }

    pub fn title(&self) -> String {
        let title = self.tree.header().map(|header| header.title.clone()).filter(|title| !title.is_empty());
        title.unwrap_or_else(|| self.path().file_name().unwrap_or_default().to_string_lossy().into())
    }

    /// Whether the run, or one below it, had done anything that was not replayed.
    pub fn has_gone_live(&self, run: RunId, moment: &Moment) -> bool {
        self.went_live.get(&run).is_some_and(|&row| moment.has(row))
    }

    /// Whether it has ended, and it was replayed with everything below it.
    pub fn is_replayed(&self, node: Node, moment: &Moment) -> bool {
        let is_live = |&run: &RunId| self.has_gone_live(run, moment);
        moment.changes(node).last().is_some_and(|&(row, status)| !status.is_open() && self.tree.event(row).replayed)
            && match node {
                Node::Run(run) => !is_live(&run),
                Node::Call(call) => self.tree.call(call).is_some_and(|call| !call.runs.iter().any(is_live)),
            }
    }

    /// `manager › booker`.
    pub fn path_of(&self, run: RunId) -> String {
        let mut names: Vec<_> = self.tree.lineage(run).take(LONGEST_PATH).map(name).collect();
        names.extend(self.tree.run(run).filter(|run| run.depth as usize >= LONGEST_PATH).map(|_| "…".into()));
        names.reverse();
        names.join(" › ")
    }

    /// The messages that a run had yet to be told.
    pub fn queued(&self, run: &RunNode, moment: &Moment) -> Vec<Row> {
        let left_for = |run| self.queued.get(&run).map_or(&[][..], |rows| moment.among(rows));
        // Whatever was waiting goes out with the next message that the run is told.
        let last_told = self.messages(run, moment).last();
        let mut rows: Vec<_> = left_for(Some(run.id)).iter().filter(|&row| Some(row) > last_told).copied().collect();
        // A resume or a fork inherits follow-ups, which whoever speaks for the root is told one by one.
        let speaks_for_root = || self.tree.lineage(run.id).all(|above| above.link.is_none_or(|link| link.handoff));
        if !left_for(None).is_empty() && speaks_for_root() {
            let is_follow_up = |&&row: &&Row| matches!(&self.tree.event(row).kind, Kind::Message(it) if it.follow_up);
            rows.extend(
                left_for(None).iter().skip(moment.among(&self.timeline.turns).iter().filter(is_follow_up).count()),
            );
        }
        rows
    }

    /// The rows where a run had been spoken to.
    pub fn messages(&self, run: &RunNode, moment: &Moment) -> &[Row] {
        self.messages.get(&run.id).map_or(&[], |rows| moment.among(rows))
    }

    pub fn wait(&self, run: &RunNode, moment: &Moment) -> Option<Wait> {
        let tree = &self.tree;
        let wait = |what: &str, row, is_held| Some(Wait { what: what.into(), since: tree.event(row).t, is_held });
        moment.status(Node::Run(run.id)).filter(|status| status.is_open())?;
        if let &(row, Status::Held) = moment.changes(Node::Run(run.id)).last()?
            && let Kind::Held(held) = &tree.event(row).kind
            && tree.event(row).call.is_none()
        {
            return wait(if held.stage == Stage::Limit { "you, at a limit" } else { "you" }, row, true);
        }
        let exchange = moment.latest_request(run).and_then(|request| tree.exchange(request));
        if let Some(exchange) = exchange {
            match exchange.response.filter(|&row| moment.has(row)).map(|row| (row, &tree.event(row).kind)) {
                None => return wait("the model", exchange.request, false),
                Some((row, Kind::Response(it))) if it.retry_ms.is_some() => return wait("a retry", row, false),
                Some(_) => {}
            }
        }
        let has_begun = |&id: &u32| moment.status(Node::Call(id)).is_some();
        let recent = run.calls[..run.calls.partition_point(has_begun)].iter().rev().take(RECENT_CALLS);
        let last_change = |&id| Some((tree.call(id)?, *moment.changes(Node::Call(id)).last()?));
        let open: Vec<_> = recent.filter_map(last_change).filter(|(_, change)| change.1.is_open()).collect();
        if let Some((call, (row, _))) = open.iter().rfind(|(_, change)| change.1 == Status::Held) {
            return wait(&format!("you, for {}", tool(call)), *row, true);
        }
        let callee = |call: &CallNode| call.runs.first().and_then(|&id| tree.run(id)).map_or_else(|| tool(call), name);
        let what = match &open[..] {
            [] => return None,
            [(only, _)] => callee(only),
            many if many.len() == RECENT_CALLS => format!("{RECENT_CALLS}+ calls"),
            many => plural(many.len(), if many.iter().all(|(call, _)| call.delegation) { "agent" } else { "call" }),
        };
        wait(&what, open.last()?.1.0, false)
    }
}
