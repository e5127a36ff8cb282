//! Where to listen.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

/// `PORT`, which is on 127.0.0.1, or `HOST:PORT`. With port 0 the system chooses one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(pub(crate) String);

/// Text that is not an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAddress;

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        if let Ok(port) = text.parse::<u16>() {
            return Ok(Self(format!("127.0.0.1:{port}")));
        }
        // An empty host is refused, since to some programs it is loopback and to others the world. So is
        // one such as `0`, which a resolver would take for a short form of 0.0.0.0.
        let is_name = |host: &str| {
            host.starts_with(|c: char| c.is_ascii_alphanumeric())
                && host.contains(|c: char| c.is_ascii_alphabetic())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let is_named = |(host, port): (&str, &str)| is_name(host) && port.parse::<u16>().is_ok();
        match text.parse::<SocketAddr>().is_ok() || text.split_once(':').is_some_and(is_named) {
            true => Ok(Self(text.to_owned())),
            false => Err(BadAddress),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for BadAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "expected a port up to 65535, which only this machine can reach, or HOST:PORT, such as \
             0.0.0.0:9187 or [::]:9187 for every interface",
        )
    }
}

impl std::error::Error for BadAddress {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_loopback_and_any_other_host_must_be_named() {
        assert_eq!("80".parse::<Address>().unwrap().to_string(), "127.0.0.1:80");
        for text in ["0.0.0.0:80", "[::]:0", "[::1]:65535", "localhost:80", "a-b.example:80"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in ["", ":80", "0:80", "65536", "-1", "localhost", "::1:80", "http://a:80", "a:b"]
        {
            assert_eq!(text.parse::<Address>(), Err(BadAddress), "{text}");
        }
    }
}
