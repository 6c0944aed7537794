//! Child processes that cannot outlive bough or reach its terminal.
//!
//! Each child leads a session of its own. So it has no `/dev/tty` to draw on or to prompt at, and one signal to its
//! process group also reaches whatever it started.

use std::{
    env,
    ffi::OsStr,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use process_wrap::tokio::{CommandWrap, CommandWrapper, ProcessSession};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, getrlimit, kill_process_group, setrlimit, test_kill_process_group,
    waitpgid,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    sync::Semaphore,
    time::{sleep, sleep_until, timeout_at},
};

/// The most that [`output`] accepts on stdout.
pub const MOST_OUTPUT: usize = 16 << 20;
/// How much of the end of stderr is kept.
const MOST_STDERR: usize = 64 << 10;
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(1);
/// What a program needs to find its files and speak UTF-8.
const INHERITED: [&str; 10] =
    ["HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];

/// The groups that may still have members. `None` once [`end_all`] has run.
static GROUPS: Mutex<Option<Vec<Pid>>> = Mutex::new(Some(Vec::new()));

/// The most that macOS grants.
const MOST_FILES: u64 = 10_240;

/// A running command takes four descriptors, and half of them all stay free for connections and files.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let files = getrlimit(Resource::Nofile).current.map_or(MOST_FILES, |files| files.min(MOST_FILES));
    Semaphore::new((files as usize / 8).max(1))
});

/// The usual limit of 256 or 1,024 open files is too low for a wide tree.
pub fn allow_more_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(MOST_FILES, |maximum| maximum.min(MOST_FILES));
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}

/// A command that starts in `folder` with a minimal environment. A program with a slash in it is relative to `folder`.
pub fn command(program: &str, args: impl IntoIterator<Item = impl AsRef<OsStr>>, folder: &Path) -> Command {
    let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    command.args(args).env_clear().envs(INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?))));
    if !folder.as_os_str().is_empty() {
        command.current_dir(folder);
    }
    command
}

/// Connects all three standard streams to pipes.
pub fn piped(mut command: Command) -> Command {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Starts any command, with the environment and streams that it was given.
pub fn spawn(mut command: Command) -> io::Result<Child> {
    ProcessSession.pre_spawn(&mut command, &CommandWrap::with_new("", |_| {}))?;
    // Held across the start, so that `end_all` cannot miss a child.
    let mut groups = GROUPS.lock();
    let groups = groups.as_mut().ok_or_else(|| io::Error::other("bough is exiting"))?;
    let mut leader = command.spawn()?;
    let group = leader.id().and_then(|id| Pid::from_raw(id as i32));
    groups.extend(group);
    Ok(Child { stdin: leader.stdin.take(), stdout: leader.stdout.take(), stderr: leader.stderr.take(), leader, group })
}

/// A running process group. Dropping it ends the group.
pub struct Child {
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    leader: tokio::process::Child,
    group: Option<Pid>,
}

impl Child {
    /// Takes the streams of a child whose command was [`piped`].
    pub fn pipes(&mut self) -> (ChildStdin, ChildStdout, ChildStderr) {
        match (self.stdin.take(), self.stdout.take(), self.stderr.take()) {
            (Some(stdin), Some(stdout), Some(stderr)) => (stdin, stdout, stderr),
            _ => panic!("the command was not piped"),
        }
    }

    /// Waits for the first process to exit, and ends whatever it left behind. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.leader.wait().await;
        self.release();
        status
    }

    /// Ends the group, and returns once it is gone.
    pub async fn end(mut self) {
        if let Some(group) = self.group.take() {
            _ = tokio::task::spawn_blocking(move || retire(group)).await;
        }
    }

    fn release(&mut self) {
        let Some(group) = self.group.take() else { return };
        if test_kill_process_group(group).is_err() {
            forget(group);
        } else if thread::Builder::new().spawn(move || retire(group)).is_err() {
            retire(group);
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.release();
    }
}

/// Ends every group that is left, and refuses to start more. Call it on the way out: it blocks for up to a second.
pub fn end_all() {
    // A panic inside `spawn` would find the lock taken.
    let groups = GROUPS.try_lock_for(GRACE).and_then(|mut groups| groups.take());
    terminate(groups.unwrap_or_default());
}

fn retire(group: Pid) {
    terminate(vec![group]);
    forget(group);
}

fn forget(group: Pid) {
    if let Some(groups) = GROUPS.lock().as_mut() {
        groups.retain(|known| *known != group);
    }
}

fn terminate(mut groups: Vec<Pid>) {
    for (signal, patience) in [(Signal::TERM, GRACE), (Signal::KILL, GRACE / 10)] {
        groups.retain(|&group| kill_process_group(group, signal).is_ok());
        let start = Instant::now();
        while !groups.is_empty() && start.elapsed() < patience {
            thread::sleep(Duration::from_millis(2));
            groups.retain(|&group| {
                // A leader that has exited still counts as a member until it is reaped.
                _ = waitpgid(group, WaitOptions::NOHANG);
                test_kill_process_group(group).is_ok()
            });
        }
    }
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    /// Only the end, if there was a lot.
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not be started: {0}")]
    Start(io::Error),
    #[error("did not finish within {} s, and was ended", .0.as_secs_f64())]
    TimedOut(Duration),
    #[error("wrote more than {} MB, and was ended", MOST_OUTPUT >> 20)]
    TooLong,
    #[error("could not be read: {0}")]
    Read(#[from] io::Error),
}

/// Runs a command to its end, with `input` on its stdin, once there is room for it. Dropping the future ends it.
pub async fn output(command: Command, input: &[u8], timeout: Duration) -> Result<Output, Failure> {
    let _slot = SLOTS.acquire().await;
    let mut child = spawn(piped(command)).map_err(Failure::Start)?;
    let (mut stdin, stdout, mut stderr) = child.pipes();
    let (mut out, mut err, deadline) = (Vec::new(), Vec::new(), tokio::time::Instant::now() + timeout);
    let write = async move {
        // A program need not read its input.
        _ = stdin.write_all(input).await;
        drop(stdin);
        std::future::pending().await
    };
    let read = async {
        let length = stdout.take(MOST_OUTPUT as u64 + 1).read_to_end(&mut out).await?;
        if length > MOST_OUTPUT { Err(Failure::TooLong) } else { Ok(()) }
    };
    let drain = async {
        while read_tail(&mut stderr, &mut err).await? > 0 {}
        Ok(())
    };
    let mut exit = None;
    let wait = async {
        exit = Some(child.wait().await?);
        // A daemon that has left the group keeps the pipes open for ever.
        sleep(2 * GRACE).await;
        Ok::<_, Failure>(())
    };
    tokio::select! {
        read = async { tokio::try_join!(read, drain) } => drop(read?),
        waited = wait => waited?,
        () = sleep_until(deadline) => return Err(Failure::TimedOut(timeout)),
        never = write => never,
    };
    let status = match exit {
        Some(status) => status,
        None => timeout_at(deadline, child.wait()).await.map_err(|_| Failure::TimedOut(timeout))??,
    };
    Ok(Output { status, stdout: String::from_utf8_lossy(&out).into(), stderr: String::from_utf8_lossy(&err).into() })
}

/// Reads once more into `tail`, which keeps only the end of a long stream. Returns how much was read. Safe to cancel.
pub async fn read_tail(stream: &mut (impl AsyncRead + Unpin), tail: &mut Vec<u8>) -> io::Result<usize> {
    if tail.len() > 2 * MOST_STDERR {
        tail.drain(..tail.len() - MOST_STDERR);
    }
    tail.reserve(8 << 10);
    stream.read_buf(tail).await
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn shell(script: &str) -> Command {
        command("sh", ["-c", script], Path::new("/"))
    }

    #[tokio::test]
    async fn output_has_both_streams_and_a_minimal_environment() {
        let script = "cat; echo \" in $PWD$CARGO_PKG_NAME\"; echo oops >&2; exit 3";
        let output = output(shell(script), b"hello", PATIENCE).await.unwrap();
        assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(3), "hello in /\n", "oops\n"));
    }

    #[tokio::test]
    async fn a_background_child_does_not_hold_the_result_back() {
        let output = output(shell("sleep 600 & echo done"), &[b' '; 1 << 20], PATIENCE).await.unwrap();
        assert_eq!(output.stdout, "done\n");
    }

    #[tokio::test]
    async fn floods_and_hangs_are_cut_short() {
        assert!(matches!(output(shell("yes"), b"", PATIENCE).await, Err(Failure::TooLong)));
        let hung = output(shell("sleep 600"), b"", Duration::from_millis(20)).await;
        assert!(matches!(hung, Err(Failure::TimedOut(_))));
        let noisy = output(shell("(head -c 5000000 /dev/zero; echo last) >&2"), b"", PATIENCE).await.unwrap();
        assert!(noisy.stderr.ends_with("last\n") && noisy.stderr.len() < 1 << 20);
    }

    #[tokio::test]
    async fn a_child_that_ignores_sigterm_is_killed() {
        let mut child = spawn(piped(shell("trap '' TERM; echo; sleep 600"))).unwrap();
        let (_stdin, mut stdout, _stderr) = child.pipes();
        stdout.read_u8().await.unwrap();
        drop(child);
        // The pipe closes only when the shell and its `sleep` are both gone.
        assert_eq!(tokio::time::timeout(PATIENCE, stdout.read(&mut [0])).await.unwrap().unwrap(), 0);
    }
}
