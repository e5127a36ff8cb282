//! The options of MySQL's clients, wherever they were given.
//!
//! No message repeats a name or a value that was given, since a mistyped password may be in either.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use tjnl_endpoint::{ExposeSecret, SecretString};
use tjnl_model::did_you_mean;

use crate::Error;

/// The options of a URL and of an option file.
const KNOWN: &[&str] = &[
    "connect-timeout",
    "get-server-public-key",
    "host",
    "password",
    "port",
    "protocol",
    "server-public-key-path",
    "socket",
    "ssl",
    "ssl-ca",
    "ssl-capath",
    "ssl-cert",
    "ssl-crl",
    "ssl-crlpath",
    "ssl-key",
    "ssl-mode",
    "ssl-verify-server-cert",
    "tls-version",
    "user",
];
/// These choose the option files, so only a URL can have them.
const FILE_CHOICES: &[&str] = &["defaults-extra-file", "defaults-file", "no-defaults"];
/// These make a client stricter than we can be, so they are refused and not passed over.
pub(crate) const UNSUPPORTED: &[&str] = &["ssl-cipher", "ssl-fp", "ssl-fplist", "tls-ciphersuites"];

/// Options by name. Of two with one name, the later counts.
#[derive(Clone, Default)]
pub(crate) struct Options(BTreeMap<&'static str, Given>);

/// A value, and where it is from.
#[derive(Clone)]
pub(crate) struct Given {
    pub(crate) value: SecretString,
    /// It follows "in" in a message.
    pub(crate) origin: String,
    /// Where a relative path starts.
    pub(crate) base: PathBuf,
    pub(crate) rank: Rank,
}

/// Which of two different options has the last word on one matter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rank {
    Variable,
    /// With the number of options that were read before it.
    ClientGroup(usize),
    OwnGroup(usize),
    Url,
}

impl Rank {
    /// Whether it is of a higher kind, whatever the order of the lines.
    pub(crate) fn outranks(self, other: Self) -> bool {
        self > other && discriminant(&self) != discriminant(&other)
    }
}

/// The option that a name stands for. Letter case does not count, and `_` is `-`.
pub(crate) fn known(name: &str, rank: Rank) -> Option<&'static str> {
    let name = name.to_ascii_lowercase().replace('_', "-");
    choices(rank).chain(UNSUPPORTED.iter().copied()).find(|known| *known == name)
}

/// The refusal of a name that is not [`known`].
pub(crate) fn unknown(name: &str, place: &str, rank: Rank) -> Error {
    let choices: Vec<_> = choices(rank).collect();
    Error::settings(format!("{place} is no known option{}", did_you_mean(name, &choices)))
}

fn choices(rank: Rank) -> impl Iterator<Item = &'static str> {
    KNOWN.iter().chain(if rank == Rank::Url { FILE_CHOICES } else { &[] }).copied()
}

impl Options {
    pub(crate) fn set(&mut self, name: &'static str, given: Given) {
        self.0.insert(name, given);
    }

    pub(crate) fn add(&mut self, others: &Self) {
        self.0.extend(others.0.clone());
    }

    /// An option as it was given, even if it is empty.
    pub(crate) fn given(&self, name: &str) -> Option<&Given> {
        self.0.get(name)
    }

    /// An empty value unsets an option.
    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        Some(self.given(name)?.value.expose_secret()).filter(|text| !text.is_empty())
    }

    pub(crate) fn rank(&self, name: &str) -> Option<Rank> {
        self.text(name).and(self.given(name)).map(|given| given.rank)
    }

    pub(crate) fn path(&self, name: &str, home: Option<&Path>) -> Option<PathBuf> {
        let text = self.text(name)?;
        Some(match (text.strip_prefix("~/"), home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => self.given(name)?.base.join(text),
        })
    }

    /// Reads an option, or says that it must be what is `expected`.
    pub(crate) fn read<T>(
        &self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let refusal = || self.refusal(name, &format!("must be {expected}"));
        self.text(name).map(|text| read(text).ok_or_else(refusal)).transpose()
    }

    pub(crate) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Error> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.read(name, &format!("one of {}", words.join(", ")), |text| {
            let text = text.replace('-', "_");
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text)).map(|it| it.1)
        })
    }

    pub(crate) fn switch(&self, name: &str) -> Result<Option<bool>, Error> {
        self.read(name, "true or false", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "on" | "1" => Some(true),
            "false" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    pub(crate) fn refusal(&self, name: &str, complaint: &str) -> Error {
        let origin = self.given(name).map_or("the settings", |given| &given.origin);
        Error::settings(format!("{name} in {origin} {complaint}"))
    }
}
