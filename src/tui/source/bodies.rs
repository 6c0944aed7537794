//! Reads the bodies that are on screen, and remembers the latest.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use rustc_hash::FxHashMap;

use super::Source;
use crate::{
    event::{Body, CallId, Json, Kind, RequestId},
    text::one_line,
    tree::{CallNode, Moment, Row},
    tui::doc::blob,
};

const KEPT_BYTES: usize = 48 << 20;
const KEPT_ROWS: usize = 4096;
/// What one frame may read for its rows. Rows beyond that are filled in by the next frames.
const FRAME_BYTES: usize = 2 << 20;
const PREVIEW_CELLS: usize = 240;

#[derive(Default)]
pub struct Cache {
    bodies: RefCell<FxHashMap<Row, Rc<Body>>>,
    previews: RefCell<FxHashMap<Row, Rc<str>>>,
    kept: Cell<usize>,
    previewed: Cell<usize>,
}

impl Source {
    pub fn body(&self, row: Row) -> Rc<Body> {
        let (mut bodies, at) = (self.cache.bodies.borrow_mut(), self.tree.entry(row).body);
        if let Some(body) = bodies.get(&row) {
            return body.clone();
        }
        if self.cache.kept.get() > KEPT_BYTES || bodies.len() > KEPT_ROWS {
            bodies.clear();
            self.cache.kept.set(0);
        }
        self.cache.kept.update(|kept| kept + at.len as usize);
        bodies.entry(row).or_insert(Rc::new(self.bodies().shown(at))).clone()
    }

    /// The start of a body, as one safe line.
    pub fn preview(&self, row: Row) -> Rc<str> {
        let mut previews = self.cache.previews.borrow_mut();
        if let Some(preview) = previews.get(&row) {
            return preview.clone();
        }
        if self.owes_previews() {
            return "…".into();
        }
        if previews.len() > KEPT_ROWS {
            previews.clear();
        }
        self.cache.previewed.update(|bytes| bytes + self.tree.entry(row).body.len as usize);
        let body = self.body(row);
        let preview = match &body.arguments {
            Some(arguments) => gist(arguments),
            None if body.text.trim_start().is_empty() => String::new(),
            None if matches!(self.tree.event(row).kind, Kind::Start(_) | Kind::Response(_) | Kind::End(_)) => {
                unmarked(&one_line(&body.text, PREVIEW_CELLS))
            }
            None => blob(&body.text).unwrap_or_else(|| one_line(&body.text, PREVIEW_CELLS)),
        };
        previews.entry(row).or_insert(preview.into()).clone()
    }

    pub fn begin_frame(&self) {
        self.cache.previewed.set(0);
    }

    pub fn owes_previews(&self) -> bool {
        self.cache.previewed.get() > FRAME_BYTES
    }

    /// What a model had said in reply to a request by that moment.
    pub fn said(&self, request: RequestId, moment: &Moment) -> Rc<Body> {
        let Some(exchange) = self.tree.exchange(request) else { return Rc::default() };
        if let Some(response) = exchange.response.filter(|&row| moment.has(row)) {
            return self.body(response);
        }
        if let Some(stream) = self.streams.get(&request).filter(|_| moment.is_present()) {
            return stream.clone();
        }
        let mut said = Body::default();
        for delta in moment.among(&exchange.deltas).iter().map(|&row| self.body(row)) {
            said.text += &delta.text;
            said.reasoning += &delta.reasoning;
        }
        said.into()
    }

    /// The body with the arguments that a call really ran with: the operator's if they were edited.
    pub fn arguments(&self, call: &CallNode, moment: &Moment) -> Rc<Body> {
        self.body(self.tree.edit(call).filter(|&row| moment.has(row)).unwrap_or(call.life.start()))
    }

    pub fn arguments_of(&self, call: CallId) -> Option<Json> {
        self.arguments(self.tree.call(call)?, &self.tree.now()).arguments.clone()
    }

    /// The event as a line of a recording.
    pub fn line(&self, row: Row) -> String {
        let mut line = Vec::new();
        self.tree.event(row).write_line(&self.body(row), &mut line);
        String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
    }
}

/// A line of Markdown without the signs for headings, bold text and table rules.
pub fn unmarked(line: &str) -> String {
    let is_sign = |word: &str| word.bytes().all(|b| b == b'#') || word.starts_with("|-") || word.starts_with("|:-");
    line.replace("**", "").split(' ').filter(|word| !is_sign(word)).collect::<Vec<_>>().join(" ")
}

/// Arguments as one safe line: `city=Kannur hotel="Blue Bay"`, or a lone string by itself.
pub fn gist(arguments: &Json) -> String {
    let text = |value: &Json| {
        let text = value.to_text();
        blob(&text).unwrap_or_else(|| one_line(&text, PREVIEW_CELLS))
    };
    let pair = |(name, value): &(String, Json)| match text(value) {
        text if value.as_str().starts_with('"') && (text.contains(' ') || text.is_empty()) => {
            format!("{name}=\"{text}\"")
        }
        text => format!("{name}={text}"),
    };
    match arguments.members().as_deref() {
        None => text(arguments),
        Some([(_, only)]) if only.as_str().starts_with('"') => text(only),
        Some(members) => one_line(&members.iter().take(32).map(pair).collect::<Vec<_>>().join(" "), PREVIEW_CELLS),
    }
}
