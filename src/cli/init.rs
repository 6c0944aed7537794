//! `bough init`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::{scenario::json_schema, session::code, text::visible};

/// The name on the starter's first line.
const SCHEMA: &str = "scenario.schema.json";

/// Write a commented scenario to start from, and beside it the JSON Schema that gives editors completion
#[derive(Args)]
#[command(after_help = "Example:\n  bough init trip.toml && bough run trip.toml")]
pub struct Init {
    /// A new file, or a folder for scenario.toml
    #[arg(default_value = "scenario.toml")]
    path: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<u8> {
        let path = if self.path.extension().is_none() || self.path.is_dir() {
            self.path.join("scenario.toml")
        } else {
            self.path
        };
        let is_new = create(&path, include_str!("../../scenarios/starter.toml"))?;
        ensure!(is_new, "{} already exists; name another file: bough init FILE.toml", path.display());
        create(&path.with_file_name(SCHEMA), &json_schema())?;
        let path = path.to_string_lossy();
        let path = shlex::try_quote(&path)?;
        writeln!(
            io::stdout(),
            "{}",
            visible(&format!("Wrote {path}. It needs no key, so try it:\n  bough run {path}"))
        )?;
        Ok(code::DONE)
    }
}

/// False if the file exists, which is then left as it is.
fn create(path: &Path, text: &str) -> Result<bool> {
    let context = || format!("cannot write {}", path.display());
    path.parent().map_or(Ok(()), fs::create_dir_all).with_context(context)?;
    match File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).with_context(context),
    }
}
