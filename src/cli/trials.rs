//! `bough fork --times N`: the same fork several times, so that a fix can be told from luck.

use std::{
    fmt::Write as _,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use indexmap::IndexMap;

use super::{
    RunFlags,
    headless::{Printed, Style},
    say,
};
use crate::{
    session::{Exit, Options, Plan, code},
    text::{dollars, duration, one_line, visible},
    tui,
};

const ANSWER_WIDTH: usize = 70;

struct Trial {
    exit: Exit,
    status: &'static str,
    cost: String,
    time: String,
    answer: Option<String>,
    /// For each `--expect` and `--forbid`, whether it held.
    held: Vec<bool>,
}

pub fn run(mut plan: Plan, times: u32, flags: &RunFlags, screen: tui::Options) -> Result<u8> {
    let (front, options) = (flags.front(screen)?, Options { is_attended: false, stays: false, ..flags.options() });
    let path = |n| options.record.as_deref().map(|path| numbered(path, n));
    if let Some(taken) = (1..=times).filter_map(path).find(|path| path.exists()) {
        bail!("{} already exists, and a recording never replaces a file", taken.display());
    }
    let mut trials = Vec::new();
    for n in (1..=times).take_while(|_| !front.quit.is_cancelled()) {
        let feed = front.sessions.start(plan.clone(), Options { record: path(n), ..options.clone() })?;
        let printed = front.print(feed, Style { quiet: true, ..flags.style() });
        let exit = front.exits().remove(0);
        exit.problems.iter().for_each(|problem| say(&format!("trial {n}: {problem}")));
        if exit.code == code::BAD_INPUT {
            return Ok(exit.code);
        }
        // Each recording takes over the side effects of those before it, so the latest is enough.
        plan.siblings = exit.recording.clone().map_or(plan.siblings, |path| vec![path]);
        trials.push(Trial::new(exit, &printed, &options));
    }
    let table = table(&trials, &options)?;
    if flags.style().json {
        io::stderr().write_all(table.as_bytes())
    } else {
        io::stdout().write_all(table.as_bytes())
    }?;
    Ok(trials.iter().map(|trial| trial.exit.code).max().unwrap_or(code::INTERRUPTED))
}

/// `fork.jsonl` becomes `fork-1.jsonl`.
fn numbered(path: &Path, n: u32) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{n}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

impl Trial {
    fn new(exit: Exit, printed: &Printed, options: &Options) -> Self {
        let (tree, totals) = (&printed.tree, printed.tree.totals());
        let (first, last) = tree.period();
        Self {
            held: options.assertions().map(|assertion| assertion.problem(tree, &*printed.bodies).is_none()).collect(),
            status: tree.status().name(),
            cost: totals.cost().map_or("?".into(), |cost| dollars(cost - totals.saved())),
            time: duration(last - first),
            answer: printed.answer(),
            exit,
        }
    }
}

fn table(trials: &[Trial], options: &Options) -> Result<String> {
    let mut out =
        format!("{:>5}  {:6}  {:10}  {:>8}  {:>7}  recording\n", "trial", "result", "status", "spent", "time");
    let mut answers = IndexMap::<_, usize>::new();
    for (Trial { exit, status, cost, time, answer, .. }, n) in trials.iter().zip(1..) {
        let (result, path) =
            (if exit.code == code::DONE { "pass" } else { "FAIL" }, exit.recording.clone().unwrap_or_default());
        writeln!(out, "{n:>5}  {result:6}  {status:10}  {cost:>8}  {time:>7}  {}", visible(&path.to_string_lossy()))?;
        *answers.entry(answer.as_deref().unwrap_or("(no answer)")).or_default() += 1;
    }
    writeln!(out, "\nAnswers")?;
    for (answer, count) in answers.sorted_by(|_, a, _, b| b.cmp(a)) {
        writeln!(out, "{count:>5}  {}", one_line(answer, ANSWER_WIDTH))?;
    }
    let rate = |passed: usize| format!("{passed} of {} ({}%)", trials.len(), passed * 100 / trials.len().max(1));
    writeln!(out)?;
    for (at, assertion) in options.assertions().enumerate() {
        writeln!(
            out,
            "{} held in {}",
            visible(&assertion.to_string()),
            rate(trials.iter().filter(|trial| trial.held[at]).count())
        )?;
    }
    writeln!(out, "Passed {}", rate(trials.iter().filter(|trial| trial.exit.code == code::DONE).count()))?;
    Ok(out)
}
