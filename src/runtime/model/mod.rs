//! Asks models: the providers of a scenario, and its scripts.

mod endpoint;
mod key;
mod retry;
mod script;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::{
    event::{Price, Stop, Usage},
    price::{self, Rates},
    scenario::{Agent, SCRIPT, Scenario},
    text::Secrets,
    wire::{Reply, Request, ToolSpec},
};
use endpoint::Endpoint;

/// Takes each piece of text and of reasoning as it arrives.
pub type OnDelta<'a> = dyn FnMut(&str, &str) + Send + 'a;

pub struct Models {
    scenario: Arc<Scenario>,
    secrets: Secrets,
    /// By provider, from its first use.
    endpoints: Mutex<FxHashMap<String, Arc<Endpoint>>>,
}

pub struct Attempt {
    pub reply: Reply,
    /// How long to wait before asking again, if that is worth it.
    pub retry: Option<Duration>,
}

impl From<Reply> for Attempt {
    fn from(reply: Reply) -> Self {
        Self { reply, retry: None }
    }
}

impl Models {
    /// Reads no variable and opens nothing.
    pub fn new(scenario: Arc<Scenario>, secrets: Secrets) -> Self {
        Self { scenario, secrets, endpoints: Mutex::default() }
    }

    /// Whether a live run could ask this model. From here on its credentials are masked.
    pub fn check(&self, model: &str) -> Result<()> {
        if model == SCRIPT { Ok(()) } else { self.endpoint(model).map(drop) }
    }

    /// A cost limit could not hold for a model with no price.
    pub fn check_price(&self, model: &str) -> Result<()> {
        let is_unlimited = self.scenario.has_cost_limit() && self.price(model).is_none();
        ensure!(!is_unlimited, "there is a cost limit, but no known price for {model}; set one under [prices]");
        Ok(())
    }

    /// An agent's request, before its first message. Reads no variable.
    pub fn request(&self, agent: &Agent, tools: &[ToolSpec]) -> Result<Request> {
        if *agent.model == *SCRIPT {
            return script::request(agent, tools);
        }
        let (provider, model) = self.scenario.provider_of(&agent.model)?;
        let limit_key = provider.max_tokens_field.as_deref();
        Request::new(provider.protocol, model, &agent.settings, limit_key, &agent.instructions, tools)
            .with_context(|| format!("agent `{}` cannot use {}", agent.name, agent.model))
    }

    /// Makes one attempt, counted from 0. Dropping the future cancels it.
    pub async fn ask(
        &self,
        agent: &Agent,
        request: &Request,
        has_new_task: bool,
        attempt: u32,
        on_delta: &mut OnDelta<'_>,
    ) -> Attempt {
        if *agent.model == *SCRIPT {
            return script::play(&agent.script, request, has_new_task, on_delta).await.into();
        }
        let mut attempt = match self.endpoint(&agent.model) {
            Ok(endpoint) => endpoint.ask(request, attempt, on_delta).await,
            Err(error) => Reply::failed(Stop::Rejected, format!("{error:#}")).into(),
        };
        attempt.reply.mend(request.protocol);
        attempt.reply.error = attempt.reply.error.map(|error| self.secrets.mask(error));
        attempt
    }

    /// In US dollars.
    pub fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        self.rates(model)?.cost(usage)
    }

    pub fn price(&self, model: &str) -> Option<Price> {
        self.rates(model)?.price()
    }

    /// The context size in tokens.
    pub fn window(&self, model: &str) -> Option<u64> {
        let stated = self.scenario.prices.get(model).and_then(|price| price.context);
        stated.or_else(|| Self::listed(model)?.window())
    }

    fn rates(&self, model: &str) -> Option<Arc<Rates>> {
        let Some(own) = self.scenario.prices.get(model) else { return Self::listed(model) };
        Some(Rates::flat(Price { input: own.input, output: own.output }, own.cache_read, own.cache_write).into())
    }

    fn listed(model: &str) -> Option<Arc<Rates>> {
        if model == SCRIPT || model.starts_with("ollama/") {
            return Some(Rates::flat(Price { input: 0.0, output: 0.0 }, None, None).into());
        }
        price::lookup(model)
    }

    fn endpoint(&self, model: &str) -> Result<Arc<Endpoint>> {
        let name = model.split('/').next().unwrap_or(model);
        let mut endpoints = self.endpoints.lock();
        if let Some(endpoint) = endpoints.get(name) {
            return Ok(endpoint.clone());
        }
        let (provider, _) = self.scenario.provider_of(model)?;
        let endpoint = Endpoint::new(provider, &self.scenario.folder, &self.secrets)
            .map_err(|error| anyhow!(self.secrets.mask(format!("cannot use {model}: {error:#}"))))?;
        Ok(endpoints.entry(name.to_owned()).or_insert(Arc::new(endpoint)).clone())
    }
}
