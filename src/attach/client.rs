//! One connection on which the program waits for an answer.

use axum::{body::Bytes, response::Response};
use tokio::sync::{mpsc, oneshot};

pub enum Client {
    /// Nothing has been sent.
    Waiting(oneshot::Sender<Response>),
    /// `None` in the channel breaks the connection.
    Reading(mpsc::UnboundedSender<Option<Bytes>>),
    Gone,
}

impl Client {
    pub fn new() -> (Self, oneshot::Receiver<Response>) {
        let (sender, response) = oneshot::channel();
        (Self::Waiting(sender), response)
    }

    pub async fn left(&mut self) {
        match self {
            Self::Waiting(sender) => sender.closed().await,
            Self::Reading(sender) => sender.closed().await,
            Self::Gone => std::future::pending().await,
        }
    }

    pub fn break_off(&mut self) {
        if let Self::Reading(sender) = std::mem::replace(self, Self::Gone) {
            _ = sender.send(None);
        }
    }
}
