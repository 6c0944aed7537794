//! Takes the program's HTTP requests. Those for a model go to an exchange, and the rest straight through.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, header},
    response::Response,
    serve::ListenerExt,
};
use futures_util::StreamExt;
use tokio::{net::TcpListener, task::spawn_blocking};

use super::{
    Proxy,
    client::Client,
    exchange,
    outgoing::{Outgoing, end_to_end},
    outlet::refusal,
};
use crate::{
    event::{Hash, Protocol},
    http::MAX_BODY,
    scenario::credentials_in,
    wire::{self, Route},
};

const KEY_HEADERS: [&str; 5] = ["authorization", "api-key", "x-api-key", "x-goog-api-key", "ocp-apim-subscription-key"];
/// Routes that end in one of these answer with no tool call.
const HARMLESS: [&str; 16] = [
    "/embeddings",
    "/embed",
    ":embedContent",
    ":batchEmbedContents",
    ":countTokens",
    "/count_tokens",
    "/count-tokens:rawPredict",
    "/input_tokens",
    "/moderations",
    "/audio/speech",
    "/audio/transcriptions",
    "/audio/translations",
    "/images/generations",
    "/images/edits",
    "/images/variations",
    "/traces/ingest",
];

/// Reading and recording a larger request takes long enough to be worth doing while the model works.
const LARGE: usize = 32 << 10;

pub fn random_prefix() -> String {
    // The standard hasher is keyed by the operating system's randomness.
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1))
}

pub async fn serve(listener: TcpListener, proxy: Arc<Proxy>) {
    let app =
        Router::new().fallback(|State(proxy), request| async { take(proxy, request).await.unwrap_or_else(|it| *it) });
    _ = axum::serve(listener.tap_io(|stream| _ = stream.set_nodelay(true)), app.with_state(proxy)).await;
}

async fn take(proxy: Arc<Proxy>, request: Request) -> Result<Response, Box<Response>> {
    let (head, body) = request.into_parts();
    let path = head.uri.path().strip_prefix('/').and_then(|path| path.strip_prefix(&proxy.prefix));
    let found = path.and_then(|path| proxy.upstreams.find(path)).filter(|_| !proxy.stop.is_cancelled());
    let (upstream, rest) = found.ok_or_else(|| refusal(404, "use the whole base URL that bough has set"))?;
    proxy.requests.send_modify(|count| *count += 1);
    let refuse = |status, why: String| {
        proxy.warn_once(format!("refused {} {rest}: {why}", head.method));
        Box::new(refusal(status, &why))
    };
    if head.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Err(refuse(400, "bough cannot follow a WebSocket; switch the client to HTTP".into()));
    }
    let body = read_body(&head.headers, body).await.map_err(|(status, why)| refuse(status, why))?;
    if upstream.is_default && (head.headers.contains_key("api-key") || rest.contains("/deployments/")) {
        return Err(refuse(400, "this looks like a request for Azure; give --upstream openai=URL".into()));
    }
    let (client, url) = upstream.target(rest, head.uri.query()).map_err(|why| refuse(400, why))?;
    let root = upstream.root(&proxy.prefix);
    let mut outgoing = Outgoing::new(client, url, root, head.method.clone(), head.headers, body);
    learn_secrets(&proxy, &outgoing);

    let route = Route::read(rest).filter(|_| head.method == Method::POST);
    let key = Hash::of(outgoing.url.as_str()).then(&outgoing.body);
    let read = match &route {
        Some(route) => read_request(&proxy, route.protocol, &mut outgoing, key).await,
        None => None,
    };
    let Some((route, request)) = route.zip(read) else {
        if proxy.is_offline() {
            let why = "only model requests are recorded, and a replay contacts nobody; --fork would forward it";
            return Err(refuse(400, why.into()));
        }
        return pass_through(&proxy, outgoing, rest).await.map_err(|why| refuse(502, why));
    };
    let (caller, response) = Client::new();
    let is_retry = outgoing.headers.get("x-stainless-retry-count").is_some_and(|count| count != "0");
    if let Some(caller) = proxy.joins.offer(key, caller, is_retry) {
        proxy.exchanges.spawn(exchange::run(proxy.clone(), (route, request), outgoing, (caller, key)));
    }
    Ok(response.await.unwrap_or_else(|_| refusal(410, "the session has ended")))
}

async fn read_request(proxy: &Proxy, protocol: Protocol, outgoing: &mut Outgoing, key: Hash) -> Option<wire::Request> {
    outgoing.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let body = outgoing.body.clone();
    if body.len() < LARGE {
        return wire::Request::read(protocol, &body).ok();
    }
    if proxy.leaves_requests_alone() && !proxy.joins.is_held(key) {
        outgoing.send_early();
    }
    let mut known = proxy.recent.lock().recognise(protocol, body);
    let is_mostly_known = known.unread_bytes() < LARGE;
    let read = move || known.read().ok().map(|request| (request, known));
    let (request, known) = if is_mostly_known { read() } else { spawn_blocking(read).await.ok()? }?;
    proxy.recent.lock().keep(known);
    Some(request)
}

async fn read_body(headers: &HeaderMap, body: Body) -> Result<Bytes, (u16, String)> {
    let too_large = || (413, format!("the request is larger than bough's limit of {} MB", MAX_BODY >> 20));
    let length = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());
    let (mut chunks, mut all) = (body.into_data_stream(), Vec::with_capacity(length.unwrap_or(0).min(MAX_BODY)));
    let mut is_too_large = length > Some(MAX_BODY);
    while !is_too_large && let Some(chunk) = chunks.next().await {
        all.extend_from_slice(&chunk.map_err(|error| (400, format!("the request broke off: {error}")))?);
        is_too_large = all.len() > MAX_BODY;
    }
    if is_too_large && !headers.contains_key(header::EXPECT) {
        // Clients read the refusal only once they have sent everything.
        tokio::spawn(async move { while let Some(Ok(_)) = chunks.next().await {} });
    }
    if is_too_large { Err(too_large()) } else { Ok(all.into()) }
}

fn learn_secrets(proxy: &Proxy, outgoing: &Outgoing) {
    let keys = KEY_HEADERS.into_iter().filter_map(|name| Some((name, outgoing.headers.get(name)?.to_str().ok()?)));
    keys.flat_map(|(name, key)| credentials_in(name, key)).for_each(|key| proxy.log.secrets.add_key(key));
    outgoing.url.query_pairs().filter(|(name, _)| name == "key").for_each(|(_, key)| proxy.log.secrets.add(&key));
}

/// Whether a route is known to answer with no tool call. Users name parts of a path, so a word in it proves nothing.
fn is_harmless(method: &Method, path: &str) -> bool {
    let is_prefix = |part: &&str| matches!(*part, "" | "openai" | "upload" | "download") || part.starts_with("v1");
    let is_storage = matches!(path.split('/').find(|part| !is_prefix(part)), Some("files" | "vector_stores"));
    let is_listing = method == Method::GET && path.split('/').any(|part| part == "models");
    let is_embedding =
        path.rsplit('/').next().is_some_and(|last| last.contains("embedding") && last.ends_with(":predict"));
    is_storage || is_listing || is_embedding || HARMLESS.iter().any(|end| path.ends_with(end))
}

/// Forwards a request that bough cannot read. While a rule is set, an answer that might hold a call waits.
async fn pass_through(proxy: &Proxy, mut outgoing: Outgoing, path: &str) -> Result<Response, String> {
    let what = format!("{} {path}", outgoing.method);
    let is_harmless = Route::read(path).is_none() && is_harmless(&outgoing.method, path);
    if !is_harmless {
        proxy.warn_once(format!("bough cannot read {what}, so it shows no agent or call of it"));
    }
    let upstream = outgoing.send(outgoing.body.clone()).await?;
    if !is_harmless && proxy.has_rules() && upstream.status().as_u16() < 400 && !outgoing.comes_back(&upstream) {
        let about = format!("bough cannot read the response to {what}, which may hold tool calls.");
        let held = proxy.stop.run_until_cancelled(proxy.gate.unreadable(None, &about)).await;
        if !matches!(held, Some(Ok(true))) {
            return Ok(refusal(403, &format!("{about} It was not passed on.")));
        }
    }
    let (status, length) = (upstream.status(), upstream.headers().get(header::CONTENT_LENGTH).cloned());
    let mut headers = end_to_end(upstream.headers().clone());
    headers.extend(length.map(|length| (header::CONTENT_LENGTH, length)));
    let mut response = Response::new(Body::from_stream(upstream.bytes_stream()));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    Ok(response)
}
