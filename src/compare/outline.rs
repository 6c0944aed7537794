//! What a run said and did, turn by turn, as hashes of its text.

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Aspect, Line, Side};
use crate::{
    event::{Body, Hash, Input, ItemId, Json, Kind, Mode, RunId, Status, Stop},
    tree::{Row, RunNode},
    wire::{self, Part},
};

pub struct Outline {
    /// The first holds what came before any request.
    pub turns: Vec<Turn>,
    pub task: Hash,
    pub hash: Hash,
}

#[derive(Default)]
pub struct Turn {
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub struct Step {
    aspect: Aspect,
    row: Row,
    tool: Hash,
    content: Hash,
    result: Option<(Row, Hash)>,
}

impl Turn {
    /// The same for any order of the steps.
    pub fn hash(&self, key: fn(&Step) -> Hash) -> Hash {
        Hash(self.steps.iter().fold(0, |sum, step| sum.wrapping_add(key(step).0)))
    }
}

impl Step {
    pub fn kind(&self) -> Hash {
        self.tool.then([self.aspect as u8])
    }

    pub fn asked(&self) -> Hash {
        self.kind().then(self.content.0.to_le_bytes())
    }

    pub fn whole(&self) -> Hash {
        self.result.iter().fold(self.asked(), |hash, (_, result)| hash.then(result.0.to_le_bytes()))
    }

    pub fn push_lines(steps: [Option<&Self>; 2], lines: &mut Vec<Line>) {
        let mut push = |aspect, [a, b]: [Option<(Row, Hash)>; 2]| {
            let differs = a.map(|(_, hash)| hash) != b.map(|(_, hash)| hash);
            lines.extend(a.or(b).map(|_| Line { aspect, rows: [a, b].map(|it| it.map(|(row, _)| row)), differs }));
        };
        let Some(either) = steps[0].or(steps[1]) else { return };
        push(either.aspect, steps.map(|step| step.map(|step| (step.row, step.content))));
        push(Aspect::Result, steps.map(|step| step?.result));
    }
}

/// The outline of every run of one side.
pub fn all(sides: [Side; 2], side: usize) -> Result<FxHashMap<RunId, Outline>> {
    // What only one of the files keeps cannot be said to differ.
    let keeps_requests = |side: &Side| side.tree.entries().iter().any(|entry| input(&entry.event.kind).is_some());
    let is_imported = |side: &Side| side.tree.mode() == Some(Mode::Import);
    let kept = Kept { requests: sides.iter().all(keeps_requests), providers: !sides.iter().any(is_imported) };
    let runs: Vec<_> = sides[side].tree.runs().collect();
    runs.into_par_iter().map(|run| Ok((run.id, sides[side].outline(run, kept)?))).collect()
}

#[derive(Clone, Copy)]
struct Kept {
    requests: bool,
    providers: bool,
}

fn input(kind: &Kind) -> Option<&Input> {
    if let Kind::Request(request) = kind { request.input.as_deref() } else { None }
}

fn item(input: &Input, aspect: Aspect) -> Option<ItemId> {
    match aspect {
        Aspect::Instructions => input.system,
        Aspect::Tools => input.tools,
        _ => Some(input.settings),
    }
}

impl Side<'_> {
    /// What the row has to say about that aspect, as it is compared. It needs `text::visible`.
    pub fn text(&self, aspect: Aspect, row: Row) -> Result<String> {
        let (tree, event) = (self.tree, self.tree.event(row));
        let body = || self.body(row);
        let marked = |status: Status, text| match status.coarse() {
            Status::Done => text,
            _ => format!("[{}] {text}", status.name()),
        };
        Ok(match (aspect, &event.kind) {
            (Aspect::Name, _) => event.run.and_then(|run| tree.run(run)).map_or("", RunNode::name).to_owned(),
            (Aspect::Model, Kind::Request(request)) => request.model.to_string(),
            (Aspect::Instructions | Aspect::Tools | Aspect::Settings, kind) => self.item_text(aspect, input(kind))?,
            (Aspect::History, kind) => self.history(input(kind))?,
            (Aspect::Tokens, Kind::Response(response)) => {
                response.usage.map(|usage| format!("{} in, {} out", usage.input, usage.output)).unwrap_or_default()
            }
            (Aspect::Call, _) => {
                let (body, tool) = (body()?, event.call.and_then(|call| tree.call(call)).map_or("", |it| &it.tool));
                format!("{tool} {}", body.arguments.as_ref().map_or(body.text, canonical))
            }
            (_, Kind::Response(response)) if response.stop != Stop::End => {
                marked(tree.status_of(row).unwrap_or(Status::Failed), body()?.text)
            }
            (_, Kind::Outcome(outcome)) => marked(outcome.status, body()?.text),
            (_, Kind::End(end)) => marked(end.status, body()?.text),
            _ => body()?.text,
        })
    }

    fn body(&self, row: Row) -> Result<Body> {
        self.bodies.read(self.tree.entry(row).body)
    }

    fn item_text(&self, aspect: Aspect, input: Option<&Input>) -> Result<String> {
        let Some((input, item)) = input.and_then(|input| Some((input, item(input, aspect)?))) else {
            return Ok(String::new());
        };
        if self.tree.item(item).is_none() {
            return Ok("[missing from the recording]".into());
        }
        let json = self.tree.read_item(item, self.bodies)?;
        if aspect != Aspect::Instructions {
            return Ok(canonical(&json));
        }
        let (protocol, settings) = (input.protocol, json.clone());
        Ok(wire::Request { protocol, settings, system: Some(json), tools: None, messages: Vec::new() }.instructions())
    }

    /// Empty for a conversation that goes on from an earlier request, where its messages were compared.
    fn history(&self, input: Option<&Input>) -> Result<String> {
        let Some(input) = input.filter(|input| input.base.is_none()) else { return Ok(String::new()) };
        let mut texts = Vec::new();
        for &item in input.messages.iter().rev().skip(1).rev().filter(|&&item| self.tree.item(item).is_some()) {
            let parts = wire::describe(input.protocol, &self.tree.read_item(item, self.bodies)?).1;
            texts.extend(parts.into_iter().filter(|part| matches!(part, Part::Text(_))).map(Part::into_text));
        }
        Ok(texts.join("\n"))
    }

    /// A trace has to end every span, where a recording of the same run just stops.
    fn is_open_end(&self, row: Row) -> bool {
        self.tree.status_of(row).is_some_and(|status| status.coarse() == Status::Unfinished)
            && self.body(row).is_ok_and(|body| body.text.is_empty())
    }

    fn step(&self, aspect: Aspect, row: Row) -> Result<Step> {
        Ok(Step { aspect, row, tool: Hash::default(), content: Hash::of(self.text(aspect, row)?), result: None })
    }

    fn outline(&self, run: &RunNode, kept: Kept) -> Result<Outline> {
        let start = run.life.start();
        let (name, task) = (self.step(Aspect::Name, start)?, self.step(Aspect::Task, start)?);
        let (mut turns, mut steps, mut previous) = (Vec::new(), vec![name, task], None);
        let (nothing, first_call) = (Hash::of(""), run.calls.first().and_then(|&call| self.tree.call(call)));
        let has_no_text = task.content == nothing
            && first_call.map(|call| self.body(call.life.start())).transpose()?.is_none_or(|it| it == Body::default());
        for &row in &run.rows {
            match &self.tree.event(row).kind {
                Kind::Request(request) if request.attempt == 0 => {
                    turns.push(Turn { steps });
                    steps = self.changes(previous, row, kept)?;
                    if previous.replace(row).is_none() && kept.requests {
                        steps.extend(Some(self.step(Aspect::History, row)?).filter(|it| it.content != nothing));
                    }
                }
                Kind::Response(response) if response.retry_ms.is_none() => {
                    let reply = self.step(Aspect::Reply, row)?;
                    let is_bare = has_no_text && reply.content == nothing;
                    steps.extend(is_bare.then(|| self.step(Aspect::Tokens, row)).transpose()?);
                    steps.extend((reply.content != nothing).then_some(reply));
                }
                Kind::Call(call) if call.again.is_none() => steps.extend(self.call(row)?),
                Kind::Message(_) => steps.push(self.step(Aspect::Message, row)?),
                Kind::End(_) if !self.is_open_end(row) => {
                    let answer = self.step(Aspect::Answer, row)?;
                    steps.pop_if(|last| last.aspect == Aspect::Reply && last.content == answer.content);
                    steps.push(answer);
                }
                _ => {}
            }
        }
        turns.push(Turn { steps });
        let hash = turns.iter().fold(Hash::default(), |hash, turn| hash.then(turn.hash(Step::whole).0.to_le_bytes()));
        Ok(Outline { turns, task: task.content, hash })
    }

    /// What a request sets up differently from the run's previous one.
    fn changes(&self, previous: Option<Row>, row: Row, kept: Kept) -> Result<Vec<Step>> {
        let value = |row: Row, aspect| match (&self.tree.event(row).kind, aspect) {
            (Kind::Request(request), Aspect::Model) => (Some(&request.model), None),
            (kind, _) => (None, input(kind).filter(|_| kept.requests).and_then(|input| item(input, aspect))),
        };
        let aspects = [Aspect::Model, Aspect::Instructions, Aspect::Tools, Aspect::Settings].into_iter();
        let is_new = |&aspect: &Aspect| value(row, aspect) != previous.map_or((None, None), |row| value(row, aspect));
        let step = |aspect| match &self.tree.event(row).kind {
            // Other tools' files name a model without its provider.
            Kind::Request(request) if aspect == Aspect::Model && !kept.providers => {
                let content = Hash::of(request.model.rsplit('/').next().unwrap_or_default());
                Ok(Step { content, ..self.step(aspect, row)? })
            }
            _ => self.step(aspect, row),
        };
        aspects.filter(is_new).map(step).collect()
    }

    fn call(&self, row: Row) -> Result<Option<Step>> {
        let Some(call) = self.tree.event(row).call.and_then(|call| self.tree.call(call)) else { return Ok(None) };
        let result =
            call.result.filter(|&row| !self.is_open_end(row)).map(|row| self.step(Aspect::Result, row)).transpose()?;
        let (tool, result) = (Hash::of(&*call.tool), result.map(|step| (step.row, step.content)));
        Ok(Some(Step { tool, result, ..self.step(Aspect::Call, self.tree.edit(call).unwrap_or(row))? }))
    }
}

/// One spelling for JSON that differs only in spacing, escapes and the order of keys. Numbers stay as written.
pub fn canonical(json: &Json) -> String {
    const DEEPEST: u32 = 16;
    fn spell(json: &Json, depth: u32) -> String {
        let inner = |json: &Json| spell(json, depth + 1);
        let spelt = match json.as_str().as_bytes().first() {
            _ if depth == DEEPEST => None,
            Some(b'{') => json.members().map(|mut members| {
                members.sort_by(|a, b| a.0.cmp(&b.0));
                let members = members.iter().map(|(key, value)| format!("{}: {}", Json::of(key), inner(value)));
                format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
            }),
            Some(b'[') => (json.read::<Vec<Json>>().ok())
                .map(|items| format!("[{}]", items.iter().map(inner).collect::<Vec<_>>().join(", "))),
            Some(b'"') if json.as_str().contains('\\') => {
                json.read::<String>().ok().map(|it| Json::of(&it).to_string())
            }
            _ => None,
        };
        spelt.unwrap_or_else(|| json.to_string())
    }
    spell(json, 0)
}
