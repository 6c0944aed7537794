//! `bough export`.

use std::{
    fs,
    io::{BufWriter, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use regex::Regex;
use tempfile::Builder;

use super::{
    say,
    show::{print_data, warn_of_damage},
};
use crate::{
    filter::Filter,
    recording::store,
    report::{
        self,
        export::{self, Collector, Excerpt},
    },
    session::{self, code},
    tree::Loaded,
};

/// Write a run for others: as a trace, a web page or a recording
#[derive(Args)]
#[command(after_help = r"Examples:
  bough export last --output run.html --redact '[\w.+-]+@[\w.-]+'
  bough export last --endpoint http://localhost:4318 --no-content
  bough export run.jsonl --format bough --filter under:booker > booker.jsonl")]
pub struct Export {
    /// A recording, a transcript or a trace, or `last`
    file: PathBuf,
    /// By default, what the name of the output says: .json, .html or .jsonl
    #[arg(long, required_unless_present_any = ["endpoint", "output"])]
    format: Option<Format>,
    /// Write a new private file, in place of stdout
    #[arg(long, short, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace the output file if it exists
    #[arg(long, requires = "output")]
    force: bool,
    /// Send the trace to a collector over HTTP, with any headers in OTEL_EXPORTER_OTLP_HEADERS
    #[arg(long, value_name = "URL", conflicts_with = "output")]
    endpoint: Option<String>,
    /// Replace each match of a regular expression with a placeholder; may be given several times
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    redact: Vec<Regex>,
    /// Keep only the tree, names, times and figures
    #[arg(long)]
    no_content: bool,
    /// Keep only the events that match, and the outline of the runs above them
    #[arg(long, allow_hyphen_values = true)]
    filter: Option<Filter>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    /// OpenTelemetry spans in the GenAI conventions, as JSON
    Otlp,
    /// One page with the tree, timeline and details
    Html,
    /// A recording
    Bough,
}

impl Export {
    pub fn execute(self) -> Result<u8> {
        let format = match (self.format, &self.output) {
            (None, Some(output)) => Format::of_name(output)?,
            (format, _) => format.unwrap_or(Format::Otlp),
        };
        ensure!(self.endpoint.is_none() || format == Format::Otlp, "--endpoint takes only --format otlp");
        let headers = || std::env::var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
        let collector = self.endpoint.map(|url| Collector::new(&url, &headers())).transpose()?;
        let (input, output) = (store::resolve(&self.file)?, self.output.filter(|path| path != Path::new("-")));
        output.iter().try_for_each(|output| check_output(output, &input, self.force))?;

        let excerpt = Excerpt { filter: self.filter, patterns: self.redact, no_content: self.no_content };
        let (loaded, unmatched) = excerpt.apply(session::load(&input)?)?;
        warn_of_damage(&self.file, &loaded);
        unmatched.iter().for_each(|pattern| say(&format!("--redact `{pattern}` matched nothing")));
        let write = |out: &mut dyn Write| match format {
            Format::Otlp => export::otlp(&loaded, out),
            Format::Html => export::html(&loaded, out),
            Format::Bough => report::events(&loaded, None, out),
        };
        match (collector, output) {
            (Some(collector), _) => return send(&collector, &loaded),
            (_, Some(path)) => {
                save(&path, self.force, write).with_context(|| format!("cannot write {}", path.display()))
            }
            _ => print_data(write),
        }?;
        std::mem::forget(loaded);
        Ok(code::DONE)
    }
}

impl Format {
    fn of_name(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("json") => Ok(Self::Otlp),
            Some("html" | "htm") => Ok(Self::Html),
            Some("jsonl") => Ok(Self::Bough),
            _ => bail!("the name {} does not say the format; add --format html, otlp or bough", path.display()),
        }
    }
}

fn check_output(output: &Path, input: &Path, force: bool) -> Result<()> {
    let (folder, shown) = (output.parent().unwrap_or(output), output.display());
    ensure!(folder == "" || folder.is_dir(), "cannot write {shown}: there is no folder {}", folder.display());
    let Ok(existing) = fs::symlink_metadata(output) else { return Ok(()) };
    let identity = |path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    ensure!(identity(output) != identity(input), "{shown} is the file that is being exported");
    ensure!(existing.is_file(), "{shown} is not a plain file; leave out --output to write to stdout");
    ensure!(force, "{shown} already exists; --force replaces it");
    Ok(())
}

/// The file appears whole or not at all, and only its owner can read it.
fn save(path: &Path, force: bool, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    // A signal leaves the draft behind, so it has a name that can be seen and understood.
    let draft = Builder::new().prefix("bough-export-").suffix(".part").tempfile_in(path.parent().unwrap_or(path));
    let draft = draft.map_err(|it| std::io::Error::from(it.kind())).context("cannot create a file in its folder")?;
    let mut out = BufWriter::with_capacity(1 << 16, draft.as_file());
    write(&mut out)?;
    out.flush()?;
    drop(out);
    if force { draft.persist(path) } else { draft.persist_noclobber(path) }.map_err(|it| it.error)?;
    Ok(())
}

fn send(collector: &Collector, loaded: &Loaded) -> Result<u8> {
    let sent = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(collector.send(loaded));
    let (message, code) = sent.map_or_else(|error| (format!("{error:#}"), code::FAILED), |what| (what, code::DONE));
    say(&message);
    Ok(code)
}
