//! Model names, and the providers that their prefixes stand for.

use anyhow::{Result, anyhow, bail};
use indexmap::IndexMap;

use super::{
    Provider, SCRIPT, Scenario,
    file::{self, Seconds},
    source::{Place, choices},
    tools::check_command,
};
use crate::event::{Name, Protocol};

impl Scenario {
    /// The provider of `provider/model`, and the model's name there.
    pub fn provider_of<'m>(&self, model: &'m str) -> Result<(&Provider, &'m str)> {
        self.split_model(model).map_err(|(cause, help)| anyhow!("{cause}; {help}"))
    }

    /// Replaces every agent's model.
    pub fn set_model(&mut self, model: &str) -> Result<()> {
        if model != SCRIPT {
            self.provider_of(model)?;
        } else if let Some((name, _)) = self.agents.iter().find(|(_, agent)| agent.script.is_empty()) {
            bail!("the model cannot be `script`, because the agent `{name}` has no script");
        }
        let model = Name::from(model);
        self.agents.values_mut().for_each(|agent| agent.model = model.clone());
        Ok(())
    }

    pub(super) fn check_model(&self, model: &str, place: &Place) -> Result<()> {
        match self.split_model(model) {
            Err((cause, help)) if model != SCRIPT => Err(place.error(cause, help)),
            _ => Ok(()),
        }
    }

    /// The error is a cause and a suggestion.
    fn split_model<'m>(&self, model: &'m str) -> Result<(&Provider, &'m str), (String, String)> {
        let Some((prefix, name)) = model.split_once('/').filter(|(_, name)| !name.is_empty()) else {
            let help = "write it like `openai/gpt-4o-mini` or `ollama/qwen3`, or use `script`";
            return Err((format!("the model `{model}` is not of the form provider/model"), help.into()));
        };
        let unknown = || {
            let help = choices(prefix, self.providers.keys().map(|name| &**name));
            (format!("there is no provider `{prefix}`"), format!("{help} (or define [providers.{prefix}])"))
        };
        Ok((self.providers.get(prefix).ok_or_else(unknown)?, name))
    }
}

impl Provider {
    fn new(protocol: Protocol, base_url: &str, key_env: &[&str]) -> Self {
        Self {
            protocol,
            base_url: base_url.into(),
            headers: Default::default(),
            key_env: key_env.iter().map(|name| name.to_string()).collect(),
            key_command: Vec::new(),
            key_header: None,
            max_tokens_field: None,
            retries: 3,
            timeout: 300.0,
        }
    }
}

pub(super) fn presets() -> IndexMap<Name, Provider> {
    use Protocol::*;
    let openai =
        |protocol| Provider::new(protocol, "${OPENAI_BASE_URL:-https://api.openai.com/v1}", &["OPENAI_API_KEY"]);
    let anthropic = "${ANTHROPIC_BASE_URL:-https://api.anthropic.com}";
    let gemini = "${GOOGLE_GEMINI_BASE_URL:-https://generativelanguage.googleapis.com}";
    let openrouter = "${OPENROUTER_BASE_URL:-https://openrouter.ai/api/v1}";
    let presets = [
        // OpenAI's reasoning models refuse the older `max_tokens`.
        ("openai", Provider { max_tokens_field: Some("max_completion_tokens".into()), ..openai(Chat) }),
        ("openai-responses", openai(Responses)),
        ("anthropic", Provider::new(Anthropic, anthropic, &["ANTHROPIC_API_KEY"])),
        ("gemini", Provider::new(Gemini, gemini, &["GEMINI_API_KEY", "GOOGLE_API_KEY"])),
        ("ollama", Provider::new(Chat, "${OLLAMA_BASE_URL:-http://localhost:11434/v1}", &[])),
        ("openrouter", Provider::new(Chat, openrouter, &["OPENROUTER_API_KEY"])),
    ];
    presets.into_iter().map(|(name, provider)| (name.into(), provider)).collect()
}

pub(super) fn resolve(written: IndexMap<Name, file::Provider>, place: &Place) -> Result<IndexMap<Name, Provider>> {
    let mut providers = presets();
    for (name, written) in written {
        let place = place.at(&name);
        check(&name, &written, &place)?;
        let base = match providers.get(&name) {
            Some(preset) => preset.clone(),
            None if written.base_url.is_some() => Provider::new(Protocol::Chat, "", &[]),
            None => {
                let help = r#"add base_url = "http://localhost:8080/v1" or the like"#;
                return Err(place.error(format!("the provider `{name}` has no `base_url`"), help));
            }
        };
        let inherited_key = if written.key_command.is_some() { Vec::new() } else { base.key_env };
        let provider = Provider {
            protocol: written.protocol.unwrap_or(base.protocol),
            base_url: written.base_url.unwrap_or(base.base_url),
            headers: written.headers,
            key_env: written.key_env.map_or(inherited_key, |name| vec![name]),
            key_command: written.key_command.unwrap_or_default(),
            key_header: written.key_header,
            max_tokens_field: written.max_tokens_field.or(base.max_tokens_field),
            retries: written.retries.map_or(base.retries, u32::from),
            timeout: Seconds::or(written.timeout, base.timeout),
        };
        providers.insert(name, provider);
    }
    Ok(providers)
}

fn check(name: &str, provider: &file::Provider, place: &Place) -> Result<()> {
    if name.contains('/') {
        return Err(place.error("a provider's name cannot contain `/`", "it is the part of a model before the `/`"));
    }
    if let Some(url) = &provider.base_url {
        check_url(url, &place.at("base_url"))?;
    }
    if let Some(command) = &provider.key_command {
        check_command(command, &place.at("key_command"))?;
    }
    match &provider.key_env {
        Some(_) if provider.key_command.is_some() => {
            Err(place.at("key_env").error("the key comes from both `key_env` and `key_command`", "remove one"))
        }
        Some(name) if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
            Err(place.at("key_env").error("`key_env` takes the name of a variable", r#"write key_env = "MY_API_KEY""#))
        }
        _ => Ok(()),
    }
}

pub(super) fn check_url(url: &str, place: &Place) -> Result<()> {
    if ["http://", "https://", "${"].iter().any(|start| url.starts_with(start)) {
        return Ok(());
    }
    Err(place.error("this is not an HTTP address", "begin it with http:// or https://"))
}
