//! The manual's examples work, and its links lead somewhere.

use std::{fs, path::Path};

use bough::{
    event::{Command, Event, Kind, Status},
    filter::Filter,
};
use regex::Regex;

use crate::sandbox::{Sandbox, shipped};

fn page(name: &str) -> String {
    fs::read_to_string(shipped(&format!("docs/{name}.md"))).unwrap()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    let found: Vec<_> = Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect();
    assert!(!found.is_empty(), "nothing matches {pattern}");
    found
}

fn block_lines(name: &str, language: &str) -> Vec<String> {
    let blocks = captures(&format!("(?s)```{language}\n(.*?)```"), &page(name));
    blocks.iter().flat_map(|block| block.lines()).map(str::to_owned).collect()
}

/// Runs a page's commands in order, up to any pipe. One that needs a collector has its own test.
fn run_commands(sandbox: &Sandbox, name: &str) {
    sandbox.write("scenarios/demo.toml", fs::read(shipped("scenarios/demo.toml")).unwrap());
    for line in block_lines(name, "sh").iter().filter(|line| !line.contains("--endpoint")) {
        let words = shlex::split(line).unwrap();
        sandbox
            .run(&words.iter().skip(1).map(String::as_str).take_while(|word| *word != "|").collect::<Vec<_>>())
            .exits(0);
    }
}

#[test]
fn the_commands_for_scripts_recordings_and_reports_run() {
    let sandbox = Sandbox::new();
    ["scripting", "recording", "reports"].into_iter().for_each(|name| run_commands(&sandbox, name));
}

#[test]
fn the_commands_for_replay_and_fork_run() {
    run_commands(&Sandbox::new(), "replay");
}

#[test]
fn filters_commands_and_events_parse() {
    block_lines("filters", "filter").iter().for_each(|filter| _ = filter.parse::<Filter>().unwrap());
    captures(r#"`(\{"op".*?\})`"#, &page("scripting")).iter().for_each(|line| _ = Command::parse(line).unwrap());
    assert_eq!(serde_json::from_str::<Event>(&block_lines("scripting", "json")[0]).unwrap().kind.name(), "held");
}

#[test]
fn every_event_and_status_is_described() {
    let format = page("recording");
    for name in Kind::NAMES.iter().copied().chain(Status::ALL.map(Status::name)) {
        assert!(format.contains(&format!("`{name}`")), "{name}");
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let pages =
        fs::read_dir(shipped("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([shipped("README.md").into()]);
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| heading.to_lowercase().replace([',', '`', '\''], "").replace(' ', "-");
    for page in pages {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(Path::new(&found[1])) };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let headings = captures("(?m)^#+ (.*)", &fs::read_to_string(target).unwrap());
                assert!(headings.iter().any(|it| anchor(it) == wanted.as_str()), "{}: {}", page.display(), &found[0]);
            }
        }
    }
}
