//! A program's request on its way upstream.

use std::sync::Arc;

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderValue, Method, header},
};
use reqwest::Url;
use tokio_util::task::AbortOnDropHandle;

use crate::http;

/// These concern one connection.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
];

pub struct Outgoing {
    client: Arc<http::Client>,
    pub url: Url,
    /// The path at which the program reaches the root of the same host.
    root: String,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The request as it came, if that is already under way.
    early: Option<AbortOnDropHandle<Sent>>,
}

/// The error names the upstream and the cause.
type Sent = Result<reqwest::Response, String>;

impl Outgoing {
    pub fn new(
        client: Arc<http::Client>,
        url: Url,
        root: String,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Self {
        Self { client, url, root, method, headers: end_to_end(headers), body, early: None }
    }

    /// Sends the request as it came. A later `send` of the same body takes that response.
    pub fn send_early(&mut self) {
        self.early = Some(AbortOnDropHandle::new(tokio::spawn(self.send(self.body.clone()))));
    }

    pub fn send(&mut self, body: Bytes) -> impl Future<Output = Sent> + use<> {
        let early = self.early.take().filter(|_| body.as_ptr() == self.body.as_ptr());
        let (client, method, url, headers, root) =
            (self.client.clone(), self.method.clone(), self.url.clone(), self.headers.clone(), self.root.clone());
        async move {
            if let Some(early) = early {
                return early.await.map_err(|error| error.to_string())?;
            }
            let body = (!body.is_empty() || method == Method::POST).then(|| body.into());
            let sent = client.send(method, url.clone(), headers, body).await;
            let mut response = sent.map_err(|cause| format!("cannot reach {}: {cause}", http::shown(&url)))?;
            if let Some(location) = relocate(&response, &root) {
                response.headers_mut().insert(header::LOCATION, location);
            }
            Ok(response)
        }
    }

    /// Whether this is a redirect that the program will follow through bough.
    pub fn comes_back(&self, response: &reqwest::Response) -> bool {
        let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
        location.is_some_and(|location| location.as_bytes().starts_with(self.root.as_bytes()))
    }
}

/// A redirect's target as the program must see it. One on the same host stays behind the proxy.
fn relocate(response: &reqwest::Response, root: &str) -> Option<HeaderValue> {
    let location = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection())?;
    let target = response.url().join(location.to_str().ok()?).ok()?;
    let query = target.query().map(|query| format!("?{query}")).unwrap_or_default();
    let is_same_host = target.origin() == response.url().origin();
    if is_same_host { format!("{root}{}{query}", target.path()) } else { target.into() }.try_into().ok()
}

pub fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    HOP_BY_HOP.into_iter().for_each(|name| _ = headers.remove(name));
    headers
}
