//! Where a database is, and the order in which to try the ways to it.

use std::fmt;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use postgres::config::{ChannelBinding, SslMode};
use tjnl_endpoint::SecretString;
use tjnl_net::{Keepalive, Tcp, in_background};

use crate::demands::Demands;
use crate::handshake::Kind;
use crate::parameters::{Parameters, environment, invalid};
use crate::tls::Tls;
use crate::{Error, Wire, client, files, handshake};

/// Where distributions put the server's socket, and then where its own build does.
const SOCKET_DIRECTORIES: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const PATIENCE: Duration = Duration::from_secs(30);

/// A database and how to connect to it. It prints as a URL without password or parameters.
#[derive(Clone)]
pub struct Target {
    servers: Vec<Server>,
    password: Option<SecretString>,
    password_file: Option<PathBuf>,
    tls: Tls,
    pub(crate) demands: Demands,
    pub(crate) user: String,
    pub(crate) database: String,
    pub(crate) application_name: String,
    pub(crate) options: String,
    pub(crate) channel_binding: ChannelBinding,
    pub(crate) sessions: Sessions,
    pub(crate) patience: Duration,
    connect_timeout: Duration,
    pub(crate) tcp: Tcp,
}

/// The servers that will do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sessions {
    Any,
    Primary,
    ReadWrite,
}

#[derive(Clone)]
pub(crate) struct Server {
    /// A name, an address, or the directory of a socket.
    pub(crate) host: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

/// One way to one server.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) target: Target,
    pub(crate) server: Server,
    pub(crate) password: Option<SecretString>,
    pub(crate) ssl: SslMode,
    pub(crate) tls: Arc<rustls::ClientConfig>,
}

impl Target {
    /// Reads a `postgres://` URL. What it leaves out comes from the process's environment.
    pub fn parse(url: &str) -> Result<Self, Error> {
        Self::parse_with(url, environment)
    }

    /// As [`parse`](Self::parse), with this function in place of the environment.
    pub fn parse_with(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        use ChannelBinding::{Disable, Prefer, Require};
        let given = Parameters::gather(url, &variable)?;
        let text = |name| given.get(name).map(str::to_owned);
        let user = text("user").or_else(|| whoami::username().ok());
        let user = user.ok_or_else(|| {
            Error::settings("no user is given for PostgreSQL; name a user in the URL or in PGUSER")
        })?;
        let bindings = [("prefer", Prefer), ("disable", Disable), ("require", Require)];
        let sessions = [
            ("any", Sessions::Any),
            ("read-write", Sessions::ReadWrite),
            ("primary", Sessions::Primary),
        ];
        Ok(Self {
            servers: servers(&given)?,
            password: given.get("password").map(SecretString::from),
            password_file: given.file("passfile", ".pgpass"),
            tls: Tls::new(&given)?,
            demands: Demands::new(&given)?,
            database: text("dbname").unwrap_or_else(|| user.clone()),
            user,
            application_name: text("application_name").unwrap_or_else(|| "tjnl".to_owned()),
            options: text("options").unwrap_or_default(),
            channel_binding: given.choice("channel_binding", &bindings)?,
            patience: PATIENCE,
            sessions: given.choice("target_session_attrs", &sessions)?,
            connect_timeout: match given.number("connect_timeout", 10u32)? {
                0 => Duration::MAX,
                seconds => Duration::from_secs(seconds.into()),
            },
            tcp: tcp(&given)?,
        })
    }

    /// Pins a server setting for every connection, above the server's, the role's and the URL's.
    #[must_use]
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        let value = value.replace('\\', r"\\").replace(' ', r"\ ");
        self.options = format!("{} -c {name}={value}", self.options).trim_start().to_owned();
        self
    }

    /// Passes over a server that is in recovery. If only such answer, the error is transient.
    #[must_use]
    pub fn primary_only(mut self) -> Self {
        self.sessions = self.sessions.max(Sessions::Primary);
        self
    }

    /// How long to wait with neither an answer nor proof of work. It is 30 s unless set.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience.clamp(Duration::from_millis(10), Duration::from_secs(1 << 30));
        self
    }

    /// Connects for SQL through the `postgres` crate, whose statements have no deadline. It is refused where
    /// `require_auth` or `requirepeer` applies, which that crate cannot check.
    pub fn connect(&self) -> Result<postgres::Client, Error> {
        self.first_that_works(client::connect)
    }

    /// Connects for SQL, as an ordinary session.
    pub fn connect_for_queries(&self) -> Result<Wire, Error> {
        self.first_that_works(|attempt| handshake::connect(attempt, Kind::Queries))
    }

    /// Connects for logical replication. Such a connection also takes SQL, as simple queries.
    pub fn connect_for_replication(&self) -> Result<Wire, Error> {
        self.first_that_works(|attempt| handshake::connect(attempt, Kind::Replication))
    }

    /// How long one host may take. The hosts share the patience, so that a silent one leaves time
    /// for the next.
    pub(crate) fn login_limit(&self) -> Duration {
        self.connect_timeout.min(self.patience / self.servers.len().clamp(1, 6) as u32)
    }

    /// Files are read anew each time, so that a long run outlives a password or a certificate.
    fn first_that_works<T: Send + 'static>(
        &self,
        connect: fn(&Attempt) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let tls = self.tls.load(!self.servers.iter().all(Server::is_socket))?;
        let limit = self.login_limit();
        let mut failure: Option<Error> = None;
        let mut standby = None;
        for server in &self.servers {
            let password = self.password.clone().or_else(|| self.password_on_file(server));
            let modes = if server.is_socket() { &[SslMode::Disable] } else { self.tls.modes() };
            for &ssl in modes {
                let (target, server, password) = (self.clone(), server.clone(), password.clone());
                let attempt = Attempt { target, server, password, ssl, tls: tls.clone() };
                // Looking up a name has no timeout, and nor has the login of the `postgres` crate.
                let error = match in_background(move || connect(&attempt)).recv_timeout(limit) {
                    Ok(Ok(connection)) => return Ok(connection),
                    Ok(Err(error)) => error,
                    Err(_) => Error::no_answer(limit),
                };
                let try_other_mode = error.depends_on_tls();
                if error.is_standby() {
                    standby = Some(error);
                } else if failure.as_ref().is_none_or(|f| f.depends_on_tls() && !try_other_mode) {
                    failure = Some(error);
                }
                if !try_other_mode {
                    break;
                }
            }
        }
        let error = match (failure, standby) {
            (Some(failure), Some(standby))
                if failure.is_transient() || failure.depends_on_tls() =>
            {
                standby.besides(&failure)
            }
            (failure, standby) => failure.or(standby).unwrap_or_else(|| invalid("host")),
        };
        Err(error.connecting_to(self))
    }

    fn password_on_file(&self, server: &Server) -> Option<SecretString> {
        let is_usual_socket = SOCKET_DIRECTORIES.contains(&server.host.as_str());
        let host = if is_usual_socket { "localhost" } else { &server.host };
        let wanted = [host, &server.port.to_string(), &self.database, &self.user];
        files::password(self.password_file.as_ref()?, wanted).map(SecretString::from)
    }
}

impl Sessions {
    /// An SQL condition that holds on a server that will not do.
    pub(crate) fn unfit(self) -> Option<&'static str> {
        match self {
            Self::Any => None,
            Self::Primary => Some("pg_catalog.pg_is_in_recovery()"),
            Self::ReadWrite => Some("pg_catalog.current_setting('transaction_read_only')::bool"),
        }
    }
}

impl Server {
    pub(crate) fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }

    pub(crate) fn socket(&self) -> PathBuf {
        Path::new(&self.host).join(format!(".s.PGSQL.{}", self.port))
    }
}

fn servers(given: &Parameters) -> Result<Vec<Server>, Error> {
    let list = |name| given.get(name).unwrap_or("").split(',').map(str::trim).collect::<Vec<_>>();
    let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let count = hosts.len().max(addresses.len());
    if ports.len() != 1 && ports.len() != count {
        return Err(invalid("list of ports"));
    }
    let server = |i: usize| {
        let port = match ports[i.min(ports.len() - 1)] {
            "" => 5432,
            port => port.parse().map_err(|_| invalid("port"))?,
        };
        let address = addresses.get(i).filter(|address| !address.is_empty());
        let host = hosts.get(i).filter(|host| !host.is_empty()).or(address);
        let address = address.map(|a| a.parse().map_err(|_| invalid("hostaddr"))).transpose()?;
        let at = |host: &str| Server { host: host.to_owned(), address, port };
        let local = || SOCKET_DIRECTORIES.into_iter().map(at).find(|s| s.socket().exists());
        Ok(host.map(|host| at(host)).or_else(local).unwrap_or_else(|| at("localhost")))
    };
    (0..count).map(server).collect()
}

fn tcp(given: &Parameters) -> Result<Tcp, Error> {
    let positive =
        |name, default: u32| given.number(name, 0).map(|n| if n == 0 { default } else { n });
    let seconds = |name, default| positive(name, default).map(|n| Duration::from_secs(n.into()));
    let keepalive = Keepalive {
        idle: seconds("keepalives_idle", 30)?,
        interval: seconds("keepalives_interval", 10)?,
        count: positive("keepalives_count", 3)?,
    };
    Ok(Tcp {
        keepalive: (given.number("keepalives", 1)? != 0).then_some(keepalive),
        unacknowledged: Duration::from_millis(given.number("tcp_user_timeout", 60_000u32)?.into()),
    })
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        match host.contains(':') {
            true => write!(f, "[{}]:{port}", host.escape_debug()),
            false => write!(f, "{}:{port}", host.replace('/', "%2F").escape_debug()),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        let (user, database) = (self.user.escape_debug(), self.database.escape_debug());
        write!(f, "postgres://{user}@{}/{database}", servers.join(","))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Target({self})")
    }
}
