//! Where a system's queues are kept, and how other systems' are reached.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tjnl_fs::RealFs;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::transfer::{Dialer, Inbox, Link};
use tjnl_queue::{
    Address, Error, ErrorKind, Kind, Manager, Name, Producer, QueueId, Result, Secret,
};
use tjnl_queue_file::FileStore;

use crate::args::Global;
use crate::config::Config;

/// A place that can hold queues. A URL may hold a password, so it is never shown.
#[derive(Clone)]
pub(crate) enum Location {
    Directory(PathBuf),
    Postgres(String),
    Nats(String),
}

impl Location {
    /// A path is taken from `base`.
    pub(crate) fn parse(text: &str, base: &Path) -> std::result::Result<Self, &'static str> {
        let forms = "expected a directory, or a URL that starts with postgres:// or nats://";
        let scheme = text.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            Some("postgres" | "postgresql") => Ok(Self::Postgres(text.to_owned())),
            Some("nats" | "tls") => Ok(Self::Nats(text.to_owned())),
            // A URL that lacks its scheme must not be kept, password and all, as a directory.
            Some(_) if text.contains('@') || text.contains("://") => Err(forms),
            _ if text.is_empty() || text.contains('=') => Err(forms),
            _ => Ok(Self::Directory(base.join(text))),
        }
    }
}

/// The system's queue manager. Nothing is made or connected to until it is used.
pub(crate) fn manager(config: &Config) -> std::result::Result<Manager, Fault> {
    let manager = match (files(config), &config.queues.store) {
        (Some(files), _) => Manager::new(files),
        (_, Some(Location::Postgres(url))) => {
            postgres(url, None, config.system.as_str()).map_err(fault)?
        }
        _ => return Err(fault(no_store())),
    };
    Ok(manager.dialer(Addresses::default()))
}

/// The system's queue store, if it is a directory.
pub(crate) fn files(config: &Config) -> Option<FileStore> {
    let dir = match &config.queues.store {
        None => config.state_dir.join("queues"),
        Some(Location::Directory(dir)) => dir.clone(),
        Some(_) => return None,
    };
    Some(FileStore::new(Arc::new(RealFs), dir))
}

/// Whether a store has been made in `dir`.
pub(crate) fn holds_store(dir: &Path) -> bool {
    dir.join("catalog").is_dir()
}

/// Checks all of an address that can be checked without connecting.
pub(crate) fn check(address: &Address) -> Result<()> {
    let password = address.secret.as_ref().map(|_| String::new());
    match (location(address)?, &address.system) {
        (Location::Postgres(url), Some(system)) => postgres(&url, password, system).map(drop),
        (Location::Postgres(_), None) => Err(no_system()),
        (_, Some(_)) => Err(invalid("only an address in PostgreSQL takes --remote-system")),
        (Location::Directory(_), _) if password.is_some() => {
            Err(invalid("a directory has no password"))
        }
        (Location::Directory(_), _) => Ok(()),
        #[cfg(feature = "nats")]
        (Location::Nats(url), _) => tjnl_queue_nats::Broker::parse(&url, password).map(drop),
        #[cfg(not(feature = "nats"))]
        (Location::Nats(_), _) => Err(not_built("nats")),
    }
}

/// Refuses a distribution at its start, rather than in the middle of some later transaction.
pub(crate) fn check_fit(
    queue: &str,
    producer: &dyn Producer,
    max_message: usize,
) -> std::result::Result<(), Fault> {
    match producer.max_message_bytes() {
        limit if limit >= max_message => Ok(()),
        limit => Err(crate::exit::usage(format!(
            "queue {queue} takes messages of up to {limit} bytes, and its max_message is \
             {max_message}; lower that, or create the shared-receive queue anew with a greater \
             --message-length"
        ))),
    }
}

/// In a shared queue, a position from another journal may be another system's of the same name, and
/// going on past it would only pass the trouble back to that one.
pub(crate) fn mention_namesake(queues: &Manager, queue: &str, system: &str, fault: Fault) -> Fault {
    if fault.kind() != FaultKind::Gap || !is_shared(queues, queue) {
        return fault;
    }
    let text = format!(
        "if another system named {system} sends to this shared queue, give each its own name. \
         Otherwise: {fault}"
    );
    Fault::new(FaultKind::Gap, text)
}

pub(crate) fn is_shared(queues: &Manager, queue: &str) -> bool {
    let kind = queues.queue(queue).map(|queue| queue.kind);
    matches!(kind, Ok(Kind::SharedSend { .. } | Kind::SharedReceive { .. }))
}

/// Reaches addresses. A store in PostgreSQL is kept, with the password that it was opened with: it
/// has a connection, and knows a lock that its own broken connection holds from another's.
#[derive(Default)]
struct Addresses(Mutex<Vec<(Address, Option<String>, Manager)>>);

impl Dialer for Addresses {
    fn manager(&self, address: &Address) -> Result<Manager> {
        let url = match location(address)? {
            Location::Directory(dir) => return find_store(&dir).map(|dir| directory(&dir)),
            Location::Nats(_) => return Err(no_store()),
            Location::Postgres(url) => url,
        };
        let password = password(address)?;
        let mut open = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = open.iter().find(|open| (&open.0, &open.1) == (address, &password)) {
            return Ok(found.2.clone());
        }
        let system = address.system.as_deref().ok_or_else(no_system)?;
        let manager = postgres(&url, password.clone(), system)?;
        open.retain(|open| open.0.name != address.name);
        open.push((address.clone(), password, manager.clone()));
        Ok(manager)
    }

    fn link(&self, address: &Address, queue: &Name, group: QueueId) -> Result<Box<dyn Link>> {
        match location(address)? {
            #[cfg(feature = "nats")]
            Location::Nats(_) => broker(address)?.link(queue, group),
            #[cfg(not(feature = "nats"))]
            Location::Nats(_) => Err(not_built("nats")),
            _ => Ok(Box::new(Inbox::open(&self.manager(address)?, queue.as_str(), group)?)),
        }
    }
}

#[cfg(feature = "nats")]
pub(crate) fn broker(address: &Address) -> Result<tjnl_queue_nats::Broker> {
    tjnl_queue_nats::Broker::parse(&address.location, password(address)?)
}

pub(crate) fn location(address: &Address) -> Result<Location> {
    Location::parse(&address.location, Path::new("")).map_err(invalid)
}

fn password(address: &Address) -> Result<Option<String>> {
    address.secret.as_ref().map(Secret::read).transpose()
}

fn directory(dir: &Path) -> Manager {
    Manager::new(FileStore::new(Arc::new(RealFs), dir))
}

/// An address may name the store itself, a state directory, or the directory of a `tjnl.toml`.
fn find_store(dir: &Path) -> Result<PathBuf> {
    let path = dir.join(crate::config::FILE_NAME);
    let candidates = match path.exists() {
        false => vec![dir.to_owned(), dir.join("queues")],
        true => {
            let global = Global { config: Some(path.clone()), ..Global::default() };
            let far =
                Config::load(&global).map_err(|fault| Error::new(ErrorKind::Transient, fault))?;
            match far.queues.store {
                None => vec![far.state_dir.join("queues")],
                Some(Location::Directory(store)) => vec![store],
                Some(_) => {
                    let text = format!(
                        "{path:?} keeps its queues in PostgreSQL; give the address that URL"
                    );
                    return Err(Error::new(ErrorKind::Invalid, text));
                }
            }
        }
    };
    candidates.into_iter().find(|dir| holds_store(dir)).ok_or_else(|| {
        let text = format!(
            "there is no queue store in {dir:?} that this user can read; check the path, and \
             create the receiving queue there"
        );
        Error::new(ErrorKind::Transient, text)
    })
}

#[cfg(feature = "postgres")]
pub(crate) fn postgres_store(
    url: &str,
    password: Option<String>,
    system: &str,
) -> Result<tjnl_queue_postgres::PostgresStore> {
    let variable = |name: &str| {
        password.clone().filter(|_| name == "PGPASSWORD").or_else(|| std::env::var(name).ok())
    };
    let target = tjnl_queue_postgres::Target::parse_with(url, variable);
    let target = target.map_err(|error| Error::new(ErrorKind::Invalid, error))?;
    tjnl_queue_postgres::PostgresStore::new(target, system)
}

#[cfg(feature = "postgres")]
fn postgres(url: &str, password: Option<String>, system: &str) -> Result<Manager> {
    postgres_store(url, password, system).map(Manager::new)
}

#[cfg(not(feature = "postgres"))]
fn postgres(_: &str, _: Option<String>, _: &str) -> Result<Manager> {
    Err(not_built("postgres"))
}

#[cfg(not(all(feature = "nats", feature = "postgres")))]
pub(crate) fn not_built(feature: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("this tjnl was built without the feature `{feature}`"))
}

fn no_store() -> Error {
    invalid("NATS holds no queues; only a transmit queue can send to it")
}

fn no_system() -> Error {
    invalid("a database can hold several systems; name the one there with --remote-system")
}

fn invalid(text: &'static str) -> Error {
    Error::new(ErrorKind::Invalid, text)
}

pub(crate) fn fault(error: Error) -> Fault {
    Fault::new(fault_kind(&error), error)
}

pub(crate) fn fault_kind(error: &Error) -> FaultKind {
    match error.kind() {
        ErrorKind::Transient => FaultKind::Transient,
        ErrorKind::Busy => FaultKind::Busy,
        ErrorKind::Gap => FaultKind::Gap,
        ErrorKind::NotFound | ErrorKind::Invalid => FaultKind::Config,
        _ => FaultKind::Failed,
    }
}
