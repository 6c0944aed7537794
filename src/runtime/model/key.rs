//! A provider's key, from a variable or a command.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use reqwest::header::{HeaderName, HeaderValue};
use tokio::sync::Mutex;

use crate::{
    event::Protocol,
    process,
    scenario::{Provider, expand},
    text::Secrets,
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Key {
    pub header: HeaderName,
    scheme: &'static str,
    command: Vec<String>,
    folder: PathBuf,
    secrets: Secrets,
    /// Locked while the command runs, so that parallel requests share one run of it.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    value: Option<HeaderValue>,
    /// The key replaces one that was refused, and no request has got through with it yet.
    on_trial: bool,
}

impl Key {
    pub fn new(provider: &Provider, folder: &Path, secrets: &Secrets) -> Result<Self> {
        let (header, scheme) = match (provider.key_header.as_deref(), provider.protocol) {
            (Some(header), _) => (header, ""),
            (None, Protocol::Chat | Protocol::Responses) => ("authorization", "Bearer "),
            (None, Protocol::Anthropic) => ("x-api-key", ""),
            (None, Protocol::Gemini) => ("x-goog-api-key", ""),
        };
        let mut key = Self {
            header: header.parse().with_context(|| format!("bad key header `{header}`"))?,
            scheme,
            command: provider.key_command.iter().map(|word| expand(word)).collect::<Result<_>>()?,
            folder: folder.to_owned(),
            secrets: secrets.clone(),
            state: Mutex::default(),
        };
        let read = |name| Some((name, std::env::var(name).ok().filter(|value| !value.trim().is_empty())?));
        if let Some((name, value)) = provider.key_env.iter().find_map(read) {
            key.state.get_mut().value = Some(key.header_value(&value).with_context(|| format!("bad {name}"))?);
        } else if key.command.is_empty() && !provider.key_env.is_empty() {
            bail!("it needs a key in {}", provider.key_env.join(" or "));
        }
        Ok(key)
    }

    /// The value for the header, if the provider takes a key.
    pub async fn current(&self) -> Result<Option<HeaderValue>> {
        let mut state = self.state.lock().await;
        if let (None, [program, arguments @ ..]) = (&state.value, &*self.command) {
            let key = self.run(program, arguments).await.and_then(|printed| self.header_value(&printed));
            state.value = Some(key.with_context(|| format!("the key command `{program}` gave no key"))?);
        }
        Ok(state.value.clone())
    }

    pub async fn accepted(&self) {
        self.state.lock().await.on_trial = false;
    }

    /// Notes that the server refused `used`, and returns whether another key is worth trying.
    pub async fn refused(&self, used: Option<HeaderValue>) -> bool {
        let mut state = self.state.lock().await;
        if state.value != used {
            return true;
        }
        let renews = !self.command.is_empty() && !std::mem::take(&mut state.on_trial);
        if renews {
            *state = State { value: None, on_trial: true };
        }
        renews
    }

    async fn run(&self, program: &str, arguments: &[String]) -> Result<String> {
        let mut command = process::command(program, arguments, &self.folder);
        // Sign-in tools are set up through variables, and this command is the operator's own.
        command.envs(std::env::vars_os());
        let output = process::output(command, b"", COMMAND_TIMEOUT).await?;
        ensure!(output.status.success(), "{}: {}", output.status, output.stderr.trim());
        Ok(output.stdout)
    }

    fn header_value(&self, key: &str) -> Result<HeaderValue> {
        let key = key.trim();
        self.secrets.add(key);
        ensure!(!key.is_empty(), "it is empty");
        let value = HeaderValue::try_from(format!("{}{key}", self.scheme));
        let mut value = value.ok().context("a key must be one line of text")?;
        value.set_sensitive(true);
        Ok(value)
    }
}
