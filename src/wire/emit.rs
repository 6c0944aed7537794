//! Writes a response, for a replay or after the operator has changed one.

use std::fmt::Write;

use super::{Fields, Head, Object, Raw, dialect, json::filled};
use crate::event::{Json, Protocol, Stop, Usage};

/// How one protocol writes. A block is a content block, a part, an output item or a Chat tool call.
pub(super) trait Emit: Sync {
    /// The key of a message's blocks, unless each message is one.
    fn blocks_key(&self) -> Option<&'static str>;

    fn is_call(&self, block: &Fields) -> bool;

    fn with_arguments(&self, call: &Fields, arguments: &Json) -> Object;

    fn open(&self, out: &mut Out);

    fn keep_alive(&self, out: &mut Out);

    /// Adds to the text in `out.text`, which is empty before the first piece.
    fn text(&self, out: &mut Out, piece: &str);

    fn end_text(&self, _out: &mut Out, _text: &str) {}

    /// Writes what a message holds outside its blocks.
    fn beside_blocks(&self, _out: &mut Out, _message: &Fields) {}

    fn block(&self, out: &mut Out, block: &Fields);

    fn close(&self, out: &mut Out, ending: &Ending);

    fn error(&self, out: &mut Out, message: &str);

    fn body(&self, head: &Head, items: &[Json], ending: &Ending) -> Object;
}

/// How a response ends.
#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub stop: Stop,
    /// The protocol's own word, to be used unless the model simply finished.
    pub reason: String,
    pub usage: Option<Usage>,
}

impl Ending {
    /// Chooses among a protocol's words for a normal end and for the output limit.
    pub(super) fn word<'a>(&'a self, end: &'a str, length: &'a str) -> &'a str {
        match self.stop {
            Stop::End => end,
            _ if self.reason.is_empty() => length,
            _ => &self.reason,
        }
    }
}

/// What a client has been sent.
#[derive(Default)]
pub(super) struct Out {
    pub head: Head,
    pub is_open: bool,
    pub blocks: Vec<Json>,
    pub unsent: Vec<Json>,
    pub text: String,
    pub has_calls: bool,
    pub sequence: u64,
    frames: String,
}

impl Out {
    pub fn data(&mut self, data: &Object) {
        self.line(data.json().as_str());
    }

    pub fn line(&mut self, data: &str) {
        _ = write!(self.frames, "data: {data}\n\n");
    }

    /// Anthropic's SDK skips an event whose type is only in its data.
    pub fn event(&mut self, kind: &str, fields: Object) {
        _ = writeln!(self.frames, "event: {kind}");
        self.data(&fields.with("type", kind));
    }

    pub fn raw(&mut self, text: &str) {
        self.frames += text;
    }
}

/// Writes a stream. Each method returns the frames to send.
pub struct Emitter {
    emit: &'static dyn Emit,
    out: Out,
}

impl Emitter {
    pub fn new(protocol: Protocol, head: Head) -> Self {
        Self { emit: dialect(protocol).emit(), out: Out { head, ..Out::default() } }
    }

    /// Takes over a stream of which the client has had `frames` frames, and everything before the first call.
    pub fn resume(protocol: Protocol, head: Head, items: &[Json], frames: u64) -> Self {
        let Self { emit, out } = Self::new(protocol, head);
        let before_calls = blocks(emit, items).into_iter().take_while(|block| !emit.is_call(&block.fields()));
        let blocks = before_calls.map(Raw::json).collect();
        Self { emit, out: Out { is_open: frames > 0, blocks, sequence: frames, ..out } }
    }

    /// A frame that says nothing, and that every known client accepts at this point.
    pub fn keep_alive(&mut self) -> String {
        self.emit.keep_alive(&mut self.out);
        std::mem::take(&mut self.out.frames)
    }

    pub fn text(&mut self, piece: &str) -> String {
        self.write(|emit, out| {
            if !piece.is_empty() {
                emit.text(out, piece);
                out.text += piece;
            }
        })
    }

    /// Everything in these native messages.
    pub fn items(&mut self, items: &[Json]) -> String {
        self.write(|emit, out| {
            end_text(emit, out);
            items.iter().for_each(|item| emit.beside_blocks(out, &Fields::of(item)));
            blocks(emit, items).into_iter().for_each(|block| write_block(emit, out, block));
        })
    }

    /// Only the calls in these native messages.
    pub fn calls(&mut self, items: &[Json]) -> String {
        self.write(|emit, out| {
            end_text(emit, out);
            let calls = blocks(emit, items).into_iter().filter(|block| emit.is_call(&block.fields()));
            calls.for_each(|block| write_block(emit, out, block));
        })
    }

    pub fn close(&mut self, ending: &Ending) -> String {
        self.write(|emit, out| {
            end_text(emit, out);
            emit.close(out, ending);
        })
    }

    pub fn head(&self) -> &Head {
        &self.out.head
    }

    /// The blocks that the client has had. In Responses they are its output items.
    pub fn blocks(&self) -> &[Json] {
        &self.out.blocks
    }

    /// Ends the stream in a way that makes the SDKs raise an error.
    pub fn error(&mut self, message: &str) -> String {
        self.emit.error(&mut self.out, message);
        std::mem::take(&mut self.out.frames)
    }

    fn write(&mut self, write: impl FnOnce(&dyn Emit, &mut Out)) -> String {
        if !std::mem::replace(&mut self.out.is_open, true) {
            self.emit.open(&mut self.out);
        }
        write(self.emit, &mut self.out);
        std::mem::take(&mut self.out.frames)
    }
}

fn end_text(emit: &dyn Emit, out: &mut Out) {
    let text = std::mem::take(&mut out.text);
    if !text.is_empty() {
        emit.end_text(out, &text);
    }
}

fn write_block(emit: &dyn Emit, out: &mut Out, block: Raw) {
    let block = block.fields();
    out.has_calls |= emit.is_call(&block);
    emit.block(out, &block);
}

pub(super) fn blocks<'a>(emit: &dyn Emit, items: &'a [Json]) -> Vec<Raw<'a>> {
    let items = items.iter().map(Raw::of);
    match emit.blocks_key() {
        Some(key) => items.flat_map(|item| item.get(key).items()).collect(),
        None => items.collect(),
    }
}

/// The body of a response that is not streamed.
pub fn response_body(protocol: Protocol, head: &Head, items: &[Json], ending: &Ending) -> String {
    dialect(protocol).emit().body(head, items, ending).json().to_string()
}

/// An error body that the SDKs of all four protocols read.
pub fn error_body(status: u16, message: &str) -> String {
    error_object(status, message).json().to_string()
}

pub(super) fn error_object(status: u16, message: &str) -> Object {
    let kind = if status < 500 { "invalid_request_error" } else { "api_error" };
    object! {"error": object! {"code": status, "type": kind, "message": message}, "type": "error"}
}

/// What becomes of a call in [`revise`].
#[derive(Clone, Debug, PartialEq)]
pub enum Revision {
    Keep,
    Remove,
    Arguments(Json),
}

/// The messages with their calls revised, in order. Everything else keeps its text.
pub fn revise(protocol: Protocol, items: &[Json], revisions: impl IntoIterator<Item = Revision>) -> Vec<Json> {
    let (emit, mut revisions) = (dialect(protocol).emit(), revisions.into_iter());
    let mut revised = |block: Raw| match emit.is_call(&block.fields()).then(|| revisions.next()).flatten() {
        None | Some(Revision::Keep) => Some(block.json()),
        Some(Revision::Remove) => None,
        Some(Revision::Arguments(arguments)) => Some(emit.with_arguments(&block.fields(), &arguments).json()),
    };
    let Some(key) = emit.blocks_key() else { return items.iter().map(Raw::of).filter_map(revised).collect() };
    let message = |item: &Json| {
        let blocks: Vec<_> = Raw::of(item).get(key).items().into_iter().filter_map(&mut revised).collect();
        match filled(&blocks) {
            Some(blocks) => Object::of(item).with(key, blocks).json(),
            None => Object::of(item).without(key).json(),
        }
    };
    items.iter().map(message).collect()
}
