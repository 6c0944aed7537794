//! HTTP clients, for the runtime and the proxy alike.

mod trust;

use std::{
    collections::BTreeMap,
    error::Error,
    net::IpAddr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{
    Body, Method, NoProxy, Proxy, Response, Url,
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
    options: Options,
}

#[derive(Default)]
struct Options {
    leaves_redirects: bool,
    /// They win over the environment's, for proxies and certificates.
    variables: BTreeMap<String, String>,
}

impl Options {
    fn variable(&self, name: &str) -> Option<String> {
        let names = [name.to_owned(), name.to_lowercase()];
        let given = names.iter().find_map(|name| self.variables.get(name).cloned());
        given.or_else(|| names.iter().find_map(|name| std::env::var(name).ok())).filter(|value| !value.is_empty())
    }
}

impl Client {
    /// For another program's requests: with its variables, and leaving redirects to it.
    pub fn forwarding(variables: BTreeMap<String, String>) -> Self {
        Self { options: Options { leaves_redirects: true, variables }, ..Self::default() }
    }

    /// The error is the cause, without the URL.
    pub async fn send(
        &self,
        method: Method,
        url: Url,
        mut headers: HeaderMap,
        body: Option<Body>,
    ) -> Result<Response, String> {
        let avoids_reuse = self.avoids_reuse.load(Ordering::Relaxed);
        let client = self.inner[usize::from(avoids_reuse)].get_or_init(|| build(&url, avoids_reuse, &self.options));
        let client = client.as_ref()?;
        let mut request = client.request(method, url).build().map_err(cause)?;
        // A password in the URL has become a header, which wins as it does in Python's SDKs.
        headers.extend(std::mem::take(request.headers_mut()));
        (*request.headers_mut(), *request.body_mut()) = (headers, body);
        let response = client.execute(request).await.map_err(cause)?;
        if response.headers().get(SERVER).is_some_and(|server| server == "llama.cpp") {
            self.avoids_reuse.store(true, Ordering::Relaxed);
        }
        Ok(response)
    }
}

/// A client for one origin. It follows no redirect to another, where keys would go along.
pub fn client(url: &Url) -> Result<reqwest::Client> {
    build(url, false, &Options::default()).map_err(|cause| anyhow!("cannot set up an HTTP client: {cause}"))
}

fn build(url: &Url, avoids_reuse: bool, options: &Options) -> Result<reqwest::Client, String> {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        let follows = keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 5;
        if follows { attempt.follow() } else { attempt.stop() }
    });
    let redirects = if options.leaves_redirects { Policy::none() } else { redirects };
    let mut builder = reqwest::Client::builder().redirect(redirects).referer(false);
    if url.scheme() == "http" && is_loopback(url) {
        builder = builder.no_proxy();
    } else if options.variables.keys().any(|name| name.to_uppercase().ends_with("_PROXY")) {
        builder = builder.no_proxy();
        let name = format!("{}_PROXY", url.scheme().to_uppercase());
        if let Some(proxy) = options.variable(&name).or_else(|| options.variable("ALL_PROXY")) {
            let except = options.variable("NO_PROXY").and_then(|hosts| NoProxy::from_string(&hosts));
            builder = builder.proxy(Proxy::all(proxy).map_err(|_| format!("{name} is not a URL"))?.no_proxy(except));
        }
    }
    if url.scheme() == "http" {
        // Loading the system's certificates costs more than a hundred requests.
        builder = builder.tls_certs_only([]);
    } else if let Some(file) = options.variable("SSL_CERT_FILE") {
        let config = trust::config(&file).map_err(|error| format!("cannot use SSL_CERT_FILE {file}: {error}"))?;
        builder = builder.tls_backend_preconfigured(config);
    }
    builder.pool_max_idle_per_host(if avoids_reuse { 0 } else { usize::MAX }).build().map_err(cause)
}

/// The innermost cause, which is the one that helps. The outer ones repeat the URL with its query.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
