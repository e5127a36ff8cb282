//! What a URL, the option files and the variables come to together.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tjnl_endpoint::{Endpoint, ExposeSecret, SecretString, SecretUrl};
use tjnl_model::printable;

use crate::Error;
use crate::option_files::{self, Found, OptionFile};
use crate::options::{self, Given, Options, Rank};
use crate::tls::Tls;

const SCHEMES: &[&str] = &["mysql", "mariadb"];
const VARIABLES: [(&str, &str); 4] = [
    ("host", "MYSQL_HOST"),
    ("password", "MYSQL_PWD"),
    ("port", "MYSQL_TCP_PORT"),
    ("socket", "MYSQL_UNIX_PORT"),
];
const SYSTEM_FILES: [&str; 2] = ["etc/my.cnf", "etc/mysql/my.cnf"];
/// Where Debian, Red Hat and the servers' own builds put the socket.
const USUAL_SOCKETS: [&str; 3] =
    ["run/mysqld/mysqld.sock", "var/lib/mysql/mysql.sock", "tmp/mysql.sock"];
const LOCALHOST: &str = "localhost";
const PORT: u16 = 3306;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// All that is needed to log in. It prints as a URL without the password.
#[derive(Clone)]
pub(crate) struct Settings {
    scheme: &'static str,
    pub(crate) place: Place,
    pub(crate) user: String,
    pub(crate) password: SecretString,
    pub(crate) database: String,
    pub(crate) tls: Tls,
    pub(crate) server_key: Option<PathBuf>,
    pub(crate) asks_for_key: bool,
    pub(crate) connect_timeout: Duration,
}

#[derive(Clone)]
pub(crate) enum Place {
    Tcp { host: String, port: u16 },
    Socket(PathBuf),
}

/// Where settings come from.
#[derive(Clone)]
pub(crate) struct Origins {
    scheme: &'static str,
    database: String,
    url: Options,
    files: Vec<OptionFile>,
    variables: Options,
    root: PathBuf,
    home: Option<PathBuf>,
}

impl Origins {
    pub(crate) fn new(
        url: &SecretUrl,
        base: &Path,
        root: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let endpoint = Endpoint::parse(url.expose_secret(), SCHEMES)
            .map_err(|malformed| Error::settings(format!("the URL {malformed}")))?;
        let url = options_of(&endpoint, base)?;
        if endpoint.path.is_empty() {
            let message = "the URL names no database; write it as mysql://USER@HOST/DATABASE";
            return Err(Error::settings(message));
        }
        let mut variables = Options::default();
        for (name, origin) in VARIABLES {
            let Some(value) = variable(origin) else { continue };
            let (origin, base) = (origin.to_owned(), PathBuf::new());
            variables.set(name, Given { value: value.into(), origin, base, rank: Rank::Variable });
        }
        let directory = |name| variable(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = directory("HOME");
        let server_home = directory("MARIADB_HOME").or_else(|| directory("MYSQL_HOME"));
        let files = files_to_read(&url, root, server_home, home.as_deref())?;
        let Endpoint { scheme, path: database, .. } = endpoint;
        Ok(Self { scheme, database, url, files, variables, root: root.to_owned(), home })
    }

    pub(crate) fn settings(&self) -> Result<Settings, Error> {
        let found = option_files::read(&self.files)?;
        for path in &found.untrusted {
            tracing::warn!("the option file {path:?} is ignored, since anyone may write to it");
        }
        let mut all = self.variables.clone();
        [&found.client, &found.own, &self.url].into_iter().for_each(|options| all.add(options));
        let user = all.text("user").map(str::to_owned).or_else(|| whoami::username().ok());
        let user =
            user.ok_or_else(|| Error::settings("no user is given; name a user in the URL"))?;
        let seconds = all.read("connect-timeout", "a number of seconds", |it| it.parse().ok())?;
        Ok(Settings {
            scheme: self.scheme,
            place: self.place(&all)?,
            password: self.password_among(&found, &user),
            user,
            database: self.database.clone(),
            tls: Tls::new(&all, self.home.as_deref())?,
            server_key: all.path("server-public-key-path", self.home.as_deref()),
            asks_for_key: all.switch("get-server-public-key")?.unwrap_or(false),
            connect_timeout: match seconds {
                None => CONNECT_TIMEOUT,
                Some(0) => Duration::MAX,
                Some(seconds) => Duration::from_secs(seconds),
            },
        })
    }

    /// The password, as the files have it now.
    pub(crate) fn password(&self, user: &str) -> Result<SecretString, Error> {
        Ok(self.password_among(&option_files::read(&self.files)?, user))
    }

    /// The password of another user stays in its file. It is often root's, and for another server.
    fn password_among(&self, files: &Found, user: &str) -> SecretString {
        let is_ours = |group: &&Options| group.text("user").is_none_or(|named| named == user);
        let mut groups = [&files.own, &files.client].into_iter().filter(is_ours);
        let on_file = groups.find_map(|group| group.given("password"));
        let given = self.url.given("password").or(on_file).or(self.variables.given("password"));
        given.map(|given| given.value.clone()).unwrap_or_default()
    }

    /// As for MySQL's client, `localhost` means the socket. A port in the URL means TCP.
    fn place(&self, all: &Options) -> Result<Place, Error> {
        let host = all.text("host").unwrap_or(LOCALHOST);
        let is_local = host.eq_ignore_ascii_case(LOCALHOST);
        let port = all.read("port", "a number up to 65535", |text| text.parse().ok())?;
        let port = port.filter(|port| *port != 0).unwrap_or(PORT);
        let tcp = Place::Tcp { host: host.to_owned(), port };
        let socket = all.path("socket", self.home.as_deref());
        let usual = || USUAL_SOCKETS.iter().map(|it| self.root.join(it)).find(|it| it.exists());
        let wants_tcp = all.choice("protocol", &[("TCP", true), ("SOCKET", false)])?;
        let in_url = |name| all.rank(name) == Some(Rank::Url);
        let url_wants_tcp = (in_url("host") && !is_local) || in_url("port");
        let wants_tcp = match wants_tcp {
            _ if in_url("protocol") => wants_tcp,
            _ if in_url("socket") => Some(false),
            _ if url_wants_tcp => Some(true),
            _ => wants_tcp,
        };
        match wants_tcp {
            Some(true) => Ok(tcp),
            Some(false) if in_url("host") && !is_local => {
                Err(Error::settings("the URL names both a host and a socket; leave one out"))
            }
            Some(false) => socket.or_else(usual).map(Place::Socket).ok_or_else(|| {
                all.refusal("protocol", "is SOCKET, and none is found; set socket to its path")
            }),
            None if is_local => Ok(socket.or_else(usual).map_or(tcp, Place::Socket)),
            None => Ok(tcp),
        }
    }
}

fn options_of(endpoint: &Endpoint, base: &Path) -> Result<Options, Error> {
    let [server] = &endpoint.servers[..] else {
        return Err(Error::settings(
            "the URL names several servers; name one, or a proxy that follows the primary",
        ));
    };
    let mut options = Options::default();
    let mut set = |name, value: SecretString| {
        let (origin, base) = ("the URL".to_owned(), base.to_owned());
        options.set(name, Given { value, origin, base, rank: Rank::Url });
    };
    let host_or_socket = if server.host.starts_with('/') { "socket" } else { "host" };
    let port = server.port.map(|port| port.to_string()).unwrap_or_default();
    let parts = [("user", &endpoint.user), (host_or_socket, &server.host), ("port", &port)];
    for (name, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
        set(name, part.as_str().into());
    }
    if let Some(password) = &endpoint.password {
        set("password", password.clone());
    }
    for (number, (name, value)) in (1..).zip(&endpoint.parameters) {
        let unknown =
            || options::unknown(name, &format!("parameter {number} of the URL"), Rank::Url);
        set(options::known(name, Rank::Url).ok_or_else(unknown)?, value.clone());
    }
    Ok(options)
}

fn files_to_read(
    url: &Options,
    root: &Path,
    server_home: Option<PathBuf>,
    home: Option<&Path>,
) -> Result<Vec<OptionFile>, Error> {
    let named = |name| url.path(name, home).map(|path| OptionFile { path, is_named: true });
    let usual = |path| OptionFile { path, is_named: false };
    let (only, extra) = (named("defaults-file"), named("defaults-extra-file"));
    if only.is_some() || url.switch("no-defaults")? == Some(true) {
        return Ok(only.into_iter().chain(extra).collect());
    }
    let mut files = Vec::from(SYSTEM_FILES.map(|path| usual(root.join(path))));
    files.extend(server_home.map(|directory| usual(directory.join("my.cnf"))));
    files.extend(extra);
    files.extend(home.map(|home| usual(home.join(".my.cnf"))));
    Ok(files)
}

impl Place {
    pub(crate) fn is_socket(&self) -> bool {
        matches!(self, Self::Socket(_))
    }

    /// The name that the server's certificate should have.
    pub(crate) fn host(&self) -> &str {
        match self {
            Self::Tcp { host, .. } => host,
            Self::Socket(_) => LOCALHOST,
        }
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, user, database, .. } = self;
        let rest = match &self.place {
            Place::Tcp { host, port } if host.contains(':') => {
                format!("[{host}]:{port}/{database}")
            }
            Place::Tcp { host, port } => format!("{host}:{port}/{database}"),
            Place::Socket(path) => format!("{LOCALHOST}/{database}?socket={}", path.display()),
        };
        f.write_str(&printable(&format!("{scheme}://{user}@{rest}")))
    }
}
