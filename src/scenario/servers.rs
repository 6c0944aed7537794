//! MCP servers, from `[servers]` and from an mcpServers JSON file.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, anyhow};
use indexmap::IndexMap;
use serde::Deserialize;

use super::{
    Agent, Scenario, Server, ServerTool,
    file::{self, Seconds},
    providers::check_url,
    source::{self, Place},
    tools::CALL_TIMEOUT,
};
use crate::event::{Json, Name};

impl Scenario {
    /// Splits an entry of an agent's `tools` into a server and a pattern. A server's name may contain dots.
    pub fn server_of<'e>(&self, entry: &'e str) -> Option<(&Name, &'e str)> {
        let split = |(at, _)| Some((self.servers.get_key_value(&entry[..at])?.0, &entry[at + 1..]));
        entry.rmatch_indices('.').find_map(split).filter(|_| !self.tools.contains_key(entry))
    }

    /// The servers that some agent holds. No other is ever started.
    pub fn used_servers(&self) -> IndexMap<&Name, &Server> {
        let names = self.agents.values().flat_map(|agent| self.servers_of(agent));
        names.map(|name| (name, &self.servers[name])).collect()
    }

    /// Says so if `agent` holds two servers that must be kept apart.
    pub fn mixed_servers(&self, agent: &Agent) -> Option<String> {
        self.apart.iter().find_map(|group| {
            let mut held = self.servers_of(agent).filter(|server| group.contains(server));
            let first = held.next()?;
            let second = held.find(|server| *server != first)?;
            Some(format!("the agent `{}` holds both `{first}` and `{second}`, which must be kept apart", agent.name))
        })
    }

    fn servers_of(&self, agent: &Agent) -> impl Iterator<Item = &Name> {
        agent.tools.iter().filter_map(|entry| Some(self.server_of(entry)?.0))
    }
}

pub(super) fn resolve(
    mut written: IndexMap<Name, file::Server>,
    config: Option<&Path>,
    folder: &Path,
    top: &Place,
) -> Result<IndexMap<Name, Server>> {
    let mut servers = IndexMap::new();
    if let Some(config) = config {
        let listed =
            read_config(folder, config).map_err(|error| top.at("mcp_config").error(format!("{error:#}"), ""))?;
        for (name, listed) in listed {
            let merged = listed.under(written.shift_remove(&name).unwrap_or_default());
            servers.insert(name, merged.into());
        }
    }
    for (name, written) in written {
        check(&written, &top.at("servers").at(&name))?;
        servers.insert(name, written.into());
    }
    Ok(servers)
}

fn check(server: &file::Server, place: &Place) -> Result<()> {
    if let Some(transport) = server.transport.as_deref().filter(|transport| !is_supported(transport)) {
        let help = "use `stdio`, or `http` for streamable HTTP";
        return Err(place.at("type").error(format!("the transport `{transport}` is not supported"), help));
    }
    let (keys, kind) = match (&server.command, &server.url) {
        (Some(_), None) => (vec![("headers", server.headers.is_some())], "command"),
        (None, Some(url)) => {
            check_url(url, &place.at("url"))?;
            (vec![("args", server.args.is_some()), ("env", server.env.is_some()), ("cwd", server.cwd.is_some())], "url")
        }
        _ => return Err(place.error("a server needs either `command` or `url`", "give exactly one of them")),
    };
    match keys.into_iter().find(|(_, given)| *given) {
        Some((key, _)) => Err(place.at(key).error(format!("`{key}` does not go with `{kind}`"), "remove it")),
        None => Ok(()),
    }
}

fn is_supported(transport: &str) -> bool {
    ["stdio", "http", "streamable-http", "streamableHttp", "streamable_http"].contains(&transport)
}

/// Other programs own this file, so keys that only they know are ignored.
#[derive(Deserialize)]
struct Config {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: IndexMap<Name, Listed>,
}

#[derive(Deserialize)]
struct Listed {
    command: Option<String>,
    args: Option<Vec<Json>>,
    env: Option<BTreeMap<String, Json>>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(default)]
    disabled: bool,
}

fn read_config(folder: &Path, path: &Path) -> Result<IndexMap<Name, Listed>> {
    let text = source::read(&folder.join(path))?;
    let invalid = |error: serde_json::Error| anyhow!("{}: {}", path.display(), source::explain(&error.to_string()).0);
    let Config { mut servers } = serde_json::from_str(&text).map_err(invalid)?;
    servers.retain(|_, server| !server.disabled);
    // Its relative paths start from its own folder.
    if let Some(home) = path.parent().filter(|home| !home.as_os_str().is_empty()) {
        for server in servers.values_mut().filter(|server| server.command.is_some()) {
            let cwd = server.cwd.get_or_insert_default();
            if !cwd.starts_with("${") {
                *cwd = home.join(&cwd).to_string_lossy().into();
            }
        }
    }
    Ok(servers)
}

impl Listed {
    /// This server with the keys of a `[servers]` entry of the same name laid over it.
    fn under(self, over: file::Server) -> file::Server {
        let env = self.env.into_iter().flatten().map(|(name, value)| (name, value.to_text()));
        file::Server {
            command: over.command.clone().or(self.command.filter(|_| over.url.is_none())),
            url: over.url.or(self.url.filter(|_| over.command.is_none())),
            args: over.args.or(self.args.map(|args| args.iter().map(Json::to_text).collect())),
            env: Some(env.chain(over.env.into_iter().flatten()).collect()),
            cwd: over.cwd.or(self.cwd),
            headers: Some(self.headers.into_iter().chain(over.headers).flatten().collect()),
            ..over
        }
    }
}

impl From<file::Server> for Server {
    fn from(server: file::Server) -> Self {
        let tool = |(name, file::ServerTool { read_only, approval })| (name, ServerTool { read_only, approval });
        Self {
            command: server.command,
            args: server.args.unwrap_or_default(),
            env: server.env.unwrap_or_default(),
            cwd: server.cwd,
            url: server.url,
            headers: server.headers.unwrap_or_default(),
            read_only: server.read_only,
            approval: server.approval,
            timeout: Seconds::or(server.timeout, CALL_TIMEOUT),
            start_timeout: Seconds::or(server.start_timeout, 60.0),
            tools: server.tools.into_iter().map(tool).collect(),
        }
    }
}
