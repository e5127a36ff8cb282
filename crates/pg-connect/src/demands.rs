//! What libpq's settings demand of a server before we log in to it, apart from TLS.

use socket2::Socket;

use crate::Error;
use crate::parameters::Parameters;

const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

#[derive(Clone)]
pub(crate) struct Demands {
    /// The ways to log in that `require_auth` allows, if it is set.
    methods: Option<Vec<&'static str>>,
    /// The user that a server on a Unix socket must run as.
    peer: Option<String>,
}

impl Demands {
    pub(crate) fn new(given: &Parameters) -> Result<Self, Error> {
        given.supported("gssencmode", &["prefer", "disable"])?;
        given.supported("min_protocol_version", &["3.0"])?;
        let methods = given.get("require_auth").map(allowed_methods).transpose()?;
        Ok(Self { methods, peer: given.get("requirepeer").map(str::to_owned) })
    }

    /// Checks the way to log in that the server has asked for, by its name in `require_auth`.
    pub(crate) fn check_method(&self, method: &str) -> Result<(), Error> {
        if self.methods.as_ref().is_none_or(|allowed| allowed.contains(&method)) {
            return Ok(());
        }
        Err(Error::settings(format!(
            "the server's way to log in is `{method}`, which require_auth (PGREQUIREAUTH) does not \
             allow; check that it is the right server, and its pg_hba.conf"
        )))
    }

    /// Checks who is at the other end of a Unix socket.
    pub(crate) fn check_peer(&self, socket: &Socket) -> Result<(), Error> {
        let Some(wanted) = &self.peer else { return Ok(()) };
        let credentials = rustix::net::sockopt::socket_peercred(socket);
        let uid = credentials.map_err(std::io::Error::from)?.uid.as_raw();
        let found = match user_name(uid) {
            Some(name) if name == *wanted => return Ok(()),
            Some(name) => format!("{name:?}"),
            None => format!("user {uid}, who is not in /etc/passwd"),
        };
        Err(Error::settings(format!(
            "the server runs as {found}, and requirepeer (PGREQUIREPEER) names another user; check \
             that it is the right socket"
        )))
    }

    /// Refuses a driver that makes neither check.
    pub(crate) fn check_none(&self, is_socket: bool) -> Result<(), Error> {
        if self.methods.is_none() && (self.peer.is_none() || !is_socket) {
            return Ok(());
        }
        Err(Error::settings(
            "a postgres::Client cannot check require_auth or requirepeer; unset them, or use \
             Target::connect_for_queries",
        ))
    }
}

/// The list names either the methods that are allowed or, each after a `!`, those that are not.
fn allowed_methods(list: &str) -> Result<Vec<&'static str>, Error> {
    let is_negated = list.starts_with('!');
    let mut named = Vec::new();
    for item in list.split(',') {
        match if is_negated { item.strip_prefix('!') } else { Some(item) } {
            Some(name) if METHODS.contains(&name) && !named.contains(&name) => named.push(name),
            _ => {
                return Err(Error::settings(format!(
                    "PostgreSQL's require_auth must list some of {}, each once, and either all or \
                     none of them after a `!`",
                    METHODS.join(", ")
                )));
            }
        }
    }
    Ok(METHODS.into_iter().filter(|method| named.contains(method) != is_negated).collect())
}

fn user_name(uid: u32) -> Option<String> {
    let users = std::fs::read("/etc/passwd").ok()?;
    String::from_utf8_lossy(&users).lines().find_map(|line| {
        let mut fields = line.split(':');
        let name = fields.next()?;
        (fields.nth(1)?.parse() == Ok(uid)).then(|| name.to_owned())
    })
}
