//! The life of any live session: its recording and gate are made, its source runs, and its ending is written.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    Options,
    verdict::{self, Ended, Exit, code},
};
use crate::{
    event::{Command, Json, Mode, Origin, Status},
    feed::{Feed, Outputs, Update},
    gate::{Gate, Halt},
    process,
    recording::{Recorder, store},
};

const NOTIFY_TIMEOUT: Duration = Duration::from_secs(10);

/// What a source works with.
pub struct Live {
    pub recorder: Arc<Recorder>,
    pub gate: Arc<Gate>,
    /// When it closes, there is nobody left to ask.
    pub commands: UnboundedReceiver<Command>,
    pub outputs: Outputs,
}

pub struct Session {
    pub feed: Feed,
    pub handle: Handle,
}

pub struct Handle {
    pub recording: PathBuf,
    /// Ends the session at once, with no result and no decision.
    pub interrupt: CancellationToken,
    task: JoinHandle<Exit>,
}

impl Handle {
    pub async fn exit(self) -> Exit {
        let crashed = |error: tokio::task::JoinError| Exit {
            code: code::FAILED,
            problems: vec![error.to_string()],
            recording: None,
            is_resumable: false,
        };
        self.task.await.unwrap_or_else(crashed)
    }
}

/// Creates the recording, with `data` in its header, and spawns the source. Returns before anything slow happens.
pub fn launch<F>(
    about: (Mode, &str, Option<Origin>),
    data: Json,
    options: Options,
    source: impl FnOnce(Live) -> F,
) -> Result<Session>
where
    F: Future<Output = Result<Ended, Halt>> + Send + 'static,
{
    options.rules.all().try_for_each(|(flag, rule)| rule.check_rule().with_context(|| format!("{flag} '{rule}'")))?;
    let title = about.1;
    let path = options.record.clone().map_or_else(|| store::new_path(title), Ok)?;
    let ((announce, updates), (send, commands)) = (unbounded_channel(), unbounded_channel());
    let recorder = Arc::new(Recorder::create(&path, about, data, announce)?);
    if options.record.is_some() {
        _ = store::remember(&path, title)
            .inspect_err(|error| tracing::warn!("`last` will not find this recording: {error:#}"));
    }
    tracing::info!(path = %path.display(), "recording");

    let notices = TaskTracker::new();
    let bell = bell(options.notify.clone(), notices.clone());
    let gate = Arc::new(Gate::new(recorder.clone(), options.rules.clone(), options.is_attended, bell));
    let breakpoints = options.breakpoints.iter().map(|filter| Command::Break { filter: filter.to_string() });
    breakpoints.chain(options.paused.then_some(Command::Pause)).for_each(|command| _ = gate.obey(command));

    let (outputs, interrupt) = (Outputs::default(), CancellationToken::new());
    let source = source(Live { recorder: recorder.clone(), gate: gate.clone(), commands, outputs: outputs.clone() });
    let feed = Feed { path: path.clone(), updates, bodies: recorder.bodies(), commands: Some(send), outputs };
    let interrupted = interrupt.clone().cancelled_owned();
    let task = tokio::spawn(async move {
        // The source is dropped only once the recording is closed, so that it leaves no results behind.
        let mut source = Box::pin(source);
        let outcome = tokio::select! {
            biased;
            () = interrupted => Err(Halt::Interrupted),
            () = recorder.broken() => Err(Halt::Interrupted),
            outcome = &mut source => outcome,
        };
        gate.halt(Halt::Interrupted);
        let exit = conclude(&outcome, &recorder, &gate, &options);
        drop(source);
        notices.close();
        notices.wait().await;
        exit
    });
    Ok(Session { feed, handle: Handle { recording: path, interrupt, task } })
}

fn conclude(outcome: &Result<Ended, Halt>, recorder: &Recorder, gate: &Gate, options: &Options) -> Exit {
    let (status, reason) = verdict::last_words(outcome, &recorder.tree(), options);
    let unwritten = recorder.finish(status, &reason).err().map(|error| Err(Halt::from(error)));
    let outcome = unwritten.as_ref().unwrap_or(outcome);
    let (code, problems) = verdict::judge(outcome, &recorder.tree(), &*recorder.bodies(), options);
    tracing::info!(code, status = status.name(), "finished");
    if !matches!(outcome, Err(Halt::Interrupted)) {
        gate.ring(&format!("the run ended as {}", status.name()));
    }
    // A file with nothing in it would only become `last`, and block its path for the next try.
    let is_void = matches!(outcome, Err(Halt::BadInput(_) | Halt::Differs(..) | Halt::Interrupted))
        && recorder.tree().runs().len() == 0;
    if is_void {
        _ = std::fs::remove_file(recorder.path());
    }
    recorder
        .announce(Update::Closed((is_void || matches!(outcome, Err(Halt::Failed(_)))).then(|| problems.join("\n"))));
    let mode = recorder.tree().mode();
    let is_resumable = status == Status::Unfinished && !matches!(mode, Some(Mode::Replay | Mode::Attach));
    Exit { code, problems, recording: (!is_void).then(|| recorder.path().to_owned()), is_resumable }
}

/// Runs `--notify` through the shell. The message is a variable, so that no text from a run is ever read as a command.
fn bell(command: Option<String>, notices: TaskTracker) -> crate::gate::Bell {
    Box::new(move |message| {
        let Some(command) = &command else { return };
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", command]).env("BOUGH_MESSAGE", &*crate::text::visible(message));
        notices.spawn(async move {
            match process::output(shell, b"", NOTIFY_TIMEOUT).await {
                Ok(output) if output.status.success() => {}
                Ok(output) => tracing::warn!("--notify ended with {}: {}", output.status, output.stderr),
                Err(failure) => tracing::warn!("--notify {failure}"),
            }
        });
    })
}
