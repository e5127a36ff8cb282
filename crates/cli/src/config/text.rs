//! A configuration's text, and errors that point into it.
//!
//! An error gives the line's number but never the line, which may hold a password.

use std::fmt::Display;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tjnl_model::Fault;
use tjnl_model::rules::Origin;
use toml::Spanned;

use super::values::local_path;
use crate::exit::usage;
use crate::output::shown;

const MAX_BYTES: u64 = 4 << 20;

pub(crate) struct Text {
    pub(super) path: PathBuf,
    content: String,
    /// The variable behind each line, if it was made from the environment and is no file.
    variables: Vec<&'static str>,
}

impl Text {
    pub(crate) fn new(path: &Path, content: &str) -> Self {
        Self { path: path.to_owned(), content: content.to_owned(), variables: Vec::new() }
    }

    /// A text of these lines, whose errors name the variable that is given with each.
    pub(super) fn of_variables(lines: Vec<(&'static str, String)>) -> Self {
        let (variables, lines): (_, Vec<_>) = lines.into_iter().unzip();
        Self { path: PathBuf::new(), content: lines.join("\n"), variables }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Fault> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| usage(format!("cannot read the configuration {path:?}: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(usage(format!("{path:?} is over 4 MiB, so it is not a configuration")));
        }
        let content = tjnl_text::decode(&bytes).map_err(|e| usage(format!("{path:?}: {e}")))?;
        Ok(Self::new(path, content))
    }

    /// The directory that its paths are relative to.
    pub(super) fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        toml::from_str(&self.content).map_err(|error| {
            self.error(error.span().unwrap_or_default(), error.message().trim_end())
        })
    }

    pub(super) fn error(&self, span: Range<usize>, problem: impl Display) -> Fault {
        usage(self.origin(span).says(problem))
    }

    pub(super) fn origin(&self, span: Range<usize>) -> Origin {
        let before = self.content.bytes().take(span.start);
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        Origin::new(match self.variables.get(line - 1) {
            Some(&variable) => variable.to_owned(),
            None => format!("{}, line {line}", shown(&self.path)),
        })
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
