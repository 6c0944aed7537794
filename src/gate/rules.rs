//! Which calls are held: the table in `docs/approvals.md`, where the first row that applies decides.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Gate, State};
use crate::{
    event::{CallId, Cause, Json, Name, Price, RunId, Status},
    filter::{Filter, Names, Subject, Term},
    tree::{Symptom, Tree},
};

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub allow: Vec<Filter>,
    pub ask: Vec<Filter>,
    pub deny: Vec<Filter>,
    pub allow_repeat: Vec<Filter>,
}

impl Rules {
    /// Each rule with its flag.
    pub fn all(&self) -> impl Iterator<Item = (&'static str, &Filter)> {
        [("--allow", &self.allow), ("--ask", &self.ask), ("--deny", &self.deny), ("--allow-repeat", &self.allow_repeat)]
            .into_iter()
            .flat_map(|(flag, rules)| rules.iter().map(move |rule| (flag, rule)))
    }

    pub(super) fn check_names(&self, names: &Names) -> Result<()> {
        self.all().try_for_each(|(flag, rule)| rule.check_names(names).with_context(|| format!("{flag} '{rule}'")))
    }
}

/// Says what is wrong with a call's arguments.
pub type Validator = Arc<dyn Fn(&Json) -> Result<(), String> + Send + Sync>;

/// A call that a model has asked for.
#[derive(Clone)]
pub struct Proposal {
    pub run: RunId,
    pub call: CallId,
    pub tool: Name,
    /// `server.tool`, which rules may use too.
    pub qualified: Option<Name>,
    pub about: String,
    pub arguments: Json,
    pub validate: Validator,
    pub policy: Policy,
    pub read_only: bool,
    pub repeat: Option<Repeat>,
    pub callee: Option<Callee>,
    /// Someone else's tool, which may or may not be an agent.
    pub is_opaque: bool,
}

/// What happens to a call that no rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Run,
    Hold(Cause),
    /// Whatever the rules say.
    Deny,
}

/// The call may repeat a side effect.
#[derive(Clone, Debug)]
pub struct Repeat {
    /// What the earlier call returned, if it did and had the same arguments.
    pub result: Option<String>,
    /// Its arguments, if they were others.
    pub arguments: Option<Json>,
}

/// The agent that would do the work.
#[derive(Clone, Debug)]
pub struct Callee {
    pub agent: Name,
    pub model: Name,
    pub price: Option<Price>,
}

pub(super) enum Ruling {
    Run,
    Deny(String),
    Hold { cause: Cause, rule: Option<String>, soft: bool },
}

/// Something about to happen.
pub(super) enum Action<'a> {
    Request { run: RunId, model: &'a str },
    Call(&'a Proposal),
    Result { proposal: &'a Proposal, status: Status, text: &'a str },
}

impl Action<'_> {
    pub fn proposal(&self) -> Option<&Proposal> {
        match self {
            Self::Request { .. } => None,
            Self::Call(proposal) | Self::Result { proposal, .. } => Some(proposal),
        }
    }

    pub fn run(&self) -> RunId {
        match self {
            Self::Request { run, .. } => *run,
            Self::Call(proposal) | Self::Result { proposal, .. } => proposal.run,
        }
    }
}

/// An action in its place in the tree.
pub(super) struct Pending<'a> {
    pub action: &'a Action<'a>,
    pub tree: &'a Tree,
    /// Raised in its branch since the last action there.
    pub symptoms: &'a [Symptom],
}

impl Subject for Pending<'_> {
    fn test(&self, term: &Term) -> Option<bool> {
        let (proposal, totals) = (self.action.proposal(), self.tree.totals());
        let (stage, status, text) = match self.action {
            Action::Request { .. } => ("request", None, ""),
            Action::Call(_) => ("call", None, ""),
            Action::Result { status, text, .. } => ("result", Some(*status), *text),
        };
        let tokens = totals.tokens().unwrap_or_default().total() as f64;
        Some(match term {
            Term::Tool(glob) => proposal.is_some_and(|p| p.qualified.iter().chain([&p.tool]).any(|n| glob.matches(n))),
            Term::Args(needle) => proposal.is_some_and(|p| needle.is_in_json(p.arguments.as_str())),
            Term::Text(needle) => {
                needle.is_in(text)
                    || proposal.is_some_and(|p| needle.is_in(&p.tool) || needle.is_in_json(p.arguments.as_str()))
            }
            Term::Model(glob) => match (self.action, proposal) {
                (Action::Request { model, .. }, _) => glob.matches_model(model),
                (_, Some(proposal)) if proposal.is_opaque => return None,
                _ => proposal.and_then(|p| p.callee.as_ref()).is_some_and(|callee| glob.matches_model(&callee.model)),
            },
            Term::Type(glob) => glob.matches(stage),
            Term::Status(pattern) => status.is_some_and(|status| pattern.matches(status)),
            Term::Finding(glob) => self.symptoms.iter().any(|symptom| glob.matches(symptom.name())),
            Term::Seq(comparison) => {
                let row = proposal.and_then(|p| self.tree.call(p.call)).map(|call| call.life.start() as usize);
                comparison.holds(row.unwrap_or(self.tree.entries().len()) as f64)
            }
            Term::Cost(comparison) if totals.is_cost_complete() => comparison.holds(totals.known_cost()),
            Term::Cost(comparison) => comparison.holds_from(totals.known_cost())?,
            Term::Tokens(comparison) if totals.is_lower_bound() => comparison.holds_from(tokens)?,
            Term::Tokens(comparison) => comparison.holds(tokens),
            Term::Agent(_) | Term::Under(_) | Term::Depth(_) | Term::Run(_) => {
                let (matches, is_guess) = self.tree.locate(self.action.run(), term);
                (!is_guess).then_some(matches)?
            }
        })
    }
}

impl Gate {
    /// The rules, and then any breakpoint or pause.
    pub(super) fn rule(&self, proposal: &Proposal) -> Ruling {
        let (ruling, is_always) = self.consult(&self.state.lock(), proposal);
        let is_open = match ruling {
            Ruling::Run => true,
            Ruling::Hold { cause: Cause::Tool | Cause::Default | Cause::Replay, .. } => false,
            _ => return ruling,
        };
        match self.stop(&Action::Call(proposal)) {
            Some((Cause::Breakpoint, rule)) if !is_always && proposal.policy != Policy::Hold(Cause::Replay) => {
                Ruling::Hold { cause: Cause::Breakpoint, rule, soft: is_open && proposal.read_only }
            }
            Some((Cause::Pause, _)) if is_open => Ruling::Hold { cause: Cause::Pause, rule: None, soft: true },
            _ => ruling,
        }
    }

    /// The ruling, and whether it comes from "always allow".
    pub(super) fn consult(&self, state: &State, proposal: &Proposal) -> (Ruling, bool) {
        let tree = self.recorder.tree();
        let subject = Pending { action: &Action::Call(proposal), tree: &tree, symptoms: &[] };
        let sure = |rules: &[Filter]| rules.iter().find(|rule| rule.matches(&subject)).map(Filter::to_string);
        let possible = |rules: &[Filter]| rules.iter().find(|rule| rule.test(&subject) != Some(false)).cloned();
        let hold = |cause, rule| Ruling::Hold { cause, rule, soft: false };
        let ruling = if let Some(rule) = sure(&self.rules.deny) {
            Ruling::Deny(rule)
        } else if proposal.policy == Policy::Deny {
            Ruling::Deny("approval = \"deny\"".into())
        } else if proposal.repeat.is_some() && sure(&self.rules.allow_repeat).is_none() {
            hold(Cause::Repeat, None)
        } else if sure(&state.always).is_some() {
            return (Ruling::Run, true);
        } else if let Some(rule) = possible(&self.rules.ask).or_else(|| possible(&self.rules.deny)) {
            hold(Cause::Rule, Some(rule.to_string()))
        } else if let (Policy::Hold(cause), None) = (proposal.policy, sure(&self.rules.allow)) {
            hold(cause, None)
        } else {
            Ruling::Run
        };
        (ruling, false)
    }
}
