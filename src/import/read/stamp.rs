//! A file's size and age at one moment.

use std::{
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy)]
pub struct Stamp {
    pub len: u64,
    pub modified: SystemTime,
}

impl Stamp {
    /// No tool says that it has left a file for good, so silence has to do. It outlasts most builds and tests.
    const SILENCE: Duration = Duration::from_secs(10 * 60);

    pub const UNSEEN: Self = Self { len: 0, modified: SystemTime::UNIX_EPOCH };

    pub fn of(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(metadata.is_file(), "{} is not a regular file; save a stream to a file first", path.display());
        Ok(Self { len: metadata.len(), modified: metadata.modified()? })
    }

    /// Looks at the file again, and says whether it has grown.
    pub fn renew(&mut self, path: &Path) -> Result<bool> {
        let now = Self::of(path)?;
        ensure!(now.len >= self.len, "{} was cut short while it was open", path.display());
        Ok(std::mem::replace(self, now).len < now.len)
    }

    pub fn is_fresh(&self) -> bool {
        self.modified.elapsed().unwrap_or_default() < Self::SILENCE
    }
}
