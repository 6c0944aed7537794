//! Keys in forms and menus. While one is open it takes every key, so nothing typed into it can reach a hold.

use std::{fs::OpenOptions, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, Result, bail, ensure};
use crossterm::event::KeyEvent;

use super::{App, Effect, prompt};
use crate::{
    event::{Command, Decision},
    filter::Filter,
    tui::{
        form::{Form, Shape},
        keys::Action,
        overlay::{Choice, Menu, Overlay, Purpose},
        view::Draft,
    },
};

impl App {
    pub(super) fn confirm(&mut self, menu: Menu) {
        self.overlay = Some(Overlay::Menu(Box::new(menu)));
    }

    /// The overlay has been taken out of `self`, and is put back unless the key closes it.
    pub(super) fn overlay_key(&mut self, overlay: Overlay, name: &str, key: KeyEvent) {
        let outcome = match overlay {
            Overlay::Menu(menu) => self.menu_key(menu, name).inspect_err(|_| self.reopen_form()),
            Overlay::Form(..) if matches!(name, "Esc" | "Ctrl-c") => Ok(()),
            Overlay::Form(form, purpose) if name == "Enter" => self.submit(form, purpose),
            Overlay::Form(mut form, purpose) => {
                (form.error, form.choices) = (None, None);
                match name {
                    "Ctrl-t" => form.error = form.toggle_json().err().map(|error| format!("{error:#}")),
                    "Ctrl-o" => self.effects.push_back(editor(&form)),
                    "Tab" if form.shape == Shape::Line => prompt::complete(&mut form, purpose),
                    "Up" | "Down" if form.shape == Shape::Line => self.recall(&mut form, purpose, name == "Up"),
                    _ => form.edit(name, key),
                }
                self.overlay = Some(Overlay::Form(form, purpose));
                Ok(())
            }
        };
        self.report(outcome);
    }

    fn menu_key(&mut self, mut menu: Box<Menu>, name: &str) -> Result<()> {
        let is_quit = |choice: &Choice| matches!(choice, Choice::Quit) && name == "Ctrl-c";
        let chosen = menu.choices.iter().find(|(key, _, choice)| key.to_string() == name || is_quit(choice));
        let Some(choice) = chosen.map(|chosen| chosen.2.clone()) else {
            if let Some(by) = Action::of_key(name).and_then(|action| action.distance(menu.reading.height)) {
                menu.reading.scroll(by);
                self.overlay = Some(Overlay::Menu(menu));
            }
            self.reopen_form();
            return Ok(());
        };
        if matches!(choice, Choice::Send(_) | Choice::Fork(_) | Choice::Confirmed(_)) {
            self.guard.check_not_typing()?;
        }
        let lets_something_run = matches!(choice, Choice::Confirmed(_) | Choice::Send(Command::Always { .. }));
        if lets_something_run && (menu.reading.height == 0 || menu.reading.below().is_some()) {
            self.overlay = Some(Overlay::Menu(menu));
            bail!("read to the end first");
        }
        match choice {
            Choice::Quit => self.effects.push_back(Effect::Quit),
            Choice::Send(command) => self.send(command)?,
            Choice::EditRule(rule) => self.ask(Form::line("always allow: ", &rule), Purpose::Always),
            Choice::Change(change) => self.prepare_fork(change)?,
            Choice::Fork(edit) => self.start_fork(edit)?,
            Choice::Confirmed(fork) => self.run_fork(&fork)?,
        }
        Ok(())
    }

    /// A form that cannot be acted on stays open, with its text.
    pub(super) fn submit(&mut self, form: Box<Form>, purpose: Purpose) -> Result<()> {
        self.remember(&form, purpose);
        let (view, outcome) = (self.current, self.act_on(&form, purpose));
        let form = Overlay::Form(form, purpose);
        match &outcome {
            Err(_) if self.overlay.is_none() => self.overlay = Some(form),
            Ok(()) if purpose != Purpose::Command => self.sent = Some((view, form)),
            _ => {}
        }
        outcome
    }

    fn act_on(&mut self, form: &Form, purpose: Purpose) -> Result<()> {
        let text = form.field().text();
        let line = text.trim();
        match purpose {
            Purpose::Command => self.command(line),
            Purpose::Search => self.search(&text),
            Purpose::Filter => {
                let filter = (!line.is_empty()).then(|| line.parse()).transpose()?;
                self.view().map(|view| view.narrow(view.story.scope, filter))
            }
            Purpose::Goto => self.go_to_seq(line),
            Purpose::Open => self.view_of(&prompt::path_of(line)).map(|view| self.switch_to(view)),
            Purpose::Diff => self.compare(Some(&prompt::path_of(line))),
            Purpose::Save => self.save(&prompt::path_of(line)),
            Purpose::Break => line.parse::<Filter>().and_then(|_| self.send(Command::Break { filter: line.into() })),
            Purpose::Always => self.confirm_always(line),
            Purpose::Input => self.send(Command::Input { text }),
            Purpose::Message(run) => {
                ensure!(!line.is_empty(), "type a message, or leave with Esc");
                self.send(Command::Message { run, text })?;
                self.view().map(|view| view.follow())
            }
            Purpose::Arguments(hold) => self.keep_draft(hold, Draft::Arguments(form.json()?)),
            Purpose::Result(hold) => self.keep_draft(hold, Draft::Result(text)),
            Purpose::Raise(hold) => {
                let limit =
                    line.trim_start_matches('$').replace('_', "").parse().ok().filter(|it: &f64| it.is_finite());
                self.send_decision(hold, Decision::Raise { limit: limit.context("the limit must be a number")? })
            }
            Purpose::Deny(hold) => {
                self.send_decision(hold, Decision::Deny { reason: (!line.is_empty()).then(|| line.into()) })
            }
            Purpose::Answer(hold) => self.send_decision(hold, Decision::Answer { result: text }),
            Purpose::Again(call) => self.run_again(call, form.json()?),
            Purpose::Fork(change) => self.submit_fork(change, form),
        }
    }

    /// Shows why the session refused a command, in the form that sent it if there was one.
    pub(super) fn refused(&mut self, reason: &str) {
        self.reopen_form();
        self.report(Err(anyhow::anyhow!("refused: {reason}")));
    }

    /// The ids in a form are those of its own view, and a fork has others.
    fn reopen_form(&mut self) {
        let Some((view, form)) = self.sent.take_if(|_| self.overlay.is_none()) else { return };
        if view != self.current {
            self.switch_to(view);
        }
        self.overlay = Some(form);
    }

    fn save(&mut self, path: &Path) -> Result<()> {
        let value = self.value()?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        file.and_then(|mut file| file.write_all(value.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.say(format!("Wrote {}.", path.display()));
        Ok(())
    }

    pub(super) fn open_editor_on_form(&mut self) -> Result<()> {
        if let Some(Overlay::Form(form, _)) = &mut self.overlay {
            form.aim_for_editor()?;
            self.effects.push_back(editor(form));
        }
        Ok(())
    }

    /// Takes the text back from an editor. An edit to a hold goes on to its card, and anything else stays in its form.
    pub fn edited(&mut self, text: &str) {
        let Some(Overlay::Form(mut form, purpose)) = self.overlay.take() else { return };
        form.set_text(&if form.shape == Shape::Line { text.replace('\n', " ") } else { text.into() });
        if matches!(purpose, Purpose::Arguments(_) | Purpose::Result(_)) {
            let outcome = self.submit(form, purpose);
            self.report(outcome);
        } else {
            self.overlay = Some(Overlay::Form(form, purpose));
        }
    }
}

fn editor(form: &Form) -> Effect {
    Effect::Edit { text: form.field().text(), suffix: form.suffix() }
}
