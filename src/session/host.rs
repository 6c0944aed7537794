//! The sessions of one TUI: the first, and those that the operator starts from it.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::UNIX_EPOCH,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::{Attachment, Exit, Handle, Options, Plan, Recorded, Replay, Session, files, start};
use crate::{
    attach::Streams,
    event::{Micros, Mode},
    feed::{Description, Edit, Feed, Fork, Host, Recent},
    import,
    recording::store,
    scenario::Scenario,
};

pub struct Sessions {
    runtime: tokio::runtime::Handle,
    notify: Option<String>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    handles: Vec<Handle>,
    /// By recording, for those made here. They still have the credentials that a recording lacks.
    scenarios: HashMap<PathBuf, Arc<Scenario>>,
    attachments: HashMap<PathBuf, Attachment>,
    /// What the operator has given on the command line or confirmed, and what was last shown for confirming.
    confirmed: HashSet<String>,
    shown: Vec<String>,
}

impl Sessions {
    /// Sessions run on `runtime`.
    pub fn new(runtime: tokio::runtime::Handle, notify: Option<String>) -> Self {
        Self { runtime, notify, state: Mutex::default() }
    }

    /// Starts a plan that the operator has agreed to.
    pub fn start(&self, plan: Plan, options: Options) -> Result<Feed> {
        let (scenario, contacts) =
            (plan.scenario.clone(), if plan.mode == Mode::Replay { Vec::new() } else { plan.contacts() });
        let is_whole = !scenario.withheld;
        let feed = self.adopt(|| start(plan, options))?;
        let mut state = self.state.lock();
        state.confirmed.extend(contacts);
        state.scenarios.extend(feed.path.canonicalize().ok().filter(|_| is_whole).map(|path| (path, scenario)));
        Ok(feed)
    }

    /// Attaches to a program that the operator has agreed to run.
    pub fn attach(&self, attachment: Attachment, options: Options, streams: Streams) -> Result<Feed> {
        let contacts = attachment.contacts()?;
        let feed = self.adopt(|| attachment.start(options, streams))?;
        let mut state = self.state.lock();
        state.confirmed.extend(contacts);
        state.attachments.extend(feed.path.canonicalize().ok().map(|path| (path, attachment)));
        Ok(feed)
    }

    /// Launches any session on the runtime, and ends it with the others.
    pub fn adopt(&self, launch: impl FnOnce() -> Result<Session>) -> Result<Feed> {
        let _inside = self.runtime.enter();
        let Session { feed, handle } = launch()?;
        self.state.lock().handles.push(handle);
        Ok(feed)
    }

    pub fn interrupt(&self) {
        self.state.lock().handles.iter().for_each(|handle| handle.interrupt.cancel());
    }

    /// Waits for every session so far to end.
    pub async fn exits(&self) -> Vec<Exit> {
        let handles = std::mem::take(&mut self.state.lock().handles);
        futures_util::future::join_all(handles.into_iter().map(Handle::exit)).await
    }

    /// For a session that is started from the screen.
    fn options(&self) -> Options {
        Options { notify: self.notify.clone(), is_attended: true, stays: true, ..Options::default() }
    }

    /// `None` unless the recording is of an attached program.
    fn attachment(&self, fork: &Fork) -> Result<Option<Attachment>> {
        let Some(replay) = Replay::of(&fork.recording, true)? else { return Ok(None) };
        let known = self.state.lock().attachments.get(&replay.path).cloned();
        Attachment::fork(replay, fork.edit.clone(), known).map(Some)
    }

    fn plan(&self, fork: &Fork) -> Result<Plan> {
        let from = Arc::new(Recorded::read(&fork.recording)?);
        let state = self.state.lock();
        let scenario = match state.scenarios.get(&from.path) {
            _ if fork.edit == Edit::Scenario => from.reread_scenario()?,
            Some(scenario) => Scenario::clone(scenario),
            None => from.live_scenario()?,
        };
        let others = state.handles.iter().filter_map(|handle| handle.recording.canonicalize().ok());
        let siblings = others.filter(|path| *path != from.path).collect();
        Ok(Plan { edit: Some(fork.edit.clone()), siblings, ..Plan::rerun(Mode::Fork, from, scenario)? })
    }
}

impl Host for Sessions {
    fn recent(&self, folder: Option<&Path>) -> Vec<Recent> {
        let (ours, mut all) = match folder {
            None => (
                store::recordings(),
                std::env::current_dir().map(|project| import::recent(&project)).unwrap_or_default(),
            ),
            Some(folder) => {
                let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
                (paths.filter(|path| files::is_ours(path).unwrap_or(false)).collect(), import::in_folder(folder))
            }
        };
        all.extend(ours.into_iter().filter_map(|path| {
            let modified =
                path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_micros() as Micros;
            Some(Recent { path, source: "bough", modified })
        }));
        all.sort_by_key(|recent| std::cmp::Reverse(recent.modified));
        all
    }

    fn describe(&self, path: &Path) -> Result<Description> {
        let loaded = files::load(path)?;
        let tree = &loaded.tree;
        let prompt = tree.roots().find(|root| !root.loose).map(|root| loaded.body(root.life.start())).transpose()?;
        Ok(Description {
            title: tree.header().map(|header| header.title.clone()).unwrap_or_default(),
            prompt: prompt.unwrap_or_default().text,
            status: tree.status(),
            runs: tree.runs().filter(|run| !run.loose).count(),
            cost: tree.totals().cost_text(),
        })
    }

    fn open(&self, path: &Path) -> Result<Feed> {
        files::open(path)
    }

    fn demo(&self) -> Result<Feed> {
        self.start(Plan::run(Scenario::demo(), None, None), self.options())
    }

    fn contacts(&self, fork: &Fork) -> Result<Vec<String>> {
        let contacts = match self.attachment(fork)? {
            Some(attachment) => attachment.contacts()?,
            None => self.plan(fork)?.contacts(),
        };
        let mut state = self.state.lock();
        let is_new = contacts.iter().any(|contact| !state.confirmed.contains(contact));
        state.shown = if is_new { contacts } else { Vec::new() };
        Ok(state.shown.clone())
    }

    fn fork(&self, fork: &Fork) -> Result<Feed> {
        let check = |contacts: Vec<String>| {
            let state = self.state.lock();
            let is_agreed = |contact: &String| state.confirmed.contains(contact) || state.shown.contains(contact);
            ensure!(contacts.iter().all(is_agreed), "what it would use has changed since it was shown; fork again");
            Ok(())
        };
        if let Some(attachment) = self.attachment(fork)? {
            check(attachment.contacts()?)?;
            return self.attach(attachment, self.options(), Streams::Screen);
        }
        let plan = self.plan(fork)?;
        check(plan.contacts())?;
        self.start(plan, self.options())
    }

    fn scenario_file(&self, recording: &Path) -> Option<PathBuf> {
        Recorded::scenario_file(recording).filter(|file| file.is_file())
    }
}
