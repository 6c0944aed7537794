//! Lets parallel runs enter a shared thread in the order in which they were recorded to.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;
use tokio::sync::watch;

use crate::{event::Name, tree::Row};

/// The recorded entries that have yet to happen.
type Queue = Arc<watch::Sender<BTreeSet<Row>>>;

#[derive(Default)]
pub struct Order(FxHashMap<Name, Queue>);

impl Order {
    pub(super) fn ticket(&mut self, thread: &Name, row: Row) -> Ticket {
        let queue = self.0.entry(thread.clone()).or_default().clone();
        queue.send_modify(|rows| _ = rows.insert(row));
        Ticket { queue, row }
    }

    /// Waits until every recorded entry to this thread has happened.
    pub async fn after_all(&self, thread: &str) {
        if let Some(queue) = self.0.get(thread) {
            _ = queue.subscribe().wait_for(BTreeSet::is_empty).await;
        }
    }
}

/// A place in the queue. Dropping it gives the place up, so a branch that goes live keeps nobody waiting.
pub struct Ticket {
    queue: Queue,
    row: Row,
}

impl Ticket {
    pub async fn turn(&self) {
        _ = self.queue.subscribe().wait_for(|rows| rows.first() == Some(&self.row)).await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.send_modify(|rows| _ = rows.remove(&self.row));
    }
}
