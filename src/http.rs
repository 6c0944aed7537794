//! HTTP clients, for the runtime and the proxy alike.

use std::{
    error::Error,
    net::IpAddr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use reqwest::{
    Body, Method, Request, Response, Url,
    header::{HeaderMap, SERVER},
    redirect::Policy,
};

use crate::text::Secrets;

/// The largest request or response that bough takes in.
pub const MAX_BODY: usize = 64 << 20;

/// Parses a base URL. The error does not repeat it, since it may hold a key.
pub fn base_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("it must be a URL that starts with http:// or https://")?;
    ensure!(url.has_host(), "it names no host");
    Ok(url)
}

/// The URL without the parts that may hold a key.
pub fn shown(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path().trim_end_matches('/')
}

/// Has the parts of a URL that may hold a key masked from now on.
pub fn keep_secret(url: &Url, secrets: &Secrets) {
    secrets.add(url.password().unwrap_or(url.username()));
    url.query_pairs().filter(|(name, _)| name != "api-version").for_each(|(_, value)| secrets.add(&value));
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

/// A [`client`] for a model server, set up on first use.
#[derive(Default)]
pub struct Client {
    /// With and without a pool of connections.
    inner: [OnceLock<Result<reqwest::Client, String>>; 2],
    /// llama-server closes a connection after a stream without saying so, which would fail the next request.
    avoids_reuse: AtomicBool,
}

impl Client {
    /// The error is the cause, without the URL.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        headers: HeaderMap,
        body: Option<Body>,
    ) -> Result<Response, String> {
        let avoids_reuse = self.avoids_reuse.load(Ordering::Relaxed);
        let client = self.inner[usize::from(avoids_reuse)].get_or_init(|| build(&url, avoids_reuse).map_err(cause));
        let mut request = Request::new(method, url);
        (*request.headers_mut(), *request.body_mut()) = (headers, body);
        let response = client.as_ref()?.execute(request).await.map_err(cause)?;
        if response.headers().get(SERVER).is_some_and(|server| server == "llama.cpp") {
            self.avoids_reuse.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }
}

/// A client for one origin. It follows no redirect to another, where keys would go along.
pub fn client(url: &Url) -> Result<reqwest::Client> {
    build(url, false).context("cannot set up an HTTP client")
}

fn build(url: &Url, avoids_reuse: bool) -> reqwest::Result<reqwest::Client> {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        let follows = keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 5;
        if follows { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = reqwest::Client::builder().redirect(redirects).referer(false);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates costs more than a hundred requests.
        builder = builder.tls_certs_only([]);
    }
    builder.pool_max_idle_per_host(if avoids_reuse { 0 } else { usize::MAX }).build()
}

/// The innermost cause, which is the one that helps. The outer ones repeat the URL with its query.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
