//! Which call started a run, judged from the text: a child's prompt repeats the call's arguments, and the call's result
//! repeats the child's answer.

use std::{cmp::Reverse, collections::VecDeque};

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use crate::event::{CallId, Json, Link, Name, RunId};

/// A shorter match may be chance, unless it is most of the prompt.
const CONVINCING: usize = 24;
const SHORTEST: usize = 3;
/// How many answered calls and unlinked runs are kept for a late match.
const RECENT: usize = 32;
/// Some calls never get a result, as when a tool only gives the answer a shape. So this many runs for each tool,
/// the newest, are searched for a parent.
const MOST_WAITING: usize = 256;

/// Orders the events here.
pub type Tick = u64;

#[derive(Default)]
pub struct Links {
    now: Tick,
    /// Calls without a result, oldest first.
    open: IndexMap<CallId, Call>,
    /// Those that are no longer searched, and how many were left in `open` when the last were set aside.
    dormant: FxHashSet<CallId>,
    kept: usize,
    /// Calls that were answered without having started anything. One may have launched a child in the background.
    launched: VecDeque<Call>,
    unsure: IndexMap<RunId, Child>,
    /// Whether each tool that has returned has ever started a run.
    delegates: FxHashMap<Name, bool>,
}

struct Call {
    id: CallId,
    run: RunId,
    tool: Name,
    opened: Tick,
    /// The strings in its arguments, and the answers of its children, which a pipeline passes on.
    texts: Vec<String>,
    sure_children: u32,
    guessed_children: u32,
}

struct Child {
    prompt: String,
    started: Tick,
    call: Option<CallId>,
    evidence: usize,
    /// Without case and punctuation, once it has ended.
    answer: Option<String>,
}

/// What is known of a new run.
pub struct Newcomer<'a> {
    pub prompt: &'a str,
    pub instructions: &'a str,
    /// A header names its parent.
    pub parent: Option<RunId>,
    /// The same agent has been a root before, so timing alone does not make it a child.
    pub was_root: bool,
}

/// The likeliest call.
#[derive(Clone, Copy)]
pub struct Match {
    pub link: Link,
    /// How many bytes of the call's texts are in the prompt.
    pub evidence: usize,
}

impl Links {
    pub fn tick(&mut self) -> Tick {
        self.now += 1;
        self.now
    }

    pub fn open(&mut self, run: RunId, id: CallId, tool: Name, arguments: &Json) {
        let mut texts = Vec::new();
        strings(&arguments.read().unwrap_or_default(), &mut texts);
        let call = Call { id, run, tool, opened: self.tick(), texts, sure_children: 0, guessed_children: 0 };
        self.open.insert(id, call);
        if self.open.len() > 2 * self.kept.max(MOST_WAITING) {
            self.set_aside();
        }
    }

    fn set_aside(&mut self) {
        let mut waiting = FxHashMap::<&Name, FxHashSet<RunId>>::default();
        for call in self.open.values().rev().filter(|call| call.sure_children == 0) {
            let runs = waiting.entry(&call.tool).or_default();
            if runs.len() < MOST_WAITING {
                runs.insert(call.run);
            } else if !runs.contains(&call.run) {
                self.dormant.insert(call.id);
            }
        }
        self.open.retain(|call, _| !self.dormant.contains(call));
        self.unsure.retain(|_, child| child.call.is_none_or(|call| self.open.contains_key(&call)));
        self.kept = self.open.len();
    }

    pub fn is_open(&self, call: CallId) -> bool {
        self.open.contains_key(&call) || self.dormant.contains(&call)
    }

    pub fn open_calls(&self) -> impl Iterator<Item = CallId> {
        self.open.keys().copied()
    }

    /// Whether no new run could be a child.
    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.launched.is_empty()
    }

    pub fn find(&self, run: &Newcomer) -> Option<Match> {
        let is_possible = |call: &&Call| run.parent.is_none_or(|parent| parent == call.run);
        let weigh = |call: &Call| call.evidence(run.prompt).max(call.evidence(run.instructions) / 4);
        let by_text = best(self.open.values().filter(is_possible), run.prompt, weigh);
        let is_strong = |found: &Match| is_convincing(found.evidence, run.prompt);
        let late = || best(self.launched.iter().filter(is_possible), run.prompt, weigh).filter(is_strong);
        let by_time = || {
            let free = self.open.values().filter(is_possible).filter(|call| self.is_vacant(call));
            let newest = free.clone().next_back()?;
            let call = free.clone().find(|call| call.run == newest.run)?;
            let is_only = run.parent.is_some() && free.count() == 1;
            Some(Match { link: call.link(!is_only), evidence: 0 })
        };
        let late = || late().map(|found| Match { link: Link { guess: true, ..found.link }, ..found });
        match by_text.filter(is_strong) {
            None if run.was_root => by_text,
            strong => strong.or_else(late).or(by_text).or_else(by_time),
        }
    }

    /// Whether a call may have started a run that shows no sign of it.
    fn is_vacant(&self, call: &Call) -> bool {
        call.children() == 0 && self.delegates.get(&call.tool) != Some(&false)
    }

    /// Notes how a run was linked.
    pub fn start(&mut self, run: RunId, prompt: String, found: Option<Match>) {
        let call = found.and_then(|found| found.link.call);
        let is_sure = found.is_some_and(|found| !found.link.guess);
        self.launched.retain(|launched| Some(launched.id) != call);
        if let Some(call) = call.and_then(|call| self.open.get_mut(&call)) {
            *(if is_sure { &mut call.sure_children } else { &mut call.guessed_children }) += 1;
        }
        if !is_sure {
            let (started, evidence) = (self.tick(), found.map_or(0, |found| found.evidence));
            let call = call.filter(|call| self.open.contains_key(call));
            self.unsure.insert(run, Child { prompt, started, call, evidence, answer: None });
        }
        let unlinked = || self.unsure.iter().filter(|(_, child)| child.call.is_none()).map(|(run, _)| *run);
        if let Some(oldest) = unlinked().next().filter(|_| unlinked().count() > RECENT) {
            self.unsure.shift_remove(&oldest);
        }
    }

    pub fn end(&mut self, run: RunId, call: Option<CallId>, answer: &str) {
        if let Some(call) = call.and_then(|call| self.open.get_mut(&call)).filter(|_| answer.len() >= CONVINCING / 2) {
            call.texts.push(answer.trim().to_owned());
        }
        if let Some(child) = self.unsure.get_mut(&run).filter(|_| !self.open.is_empty()) {
            child.answer = Some(words(answer));
        }
    }

    /// A client may run a call before the rest of the response has come. Links the runs that began since `since`.
    pub fn adopt(&mut self, parent: RunId, since: Tick, fits: impl Fn(RunId) -> bool) -> Vec<(RunId, Option<Link>)> {
        let early = self.unsure.iter().filter(|(run, it)| it.started > since && fits(**run));
        let early: Vec<_> = early.map(|(run, _)| *run).collect();
        let adopt = |run: RunId| {
            let child = &self.unsure[&run];
            let calls = self.open.values().filter(|call| call.run == parent && run != parent);
            let found = best(calls, &child.prompt, |call| call.evidence(&child.prompt))?;
            (found.evidence > child.evidence).then(|| self.move_to(run, Some(found)))
        };
        early.into_iter().filter_map(adopt).collect()
    }

    /// Takes the results of one turn's calls, and returns the links that they correct or confirm.
    pub fn close(&mut self, results: &[(CallId, &str)]) -> Vec<(RunId, Option<Link>)> {
        let mut changes = Vec::new();
        for &(call, result) in results {
            self.dormant.remove(&call);
            changes.extend(self.quoted(call, result).map(|(run, found)| self.move_to(run, Some(found))));
        }
        let is_closing = |call: Option<CallId>| results.iter().any(|&(closing, _)| Some(closing) == call);
        let left: Vec<_> = self.unsure.iter().filter(|(_, it)| is_closing(it.call)).map(|(run, _)| *run).collect();
        for run in left {
            let child = &self.unsure[&run];
            let is_running = child.answer.is_none();
            let is_displaced = child.call.is_some_and(|call| self.open[&call].sure_children > 0);
            if is_running || is_displaced {
                let is_free = |call: &&Call| call.opened < child.started && call.sure_children == 0;
                let calls = self.open.values().filter(is_free).filter(|call| call.run != run);
                let calls = calls.filter(|call| !is_running || !is_closing(Some(call.id)));
                let vacant = calls.clone().rfind(|call| is_running && self.is_vacant(call));
                let vacant = vacant.map(|call| Match { link: call.link(true), evidence: 0 });
                let other = best(calls, &child.prompt, |call| call.evidence(&child.prompt)).or(vacant);
                let other = other.filter(|other| other.evidence >= child.evidence);
                // Without evidence or another call to go to, a run that outlives its call was only a bystander.
                if other.is_some() || (is_running && child.evidence == 0) {
                    let guess = other.map(|other| Match { link: Link { guess: true, ..other.link }, ..other });
                    changes.push(self.move_to(run, guess));
                }
            }
        }
        self.unsure.retain(|_, child| !is_closing(child.call));
        let closed = results.iter().filter_map(|(call, _)| self.open.shift_remove(call));
        let closed =
            closed.inspect(|call| *self.delegates.entry(call.tool.clone()).or_default() |= call.children() > 0);
        let may_launch = |call: &Call| call.children() == 0 && call.texts.iter().any(|text| text.len() >= CONVINCING);
        self.launched.extend(closed.filter(may_launch));
        self.launched.drain(..self.launched.len().saturating_sub(RECENT));
        changes
    }

    /// The unsure run whose answer is in this result.
    fn quoted(&self, call: CallId, result: &str) -> Option<(RunId, Match)> {
        let call = self.open.get(&call)?;
        let mut ended =
            self.unsure.iter().filter(|(run, child)| child.started > call.opened && **run != call.run).peekable();
        let result = ended.peek().map(|_| words(result))?;
        let quoted = ended.filter_map(|(&run, child)| {
            let answer = child.answer.as_ref().filter(|answer| answer.len() > SHORTEST && result.contains(*answer))?;
            let (evidence, is_own) = (call.evidence(&child.prompt), child.call == Some(call.id));
            let is_telling = is_own || evidence > 0 || answer.len() >= CONVINCING;
            (evidence >= child.evidence && is_telling).then_some((answer.len(), evidence, is_own, run))
        });
        // Of twins that gave one answer, the call keeps its own.
        let (_, evidence, is_own, run) = quoted.max()?;
        (is_own || call.sure_children == 0).then_some((run, Match { link: call.link(false), evidence }))
    }

    fn move_to(&mut self, run: RunId, found: Option<Match>) -> (RunId, Option<Link>) {
        let child = self.unsure.shift_remove(&run).expect("only unsure runs move");
        if let Some(old) = child.call.and_then(|call| self.open.get_mut(&call)) {
            old.guessed_children -= 1;
        }
        self.start(run, child.prompt, found);
        if let Some(moved) = self.unsure.get_mut(&run) {
            (moved.started, moved.answer) = (child.started, child.answer);
        }
        (run, found.map(|found| found.link))
    }
}

impl Call {
    fn link(&self, guess: bool) -> Link {
        Link { parent: self.run, call: Some(self.id), handoff: false, guess }
    }

    fn children(&self) -> u32 {
        self.sure_children + self.guessed_children
    }

    fn evidence(&self, prompt: &str) -> usize {
        // A child may be handed the arguments as JSON.
        let is_escaped_in = |text: &str| text.contains(['"', '\n', '\\']) && prompt.contains(Json::of(text).as_str());
        self.texts.iter().filter(|text| has_words(prompt, text) || is_escaped_in(text)).map(String::len).sum()
    }
}

/// The call with most evidence. Among equals it is the oldest that has fewest children, and a guess.
fn best<'a>(calls: impl Iterator<Item = &'a Call>, prompt: &str, weigh: impl Fn(&Call) -> usize) -> Option<Match> {
    let weighed: Vec<_> = calls.map(|call| (weigh(call), call)).filter(|(evidence, _)| *evidence > 0).collect();
    let &(evidence, call) = weighed.iter().min_by_key(|(evidence, call)| (Reverse(*evidence), call.children()))?;
    let has_rival =
        weighed.iter().any(|(weight, other)| *weight == evidence && other.id != call.id && other.sure_children == 0);
    Some(Match { link: call.link(has_rival || !is_convincing(evidence, prompt)), evidence })
}

fn is_convincing(evidence: usize, prompt: &str) -> bool {
    evidence >= CONVINCING || 2 * evidence >= prompt.len().max(1)
}

/// Whether `part` is in `text`, and not as a piece of longer words.
fn has_words(text: &str, part: &str) -> bool {
    let joins = |outside: Option<char>, inside: Option<char>| {
        [outside, inside].iter().flatten().filter(|c| c.is_ascii_alphanumeric()).count() == 2
    };
    memchr::memmem::find_iter(text.as_bytes(), part).any(|at| {
        !joins(text[..at].chars().next_back(), part.chars().next())
            && !joins(text[at + part.len()..].chars().next(), part.chars().next_back())
    })
}

fn strings(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Array(values) => values.iter().for_each(|value| strings(value, found)),
        Value::Object(values) => values.values().for_each(|value| strings(value, found)),
        Value::String(text) => found.extend(Some(text.trim().to_owned()).filter(|text| text.len() >= SHORTEST)),
        Value::Number(number) => found.extend(Some(number.to_string()).filter(|text| text.len() >= SHORTEST)),
        Value::Bool(_) | Value::Null => {}
    }
}

/// What survives a wrapper that changes case or puts an answer into JSON.
fn words(text: &str) -> String {
    let text = text.replace("\\n", " ").replace("\\t", " ").to_lowercase();
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).flat_map(|word| [word, " "]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUESTION: &str = "What is the weather in Kannur?";

    /// Run 1 has made a call with each of these texts, numbered from 1.
    fn calls(texts: &[&str]) -> Links {
        let mut links = Links::default();
        (1..)
            .zip(texts)
            .for_each(|(call, text)| links.open(1, call, "tool".into(), &Json::of(&serde_json::json!({"task": text}))));
        links
    }

    /// Returns the call, and whether it is a guess.
    fn start(links: &mut Links, run: RunId, prompt: &str) -> Option<(CallId, bool)> {
        let found = links.find(&Newcomer { prompt, instructions: "", parent: None, was_root: false });
        links.start(run, prompt.into(), found);
        found.map(|found| (found.link.call.unwrap(), found.link.guess))
    }

    fn close(links: &mut Links, results: &[(CallId, &str)]) -> Vec<(RunId, Option<(CallId, bool)>)> {
        let changes = links.close(results).into_iter();
        changes.map(|(run, link)| (run, link.map(|link| (link.call.unwrap(), link.guess)))).collect()
    }

    #[test]
    fn the_longest_whole_match_wins() {
        let mut links = calls(&["Kannur", "Town1", "Town12", QUESTION]);
        assert_eq!(start(&mut links, 2, &format!("Your task:\n{QUESTION}\nBe brief.")), Some((4, false)));
        assert_eq!(start(&mut links, 3, "Write a brief on Town12, with weather."), Some((3, true)));
        links.end(3, Some(3), "Sunny.");
        assert_eq!(close(&mut links, &[(3, r#"{"brief": "SUNNY"}"#)]), [(3, Some((3, false)))]);
    }

    #[test]
    fn twins_are_guesses_until_their_answers_tell_them_apart() {
        let mut links = calls(&[QUESTION, QUESTION]);
        assert_eq!([2, 3].map(|run| start(&mut links, run, QUESTION)), [Some((1, true)), Some((2, true))]);
        links.end(2, Some(1), "It rains.");
        links.end(3, Some(2), "It is sunny.");
        let changes = close(&mut links, &[(1, "It is sunny."), (2, "It rains.")]);
        assert_eq!(changes, [(3, Some((1, false))), (2, Some((2, false)))]);
    }

    #[test]
    fn a_pipeline_passes_an_answer_on() {
        let mut links = calls(&["Kochi", QUESTION]);
        start(&mut links, 2, QUESTION);
        links.end(2, Some(2), "Sunny, and warmer than Kochi.");
        assert_eq!(start(&mut links, 3, "Shorten: Sunny, and warmer than Kochi."), Some((2, false)));
    }

    #[test]
    fn a_bystander_loses_its_guessed_link() {
        let mut links = calls(&["Blue Bay"]);
        assert_eq!(start(&mut links, 2, "Give this chat a title."), Some((1, true)));
        assert_eq!(close(&mut links, &[(1, "Booked.")]), [(2, None)]);
        links.open(1, 2, "tool".into(), &Json::of("Palm Court"));
        assert_eq!(start(&mut links, 3, "Give this chat a title."), None, "the tool is known to start nothing");
    }

    #[test]
    fn a_child_may_start_before_its_call_is_complete_or_after_it_has_returned() {
        let mut links = Links::default();
        let since = links.tick();
        assert_eq!(start(&mut links, 2, QUESTION), None);
        links.open(1, 1, "tool".into(), &Json::of(QUESTION));
        assert_eq!(links.adopt(1, since, |_| true)[0].1.unwrap().call, Some(1));

        let mut links = calls(&[QUESTION]);
        close(&mut links, &[(1, "Launched.")]);
        assert_eq!(start(&mut links, 2, QUESTION), Some((1, true)));
    }
}
