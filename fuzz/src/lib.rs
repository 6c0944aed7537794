//! What the targets share.

use std::path::PathBuf;

use bough::event::Protocol;
use tempfile::TempDir;

pub const PROTOCOLS: [Protocol; 4] = [Protocol::Chat, Protocol::Responses, Protocol::Anthropic, Protocol::Gemini];

/// The input as a file that is alone in its folder, for parsers that take a path.
pub fn saved(name: &str, input: &[u8]) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, input).unwrap();
    (folder, path)
}
