//! Choosing a source by its URL.

pub(crate) mod mssql;
pub(crate) mod postgres;
pub(crate) mod sqlite;

use std::fmt;
use std::path::{Path, PathBuf};

use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};

use crate::config::{Config, did_you_mean};
use crate::passwords;

const SCHEMES: [&str; 4] = ["feed", "sqlite", "postgres", "mssql"];

/// A source, with variables expanded. It may hold a password, so it has no `Debug`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum SourceUrl {
    Feed,
    Sqlite(PathBuf),
    Postgres(String),
    Mssql(String),
}

impl SourceUrl {
    /// A relative path is taken from `base`. The error repeats no more of `text` than its scheme.
    pub(crate) fn parse(text: &str, base: &Path) -> Result<Self, String> {
        let forms = "a source is sqlite:FILE, postgres://USER@HOST/DATABASE, \
                     mssql://USER@HOST/DATABASE or feed:";
        let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))
        else {
            return Err(format!("the source has no scheme; {forms}"));
        };
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//").unwrap_or(rest)) {
            ("feed", "") => Ok(Self::Feed),
            ("feed", _) => Err("nothing follows feed:; give the file to `tjnl feed FILE`".into()),
            ("sqlite", "") => Err("the source names no file; write it as sqlite:shop.db".into()),
            ("sqlite", path) => Ok(Self::Sqlite(base.join(path))),
            ("postgres" | "postgresql", _) => Ok(Self::Postgres(format!("postgres:{rest}"))),
            ("mssql", _) => Ok(Self::Mssql(format!("mssql:{rest}"))),
            _ => {
                // MySQL is one letter from `mssql`, and no slip for it.
                let is_slip = !scheme.eq_ignore_ascii_case("mysql");
                let hint = did_you_mean(scheme, if is_slip { &SCHEMES } else { &[] });
                let hint = if hint.is_empty() { format!("; {forms}") } else { hint };
                Err(format!("unknown kind of source `{scheme}`{hint}"))
            }
        }
    }
}

/// Without its password.
impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feed => f.write_str("feed:"),
            Self::Sqlite(path) => write!(f, "sqlite:{}", crate::output::shown(path)),
            Self::Postgres(url) | Self::Mssql(url) => f.write_str(&passwords::shown(url)),
        }
    }
}

/// The administrator of a database. The feed has none.
pub(crate) fn admin(
    source: &SourceUrl,
    config: &Config,
    owner: Owner,
) -> Result<Option<Box<dyn Admin>>, Fault> {
    Ok(match source {
        SourceUrl::Feed => None,
        SourceUrl::Sqlite(path) => Some(sqlite::admin(path, config, owner)?),
        SourceUrl::Mssql(url) => Some(mssql::admin(url, config, owner)?),
        SourceUrl::Postgres(url) => Some(postgres::admin(url, config, owner)?),
    })
}
