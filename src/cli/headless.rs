//! The front end for scripts: progress on stderr, events on stdout, commands from stdin.

use std::{
    io::{self, BufRead, Write},
    sync::Arc,
    thread,
    time::Duration,
};

use tokio::sync::mpsc::UnboundedSender;

use crate::{
    event::{Bodies, Command, Entry, Kind, Mode, Status},
    feed::{Feed, Update},
    report,
    text::visible,
    tree::Tree,
};

/// Progress is for people, and waking for each event would cost more than the event did.
const PROGRESS_GAP: Duration = Duration::from_millis(5);

#[derive(Clone, Copy)]
pub struct Style {
    pub json: bool,
    pub control: bool,
    pub quiet: bool,
}

/// A session that has been printed to its end.
pub struct Printed {
    pub tree: Tree,
    pub bodies: Arc<dyn Bodies>,
}

impl Printed {
    /// An attached program has its own stdout, and so no answer here.
    pub fn answer(&self) -> Option<String> {
        let is_answered = self.tree.status() == Status::Done && self.tree.mode()? != Mode::Attach;
        Some(self.bodies.shown(self.tree.entry(self.tree.answer().filter(|_| is_answered)?).body).text)
    }

    fn take(&mut self, entry: Entry, style: Style, events: &mut Vec<u8>, progress: &mut String) {
        if style.json {
            entry.event.write_line(&self.bodies.shown(entry.body), events);
        }
        let (body, is_warning) = (entry.body, matches!(&entry.event.kind, Kind::Note(note) if note.warning));
        let row = self.tree.apply(entry);
        if is_warning {
            *progress += &format!("bough: {}\n", visible(&self.bodies.shown(body).text));
        } else if !style.quiet && self.tree.finished().is_none() {
            progress.extend(report::describe(&self.tree, row, &*self.bodies).map(|line| line + "\n"));
        }
    }
}

/// Returns when the session has ended. If stdout closes, nobody is watching any more, and `give_up` is called.
pub fn print(feed: Feed, style: Style, give_up: impl Fn()) -> Printed {
    let Feed { mut updates, bodies, commands, .. } = feed;
    if let Some(commands) = commands.filter(|_| style.control) {
        thread::spawn(move || read_commands(&commands));
    }
    let (mut printed, mut batch, mut is_open) = (Printed { tree: Tree::default(), bodies }, Vec::new(), true);
    while is_open && updates.blocking_recv_many(&mut batch, usize::MAX) > 0 {
        let (mut events, mut progress) = (Vec::new(), String::new());
        for update in batch.drain(..) {
            match update {
                Update::Entries(entries) => {
                    entries.into_iter().for_each(|entry| printed.take(entry, style, &mut events, &mut progress))
                }
                Update::Waiting(what) if !what.is_empty() && !style.quiet => {
                    progress += &format!("bough: {}\n", visible(&what))
                }
                Update::Closed(_) => is_open = false,
                _ => {}
            }
        }
        _ = io::stderr().write_all(progress.as_bytes());
        if io::stdout().write_all(&events).and_then(|()| io::stdout().flush()).is_err() {
            give_up();
        }
        if is_open && !style.json {
            thread::sleep(PROGRESS_GAP);
        }
    }
    printed.tree.settle();
    printed
}

fn read_commands(commands: &UnboundedSender<Command>) {
    for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
        // Not decoded lossily: that would change arguments which are about to run.
        let line = str::from_utf8(&line).map(|line| line.trim_start_matches('\u{FEFF}').trim());
        if line != Ok("") {
            let command = line.map_err(|error| format!("not a command: {error}")).and_then(Command::parse);
            _ = commands.send(command.unwrap_or_else(|reason| Command::Malformed { reason }));
        }
    }
}
