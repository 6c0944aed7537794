//! The one table of keys. Dispatch, the footer, `:` commands, the help page and `docs/keys.md` all come from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

pub struct Binding {
    pub action: Action,
    pub group: &'static str,
    /// What follows `:`.
    pub command: &'static str,
    pub keys: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! bindings {
    ($($group:literal { $($action:ident $command:literal [$($key:literal),*] $help:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action { $($($action,)*)* }

        /// In the order of [`Action`].
        pub const BINDINGS: &[Binding] = &[$($(
            Binding { action: Action::$action, group: $group, command: $command, keys: &[$($key),*], help: $help },
        )*)*];
    };
}

bindings! {
    "Move" {
        Down "down" ["j", "Down"] "Next row";
        Up "up" ["k", "Up"] "Previous row";
        Left "fold" ["h", "Left"] "Fold, then go to the parent; scroll unwrapped text left";
        Right "unfold" ["l", "Right"] "Unfold, then go to the first child; scroll unwrapped text right";
        First "first" ["g", "Home"] "First row";
        Last "last" ["G", "End"] "Last row";
        HalfDown "half-down" ["Ctrl-d"] "Half a page down";
        HalfUp "half-up" ["Ctrl-u"] "Half a page up";
        PageDown "page-down" ["PgDn"] "A page down";
        PageUp "page-up" ["PgUp"] "A page up";
        FoldAll "fold-all" ["z"] "Unfold everything, or fold all that has finished";
        Sort "sort" [","] "Sort the tree by start, cost, tokens, time or errors";
    }
    "Panes" {
        NextPane "next-pane" ["Tab"] "Next pane";
        PreviousPane "previous-pane" ["Shift-Tab"] "Previous pane";
        Agents "agents" ["1"] "The tree of agents and calls";
        Events "events" ["2"] "Every agent's events, in lanes";
        Details "details" ["3"] "Details of the selection";
        Output "output" ["4"] "Show or hide what servers and an attached program print";
        Open "zoom" ["Enter"] "Details on the full screen; in a list, open the entry";
        Back "back" ["Esc"] "Go back, or drop the search, filter or narrowing";
        Wrap "wrap" ["w"] "Wrap long lines, or not";
        Raw "raw" ["t"] "Formatted text, or the exact JSON of the request or event";
    }
    "Find" {
        Search "search" ["/"] "Search the events, or the text that has the focus";
        NextMatch "next-match" ["n"] "Next match";
        PreviousMatch "previous-match" ["N"] "Previous match";
        Filter "filter" ["f"] "Hide what a filter does not match; held calls always show";
        Subtree "subtree" ["o"] "Only this agent and those below it";
        Saw "saw" ["O"] "Only what this agent itself saw";
        Turn "turn" ["T"] "Only this turn of the user";
        NextTrouble "next-error" ["!"] "Next error, warning or finding";
        Findings "findings" ["W"] "Findings, and where time and cost went";
        Chart "chart" ["C"] "Org chart: models, instructions, tools and what each agent can reach";
    }
    "Time" {
        Earlier "earlier" ["["] "One event back";
        Later "later" ["]"] "One event forward";
        EarlierHere "earlier-here" ["{"] "One event back within this agent";
        LaterHere "later-here" ["}"] "One event forward within this agent";
        PreviousTurn "previous-turn" ["("] "Previous turn of the user";
        NextTurn "next-turn" [")"] "Next turn of the user";
        Goto "goto" ["#"] "Go to an event by its number";
        Follow "follow" ["F"] "Return to now, and follow";
        Play "play" ["P"] "Play the recording in time, or pause it";
        Slower "slower" ["<"] "Play at half the speed";
        Faster "faster" [">"] "Play at twice the speed";
    }
    "Run" {
        Pause "pause" ["Space"] "Pause or resume the run; in a recording, play or pause";
        Continue "continue" ["c", "F9"] "Continue; calls that need approval stay held";
        StepInto "step" ["s", "F7"] "Step, into a sub-agent";
        StepOver "step-over" ["S", "F8"] "Step over a delegation";
        StepOut "step-out" ["u", "F6"] "Step out to the parent";
        Break "break" ["b"] "Add a breakpoint, by default on this tool or agent";
        Breakpoints "breakpoints" ["B"] "List breakpoints: Enter switches one on or off, x deletes it";
        Message "message" ["m"] "Send the prompt, a follow-up, or a message to this running agent";
        Stop "stop" ["X"] "Stop this agent and give its parent the work so far (asks)";
        Cancel "cancel" ["x"] "Cancel this call or subtree (asks)";
        Input "input" ["I"] "Type a line to an attached program's stdin";
    }
    "Held" {
        NextHeld "next-held" ["p"] "Show the next hold";
        Approve "approve" ["a"] "Approve what the card shows; at a limit, double it";
        Edit "edit" ["e"] "Edit the arguments, the held result or the limit";
        EditOutside "editor" ["E"] "The same in $VISUAL or $EDITOR";
        Revert "revert" ["V"] "Drop the edit";
        Deny "deny" ["d"] "Deny, with a reason; at a request or a limit, stop the run";
        Answer "answer" ["i"] "Answer by hand; a repeat offers its recorded result";
        Always "always" ["A"] "Always allow (shows the rule, asks)";
    }
    "Again" {
        Again "again" ["r"] "Run this call again, as it was or edited, beside the original";
        Fork "fork" ["R"] "Fork here with other arguments, result, instructions, model or scenario";
        Switch "switch" ["-"] "Switch between a fork and its original";
        Compare "compare" ["="] "Compare a fork and its original side by side";
        Diff "diff" [] "Compare with another recording";
    }
    "General" {
        Copy "copy" ["y"] "Copy the whole value, through the terminal (OSC 52)";
        CopyEvent "copy-event" ["Y"] "Copy the event as JSON";
        Save "save" [] "Write the whole value to a new file";
        Pager "pager" ["v"] "Read the details in $PAGER";
        Recordings "recordings" ["L"] "List recent recordings";
        OpenFile "open" [] "Open a recording";
        Command "command" [":"] "Run any of these by name, such as :filter tool:book_* or :sort cost";
        Help "help" ["?", "F1"] "These keys";
        Mouse "mouse" ["F2"] "Leave the mouse to the terminal, for selecting text, or take it back";
        Redraw "redraw" ["Ctrl-l"] "Redraw";
        Suspend "suspend" ["Ctrl-z"] "Suspend; agents and the proxy wait meanwhile";
        Quit "quit" ["q", "Ctrl-c"] "Quit, which decides nothing (asks while agents work)";
    }
}

/// The keys of a prompt, where printable keys type.
pub const PROMPT_KEYS: [(&str, &str); 7] = [
    ("Enter", "Submit"),
    ("Esc", "Cancel"),
    ("Ctrl-j", "New line; so does Alt-Enter"),
    ("Tab", "Next argument, or complete a command or a path"),
    ("Up", "An earlier command, search or filter; Down goes back"),
    ("Ctrl-t", "Edit the arguments as one JSON object, to add or remove one"),
    ("Ctrl-o", "Edit this text in $VISUAL or $EDITOR"),
];

impl Action {
    pub fn of_key(key: &str) -> Option<Self> {
        BINDINGS.iter().find(|binding| binding.keys.contains(&key)).map(|binding| binding.action)
    }

    pub fn key(self) -> &'static str {
        BINDINGS[self as usize].keys.first().unwrap_or(&":")
    }
}

/// A key as the table spells it.
pub fn name(key: KeyEvent) -> String {
    let plain = match key.code {
        KeyCode::Char(' ') => "Space".into(),
        KeyCode::Char(c) => c.into(),
        KeyCode::F(n) => format!("F{n}"),
        KeyCode::BackTab => "Shift-Tab".into(),
        KeyCode::PageDown => "PgDn".into(),
        KeyCode::PageUp => "PgUp".into(),
        other => format!("{other:?}"),
    };
    let held = |modifier, name| if key.modifiers.contains(modifier) { name } else { "" };
    format!("{}{}{plain}", held(KeyModifiers::CONTROL, "Ctrl-"), held(KeyModifiers::ALT, "Alt-"))
}

pub fn groups() -> impl Iterator<Item = &'static [Binding]> {
    BINDINGS.chunk_by(|a, b| a.group == b.group)
}

#[cfg(test)]
mod tests {
    use std::{collections::HashSet, fmt::Write};

    use super::*;

    #[test]
    fn no_key_or_command_has_two_meanings() {
        let (mut keys, mut commands) = (HashSet::new(), HashSet::new());
        for binding in BINDINGS {
            assert!(commands.insert(binding.command), ":{}", binding.command);
            binding.keys.iter().for_each(|key| assert!(keys.insert(key), "{key}"));
        }
    }

    fn tables() -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        for group in groups() {
            writeln!(text, "\n## {}\n\n| Key | Command | Does |\n|---|---|---|", group[0].group)?;
            for Binding { keys, command, help, .. } in group {
                let keys: Vec<_> = keys.iter().map(|key| format!("`{key}`")).collect();
                let help = help.replace('$', "\\$").replace('*', "\\*");
                writeln!(text, "| {} | `:{command}` | {help} |", keys.join(" "))?;
            }
        }
        writeln!(text, "\n## In a prompt\n\n| Key | Does |\n|---|---|")?;
        for (key, help) in PROMPT_KEYS {
            writeln!(text, "| `{key}` | {} |", help.replace('$', "\\$"))?;
        }
        Ok(text)
    }

    #[test]
    fn the_manual_lists_these_keys() {
        const MARKER: &str = "<!-- The rest comes from src/tui/keys.rs: UPDATE_DOCS=1 cargo test --lib keys -->\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/keys.md");
        let manual = std::fs::read_to_string(path).unwrap();
        let (prose, listed) = manual.split_once(MARKER).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            return std::fs::write(path, format!("{prose}{MARKER}{}", tables().unwrap())).unwrap();
        }
        assert_eq!(listed, tables().unwrap(), "{MARKER}");
    }
}
