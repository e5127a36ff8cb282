//! Where a system's queues are kept.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tjnl_fs::RealFs;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::{Error, ErrorKind, Kind, Manager, Producer, Result};
use tjnl_queue_file::FileStore;

use crate::addresses::Addresses;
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
        (_, Some(Location::Postgres(url))) => postgres(url, None, config.system.as_str())?,
        _ => return Err(no_store().into()),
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

#[cfg(feature = "postgres")]
pub(crate) fn postgres_store(
    url: &str,
    password: Option<String>,
    system: &str,
) -> Result<tjnl_queue_postgres::PostgresStore> {
    let variable = |name: &str| {
        let password = password.clone().filter(|_| name == "PGPASSWORD");
        password.or_else(|| tjnl_queue_postgres::environment(name))
    };
    let target = tjnl_queue_postgres::Target::parse_with(url, variable);
    let target = target.map_err(invalid)?;
    tjnl_queue_postgres::PostgresStore::new(target, system)
}

#[cfg(feature = "postgres")]
pub(crate) fn postgres(url: &str, password: Option<String>, system: &str) -> Result<Manager> {
    postgres_store(url, password, system).map(Manager::new)
}

#[cfg(not(feature = "postgres"))]
pub(crate) fn postgres(_: &str, _: Option<String>, _: &str) -> Result<Manager> {
    Err(invalid(crate::exit::not_built("postgres")))
}

pub(crate) fn no_store() -> Error {
    invalid("NATS holds no queues; only a transmit queue can send to it")
}

pub(crate) fn invalid(text: impl ToString) -> Error {
    Error::new(ErrorKind::Invalid, text.to_string())
}
