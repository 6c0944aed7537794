//! The queue of holds, and the keys that decide one.

use anyhow::{Context, Result, bail, ensure};

use super::App;
use crate::{
    event::{Cause, Command, Decision, Held, HoldId, Stage, Target},
    filter::Filter,
    text::one_line,
    tui::{
        form::Form,
        keys::Action,
        overlay::{Choice, Menu, Overlay, Purpose},
        view::{Draft, Pane, Subject, is_open},
    },
};

impl App {
    /// Selects the oldest hold, if the operator is neither busy nor looking at something else.
    pub(super) fn offer_hold(&mut self) {
        let is_free = self.overlay.is_none() && self.page.is_none() && !self.guard.is_approving();
        let is_resting = self.guard.is_resting(self.now);
        let Ok(view) = self.view() else { return };
        if !(is_free && view.is_following && view.source.is_live()) || matches!(view.subject(), Subject::Hold(_)) {
            return;
        }
        // A step is waited for, and only lets something harmless go on.
        let mut queue = view.source.tree.queue().map(|(_, held)| held);
        let next = if is_resting { queue.next() } else { queue.rfind(|held| held.soft) }.map(|held| held.hold);
        drop(queue);
        if let Some(hold) = next {
            view.show(Some(Subject::Hold(hold)));
        }
    }

    pub(super) fn next_held(&mut self) -> Result<()> {
        let holds = |app: &Self, view: usize| app.views.get(view).map(|view| view.source.tree.queue().next().is_some());
        let is_waiting = |&view: &usize| holds(self, view) == Some(true) && self.views[view].source.is_live();
        let own = Some(self.current).filter(|&view| holds(self, view) == Some(true));
        let index = own.or_else(|| (0..self.views.len()).find(is_waiting)).context("nothing is held")?;
        if index != self.current || self.page.is_some() || self.picker.is_some() {
            self.switch_to(index);
        }
        let view = self.view()?;
        let shown = if let (Subject::Hold(hold), None) = (view.subject(), view.cursor) { Some(hold) } else { None };
        let queue = || view.source.tree.queue().map(|(_, held)| held.hold);
        let hold = queue().find(|&hold| Some(hold) > shown).or_else(|| queue().next()).context("nothing is held")?;
        (view.cursor, view.playback, view.is_following) = (None, None, true);
        if view.focus == Pane::Output {
            view.leave_details();
        }
        view.show(Some(Subject::Hold(hold)));
        self.guard.choose(hold);
        Ok(())
    }

    /// The hold whose card is showing, if it can be decided.
    fn selected_hold(&mut self) -> Result<Held> {
        let is_covered = self.page.is_some();
        let view = self.view()?;
        view.source.require_live()?;
        ensure!(view.source.tree.queue().next().is_some(), "nothing is held");
        ensure!(view.cursor.is_none(), "this is the past, where nothing can be decided; p shows what is held");
        let held = if let Subject::Hold(hold) = view.subject() { view.held(hold) } else { None };
        let held = held.filter(|_| !is_covered).context("no hold is selected; p shows the next")?.1.clone();
        self.guard.check_not_typing()?;
        Ok(held)
    }

    pub(super) fn decide(&mut self, action: Action) -> Result<()> {
        let held = self.selected_hold()?;
        match action {
            Action::Approve => self.approve(&held),
            Action::Edit => self.edit(&held),
            Action::EditOutside => self.edit(&held).and_then(|()| self.open_editor_on_form()),
            Action::Revert => {
                self.view()?.drafts.remove(&held.hold).context("there is no edit to drop")?;
                self.guard.forget_card();
                Ok(())
            }
            Action::Deny => self.deny(&held),
            Action::Answer => self.answer(&held),
            _ => self.always(&held),
        }
    }

    fn approve(&mut self, held: &Held) -> Result<()> {
        ensure!(held.stage != Stage::Question, "a question takes an answer (i), or is declined (d)");
        if self.guard.card(self.now, held.hold)?.is_whole {
            self.guard.approve(self.now, held.hold);
            return Ok(());
        }
        let view = self.view()?;
        let was_zoomed = view.is_zoomed;
        view.set_focus(Pane::Details);
        view.is_zoomed = true;
        ensure!(!was_zoomed, "not all of it has been on screen; go to its end (G), then approve");
        self.say("It did not fit. Read to its end, then press a again.");
        Ok(())
    }

    /// Sends an approval that no typing has followed.
    pub(super) fn send_approval(&mut self) {
        let Some(hold) = self.guard.settled(self.now) else { return };
        let decision = match self.views.get(self.current).and_then(|view| view.drafts.get(&hold)).cloned() {
            Some(Draft::Result(result)) => Decision::Answer { result },
            Some(Draft::Arguments(edited)) => Decision::Approve { arguments: Some(edited) },
            None => Decision::Approve { arguments: None },
        };
        let sent = self.send_decision(hold, decision);
        self.report(sent);
    }

    pub(super) fn send_decision(&mut self, hold: HoldId, decision: Decision) -> Result<()> {
        let view = self.view()?;
        view.source.send(Command::Decide(Target::Hold(hold), decision))?;
        view.is_following = true;
        if view.is_zoomed {
            view.leave_details();
        }
        Ok(())
    }

    /// Keeps an edit for the card to show. Only an approval sends it.
    pub(super) fn keep_draft(&mut self, hold: HoldId, draft: Draft) -> Result<()> {
        let view = self.view()?;
        ensure!(is_open(&view.source.tree, hold), "this is no longer held");
        let original = view.source.body(view.held(hold).context("this is no longer held")?.0);
        let is_unchanged = match &draft {
            Draft::Arguments(edited) => original.arguments.as_ref().is_some_and(|it| it.members() == edited.members()),
            Draft::Result(edited) => *edited == original.text,
        };
        if is_unchanged {
            view.drafts.remove(&hold)
        } else {
            view.drafts.insert(hold, draft)
        };
        view.show(Some(Subject::Hold(hold)));
        view.details.top = 0;
        self.guard.forget_card();
        self.guard.choose(hold);
        Ok(())
    }

    fn edit(&mut self, held: &Held) -> Result<()> {
        let view = self.view()?;
        let body = view.source.body(view.held(held.hold).context("this is no longer held")?.0);
        let (title, hold) = (format!("Edit {}", tool(held)), held.hold);
        let (form, purpose) = match (held.stage, view.drafts.get(&hold)) {
            (_, Some(Draft::Arguments(it))) => {
                (Form::arguments(title, "review", it.as_str()), Purpose::Arguments(hold))
            }
            (_, Some(Draft::Result(text))) => (Form::text(title, "review", text), Purpose::Result(hold)),
            (Stage::Call, None) => (Form::arguments(title, "review", body.argument_text()), Purpose::Arguments(hold)),
            (Stage::Result, None) => (Form::text(title, "review", &body.text), Purpose::Result(hold)),
            (Stage::Limit, None) => {
                let doubled = held.limit.map(|limit| (2.0 * limit).to_string()).unwrap_or_default();
                (Form::line("new limit: ", &doubled), Purpose::Raise(hold))
            }
            (Stage::Question, None) => return self.answer(held),
            (Stage::Request, None) => bail!("a request cannot be edited here; m sends the agent a message, R forks"),
        };
        self.ask(form, purpose);
        Ok(())
    }

    fn deny(&mut self, held: &Held) -> Result<()> {
        let title = match held.stage {
            Stage::Call | Stage::Result => format!("Deny {}: the reason, for the model (optional)", tool(held)),
            Stage::Question => "Decline to answer: the reason, for the model (optional)".into(),
            Stage::Request | Stage::Limit => "Stop: the reason (optional)".into(),
        };
        let verb = if matches!(held.stage, Stage::Request | Stage::Limit) { "stop" } else { "deny" };
        self.ask(Form::text(title, verb, ""), Purpose::Deny(held.hold));
        Ok(())
    }

    fn answer(&mut self, held: &Held) -> Result<()> {
        let view = self.view()?;
        let body = view.source.body(view.held(held.hold).context("this is no longer held")?.0);
        let (title, text) = match held.stage {
            Stage::Request | Stage::Limit => bail!("only a call, a result or a question can be answered"),
            Stage::Question => (format!("Answer {}", one_line(&held.agent, 60)), ""),
            Stage::Result => (format!("Replace the result of {}", tool(held)), ""),
            Stage::Call if held.cause == Cause::Repeat && held.status.is_some() => {
                let whose = if body.data.is_some() { "the earlier call's" } else { "its recorded" };
                (format!("Answer for {} with {whose} result; it does not run", tool(held)), &*body.text)
            }
            Stage::Call => (format!("Answer for {}; it does not run", tool(held)), ""),
        };
        self.ask(Form::text(title, "answer", text), Purpose::Answer(held.hold));
        Ok(())
    }

    fn always(&mut self, held: &Held) -> Result<()> {
        let tool = held.tool.as_deref().filter(|_| held.stage == Stage::Call).context("only a call can be allowed")?;
        ensure!(held.cause != Cause::Repeat, "a repeated side effect is always asked about; see --allow-repeat");
        self.confirm_always(&Filter::term("tool", tool))?;
        if let Some(Overlay::Menu(menu)) = &mut self.overlay {
            let narrower = format!("{} {}", Filter::term("tool", tool), Filter::term("agent", &held.agent));
            let only = format!("only when {} calls it", one_line(&held.agent, 60));
            menu.choices.push(('o', only, Choice::Send(Command::Always { filter: narrower })));
            if held.cause == Cause::Replay {
                let all = Choice::Send(Command::Always { filter: "tool:*".into() });
                menu.choices.push(('*', "always allow every tool instead:  tool:*".into(), all));
            }
            menu.choices.push(('e', "edit the rule".into(), Choice::EditRule(Filter::term("tool", tool))));
        }
        Ok(())
    }

    pub(super) fn confirm_always(&mut self, rule: &str) -> Result<()> {
        rule.parse::<Filter>()?.check_rule()?;
        let view = self.view()?;
        if let Some((row, held)) = view.source.tree.queue().find(|(_, held)| view.drafts.contains_key(&held.hold)) {
            bail!("{} at #{} has an edit; approve or revert it first", tool(held), view.source.tree.event(row).seq);
        }
        let text = format!(
            "Every call that matches  {rule}  will run without asking, with any arguments and at any depth, until \
             bough quits. So will those that are held now."
        );
        let allow = Choice::Send(Command::Always { filter: rule.into() });
        self.confirm(Menu::new("Always allow?", text).with('y', "always allow", allow));
        Ok(())
    }
}

fn tool(held: &Held) -> String {
    one_line(held.tool.as_deref().unwrap_or_default(), 60)
}
