//! Lets a request that is sent again join the hold that it belongs to.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::client::Client;
use crate::event::Hash;

/// Keyed by a request's URL and body. Clones share it.
#[derive(Clone, Default)]
pub struct Joins(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    held: FxHashMap<Hash, Vec<Door>>,
    /// Requests that failed upstream, whose retry belongs to no hold.
    failed: FxHashSet<Hash>,
}

struct Door {
    is_vacant: bool,
    clients: UnboundedSender<Client>,
}

/// A held exchange's place, until it is dropped.
pub struct Seat {
    joins: Joins,
    key: Hash,
    door: UnboundedSender<Client>,
    pub arrivals: UnboundedReceiver<Client>,
}

impl Joins {
    /// Gives the client back if it has no hold to join. A twin sends the same request while the first still waits.
    pub fn offer(&self, key: Hash, client: Client, is_retry: bool) -> Option<Client> {
        let mut state = self.0.lock();
        let takes_over = is_retry && !state.failed.remove(&key);
        let door = state.held.get_mut(&key).and_then(|doors| doors.iter_mut().max_by_key(|door| door.is_vacant));
        let Some(door) = door.filter(|door| door.is_vacant || takes_over) else { return Some(client) };
        door.is_vacant = false;
        door.clients.send(client).err().map(|refused| refused.0)
    }

    pub fn is_held(&self, key: Hash) -> bool {
        self.0.lock().held.contains_key(&key)
    }

    pub fn note_failure(&self, key: Hash) {
        self.0.lock().failed.insert(key);
    }

    pub fn seat(&self, key: Hash) -> Seat {
        let (door, arrivals) = unbounded_channel();
        self.0.lock().held.entry(key).or_default().push(Door { is_vacant: false, clients: door.clone() });
        Seat { joins: self.clone(), key, door, arrivals }
    }
}

impl Seat {
    /// Its client has gone.
    pub fn vacate(&self) {
        let mut state = self.joins.0.lock();
        let doors = state.held.get_mut(&self.key).into_iter().flatten();
        doors.for_each(|door| door.is_vacant |= door.clients.same_channel(&self.door));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.joins.0.lock().held.retain(|_, doors| {
            doors.retain(|door| !door.clients.same_channel(&self.door));
            !doors.is_empty()
        });
    }
}
