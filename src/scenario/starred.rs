//! A scenario's text without its credentials, for an error to quote.

use toml_parser::{Source, lexer::TokenKind};

use super::{
    credentials::{credentials_in, credentials_in_args, credentials_in_text},
    withhold::{replaced, span},
};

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

/// The values under `env` and `headers`, and strings of several lines whose key says that they are credentials.
fn private_values(toml: &str) -> Vec<&str> {
    use TokenKind::*;
    let mut tokens = Source::new(toml).lex().filter(|token| token.kind() != Whitespace).peekable();
    let (mut found, mut key, mut depth, mut is_value, mut is_header) = (Vec::new(), "", 0u32, false, false);
    let (mut is_in_private_table, mut private_depth) = (false, None);
    while let Some(token) = tokens.next() {
        let text = toml[token.span().start()..token.span().end()].trim_matches(QUOTES);
        match token.kind() {
            LeftSquareBracket if !is_value => (is_header, is_in_private_table) = (true, false),
            LeftSquareBracket | LeftCurlyBracket => depth += 1,
            RightSquareBracket | RightCurlyBracket => depth = depth.saturating_sub(1),
            Equals => is_value = true,
            Newline if depth == 0 => (is_value, is_header, private_depth) = (false, false, None),
            Comma if depth > 0 => private_depth = private_depth.filter(|&from| from < depth),
            Newline | Comma | Dot | Comment | Whitespace | Eof => {}
            // Outside a table, `NAME = abc=` is a value that lacks its quotes.
            _ if !is_value || depth > 0 && tokens.peek().is_some_and(|next| next.kind() == Equals) => {
                key = text;
                if matches!(key, "env" | "headers") {
                    is_in_private_table |= is_header;
                    private_depth.get_or_insert(depth);
                }
            }
            _ if is_in_private_table || private_depth.is_some() => found.push(text),
            MlBasicString | MlLiteralString => found.extend(credentials_in(key, text)),
            _ => {}
        }
    }
    found
}
