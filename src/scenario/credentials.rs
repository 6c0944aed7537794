//! Which parts of a value, a command line or a text may be credentials.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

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
pub fn credentials_in_args(args: &[impl AsRef<str>]) -> Vec<&str> {
    // In a script, `key = "customer"` names no credential, and masking that word would spoil results.
    let in_text = args.iter().flat_map(|arg| credentials_in_text(arg.as_ref())).filter(|found| looks_random(found));
    with_flags(args).flat_map(|(flag, arg)| credentials_in_arg(flag, arg)).chain(in_text).collect()
}

/// Each argument with the flag before it, if there is one.
pub(super) fn with_flags(args: &[impl AsRef<str>]) -> impl Iterator<Item = (&str, &str)> {
    let args = args.iter().map(AsRef::as_ref);
    let flags = args.clone().map(|arg| if arg.starts_with('-') && !arg.contains('=') { arg } else { "" });
    std::iter::once("").chain(flags).zip(args)
}

/// Finds `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, `Authorization: VALUE` and URLs.
///
/// Replay hashes a command without what this finds, so anything new belongs in [`credentials_in_text`].
pub(super) fn credentials_in_arg<'a>(flag: &str, arg: &'a str) -> Vec<&'a str> {
    match arg.split_once(['=', ':']) {
        _ if is_sensitive(flag) && !arg.starts_with('-') => credentials_in(flag, arg),
        Some((name, value)) if is_sensitive(name) && !name.contains([' ', '/']) => {
            credentials_in(name, value.trim_start().trim_start_matches("Bearer "))
        }
        _ => credentials_in_urls(arg),
    }
}

/// Finds them anywhere in a shell script, JSON or TOML: after a name that says so, or by the prefix of a known issuer.
pub(super) fn credentials_in_text(text: &str) -> Vec<&str> {
    const ISSUERS: [&str; 11] =
        ["sk-", "sk_", "gsk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "hf_", "AIza", "eyJ"];
    const SCHEMES: [&str; 3] = ["Bearer", "Basic", "Token"];
    let (mut found, mut rest, mut name, mut is_named) = (Vec::new(), text, "", false);
    let is_break = |c: char| c.is_whitespace() || "\"'\\,;&{}".contains(c);
    while let Some(start) = rest.find(|c| !is_break(c) && c != '=' && c != ':') {
        let (gap, from_word) = rest.split_at(start);
        // Only a flag names a value without `=` or `:`.
        is_named |= (gap.contains(['=', ':']) || name.starts_with("--")) && is_sensitive(name);
        is_named &= !gap.contains([',', ';', '&', '{', '\n']);
        let end = from_word.find(|c| is_break(c) || !is_named && (c == '=' || c == ':'));
        (name, rest) = from_word.split_at(end.unwrap_or(from_word.len()));
        if SCHEMES.contains(&name) {
            continue;
        }
        let is_issued = ISSUERS.iter().any(|issuer| name.starts_with(issuer)) && looks_random(name);
        let is_literal = name.len() >= 8 && !name.starts_with(['-', '/', '.', '~']) && !name.contains(['(', '[', '$']);
        found.extend((is_issued || is_named && is_literal).then_some(name));
        is_named = false;
    }
    found
}

pub(super) fn credentials_in_urls(text: &str) -> Vec<&str> {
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
        assert_eq!(credentials_in_args(&["f(); key = 'customer'; token = '16C7e42F292c69'"]), ["16C7e42F292c69"]);
    }
}
