//! Choosing a source by its URL.

pub(crate) mod mssql;
pub(crate) mod postgres;
pub(crate) mod sqlite;

use std::fmt;
use std::path::{Path, PathBuf};

use tjnl_model::Fault;
use tjnl_model::admin::{Admin, Owner};

use crate::config::{Config, did_you_mean};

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
                Err(format!("unknown kind of source `{scheme}`{}", did_you_mean(scheme, &SCHEMES)))
            }
        }
    }
}

/// Without its password.
impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Feed => f.write_str("feed:"),
            Self::Sqlite(path) => write!(f, "sqlite:{}", path.display()),
            Self::Postgres(url) | Self::Mssql(url) => f.write_str(&remove_passwords(url, |_| true)),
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

/// A URL without those of its passwords that `remove` picks: after the user's name, and in parameters.
/// The user's part is taken to reach the last `@`, so that a password that lacks its escapes goes too.
pub(crate) fn remove_passwords(url: &str, remove: impl Fn(&str) -> bool) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return url.to_owned();
    };
    // SQL Server's user part always reaches the last `@`, whatever it holds.
    let is_parameter = |at: usize| {
        !scheme.eq_ignore_ascii_case("mssql")
            && rest[..at].split_once('?').is_some_and(|(_, query)| query.contains('='))
    };
    let user_end = rest.rmatch_indices('@').map(|(at, _)| at).find(|&at| !is_parameter(at));
    let (mut user, place) = rest.split_at(user_end.unwrap_or(0));
    if let Some((name, password)) = user.split_once(':')
        && remove(password)
    {
        user = name;
    }
    let (place, query) = place.split_once('?').unwrap_or((place, ""));
    let kept = query.split('&').filter(|parameter| match parameter.split_once('=') {
        Some((key, value)) => !(key.to_ascii_lowercase().ends_with("password") && remove(value)),
        None => !parameter.is_empty(),
    });
    let query = kept.collect::<Vec<_>>().join("&");
    format!("{scheme}://{user}{place}{}{query}", if query.is_empty() { "" } else { "?" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_go_however_they_are_written() {
        for (url, expected) in [
            ("postgres://app:pw@db:5432/shop", "postgres://app@db:5432/shop"),
            ("postgres://app:p@w/?x@db/shop", "postgres://app@db/shop"),
            ("postgres://db:5432/shop?password=p@w&user=a@b", "postgres://db:5432/shop?user=a@b"),
            ("postgres:///shop?sslmode=require&sslpassword=pw", "postgres:///shop?sslmode=require"),
            ("postgres://app@db/shop", "postgres://app@db/shop"),
            ("mssql://app:p?w=x@db/shop?encrypt=true", "mssql://app@db/shop?encrypt=true"),
        ] {
            assert_eq!(remove_passwords(url, |_| true), expected);
        }
    }
}
