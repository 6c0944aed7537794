//! Sends spans to a collector, as protobuf over HTTP, which every one of them takes.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use opentelemetry_proto::tonic::{
    collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse},
    trace::v1::Span,
};
use prost::Message;
use reqwest::{
    Client, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName},
};

use super::otlp::{batch, spans, trace_id};
use crate::{
    http,
    text::{Secrets, one_line, plural},
    tree::Loaded,
};

/// Well below the 4 MiB that collectors commonly take.
const BATCH_BYTES: usize = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(30);
const PATH: &str = "/v1/traces";

/// `google.rpc.Status`.
#[derive(Message)]
struct Refusal {
    #[prost(string, tag = "2")]
    message: String,
}

pub struct Collector {
    client: Client,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
}

impl Collector {
    /// `header_list` is written as in `OTEL_EXPORTER_OTLP_HEADERS`.
    pub fn new(endpoint: &str, header_list: &str) -> Result<Self> {
        let mut url = http::base_url(endpoint).context("--endpoint is wrong")?;
        let base = url.path().trim_end_matches('/');
        url.set_path(&format!("{}{PATH}", base.strip_suffix(PATH).unwrap_or(base)));
        let (secrets, mut headers) = (Secrets::default(), HeaderMap::new());
        http::keep_secret(&url, &secrets);
        // The list is percent-encoded like a query, except that `+` and `&` stand for themselves.
        let mut list = url.clone();
        list.set_query(Some(&header_list.replace('+', "%2B").replace('&', "%26").replace(',', "&")));
        for (name, value) in list.query_pairs() {
            secrets.add(&value);
            let header = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse().ok());
            let (name, value) = header.context("OTEL_EXPORTER_OTLP_HEADERS must read `name=value,name=value`")?;
            headers.insert(name, value);
        }
        Ok(Self { client: http::client(&url)?, url, headers, secrets })
    }

    /// Returns a line that says what went where.
    pub async fn send(&self, loaded: &Loaded) -> Result<String> {
        let (mut spans, mut sent) = (spans(loaded).peekable(), 0);
        while spans.peek().is_some() {
            let (mut batch, mut bytes) = (Vec::new(), 0);
            while let Some(span) = (bytes < BATCH_BYTES).then(|| spans.next()).flatten().transpose()? {
                bytes += span.encoded_len();
                batch.push(span);
            }
            let count = batch.len();
            self.post(batch).await.with_context(|| {
                let so_far = if sent > 0 { format!(" after {}", plural(sent, "span")) } else { String::new() };
                format!("cannot send to {}{so_far}", http::shown(&self.url))
            })?;
            sent += count;
        }
        let (url, trace) = (http::shown(&self.url), trace_id(&loaded.tree));
        Ok(format!("sent {} to {url} as trace {trace:032x}", plural(sent, "span")))
    }

    async fn post(&self, spans: Vec<Span>) -> Result<()> {
        let body = ExportTraceServiceRequest { resource_spans: vec![batch(spans)] }.encode_to_vec();
        let request = self.client.post(self.url.clone()).headers(self.headers.clone()).timeout(PATIENCE);
        let sent = request.header(CONTENT_TYPE, "application/x-protobuf").body(body).send().await;
        let hint =
            if self.url.port() == Some(4317) { " (4317 is usually gRPC; OTLP over HTTP is on 4318)" } else { "" };
        let mut response = sent.map_err(|error| anyhow!("{}{hint}", http::cause(error)))?;
        let (status, answer) = (response.status(), response.chunk().await.ok().flatten().unwrap_or_default());
        let quoted = |text: &str| one_line(&self.secrets.mask(text.into()), 300);
        if !status.is_success() {
            let reason =
                Refusal::decode(&*answer).map_or_else(|_| String::from_utf8_lossy(&answer).into(), |it| it.message);
            bail!("it answered {status}: {}", quoted(&reason));
        }
        // A web page here means the address of the collector's user interface, which drops the spans.
        let is_page = response.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        ensure!(!is_page, "it answered with a web page; OTLP over HTTP is usually on port 4318");
        let partial = ExportTraceServiceResponse::decode(answer).ok().and_then(|answer| answer.partial_success);
        let (rejected, reason) = partial.map(|it| (it.rejected_spans, it.error_message)).unwrap_or_default();
        ensure!(rejected == 0, "it rejected {}: {}", plural(rejected, "span"), quoted(&reason));
        Ok(())
    }
}
