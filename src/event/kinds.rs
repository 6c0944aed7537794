//! Every type of event. Field names are the recording format: add to them, and never rename or reuse one.
//!
//! No field may be called `arguments`, `reasoning`, `text` or `data`, which belong to the body.

use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};

use super::{CallId, Hash, HoldId, ItemId, Name, Price, RequestId, RunId, Status, Usage, defaults::is_default};

macro_rules! kinds {
    ($($name:literal => $variant:ident($payload:ty)),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[serde(untagged)]
        pub enum Kind {
            $($variant($payload),)*
            /// A type from a later version.
            Other,
        }

        impl Kind {
            pub const NAMES: &[&str] = &[$($name),*];

            /// The `type` in recordings and filters.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Other => "other",
                }
            }

            pub(super) fn read<'de, D: Deserializer<'de>>(name: &str, fields: D) -> Result<Self, D::Error> {
                match name {
                    $($name => <$payload>::deserialize(fields).map(Self::$variant),)*
                    _ => IgnoredAny::deserialize(fields).map(|_| Self::Other),
                }
            }
        }

        $(impl From<$variant> for Kind {
            fn from(payload: $variant) -> Self {
                Self::$variant(payload.into())
            }
        })*
    };
}

// A tree holds every event, so large payloads are boxed.
kinds! {
    "recording" => Header(Box<Header>),
    "server" => Server(Server),
    "chart" => Chart(Chart),
    "effect" => Effect(Box<Effect>),
    "item" => Item(Item),
    "start" => Start(Box<Start>),
    "link" => Relink(Relink),
    "name" => Rename(Rename),
    "queued" => Queued(Queued),
    "message" => Message(Message),
    "override" => Override(Override),
    "request" => Request(Request),
    "delta" => Delta(Delta),
    "response" => Response(Box<Response>),
    "call" => Call(Box<Call>),
    "held" => Held(Box<Held>),
    "decided" => Decided(Decided),
    "exec" => Exec(Exec),
    "result" => Outcome(Outcome),
    "end" => End(End),
    "note" => Note(Note),
    "controls" => Controls(Box<Controls>),
    "rejected" => Rejected(Rejected),
    "finished" => Finished(Finished),
}

/// Declares a payload. Fields after `;` may be absent, and are left out when they have their default value.
macro_rules! payload {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$required_doc:meta])* $required:ident: $required_type:ty),* ;
        $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty),* $(,)?
    }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        pub struct $name {
            $($(#[$required_doc])* pub $required: $required_type,)*
            $($(#[$optional_doc])* #[serde(default, skip_serializing_if = "is_default")] pub $optional: $optional_type,)*
        }
    };
}

payload! {
    /// The first event. `data`: whatever the source needs to run again, such as the scenario and the flags.
    Header {
        format: u32,
        /// Random, and unique to the recording.
        id: String,
        mode: Mode,
        title: String;
        /// The program that wrote it, with its version.
        writer: String,
        origin: Option<Origin>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Run,
    Replay,
    Resume,
    Fork,
    Attach,
    /// Converted from another tool's file.
    Import,
    /// An export with content removed or replaced, which cannot run again.
    Excerpt,
    #[serde(other)]
    Other,
}

payload! {
    /// The recording that a replay, resume or fork was made from.
    Origin {
        id: String,
        path: String;
        /// The id of the nearest recording in the line that did anything live. Each is resumed at most once.
        live: String,
    }
}

payload! {
    /// An MCP server is ready. `data`: its tool list.
    Server { name: Name; }
}

payload! {
    /// `data`: the org chart of the scenario.
    Chart { ; }
}

payload! {
    /// A side effect that an earlier recording started. `arguments`, and `text` for its result.
    Effect {
        key: Name,
        tool: Name,
        hash: Hash;
        finished: bool,
        /// It lies in a part that is being redone, so any call to its tool is a repeat.
        redone: bool,
    }
}

payload! {
    /// A message, system prompt, tool list or set of settings, stored once. `data`: its native JSON.
    Item { item: ItemId; }
}

payload! {
    /// A run begins. `text`: the whole message that started it.
    #[derive(Default)]
    Start {
        agent: Name;
        /// The name to show, where it is not `agent`.
        display: Option<Name>,
        /// `agent` was inferred.
        guess: bool,
        model: Option<Name>,
        link: Option<Link>,
        /// Of the task.
        hash: Hash,
        /// The run's id in the tool that recorded it.
        source_id: Option<String>,
        /// The shared conversation that it continues.
        thread: Option<Name>,
        /// Linked, but without records.
        missing: bool,
        /// Not an agent, only a place for events that belong to none.
        loose: bool,
    }
}

payload! {
    /// How a run hangs under its parent.
    #[derive(Copy, Default)]
    Link {
        parent: RunId;
        call: Option<CallId>,
        /// The child took the conversation over, and returns nothing to this parent.
        handoff: bool,
        guess: bool,
    }
}

payload! {
    /// Replaces a run's link.
    Relink { ; link: Option<Link> }
}

payload! {
    /// Replaces a run's name.
    Rename { agent: Name; guess: bool }
}

payload! {
    /// A message that waits for its run's next request, or a follow-up from an earlier recording. `text`.
    Queued { ; follow_up: bool }
}

payload! {
    /// Someone speaks to a run that has started, which reopens it if it had ended. `text`.
    #[derive(Default)]
    Message {
        ;
        /// The turn whose request first holds it.
        turn: u32,
        /// It came after an answer, and not in the middle of the work.
        follow_up: bool,
    }
}

payload! {
    /// A fork changes a run from this turn on. `text`: the new instructions, if `instructions` is set.
    Override { turn: u32; model: Option<Name>, instructions: bool }
}

payload! {
    /// One attempt to ask a model. Without `input`, `text` or `data` holds what the source knows of the request.
    #[derive(Default)]
    Request {
        request: RequestId,
        model: Name;
        turn: u32,
        /// 0 for the first try.
        attempt: u32,
        input: Option<Box<Input>>,
    }
}

payload! {
    /// The items that a request is made of.
    Input {
        protocol: Protocol,
        /// Of the whole request.
        hash: Hash,
        /// The request's JSON without its system prompt, tools and messages.
        settings: ItemId;
        system: Option<ItemId>,
        tools: Option<ItemId>,
        /// An earlier request, all of whose messages come first.
        base: Option<RequestId>,
        messages: Vec<ItemId>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Protocol {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

payload! {
    /// A batch of streamed `text` and `reasoning`. The response repeats it.
    Delta { request: RequestId; }
}

payload! {
    /// How a request ended. `text` and `reasoning`; `data` for what else the source keeps.
    #[derive(Default)]
    Response {
        request: RequestId;
        stop: Stop,
        error: Option<String>,
        usage: Option<Usage>,
        /// The source wrote a placeholder, so the true usage may be higher.
        at_least: bool,
        /// In US dollars.
        cost: Option<f64>,
        /// The model's context size in tokens.
        window: Option<u64>,
        /// The native messages that the model added.
        items: Vec<ItemId>,
        /// Another attempt follows after this wait.
        retry_ms: Option<u64>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished, with or without calls.
    #[default]
    End,
    Length,
    /// The server never began an answer, so there is nothing to pay.
    Rejected,
    Cancelled,
    /// The stream broke, or the model refused or failed part-way.
    #[serde(other)]
    Broken,
}

payload! {
    /// A model asks for a tool. `arguments`, or `text` if they are not JSON.
    #[derive(Default)]
    Call {
        tool: Name;
        /// `server.tool`.
        qualified: Option<Name>,
        /// The provider's id, which may be repeated or absent.
        id: Option<Box<str>>,
        /// Of the arguments.
        hash: Hash,
        /// The tool is an agent.
        delegation: bool,
        /// The operator ran that call again by hand. No model sees this one's result.
        again: Option<CallId>,
    }
}

payload! {
    /// An action waits for a decision. `arguments` of the call, if there is one. `text`: the recorded result that a
    /// repeat offers, the held result, the question, or which limit was reached. `data`: for a repeat, the earlier
    /// call's arguments if they were others.
    Held {
        hold: HoldId,
        stage: Stage,
        agent: Name,
        cause: Cause;
        tool: Option<Name>,
        /// The rule, breakpoint or limit that holds it.
        rule: Option<String>,
        /// The tool's description.
        about: Option<String>,
        /// Continuing or stepping releases it.
        soft: bool,
        /// For a delegation or a request: the agent that would work, its model and its price.
        callee: Option<Name>,
        model: Option<Name>,
        price: Option<Price>,
        /// Of a held result, or of the recorded result that a repeat offers.
        status: Option<Status>,
        /// The value of the limit.
        limit: Option<f64>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Call,
    Result,
    Request,
    Limit,
    Question,
}

/// Why an action is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It would repeat a side effect.
    Repeat,
    /// An `--ask` rule, or a `--deny` rule that might match.
    Rule,
    Breakpoint,
    Pause,
    /// The tool has `approval = "ask"`.
    Tool,
    /// The tool is not read-only.
    Default,
    /// An attached program would really run a call from a recording.
    Replay,
    Limit,
    #[serde(other)]
    Question,
}

payload! {
    /// A hold ends, or a rule or fork decides without one. `arguments` of an edit; `text` for a reason or an answer.
    Decided {
        stage: Stage,
        verdict: Verdict,
        by: Decider;
        hold: Option<HoldId>,
        rule: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Edited,
    Denied,
    Answered,
    Raised,
    /// Whoever waited has gone: the branch was cancelled, or an attached client hung up.
    #[serde(other)]
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Operator,
    Rule,
    Fork,
    /// There was nobody to ask.
    #[serde(other)]
    Nobody,
}

payload! {
    /// A call has passed the gate and starts. `arguments`, if they are not the ones that the model wrote.
    #[derive(Default)]
    Exec {
        ;
        /// Names the side effect across recordings. Absent for a read-only tool.
        effect: Option<Name>,
        /// Of the tool's definition, so that a replay notices when it changes.
        definition: Hash,
        /// Of a script that `definition` leaves out with the credential that begins it.
        script: Hash,
        edited: bool,
    }
}

payload! {
    /// A call's one result. `text`: exactly what the calling model receives.
    Outcome {
        status: Status;
        /// Of the text.
        hash: Hash,
        /// The call only launched a child, whose answer comes later.
        background: bool,
    }
}

payload! {
    /// A run ends. `text`: its answer, or why there is none.
    End { status: Status; }
}

payload! {
    /// Anything else worth a row. `text`. One with `error` set counts as an error of its run.
    #[derive(Default)]
    Note { ; error: bool, warning: bool }
}

payload! {
    /// The state of the gate, whenever it changes.
    #[derive(Default)]
    Controls {
        ;
        paused: bool,
        breakpoints: Vec<Breakpoint>,
        /// The operator's "always allow" rules.
        allowed: Vec<String>,
    }
}

payload! {
    Breakpoint { id: u32, filter: String; off: bool, hits: u32 }
}

payload! {
    /// A command changed nothing.
    Rejected { reason: String; }
}

payload! {
    /// The last event. `text`: why the session stopped early, if it did.
    Finished { status: Status; }
}
