//! The environment, and behind it the profile that is in use.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::profiles::{self, Section};
use crate::error::{Error, Result};

const DEFAULT_PROFILE: &str = "default";
const DEFAULT_REGION: &str = "us-east-1";
/// With pauses that double, these span some ten seconds.
const DEFAULT_ATTEMPTS: u32 = 9;

/// Environment variables by name. It holds keys, and so nothing that has one is `Debug`.
pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) struct Settings {
    variables: Variables,
    /// The sections of both shared files. A profile's title is `profile NAME`.
    sections: BTreeMap<String, Section>,
}

impl Settings {
    /// Reads the shared files that the variables lead to.
    pub(crate) fn load(variables: &Variables) -> Result<Self> {
        let mut settings = Self { variables: variables.clone(), sections: BTreeMap::new() };
        for (title, section) in settings.read_shared("AWS_CONFIG_FILE", "config")? {
            let title = if title == DEFAULT_PROFILE { format!("profile {title}") } else { title };
            settings.sections.entry(title).or_default().extend(section);
        }
        for (name, section) in settings.read_shared("AWS_SHARED_CREDENTIALS_FILE", "credentials")? {
            settings.sections.entry(format!("profile {name}")).or_default().extend(section);
        }
        match settings.chosen_profile() {
            Some(name) if name != DEFAULT_PROFILE && settings.profile(name).is_none() => {
                Err(Error::Settings(format!(
                    "AWS_PROFILE names the profile {name:?}, which is in neither ~/.aws/config nor \
                     ~/.aws/credentials; add it, or name another"
                )))
            }
            _ => Ok(settings),
        }
    }

    /// A variable, unless it is empty.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// The variable `AWS_NAME`, or else the setting `name` of the profile in use.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.variable(&format!("AWS_{}", name.to_ascii_uppercase())).or(self.in_profile(name))
    }

    /// As [`get`](Self::get), for a switch that is off by default.
    pub(crate) fn is_on(&self, name: &str) -> Result<bool> {
        match &*self.get(name).unwrap_or("false").to_ascii_lowercase() {
            "true" | "1" | "yes" | "on" => Ok(true),
            "false" | "0" | "no" | "off" => Ok(false),
            _ => Err(must_be(name, "true or false")),
        }
    }

    pub(crate) fn region(&self) -> Result<&str> {
        let from_variable = self.variable("AWS_REGION").or(self.variable("AWS_DEFAULT_REGION"));
        let region = from_variable.or(self.in_profile("region")).unwrap_or(DEFAULT_REGION);
        let is_plain = region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        is_plain.then_some(region).ok_or_else(|| must_be("region", "a name such as eu-west-1"))
    }

    /// How often a request is made before its failure is reported.
    pub(crate) fn attempts(&self) -> Result<u32> {
        let Some(text) = self.get("max_attempts") else { return Ok(DEFAULT_ATTEMPTS) };
        let attempts = text.parse().ok().filter(|&attempts| attempts > 0);
        attempts.ok_or_else(|| must_be("max_attempts", "a number from 1"))
    }

    /// The profile that the environment names.
    pub(super) fn chosen_profile(&self) -> Option<&str> {
        self.variable("AWS_PROFILE").or(self.variable("AWS_DEFAULT_PROFILE"))
    }

    pub(super) fn profile_name(&self) -> &str {
        self.chosen_profile().unwrap_or(DEFAULT_PROFILE)
    }

    pub(super) fn profile(&self, name: &str) -> Option<&Section> {
        self.section(&format!("profile {name}"))
    }

    pub(super) fn section(&self, title: &str) -> Option<&Section> {
        self.sections.get(title)
    }

    pub(super) fn in_profile(&self, name: &str) -> Option<&str> {
        self.profile(self.profile_name())?.get(name).map(String::as_str)
    }

    /// A path in which `~` may stand for the home directory.
    pub(super) fn path(&self, text: &str) -> PathBuf {
        match (text.strip_prefix("~/"), self.variable("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => text.into(),
        }
    }

    fn read_shared(&self, variable: &str, name: &str) -> Result<BTreeMap<String, Section>> {
        let path = match (self.variable(variable), self.variable("HOME")) {
            (Some(path), _) => self.path(path),
            (None, Some(home)) => Path::new(home).join(".aws").join(name),
            (None, None) => return Ok(BTreeMap::new()),
        };
        let bad = |why: String| Error::Settings(format!("cannot read {path:?}: {why}"));
        // A container that runs as another user often has a home which it may not enter.
        let is_out_of_sight = self.variable(variable).is_none() && !path.exists();
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound || is_out_of_sight => Vec::new(),
            read => read.map_err(|error| bad(error.to_string()))?,
        };
        let text = tjnl_text::decode(&bytes).map_err(|error| bad(error.to_string()))?;
        profiles::parse(text).map_err(|line| {
            bad(format!("line {line} is neither a [section] nor a `name = value` under one"))
        })
    }
}

fn must_be(name: &str, what: &str) -> Error {
    Error::Settings(format!("AWS_{} must be {what}", name.to_ascii_uppercase()))
}
