//! Runs a scenario. One loop serves every depth, and an agent tool runs that loop again.
//!
//! Replay, resume and fork are the same loop with a recording as its first source of answers.

mod agent;
mod call;
mod delegate;
mod driver;
mod history;
mod kit;
pub mod model;
mod recall;
mod rerun;
mod run;
mod threads;
pub mod tools;
mod turn;

use std::sync::Arc;

use anyhow::Result;
use call::Job;
use indexmap::IndexMap;
use kit::Kit;
use model::Models;
use parking_lot::Mutex;
pub use rerun::Rerun;
use run::Handle;
use rustc_hash::FxHashMap;
use tokio::sync::{Notify, Semaphore};
use tools::Toolbox;

use crate::{
    event::{CallId, Command, Name, RunId},
    filter::Names,
    gate::{Budget, Gate},
    recording::Recorder,
    replay::Effects,
    scenario::Scenario,
};

/// What a run is made of.
pub struct Setup {
    pub scenario: Arc<Scenario>,
    pub models: Arc<Models>,
    pub toolbox: Arc<Toolbox>,
    pub recorder: Arc<Recorder>,
    pub gate: Arc<Gate>,
    pub effects: Effects,
    pub rerun: Option<Rerun>,
}

/// Expects a runtime with one thread, where tasks start in the order in which they were spawned.
pub struct Runtime {
    scenario: Arc<Scenario>,
    models: Arc<Models>,
    toolbox: Arc<Toolbox>,
    recorder: Arc<Recorder>,
    gate: Arc<Gate>,
    effects: Effects,
    rerun: Option<Rerun>,
    course: rerun::Course,
    kits: IndexMap<Name, Arc<Kit>>,
    budget: Arc<Budget>,
    /// For model requests in flight. A waiting parent or a held call takes none.
    slots: Semaphore,
    /// The runs that have not ended.
    handles: Mutex<FxHashMap<RunId, Arc<Handle>>>,
    /// Every call, so that it can be cancelled or run again.
    jobs: Mutex<FxHashMap<CallId, Job>>,
    /// A fork's request to run a call again, once it has been replayed.
    again: (Mutex<Option<Command>>, Notify),
}

impl Runtime {
    /// Fails on a rule or an edit that does not fit the scenario.
    pub fn new(setup: Setup) -> Result<Arc<Self>> {
        let Setup { scenario, models, toolbox, recorder, gate, effects, rerun } = setup;
        let kit = |key: &Name| Ok((key.clone(), Arc::new(Kit::new(key, &scenario, &toolbox, &models)?)));
        let kits: IndexMap<_, _> = scenario.agents.keys().map(kit).collect::<Result<_>>()?;
        let tools =
            kits.values().flat_map(|kit| kit.tools.values()).flat_map(|tool| [&tool.spec.name, &tool.qualified]);
        let agents = scenario.agents.values().flat_map(|agent| agent.display.iter().chain([&agent.name]));
        gate.know(Names {
            tools: tools.map(Name::to_string).collect(),
            agents: agents.map(Name::to_string).collect(),
        })?;
        let slots = Semaphore::new(scenario.limits.concurrency.unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS));
        let runtime = Self {
            budget: Budget::of_tree(&scenario.limits),
            scenario,
            models,
            toolbox,
            recorder,
            gate,
            effects,
            rerun,
            course: Default::default(),
            kits,
            slots,
            handles: Mutex::default(),
            jobs: Mutex::default(),
            again: Default::default(),
        };
        runtime.check_edit()?;
        Ok(Arc::new(runtime))
    }
}
