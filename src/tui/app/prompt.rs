//! The one-line prompts: `:` commands, history and completion.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, bail};

use super::App;
use crate::{
    text::suggestion,
    tui::{
        form::{Form, Shape},
        keys::{Action, BINDINGS},
        overlay::{Overlay, Purpose},
        view::Sort,
    },
};

impl App {
    /// `:NAME` does what its key does. Text after the name answers the prompt that it opens.
    pub(super) fn command(&mut self, line: &str) -> Result<()> {
        let (name, text) = line.split_once(' ').map_or((line, ""), |(name, text)| (name, text.trim()));
        match name {
            "" => return Ok(()),
            "q" => return self.act(Action::Quit),
            _ if name.parse::<u64>().is_ok() => return self.go_to_seq(name),
            _ => {}
        }
        let names = || BINDINGS.iter().map(|binding| binding.command);
        let binding = BINDINGS.iter().find(|binding| binding.command == name);
        let action = binding.with_context(|| format!("no command `{name}`{}", suggestion(name, names())))?.action;
        self.guard.spelt_out();
        match action {
            _ if text.is_empty() => self.act(action),
            Action::Sort => {
                let sort = Sort::ALL.iter().find(|sort| sort.1 == text);
                self.sort_by(sort.context("sort by start, cost, tokens, time or errors")?.0)
            }
            Action::Always => self.confirm_always(text),
            Action::Search
            | Action::Filter
            | Action::Goto
            | Action::OpenFile
            | Action::Diff
            | Action::Save
            | Action::Break
            | Action::Input
            | Action::Message
            | Action::Deny
            | Action::Answer => {
                self.act(action)?;
                let Some(Overlay::Form(mut form, purpose)) = self.overlay.take() else { return Ok(()) };
                form.set_text(text);
                self.submit(form, purpose)
            }
            _ => bail!("`{name}` takes nothing after it"),
        }
    }

    /// A program's input is not kept, since it may be a password.
    pub(super) fn remember(&mut self, form: &Form, purpose: Purpose) {
        if form.shape == Shape::Line && purpose != Purpose::Input {
            let entry = (purpose, form.field().text());
            self.history.retain(|earlier| *earlier != entry);
            self.history.extend(Some(entry).filter(|(_, text)| !text.is_empty()));
        }
    }

    pub(super) fn recall(&self, form: &mut Form, purpose: Purpose, is_back: bool) {
        let lines: Vec<_> = self.history.iter().filter(|it| it.0 == purpose).map(|it| it.1.as_str()).collect();
        let at = lines.iter().position(|&line| line == form.field().text());
        if at.is_none() {
            form.typed = form.field().text();
        }
        let typed = form.typed.clone();
        let line = match is_back {
            true => lines.get(at.unwrap_or(lines.len()).saturating_sub(1)).copied(),
            false => at.map(|at| lines.get(at + 1).copied().unwrap_or(&typed)),
        };
        line.into_iter().for_each(|line| form.set_text(line));
    }
}

/// Completes a command or a path as far as is certain, and lists the choices that are left.
pub(super) fn complete(form: &mut Form, purpose: Purpose) {
    let typed = form.field().text();
    let (stem, mut names) = match (purpose, typed.split_once(' ')) {
        (Purpose::Command, None) => (&*typed, BINDINGS.iter().map(|it| format!("{} ", it.command)).collect()),
        (Purpose::Command, Some(("open" | "diff" | "save", path))) => files(path),
        (Purpose::Open | Purpose::Diff | Purpose::Save, _) => files(&typed),
        _ => return,
    };
    names.retain(|name| name.starts_with(stem));
    names.sort();
    let Some((first, last)) = names.first().zip(names.last()) else { return };
    let shared = first.floor_char_boundary(first.bytes().zip(last.bytes()).take_while(|(a, b)| a == b).count());
    form.set_text(&format!("{typed}{}", &first[stem.len()..shared]));
    form.choices = (names.len() > 1).then(|| names.iter().map(|name| format!("{}  ", name.trim_end())).collect());
}

/// No shell stands between a prompt and the file system, so `~/` is expanded here.
pub(super) fn path_of(typed: &str) -> PathBuf {
    let in_home = typed.strip_prefix("~/").and_then(|rest| Some(etcetera::home_dir().ok()?.join(rest)));
    in_home.unwrap_or_else(|| typed.into())
}

/// The last part of a path, and what its folder holds.
fn files(path: &str) -> (&str, Vec<String>) {
    let (folder, stem) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    let name = |entry: fs::DirEntry| {
        Some(entry.file_name().into_string().ok()? + if entry.path().is_dir() { "/" } else { "" })
    };
    (stem, fs::read_dir(path_of(&format!("{folder}."))).into_iter().flatten().flatten().filter_map(name).collect())
}
