//! Logical addresses: names for the places where other systems are.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tjnl_endpoint::passwords;

use crate::{Error, ErrorKind, Name, Remedy, Result};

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
        let invalid = |problem: &str| Error::invalid(format!("address {}: {problem}", self.name));
        if self.location.is_empty() || self.location.contains(char::is_control) {
            return Err(invalid("its location is empty or holds a control character"));
        }
        if passwords::may_be_in(&self.location) {
            let (variable, file) = (Remedy::PasswordVariableOption, Remedy::PasswordFileOption);
            let problem = format!(
                "a stored address holds no password; take it out of the URL, and name an environment \
                 variable ({variable}) or a file ({file}) that holds it"
            );
            return Err(invalid(&problem).with_remedies([variable, file]));
        }
        Ok(())
    }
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
            Self::File(path) => first_line(path)
                .map_err(|error| format!("cannot read the password in {path:?}: {error}")),
        }
        .map_err(|text| Error::new(ErrorKind::Failed, text))
    }
}

fn first_line(path: &Path) -> std::result::Result<String, Box<dyn std::error::Error>> {
    Ok(tjnl_text::decode(&std::fs::read(path)?)?.lines().take(1).collect())
}
