//! Lines and columns of plain text, coloured for a terminal.

use std::io::{self, Write};

use crossterm::style::{ContentStyle, Stylize};
use unicode_width::UnicodeWidthStr;

use crate::{event::Status, text::clip};

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub width: usize,
    pub color: bool,
    /// Folds nothing away.
    pub all: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Muted,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn of(status: Status) -> Self {
        match status.coarse() {
            Status::Done => Self::Good,
            Status::Failed => Self::Bad,
            _ => Self::Warning,
        }
    }

    fn style(self) -> ContentStyle {
        let style = ContentStyle::new();
        match self {
            Self::Plain => style,
            Self::Strong => style.bold(),
            Self::Muted => style.dim(),
            Self::Good => style.dark_green(),
            Self::Warning => style.dark_yellow(),
            Self::Bad => style.dark_red(),
        }
    }
}

/// Takes only text that is already safe to show.
pub struct Page<'a> {
    out: &'a mut dyn Write,
    pub layout: Layout,
}

impl<'a> Page<'a> {
    pub fn new(out: &'a mut dyn Write, layout: Layout) -> Self {
        Self { out, layout }
    }

    /// A line that the terminal may wrap.
    pub fn line(&mut self, parts: &[(Tone, &str)]) -> io::Result<()> {
        parts.iter().try_for_each(|&(tone, text)| self.put(tone, text))?;
        writeln!(self.out)
    }

    /// A line of `parts`, cut to leave room for `cells`, each of which is set right in a column of its width.
    pub fn row(&mut self, parts: &[(Tone, &str)], tone: Tone, cells: &[(&str, usize)]) -> io::Result<()> {
        let mut room = self.layout.width.saturating_sub(cells.iter().map(|(_, width)| width).sum());
        for &(tone, text) in parts {
            let text = if text.len() <= room { text.into() } else { clip(text, room) };
            room = room.saturating_sub(text.width());
            self.put(tone, &text)?;
        }
        let cells: String = cells.iter().map(|(text, width)| format!(" {text:>0$}", width - 1)).collect();
        self.line(&[(tone, format!("{:room$}{cells}", "").trim_end())])
    }

    /// Lines that another page has set.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.out.write_all(lines)
    }

    /// A blank line, and a title with the names of the columns.
    pub fn heading(&mut self, title: &str, columns: &[(&str, usize)]) -> io::Result<()> {
        self.line(&[])?;
        self.row(&[(Tone::Strong, title)], Tone::Muted, columns)
    }

    /// How many of `count` things to list: all, or `most` and a line that stands for the rest.
    pub fn limit(&self, count: usize, most: usize) -> usize {
        if self.layout.all || count <= most + 1 { count } else { most }
    }

    pub fn rest(&mut self, count: usize) -> io::Result<()> {
        if count == 0 { Ok(()) } else { self.line(&[(Tone::Muted, &format!("  … and {count} more (--all)"))]) }
    }

    fn put(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        if self.layout.color && tone != Tone::Plain && !text.is_empty() {
            write!(self.out, "{}", tone.style().apply(text))
        } else {
            self.out.write_all(text.as_bytes())
        }
    }
}
