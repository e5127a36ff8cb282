//! A URL that can be kept and printed without giving its password away.

use std::fmt;

use secrecy::{ExposeSecret, SecretString};

use crate::parts::Parts;
use crate::passwords;

/// The parameters that are printed, since they say where the server is.
const PLACES: [&str; 4] = ["host=", "port=", "socket=", "dbname="];

/// A URL as it was typed, sound or not. It prints without its password. A mistyped one may hold its
/// password anywhere, so only its scheme is printed unless it is plainly a user, servers and a database.
#[derive(Clone)]
pub struct SecretUrl(SecretString);

impl SecretUrl {
    /// Keeps any text. [`Endpoint::parse`](crate::Endpoint::parse) checks it.
    pub fn new(url: impl Into<String>) -> Self {
        Self(url.into().into())
    }
}

impl ExposeSecret<str> for SecretUrl {
    fn expose_secret(&self) -> &str {
        self.0.expose_secret()
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = passwords::remove(self.expose_secret(), |_| true);
        let Some(parts) = Parts::split(&url).filter(is_plain) else {
            return write!(f, "{}:…", url.split_once(':').unwrap_or_default().0);
        };
        let login = parts.user.map(|user| format!("{user}@")).unwrap_or_default();
        write!(f, "{}://{login}{}", parts.scheme, parts.place)?;
        let places = parts.parameters().filter(|it| PLACES.iter().any(|name| it.starts_with(name)));
        for (index, place) in places.enumerate() {
            write!(f, "{}{place}", if index == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretUrl({:?})", self.to_string())
    }
}

fn is_plain(parts: &Parts<'_>) -> bool {
    let is_word = |part: &str| !part.contains([';', '=', '?']);
    !parts.scheme.contains(':')
        && parts.user.is_none_or(is_word)
        && is_word(parts.place)
        && parts.servers().all(|(_, port)| port.is_empty() || port.parse::<u16>().is_ok())
        && !parts.query.contains('@')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_scheme_is_shown_of_a_mistyped_url() {
        for (url, expected) in [
            ("postgres://app:pw@db:5432,[::1]:6/shop", "postgres://app@db:5432,[::1]:6/shop"),
            ("postgres:///shop?password=pw&host=/run", "postgres:///shop?host=/run"),
            ("mysql://a:pw@/shop?ssl-ca=ca&socket=/s", "mysql://a@/shop?socket=/s"),
            ("mssql://sa@h/db?pwd=pw", "mssql://sa@h/db"),
            ("mssql://h;user=sa;password=pw", "mssql:…"),
            ("mssql:Server=h;Password=pw", "mssql:…"),
            ("postgres:/app:pw@/db", "postgres:…"),
            ("postgres://app:pw/db", "postgres:…"),
            ("postgres://app:12?3=4@/db", "postgres:…"),
        ] {
            assert_eq!(SecretUrl::new(url).to_string(), expected);
        }
    }
}
