//! What is selected, and the event, node, call, request or hold that it stands for.

use super::{Branch, Item, Pane, Scope, Subject, View};
use crate::{
    event::{CallId, Held, HoldId, Kind, RequestId, Status},
    tree::{CallNode, Moment, Node, Row, RunNode},
};

impl View {
    pub fn pick(&mut self, subject: Subject) {
        self.show(Some(subject));
        self.is_following = false;
    }

    /// Changes the selection without ending the following.
    pub fn show(&mut self, subject: Option<Subject>) {
        self.picked = subject;
        if self.item().is_some_and(|item| self.outline.position(item).is_none()) {
            self.outline.invalidate();
        }
    }

    pub fn has_picked(&self) -> bool {
        self.picked.is_some()
    }

    /// The selection, before a held node gives way to its card.
    pub fn selection(&self) -> Subject {
        let latest = self.story.rows.last().filter(|_| self.lead == Pane::Events).map(|&row| Subject::Event(row));
        self.picked.or(latest).or_else(|| self.overview()).unwrap_or(Subject::Nothing)
    }

    /// Why the session failed, if it did, and otherwise the agent that the user last spoke to.
    fn overview(&self) -> Option<Subject> {
        let (tree, turns) = (&self.source.tree, &self.source.timeline.turns);
        let has_cause =
            |&row: &Row| tree.status_of(row).is_some_and(Status::is_error) && !self.source.preview(row).is_empty();
        let run = match (self.story.scope, tree.finished().filter(has_cause)) {
            (Scope::Subtree(run) | Scope::Saw(run), _) => tree.run(run),
            (Scope::Turn(row, _), _) => tree.entries().get(row as usize).and_then(|entry| tree.run(entry.event.run?)),
            (Scope::All, Some(row)) => return Some(Subject::Event(row)),
            (Scope::All, None) => turns.last().and_then(|&row| tree.run(tree.event(row).run?)),
        };
        let run = run.or_else(|| tree.runs().next())?;
        let has_heir = self.story.scope == Scope::All && run.life.last() == Status::HandedOff;
        Some(Subject::Item(Item::Node(Node::Run(if has_heir { tree.heir(run).id } else { run.id }))))
    }

    pub fn subject(&self) -> Subject {
        let (tree, moment, selection) = (&self.source.tree, self.moment(), self.selection());
        let waits = |id| tree.hold(id).is_some_and(|h| moment.has(h.held) && !h.decided.is_some_and(|r| moment.has(r)));
        let hold = match selection {
            Subject::Hold(hold) if !waits(hold) => return self.item().map_or(Subject::Nothing, Subject::Item),
            Subject::Event(row) if self.picked.is_some() => self.held_at(row).map(|held| held.hold),
            Subject::Item(Item::Node(node)) if self.picked.is_some() => self.hold_on(node, &moment),
            _ => None,
        };
        hold.filter(|&hold| waits(hold)).map_or(selection, Subject::Hold)
    }

    /// The hold that a node itself waits on, and not one on a call below it.
    fn hold_on(&self, node: Node, moment: &Moment) -> Option<HoldId> {
        let call = if let Node::Run(run) = node { self.source.tree.run(run)?.call().map(Node::Call) } else { None };
        [Some(node), call].into_iter().flatten().find_map(|node| {
            let &(row, _) = moment.changes(node).last().filter(|change| change.1 == Status::Held)?;
            let is_own = matches!(node, Node::Call(_)) || self.source.tree.event(row).call.is_none();
            self.held_at(row).filter(|_| is_own).map(|held| held.hold)
        })
    }

    fn held_at(&self, row: Row) -> Option<&Held> {
        if let Kind::Held(held) = &self.source.tree.event(row).kind { Some(held) } else { None }
    }

    pub fn held(&self, hold: HoldId) -> Option<(Row, &Held)> {
        let row = self.source.tree.hold(hold)?.held;
        Some((row, self.held_at(row)?))
    }

    /// The event that stands for the selection.
    pub fn row(&self) -> Option<Row> {
        let tree = &self.source.tree;
        match self.selection() {
            Subject::Nothing => None,
            Subject::Event(row) => Some(row),
            Subject::Hold(hold) => Some(tree.hold(hold)?.held),
            Subject::Item(Item::Node(node)) => Some(tree.life(node)?.start()),
            Subject::Item(Item::Calls(call)) => Some(tree.call(call)?.life.start()),
        }
    }

    /// The selection's row in the tree. A delegation is drawn as the run that it started.
    pub fn item(&self) -> Option<Item> {
        let tree = &self.source.tree;
        let node = match self.selection() {
            Subject::Item(Item::Node(node)) => node,
            Subject::Item(group) => return Some(group),
            _ => {
                let event = tree.event(self.row()?);
                event.call.map(Node::Call).or(event.run.map(Node::Run))?
            }
        };
        let Node::Call(call) = node else { return Some(Item::Node(node)) };
        let mut children = tree.call(call)?.runs.iter().map(|&run| Node::Run(run));
        Some(Item::Node(children.find(|&child| self.moment().status(child).is_some()).unwrap_or(node)))
    }

    /// The selected agent, or the one that made the selected call.
    pub fn run(&self) -> Option<&RunNode> {
        let tree = &self.source.tree;
        match self.item()? {
            Item::Node(Node::Run(run)) => tree.run(run),
            Item::Node(Node::Call(call)) | Item::Calls(call) => tree.run(tree.call(call)?.run),
        }
    }

    /// The selected call, or the one that started the selected agent.
    pub fn call(&self) -> Option<&CallNode> {
        let call: Option<CallId> = match self.item()? {
            Item::Node(Node::Run(_)) if self.selected_request().is_some() => None,
            Item::Node(Node::Run(run)) => self.source.tree.run(run)?.call(),
            Item::Node(Node::Call(call)) => Some(call),
            Item::Calls(_) => None,
        };
        self.source.tree.call(call?)
    }

    fn selected_request(&self) -> Option<RequestId> {
        match &self.source.tree.event(self.row()?).kind {
            Kind::Request(request) => Some(request.request),
            Kind::Response(response) => Some(response.request),
            _ => None,
        }
    }

    /// The selected model call: for a tool call the one that issued it, and for an agent its first.
    pub fn request(&self) -> Option<RequestId> {
        self.selected_request().or_else(|| match self.item()? {
            Item::Node(Node::Run(_)) => self.run()?.requests.first().copied(),
            _ => self.source.tree.at(self.row()?).latest_request(self.run()?),
        })
    }

    /// Moves the selection among the rows of the tree.
    pub fn move_in_tree(&mut self, by: isize) {
        let from = self.item().and_then(|item| self.outline.position(item));
        self.pick_branch(from.unwrap_or(0).saturating_add_signed(by));
    }

    pub fn pick_branch(&mut self, index: usize) {
        if let Some(branch) = self.outline.branches.get(index).or(self.outline.branches.last()) {
            self.pick(Subject::Item(branch.item));
        }
    }

    /// Folds or unfolds the selected row. If that is done already, goes to its parent or first child.
    pub fn fold(&mut self, opens: bool) {
        let Some(at) = self.item().and_then(|item| self.outline.position(item)) else { return };
        let Branch { item, depth, is_open, .. } = self.outline.branches[at];
        match is_open {
            Some(is_open) if is_open != opens => {
                self.pick(Subject::Item(item));
                self.outline.set_open(item, opens);
            }
            Some(_) if opens => self.pick_branch(at + 1),
            _ if opens => {}
            _ => self.pick_branch(self.outline.branches[..at].iter().rposition(|b| b.depth < depth).unwrap_or(at)),
        }
    }
}
