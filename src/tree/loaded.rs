//! A whole file as a tree.

use std::sync::Arc;

use super::{Row, Tree};
use crate::{
    event::{Bodies, Body},
    feed::Reader,
};

pub struct Loaded {
    pub tree: Tree,
    pub bodies: Arc<dyn Bodies>,
    /// Lines that could not be read and were skipped.
    pub damaged: u64,
}

impl Loaded {
    pub fn read(reader: &mut dyn Reader) -> anyhow::Result<Self> {
        let mut tree = Tree::default();
        let progress = reader.read_all(&mut |entries| tree.extend(entries))?;
        tree.set_abandoned(progress.is_over);
        Ok(Self { tree, bodies: reader.bodies(), damaged: progress.damaged })
    }

    pub fn body(&self, row: Row) -> anyhow::Result<Body> {
        self.bodies.read(self.tree.entry(row).body)
    }
}
