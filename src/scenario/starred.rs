//! A scenario's text without its credentials, for an error to quote.

use toml_parser::{
    Source,
    lexer::{Token, TokenKind},
};

use super::{
    credentials::{credentials_in, credentials_in_args, credentials_in_text},
    withhold::replaced,
};
use crate::text::span;

const PRIVATE: [&str; 2] = ["env", "headers"];
const QUOTES: [char; 2] = ['"', '\''];

/// TOML, valid or not, with stars for credentials and for the values of `env` and `headers`. Nothing moves.
pub fn starred(toml: &str) -> String {
    let mut found: Vec<_> = private_values(toml).into_iter().flat_map(str::lines).collect();
    for line in toml.lines() {
        let strings: Vec<_> = line.split(QUOTES).skip(1).step_by(2).collect();
        found.extend(strings.iter().filter(|text| credentials_in("", text) == [**text]));
        found.extend(credentials_in_text(line));
        found.extend(credentials_in_args(&strings).into_iter().map(|part| &toml[span(toml, part)]));
    }
    replaced(toml, found.into_iter().map(|part| span(toml, part)).collect(), |len| "*".repeat(len))
}

/// All but the keys under `env` and `headers`, and strings of several lines whose key says that they are credentials.
fn private_values(toml: &str) -> Vec<&str> {
    use TokenKind::*;
    let mut tokens = Source::new(toml).lex().filter(|token| token.kind() != Whitespace).peekable();
    let (mut found, mut key, mut depth, mut expects_key, mut is_header) = (Vec::new(), "", 0u32, true, false);
    let (mut is_in_private_table, mut private_depth) = (false, None);
    while let Some(token) = tokens.next() {
        let text = toml[token.span().start()..token.span().end()].trim_matches(QUOTES);
        let (next, is_private) = (tokens.peek().map(Token::kind), is_in_private_table || private_depth.is_some());
        match token.kind() {
            LeftSquareBracket if expects_key && depth == 0 => (is_header, is_in_private_table) = (true, false),
            LeftSquareBracket | LeftCurlyBracket => (depth, expects_key) = (depth + 1, true),
            RightSquareBracket | RightCurlyBracket => depth = depth.saturating_sub(1),
            Newline if depth == 0 => (expects_key, is_header, private_depth) = (true, false, None),
            Comma if depth > 0 => (expects_key, private_depth) = (true, private_depth.filter(|&from| from < depth)),
            Comment if is_private || PRIVATE.iter().any(|name| text.contains(name)) => found.push(&text[1..]),
            Newline | Comma | Dot | Equals | Comment | Whitespace | Eof => {}
            kind => {
                // In a file with mistakes, a key may be out of place or lack its `=`, and a value may end with one.
                if PRIVATE.contains(&text.trim_end_matches(':')) && (expects_key || matches!(next, Some(Equals | Dot)))
                {
                    is_in_private_table |= is_header;
                    private_depth.get_or_insert(depth);
                } else if expects_key && (is_header || next == Some(Equals)) {
                    key = text;
                } else if is_private {
                    found.push(text);
                } else if matches!(kind, MlBasicString | MlLiteralString) {
                    found.extend(credentials_in(key, text));
                }
                expects_key &= next == Some(Dot);
            }
        }
    }
    found
}
