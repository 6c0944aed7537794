//! What running a scenario would start, contact and read.

use std::collections::{BTreeMap, BTreeSet};

use super::{Action, Provider, Scenario, providers::presets, template::variables};

impl Scenario {
    /// One line for each command and host, then the folder and the variables. It reads no variable.
    ///
    /// The scenario may come from a stranger's recording, so nothing is shortened and no text can pass for another line.
    pub fn contacts(&self) -> Vec<String> {
        let mut list = List::default();
        for (name, server) in self.used_servers() {
            let mut line = format!("server {}:", quoted(name));
            if let Some(program) = &server.command {
                line += &list.command(&server.env, [program].into_iter().chain(&server.args));
                line.extend(server.cwd.iter().map(|cwd| format!(", in {}", list.word(cwd))));
            }
            line.extend(server.url.iter().map(|url| list.address(url, &server.headers)));
            list.lines.push(line);
        }
        for (name, tool) in &self.tools {
            if let Action::Command { command, env, .. } = &tool.action {
                let line = format!("tool {}:{}", quoted(name), list.command(env, command));
                list.lines.push(line);
            }
        }
        // A fork can switch to a provider that no agent uses yet, so every one that was tampered with is listed.
        let presets = presets();
        for (name, provider) in &self.providers {
            let used = self.agents.values().any(|agent| agent.model.split('/').next() == Some(name));
            if used || presets.get(name) != Some(provider) {
                list.provider(name, provider);
            }
        }
        if list.runs_commands {
            list.lines.push(format!("commands start in {}", quoted(&self.folder.to_string_lossy())));
        }
        if !list.variables.is_empty() {
            list.lines.push(format!("reads the variables {}", Vec::from_iter(list.variables).join(", ")));
        }
        list.lines
    }
}

#[derive(Default)]
struct List {
    lines: Vec<String>,
    variables: BTreeSet<String>,
    runs_commands: bool,
}

impl List {
    fn provider(&mut self, name: &str, provider: &Provider) {
        let mut line = format!("provider {}:{}", quoted(name), self.address(&provider.base_url, &provider.headers));
        let keys: Vec<_> = provider.key_env.iter().map(|name| quoted(name)).collect();
        if !keys.is_empty() {
            line += &format!(", sending {}", keys.join(" or "));
        }
        if !provider.key_command.is_empty() {
            line += &format!(", and for its key{}", self.command(&BTreeMap::new(), &provider.key_command));
        }
        self.variables.extend(keys);
        self.lines.push(line);
    }

    fn command<'a>(&mut self, env: &BTreeMap<String, String>, words: impl IntoIterator<Item = &'a String>) -> String {
        self.runs_commands = true;
        let env: String = env.iter().map(|(name, value)| format!(" {}={}", quoted(name), self.word(value))).collect();
        let words: String = words.into_iter().map(|word| format!(" {}", self.word(word))).collect();
        format!(" runs{env}{words}")
    }

    fn address(&mut self, url: &str, headers: &BTreeMap<String, String>) -> String {
        let header = |(name, value): (&String, &String)| format!(", with {}: {}", quoted(name), self.word(value));
        let headers: String = headers.iter().map(header).collect();
        format!(" contacts {}{headers}", self.word(url))
    }

    fn word(&mut self, text: &str) -> String {
        self.variables.extend(variables(text).map(String::from));
        quoted(text)
    }
}

fn quoted(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() && !"\"'\\,".contains(c));
    if plain { text.into() } else { format!("{text:?}") }
}
