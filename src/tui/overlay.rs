//! What the operator is being asked: a form with its purpose, or a menu with its choices.

use super::{doc::Reading, form::Form};
use crate::{
    event::{CallId, Command, HoldId, RequestId, RunId},
    feed::{Edit, Fork},
};

pub enum Overlay {
    Form(Box<Form>, Purpose),
    Menu(Box<Menu>),
}

/// What a form's text is for. A decision names its hold, never whatever is selected by then.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Command,
    Search,
    Filter,
    Goto,
    Open,
    Diff,
    Save,
    Break,
    Always,
    Input,
    Message(Option<RunId>),
    Arguments(HoldId),
    Result(HoldId),
    Raise(HoldId),
    Deny(HoldId),
    Answer(HoldId),
    Again(CallId),
    Fork(Change),
}

/// What a fork changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Arguments(CallId),
    Result(CallId),
    Instructions(RequestId),
    Model(RequestId),
    Scenario,
}

/// A question with a letter for each answer. Enter is never one of them.
pub struct Menu {
    pub title: &'static str,
    pub text: String,
    pub choices: Vec<(char, String, Choice)>,
    pub reading: Reading<()>,
}

#[derive(Clone)]
pub enum Choice {
    Quit,
    Send(Command),
    EditRule(String),
    Change(Change),
    Fork(Edit),
    /// The operator has seen what it would contact.
    Confirmed(Fork),
}

impl Menu {
    pub fn new(title: &'static str, text: String) -> Self {
        Self { title, text, choices: Vec::new(), reading: Reading::default() }
    }

    pub fn with(mut self, key: char, label: impl Into<String>, choice: Choice) -> Self {
        self.choices.push((key, label.into(), choice));
        self
    }
}
