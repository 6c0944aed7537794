//! Sends each action to its place, and handles those that only change what is shown.

use anyhow::{Context, Result, bail};

use super::{App, Effect};
use crate::{
    event::{Command, Step},
    filter::Needle,
    tree::{Node, Row},
    tui::{
        doc::Link,
        form::Form,
        keys::Action,
        overlay::Purpose,
        page::Topic,
        picker::Picker,
        view::{Item, Pane, Scope, Sort, Subject},
    },
};

const SIDEWAYS: u16 = 16;
const SPEEDS: (f64, f64) = (1.0 / 8.0, 1024.0);

impl Action {
    /// How many rows it moves by in a pane of that height, if it is a movement.
    pub(super) fn distance(self, height: usize) -> Option<isize> {
        let page = height.max(2) as isize;
        Some(match self {
            Self::Down => 1,
            Self::Up => -1,
            Self::HalfDown => page / 2,
            Self::HalfUp => -page / 2,
            Self::PageDown => page - 1,
            Self::PageUp => 1 - page,
            Self::Last => isize::MAX,
            Self::First => -isize::MAX,
            _ => return None,
        })
    }
}

impl App {
    /// The error says why the action does not apply.
    pub(super) fn act(&mut self, action: Action) -> Result<()> {
        use Action::*;
        let focus = self.views.get(self.current).map_or(Pane::Agents, |view| view.focus);
        if let Some(by) = action.distance(self.areas.of(focus).height.into()) {
            return self.scroll(focus, by);
        }
        match action {
            Approve | Edit | EditOutside | Revert | Deny | Answer | Always => return self.decide(action),
            NextHeld => return self.next_held(),
            Pause => return self.pause(),
            Continue => return self.resume(),
            StepInto => return self.step(Step::Into),
            StepOver => return self.step(Step::Over),
            StepOut => return self.step(Step::Out),
            Break => return self.add_breakpoint(),
            Cancel => return self.cancel(),
            Stop => return self.stop(),
            Message => return self.message(),
            Input => return self.program_input(),
            Again => return self.again(),
            Fork => return self.offer_fork(),
            Switch => return self.switch(),
            Compare => return self.compare(None),
            Copy => return self.value().and_then(|value| self.copy(value)),
            CopyEvent => return self.copy_event(),
            Pager => return self.page_details(),
            Help => return self.toggle_page(Topic::Help),
            Findings => return self.toggle_page(Topic::Findings),
            Breakpoints => return self.toggle_page(Topic::Breakpoints),
            Chart => return self.toggle_page(Topic::Chart),
            Open => return self.open(),
            Back => return self.back(),
            NextMatch | PreviousMatch => return self.go_to_match(action == NextMatch),
            Command => self.ask(Form::line(":", ""), Purpose::Command),
            Search => self.ask(Form::line("/", ""), Purpose::Search),
            Goto => self.ask(Form::line("go to #", ""), Purpose::Goto),
            OpenFile => self.ask(Form::line("open: ", ""), Purpose::Open),
            Diff => self.ask(Form::line("compare with: ", ""), Purpose::Diff),
            Save => self.ask(Form::line("write to: ", ""), Purpose::Save),
            Recordings => (self.page, self.picker) = (None, Some(Picker::new(self.host.clone(), self.folder.clone()))),
            Redraw => self.effects.push_back(Effect::Redraw),
            Suspend => self.effects.push_back(Effect::Suspend),
            Quit if self.page.as_ref().is_some_and(|page| !matches!(page.topic, Topic::Compare(_))) => self.page = None,
            Quit => self.quit(),
            Mouse => {
                self.has_mouse ^= true;
                self.effects.push_back(Effect::Mouse(self.has_mouse));
                self.say(if self.has_mouse { "The mouse selects rows." } else { "The mouse selects text." });
            }
            _ => return self.look(action),
        }
        Ok(())
    }

    /// The actions that change how the view is shown. Each closes a page, which would hide what it did.
    fn look(&mut self, action: Action) -> Result<()> {
        use Action::*;
        if matches!(action, Left | Right) && self.page.is_some() {
            return Ok(());
        }
        self.page = None;
        let now = self.now;
        let view = self.view()?;
        match action {
            Left | Right if view.focus == Pane::Details => {
                let by = if action == Right { SIDEWAYS as i16 } else { -(SIDEWAYS as i16) };
                view.details.shift = view.details.shift.saturating_add_signed(by);
            }
            Left | Right => view.fold(action == Right),
            FoldAll => view.outline.toggle_all(),
            Sort => {
                let next = self::Sort::ALL[(view.outline.sort as usize + 1) % self::Sort::ALL.len()].0;
                return self.sort_by(next);
            }
            NextPane | PreviousPane => view.cycle_focus(action == NextPane),
            Agents => view.set_focus(Pane::Agents),
            Events => view.set_focus(Pane::Events),
            Details => view.set_focus(Pane::Details),
            Output => view.toggle_output(),
            Wrap => view.is_unwrapped ^= true,
            Raw => (view.is_raw, view.details.top) = (!view.is_raw, 0),
            Filter => {
                let current = view.story.filter.as_ref().map(ToString::to_string).unwrap_or_default();
                self.ask(Form::line("filter: ", &current), Purpose::Filter);
            }
            Subtree | Saw => {
                let run = view.run().context("select an agent first")?.id;
                view.toggle_scope(if action == Saw { Scope::Saw(run) } else { Scope::Subtree(run) });
            }
            Turn if matches!(view.story.scope, Scope::Turn(..)) => view.toggle_scope(view.story.scope),
            Turn => view.narrow_to_turn(view.cursor.or(view.row().filter(|_| view.has_picked())).unwrap_or(Row::MAX)),
            NextTrouble => view.go_to_trouble()?,
            Earlier | Later => view.move_in_time(if action == Later { 1 } else { -1 }),
            EarlierHere | LaterHere => view.move_within_agent(action == LaterHere)?,
            PreviousTurn | NextTurn => view.move_by_turn(action == NextTurn)?,
            Follow => view.follow(),
            Play => view.toggle_playback(now),
            Slower | Faster => {
                view.speed = (view.speed * if action == Faster { 2.0 } else { 0.5 }).clamp(SPEEDS.0, SPEEDS.1);
                let speed = view.speed;
                self.say(format!("Playback speed {speed}x"));
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn sort_by(&mut self, sort: Sort) -> Result<()> {
        let outline = &mut self.view()?.outline;
        outline.sort = sort;
        outline.invalidate();
        Ok(())
    }

    pub(super) fn scroll(&mut self, pane: Pane, by: isize) -> Result<()> {
        match (&mut self.page, &mut self.picker) {
            (Some(page), _) => page.reading.scroll(by),
            (_, Some(picker)) => picker.at = picker.at.saturating_add_signed(by).min(picker.entries().len().max(1) - 1),
            _ => match (pane, self.view()?) {
                (Pane::Agents, view) => view.move_in_tree(by),
                (Pane::Events, view) => view.move_in_time(by),
                (Pane::Details, view) => view.details.scroll(by),
                (Pane::Output, view) => view.output.scroll(by),
            },
        }
        Ok(())
    }

    fn open(&mut self) -> Result<()> {
        if let Some(page) = &self.page {
            let sides = if let Topic::Compare(sides) = page.topic { sides } else { [self.current; 2] };
            let (view, row) = match page.reading.link().context("Esc goes back")?.1 {
                Link::Breakpoint(id) => return self.send(Command::ToggleBreak { id }),
                Link::Event(row) => (sides[0], row),
                Link::OtherEvent(row) => (sides[1], row),
            };
            self.switch_to(view);
            return self.view().map(|view| view.go_to(row));
        }
        if let Some(picker) = &self.picker {
            let entry = picker.entries().get(picker.at).context("there is nothing to open")?.map(|it| it.path.clone());
            let feed = entry.map_or_else(|| self.host.demo(), |path| self.host.open(&path))?;
            self.views.retain(|view| view.source.is_live());
            self.add(feed);
            return Ok(());
        }
        let view = self.view()?;
        if view.is_zoomed {
            view.leave_details();
        } else {
            view.set_focus(if view.focus == Pane::Output { Pane::Output } else { Pane::Details });
            view.is_zoomed = true;
        }
        Ok(())
    }

    /// Undoes the innermost thing that narrows the screen.
    fn back(&mut self) -> Result<()> {
        if self.page.take().is_some() {
            return Ok(());
        }
        if let Some(picker) = &mut self.picker {
            if picker.needle.take().is_none() && !self.views.is_empty() {
                self.picker = None;
            }
            return Ok(());
        }
        let view = self.view()?;
        if matches!(view.focus, Pane::Details | Pane::Output) {
            view.leave_details();
        } else if view.search.take().is_some() {
        } else if view.story.filter.is_some() {
            view.narrow(view.story.scope, None);
        } else if view.story.scope != Scope::All {
            view.toggle_scope(view.story.scope);
        } else if let (Subject::Hold(_), None, Some(run)) = (view.subject(), view.cursor, view.run()) {
            let run = Item::Node(Node::Run(run.id));
            view.pick(Subject::Item(run));
        } else {
            view.follow();
        }
        Ok(())
    }

    pub(super) fn search(&mut self, text: &str) -> Result<()> {
        let needle = (!text.is_empty()).then(|| Needle::new(text)).transpose()?;
        match (&mut self.page, &mut self.picker) {
            (Some(page), _) => page.needle = needle,
            (_, Some(picker)) => {
                (picker.needle, picker.at) = (needle, 0);
                return Ok(());
            }
            _ => self.view()?.set_search(needle),
        }
        if text.is_empty() { Ok(()) } else { self.go_to_match(true) }
    }

    fn go_to_match(&mut self, is_forward: bool) -> Result<()> {
        let Some(page) = &mut self.page else { return self.view()?.go_to_match(is_forward) };
        page.reading.seek(page.needle.clone().context("search with / first")?, is_forward);
        Ok(())
    }

    pub(super) fn go_to_seq(&mut self, number: &str) -> Result<()> {
        let seq: u64 = number.trim_start_matches('#').parse().context("that is not an event's number")?;
        self.page = None;
        let view = self.view()?;
        let Some(row) = view.source.tree.entries().iter().position(|entry| entry.event.seq == seq) else {
            bail!("there is no event #{seq}")
        };
        view.go_to(row as Row);
        Ok(())
    }
}
