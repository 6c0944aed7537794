//! What one line of a transcript says, in one pass over it.

use crate::{
    event::{BodyRef, Hash, Micros, Name, Status, Usage},
    import::{
        content::{self, tagged},
        read::{Part, Place, Raw, Scan, Scanner, Text},
    },
};

pub struct Line {
    pub uuid: Hash,
    pub inline: Option<Inline>,
    pub said: Said,
}

/// What ties a sub-agent's line in the session's own file to its thread.
#[derive(Clone)]
pub enum Inline {
    /// The agent's id, or else the uuid of its first line.
    Of(Name),
    /// The uuid of the line before.
    After(Hash),
}

pub enum Said {
    Nothing,
    Prompt(Text),
    /// Text that asks for no answer, such as a local command and its output.
    Aside(BodyRef),
    Interruption(BodyRef),
    Failure(BodyRef),
    /// A background task has ended.
    Notification {
        agent: String,
        status: Status,
        body: BodyRef,
    },
    Reply(Reply),
    Result(ToolResult),
}

/// One line of a response.
pub struct Reply {
    pub id: Hash,
    pub model: Option<Name>,
    pub usage: Option<Usage>,
    /// The part of the cache write that has the higher price.
    pub kept_an_hour: u64,
    pub stop: Option<Ending>,
    /// The line, if it holds text or reasoning.
    pub words: BodyRef,
    pub has_text: bool,
    /// Of all that the model wrote in it.
    pub bytes: usize,
    pub calls: Vec<ToolUse>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Answer,
    Length,
    /// The turn goes on.
    More,
}

pub struct ToolUse {
    pub id: Box<str>,
    pub tool: Name,
    pub arguments: Text,
    pub task: Option<Box<Task>>,
}

/// What a delegation asks for.
pub struct Task {
    pub agent: Name,
    pub description: Option<Name>,
    pub prompt: Text,
}

pub struct ToolResult {
    pub id: Hash,
    pub text: Text,
    pub is_error: bool,
    pub agent: Option<Name>,
    pub is_background: bool,
}

impl Task {
    pub const ANY_AGENT: &str = "general-purpose";
}

impl Reply {
    pub fn identity(&self) -> Hash {
        self.id.then(self.usage.map_or(0, |usage| usage.input).to_be_bytes())
    }
}

#[derive(Default)]
struct Fields<'a> {
    kind: Raw<'a>,
    subtype: Raw<'a>,
    uuid: Raw<'a>,
    parent: Raw<'a>,
    time: Raw<'a>,
    agent: Raw<'a>,
    is_sidechain: Raw<'a>,
    is_meta: Raw<'a>,
    is_api_error: Raw<'a>,
    /// Of a `system` line.
    remark: Raw<'a>,
    /// The `type` and `prompt` of an attachment.
    attachment: [Raw<'a>; 2],
    /// The `agentId` and `status` in `toolUseResult`.
    outcome: [Raw<'a>; 2],
    message: Message<'a>,
}

#[derive(Default)]
struct Message<'a> {
    id: Raw<'a>,
    model: Raw<'a>,
    stop: Raw<'a>,
    usage: Option<Usage>,
    kept_an_hour: u64,
    content: Raw<'a>,
    blocks: Vec<Block<'a>>,
}

#[derive(Default)]
struct Block<'a> {
    kind: Raw<'a>,
    id: Raw<'a>,
    name: Raw<'a>,
    /// Its text, reasoning, input or result.
    value: Raw<'a>,
    is_error: Raw<'a>,
}

/// Adds a line for each result, and then one for whatever else is said.
pub fn parse(scanner: &mut Scanner, place: Place, lines: &mut Vec<(Micros, Line)>) -> Scan {
    let mut f = Fields::default();
    let whole = scanner.whole(|scanner| {
        scanner.object(|scanner, key| match key {
            b"type" => scanner.put(&mut f.kind),
            b"subtype" => scanner.put(&mut f.subtype),
            b"uuid" => scanner.put(&mut f.uuid),
            b"parentUuid" => scanner.put(&mut f.parent),
            b"timestamp" => scanner.put(&mut f.time),
            b"agentId" => scanner.put(&mut f.agent),
            b"isSidechain" => scanner.put(&mut f.is_sidechain),
            b"isMeta" => scanner.put(&mut f.is_meta),
            b"isApiErrorMessage" => scanner.put(&mut f.is_api_error),
            b"content" => scanner.put(&mut f.remark),
            b"attachment" => scanner.fields(["type", "prompt"]).map(|fields| f.attachment = fields),
            b"toolUseResult" => scanner.fields(["agentId", "status"]).map(|fields| f.outcome = fields),
            b"message" => f.message.scan(scanner),
            _ => scanner.skip(),
        })
    })?;
    let (t, uuid) = (f.time.time(), f.uuid.set().map(|uuid| Hash::of(uuid.0)).unwrap_or_default());
    let inline = (place.file == 0 && f.is_sidechain.is_true()).then(|| f.inline());
    let (before, line) = (lines.len(), |said| (t, Line { uuid, inline: inline.clone(), said }));
    lines.extend(f.message.of_kind(b"tool_result").map(|block| line(Said::Result(f.result(block, place)))));
    match f.said(whole, place) {
        Said::Nothing if lines.len() > before => {}
        said => lines.push(line(said)),
    }
    Ok(())
}

impl<'a> Message<'a> {
    fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        scanner.object(|scanner, key| match key {
            b"id" => scanner.put(&mut self.id),
            b"model" => scanner.put(&mut self.model),
            b"stop_reason" => scanner.put(&mut self.stop),
            b"usage" => self.scan_usage(scanner),
            b"content" => {
                let blocks = |scanner: &mut Scanner<'a>| scanner.array(|s| block(s).map(|b| self.blocks.push(b)));
                scanner.whole(blocks).map(|content| self.content = content)
            }
            _ => scanner.skip(),
        })
    }

    fn scan_usage(&mut self, scanner: &mut Scanner) -> Scan {
        let names = [
            "input_tokens",
            "output_tokens",
            "cache_read_input_tokens",
            "cache_creation_input_tokens",
            "cache_creation",
        ];
        let [fresh, output, read, written, lifetimes] = scanner.fields(names)?;
        self.usage = content::usage([fresh, output, read, written, Raw::default()]).map(content::with_cache);
        self.kept_an_hour = lifetimes.get("ephemeral_1h_input_tokens").count().unwrap_or_default();
        Ok(())
    }

    fn of_kind(&self, kind: &'static [u8]) -> impl Iterator<Item = &Block<'a>> {
        self.blocks.iter().filter(move |block| block.kind.word() == kind)
    }
}

fn block<'a>(scanner: &mut Scanner<'a>) -> Scan<Block<'a>> {
    let mut block = Block::default();
    scanner.object(|scanner, key| match key {
        b"type" => scanner.put(&mut block.kind),
        b"id" | b"tool_use_id" => scanner.put(&mut block.id),
        b"name" => scanner.put(&mut block.name),
        b"text" | b"thinking" | b"input" | b"content" => scanner.put(&mut block.value),
        b"is_error" => scanner.put(&mut block.is_error),
        _ => scanner.skip(),
    })?;
    Ok(block)
}

impl Fields<'_> {
    fn inline(&self) -> Inline {
        let id = self.agent.name().or_else(|| if self.parent.is_set() { None } else { self.uuid.name() });
        id.map_or_else(|| Inline::After(Hash::of(self.parent.0)), Inline::Of)
    }

    fn result(&self, block: &Block, place: Place) -> ToolResult {
        let [agent, status] = self.outcome;
        ToolResult {
            id: Hash::of(&*block.id.text()),
            text: place.text(block.value, Part::Result),
            is_error: block.is_error.is_true(),
            agent: agent.name(),
            is_background: status.word() == b"async_launched",
        }
    }

    fn said(&self, whole: Raw, place: Place) -> Said {
        let (message, [attachment, queued]) = (&self.message, self.attachment);
        match self.kind.word() {
            _ if self.is_api_error.is_true() => Said::Failure(place.body(message.content.or(whole), Part::Note)),
            b"assistant" if message.model.word() == b"<synthetic>" || !message.content.is_set() => Said::Nothing,
            b"assistant" => Said::Reply(self.reply(whole, place)),
            b"user" => {
                let text = message.of_kind(b"text").next().map(|block| block.value);
                match message.of_kind(b"tool_result").next() {
                    Some(_) => text.map_or(Said::Nothing, |text| self.heard(text, text, place)),
                    None => self.heard(message.content, text.unwrap_or(message.content), place),
                }
            }
            b"attachment" if attachment.word() == b"queued_command" => self.heard(queued, queued, place),
            b"system" if self.subtype.word() == b"compact_boundary" => Said::Aside(place.body(self.remark, Part::Note)),
            _ => Said::Nothing,
        }
    }

    /// Much that has the user's role was put there by Claude Code. `first` is the content's first text.
    fn heard(&self, content: Raw, first: Raw, place: Place) -> Said {
        let begins = |openings: &[&str]| openings.iter().any(|opening| first.word().starts_with(opening.as_bytes()));
        let body = place.body(content, Part::Note);
        if !content.is_set() || begins(&["<local-command-caveat>", "Caveat: The messages below"]) {
            Said::Nothing
        } else if begins(&["[Request interrupted by user"]) {
            Said::Interruption(body)
        } else if begins(&["<task-notification>"]) {
            let text = first.text();
            let status = match tagged(&text, "status") {
                Some("failed") => Status::Failed,
                Some("killed" | "stopped") => Status::Cancelled,
                _ => Status::Done,
            };
            Said::Notification { agent: tagged(&text, "task-id").unwrap_or_default().into(), status, body }
        } else if self.is_meta.is_true() || begins(&["<command-name>", "<local-command-std", "<bash-"]) {
            Said::Aside(body)
        } else {
            Said::Prompt(Text { body: Part::Message.of(body), hash: Hash::of(first.word()) })
        }
    }

    fn reply(&self, whole: Raw, place: Place) -> Reply {
        let message = &self.message;
        let has = |kind| message.of_kind(kind).any(|block| !block.value.word().is_empty());
        let has_text = has(b"text") || message.content.is_string();
        Reply {
            id: Hash::of(message.id.or(self.uuid).or(whole).0),
            model: message.model.name(),
            usage: message.usage,
            kept_an_hour: message.kept_an_hour,
            stop: message.stop.set().map(|stop| match stop.word() {
                b"tool_use" | b"pause_turn" => Ending::More,
                b"max_tokens" | b"model_context_window_exceeded" => Ending::Length,
                _ => Ending::Answer,
            }),
            words: if has_text || has(b"thinking") { place.body(whole, Part::Reply) } else { BodyRef::NONE },
            has_text,
            bytes: message.blocks.iter().map(|block| block.value.word().len()).sum(),
            calls: message.of_kind(b"tool_use").map(|block| tool_use(block, place)).collect(),
        }
    }
}

fn tool_use(block: &Block, place: Place) -> ToolUse {
    let task = matches!(block.name.word(), b"Task" | b"Agent").then(|| {
        let [agent, description, prompt] = block.value.fields(["subagent_type", "description", "prompt"]);
        let agent = agent.name().unwrap_or_else(|| Task::ANY_AGENT.into());
        Box::new(Task { agent, description: description.name(), prompt: place.text(prompt, Part::Message) })
    });
    let (id, tool) = (block.id.text().into(), block.name.name().unwrap_or_default());
    ToolUse { id, tool, arguments: place.text(block.value, Part::Arguments), task }
}
