//! Keys that steer a live run, and those that take something out of the screen.

use anyhow::{Context, Result, bail, ensure};

use super::{App, Effect};
use crate::{
    event::{Command, Mode, Step},
    filter::Filter,
    text::{count, plural},
    tree::Node,
    tui::{
        detail::{self, Writer},
        doc::{Doc, Format, Link},
        form::Form,
        overlay::{Choice, Menu, Purpose},
        page::{Page, Topic},
        source::{name, tool},
        view::{Item, Pane, Subject},
    },
};

/// Terminals drop longer clipboard sequences without a word.
const LONGEST_COPY: usize = 750_000;

impl App {
    pub(super) fn send(&mut self, command: Command) -> Result<()> {
        self.view()?.source.send(command)
    }

    pub(super) fn pause(&mut self) -> Result<()> {
        let now = self.now;
        let view = self.view()?;
        if !view.source.is_live() || view.playback.is_some() {
            view.toggle_playback(now);
            return Ok(());
        }
        if view.source.tree.controls().paused { self.resume() } else { self.send(Command::Pause) }
    }

    pub(super) fn resume(&mut self) -> Result<()> {
        self.check_release()?;
        self.send(Command::Continue)?;
        let view = self.view()?;
        let needs_decision = view.source.tree.queue().filter(|(_, held)| !held.soft).count();
        view.follow();
        if needs_decision > 0 {
            self.say(format!("{} still waiting for a decision; p shows it.", plural(needs_decision, "hold")));
        }
        Ok(())
    }

    /// Going on releases paused actions as they were, which would lose an edit.
    fn check_release(&mut self) -> Result<()> {
        self.guard.check_not_typing()?;
        let view = &*self.view()?;
        let is_edited = view.drafts.keys().any(|&hold| view.held(hold).is_some_and(|(_, held)| held.soft));
        ensure!(!is_edited, "a paused action has an edit; approve it (a) or drop it (V) first");
        Ok(())
    }

    pub(super) fn step(&mut self, step: Step) -> Result<()> {
        self.check_release()?;
        let view = self.view()?;
        let held = if let (Subject::Hold(hold), None) = (view.subject(), view.cursor) { view.held(hold) } else { None };
        let hold = held.filter(|(_, held)| held.soft).map(|(_, held)| held.hold);
        view.source.send(Command::Step { step, hold })?;
        (view.cursor, view.playback, view.is_following) = (None, None, true);
        Ok(())
    }

    pub(super) fn add_breakpoint(&mut self) -> Result<()> {
        let view = self.view()?;
        view.source.require_live()?;
        let filter = match (view.call(), view.run()) {
            (Some(call), _) => Filter::term("tool", &call.tool),
            (None, Some(run)) if view.has_picked() => format!("type:request {}", Filter::term("agent", &run.agent)),
            _ => String::new(),
        };
        self.ask(Form::line("break on: ", &filter), Purpose::Break);
        Ok(())
    }

    pub(super) fn cancel(&mut self) -> Result<()> {
        if let Some(page) = &self.page {
            let Some((_, Link::Breakpoint(id))) = page.reading.link() else { bail!("Esc goes back to the agents") };
            return self.send(Command::DeleteBreak { id });
        }
        let view = self.view()?;
        view.source.require_live()?;
        let Some(Item::Node(node)) = view.item() else { bail!("select an agent or a call first") };
        ensure!(view.source.tree.now().status(node).is_some_and(|it| it.is_open()), "that has ended already");
        let (what, command) = match (node, view.call(), view.run()) {
            (Node::Call(id), Some(call), _) => {
                (format!("the call to {}", tool(call)), Command::CancelCall { call: id })
            }
            (.., run) => {
                let run = run.context("select an agent or a call first")?;
                let what = format!("{} and everything below it", name(run));
                (what, Command::Cancel { run: Some(run.id) })
            }
        };
        let text = format!("This cancels {what}. Other branches go on.");
        self.confirm(Menu::new("Cancel?", text).with('y', "cancel it", Choice::Send(command)));
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        let view = self.view()?;
        view.source.require_live()?;
        let run = view.run().filter(|run| run.life.last().is_open()).context("select a running agent first")?;
        let text = format!("{} stops, and its caller gets its work so far.", name(run));
        let stop = Choice::Send(Command::Stop { run: run.id });
        self.confirm(Menu::new("Stop?", text).with('y', "stop it", stop));
        Ok(())
    }

    pub(super) fn message(&mut self) -> Result<()> {
        let view = self.view()?;
        view.source.require_live()?;
        let (title, run) = match view.run().filter(|run| run.life.last().is_open()) {
            Some(run) => (format!("Message to {}, for its next request", name(run)), Some(run.id)),
            None if view.source.tree.runs().len() == 0 => ("Prompt".into(), None),
            None if view.source.is_busy() => ("Message to the root agent".into(), None),
            None => ("Follow-up".into(), None),
        };
        self.ask(Form::text(title, "send", ""), Purpose::Message(run));
        Ok(())
    }

    pub(super) fn program_input(&mut self) -> Result<()> {
        let view = self.view()?;
        view.source.require_live()?;
        ensure!(
            view.source.tree.mode() == Some(Mode::Attach),
            "only an attached program takes input; m messages an agent"
        );
        view.shows_output = Some(true);
        self.ask(Form::line("stdin: ", ""), Purpose::Input);
        Ok(())
    }

    pub(super) fn quit(&mut self) {
        let busy =
            || self.views.iter().map(|view| &view.source).filter(|source| source.is_busy() || source.is_attached());
        if busy().next().is_none() {
            return self.effects.push_back(Effect::Quit);
        }
        let own = || busy().filter(|source| !source.is_attached());
        let (has_own, is_holding) = (own().next().is_some(), own().any(|source| source.lanes.at(None).held > 0));
        let edits: usize = self.views.iter().map(|view| view.drafts.len()).sum();
        let lost = format!("{} that you have not approved will be lost.", plural(edits, "edit"));
        let sentences = [
            (busy().any(|source| source.is_attached()), "This ends the attached program. Nothing held is released."),
            (has_own && !is_holding, "Agents are still at work."),
            (is_holding, "What is held stays undecided."),
            (has_own, "On exit, bough prints the command that resumes each unfinished recording."),
            (edits > 0, &lost),
        ];
        let text = sentences.iter().filter(|it| it.0).map(|it| it.1).collect::<Vec<_>>().join("\n");
        self.confirm(Menu::new("Quit?", text).with('y', "quit", Choice::Quit));
    }

    /// The whole of what is selected, unformatted.
    pub(super) fn value(&mut self) -> Result<String> {
        if self.page.is_some() {
            return self.document();
        }
        let view = &*self.view()?;
        if view.focus == Pane::Output {
            return Ok(view.source.outputs().read(|tails| tails.values().map(String::as_str).collect()));
        }
        let value = Writer::new(view, &view.moment(), 0).value(view.is_raw);
        value.context("there is no text here; Y copies the event")
    }

    /// The page, the output or the details, in full and as safe text.
    fn document(&mut self) -> Result<String> {
        let (width, now) = (usize::from(self.areas.screen.width), self.now);
        let mut doc = Doc::new(Format { width, limit: usize::MAX, ..Format::default() });
        if let Some(page) = &self.page {
            page.write(&mut doc, &self.views, self.current);
            return Ok(doc.to_text());
        }
        let view = &*self.view()?;
        if view.focus == Pane::Output {
            detail::output(&mut doc, &view.source, usize::MAX);
        } else {
            doc.format.is_exact = view.is_raw;
            Writer::new(view, &view.moment(), view.clock(now)).write(&mut doc);
        }
        Ok(doc.to_text())
    }

    pub(super) fn page_details(&mut self) -> Result<()> {
        let text = self.document()?;
        self.effects.push_back(Effect::Page(text));
        Ok(())
    }

    pub(super) fn copy(&mut self, text: String) -> Result<()> {
        let size = format!("{}B", count(text.len() as u64));
        ensure!(text.len() <= LONGEST_COPY, "{size} is more than terminals take; :save FILE writes it out");
        self.say(format!("Copied {size}, if the terminal allows it. :save FILE writes it out."));
        self.effects.push_back(Effect::Copy(text));
        Ok(())
    }

    pub(super) fn copy_event(&mut self) -> Result<()> {
        let view = self.view()?;
        let line = view.source.line(view.row().context("no event is selected")?);
        self.copy(line)
    }

    pub(super) fn toggle_page(&mut self, topic: Topic) -> Result<()> {
        if topic != Topic::Help {
            self.view()?;
        }
        let was_open = self.page.take().is_some_and(|page| page.topic == topic);
        self.page = (!was_open).then(|| Page::new(topic));
        Ok(())
    }
}
