//! A URL taken apart for connecting.

use std::fmt;

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use crate::parts::Parts;

/// `SCHEME://[USER[:PASSWORD]@][HOST][:PORT][,…][/PATH][?NAME=VALUE&…]`, with its escapes decoded.
///
/// It has no `Debug`, since any part of a mistyped URL may be a piece of the password.
#[derive(Clone)]
#[non_exhaustive]
pub struct Endpoint {
    /// The scheme, as the caller of [`parse`](Self::parse) spelt it.
    pub scheme: &'static str,
    /// The user's name, or nothing.
    pub user: String,
    /// The password that follows the user's name.
    pub password: Option<SecretString>,
    /// Whether the user or the password holds a bare `/` or `?`, where libpq would end them.
    pub login_lacks_escapes: bool,
    /// At least one server.
    pub servers: Vec<Server>,
    /// What follows the slash after the servers, or nothing.
    pub path: String,
    /// The names and values, in order. A value may be a password.
    pub parameters: Vec<(String, SecretString)>,
}

/// One server of an [`Endpoint`]. It prints as `HOST` or `HOST:PORT`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// A name, an address without brackets, the directory of a socket, or nothing.
    pub host: String,
    /// The port, if one is given.
    pub port: Option<u16>,
}

/// Why a URL cannot be read. It prints as what follows "the URL", and repeats nothing of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// It does not start with one of these schemes.
    #[error("does not start with {}://", .0.join(":// or "))]
    Scheme(&'static [&'static str]),
    /// A port is not a number up to 65535.
    #[error("has a bad port")]
    Port,
    /// A parameter has no `=`.
    #[error("has an option that is not NAME=VALUE")]
    Parameter,
    /// An escape gives no text.
    #[error("has a % escape that is not UTF-8 text")]
    Escape,
}

impl Endpoint {
    /// Reads a URL that has one of these schemes, in any case.
    pub fn parse(url: &str, schemes: &'static [&'static str]) -> Result<Self, Malformed> {
        let parts = Parts::split(url).ok_or(Malformed::Scheme(schemes))?;
        let scheme = schemes.iter().find(|scheme| scheme.eq_ignore_ascii_case(parts.scheme));
        let mut login = parts.user.into_iter().chain(parts.password);
        Ok(Self {
            scheme: scheme.ok_or(Malformed::Scheme(schemes))?,
            user: decode(parts.user.unwrap_or_default())?,
            password: parts.password.map(decode).transpose()?.map(SecretString::from),
            login_lacks_escapes: login.any(|part| part.contains(['/', '?'])),
            servers: parts.servers().map(server).collect::<Result<_, _>>()?,
            path: decode(parts.path())?,
            parameters: parts.parameters().map(parameter).collect::<Result<_, _>>()?,
        })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.escape_debug();
        if self.host.contains(':') { write!(f, "[{host}]") } else { write!(f, "{host}") }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

fn server((host, port): (&str, &str)) -> Result<Server, Malformed> {
    let port = match decode(port)?.trim() {
        "" => None,
        digits => Some(digits.parse().map_err(|_| Malformed::Port)?),
    };
    Ok(Server { host: decode(host)?, port })
}

fn parameter(pair: &str) -> Result<(String, SecretString), Malformed> {
    let (name, value) = pair.split_once('=').ok_or(Malformed::Parameter)?;
    Ok((decode(name)?, decode(value)?.into()))
}

/// A zero byte is refused, since protocols end their strings with it.
fn decode(text: &str) -> Result<String, Malformed> {
    let decoded = percent_decode_str(text).decode_utf8().ok().filter(|text| !text.contains('\0'));
    decoded.map(Into::into).ok_or(Malformed::Escape)
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;
    use crate::{SecretUrl, passwords};

    const SCHEMES: &[&str] = &["postgres", "mssql"];

    /// The user, password, servers, path and parameters, with a bar between each two.
    fn parts(url: &str) -> Result<String, Malformed> {
        let Endpoint { user, password, servers, path, parameters, .. } =
            Endpoint::parse(url, SCHEMES)?;
        let password = password.as_ref().map_or("-", ExposeSecret::expose_secret);
        let servers: Vec<_> = servers.iter().map(Server::to_string).collect();
        let pair = |(name, value): &(_, SecretString)| format!("{name}={}", value.expose_secret());
        let parameters: Vec<_> = parameters.iter().map(pair).collect();
        Ok(format!("{user}|{password}|{}|{path}|{}", servers.join(" "), parameters.join(" ")))
    }

    #[test]
    fn what_libpq_reads_is_read() {
        for (url, expected) in [
            ("postgres://", "|-|||"),
            ("POSTGRES://ann@/shop?host=/run/pg", "ann|-||shop|host=/run/pg"),
            ("postgres://a:1,b:,[::1]:3/x%20y", "|-|a:1 b [::1]:3|x y|"),
            ("postgres://%2Frun%2Fpg/..", "|-|/run/pg|..|"),
            ("postgres://ann:#p@:+%25@db?user=a@b&&x=1+1=2", "ann|#p@:+%|db||user=a@b x=1+1=2"),
            ("mssql://sa:p/?w=&x@db/shop?encrypt=true", "sa|p/?w=&x|db|shop|encrypt=true"),
        ] {
            assert_eq!(parts(url).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (url, expected) in [
            ("mysql://db", Malformed::Scheme(SCHEMES)),
            ("postgres:/db", Malformed::Scheme(SCHEMES)),
            ("postgres://ann:pw/shop", Malformed::Port),
            ("postgres://ann:pw:5432/shop", Malformed::Port),
            ("postgres://db:65536", Malformed::Port),
            ("postgres://db?ssl", Malformed::Parameter),
            ("postgres://db/%ff", Malformed::Escape),
            ("postgres://ann%00@db", Malformed::Escape),
        ] {
            assert_eq!(parts(url), Err(expected), "{url}");
        }
    }

    #[test]
    fn no_password_that_would_be_sent_is_shown_or_stored() {
        let pieces = ["", ":", "@", "/", "?", "=", "&", ",", "#", "]", "%40", "1"];
        let mut sent = 0;
        for number in 0..pieces.len().pow(3) {
            let [a, b, c] = [0, 1, 2].map(|n| pieces[number / pieces.len().pow(n) % pieces.len()]);
            for url in [
                format!("postgres://ann:{a}{b}PW{c}PW@db/shop"),
                format!("mssql://ann:{a}PW{b}{c}PW@db/shop"),
                format!("postgres://db{a}/shop{b}?x={c}&password=PW"),
                format!("postgres://db/shop?%70assword={a}{b}{c}PW"),
            ] {
                let Ok(endpoint) = Endpoint::parse(&url, SCHEMES) else { continue };
                let named = endpoint.parameters.iter().filter(|(name, _)| name == "password");
                let mut secrets = endpoint.password.iter().chain(named.map(|(_, value)| value));
                if secrets.any(|secret| secret.expose_secret().matches("PW").eq(url.matches("PW")))
                {
                    let (shown, stored) = (SecretUrl::new(&url), passwords::remove(&url, |_| true));
                    assert!(!format!("{shown} {shown:?} {stored}").contains("PW"), "{url}");
                    assert!(passwords::may_be_in(&url), "{url}");
                    sent += 1;
                }
            }
        }
        assert!(sent > 4000, "only {sent} of the URLs were read");
    }
}
