//! Gets one reply from upstream, and passes on as it comes whatever need not wait.

use std::{future::poll_fn, task::Poll, time::Duration};

use axum::body::Bytes;
use futures_util::future::poll_immediate;
use reqwest::{Response, header::CONTENT_ENCODING};
use tokio::time::timeout;

use super::{exchange::Exchange, heard::Heard, outgoing::end_to_end, outlet::Gone};
use crate::{
    http::{self, MAX_BODY},
    recording::Stream,
    wire::{Emitter, Fault, Fold, News},
};

/// How long a stream that has said it is over may take to end.
const LINGER: Duration = Duration::from_millis(200);

/// A body in batches of whatever has arrived, since each write to the program costs a system call.
struct Batches {
    response: Response,
    /// Met while gathering the last batch.
    end: Option<reqwest::Result<()>>,
}

impl Batches {
    const MOST: usize = 64 << 10;

    async fn next(&mut self) -> reqwest::Result<Option<Vec<u8>>> {
        if let Some(end) = self.end.take() {
            return end.map(|()| None);
        }
        let Some(mut batch) = self.response.chunk().await?.map(Vec::from) else { return Ok(None) };
        while batch.len() < Self::MOST && self.end.is_none() {
            let mut chunk = std::pin::pin!(self.response.chunk());
            let mut next = poll_immediate(&mut chunk).await;
            if next.is_none() {
                // The connection's task hands over one chunk each time that it runs.
                let_others_run().await;
                next = poll_immediate(&mut chunk).await;
            }
            match next {
                Some(Ok(Some(bytes))) => batch.extend_from_slice(&bytes),
                Some(end) => self.end = Some(end.map(drop)),
                None => break,
            }
        }
        Ok(Some(batch))
    }
}

/// Unlike tokio's `yield_now`, it makes no system call.
async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Sorts frames into those that go on at once and those that wait.
#[derive(Default)]
struct Sorter {
    ready: Vec<u8>,
    news: News,
    rest: Vec<u8>,
    frames: u64,
    shown_text: usize,
    /// Known from the first frame with part of a call.
    withholds: Option<bool>,
}

impl Sorter {
    fn take(&mut self, frame: &[u8], news: &News, is_armed: impl Fn() -> bool) {
        self.news.text += &news.text;
        self.news.reasoning += &news.reasoning;
        // The last frame waits until the reply is recorded, so that nothing the program does next comes before it.
        if news.closed || (news.calling && *self.withholds.get_or_insert_with(is_armed)) {
            self.rest.extend_from_slice(frame);
        } else {
            self.ready.extend_from_slice(frame);
            (self.frames, self.shown_text) = (self.frames + 1, self.shown_text + news.text.len());
        }
    }
}

impl Exchange {
    /// With `is_first`, the program gets the upstream's own bytes. Otherwise it has had part of another reply.
    pub(super) async fn relay(&mut self, body: Bytes, stream: &mut Stream, is_first: bool) -> Result<Heard, Gone> {
        let response = match self.outlet.wait(self.outgoing.send(body)).await? {
            Ok(response) => response,
            Err(error) => return Ok(Heard::rejected(502, error)),
        };
        let (status, is_committed) = (response.status(), self.outlet.is_committed());
        self.outlet.set_head(status, end_to_end(response.headers().clone()));
        if status.is_success() {
            return self.read(response, stream, is_first).await;
        }
        let leads_away = status.is_redirection() && !self.outgoing.comes_back(&response);
        let body = self.outlet.wait(response.bytes()).await?.unwrap_or_default();
        let message = Fault::read(&String::from_utf8_lossy(&body)).message;
        let error = format!("HTTP {} from {}: {message}", status.as_u16(), http::shown(&self.outgoing.url));
        let unread = leads_away.then(|| "a redirect, which the program would follow without bough".into());
        let rest = (!is_committed && !self.outlet.is_committed()).then(|| body.into());
        Ok(Heard { rest, unread, ..Heard::rejected(status.as_u16(), error) })
    }

    async fn read(&mut self, response: Response, stream: &mut Stream, is_first: bool) -> Result<Heard, Gone> {
        let (proxy, protocol) = (self.proxy.clone(), self.incoming.request.protocol);
        let encoding = response.headers().get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity");
        let compressed = encoding.map(|it| format!("data in {} encoding", it.to_str().unwrap_or("some")));
        let mut response = Batches { response, end: None };
        let (mut fold, mut sorter, mut size) = (Fold::new(protocol), Sorter::default(), 0);
        let (mut text_size, mut unmasked) = (0, News::default());
        let broken = loop {
            let next = match fold.is_closed() {
                true => timeout(LINGER, response.next()).await.unwrap_or(Ok(None)),
                false => match self.outlet.wait(response.next()).await {
                    // Some clients hang up as soon as the model has finished.
                    Err(Gone) if fold.is_complete() && sorter.withholds != Some(true) => Ok(None),
                    next => next?,
                },
            };
            let bytes = match next {
                Ok(Some(bytes)) if size + bytes.len() <= MAX_BODY => bytes,
                Ok(Some(_)) => break Some(format!("the response is larger than {} MB", MAX_BODY >> 20)),
                Ok(None) => break None,
                Err(error) => {
                    break Some(format!(
                        "lost the connection to {}: {}",
                        http::shown(&self.outgoing.url),
                        http::cause(error)
                    ));
                }
            };
            size += bytes.len();
            fold.push(&bytes, |frame, news| sorter.take(frame, news, || !is_first || proxy.is_armed()));
            let (News { text, reasoning, .. }, ready) =
                (std::mem::take(&mut sorter.news), std::mem::take(&mut sorter.ready));
            if is_first {
                self.outlet.send(ready);
            } else {
                self.outlet.emit(|emitter| emitter.text(&text));
                text_size += text.len();
                sorter.shown_text = text_size;
            }
            let text = proxy.log.secrets.mask_piece(&mut unmasked.text, &text);
            let reasoning = proxy.log.secrets.mask_piece(&mut unmasked.reasoning, &reasoning);
            stream.push(&proxy.log.recorder, &text, &reasoning);
        };
        let (is_stream, mut is_calling) = (fold.is_stream(), false);
        let folded = fold.finish(|rest, news| {
            sorter.rest.extend_from_slice(rest);
            is_calling = news.calling;
        });
        if is_first && (is_stream || !self.outlet.is_committed()) {
            let resumed = || Emitter::resume(protocol, folded.head.clone(), &folded.reply.items, sorter.frames);
            self.outlet.emitter = is_stream.then(resumed);
        }
        let mut reply = folded.reply;
        reply.error = compressed.as_ref().map(|what| format!("the response holds {what}")).or(reply.error);
        reply.error = broken.clone().filter(|_| reply.error.is_some()).or(reply.error);
        Ok(Heard {
            head: folded.head,
            status: None,
            rest: (is_first && is_stream == self.outlet.emitter.is_some()).then_some(sorter.rest),
            shown_text: sorter.shown_text,
            is_early: sorter.withholds == Some(false),
            is_withholding: is_calling && sorter.withholds.unwrap_or_else(|| proxy.is_armed()),
            was_cut: folded.was_cut || (broken.is_some() && reply.error.is_some()),
            is_broken: broken.is_some() && reply.error.is_some(),
            unread: compressed.or(folded.unread),
            reply,
        })
    }
}
