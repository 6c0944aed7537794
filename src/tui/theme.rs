//! Styles by role, and a glyph for every state. Only the terminal's own colours are used, and none carries meaning
//! alone, so the screen reads on any background and without colour.

use ratatui::{
    buffer::Buffer,
    style::{Color, Modifier, Style},
    text::Span,
};

use super::Options;
use crate::event::Status;

pub const PLAIN: Style = Style::new();
pub const MUTED: Style = PLAIN.add_modifier(Modifier::DIM);
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const ASIDE: Style = MUTED.add_modifier(Modifier::ITALIC);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const KEY: Style = STRONG.fg(Color::Cyan);
pub const GOOD: Style = PLAIN.fg(Color::Green);
pub const FAILED: Style = PLAIN.fg(Color::Red);
pub const WARNING: Style = PLAIN.fg(Color::Yellow);
/// Not yellow, which is hard to read on a light background.
pub const HELD: Style = STRONG.fg(Color::Magenta);
pub const LITERAL: Style = PLAIN.fg(Color::Magenta);
pub const ADDED: Style = GOOD.add_modifier(Modifier::BOLD).add_modifier(Modifier::UNDERLINED);
pub const REMOVED: Style = FAILED.add_modifier(Modifier::BOLD).add_modifier(Modifier::UNDERLINED);
/// What stands for a hidden character.
pub const MARK: Style = FAILED.add_modifier(Modifier::REVERSED);
pub const MATCH: Style = WARNING.add_modifier(Modifier::REVERSED).add_modifier(Modifier::UNDERLINED);
pub const SELECTED: Style = PLAIN.fg(Color::Reset).add_modifier(Modifier::REVERSED).remove_modifier(Modifier::DIM);
pub const LANES: [Style; 6] = [MUTED, ACCENT, GOOD, LITERAL, PLAIN.fg(Color::Blue), WARNING];

/// Sets users' text apart, so that `--ascii` leaves it alone. It never reaches the terminal.
const USERS: Modifier = Modifier::RAPID_BLINK;
pub const VERBATIM: Style = PLAIN.add_modifier(USERS);
pub const OWN: Style = own(PLAIN);

/// For our own signs, in a place where text is otherwise taken to be a user's.
pub const fn own(style: Style) -> Style {
    style.remove_modifier(USERS)
}

pub fn badge(text: impl std::fmt::Display, style: Style) -> Span<'static> {
    Span::styled(format!(" {text} "), style.add_modifier(Modifier::REVERSED | Modifier::BOLD))
}

pub fn status(status: Status) -> (&'static str, Style) {
    let style = match status {
        Status::Running => ACCENT,
        Status::Held => HELD,
        Status::Done | Status::Answered | Status::HandedOff => GOOD,
        Status::Cancelled | Status::Stopped => MUTED,
        Status::Unfinished | Status::Missing | Status::Unknown => WARNING,
        _ => FAILED,
    };
    (status.glyph(), style)
}

/// Each glyph of ours, and the character that stands for it under `--ascii`.
const ASCII: [(&str, char); 20] = [
    ("─┈", '-'),
    ("━", '='),
    ("│┃", '|'),
    ("╭╮╰╯┏┓┗┛├┤┬┴┼┌┐└┘✓", '+'),
    ("┄·░", '.'),
    ("●•", '*'),
    ("◆█■", '#'),
    ("✗×", 'x'),
    ("✎", 'e'),
    ("»›▸→≥↪", '>'),
    ("←", '<'),
    ("▾↓", 'v'),
    ("↑", '^'),
    ("⊘", '/'),
    ("○", 'o'),
    ("…≈", '~'),
    ("↺", 'r'),
    ("↻", '@'),
    ("≠", '!'),
    ("−", '-'),
];

/// Takes out of a finished frame what this terminal should not get.
pub fn adapt(buffer: &mut Buffer, options: Options, has_colour: bool) {
    for cell in &mut buffer.content {
        let is_verbatim = cell.modifier.contains(USERS);
        cell.modifier.remove(USERS);
        if !has_colour {
            cell.set_fg(Color::Reset).set_bg(Color::Reset);
        }
        if options.ascii
            && !is_verbatim
            && !cell.symbol().is_ascii()
            && let Some(&(_, plain)) = ASCII.iter().find(|(glyphs, _)| glyphs.contains(cell.symbol()))
        {
            cell.set_char(plain);
        }
    }
}
