//! Small questions about a run that several panes ask.

use super::{CHECKPOINT, Source};
use crate::{
    event::{Kind, Micros, Mode, RequestId, RunId, Stage, Status},
    text::{one_line, plural},
    tree::{CallNode, Moment, Node, Row, RunNode, Totals},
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
    pub fn mode(&self) -> Option<Mode> {
        self.tree.header().map(|header| header.mode)
    }

    pub fn can_fork(&self) -> bool {
        !matches!(self.mode(), Some(Mode::Import | Mode::Excerpt) | None)
    }

    pub fn is_attached(&self) -> bool {
        self.is_live() && self.mode() == Some(Mode::Attach)
    }

    pub fn title(&self) -> String {
        let title = self.tree.header().map(|header| header.title.clone()).filter(|title| !title.is_empty());
        title.unwrap_or_else(|| self.path().file_name().unwrap_or_default().to_string_lossy().into())
    }

    /// As [`Moment::totals`], without visiting every run.
    pub fn totals(&self, moment: &Moment) -> Totals {
        if moment.is_present() {
            return *self.tree.totals();
        }
        let passed = (0..self.checkpoints.len()).take_while(|at| moment.has((at * CHECKPOINT) as Row)).count() - 1;
        let (mut totals, since) =
            (self.checkpoints[passed], ((passed * CHECKPOINT) as Row..).take_while(|&row| moment.has(row)));
        since.filter_map(|row| Totals::of(self.tree.event(row))).for_each(|added| totals.add(&added));
        totals
    }

    /// As [`Moment::subtree`], which visits every run and is left for the runs that need it.
    pub fn subtree(&self, run: &RunNode, moment: &Moment) -> Totals {
        match run.children[..] {
            [] => moment.own(run),
            _ if run.subtree == *self.tree.totals() => self.totals(moment),
            _ => moment.subtree(run),
        }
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

    /// The run's last request at or before a row.
    pub fn request_before(&self, run: &RunNode, row: Row) -> Option<RequestId> {
        let is_before = |&id: &RequestId| self.tree.exchange(id).is_some_and(|exchange| exchange.request <= row);
        run.requests[..run.requests.partition_point(is_before)].last().copied()
    }

    pub fn latest_request(&self, run: &RunNode, moment: &Moment) -> Option<RequestId> {
        let has_begun = |&id: &RequestId| self.tree.exchange(id).is_some_and(|exchange| moment.has(exchange.request));
        run.requests[..run.requests.partition_point(has_begun)].last().copied()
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
        let exchange = self.latest_request(run, moment).and_then(|request| tree.exchange(request));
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
