//! Starts the runtime: a run, a replay, a resume or a fork.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::unbounded_channel;

use super::{Ended, Live, Options, Plan, Session, files, launch};
use crate::{
    event::{Body, Chart, Event, Json, Mode, Server, Status},
    feed::{Edit, Update},
    gate::{Gate, Halt, Rules},
    recording::{Recorder, store::Sequel},
    replay::Effects,
    runtime::{Rerun, Runtime, Setup, model::Models, tools::Toolbox},
    text::Secrets,
};

/// Checks what can be checked at once, such as keys, and leaves servers for after the first frame.
pub fn start(mut plan: Plan, mut options: Options) -> Result<Session> {
    plan.inherit(&mut options)?;
    options.stays &= plan.mode != Mode::Replay;
    ensure!(
        plan.prompt.is_some() || options.stays,
        "there is no prompt; give one after the scenario, or set `prompt` in it"
    );
    let data = plan.header_data(&options);
    if let Some(max_cost) = options.max_cost {
        Arc::make_mut(&mut plan.scenario).limits.cost = Some(max_cost);
    }
    let secrets = Secrets::default();
    let models = Arc::new(Models::new(plan.scenario.clone(), secrets.clone()));
    if plan.mode != Mode::Replay {
        plan.models().iter().try_for_each(|model| models.check(model))?;
    }
    let effects = Effects::default();
    for sibling in &plan.siblings {
        effects.inherit(&files::load(sibling)?, true)?;
    }
    plan.from.iter().try_for_each(|from| effects.inherit(&from.loaded, plan.mode == Mode::Fork))?;

    let title = plan.scenario.title.clone();
    let about = (plan.mode, &*title, plan.from.as_ref().map(|from| from.origin()));
    launch(about, data, options.clone(), move |live| {
        effects.hand_over(&live.recorder);
        run(plan, live, (models, secrets), effects, options)
    })
}

async fn run(
    plan: Plan,
    mut live: Live,
    (models, secrets): (Arc<Models>, Secrets),
    effects: Effects,
    options: Options,
) -> Result<Ended, Halt> {
    let toolbox = Arc::new(match plan.mode {
        Mode::Replay => recorded_toolbox(&plan).map_err(|error| Halt::Differs(0, format!("{error:#}")))?,
        _ => live_toolbox(&plan, &live, &models, secrets).await.map_err(bad_input)?,
    });
    for (name, list) in toolbox.lists() {
        live.recorder.record(Event::new(Server { name: name.clone() }), Body::data(list.clone()));
    }
    live.recorder.record(Event::new(Chart {}), Body::data(Json::of(&toolbox.chart())));

    rehearse(&plan, &models, &toolbox).await?;
    let sequel = plan.from.as_ref().filter(|_| plan.mode == Mode::Resume).map(|from| Sequel::of(&from.origin().live));
    let rerun = rerun(&plan, sequel.transpose().map_err(bad_input)?);
    let (scenario, recorder, gate) = (plan.scenario.clone(), live.recorder.clone(), live.gate.clone());
    let setup = Setup { scenario, models, toolbox: toolbox.clone(), recorder, gate, effects, rerun };
    let runtime = Runtime::new(setup).map_err(bad_input)?;
    for assertion in options.assertions() {
        // Only a warning, since a model may call a tool that does not exist.
        if let Err(error) = live.gate.check_names(assertion.filter) {
            live.gate.warn(None, None, format!("{assertion}: {error}"));
        }
    }
    let outcome = runtime.drive(plan.prompt.clone(), &mut live.commands, options.stays).await;
    toolbox.stop().await;
    match (outcome, &plan.from) {
        (Ok(()), _) => Ok(Ended { status: live.recorder.tree().status(), code: None }),
        // A stop for the whole tree leaves no results behind, so its replay just runs out of record.
        (Err(Halt::EndOfRecording), Some(from)) if from.loaded.tree.status() == Status::Failed => {
            let reason = from.loaded.tree.finished().map(|row| from.loaded.body(row)).transpose()?;
            Err(Halt::Limit(reason.unwrap_or_default().text))
        }
        (Err(halt), _) => Err(halt),
    }
}

fn bad_input(error: anyhow::Error) -> Halt {
    Halt::BadInput(format!("{error:#}"))
}

fn rerun(plan: &Plan, sequel: Option<Sequel>) -> Option<Rerun> {
    let (recording, edit) = (plan.from.as_ref()?.loaded.clone(), plan.edit.clone());
    let has_same_limits = plan.has_same_limits();
    Some(Rerun { purpose: plan.mode, is_rehearsal: false, recording, edit, has_same_limits, sequel })
}

fn recorded_toolbox(plan: &Plan) -> Result<Toolbox> {
    Toolbox::offline(plan.scenario.clone(), &plan.from.as_ref().context("there is no recording")?.tool_lists()?)
}

async fn live_toolbox(plan: &Plan, live: &Live, models: &Models, secrets: Secrets) -> Result<Toolbox> {
    plan.models().iter().try_for_each(|model| models.check_price(model))?;
    let servers: Vec<&str> = plan.scenario.used_servers().keys().map(|name| &***name).collect();
    let (recorder, outputs) = (live.recorder.clone(), live.outputs.clone());
    if !servers.is_empty() {
        recorder.announce(Update::Waiting(format!("starting {}", servers.join(", "))));
    }
    let show = move |server: &str, text: &str| {
        if outputs.push(server, text) {
            recorder.announce(Update::Output);
        }
    };
    let toolbox = Toolbox::start(plan.scenario.clone(), secrets, Arc::new(show)).await;
    live.recorder.announce(Update::Waiting(String::new()));
    toolbox
}

/// Replays into a scratch file first. Otherwise one branch could go live before another showed that a resume does
/// not match, or that a fork never comes to its edit.
async fn rehearse(plan: &Plan, models: &Arc<Models>, toolbox: &Arc<Toolbox>) -> Result<(), Halt> {
    let has_edit = plan.edit.as_ref().is_some_and(|edit| *edit != Edit::Scenario);
    if plan.mode != Mode::Resume && !has_edit {
        return Ok(());
    }
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let (path, about) = (folder.path().join("rehearsal"), (Mode::Replay, "", None));
    let recorder = Arc::new(Recorder::create(&path, about, Json::of(&()), unbounded_channel().0)?);
    let setup = Setup {
        scenario: plan.scenario.clone(),
        models: models.clone(),
        toolbox: toolbox.clone(),
        gate: Arc::new(Gate::new(recorder.clone(), Rules::default(), false, Box::new(|_| ()))),
        recorder,
        effects: Effects::default(),
        rerun: rerun(plan, None).map(|rerun| Rerun { is_rehearsal: true, ..rerun }),
    };
    let runtime = Runtime::new(setup).map_err(bad_input)?;
    match runtime.clone().drive(plan.prompt.clone(), &mut unbounded_channel().1, false).await {
        Err(Halt::Differs(seq, difference)) if !has_edit => {
            Err(Halt::Differs(seq, format!("{difference}\n`bough fork` goes live from there")))
        }
        outcome if has_edit && !runtime.has_reached_edit() => {
            let cause =
                if let Err(Halt::Differs(_, difference)) = outcome { format!(": {difference}") } else { String::new() };
            Err(Halt::BadInput(format!("the fork would go live before it came to the edit{cause}")))
        }
        _ => Ok(()),
    }
}
