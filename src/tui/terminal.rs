//! Takes the terminal, paints frames on it, and lends it to an editor, a pager or the shell.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use crossterm::{
    clipboard::CopyToClipboard,
    cursor,
    event::{self, DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture},
    execute, queue,
    style::Print,
    terminal::{self, BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate},
};
use ratatui::{
    backend::{Backend, CrosstermBackend},
    buffer::Buffer,
    layout::Rect,
};
use rustix::{
    process::{Signal, kill_current_process_group},
    termios::{self, LocalModes, OptionalActions, QueueSelector},
};
use tokio_util::sync::CancellationToken;

const SAVE_TITLE: Print<&str> = Print("\x1b[22;0t");
const RESTORE_TITLE: Print<&str> = Print("\x1b[23;0t");

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Gives the terminal back as it was found. Does nothing if it is not taken.
pub fn restore_terminal() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        // The terminal may have hung up, and then there is nothing to restore.
        _ = execute!(
            io::stdout(),
            DisableMouseCapture,
            DisableBracketedPaste,
            RESTORE_TITLE,
            terminal::LeaveAlternateScreen,
            cursor::Show
        );
        _ = terminal::disable_raw_mode();
    }
}

/// Restores the terminal when dropped.
pub struct Terminal {
    shown: Buffer,
    next: Buffer,
    title: String,
    has_mouse: bool,
}

impl Drop for Terminal {
    fn drop(&mut self) {
        restore_terminal();
    }
}

impl Terminal {
    pub fn new() -> Result<Self> {
        let mut this = Self { shown: Buffer::default(), next: Buffer::default(), title: "".into(), has_mouse: true };
        this.take().context("cannot use the terminal; try --headless, or `bough show`")?;
        Ok(this)
    }

    fn take(&mut self) -> io::Result<()> {
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        execute!(io::stdout(), terminal::EnterAlternateScreen, SAVE_TITLE, EnableBracketedPaste, cursor::Hide)?;
        self.forget();
        self.set_mouse(self.has_mouse)
    }

    /// Takes the terminal again, and drops what was typed meanwhile, which was meant for something else.
    fn take_back(&mut self) -> io::Result<()> {
        self.take()?;
        _ = File::open("/dev/tty").map(|tty| termios::tcflush(tty, QueueSelector::IFlush));
        while event::poll(Duration::ZERO)? {
            event::read()?;
        }
        Ok(())
    }

    /// Makes the next frame paint everything.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
        self.title.clear();
    }

    /// Paints the cells that changed, in one write.
    pub fn paint(&mut self, title: String, draw: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        let (width, height) = terminal::size()?;
        let (area, mut out) = (Rect::new(0, 0, width, height), Vec::new());
        queue!(out, BeginSynchronizedUpdate)?;
        if self.shown.area != area {
            self.shown = Buffer::empty(area);
            queue!(out, Clear(ClearType::All))?;
        }
        if self.title != title {
            queue!(out, terminal::SetTitle(&title))?;
            self.title = title;
        }
        self.next.resize(area);
        self.next.reset();
        draw(&mut self.next);
        CrosstermBackend::new(&mut out).draw(self.shown.diff_iter(&self.next))?;
        std::mem::swap(&mut self.shown, &mut self.next);
        queue!(out, EndSynchronizedUpdate)?;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&out)?;
        stdout.flush()
    }

    pub fn set_mouse(&mut self, is_on: bool) -> io::Result<()> {
        self.has_mouse = is_on;
        if is_on { execute!(io::stdout(), EnableMouseCapture) } else { execute!(io::stdout(), DisableMouseCapture) }
    }

    pub fn bell(&self) -> io::Result<()> {
        execute!(io::stdout(), Print('\x07'))
    }

    pub fn copy(&self, text: &str) -> io::Result<()> {
        execute!(io::stdout(), CopyToClipboard::to_clipboard_from(text))
    }

    pub fn suspend(&mut self) -> io::Result<()> {
        restore_terminal();
        writeln!(io::stdout(), "bough is suspended. Agents and an attached program's requests wait until `fg`.")?;
        kill_current_process_group(Signal::TSTP)?;
        self.take_back()
    }

    /// Lets the operator change text in a private file.
    pub async fn edit(&mut self, text: &str, suffix: &str, quit: &CancellationToken) -> Result<String> {
        // Editors end a file with a newline, so one is given and one is taken back.
        let file = private_file(&format!("{text}\n"), suffix)?;
        self.edit_file(file.path(), quit).await?;
        let edited = fs::read_to_string(file.path()).context("cannot read the edited text")?;
        let edited = if text.starts_with('\u{FEFF}') { &edited } else { edited.trim_start_matches('\u{FEFF}') };
        let edited = if text.contains('\r') { edited.to_owned() } else { edited.replace("\r\n", "\n") };
        Ok(edited.strip_suffix('\n').unwrap_or(&edited).to_owned())
    }

    pub async fn edit_file(&mut self, path: &Path, quit: &CancellationToken) -> Result<()> {
        self.lend(&program(&["VISUAL", "EDITOR"], "vi"), path.as_os_str(), quit).await
    }

    pub async fn page(&mut self, text: &str, quit: &CancellationToken) -> Result<()> {
        self.lend(&program(&["PAGER"], "less"), private_file(text, ".txt")?.path().as_os_str(), quit).await
    }

    async fn lend(&mut self, command: &str, file: &OsStr, quit: &CancellationToken) -> Result<()> {
        let words = shlex::split(command).unwrap_or_default();
        let Some((program, arguments)) = words.split_first() else { bail!("`{command}` is not a command") };
        let tty = File::options().read(true).write(true).open("/dev/tty").context("cannot open the terminal")?;
        let mut child = tokio::process::Command::new(program);
        child.args(arguments).arg(file).stdin(tty.try_clone()?).kill_on_drop(true);

        restore_terminal();
        let status = without_signal_keys(&tty, quit.run_until_cancelled(async { child.status().await })).await;
        self.take_back()?;
        let status = status?.context("interrupted")?.with_context(|| format!("cannot run `{program}`"))?;
        ensure!(status.success(), "`{program}` ended with {status}, so nothing was changed");
        Ok(())
    }
}

/// Ctrl-C in a pager would otherwise reach bough too, and interrupt the run.
async fn without_signal_keys<T>(tty: &File, work: impl Future<Output = T>) -> io::Result<T> {
    let usual = termios::tcgetattr(tty)?;
    let mut quiet = usual.clone();
    quiet.local_modes.remove(LocalModes::ISIG);
    termios::tcsetattr(tty, OptionalActions::Now, &quiet)?;
    let outcome = work.await;
    termios::tcsetattr(tty, OptionalActions::Now, &usual)?;
    Ok(outcome)
}

fn program(variables: &[&str], default: &str) -> String {
    let mut set = variables.iter().filter_map(|name| std::env::var(name).ok());
    set.find(|command| !command.trim().is_empty()).unwrap_or_else(|| default.into())
}

fn private_file(text: &str, suffix: &str) -> Result<tempfile::NamedTempFile> {
    let made = tempfile::Builder::new().prefix("bough-").suffix(suffix).tempfile();
    made.and_then(|mut file| file.write_all(text.as_bytes()).map(|()| file)).context("cannot write a temporary file")
}
