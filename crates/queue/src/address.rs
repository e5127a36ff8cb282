//! Logical addresses: names for the places where other systems are.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Name, Result};

/// Where another system is. It never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Address {
    /// The logical name.
    pub name: Name,
    /// A directory or a URL, which only a [`Dialer`](crate::transfer::Dialer) interprets.
    pub location: String,
    /// The system's name, where the location can hold several.
    pub system: Option<String>,
    /// Where the password is to be found.
    pub secret: Option<Secret>,
}

impl Address {
    /// An address with no system and no secret.
    pub fn new(name: Name, location: impl Into<String>) -> Self {
        Self { name, location: location.into(), system: None, secret: None }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let problem = if self.location.is_empty() || self.location.contains(char::is_control) {
            "its location is empty or holds a control character"
        } else if holds_password(&self.location) {
            "a stored address holds no password; take it out of the URL, and name an environment \
             variable (--password-env) or a file (--password-file) that holds it"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("address {}: {problem}", self.name)))
    }
}

/// Errs on the side of refusing: a password may hold an unescaped `/`, `?` or `@`.
fn holds_password(location: &str) -> bool {
    let Some((_, rest)) = location.split_once("://") else {
        return location.to_ascii_lowercase().replace(' ', "").contains("password=");
    };
    let in_user = rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(':'));
    let mut keys = rest.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    in_user
        || keys.any(|(key, _)| {
            let key = key.to_ascii_lowercase();
            key.contains('%') || ["password", "pass", "token"].iter().any(|end| key.ends_with(end))
        })
}

/// Where a password is kept. It is read anew for each connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Secret {
    /// In this environment variable.
    Env(String),
    /// On the first line of this file.
    File(PathBuf),
}

impl Secret {
    /// The password.
    pub fn read(&self) -> Result<String> {
        match self {
            Self::Env(name) => std::env::var(name).map_err(|_| {
                format!("set the environment variable {name:?} to the password, as UTF-8 text")
            }),
            Self::File(path) => std::fs::read_to_string(path)
                .map(|text| text.trim_start_matches('\u{feff}').lines().take(1).collect())
                .map_err(|error| format!("cannot read the password in {path:?}: {error}")),
        }
        .map_err(|text| Error::new(ErrorKind::Failed, text))
    }
}
