//! A conversation as a script sees it.

use std::borrow::Cow;

use crate::{
    event::Json,
    scenario::outcome::Outcome,
    wire::{Part, Role, ToolCall, ToolResult},
};

const DENIED: &str = "Denied by the operator.";
const EDITED: (&str, &str) = ("The operator changed the arguments to ", " before this call ran.\n\n");
const THREAD: &str = "\n\nThread ID: ";

#[derive(Default)]
pub struct Scene<'a> {
    pub instructions: &'a str,
    /// Every message, reply and result.
    pub seen: Vec<&'a str>,
    messages: Vec<&'a str>,
    returned: Vec<Returned<'a>>,
    /// How many results the model has replied to.
    answered: usize,
    /// A message has come after a final answer, and not just in the middle of the work.
    pub is_follow_up: bool,
}

/// A call's result, taken apart.
pub struct Returned<'a> {
    pub tool: &'a str,
    pub outcome: Outcome,
    /// Without the note of an edit and the thread id.
    pub text: &'a str,
    /// The ones that it ran with.
    arguments: &'a str,
    thread: Option<&'a str>,
}

impl<'a> Scene<'a> {
    pub fn new(conversation: &'a [(Role, Vec<Part>)], has_new_task: bool) -> Self {
        let (mut scene, mut open) = (Self::default(), Vec::<&ToolCall>::new());
        let mut has_concluded = false;
        for (role, parts) in conversation {
            if *role == Role::Assistant {
                scene.answered = scene.returned.len();
                has_concluded = !parts.iter().any(|part| matches!(part, Part::Call(call) if call.name != "finish"));
            } else if *role == Role::User && has_concluded {
                (scene.is_follow_up, scene.answered) = (true, scene.returned.len());
            }
            for part in parts {
                match (role, part) {
                    (Role::System, Part::Text(text)) => scene.instructions = text,
                    (_, Part::Text(text)) => {
                        scene.seen.push(text);
                        scene.messages.extend((*role == Role::User).then_some(text.as_str()));
                    }
                    (_, Part::Call(call)) => open.push(call),
                    (_, Part::Result(result)) => {
                        let call = open.iter().position(|call| call.id == result.id).map(|at| open.remove(at));
                        scene.add(Returned::new(call, result));
                    }
                    _ => {}
                }
            }
        }
        if has_new_task {
            scene.answered = scene.returned.len();
        }
        scene
    }

    fn add(&mut self, returned: Returned<'a>) {
        self.seen.push(returned.text);
        // An agent that was handed the conversation answers the message, not the hand-off.
        if returned.tool != "transfer_to_agent" || !Outcome::Ok.covers(returned.outcome) {
            self.returned.push(returned);
        }
    }

    pub fn task(&self) -> &'a str {
        self.messages.first().unwrap_or(&"")
    }

    pub fn message(&self) -> &'a str {
        self.messages.last().unwrap_or(&"")
    }

    /// The results that came in since the model's last reply.
    pub fn unanswered(&self) -> &[Returned<'a>] {
        &self.returned[self.answered..]
    }

    pub fn results(&self) -> Option<String> {
        let texts: Vec<_> = self.unanswered().iter().map(|returned| returned.text).collect();
        (!texts.is_empty()).then(|| texts.join("\n\n"))
    }

    /// What `{name}` stands for. `matched` is the result that the step follows.
    pub fn value(&self, name: &str, matched: Option<&Returned<'a>>) -> Option<Cow<'a, str>> {
        let mut latest = self.returned.iter().rev();
        match name {
            "task" => Some(self.task().into()),
            "message" => Some(self.message().into()),
            "result" => Some(matched?.text.into()),
            "results" => Some(self.results()?.into()),
            "reason" => Some(matched?.reason().into()),
            "thread_id" => Some(matched.into_iter().chain(latest).find_map(|returned| returned.thread)?.into()),
            _ => match matched.and_then(|matched| member(matched.arguments, name).or(member(matched.text, name))) {
                Some(value) => Some(value.into()),
                None => Some(latest.find(|returned| returned.tool == name)?.text.into()),
            },
        }
    }
}

fn member(object: &str, name: &str) -> Option<String> {
    let members = Json::parse(object).ok()?.members()?;
    members.into_iter().find(|(key, _)| key == name).map(|(_, value)| value.to_text())
}

impl<'a> Returned<'a> {
    fn new(call: Option<&'a ToolCall>, result: &'a ToolResult) -> Self {
        let edit = result.text.strip_prefix(EDITED.0).and_then(|rest| rest.split_once(EDITED.1));
        let (arguments, text) = edit.unwrap_or((call.map_or("", |call| &call.arguments), &result.text));
        let thread = text.rsplit_once(THREAD).filter(|(_, id)| !id.contains(char::is_whitespace));
        let outcome = match edit {
            _ if text.starts_with(DENIED) => Outcome::Denied,
            _ if text.starts_with("Error:") => Outcome::Failed,
            Some(_) => Outcome::Edited,
            None => Outcome::Ok,
        };
        Self {
            tool: call.map_or(&result.name, |call| &call.name),
            outcome,
            text: thread.map_or(text, |(text, _)| text),
            arguments,
            thread: thread.map(|(_, id)| id),
        }
    }

    /// The operator's reason for a denial, or the cause of a failure.
    fn reason(&self) -> &'a str {
        let rest = self.text.strip_prefix(DENIED).or(self.text.strip_prefix("Error:")).unwrap_or_default();
        rest.trim().trim_start_matches("Reason:").trim_start()
    }
}
