//! Starts the proxy: for a live program, a replay or a fork.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{
    Ended, Live, Options, Session, files, launch,
    plan::{add_rules, sources},
};
use crate::{
    attach::{self, Choice, Program, Streams, Tape, Target, Upstreams},
    event::{Json, Mode, Origin, Status},
    feed::Edit,
    recording::store,
    scenario::withhold_args,
    text::one_line,
    tree::Loaded,
};

/// What to attach to. Nothing here starts anything.
#[derive(Clone, Default)]
pub struct Attachment {
    pub program: Option<Program>,
    pub upstreams: Vec<Choice>,
    pub env_file: Option<PathBuf>,
    pub replay: Option<Replay>,
}

/// A recording of a program, as a source of answers.
#[derive(Clone)]
pub struct Replay {
    pub path: PathBuf,
    loaded: Arc<Loaded>,
    inputs: Inputs,
    goes_live: bool,
    edit: Option<Edit>,
}

/// The `data` of a recording's header.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Inputs {
    command: Vec<String>,
    /// `command` lacks credentials that were written in it.
    withheld: bool,
    folder: PathBuf,
    /// The upstreams were named by flags, and not by the environment alone.
    redirected: bool,
    ask: Vec<String>,
    deny: Vec<String>,
    max_cost: Option<f64>,
}

impl Replay {
    pub fn read(path: &Path, goes_live: bool) -> Result<Self> {
        let other =
            || format!("{} was not made by `bough attach`; `bough replay` runs a scenario again", path.display());
        Self::of(path, goes_live)?.with_context(other)
    }

    /// `None` for a file of another kind.
    pub(super) fn of(path: &Path, goes_live: bool) -> Result<Option<Self>> {
        let Some((_, body)) = files::header(path)?.filter(|(header, _)| header.mode == Mode::Attach) else {
            return Ok(None);
        };
        let path = store::resolve(path)?.canonicalize()?;
        let loaded = files::load(&path)?;
        ensure!(loaded.damaged == 0, "{} has damaged lines, which may have been decisions", path.display());
        let inputs = body.data.map(|data| data.read()).transpose()?.unwrap_or_default();
        Ok(Some(Self { path, loaded: Arc::new(loaded), inputs, goes_live, edit: None }))
    }

    /// Takes over what restricts a run, and nothing that permits.
    fn inherit(&self, options: &mut Options) -> Result<()> {
        add_rules(&mut options.rules.ask, &self.inputs.ask)?;
        add_rules(&mut options.rules.deny, &self.inputs.deny)?;
        options.max_cost = options.max_cost.or(self.inputs.max_cost);
        Ok(())
    }

    fn origin(&self) -> Option<Origin> {
        let id = self.loaded.tree.header()?.id.clone();
        Some(Origin { live: id.clone(), id, path: self.path.display().to_string() })
    }
}

impl Attachment {
    /// Runs the recorded program again. `known` is the attachment that made the recording, if it was made here.
    pub fn fork(replay: Replay, edit: Edit, known: Option<Self>) -> Result<Self> {
        let Inputs { command, withheld, folder, redirected, .. } = replay.inputs.clone();
        let advice = format!("use `bough attach --replay {} --fork`", replay.path.display());
        ensure!(!command.is_empty(), "bough did not start this program; {advice}, and start it again");
        ensure!(
            known.is_some() || !(withheld || redirected),
            "the recording lacks its upstreams or credentials; {advice} with them"
        );
        let program = Some(Program { words: command.into_iter().map(OsString::from).collect(), folder });
        let base = known.unwrap_or(Self { program, ..Self::default() });
        Ok(Self { replay: Some(Replay { goes_live: true, edit: Some(edit), ..replay }), ..base })
    }

    /// The command and hosts that it would use.
    pub fn contacts(&self) -> Result<Vec<String>> {
        let upstreams = self.upstreams()?;
        let runs = self.program.iter().map(|program| {
            let words = self.words_without_keys(&upstreams);
            let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "));
            format!("run {command} in {}, with your whole environment", program.folder.display())
        });
        let hosts = if self.goes_live() { upstreams.shown() } else { Vec::new() };
        Ok(runs.chain(hosts.into_iter().map(|upstream| format!("forward {upstream}"))).collect())
    }

    pub fn start(&self, mut options: Options, streams: Streams) -> Result<Session> {
        options.awaits_exit = self.program.is_some();
        if self.goes_live() {
            self.replay.iter().try_for_each(|replay| replay.inherit(&mut options))?;
        }
        let tape =
            self.replay.as_ref().map(|it| Tape::new(it.loaded.clone(), it.goes_live, it.edit.clone())).transpose()?;
        let (program, upstreams, max_cost) = (self.program.clone(), self.upstreams()?, options.max_cost);
        let (words, command) = (self.words(), self.words_without_keys(&upstreams));
        let names: Vec<_> = command.iter().map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
        let title = if names.is_empty() { "listening".into() } else { one_line(&names.join(" "), 60) };
        let inputs = Inputs {
            withheld: words != command,
            command,
            folder: program.iter().map(|program| program.folder.to_string_lossy().into_owned()).collect(),
            redirected: !self.upstreams.is_empty() || self.env_file.is_some(),
            ask: sources(&options.rules.ask),
            deny: sources(&options.rules.deny),
            max_cost,
        };
        let target = Target { program, streams, upstreams, tape, max_cost };
        let about = (Mode::Attach, &*title, self.replay.as_ref().and_then(Replay::origin));
        launch(about, Json::of(&inputs), options, |Live { recorder, gate, commands, outputs }| async {
            let code = attach::run(target, (recorder, gate), commands, outputs).await?;
            Ok(Ended { status: if code == 0 { Status::Done } else { Status::Failed }, code: Some(code) })
        })
    }

    fn goes_live(&self) -> bool {
        self.replay.as_ref().is_none_or(|replay| replay.goes_live)
    }

    fn upstreams(&self) -> Result<Upstreams> {
        Upstreams::new(&self.upstreams, self.env_file.as_deref(), self.program.as_ref(), self.goes_live())
    }

    fn words_without_keys(&self, upstreams: &Upstreams) -> Vec<String> {
        let secrets = upstreams.secrets();
        withhold_args(&self.words()).into_iter().map(|word| secrets.mask(word)).collect()
    }

    fn words(&self) -> Vec<String> {
        self.program.iter().flat_map(|program| &program.words).map(|word| word.to_string_lossy().into()).collect()
    }
}
