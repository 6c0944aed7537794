//! One provider's server.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use reqwest::{
    Method, Response, StatusCode, Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tokio::time::timeout;

use super::{Attempt, OnDelta, key::Key, retry};
use crate::{
    event::{Protocol, Stop},
    http::{self, Client, MAX_BODY},
    scenario::{Provider, credentials_in, expand},
    text::Secrets,
    wire::{Fault, Fold, News, Reply, Request, Route},
};

/// The later version refuses `temperature` and `top_p`, and compatible servers know only this one.
const ANTHROPIC_VERSION: &str = "2023-06-01";
/// How long a finished stream may take to close, which lets the connection be used again.
const LINGER: Duration = Duration::from_millis(200);
const MAX_ERROR_BODY: usize = 64 << 10;

pub struct Endpoint {
    base: Url,
    headers: HeaderMap,
    key: Key,
    retries: u32,
    silence: Duration,
    client: Client,
}

/// Why an attempt failed, and what had arrived.
struct Failure {
    reply: Reply,
    fault: Fault,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { reply: Reply { stop: Stop::Rejected, ..Reply::default() }, fault }
    }
}

impl Endpoint {
    pub fn new(provider: &Provider, folder: &Path, secrets: &Secrets) -> Result<Self> {
        let base = http::base_url(&expand(&provider.base_url)?).context("bad base URL")?;
        http::keep_secret(&base, secrets);
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(header::USER_AGENT, HeaderValue::from_static(concat!("bough/", env!("CARGO_PKG_VERSION"))));
        if provider.protocol == Protocol::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(ANTHROPIC_VERSION));
        }
        for (name, value) in &provider.headers {
            let value = expand(value)?;
            secrets.add(&value);
            credentials_in(name, &value).into_iter().for_each(|credential| secrets.add(credential));
            let context = || format!("bad header `{name}`");
            headers
                .insert(HeaderName::try_from(name).with_context(context)?, value.trim().parse().with_context(context)?);
        }
        Ok(Self {
            base,
            headers,
            key: Key::new(provider, folder, secrets)?,
            retries: provider.retries,
            silence: Duration::try_from_secs_f64(provider.timeout).context("bad timeout")?,
            client: Client::default(),
        })
    }

    pub async fn ask(&self, request: &Request, attempt: u32, on_delta: &mut OnDelta<'_>) -> Attempt {
        let mut retries = self.retries;
        let Failure { reply, mut fault } = match self.send(request, &mut retries).await {
            Ok(response) => match self.read(request.protocol, response, on_delta).await {
                Ok(reply) => return reply.into(),
                Err(failure) => *failure,
            },
            Err(fault) => fault.into(),
        };
        let retry = (attempt < retries).then(|| retry::wait(&mut fault, attempt)).flatten();
        Attempt { reply: Reply { error: Some(fault.message), ..reply }, retry }
    }

    /// Returns a response with a good status. A new key is worth one attempt more than `retries`.
    async fn send(&self, request: &Request, retries: &mut u32) -> Result<Response, Fault> {
        let key = self.key.current().await.map_err(|error| Fault::lasting(&format!("{error:#}")))?;
        let mut headers = self.headers.clone();
        headers.extend(key.clone().map(|key| (self.key.header.clone(), key)));
        let sending = self.client.send(Method::POST, self.url(request), headers, Some(request.body().into()));
        let response = timeout(self.silence, sending).await.map_err(|_| self.silent())?;
        let response = response.map_err(|cause| self.fault("cannot reach", &cause))?;
        if response.status().is_success() {
            self.key.accepted().await;
            return Ok(response);
        }
        let is_unauthorized = response.status() == StatusCode::UNAUTHORIZED;
        let fault = self.refusal(response).await;
        if is_unauthorized && self.key.refused(key).await {
            *retries = retries.saturating_add(1);
            return Err(Fault { lasting: false, delay: Some(Duration::ZERO), ..fault });
        }
        Err(fault)
    }

    async fn read(
        &self,
        protocol: Protocol,
        mut response: Response,
        on_delta: &mut OnDelta<'_>,
    ) -> Result<Reply, Box<Failure>> {
        let mut show = |_: &[u8], news: &News| {
            if !news.text.is_empty() || !news.reasoning.is_empty() {
                on_delta(&news.text, &news.reasoning);
            }
        };
        let (mut fold, mut size) = (Fold::new(protocol), 0);
        let broken = loop {
            match timeout(if fold.is_closed() { LINGER } else { self.silence }, response.chunk()).await {
                Ok(Ok(Some(bytes))) if size + bytes.len() > MAX_BODY => {
                    break Some(Fault::lasting(&format!("the response is larger than {} MB", MAX_BODY >> 20)));
                }
                Ok(Ok(Some(bytes))) => {
                    size += bytes.len();
                    fold.push(&bytes, &mut show);
                }
                Ok(Ok(None)) => break None,
                Ok(Err(error)) => break Some(self.fault("lost the connection to", &http::cause(error))),
                Err(_) => break Some(self.silent()),
            }
        };
        let folded = fold.finish(&mut show);
        match folded.fault {
            None => Ok(folded.reply),
            Some(fault) => {
                let fault = broken.filter(|_| folded.was_cut || folded.unread.is_some()).unwrap_or(fault);
                Err(Box::new(Failure { reply: folded.reply, fault }))
            }
        }
    }

    async fn refusal(&self, mut response: Response) -> Fault {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY
            && let Ok(Ok(Some(bytes))) = timeout(self.silence, response.chunk()).await
        {
            body.extend_from_slice(&bytes);
        }
        let (status, headers) = (response.status(), response.headers());
        let mut fault = Fault::read(&String::from_utf8_lossy(&body));
        if status.is_redirection() {
            let target = headers.get(header::LOCATION).and_then(|to| response.url().join(to.to_str().ok()?).ok());
            let target = target.as_ref().map_or("another address".into(), http::shown);
            fault.message = format!("it redirects to {target}, and keys go only to the base URL");
        }
        let separator = if fault.message.is_empty() { "" } else { ": " };
        Fault {
            message: format!("HTTP {} from {}{separator}{}", status.as_u16(), http::shown(&self.base), fault.message),
            lasting: !retry::may_pass(status, headers, &fault),
            delay: retry::asked_for(headers).or(fault.delay),
        }
    }

    fn url(&self, request: &Request) -> Url {
        let is_gemini = request.protocol == Protocol::Gemini;
        let model = is_gemini.then(|| request.setting("model")).flatten().unwrap_or_default();
        let (mut url, path) = (self.base.clone(), self.base.path().trim_end_matches('/'));
        url.set_path(&(path.to_owned() + &Route::suffix(request.protocol, path, &model)));
        if is_gemini {
            url.query_pairs_mut().append_pair("alt", "sse");
        }
        url
    }

    fn silent(&self) -> Fault {
        self.fault("timed out waiting for", &format!("it sent nothing for {} s", self.silence.as_secs_f64()))
    }

    fn fault(&self, what: &str, cause: &str) -> Fault {
        Fault::passing(&format!("{what} {}: {cause}", http::shown(&self.base)))
    }
}
