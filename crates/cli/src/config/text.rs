//! A configuration's text, and errors that point into it.
//!
//! An error gives the line's number but never the line, which may hold a password.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tjnl_model::Fault;
use toml::Spanned;

use super::local_path;
use crate::exit::usage;
use crate::output::shown;

const MAX_BYTES: u64 = 4 << 20;

pub(crate) struct Text {
    pub(super) path: PathBuf,
    content: String,
}

impl Text {
    pub(crate) fn new(path: &Path, content: &str) -> Self {
        Self { path: path.to_owned(), content: content.trim_start_matches('\u{FEFF}').to_owned() }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        use std::io::Read;
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| usage(format!("cannot read the configuration {path:?}: {error}")))?;
        let problem = match str::from_utf8(&bytes) {
            _ if bytes.len() as u64 > MAX_BYTES => "is over 4 MiB, so it is not a configuration",
            _ if bytes.iter().take(4).any(|&byte| byte == 0) => "is UTF-16; save it as UTF-8",
            Ok(content) => return Ok(Self::new(path, content)),
            Err(_) => "is not UTF-8; save it as UTF-8",
        };
        Err(usage(format!("{path:?} {problem}")))
    }

    /// The directory that its paths are relative to.
    pub(super) fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        toml::from_str(&self.content).map_err(|error| {
            let message = error.message().trim_end();
            // Serde's words for a wrong key are: unknown field `KEY`, expected one of `A`, `B`.
            let mut quoted = message.split('`').skip(1).step_by(2);
            let problem = match quoted.next() {
                Some(key) if message.starts_with("unknown field") => {
                    format!("unknown key `{key}`{}", did_you_mean(key, &quoted.collect::<Vec<_>>()))
                }
                _ => message.replace("missing field", "this section lacks the key"),
            };
            let span = error.span().unwrap_or_default();
            match slip(self.line_at(span.start), message) {
                Some(slip) => self.error(span, format!("{slip} ({problem})")),
                None => self.error(span, problem),
            }
        })
    }

    fn line_at(&self, offset: usize) -> &str {
        let before = self.content.get(..offset).unwrap_or_default();
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        self.content[start..].lines().next().unwrap_or_default()
    }

    pub(super) fn error(&self, span: Range<usize>, problem: impl Display) -> Fault {
        let before = self.content.bytes().take(span.start);
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        usage(format!("{}, line {line}: {problem}", shown(&self.path)))
    }

    /// Replaces each `${NAME}` with that environment variable. `$${` stands for `${`.
    pub(super) fn expand(&self, value: &Spanned<String>) -> Result<String, Fault> {
        let (mut expanded, mut rest) = (String::new(), value.get_ref().as_str());
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                rest = after;
                continue;
            }
            let is_name = |name: &str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name))
            else {
                let problem = "`${` does not start a ${VARIABLE}; write `$${` to mean `${` itself";
                return Err(self.error(value.span(), problem));
            };
            let found = std::env::var(name).map_err(|_| {
                self.error(value.span(), format!("the environment variable {name} is not set"))
            })?;
            expanded.extend([before, &found]);
            rest = after;
        }
        Ok(expanded + rest)
    }

    /// A path with its variables expanded, taken from the configuration's directory.
    pub(super) fn path(&self, value: &Spanned<String>) -> Result<PathBuf, Fault> {
        let path = local_path(self.expand(value)?.into());
        Ok(self.dir().join(path.map_err(|problem| self.error(value.span(), problem))?))
    }
}

/// The likely cause of a parser's complaint about a line, where its own words would puzzle.
fn slip(line: &str, complaint: &str) -> Option<&'static str> {
    let line = line.split('#').next().unwrap_or_default();
    Some(match () {
        () if complaint.ends_with("map, expected a sequence") => {
            "this section may come several times, so write its name in [[double brackets]]"
        }
        () if complaint.ends_with("expected a sequence") => {
            "this is a list, so put it in [brackets]"
        }
        () if line.contains(['“', '”', '„', '‘', '’']) => {
            "a typographic quote is no quote; type \""
        }
        () if line.contains(['\u{a0}', '\u{3000}']) => {
            "a no-break or wide space is no space; retype it"
        }
        () if line.contains('\\')
            && (complaint.contains("escape") || complaint.contains("unicode")) =>
        {
            "a backslash starts an escape in double quotes; use 'single quotes'"
        }
        () => return None,
    })
}

/// The end of a sentence about a wrong word: the nearest right one, and the others.
pub(crate) fn did_you_mean(wrong: &str, right: &[impl AsRef<str>]) -> String {
    let mut right: Vec<_> = right.iter().map(AsRef::as_ref).collect();
    let wrong: String = wrong.chars().take(100).flat_map(char::to_lowercase).collect();
    let likeness = |word: &str| strsim::jaro_winkler(&wrong, &word.to_lowercase());
    right.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.cmp(b)));
    right.dedup();
    match right.as_slice() {
        [] => String::new(),
        [only] => format!("; did you mean `{only}`?"),
        [nearest, others @ ..] => {
            format!("; did you mean `{nearest}`? The others are {}", others.join(", "))
        }
    }
}
