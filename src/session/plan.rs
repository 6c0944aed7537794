//! What a session is going to run, and what it takes over from a recording. Nothing here starts anything.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::{Options, files};
use crate::{
    event::{Header, Json, Kind, Mode, Name, Origin, Status},
    feed::Edit,
    filter::{Filter, Term},
    recording::{RecordingReader, store},
    replay,
    scenario::{Action, Agent, Scenario, Tool},
    tree::{Loaded, Row},
};

/// The `data` of a recording's header.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Inputs {
    scenario: Scenario,
    prompt: Option<String>,
    model: Option<String>,
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    allow_repeat: Vec<String>,
    max_cost: Option<f64>,
}

/// A recording that can be run again.
pub struct Recorded {
    pub path: PathBuf,
    pub loaded: Arc<Loaded>,
    inputs: Inputs,
}

#[derive(Clone)]
pub struct Plan {
    pub mode: Mode,
    pub scenario: Arc<Scenario>,
    /// `--model`, which the scenario already has in it.
    pub model: Option<String>,
    pub prompt: Option<String>,
    pub from: Option<Arc<Recorded>>,
    pub edit: Option<Edit>,
    /// Other tries at the same thing, whose side effects this one would repeat.
    pub siblings: Vec<PathBuf>,
}

impl Recorded {
    pub fn read(path: &Path) -> Result<Self> {
        let (is_last, mut path) = (path == Path::new(store::LAST), store::resolve(path)?);
        let mut loaded = files::load(&path)?;
        // A replay adds nothing to its original, and may have stopped short of it.
        if let Some(Header { mode: Mode::Replay, origin: Some(origin), .. }) = loaded.tree.header().filter(|_| is_last)
            && let Ok(original) = files::load(origin.path.as_ref())
            && original.tree.header().is_some_and(|header| header.id == origin.id)
        {
            (path, loaded) = (origin.path.clone().into(), original);
        }
        let inputs = replay::check(&loaded)
            .and_then(|()| Ok(loaded.body(0)?.data.context("it holds no scenario")?.read::<Inputs>()?))
            .with_context(|| format!("{} cannot be run again", path.display()))?;
        Ok(Self { path: path.canonicalize()?, loaded: Arc::new(loaded), inputs })
    }

    /// Where a recording's scenario came from.
    pub(super) fn scenario_file(path: &Path) -> Option<PathBuf> {
        files::header(path).ok()??.1.data?.read::<Inputs>().ok()?.scenario.file
    }

    /// The `--model` that it ran with.
    pub fn model(&self) -> Option<&str> {
        self.inputs.model.as_deref()
    }

    /// Enough for a replay, which needs no credential.
    pub fn scenario(&self) -> &Scenario {
        &self.inputs.scenario
    }

    /// The recorded scenario, or its file if the recording lacks values that a live run needs.
    pub fn live_scenario(&self) -> Result<Scenario> {
        if !self.scenario().withheld {
            return Ok(self.scenario().clone());
        }
        self.reread_scenario().context("credentials in the scenario were not recorded, so its file is needed")
    }

    pub fn reread_scenario(&self) -> Result<Scenario> {
        Scenario::load(
            self.scenario().file.as_ref().context("this scenario is built in, and has no file")?,
            self.model(),
        )
    }

    pub(super) fn tool_lists(&self) -> Result<IndexMap<Name, Json>> {
        let mut lists = IndexMap::new();
        for (entry, row) in self.loaded.tree.entries().iter().zip(0..) {
            if let Kind::Server(server) = &entry.event.kind {
                lists.extend(self.loaded.body(row)?.data.map(|list| (server.name.clone(), list)));
            }
        }
        Ok(lists)
    }

    pub(super) fn origin(&self) -> Origin {
        let tree = &self.loaded.tree;
        let header = tree.header().expect("checked when it was read");
        let is_live = |entry: &crate::event::Entry| {
            !entry.event.replayed && matches!(entry.event.kind, Kind::Request(_) | Kind::Exec(_))
        };
        let is_only_a_copy = header.mode != Mode::Fork && !tree.entries().iter().any(is_live);
        let live = header.origin.as_ref().filter(|_| is_only_a_copy).map_or(&header.id, |origin| &origin.live);
        Origin { id: header.id.clone(), path: self.path.display().to_string(), live: live.clone() }
    }

    pub fn check_resumable(&self) -> Result<()> {
        let path = self.path.display();
        ensure!(!RecordingReader::open(&self.path)?.is_being_written(), "{path} is still being written");
        match self.loaded.tree.status() {
            status @ (Status::Done | Status::Cancelled) => {
                bail!("{path} ended as {}; `bough fork` can change it", status.name())
            }
            _ => store::Sequel::of(&self.origin().live).map(drop),
        }
    }

    /// The first tool call that matches. Model requests count too if asked for, here or by `type:request`.
    pub fn find(&self, filter: &Filter, with_requests: bool) -> Result<Row> {
        let (tree, bodies) = (&self.loaded.tree, &*self.loaded.bodies);
        let with_requests = with_requests || filter.terms().iter().any(|term| matches!(term, Term::Type(_)));
        let is_candidate = |row: &Row| match &tree.event(*row).kind {
            Kind::Call(call) => call.again.is_none(),
            Kind::Request(_) => with_requests,
            _ => false,
        };
        let found = tree.story().filter(is_candidate).find(|&row| filter.matches(&tree.subject(row, bodies)));
        found.with_context(|| format!("--at '{filter}' matches no call in {}", self.path.display()))
    }
}

impl Plan {
    pub fn run(scenario: Scenario, model: Option<String>, prompt: Option<String>) -> Self {
        let prompt = prompt.or(scenario.prompt.clone());
        Self {
            mode: Mode::Run,
            scenario: Arc::new(scenario),
            model,
            prompt,
            from: None,
            edit: None,
            siblings: Vec::new(),
        }
    }

    pub fn rerun(mode: Mode, from: Arc<Recorded>, scenario: Scenario) -> Result<Self> {
        let started = from.loaded.tree.roots().next().map(|root| from.loaded.body(root.life.start())).transpose()?;
        let recorded = started.map(|body| body.text).or(from.inputs.prompt.clone());
        // A prompt that came from the scenario changes with the scenario.
        let prompt = scenario.prompt.clone().filter(|_| recorded == from.scenario().prompt).or(recorded);
        Ok(Self { mode, from: Some(from.clone()), ..Self::run(scenario, from.inputs.model.clone(), prompt) })
    }

    /// Every model that might be asked.
    pub(super) fn models(&self) -> IndexSet<Name> {
        let recorded = self.from.iter().flat_map(|from| from.loaded.tree.entries());
        let overrides = recorded.filter_map(|entry| {
            if let Kind::Override(change) = &entry.event.kind { change.model.clone() } else { None }
        });
        let edited =
            if let Some(Edit::Request { model, .. }) = &self.edit { model.as_deref().map(Name::from) } else { None };
        self.scenario.agents.values().map(|agent| agent.model.clone()).chain(overrides).chain(edited).collect()
    }

    /// The commands, hosts and variables that it would use.
    pub fn contacts(&self) -> Vec<String> {
        let mut scenario = Scenario::clone(&self.scenario);
        for model in self.models() {
            scenario.agents.insert(format!("model {model}").into(), Agent { model, ..Agent::default() });
        }
        scenario.contacts()
    }

    pub(super) fn has_same_limits(&self) -> bool {
        let Some(from) = &self.from else { return true };
        self.scenario.tools.iter().all(|(name, tool)| match (&tool.action, from.scenario().tools.get(name)) {
            (Action::Agent(now), Some(Tool { action: Action::Agent(then), .. })) => now.limits == then.limits,
            _ => true,
        })
    }

    /// Takes over what restricts a run, and nothing that permits.
    pub(super) fn inherit(&self, options: &mut Options) -> Result<()> {
        let Some(from) = &self.from else { return Ok(()) };
        let breakpoints = from.loaded.tree.controls().breakpoints.iter().filter(|breakpoint| !breakpoint.off);
        let breakpoints =
            breakpoints.filter(|_| self.mode == Mode::Resume).map(|breakpoint| breakpoint.filter.clone()).collect();
        let lists = [
            (&mut options.rules.ask, &from.inputs.ask),
            (&mut options.rules.deny, &from.inputs.deny),
            (&mut options.breakpoints, &breakpoints),
        ];
        lists.into_iter().try_for_each(|(filters, recorded)| add_rules(filters, recorded))?;
        options.max_cost = options.max_cost.or(from.inputs.max_cost);
        Ok(())
    }

    pub(super) fn header_data(&self, options: &Options) -> Json {
        Json::of(&Inputs {
            scenario: self.scenario.for_recording(),
            prompt: self.prompt.clone(),
            model: self.model.clone(),
            allow: sources(&options.rules.allow),
            ask: sources(&options.rules.ask),
            deny: sources(&options.rules.deny),
            allow_repeat: sources(&options.rules.allow_repeat),
            max_cost: options.max_cost,
        })
    }
}

/// Rules as a recording keeps them.
pub(super) fn sources(rules: &[Filter]) -> Vec<String> {
    rules.iter().map(Filter::to_string).collect()
}

/// Adds the recorded rules that are not there yet.
pub(super) fn add_rules(rules: &mut Vec<Filter>, recorded: &[String]) -> Result<()> {
    for source in recorded {
        if !sources(rules).contains(source) {
            rules.push(source.parse().with_context(|| format!("the recorded rule '{source}'"))?);
        }
    }
    Ok(())
}
