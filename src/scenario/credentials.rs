//! Which parts of a scenario may be credentials, and the copy without them that goes into a recording.

use std::{collections::BTreeMap, path::Path, sync::LazyLock};

use regex::Regex;

use super::{
    Action, Scenario,
    template::{Piece, pieces},
};

const WITHHELD: &str = "[withheld]";

impl Scenario {
    /// A copy without the literal values of `env` and `headers`, or any credential in a URL or a command.
    pub fn for_recording(&self) -> Self {
        let mut copy = self.clone();
        for server in copy.servers.values_mut() {
            withhold_values(&mut server.env);
            withhold_values(&mut server.headers);
            server.args = withhold_args(&server.args);
            server.url = server.url.as_deref().map(withhold_within);
        }
        for provider in copy.providers.values_mut() {
            withhold_values(&mut provider.headers);
            provider.key_command = withhold_args(&provider.key_command);
            provider.base_url = withhold_within(&provider.base_url);
        }
        for tool in copy.tools.values_mut() {
            if let Action::Command { command, env, .. } = &mut tool.action {
                withhold_values(env);
                *command = withhold_args(command);
            }
        }
        copy.withheld |= copy != *self;
        copy
    }
}

/// Keeps only the references, and the word that says what kind of token follows.
fn withhold_values(values: &mut BTreeMap<String, String>) {
    for (name, value) in values {
        *value = rewrite(value, name, |literal| {
            let harmless = ["", "Bearer", "Basic", "Token"].contains(&literal.trim());
            if harmless { literal.into() } else { WITHHELD.into() }
        });
    }
}

/// A command line without the credentials that are written in it.
pub fn withhold_args(args: &[String]) -> Vec<String> {
    let withhold = |(name, arg): (&str, &String)| {
        let arg = rewrite(arg, name, str::to_owned);
        without(&arg, credentials_in_arg(name, &arg))
    };
    with_flags(args).map(withhold).collect()
}

fn withhold_within(url: &str) -> String {
    let url = rewrite(url, "", str::to_owned);
    without(&url, credentials_in_urls(&url))
}

fn without(text: &str, credentials: Vec<&str>) -> String {
    let literals = credentials.into_iter().flat_map(pieces).filter_map(|piece| match piece {
        Piece::Literal(literal) => Some(literal).filter(|literal| literal.contains(char::is_alphanumeric)),
        Piece::Reference { .. } => None,
    });
    // By position, since a short password may also occur elsewhere in the text.
    let mut spans: Vec<_> = literals.map(|part| (part.as_ptr().addr() - text.as_ptr().addr(), part.len())).collect();
    spans.sort_unstable();
    let (mut kept, mut rest) = (String::new(), 0);
    for (start, length) in spans {
        if start >= rest {
            kept.extend([&text[rest..start], WITHHELD]);
        }
        rest = rest.max(start + length);
    }
    kept + &text[rest..]
}

/// Passes the text between references through `literal`, and drops the defaults that may be credentials.
fn rewrite(text: &str, setting: &str, literal: impl Fn(&str) -> String) -> String {
    let piece = |piece| match piece {
        Piece::Literal(text) => literal(text),
        Piece::Reference { name, default: Some(default) }
            if credentials_in(name, default).is_empty() && credentials_in(setting, default).is_empty() =>
        {
            format!("${{{name}:-{default}}}")
        }
        Piece::Reference { name, .. } => format!("${{{name}}}"),
    };
    pieces(text).into_iter().map(piece).collect()
}

/// The parts of a variable's or a header's value that may be credentials. Paths and ordinary words are none.
pub fn credentials_in<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let whole = if is_sensitive(name) {
        let is_path = value.contains('/') && Path::new(value).exists();
        !is_path && !value.is_empty()
    } else {
        looks_random(value)
    };
    if whole { vec![value] } else { credentials_in_urls(value) }
}

/// The same for a command line, in which a flag names the value that follows it.
pub fn credentials_in_args(args: &[String]) -> Vec<&str> {
    with_flags(args).flat_map(|(flag, arg)| credentials_in_arg(flag, arg)).collect()
}

/// Each argument with the flag before it, if there is one.
fn with_flags(args: &[String]) -> impl Iterator<Item = (&str, &String)> {
    let flags = args.iter().map(|arg| if arg.starts_with('-') && !arg.contains('=') { arg } else { "" });
    std::iter::once("").chain(flags).zip(args)
}

/// Finds `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and URLs.
fn credentials_in_arg<'a>(flag: &str, arg: &'a str) -> Vec<&'a str> {
    match arg.split_once(['=', ':']) {
        _ if is_sensitive(flag) && !arg.starts_with('-') => credentials_in(flag, arg),
        Some((name, value)) if is_sensitive(name) && !name.contains([' ', '/']) => {
            credentials_in(name, value.trim_start().trim_start_matches("Bearer "))
        }
        _ => credentials_in_urls(arg),
    }
}

fn credentials_in_urls(text: &str) -> Vec<&str> {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?:://(?:([^/ ]*)@)?|^\$\{[^}]*\})[^/?# ]*([^?# "']*)(?:\?([^# "']*))?"#;
        Regex::new(pattern).expect("a valid pattern")
    });
    if !text.contains(['?', '/']) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for url in URL.captures_iter(text) {
        let [user, path, query] = [1, 2, 3].map(|n| url.get(n).map_or("", |part| part.as_str()));
        // The user's name goes too, unless a password follows: it may be the token.
        found.push(user.split_once(':').filter(|(name, _)| !looks_random(name)).map_or(user, |(_, password)| password));
        found.extend(path.split('/').filter(|segment| segment.len() >= 24 && looks_random(segment)));
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        found.extend(pairs.filter(|(name, value)| is_sensitive(name) || looks_random(value)).map(|(_, value)| value));
    }
    found.retain(|part| !part.is_empty());
    found
}

fn is_sensitive(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["key", "token", "secret", "password", "passwd", "passphrase", "signature"];
    const WORDS: [&str; 9] =
        ["auth", "authorization", "cookie", "credential", "credentials", "pass", "pat", "pw", "sig"];
    const PLACES: [&str; 6] = ["file", "path", "dir", "url", "host", "name"];
    let name = name.to_ascii_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let secret = |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    words.iter().any(secret) && !words.last().is_some_and(|last| PLACES.contains(last))
}

/// Long, and with a mix of characters that no word, date, address or file name has.
fn looks_random(value: &str) -> bool {
    let count = |kind: fn(&u8) -> bool| value.bytes().filter(kind).count();
    let (digits, upper, lower) =
        (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let mixed = digits > 0 && upper + lower > 2 || upper > 5 && lower > 5;
    let file_name = value.rsplit_once('.').is_some_and(|(_, extension)| extension.len() <= 7);
    let path = value.starts_with(['/', '.', '~']) || value.contains('/') && upper < 5;
    let date = value.get(..10).is_some_and(|start| start.parse::<jiff::civil::Date>().is_ok());
    value.len() >= 12 && mixed && !value.contains([' ', ':', '$']) && !file_name && !path && !date && !is_worded(value)
}

/// A name such as `reports2027-prod` or `gpt-4o-mini`, unless it says that it is a secret.
fn is_worded(value: &str) -> bool {
    let is_word = |part: &str| {
        let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_plain = letters.len() <= 12 && letters.chars().skip(1).all(char::is_lowercase);
        part.len() <= 2 || is_plain && part.len() - letters.len() <= 4
    };
    value.split(['-', '_']).all(is_word) && !is_sensitive(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_paths_and_words() {
        let ordinary = [
            ("LEDGER", "/tmp/Ab3dEf6hIj9kLm/ledger"),
            ("LEDGER", "bookings-2027.txt"),
            ("DATA", "data/run2027/out"),
            ("MODE", "production"),
            ("REGION", "ap-southeast-2"),
            ("MODEL", "gpt-4o-mini-2024-07-18"),
            ("DB", "Customers2027"),
            ("SINCE", "2027-03-06T10"),
            ("AUTHOR", "A. N. Other"),
            ("KEY_FILE", "keys/service.pem"),
            ("API", "https://api.example.com/v1/items?page=2"),
        ];
        for (name, value) in ordinary {
            assert_eq!(credentials_in(name, value), [""; 0], "{name}={value}");
        }
        for (name, value) in [
            ("DB_PASSWORD", "swordfish"),
            ("x-api-key", "/abc/def"),
            ("X", "ghp_16C7e42F292c69"),
            ("X", "my-secret-123"),
        ] {
            assert_eq!(credentials_in(name, value), [value]);
        }
        assert_eq!(credentials_in("DB", "postgres://app:p@ss@db/main?sslmode=require&apikey=abc"), ["p@ss", "abc"]);
    }

    #[test]
    fn command_lines_keep_all_but_their_credentials() {
        let cases = [
            ("serve.py --port 80 --api-key abc -v", "serve.py --port 80 --api-key [withheld] -v"),
            ("--token=abc -e GH_TOKEN=def --token ${T:-abc}", "--token=[withheld] -e GH_TOKEN=[withheld] --token ${T}"),
            ("Authorization:${AUTH} ${DIR:-data}/x", "Authorization:${AUTH} ${DIR:-data}/x"),
            (
                "pg://app:p@host/app https://u:${PW}@h/?key=${K}",
                "pg://app:[withheld]@host/app https://u:${PW}@h/?key=${K}",
            ),
            ("https://h/s/0123456789abcdef01234567/mcp", "https://h/s/[withheld]/mcp"),
            ("${BASE}/mcp?token=abc ${URL:-https://u:p@h}", "${BASE}/mcp?token=[withheld] ${URL}"),
        ];
        for (line, expected) in cases {
            let withheld = withhold_args(&line.split(' ').map(String::from).collect::<Vec<_>>());
            assert_eq!(withheld.join(" "), expected);
            assert_eq!(withhold_args(&withheld), withheld, "withholding twice changes nothing");
        }
    }
}
