//! Turns other tools' files into our events.

use std::path::Path;

use crate::feed::{Reader, Recent};

pub fn open(path: &Path) -> anyhow::Result<Box<dyn Reader>> {
    anyhow::bail!("{} is not a bough recording", path.display())
}

pub fn recent(_project: &Path) -> Vec<Recent> {
    Vec::new()
}

pub fn in_folder(_folder: &Path) -> Vec<Recent> {
    Vec::new()
}
