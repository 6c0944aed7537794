//! Conversations that outlive one call: `memory = "thread"` and `memory = "sticky"`.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::sync::OwnedMutexGuard;

use super::history::History;
use crate::event::{CallId, Name};

#[derive(Default)]
pub struct Threads(Mutex<Table>);

#[derive(Default)]
struct Table {
    threads: FxHashMap<Name, Thread>,
    /// For each waiting call, the threads that it is inside and the one that it wants.
    waits: FxHashMap<CallId, (Vec<Name>, Name)>,
}

struct Thread {
    tool: Name,
    /// Fair, so calls enter in the order in which they came.
    door: Arc<tokio::sync::Mutex<()>>,
    conversation: Option<History>,
}

/// The sole use of a thread.
pub struct Stay {
    threads: Arc<Threads>,
    pub id: Name,
    _door: OwnedMutexGuard<()>,
}

struct Wait<'a>(&'a Threads, CallId);

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.0.0.lock().waits.remove(&self.1);
    }
}

impl Threads {
    pub fn has(&self, id: &str, tool: &str) -> bool {
        self.0.lock().threads.get(id).is_some_and(|thread| *thread.tool == *tool)
    }

    /// A table of its own, for a call that is run again and must leave these as they are.
    pub fn copy(&self) -> Self {
        let copy = |(id, thread): (&Name, &Thread)| {
            (
                id.clone(),
                Thread { tool: thread.tool.clone(), door: Arc::default(), conversation: thread.conversation.clone() },
            )
        };
        Self(Mutex::new(Table { threads: self.0.lock().threads.iter().map(copy).collect(), ..Table::default() }))
    }

    /// Waits for the thread, which is made if it is new. `None` if the wait could never end: the caller is inside
    /// that thread, or whoever is waits in turn for the caller.
    pub async fn enter(self: &Arc<Self>, call: CallId, id: &Name, tool: &Name, inside: &[Name]) -> Option<Stay> {
        let door = {
            let mut table = self.0.lock();
            if table.leads_back(id, inside) {
                return None;
            }
            table.waits.insert(call, (inside.to_vec(), id.clone()));
            let new = || Thread { tool: tool.clone(), door: Arc::default(), conversation: None };
            table.threads.entry(id.clone()).or_insert_with(new).door.clone()
        };
        let _wait = Wait(self, call);
        Some(Stay { threads: self.clone(), id: id.clone(), _door: door.lock_owned().await })
    }
}

impl Table {
    fn leads_back(&self, wanted: &Name, inside: &[Name]) -> bool {
        let (mut reached, mut next) = (vec![wanted], 0);
        while let Some(&thread) = reached.get(next) {
            for (holds, wants) in self.waits.values() {
                if holds.contains(thread) && !reached.contains(&wants) {
                    reached.push(wants);
                }
            }
            next += 1;
        }
        reached.into_iter().any(|thread| inside.contains(thread))
    }
}

impl Stay {
    pub fn conversation(&self) -> Option<History> {
        self.threads.0.lock().threads.get(&self.id)?.conversation.clone()
    }

    pub fn leave(self, conversation: History) {
        if let Some(thread) = self.threads.0.lock().threads.get_mut(&self.id) {
            thread.conversation = Some(conversation);
        }
    }
}
