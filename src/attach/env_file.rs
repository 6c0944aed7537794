//! `.env` files: which ones a program may load, and what they say.
//!
//! They are read as python-dotenv reads them. dotenvy follows the shell instead: it refuses `A=two words` and expands
//! the `$` in a password.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use regex::{Captures, Regex};

use super::Program;

pub type Variables = BTreeMap<String, String>;

/// Libraries look for these in the folders above, too.
const USUAL: [&str; 2] = [".env", ".env.local"];
/// No program loads `.env.example`.
const UNUSED: [&str; 7] = ["example", "sample", "template", "dist", "bak", "old", "swp"];

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    let value = r#"[ \t]*'((?s:\\.|[^'\\])*)'|[ \t]*"((?s:\\.|[^"\\])*)"|([ \t]*(?:[^'"\s].*)?)"#;
    regex(&format!(r"(?m)^[ \t]*(?:export[ \t]+)?'?([^=#:'\s]+)'?[ \t]*=(?:{value})[ \t]*(?:#.*)?$"))
});
/// What some parser or other takes for the start of an assignment.
static NAMING: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?m)^[ \t]*(?:(?i:export|set)[ \t]+)?['"]?(\w+)['"]?[ \t]*[=:]"#));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{([^}:]*)(?::-([^}]*))?\}"));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r#"\\([\\'"nrt])"#));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"\s#.*"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

#[derive(Default)]
pub struct EnvFile {
    pub path: PathBuf,
    pub variables: Variables,
    /// Those that it sets to something that bough cannot work out.
    pub unclear: BTreeSet<String>,
}

impl EnvFile {
    /// `${NAME}` is looked up in the lines before, and then in `environment`.
    pub fn read(path: &Path, environment: &Variables) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let (mut file, mut starts) = (Self { path: path.into(), ..Self::default() }, BTreeSet::new());
        for assignment in ASSIGNMENT.captures_iter(&text) {
            starts.insert(assignment.get_match().start());
            file.set(&assignment[1], &unquoted(&assignment), environment);
        }
        let unread = NAMING.captures_iter(&text).filter(|line| !starts.contains(&line.get_match().start()));
        file.unclear.extend(unread.map(|line| line[1].to_owned()));
        Ok(file)
    }

    fn set(&mut self, name: &str, written: &str, environment: &Variables) {
        let mut is_clear = true;
        let value = REFERENCE.replace_all(written, |reference: &Captures| {
            let known = self.variables.get(&reference[1]).or(environment.get(&reference[1]));
            let value = known.map(String::as_str).or(reference.get(2).map(|default| default.as_str()));
            is_clear &= value.is_some() && !self.unclear.contains(&reference[1]);
            value.unwrap_or_default().to_owned()
        });
        if !is_clear || value.is_empty() != written.is_empty() {
            self.unclear.insert(name.into());
        }
        self.variables.insert(name.into(), value.into());
    }

    /// Whether `load_dotenv()` and its like would take a file of this name.
    pub fn is_usual(&self) -> bool {
        USUAL.iter().any(|name| self.path.ends_with(name))
    }

    /// Every file that the program might load. One too many costs a flag, and one too few may cost a key.
    pub fn near(program: Option<&Program>, environment: &Variables) -> Result<Vec<Self>> {
        let folder = program.map_or_else(std::env::current_dir, |program| Ok(program.folder.clone()))?;
        let (mut paths, mut folders) = (IndexSet::new(), IndexSet::from([folder]));
        for path in program.into_iter().flat_map(named_paths) {
            if path.is_dir() {
                folders.extend(entries(&path).into_iter().filter(|path| path.is_dir()).chain([path]));
            } else {
                folders.extend(path.parent().map(Path::to_owned));
                paths.extend(Some(path).filter(|path| name(path).starts_with(".env") || name(path).ends_with(".env")));
            }
        }
        for folder in folders {
            let nearest = |name| folder.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file());
            paths.extend(USUAL.into_iter().filter_map(nearest));
            let is_used = |kind: &str| !kind.split('.').any(|part| UNUSED.contains(&part));
            paths.extend(entries(&folder).into_iter().filter(|it| name(it).strip_prefix(".env.").is_some_and(is_used)));
        }
        // The program cannot read a file that bough cannot.
        Ok(paths.iter().filter(|path| path.is_file()).filter_map(|path| Self::read(path, environment).ok()).collect())
    }
}

fn unquoted(assignment: &Captures) -> String {
    let Some(quoted) = assignment.get(2).or(assignment.get(3)) else {
        return COMMENT.replace(&assignment[4], "").trim().into();
    };
    let unescape = |escape: &Captures| match (&escape[1], assignment.get(3).is_some()) {
        ("n", true) => "\n".into(),
        ("r", true) => "\r".into(),
        ("t", true) => "\t".into(),
        ("\\" | "'", _) | (_, true) => escape[1].to_owned(),
        _ => escape[0].to_owned(),
    };
    ESCAPE.replace_all(quoted.as_str(), unescape).into()
}

/// The files and folders that a command names: as a path, in `--flag=path`, in a shell line, or as `pkg.app:app`.
fn named_paths(program: &Program) -> Vec<PathBuf> {
    let mut names = Vec::new();
    // An interpreter's own folder says nothing about the program.
    let words = program.words.iter().skip(usize::from(Path::new(&program.words[0]).is_absolute()));
    for word in words.map(|word| word.to_string_lossy()) {
        for part in word.split([' ', '=', ';', '"', '\'']).chain([&*word]).filter(|part| !part.is_empty()) {
            names.push(part.to_owned());
            if part.starts_with(char::is_alphabetic) {
                let module = part.split(':').next().unwrap_or(part).replace('.', "/");
                names.extend([format!("{module}.py"), format!("src/{module}.py"), format!("src/{module}"), module]);
            }
        }
    }
    // Without a folder, ADK serves the agents below the working one.
    names.extend(program.words.iter().any(|word| Path::new(word).ends_with("adk")).then(String::new));
    names.into_iter().map(|name| program.folder.join(name)).filter(|path| path.exists()).collect()
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
