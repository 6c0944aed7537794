//! Applies one event to the tree. An event that names something unknown is kept as a row and changes nothing else.

use super::{CHECKPOINT, CallNode, Exchange, Hold, Life, Row, RunNode, Totals, Tree};
use crate::event::{Call, Entry, Event, HoldId, Kind, Link, RunId, Start, Status};

impl Tree {
    pub fn push(&mut self, entry: Entry) -> Row {
        let row = self.apply(entry);
        self.settle();
        row
    }

    /// Passes new totals up to the roots, deepest first, so that a batch of events visits each ancestor once.
    pub fn settle(&mut self) {
        while let Some(((depth, id), added)) = self.unsettled.pop_last() {
            let run = &mut self.runs[&id];
            run.subtree.add(&added);
            if let Some(link) = run.link {
                self.unsettled.entry((depth - 1, link.parent)).or_default().add(&added);
            }
        }
    }

    /// As [`Self::push`], but the totals of subtrees are behind until [`Self::settle`].
    pub fn apply(&mut self, entry: Entry) -> Row {
        let row = self.entries.len() as Row;
        let event = &entry.event;
        match &event.kind {
            Kind::Item(item) => drop(self.items.insert(item.item, entry.body)),
            Kind::Chart(_) => self.chart = Some(row),
            Kind::Controls(controls) => self.controls = (**controls).clone(),
            Kind::Finished(_) => self.finished = Some(row),
            Kind::Start(start) => self.start_run(row, event, start),
            Kind::Relink(relink) => {
                self.settle();
                event.run.into_iter().for_each(|run| self.link(run, relink.link));
            }
            Kind::Call(call) => self.start_call(row, event, call),
            Kind::Held(held) => self.open_hold(row, event, held.hold),
            Kind::Decided(decided) => decided.hold.into_iter().for_each(|hold| self.close_hold(row, hold)),
            _ => {}
        }
        self.update_exchange(row, event);
        self.update_call(row, event);
        self.update_run(row, event);
        self.entries.push(entry);
        if self.entries.len().is_multiple_of(CHECKPOINT) {
            self.checkpoints.push(self.totals);
        }
        self.look_for_symptoms(row);
        row
    }

    fn start_run(&mut self, row: Row, event: &Event, start: &Start) {
        let Some(id) = event.run.filter(|id| !self.runs.contains_key(id)) else { return };
        let run = RunNode {
            id,
            agent: start.agent.clone(),
            display: start.display.clone(),
            guess: start.guess,
            loose: start.loose,
            model: start.model.clone(),
            link: None,
            depth: 0,
            life: Life::new(row, if start.missing { Status::Missing } else { Status::Running }),
            end: None,
            calls: Vec::new(),
            children: Vec::new(),
            requests: Vec::new(),
            rows: Vec::new(),
            own: Totals::default(),
            subtree: Totals::default(),
            task: start.hash,
            open_holds: 0,
            checkpoints: Vec::new(),
        };
        self.runs.insert(id, run);
        self.link(id, start.link);
    }

    /// Moves a run with its subtree. A link that would close a loop is ignored.
    fn link(&mut self, id: RunId, link: Option<Link>) {
        let Some(run) = self.run(id) else { return };
        let is_below = |parent| parent == id || (!run.children.is_empty() && self.lineage(parent).any(|r| r.id == id));
        if link.is_some_and(|link| self.run(link.parent).is_none() || is_below(link.parent)) {
            return;
        }
        let is_parents = |call: &u32| self.call(*call).map(|call| call.run) == link.map(|link| link.parent);
        let (old, new) = (run.link, link.map(|link| Link { call: link.call.filter(is_parents), ..link }));
        let moved = run.subtree;
        if let Some(old) = old {
            self.runs[&old.parent].children.retain(|&child| child != id);
            old.call.into_iter().for_each(|call| self.calls[&call].runs.retain(|&child| child != id));
            self.update_lineage(old.parent, |totals| totals.subtract(&moved));
        }
        if let Some(new) = new {
            self.runs[&new.parent].children.push(id);
            new.call.into_iter().for_each(|call| self.calls[&call].runs.push(id));
            if moved != Totals::default() {
                self.update_lineage(new.parent, |totals| totals.add(&moved));
            }
        }
        self.runs[&id].link = new;
        for below in self.subtree(id).map(|run| run.id).collect::<Vec<_>>() {
            self.runs[&below].depth = self.runs[&below].link.map_or(0, |link| self.runs[&link.parent].depth + 1);
        }
    }

    fn update_lineage(&mut self, run: RunId, change: impl Fn(&mut Totals)) {
        let mut next = Some(run);
        while let Some(run) = next.and_then(|id| self.runs.get_mut(&id)) {
            change(&mut run.subtree);
            next = run.link.map(|link| link.parent);
        }
    }

    fn start_call(&mut self, row: Row, event: &Event, call: &Call) {
        let Some(id) = event.call.filter(|id| !self.calls.contains_key(id)) else { return };
        let Some(run) = event.run.and_then(|run| self.runs.get_mut(&run)) else { return };
        run.calls.push(id);
        let original = call.again.and_then(|original| self.calls.get_mut(&original));
        let again = original.filter(|original| original.run == run.id).map(|original| {
            original.repeats.push(id);
            original.id
        });
        let node = CallNode {
            id,
            run: run.id,
            tool: call.tool.clone(),
            delegation: call.delegation,
            life: Life::new(row, Status::Running),
            exec: None,
            decided: None,
            result: None,
            runs: Vec::new(),
            again,
            repeats: Vec::new(),
            arguments: call.hash,
        };
        self.calls.insert(id, node);
    }

    fn open_hold(&mut self, row: Row, event: &Event, hold: HoldId) {
        self.holds.insert(hold, Hold { held: row, decided: None });
        self.open_holds.insert(hold);
        if let Some(run) = event.run.and_then(|run| self.runs.get_mut(&run)) {
            run.open_holds += 1;
            if run.life.last() == Status::Running {
                run.life.set(row, Status::Held);
            }
        }
    }

    fn close_hold(&mut self, row: Row, hold: HoldId) {
        if !self.open_holds.remove(&hold) {
            return;
        }
        self.holds[&hold].decided = Some(row);
        let run = self.event(self.holds[&hold].held).run;
        if let Some(run) = run.and_then(|run| self.runs.get_mut(&run)) {
            run.open_holds = run.open_holds.saturating_sub(1);
            if run.open_holds == 0 && run.life.last() == Status::Held {
                run.life.set(row, Status::Running);
            }
        }
    }

    fn update_exchange(&mut self, row: Row, event: &Event) {
        match &event.kind {
            Kind::Request(request) => {
                self.exchanges.insert(request.request, Exchange { request: row, deltas: Vec::new(), response: None });
            }
            Kind::Delta(delta) => self.exchanges.get_mut(&delta.request).into_iter().for_each(|e| e.deltas.push(row)),
            Kind::Response(response) => {
                self.exchanges.get_mut(&response.request).into_iter().for_each(|e| e.response = Some(row));
            }
            _ => {}
        }
    }

    fn update_call(&mut self, row: Row, event: &Event) {
        let Some(call) = event.call.and_then(|call| self.calls.get_mut(&call)) else { return };
        match &event.kind {
            Kind::Held(_) => call.life.set(row, Status::Held),
            Kind::Decided(_) => {
                call.decided = Some(row);
                if call.life.last() == Status::Held {
                    call.life.set(row, Status::Running);
                }
            }
            Kind::Exec(_) => call.exec = Some(row),
            Kind::Outcome(outcome) => {
                call.result = Some(row);
                call.life.set(row, outcome.status);
            }
            _ => {}
        }
    }

    fn update_run(&mut self, row: Row, event: &Event) {
        let added = Totals::of(event);
        added.iter().for_each(|added| self.totals.add(added));
        let Some(run) = event.run.and_then(|run| self.runs.get_mut(&run)) else { return };
        match &event.kind {
            Kind::Rename(rename) => (run.agent, run.guess) = (rename.agent.clone(), rename.guess),
            Kind::Request(request) => {
                run.requests.push(request.request);
                run.model = Some(request.model.clone());
            }
            Kind::End(end) => {
                run.end = Some(row);
                run.life.set(row, end.status);
            }
            _ => {}
        }
        if matches!(event.kind, Kind::Message(_) | Kind::Request(_)) && !run.life.last().is_open() {
            run.life.set(row, Status::Running);
        }
        added.iter().for_each(|added| run.own.add(added));
        run.rows.push(row);
        if run.rows.len().is_multiple_of(CHECKPOINT) {
            run.checkpoints.push(run.own);
        }
        if let Some(added) = added {
            self.unsettled.entry((run.depth, run.id)).or_default().add(&added);
        }
    }
}
