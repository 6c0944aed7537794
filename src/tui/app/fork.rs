//! Running a call again, forking, and going between a fork and its original.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{App, Effect};
use crate::{
    event::{CallId, Command, Json, Kind, Mode},
    feed::{Edit, Fork},
    tui::{
        form::Form,
        overlay::{Change, Choice, Menu, Purpose},
        page::{Page, Topic},
        source::{name, tool},
    },
};

/// bough can replay an attached program's model, but not its tools.
const RUNS_TOOLS_AGAIN: &str =
    "The program starts over and really runs its tools again, so each call will be held for you.";

impl App {
    pub(super) fn again(&mut self) -> Result<()> {
        let view = self.view()?;
        let call = view.call().context("select a call or a sub-agent first")?;
        ensure!(view.source.can_fork(), "only a call in one of bough's own, complete recordings can run again");
        ensure!(call.result.is_some(), "that call has not finished");
        let arguments = view.source.arguments(call, &view.source.tree.now());
        let form = Form::arguments(format!("Run {} again", tool(call)), "run", arguments.argument_text());
        let purpose = Purpose::Again(call.id);
        self.ask(form, purpose);
        Ok(())
    }

    pub(super) fn run_again(&mut self, call: CallId, edited: Json) -> Result<()> {
        let arguments = self.changed(call, edited)?;
        let view = self.view()?;
        // Repeats are listed under the first call, however many came between.
        let original = view.source.tree.call(call).and_then(|call| call.again);
        if !view.source.is_live() {
            return self.start_fork(Edit::Again { call, arguments });
        }
        let arguments = arguments.or_else(|| original.and_then(|_| view.source.arguments_of(call)));
        view.source.send(Command::Again { call: original.unwrap_or(call), arguments })?;
        (view.cursor, view.playback, view.is_following) = (None, None, true);
        view.awaits_repeat = true;
        Ok(())
    }

    /// The arguments, unless they are the ones that the call ran with.
    fn changed(&mut self, call: CallId, edited: Json) -> Result<Option<Json>> {
        let ran = self.view()?.source.arguments_of(call);
        Ok(Some(edited).filter(|edited| ran.is_none_or(|ran| ran.members() != edited.members())))
    }

    pub(super) fn offer_fork(&mut self) -> Result<()> {
        let host = self.host.clone();
        let view = self.view()?;
        ensure!(view.source.can_fork(), "only bough's own, complete recordings can be forked");
        let text = match view.source.tree.mode() {
            Some(Mode::Attach) => format!("The model's replies are replayed up to your change. {RUNS_TOOLS_AGAIN}"),
            _ => "Only the branch that you change goes live. The rest is replayed, for free.".into(),
        };
        let mut menu = Menu::new("Fork", text);
        let (agent, request) = (view.run().map(name).unwrap_or_default(), view.request());
        if let Some(call) = view.call().filter(|call| call.again.is_none()) {
            let (id, what) = (call.id, if call.runs.is_empty() { "the arguments of" } else { "what is sent to" });
            menu = menu.with('a', format!("change {what} {}", tool(call)), Choice::Change(Change::Arguments(id)));
            menu = menu.with('r', format!("change the result of {}", tool(call)), Choice::Change(Change::Result(id)));
        }
        if let Some(request) = request {
            menu =
                menu.with('i', format!("change {agent}'s instructions"), Choice::Change(Change::Instructions(request)));
            menu = menu.with('m', format!("change {agent}'s model"), Choice::Change(Change::Model(request)));
            let again = Edit::Request { request, instructions: None, model: None };
            menu = menu.with('t', format!("try {agent}'s model again, unchanged"), Choice::Fork(again));
        }
        if host.scenario_file(view.source.path()).is_some() {
            menu = menu.with('s', "edit the scenario file", Choice::Change(Change::Scenario));
        }
        ensure!(!menu.choices.is_empty(), "select a call, an agent or a model call first");
        self.confirm(menu);
        Ok(())
    }

    /// Opens a form that holds what the fork will change.
    pub(super) fn prepare_fork(&mut self, change: Change) -> Result<()> {
        let host = self.host.clone();
        let source = &self.view()?.source;
        let (tree, lost) = (&source.tree, "that is not in the recording");
        let form = match change {
            Change::Arguments(call) => {
                let call = tree.call(call).context(lost)?;
                let arguments = source.arguments(call, &tree.now());
                Form::arguments(
                    format!("Fork with other arguments for {}", tool(call)),
                    "fork",
                    arguments.argument_text(),
                )
            }
            Change::Result(call) => {
                let call = tree.call(call).context(lost)?;
                let result = call.result.map(|row| source.body(row)).unwrap_or_default();
                Form::text(format!("Fork with another result of {}", tool(call)), "fork", &result.text)
            }
            Change::Instructions(request) => Form::text(
                "Fork with other instructions",
                "fork",
                &tree.rebuild(request, source.bodies())?.instructions(),
            ),
            Change::Model(request) => match &tree.event(tree.exchange(request).context(lost)?.request).kind {
                Kind::Request(request) => Form::line("fork with the model: ", &request.model),
                _ => anyhow::bail!(lost),
            },
            Change::Scenario => {
                let file = host.scenario_file(source.path()).context("the scenario file is gone")?;
                self.effects.push_back(Effect::EditScenario(file));
                return Ok(());
            }
        };
        self.ask(form, Purpose::Fork(change));
        Ok(())
    }

    pub fn edited_scenario(&mut self) -> Result<()> {
        self.start_fork(Edit::Scenario)
    }

    pub(super) fn submit_fork(&mut self, change: Change, form: &Form) -> Result<()> {
        let text = form.field().text();
        let edit = match change {
            Change::Arguments(call) => Edit::Call { call, arguments: self.changed(call, form.json()?)? },
            Change::Result(call) => Edit::Result { call, text },
            Change::Instructions(request) => Edit::Request { request, instructions: Some(text), model: None },
            Change::Model(request) => Edit::Request { request, instructions: None, model: Some(text.trim().into()) },
            Change::Scenario => Edit::Scenario,
        };
        self.start_fork(edit)
    }

    /// Forks, after the operator has seen whatever a file would have bough start or contact.
    pub(super) fn start_fork(&mut self, edit: Edit) -> Result<()> {
        let fork = Fork { recording: self.view()?.source.path().into(), edit };
        let contacts = self.host.contacts(&fork)?;
        if contacts.is_empty() {
            return self.run_fork(&fork);
        }
        let list: String = contacts.iter().map(|contact| format!("\n  {contact}")).collect();
        let mut text = format!("This recording asks bough to use:{list}");
        if self.view()?.source.tree.mode() == Some(Mode::Attach) {
            text += &format!("\n{RUNS_TOOLS_AGAIN}");
        }
        let menu = Menu::new("Go live?", text);
        self.confirm(menu.with('y', "go ahead", Choice::Confirmed(fork)));
        Ok(())
    }

    pub(super) fn run_fork(&mut self, fork: &Fork) -> Result<()> {
        let feed = self.host.fork(fork)?;
        self.add_partner(feed);
        self.view()?.awaits_repeat = matches!(fork.edit, Edit::Again { .. });
        self.say("This is the fork, with ↺ on what was replayed. - shows the original.");
        Ok(())
    }

    /// The view that this one is a fork of, or that was last forked from it.
    fn partner(&mut self) -> Result<usize> {
        let view = self.view()?;
        let origin = view.source.tree.header().and_then(|header| header.origin.as_ref());
        let path = view.partner.clone().or(origin.map(|origin| origin.path.clone().into()));
        let (path, own) = (path.context("this is no fork, and has none; R makes one")?, view.source.path().to_owned());
        let partner = self.view_of(&path)?;
        self.views[partner].partner = Some(own);
        Ok(partner)
    }

    pub(super) fn switch(&mut self) -> Result<()> {
        self.partner().map(|partner| self.switch_to(partner))
    }

    /// With the partner, or with another file.
    pub(super) fn compare(&mut self, with: Option<&Path>) -> Result<()> {
        if with.is_none() && self.page.take().is_some_and(|page| matches!(page.topic, Topic::Compare(_))) {
            return Ok(());
        }
        if let Some(path) = with {
            self.view()?.partner = Some(path.into());
        }
        let (partner, own) = (self.partner()?, self.current);
        let header = |view: usize| self.views[view].source.tree.header();
        let is_fork = with.is_none()
            && header(own).is_some_and(|it| {
                it.origin.as_ref().is_some_and(|origin| header(partner).is_none_or(|other| other.id == origin.id))
            });
        self.page = Some(Page::new(Topic::Compare(if is_fork { [partner, own] } else { [own, partner] })));
        Ok(())
    }
}
