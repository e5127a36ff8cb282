//! Where a broker is, and how to be let in.

use std::fmt;
use std::path::PathBuf;

use async_nats::{Client, ConnectErrorKind, ConnectOptions, ServerAddr};
use tjnl_endpoint::{Endpoint, ExposeSecret, Malformed, SecretString, Server};
use tjnl_queue::transfer::Link;
use tjnl_queue::{Error, ErrorKind, Name, QueueId, Result};

use crate::sender::Sender;

/// A NATS server or cluster. It prints as a URL with no password.
#[derive(Clone, Default)]
pub struct Broker {
    hosts: String,
    servers: Vec<ServerAddr>,
    user: Option<String>,
    password: Option<SecretString>,
    tls: bool,
    ca: Option<PathBuf>,
    cert: Option<PathBuf>,
    key: Option<PathBuf>,
    creds: Option<PathBuf>,
}

impl Broker {
    /// Reads `nats://[USER@]HOST[:PORT][,HOST[:PORT]]…[?OPTION=VALUE&…]`. With no user, the password
    /// is a token. The options are `tls=true`, and the files `ca`, `cert`, `key` and `creds`. `ca`,
    /// `cert` or the scheme `tls://` demands TLS too, and the server's certificate is always checked.
    pub fn parse(url: &str, password: Option<String>) -> Result<Self> {
        // The URL is never quoted, since a mistake in it may have put a password anywhere.
        let invalid =
            |problem: &str| Error::new(ErrorKind::Invalid, format!("the NATS URL {problem}"));
        let bad_servers = || invalid("must name its servers as HOST or HOST:PORT");
        let Endpoint { scheme, user, password: inline, servers, path, parameters, .. } =
            Endpoint::parse(url, &["nats", "tls"]).map_err(|problem| match problem {
                Malformed::Port => bad_servers(),
                other => invalid(&other.to_string()),
            })?;
        let password = password.map(SecretString::from).or(inline);
        if !user.is_empty() && password.is_none() {
            return Err(invalid(
                "names a user, so it needs a password; a token is given as the password, with no user",
            ));
        }
        let user = Some(user).filter(|user| !user.is_empty());
        let hosts = servers.iter().map(Server::to_string).collect::<Vec<_>>().join(",");
        let servers = servers.iter().map(address).collect::<Option<_>>();
        let servers =
            servers.filter(|_| path.trim_matches('/').is_empty()).ok_or_else(bad_servers)?;
        let tls = scheme == "tls";
        let mut broker = Self { hosts, servers, user, password, tls, ..Self::default() };
        for (name, value) in &parameters {
            match (name.as_str(), value.expose_secret()) {
                ("tls", "true") => broker.tls = true,
                ("ca", path) => broker.ca = Some(path.into()),
                ("cert", path) => broker.cert = Some(path.into()),
                ("key", path) => broker.key = Some(path.into()),
                ("creds", path) => broker.creds = Some(path.into()),
                _ => {
                    return Err(invalid(
                        "takes only the options tls=true, ca, cert, key and creds",
                    ));
                }
            }
        }
        if broker.cert.is_some() != broker.key.is_some() {
            return Err(invalid("needs both cert and key, or neither"));
        }
        Ok(broker)
    }

    /// Connects, to send a group's messages to the stream of `queue`.
    pub fn link(&self, queue: &Name, group: QueueId) -> Result<Box<dyn Link>> {
        Ok(Box::new(Sender::open(self, queue, group)?))
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let tls = self.tls || self.ca.is_some() || self.cert.is_some();
        let mut options = ConnectOptions::new().name("tjnl").require_tls(tls).max_reconnects(1);
        let password = self.password.as_ref().map(|password| password.expose_secret().to_owned());
        options = match (self.user.clone(), password) {
            (Some(user), Some(password)) => options.user_and_password(user, password),
            (None, Some(token)) => options.token(token),
            (_, None) => options,
        };
        if let Some(ca) = &self.ca {
            options = options.add_root_certificates(ca.clone());
        }
        if let (Some(cert), Some(key)) = (&self.cert, &self.key) {
            options = options.add_client_certificate(cert.clone(), key.clone());
        }
        if let Some(path) = &self.creds {
            options = options.credentials_file(path).await.map_err(|error| {
                Error::new(
                    ErrorKind::Failed,
                    format!("cannot use the credentials {path:?}: {error}"),
                )
            })?;
        }
        options.connect(&self.servers[..]).await.map_err(|error| {
            use ConnectErrorKind::{Authentication, AuthorizationViolation, Tls};
            let (kind, remedy) = match error.kind() {
                Authentication | AuthorizationViolation => (ErrorKind::Failed, "the credentials"),
                Tls => (ErrorKind::Failed, "ca, cert and key, and that the server offers TLS"),
                _ if tls => {
                    (ErrorKind::Transient, "that the server runs, its host and port, and ca")
                }
                _ => (ErrorKind::Transient, "that the server runs, and its host and port"),
            };
            Error::new(kind, format!("cannot connect to {self}: {error}; check {remedy}"))
        })
    }
}

/// The driver takes a URL, so a host may hold nothing that would begin another part of one.
fn address(server: &Server) -> Option<ServerAddr> {
    let is_host = !server.host.is_empty() && !server.host.contains(['/', '#', '?', '@']);
    format!("nats://{server}").parse().ok().filter(|_| is_host)
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nats://{}", self.hosts)
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
