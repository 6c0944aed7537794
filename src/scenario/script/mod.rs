//! A scripted model: a list of steps, of which the first that matches the conversation is the reply.

mod scene;

use std::{borrow::Cow, time::Duration};

use anyhow::Result;
use scene::{Returned, Scene};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{
    file, fill,
    outcome::Outcome,
    pattern::{Captures, Pattern},
    seconds,
    source::Place,
};
use crate::{
    event::Json,
    text::one_line,
    wire::{Part, Role},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptedReply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<(String, Json)>,
    /// How long the whole reply takes.
    pub delay: Duration,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Step {
    when: When,
    think: String,
    say: String,
    calls: Vec<(String, Value)>,
    delay: f64,
    error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct When {
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<String>,
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    follow_up: Option<bool>,
    patterns: Vec<(Subject, Pattern)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Subject {
    Result,
    Task,
    Message,
    Instructions,
    Seen,
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// The next reply. If the last message is a new task, the results before it were meant for someone else.
    pub fn reply(&self, conversation: &[(Role, Vec<Part>)], has_new_task: bool) -> ScriptedReply {
        let scene = Scene::new(conversation, has_new_task);
        self.steps.iter().find_map(|step| step.play(&scene)).unwrap_or_else(|| match scene.results() {
            // Passing the results on is truthful whatever they were, so a script need not cover every outcome.
            Some(text) => ScriptedReply { text, ..ScriptedReply::default() },
            None => {
                let error = format!("no step of the script matches the message `{}`", one_line(scene.message(), 80));
                ScriptedReply { error: Some(error), ..ScriptedReply::default() }
            }
        })
    }

    pub(super) fn resolve(steps: Vec<file::Step>, place: &Place) -> Result<Self> {
        let steps = steps.into_iter().enumerate().map(|(n, step)| Step::resolve(step, &place.at(n)));
        Ok(Self { steps: steps.collect::<Result<_>>()? })
    }
}

impl Step {
    fn resolve(step: file::Step, place: &Place) -> Result<Self> {
        let when = step.when.unwrap_or_default();
        if when.after.is_none() && (when.outcome.is_some() || when.result.is_some()) {
            let help = r#"add after = "the tool's name", or after = "*""#;
            return Err(place.at("when").error("`outcome` and `result` need `after`", help));
        }
        let patterns = [
            (Subject::Result, when.result),
            (Subject::Task, when.task),
            (Subject::Message, when.message),
            (Subject::Instructions, when.instructions),
            (Subject::Seen, when.seen),
        ];
        let patterns = patterns.into_iter().filter_map(|(subject, pattern)| Some((subject, pattern?))).collect();
        let call = |call: file::Call| (call.tool, Value::Object(call.arguments.unwrap_or_default().0));
        Ok(Self {
            when: When {
                after: when.after,
                outcome: when.outcome.unwrap_or_default(),
                follow_up: when.follow_up,
                patterns,
            },
            think: step.think,
            say: step.say,
            calls: step.calls.into_iter().map(call).collect(),
            delay: step.delay.map_or(0.0, |delay| delay.0),
            error: step.error,
        })
    }

    fn play(&self, scene: &Scene) -> Option<ScriptedReply> {
        let (returned, captures) = self.when.matches(scene)?;
        let captured = |name: &str| captures.iter().find(|(group, _)| *group == name).map(|(_, text)| Cow::from(*text));
        let fill = |template: &str| fill(template, |name| captured(name).or_else(|| scene.value(name, returned)));
        let call = |(tool, arguments): &(String, Value)| (tool.clone(), Json::of(&fill_strings(arguments, &fill)));
        Some(ScriptedReply {
            text: fill(&self.say),
            reasoning: fill(&self.think),
            calls: self.calls.iter().map(call).collect(),
            delay: seconds(self.delay),
            error: self.error.as_deref().map(fill),
        })
    }
}

fn fill_strings(value: &Value, fill: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(template) => fill(template).into(),
        Value::Array(items) => items.iter().map(|item| fill_strings(item, fill)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (key, fill_strings(value, fill))).collect(),
        plain => plain.clone(),
    }
}

impl When {
    /// The result that `after` matched, and what the patterns captured.
    fn matches<'a>(&'a self, scene: &'a Scene) -> Option<(Option<&'a Returned<'a>>, Captures<'a>)> {
        if self.follow_up.is_some_and(|wanted| wanted != scene.is_follow_up) {
            return None;
        }
        let Some(after) = &self.after else {
            return scene.unanswered().is_empty().then(|| Some((None, self.capture(scene, "")?)))?;
        };
        let tool = WildMatch::new(after);
        let fits = |returned: &&Returned| tool.matches(returned.tool) && self.outcome.covers(returned.outcome);
        let capture = |returned: &'a Returned| Some((Some(returned), self.capture(scene, returned.text)?));
        scene.unanswered().iter().filter(fits).find_map(capture)
    }

    fn capture<'a>(&'a self, scene: &'a Scene, result: &'a str) -> Option<Captures<'a>> {
        let mut captures = Vec::new();
        for (subject, pattern) in &self.patterns {
            captures.extend(match subject {
                Subject::Result => pattern.captures(result),
                Subject::Task => pattern.captures(scene.task()),
                Subject::Message => pattern.captures(scene.message()),
                Subject::Instructions => pattern.captures(scene.instructions),
                Subject::Seen => scene.seen.iter().rev().find_map(|text| pattern.captures(text)),
            }?);
        }
        Some(captures)
    }
}
