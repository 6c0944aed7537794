//! Where each base URL variable pointed before bough took it over. A key goes nowhere that its owner did not name.

use std::{path::Path, str::FromStr, sync::Arc};

use anyhow::{Result, bail, ensure};
use reqwest::Url;

use super::{
    Program,
    env_file::{EnvFile, Variables},
};
use crate::{
    http::{self, Client},
    scenario::credentials_in,
    text::Secrets,
};

/// Each provider's name, its variables with the SDK's own first, and its usual address.
const PROVIDERS: [(&str, &[&str], Option<&str>); 5] = [
    ("openai", &["OPENAI_BASE_URL", "OPENAI_API_BASE"], Some("https://api.openai.com/v1")),
    ("anthropic", &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"], Some("https://api.anthropic.com")),
    ("gemini", &["GOOGLE_GEMINI_BASE_URL"], Some("https://generativelanguage.googleapis.com")),
    ("azure", &["AZURE_OPENAI_ENDPOINT"], None),
    ("vertex", &["GOOGLE_VERTEX_BASE_URL"], None),
];
/// After an upstream's path, this leads to the root of its host, which a redirect may need.
const ROOT: &str = "/~";
/// LangChain gives up on a stream after two minutes without text, which a held request would exceed.
const PATIENT: [&str; 2] = ["LANGCHAIN_OPENAI_STREAM_CHUNK_TIMEOUT_S", "LANGCHAIN_ANTHROPIC_STREAM_CHUNK_TIMEOUT_S"];

/// One `--upstream`: a URL, after a provider's name or a variable's if it is not for OpenAI.
#[derive(Clone, Debug)]
pub struct Choice {
    name: Option<String>,
    url: Url,
}

impl FromStr for Choice {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = text.split_once('=').filter(|(name, _)| !name.contains([':', '/']));
        let (name, url) = named.map_or((None, text), |(name, url)| (Some(name), url));
        let is_variable =
            |name: &str| !name.is_empty() && name.chars().all(|c| matches!(c, 'A'..='Z' | '0'..='9' | '_'));
        ensure!(
            name.is_none_or(|name| is_variable(name) || PROVIDERS.iter().any(|(known, ..)| *known == name)),
            "before `=` comes openai, anthropic, gemini, azure, vertex or the name of a variable"
        );
        Ok(Self { name: name.map(Into::into), url: http::base_url(url)? })
    }
}

pub struct Upstream {
    variable: String,
    /// Follows the prefix in the URL that the program gets.
    path: String,
    /// Or why nothing may be forwarded.
    pub base: Result<Url, String>,
    /// Nobody named it.
    pub is_default: bool,
    client: Arc<Client>,
}

pub struct Upstreams {
    all: Vec<Upstream>,
    /// The environment, and what `--env-file` adds to it.
    environment: Variables,
    from_file: Variables,
    /// What the program may load by itself.
    files: Vec<EnvFile>,
}

impl Upstreams {
    /// With `goes_live`, fails if the program's `.env` names a base URL that the operator has not chosen for or against.
    pub fn new(
        choices: &[Choice],
        env_file: Option<&Path>,
        program: Option<&Program>,
        goes_live: bool,
    ) -> Result<Self> {
        let own: Variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let from_file = env_file.map(|path| read_chosen(path, &own)).transpose()?.unwrap_or_default();
        let environment: Variables =
            own.into_iter().chain(from_file.clone()).filter(|(_, value)| !value.trim().is_empty()).collect();
        let files = EnvFile::near(program, &environment)?;
        let upstream = |variable: &str, path, base, is_default| {
            let client = Arc::new(Client::forwarding(from_file.clone()));
            Upstream { variable: variable.into(), path, base, is_default, client }
        };
        let mut all = Vec::new();
        for (provider, variables, usual) in PROVIDERS {
            let has_own = variables.iter().any(|variable| environment.contains_key(*variable));
            let chosen = chosen(choices, provider, has_own, usual.is_some());
            for &variable in variables {
                let chosen = choices
                    .iter()
                    .rfind(|it| it.name.as_deref() == Some(variable))
                    .map(|it| it.url.clone())
                    .or(chosen.clone());
                // Clients try these in different orders, so one that is unset must not lead to the usual address.
                // The file's key belongs to the file's host, under whichever name it has there.
                let names = [variable].into_iter().chain(variables.iter().copied());
                let in_file = names.clone().filter(|name| from_file.contains_key(*name));
                let set = in_file.chain(names).find_map(|name| environment.get(name));
                let named = set.map(|url| http::base_url(url).map_err(|error| format!("bad {variable}: {error}")));
                let is_picked = chosen.is_some() || variables.iter().any(|variable| from_file.contains_key(*variable));
                let is_default = chosen.is_none() && named.is_none();
                let base = chosen
                    .map(Ok)
                    .or(named)
                    .or(usual.map(|url| http::base_url(url).map_err(|error| error.to_string())));
                if goes_live && !is_picked {
                    files.iter().try_for_each(|file| check_file(file, (provider, variable), base.as_ref()))?;
                }
                // LangChain would take an OPENAI_API_BASE for Azure's.
                let confuses = variable == "OPENAI_API_BASE" && environment.contains_key("AZURE_OPENAI_ENDPOINT");
                let Some(base) = base.filter(|_| !confuses || environment.contains_key(variable)) else { continue };
                let is_ambiguous = is_default && choices.iter().any(|choice| choice.name.is_none());
                let advice = format!("--upstream names OpenAI's endpoint only; add --upstream {provider}=URL");
                let slot = if variable == variables[0] { provider.into() } else { variable.to_lowercase() };
                let path = if provider == "openai" { format!("/{slot}/v1") } else { format!("/{slot}") };
                all.push(upstream(variable, path, if is_ambiguous { Err(advice) } else { base }, is_default));
            }
        }
        for Choice { name, url } in choices {
            let is_new =
                |name: &&String| name.starts_with(char::is_uppercase) && all.iter().all(|it| it.variable != **name);
            if let Some(variable) = name.as_ref().filter(is_new) {
                all.push(upstream(variable, format!("/{}", variable.to_lowercase()), Ok(url.clone()), false));
            }
        }
        Ok(Self { all, environment, from_file, files })
    }

    /// A variable as the program would have it without bough, if it loads the usual files.
    fn variable(&self, name: &str) -> Option<&String> {
        let mut files = self.files.iter().filter(|file| file.is_usual());
        self.environment.get(name).or_else(|| files.find_map(|file| file.variables.get(name)))
    }

    /// The upstream for a path that has lost its prefix, and the rest of that path.
    pub(super) fn find<'p>(&self, path: &'p str) -> Option<(&Upstream, &'p str)> {
        let rest = |upstream: &Upstream| {
            path.strip_prefix(&upstream.path).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.all.iter().find_map(|upstream| Some((upstream, rest(upstream)?)))
    }

    /// The variables that send a program to the proxy at `url`.
    pub(super) fn variables(&self, url: &str) -> Vec<(String, String)> {
        let mut variables: Vec<_> =
            self.all.iter().map(|it| (it.variable.clone(), format!("{url}{}", it.path))).collect();
        for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
            let value = match self.variable(name).or(self.variable(other)) {
                Some(hosts) if hosts.trim() == "*" => hosts.clone(),
                Some(hosts) => format!("{hosts},127.0.0.1"),
                None => "127.0.0.1".into(),
            };
            variables.push((name.into(), value));
        }
        variables.extend(
            PATIENT
                .into_iter()
                .filter(|name| !self.environment.contains_key(*name))
                .map(|name| (name.into(), "0".into())),
        );
        variables
    }

    /// What `--env-file` sets, so that its keys go with its URLs.
    pub(super) fn settings(&self) -> impl Iterator<Item = (String, String)> {
        self.from_file.clone().into_iter()
    }

    /// The key variables that the program will not find. SDKs insist on a key, even where none is needed.
    pub(super) fn missing_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys: [&[&str]; 3] = [
            &["OPENAI_API_KEY"],
            &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        ];
        let is_set = |name: &&str| self.variable(name).is_some();
        keys.into_iter().filter(move |names| !names.iter().any(is_set)).map(|names| names[0])
    }

    /// `VARIABLE to URL`, for each that is not just another name for one before it.
    pub fn shown(&self) -> Vec<String> {
        let is_alias = |upstream: &Upstream| {
            let mut providers =
                PROVIDERS.iter().filter(|(_, variables, _)| variables[1..].contains(&&*upstream.variable));
            providers.any(|(_, variables, _)| {
                self.all.iter().any(|it| it.variable == variables[0] && it.base == upstream.base)
            })
        };
        let shown = |it: &Upstream| Some(format!("{} to {}", it.variable, http::shown(it.base.as_ref().ok()?)));
        self.all.iter().filter(|upstream| !is_alias(upstream)).filter_map(shown).collect()
    }

    /// The credentials in the upstreams' URLs and in the variables for keys.
    pub fn secrets(&self) -> Secrets {
        let secrets = Secrets::default();
        self.all.iter().flat_map(|upstream| &upstream.base).for_each(|url| http::keep_secret(url, &secrets));
        let variables = self.environment.iter().chain(self.files.iter().flat_map(|file| &file.variables));
        let keys = variables.filter(|(name, _)| name.ends_with("_API_KEY") || name.ends_with("_AUTH_TOKEN"));
        keys.flat_map(|(name, value)| credentials_in(name, value)).for_each(|key| secrets.add_key(key));
        secrets
    }
}

impl Upstream {
    /// The path at which the program reaches the root of the upstream's host.
    pub fn root(&self, prefix: &str) -> String {
        format!("/{prefix}{}{ROOT}", self.path)
    }

    /// The client, and the URL for what follows the base in a request.
    pub fn target(&self, rest: &str, query: Option<&str>) -> Result<(Arc<Client>, Url), String> {
        let base = self.base.as_ref()?;
        // @ai-sdk/anthropic has the version in its own default, and so leaves it out here.
        let version = if self.is_default && rest.starts_with("/messages") { "/v1" } else { "" };
        let mut url = base.clone();
        let from_root = rest.strip_prefix(ROOT).filter(|path| path.starts_with('/'));
        url.set_path(from_root.unwrap_or(&format!("{}{version}{rest}", base.path().trim_end_matches('/'))));
        let query =
            [base.query().filter(|_| from_root.is_none()), query].into_iter().flatten().collect::<Vec<_>>().join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
        Ok((self.client.clone(), url))
    }
}

/// A bare URL is OpenAI's. One on this machine also serves the providers that have no other, since no key leaves.
fn chosen(choices: &[Choice], provider: &str, has_own: bool, is_usual: bool) -> Option<Url> {
    let named = choices.iter().rfind(|choice| choice.name.as_deref() == Some(provider));
    let serves = |url: &Url| provider == "openai" || (is_usual && !has_own && http::is_loopback(url));
    let Choice { name, url } = named.or(choices.iter().rfind(|choice| choice.name.is_none() && serves(&choice.url)))?;
    let (mut url, path) = (url.clone(), url.path().trim_end_matches('/'));
    match (provider, name) {
        ("openai", _) if path.is_empty() => url.set_path("/v1"),
        ("openai", _) | (_, Some(_)) => {}
        (_, None) => url.set_path(path.trim_end_matches("/v1")),
    }
    Some(url)
}

/// bough's variable would win over the file's, and the file's key would go to the wrong host.
fn check_file(file: &EnvFile, (provider, variable): (&str, &str), base: Option<&Result<Url, String>>) -> Result<()> {
    let named = match file.variables.get(variable).filter(|value| !value.trim().is_empty()) {
        _ if file.unclear.contains(variable) => None,
        Some(named) => http::base_url(named).ok(),
        None => return Ok(()),
    };
    let shown = |url: Option<&Url>| url.map(http::shown);
    let (named, base) = (shown(named.as_ref()), shown(base.and_then(|base| base.as_ref().ok())));
    if named.is_some() && named == base {
        return Ok(());
    }
    let (path, named) = (file.path.display(), named.unwrap_or("another address".into()));
    let other = base.map(|base| format!(", or --upstream {provider}={base} to use that one")).unwrap_or_default();
    bail!(
        "{path} sets {variable} to {named}, and bough cannot tell whether the program reads it. Give --env-file {path} to use the file{other}"
    )
}

/// Reads `--env-file`. A base URL that came out wrong would send the file's key elsewhere.
fn read_chosen(path: &Path, environment: &Variables) -> Result<Variables> {
    let file = EnvFile::read(path, environment)?;
    let mut variables = PROVIDERS.iter().flat_map(|(_, variables, _)| *variables);
    if let Some(variable) = variables.find(|variable| file.unclear.contains(**variable)) {
        bail!("cannot work out {variable} in {}; write {variable}=URL, and set any variable in it", path.display());
    }
    Ok(file.variables)
}
