//! A scripted model, which speaks Chat Completions so that the rest of bough cannot tell.

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::{OnDelta, SCRIPT};
use crate::{
    event::{Json, Protocol, Stop, Usage},
    scenario::{Agent, Script, Settings},
    wire::{self, Reply, Request, ToolCall, ToolSpec},
};

const PROTOCOL: Protocol = Protocol::Chat;
const BYTES_PER_TOKEN: u64 = 4;

/// The script's hash is a setting, so that a replay notices when the script changes.
pub fn request(agent: &Agent, tools: &[ToolSpec]) -> Result<Request> {
    let mut request = Request::new(PROTOCOL, SCRIPT, &Settings::default(), None, &agent.instructions, tools)?;
    request.set(SCRIPT, Some(&Json::of(&agent.script).hash().to_string()));
    Ok(request)
}

pub async fn play(script: &Script, request: &Request, has_new_task: bool, on_delta: &mut OnDelta<'_>) -> Reply {
    let messages = request.system.iter().chain(&request.messages);
    let conversation: Vec<_> = messages.map(|message| wire::describe(PROTOCOL, message)).collect();
    let reply = script.reply(&conversation, has_new_task);
    let thoughts = reply.reasoning.split_inclusive(' ').map(|word| ("", word));
    let words: Vec<_> = thoughts.chain(reply.text.split_inclusive(' ').map(|word| (word, ""))).collect();
    let start = Instant::now();
    for n in 0..=words.len() {
        if !reply.delay.is_zero() {
            sleep_until(start + reply.delay.mul_f64((n + 1) as f64 / (words.len() + 1) as f64)).await;
        }
        words.get(n).inspect(|(text, reasoning)| on_delta(text, reasoning));
    }
    if let Some(error) = reply.error {
        return Reply::failed(Stop::Rejected, error);
    }
    let call = |(n, (name, arguments)): (usize, (String, Json))| ToolCall {
        id: Some(format!("call_{}_{}", request.messages.len(), n + 1)),
        name,
        arguments: arguments.to_string(),
    };
    let calls: Vec<_> = reply.calls.into_iter().enumerate().map(call).collect();
    let items = wire::with_reasoning(wire::assistant(PROTOCOL, &reply.text, &calls), &reply.reasoning);
    let usage = Usage {
        input: tokens(request.system.iter().chain(&request.tools).chain(&request.messages)),
        output: tokens(&items),
        reasoning: reply.reasoning.len() as u64 / BYTES_PER_TOKEN,
        ..Usage::default()
    };
    Reply { items, usage: Some(usage), ..Reply::default() }
}

fn tokens<'a>(items: impl IntoIterator<Item = &'a Json>) -> u64 {
    items.into_iter().map(|item| item.as_str().len() as u64).sum::<u64>().div_ceil(BYTES_PER_TOKEN)
}
