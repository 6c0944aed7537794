//! A copy of a scenario without its credentials, for a recording.

use std::{collections::BTreeMap, ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    Action, Scenario, Tool,
    credentials::{credentials_in, credentials_in_arg, credentials_in_text, credentials_in_urls, with_flags},
    template::{Piece, pieces},
};
use crate::{event::Hash, text::span};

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
            // Such a command may be no more than `echo KEY`.
            let withhold = |arg: &String| without(arg, credentials_in("", arg));
            provider.key_command = withhold_args(&provider.key_command).iter().map(withhold).collect();
            provider.base_url = withhold_within(&provider.base_url);
        }
        for tool in copy.tools.values_mut() {
            let definition = tool.definition();
            tool.script = Some(tool.script()).filter(|&script| script != Hash::default());
            if let Action::Command { command, env, .. } = &mut tool.action {
                withhold_values(env);
                *command = withhold_args(command);
            }
            if tool.definition() != definition {
                tool.definition = Some(definition);
            }
        }
        copy.withheld |= copy != *self;
        copy
    }
}

impl Tool {
    /// By this a replay notices that a tool has changed. It is the same for the file and for a recording's copy.
    pub fn definition(&self) -> Hash {
        self.definition.unwrap_or_else(|| match &self.action {
            Action::Agent(_) => Hash::default(),
            Action::Canned { result, .. } => Hash::of("canned").then(result),
            Action::Command { command, .. } => {
                with_flags(command).map(withhold_arg).fold(Hash::of("command"), Hash::then)
            }
        })
    }

    /// Of a script that begins like `TOKEN=…`, which [`Self::definition`] takes for one credential and leaves out.
    pub fn script(&self) -> Hash {
        let Action::Command { command, .. } = &self.action else { return Hash::default() };
        let scripts = with_flags(command).filter_map(hidden_script).map(|it| rewrite(it, "", str::to_owned));
        let hash = |hash: Hash, script: String| {
            let words: Vec<_> = SHELL_WORD.find_iter(&script).map(|word| word.as_str()).collect();
            let in_words = with_flags(&words).flat_map(|(flag, word)| credentials_in_arg(flag, word));
            hash.then(without(&script, in_words.chain(credentials_in_text(&script))))
        };
        self.script.unwrap_or_else(|| scripts.fold(Hash::default(), hash))
    }
}

static SHELL_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"('[^']*'|"[^"]*"|`[^`]*`|\$\([^)]*\)|\\.|[^ \t\n;&|])+"#).expect("a valid pattern"));

/// What follows the first word, if the argument is a script and not just a password with spaces in it.
fn hidden_script<'a>((flag, arg): (&str, &'a str)) -> Option<&'a str> {
    credentials_in_arg(flag, arg).first().filter(|found| arg.ends_with(**found))?;
    let rest = &arg[SHELL_WORD.find(arg).filter(|word| word.as_str().contains('='))?.end()..];
    let is_script = flag.ends_with('c') || ["; ", "&& ", "| ", "\n"].iter().any(|mark| rest.contains(mark));
    (is_script && !rest.is_empty()).then_some(rest)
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
    with_flags(args).map(withhold_arg).map(|arg| without(&arg, literals(&arg).flat_map(credentials_in_text))).collect()
}

fn withhold_arg((flag, arg): (&str, &str)) -> String {
    let arg = rewrite(arg, flag, str::to_owned);
    without(&arg, credentials_in_arg(flag, &arg))
}

fn withhold_within(url: &str) -> String {
    let url = rewrite(url, "", str::to_owned);
    without(&url, credentials_in_urls(&url))
}

fn literals(text: &str) -> impl Iterator<Item = &str> {
    pieces(text).into_iter().filter_map(|piece| match piece {
        Piece::Literal(literal) => Some(literal).filter(|literal| literal.contains(char::is_alphanumeric)),
        Piece::Reference { .. } => None,
    })
}

/// By position, since a short password may also occur elsewhere in the text.
fn without<'a>(text: &'a str, credentials: impl IntoIterator<Item = &'a str>) -> String {
    let spans = credentials.into_iter().flat_map(literals).map(|part| span(text, part));
    replaced(text, spans.collect(), |_| WITHHELD.into())
}

/// Spans that overlap are replaced as one. `by` gets the length.
pub(super) fn replaced(text: &str, mut spans: Vec<Range<usize>>, by: impl Fn(usize) -> String) -> String {
    spans.sort_unstable_by_key(|span| span.start);
    let (mut spans, mut kept, mut rest) = (spans.into_iter().peekable(), String::new(), 0);
    while let Some(Range { start, mut end }) = spans.next() {
        while let Some(next) = spans.next_if(|next| next.start < end) {
            end = end.max(next.end);
        }
        kept.extend([&text[rest..start], &by(end - start)]);
        rest = end;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_inside_an_argument() {
        let cases = [
            ("curl -H 'Authorization: Bearer swordfish' x", "curl -H 'Authorization: Bearer [withheld]' x"),
            ("cd x && TOKEN=swordfish ./t --key swordfish", "cd x && TOKEN=[withheld] ./t --key [withheld]"),
            (r#"{"city": "Kozhikode", "apiKey": "swordfish"}"#, r#"{"city": "Kozhikode", "apiKey": "[withheld]"}"#),
            ("ghp_16C7e42F292c69", "[withheld]"),
        ];
        for (arg, expected) in cases {
            assert_eq!([withhold_args(&[arg.into()]), withhold_args(&[expected.into()])], [[expected]; 2]);
        }
        for arg in ["sorted(rows, key=itemgetter(1))", "x; t --token ${T} --key /etc/service.pem", "the key question"] {
            assert_eq!(withhold_args(&[arg.into()]), [arg]);
        }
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
