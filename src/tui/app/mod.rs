//! All the state of the screen, and what keys, pastes and news do to it.

mod control;
mod decide;
mod fork;
mod guard;
mod mouse;
mod navigate;
mod overlay;
mod prompt;

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result};
use crossterm::event::{Event as Input, KeyEvent, KeyEventKind, MouseEventKind};
use guard::Guard;

use super::{
    Options, Start,
    areas::Areas,
    form::Form,
    keys::{self, Action},
    overlay::{Overlay, Purpose},
    page::{Page, Topic},
    picker::Picker,
    source::News,
    view::View,
};
use crate::{
    event::Micros,
    feed::{Feed, Host},
    text::one_line,
};

/// Something for the terminal to do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Bell,
    Copy(String),
    Mouse(bool),
    Redraw,
    Suspend,
    Page(String),
    /// The result goes to [`App::edited`].
    Edit {
        text: String,
        suffix: &'static str,
    },
    EditScenario(PathBuf),
    Quit,
}

impl Effect {
    pub(super) fn needs_terminal(&self) -> bool {
        matches!(self, Self::Suspend | Self::Page(_) | Self::Edit { .. } | Self::EditScenario(_))
    }
}

/// A line in the footer, until the next key.
pub struct Notice {
    pub text: String,
    pub is_error: bool,
}

pub struct App {
    pub has_colour: bool,
    pub(super) options: Options,
    pub(super) views: Vec<View>,
    pub(super) current: usize,
    /// Shown over the view, as the page is over both.
    pub(super) picker: Option<Picker>,
    pub(super) page: Option<Page>,
    pub(super) overlay: Option<Overlay>,
    pub(super) notice: Option<Notice>,
    /// Where things were in the last frame.
    pub(super) areas: Areas,
    /// The time of the last input or frame.
    pub(super) now: Micros,
    host: Arc<dyn Host>,
    guard: Guard,
    effects: VecDeque<Effect>,
    /// The form that was last sent, and its view. Both come back if it is refused or not confirmed.
    sent: Option<(usize, Overlay)>,
    /// What has been entered in each one-line prompt, oldest first.
    history: Vec<(Purpose, String)>,
    /// Where the picker looks.
    folder: Option<PathBuf>,
    has_mouse: bool,
    is_dragging: bool,
    has_changed: bool,
}

impl App {
    pub fn new(host: Arc<dyn Host>, start: Start, options: Options) -> Self {
        let mut app = Self {
            has_colour: true,
            options,
            views: Vec::new(),
            current: 0,
            picker: None,
            page: None,
            overlay: None,
            notice: None,
            areas: Areas::default(),
            now: 0,
            host,
            guard: Guard::default(),
            effects: VecDeque::new(),
            sent: None,
            history: Vec::new(),
            folder: None,
            has_mouse: true,
            is_dragging: false,
            has_changed: true,
        };
        match start {
            Start::Feed(feed) => app.add(feed),
            Start::Picker(folder) => {
                app.picker = Some(Picker::new(app.host.clone(), folder.clone()));
                app.folder = folder;
            }
            Start::Compare(first, second) => {
                app.add(first);
                app.add_partner(second);
                app.page = Some(Page::new(Topic::Compare([0, 1])));
            }
        }
        app
    }

    fn add(&mut self, feed: Feed) {
        self.views.push(View::new(feed));
        self.switch_to(self.views.len() - 1);
    }

    /// Adds a feed that one key switches to and from.
    fn add_partner(&mut self, feed: Feed) {
        let (first, path) = (self.current, feed.path.clone());
        self.add(feed);
        self.views[self.current].partner = Some(self.views[first].source.path().into());
        self.views[first].partner = Some(path);
    }

    /// Its original goes back to the fork before it, if there was one.
    fn drop_partner(&mut self, fork: usize) {
        let original = self.views[fork].partner.take();
        let earlier = self.views.iter().rfind(|view| original.is_some() && view.partner == original);
        let earlier = earlier.map(|view| view.source.path().to_owned());
        if let Some(view) = self.views.iter_mut().rfind(|view| original.as_deref() == Some(view.source.path())) {
            view.partner = earlier;
        }
        self.notice = None;
    }

    fn switch_to(&mut self, view: usize) {
        (self.current, self.picker, self.page) = (view, None, None);
        self.guard.forget_card();
    }

    /// The index of a file's view, which is opened if need be.
    fn view_of(&mut self, path: &Path) -> Result<usize> {
        let is_it = |view: &View| view.source.path() == path;
        if let Some(view) = self.views.iter().rposition(is_it) {
            return Ok(view);
        }
        self.views.push(View::new(self.host.open(path)?));
        Ok(self.views.len() - 1)
    }

    /// The view, unless the picker covers it.
    fn view(&mut self) -> Result<&mut View> {
        self.views.get_mut(self.current).filter(|_| self.picker.is_none()).context("open a recording first")
    }

    /// Ready when there is something for [`Self::work`] to do.
    pub fn poll(&mut self, context: &mut Context) -> Poll<()> {
        let mut is_ready = self.picker.as_mut().is_some_and(|picker| picker.poll(context).is_ready());
        is_ready |= self.page.as_ref().is_some_and(|page| page.is_study_due(&self.views, self.current, self.now));
        for view in &mut self.views {
            is_ready |= view.has_work() || view.source.poll(context).is_ready();
        }
        self.has_changed |= is_ready;
        if is_ready { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Folds new events and goes on with searches, until the deadline at most.
    pub fn work(&mut self, deadline: Instant) {
        if self.picker.as_mut().is_some_and(Picker::has_no_choice) && self.views.is_empty() && self.page.is_none() {
            self.perform(Action::Open);
        }
        if let Some(page) = self.page.as_mut().filter(|page| page.is_study_due(&self.views, self.current, self.now)) {
            page.begin_study(&mut self.views, self.current);
        }
        for index in 0..self.views.len() {
            let view = &mut self.views[index];
            let (revision, had_work) = (view.source.revision, view.has_work());
            view.work(deadline);
            self.has_changed |= had_work || view.source.revision != revision;
            for news in std::mem::take(&mut view.source.news) {
                self.hear(index, news);
            }
        }
        self.has_changed |= self.page.as_mut().is_some_and(|page| page.end_study(self.now));
    }

    fn hear(&mut self, index: usize, news: News) {
        let view = &mut self.views[index];
        match news {
            News::Held { is_soft: true } if view.source.tree.controls().paused => {}
            News::Held { .. } => self.ring(),
            News::Finished => {
                if view.is_following {
                    view.follow();
                }
                self.ring();
            }
            News::AwaitsPrompt if self.overlay.is_none() && index == self.current => self.perform(Action::Message),
            News::AwaitsPrompt => {}
            News::Rejected(reason) => self.refused(&reason),
            // A fork that could not begin gives back the form that asked for it.
            News::Broke(cause) if self.sent.as_ref().is_some_and(|sent| sent.0 != index) && view.source.nodes == 0 => {
                self.drop_partner(index);
                self.refused(&cause);
            }
            News::Broke(cause) => self.notice = Some(Notice { text: cause, is_error: true }),
        }
    }

    fn ring(&mut self) {
        if !self.effects.contains(&Effect::Bell) {
            self.effects.push_back(Effect::Bell);
        }
    }

    /// Takes a key, paste, click or resize, and says whether the screen may have changed.
    pub fn input(&mut self, input: Input, now: Micros) -> bool {
        self.now = now;
        match input {
            Input::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Input::Paste(text) => self.paste(&text),
            Input::Mouse(mouse) if mouse.kind != MouseEventKind::Moved => self.mouse(mouse),
            Input::Resize(..) => {}
            _ => return false,
        }
        true
    }

    fn key(&mut self, key: KeyEvent) {
        let name = keys::name(key);
        let action = Action::of_key(&name);
        self.notice = None;
        self.sent.take_if(|_| !matches!(self.overlay, Some(Overlay::Menu(_))));
        // Keys can come faster than frames, and each must find the rows that the last one left.
        self.views.get_mut(self.current).into_iter().for_each(View::refresh);
        if self.guard.key(
            self.now,
            action.filter(|_| self.overlay.is_none()),
            name.chars().count() == 1 || name == "Space",
        ) {
            return self.report(Err(anyhow::anyhow!("not approved: other keys followed, as in typing")));
        }
        match self.overlay.take() {
            Some(overlay) if !matches!(name.as_str(), "Ctrl-z" | "Ctrl-l") => self.overlay_key(overlay, &name, key),
            overlay => {
                self.overlay = overlay;
                action.into_iter().for_each(|action| self.perform(action));
            }
        }
    }

    fn paste(&mut self, text: &str) {
        self.guard.key(self.now, None, true);
        match &mut self.overlay {
            Some(Overlay::Form(form, _)) => form.paste(text),
            _ => self.say("Pasted text is never read as keys."),
        }
    }

    fn perform(&mut self, action: Action) {
        let outcome = self.act(action);
        self.report(outcome);
    }

    /// Shows a failure: in the form if one is open, and otherwise in the footer.
    pub fn report(&mut self, outcome: Result<()>) {
        self.has_changed = true;
        let Err(error) = outcome else { return };
        match &mut self.overlay {
            Some(Overlay::Form(form, _)) => form.error = Some(format!("{error:#}")),
            _ => self.notice = Some(Notice { text: format!("{error:#}"), is_error: true }),
        }
    }

    fn say(&mut self, text: impl Into<String>) {
        self.notice = Some(Notice { text: text.into(), is_error: false });
    }

    fn ask(&mut self, form: Form, purpose: Purpose) {
        self.overlay = Some(Overlay::Form(Box::new(form), purpose));
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Whether anything but input has changed the screen since this was last asked.
    pub fn has_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Moves on whatever the clock drives.
    pub(super) fn before_frame(&mut self, now: Micros) {
        self.now = now;
        self.send_approval();
        self.offer_hold();
        if let Some(view) = self.views.get_mut(self.current) {
            view.play(now);
        }
    }

    /// Takes note of what the operator can now see.
    pub(super) fn after_frame(&mut self, areas: Areas) {
        self.guard.drew(self.now, areas.card);
        self.areas = areas;
    }

    /// How soon the clock alone will change the screen.
    pub fn next_frame(&self) -> Option<Duration> {
        let view = self.views.get(self.current).filter(|_| self.picker.is_none())?;
        let is_behind = self.page.as_ref().is_some_and(|page| page.unstudied(&self.views, self.current).is_some());
        let milliseconds = match &view.source {
            source if source.owes_previews() || self.guard.is_approving() => 10,
            _ if view.playback.is_some() => 33,
            _ if is_behind => 100,
            source if source.is_busy() && (source.in_flight > 0 || self.areas.card.is_none()) => 100,
            source if source.is_busy() => 1000,
            _ => return None,
        };
        Some(Duration::from_millis(milliseconds))
    }

    /// For the terminal's window or tab.
    pub fn title(&self) -> String {
        let Some(source) = self.views.get(self.current).map(|view| &view.source) else { return "bough".into() };
        let live = self.views.iter().filter(|view| view.source.is_live());
        let state = match live.map(|view| view.source.lanes.at(None).held).sum::<u32>() {
            0 if source.is_busy() => "running".into(),
            0 if source.is_loading() => "reading".into(),
            0 if source.is_live() && source.tree.runs().len() == 0 => "waiting".into(),
            0 => source.status().words(),
            held => format!("{held} held"),
        };
        format!("bough: {state} - {}", one_line(&source.title(), 60))
    }
}
