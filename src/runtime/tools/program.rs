//! A command of the scenario, with its variables expanded and its credentials known.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::stderr::last_words;
use crate::{
    event::{Json, Status},
    process::{self, Failure},
    scenario::{credentials_in, credentials_in_args, expand, variables},
    text::Secrets,
};

pub struct Program {
    /// As it is written, so that it shows no variable's value.
    pub name: String,
    words: Vec<String>,
    env: BTreeMap<String, String>,
    folder: PathBuf,
}

/// Expands the variables in the value of the setting `name`, and learns the credentials in it.
pub fn expand_value(name: &str, value: &str, secrets: &Secrets) -> Result<String> {
    let expanded = expand(value)?;
    let read = variables(value).filter_map(|variable| Some((variable, std::env::var(variable).ok()?)));
    for (name, value) in read.chain([(name, expanded.clone())]) {
        // Line by line, since stderr is passed on that way.
        credentials_in(name, &value).into_iter().flat_map(str::lines).for_each(|line| secrets.add(line));
    }
    Ok(expanded)
}

impl Program {
    pub fn new(words: &[String], env: &BTreeMap<String, String>, folder: &Path, secrets: &Secrets) -> Result<Self> {
        let name = words.first().context("the command is empty")?.clone();
        ensure!(folder.is_dir(), "there is no folder {}", folder.display());
        let words: Vec<_> = words.iter().map(|word| expand_value("", word, secrets)).collect::<Result<_>>()?;
        credentials_in_args(&words).into_iter().for_each(|credential| secrets.add(credential));
        let env = env.iter().map(|(name, value)| Ok((name.clone(), expand_value(name, value, secrets)?)));
        Ok(Self { name, words, env: env.collect::<Result<_>>()?, folder: folder.into() })
    }

    pub fn command(&self) -> Command {
        let mut command = process::command(&self.words[0], &self.words[1..], &self.folder);
        command.envs(&self.env);
        command
    }

    /// Runs it as a tool.
    pub async fn call(&self, arguments: &Json, timeout: Duration, secrets: &Secrets) -> (Status, String) {
        let name = &self.name;
        match process::output(self.command(), format!("{arguments}\n").as_bytes(), timeout).await {
            Ok(output) if output.status.success() => {
                let text = output.stdout.strip_suffix('\n').map(|text| text.strip_suffix('\r').unwrap_or(text));
                (Status::Done, text.unwrap_or(&output.stdout).into())
            }
            Ok(output) => {
                let said = [output.stdout, output.stderr].map(|text| last_words(text, secrets)).concat();
                // A signal may have struck before or after the side effect.
                let status = if output.status.code().is_some() { Status::Failed } else { Status::Unknown };
                (status, format!("`{name}` failed ({}){said}", output.status))
            }
            Err(failure @ Failure::Start(_)) => (Status::Failed, format!("`{name}` {failure}")),
            Err(failure) => {
                let status = if matches!(failure, Failure::TimedOut(_)) { Status::TimedOut } else { Status::Unknown };
                (status, format!("`{name}` {failure}. {}", super::UNCERTAIN))
            }
        }
    }
}
