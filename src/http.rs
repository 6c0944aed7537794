//! HTTP clients, for the runtime and the proxy alike.

use std::{error::Error, net::IpAddr};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Url, redirect::Policy};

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

/// A client for one origin. It follows no redirect to another, where keys would go along.
pub fn client(url: &Url) -> Result<Client> {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
        let follows = keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 5;
        if follows { attempt.follow() } else { attempt.stop() }
    });
    let mut builder = Client::builder().redirect(redirects).referer(false);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates costs more than a hundred requests.
        builder = builder.tls_certs_only([]);
    }
    builder.build().context("cannot set up an HTTP client")
}

/// The innermost cause, which is the one that helps. The outer ones repeat the URL with its query.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
