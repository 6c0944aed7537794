//! What one line of a rollout says.

use std::path::Path;

use anyhow::Result;
use memchr::memmem;
use rustc_hash::FxHashSet;

use crate::{
    event::{BodyRef, Hash, Micros, Name, Usage},
    import::{
        content,
        read::{Part, Place, Raw, Scan, Scanner, Stamp, Text, lines::Lines},
    },
};

/// How the user messages begin that Codex itself writes.
const CONTEXT: [&str; 4] =
    ["<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>"];
const ASIDES: [&str; 3] = ["<subagent_notification>", "<user_shell_command>", "<skill>"];

pub struct Line {
    pub ordinal: Option<u64>,
    /// The same for a line and its replay in another thread's file.
    pub fingerprint: Hash,
    pub said: Option<Said>,
}

pub enum Said {
    Model(Name),
    Prompt {
        text: Text,
        is_event: bool,
    },
    Aside(BodyRef),
    /// A model's message or reasoning. `line` is absent where that is encrypted.
    Words {
        line: BodyRef,
        is_answer: bool,
    },
    Call(Box<ToolCall>),
    Output {
        id: Hash,
        text: Text,
        has_failed: bool,
        is_json: bool,
        child: Option<Name>,
    },
    Usage {
        total: Hash,
        usage: Option<Usage>,
        window: Option<u64>,
    },
    Spawned {
        id: Hash,
        child: Name,
    },
    /// A command or item failed, which may be a call.
    Failed {
        id: Hash,
        body: BodyRef,
    },
    Error(BodyRef),
    Complete(BodyRef),
    /// A turn ended with this error.
    Broke(BodyRef),
    Aborted(BodyRef),
}

pub struct ToolCall {
    pub id: Option<Box<str>>,
    pub tool: Name,
    pub arguments: Text,
    pub has_failed: bool,
    /// The provider ran it, and no output follows.
    pub is_hosted: bool,
    /// The name and task of the child that it asks for.
    pub spawn: Option<(Option<Name>, Text)>,
}

/// The fields of every kind of payload, since `type` may come last.
#[derive(Default)]
struct Payload<'a> {
    kind: Raw<'a>,
    role: Raw<'a>,
    name: Raw<'a>,
    id: Raw<'a>,
    status: Raw<'a>,
    phase: Raw<'a>,
    exit_code: Raw<'a>,
    child: Raw<'a>,
    summary: Raw<'a>,
    error: Raw<'a>,
    /// Whatever is its main content.
    value: Raw<'a>,
}

pub fn parse(scanner: &mut Scanner, place: Place) -> Scan<(Micros, Line)> {
    let ([mut time, mut ordinal, mut kind, mut payload], mut fields) = ([Raw::default(); 4], Payload::default());
    let whole = scanner.whole(|scanner| {
        scanner.object(|scanner, key| match key {
            b"timestamp" => scanner.put(&mut time),
            b"ordinal" => scanner.put(&mut ordinal),
            b"type" => scanner.put(&mut kind),
            b"payload" => scanner.whole(|scanner| fields.scan(scanner)).map(|whole| payload = whole),
            _ => scanner.skip(),
        })
    })?;
    let said = match kind.word() {
        b"turn_context" => fields.name.name().map(Said::Model),
        b"response_item" => fields.item(whole, place),
        b"event_msg" => fields.event(payload, place),
        b"compacted" => (!fields.value.word().is_empty()).then(|| Said::Aside(place.body(fields.value, Part::Note))),
        _ => None,
    };
    let fingerprint = match &said {
        None => Hash::default(),
        Some(Said::Usage { total, usage, .. }) => total.then(digest(*usage).0.to_le_bytes()),
        Some(_) => Hash::of(payload.0),
    };
    Ok((time.time(), Line { ordinal: ordinal.number(), fingerprint, said }))
}

/// Of every line in a file.
pub fn fingerprints(path: &Path) -> Result<FxHashSet<Hash>> {
    let len = Stamp::of(path)?.len;
    let batch = Lines { path, file: 0, len }
        .read(0..len, |scanner, place, all| parse(scanner, place).map(|(_, line)| all.push(line.fingerprint)))?;
    Ok(batch.records.into_iter().collect())
}

impl<'a> Payload<'a> {
    fn scan(&mut self, scanner: &mut Scanner<'a>) -> Scan {
        scanner.object(|scanner, key| match key {
            b"type" => scanner.put(&mut self.kind),
            b"role" => scanner.put(&mut self.role),
            b"name" | b"model" => scanner.put(&mut self.name),
            b"call_id" | b"event_id" => scanner.put(&mut self.id),
            b"status" | b"kind" => scanner.put(&mut self.status),
            b"phase" => scanner.put(&mut self.phase),
            b"exit_code" => scanner.put(&mut self.exit_code),
            b"new_thread_id" | b"agent_thread_id" => scanner.put(&mut self.child),
            b"error" => scanner.put(&mut self.error),
            b"summary" => scanner.put(&mut self.summary),
            b"content"
            | b"message"
            | b"last_agent_message"
            | b"reason"
            | b"arguments"
            | b"input"
            | b"action"
            | b"output"
            | b"tools"
            | b"info"
            | b"item" => scanner.put(&mut self.value),
            _ => scanner.skip(),
        })
    }

    fn key(&self) -> Hash {
        Hash::of(&*self.id.text())
    }

    fn item(&self, line: Raw, place: Place) -> Option<Said> {
        let kind = self.kind.word();
        Some(match (kind, self.role.word()) {
            (b"message", b"user") | (b"agent_message", _) => return self.heard(false, place),
            (b"message", b"assistant") => {
                Said::Words { line: place.body(line, Part::Reply), is_answer: self.phase.word() != b"commentary" }
            }
            (b"reasoning", _) => {
                let is_readable = [self.summary, self.value].iter().any(|list| !list.items().is_empty());
                Said::Words {
                    line: if is_readable { place.body(line, Part::Reply) } else { BodyRef::NONE },
                    is_answer: false,
                }
            }
            _ if kind.ends_with(b"_call") => Said::Call(Box::new(self.call(place))),
            _ if kind.ends_with(b"_output") => self.output(place),
            _ => return None,
        })
    }

    fn heard(&self, is_event: bool, place: Place) -> Option<Said> {
        let first = self.value.items().first().map_or(self.value, |block| block.get("text"));
        let begins = |openings: &[&str]| openings.iter().any(|opening| first.word().starts_with(opening.as_bytes()));
        let text = place.text(self.value.set().filter(|_| !begins(&CONTEXT))?, Part::Message);
        Some(if begins(&ASIDES) { Said::Aside(Part::Note.of(text.body)) } else { Said::Prompt { text, is_event } })
    }

    fn call(&self, place: Place) -> ToolCall {
        let kind = self.kind.text();
        let tool = self.name.name().unwrap_or_else(|| kind.trim_end_matches("_call").into());
        let arguments = place.text(self.value, Part::Arguments);
        let spawn = (&*tool == "spawn_agent").then(|| {
            let name = Raw(self.value.text().as_bytes()).get("task_name").name();
            (name, Text { body: Part::Prompt.of(arguments.body), ..arguments })
        });
        let (id, has_failed) = (self.id.set().map(|id| id.text().into()), self.status.word() == b"failed");
        ToolCall { is_hosted: id.is_none(), id, tool, arguments, has_failed, spawn }
    }

    fn output(&self, place: Place) -> Said {
        const SHORT: usize = 1024;
        let output = self.value.word();
        let is_json = output.starts_with(b"{");
        let child = (is_json && output.len() < SHORT).then(|| Raw(self.value.text().as_bytes()).get("agent_id").name());
        let has_failed = self.status.word() == b"failed" || has_bad_exit(output);
        Said::Output {
            id: self.key(),
            text: place.text(self.value, Part::Result),
            has_failed,
            is_json,
            child: child.flatten(),
        }
    }

    fn event(&self, payload: Raw, place: Place) -> Option<Said> {
        let body = place.body(self.value, Part::Note);
        Some(match self.kind.word() {
            b"user_message" => return self.heard(true, place),
            b"token_count" => {
                let names = ["total_token_usage", "last_token_usage", "model_context_window"];
                let [total, last, window] = self.value.set()?.fields(names);
                Said::Usage { total: digest(usage(total)), usage: usage(last), window: window.count() }
            }
            b"collab_agent_spawn_end" => Said::Spawned { id: self.key(), child: self.child.name()? },
            b"sub_agent_activity" if self.status.word() == b"started" => {
                Said::Spawned { id: self.key(), child: self.child.name()? }
            }
            b"item_completed" => {
                let [id, kind, child, status] = self.value.fields(["id", "kind", "agent_thread_id", "status"]);
                let id = Hash::of(&*id.text());
                match (kind.word(), status.word()) {
                    (b"started", _) => Said::Spawned { id, child: child.name()? },
                    (_, b"failed") => Said::Failed { id, body },
                    _ => return None,
                }
            }
            b"exec_command_end" if self.exit_code.number::<i64>().is_some_and(|code| code != 0) => {
                Said::Failed { id: self.key(), body: place.body(payload, Part::Note) }
            }
            b"error" => Said::Error(body),
            b"task_complete" | b"turn_complete" if self.error.is_set() => {
                Said::Broke(place.body(self.error.get("message").or(self.error), Part::Note))
            }
            b"task_complete" | b"turn_complete" => Said::Complete(body),
            b"turn_aborted" => Said::Aborted(body),
            _ => return None,
        })
    }
}

fn usage(counts: Raw) -> Option<Usage> {
    let names =
        ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens", "reasoning_output_tokens"];
    content::usage(counts.fields(names))
}

fn digest(usage: Option<Usage>) -> Hash {
    let Usage { input, output, cache_read, cache_write, reasoning } = usage.unwrap_or_default();
    Hash::of([input, output, cache_read, cache_write, reasoning].map(u64::to_le_bytes).as_flattened())
}

/// Goes by what Codex writes around a command's output, and not by the output, which may quote anything.
fn has_bad_exit(output: &[u8]) -> bool {
    const NEAR: usize = 256;
    let is_bad = |text: &[u8], label: &str| {
        memmem::find(text, label.as_bytes())
            .is_some_and(|at| matches!(text.get(at + label.len()), Some(b'1'..=b'9' | b'-')))
    };
    if output.starts_with(b"{") {
        return is_bad(&output[output.len().saturating_sub(NEAR)..], r#"\"metadata\":{\"exit_code\":"#);
    }
    let head = &output[..output.len().min(NEAR)];
    let head = &head[..memmem::find(head, b"Output:").unwrap_or(head.len())];
    is_bad(head, "Process exited with code ") || is_bad(head, "Exit code: ")
}
