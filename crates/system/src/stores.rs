//! Opening the store in which queues are kept.

use std::path::Path;

#[cfg(feature = "postgres")]
use tjnl_endpoint::ExposeSecret;
use tjnl_endpoint::SecretUrl;
use tjnl_fs::Fs;
use tjnl_queue::{Error, ErrorKind, Kind, Manager, Result};

/// Whether a store has been made in `dir`.
pub(crate) fn holds_store(fs: &dyn Fs, dir: &Path) -> bool {
    fs.kind(&dir.join("catalog")).is_ok_and(|kind| kind == Some(tjnl_fs::Kind::Directory))
}

/// Whether other systems may send to this queue too.
pub(crate) fn is_shared(queues: &Manager, queue: &str) -> bool {
    let kind = queues.queue(queue).map(|queue| queue.kind);
    matches!(kind, Ok(Kind::SharedSend { .. } | Kind::SharedReceive { .. }))
}

/// The queue store of `system` in a PostgreSQL database. `password` stands in for `PGPASSWORD`.
#[cfg(feature = "postgres")]
pub fn postgres_store(
    url: &SecretUrl,
    password: Option<String>,
    system: &str,
) -> Result<tjnl_queue_postgres::PostgresStore> {
    let variable = |name: &str| {
        let password = password.clone().filter(|_| name == "PGPASSWORD");
        password.or_else(|| tjnl_queue_postgres::environment(name))
    };
    let target = tjnl_queue_postgres::Target::parse_with(url.expose_secret(), variable);
    let target = target.map_err(invalid)?;
    tjnl_queue_postgres::PostgresStore::new(target, system)
}

#[cfg(feature = "postgres")]
pub(crate) fn postgres(url: &SecretUrl, password: Option<String>, system: &str) -> Result<Manager> {
    postgres_store(url, password, system).map(Manager::new)
}

#[cfg(not(feature = "postgres"))]
pub(crate) fn postgres(_: &SecretUrl, _: Option<String>, _: &str) -> Result<Manager> {
    Err(invalid(crate::faults::not_built("postgres")))
}

pub(crate) fn nats_is_no_store() -> Error {
    invalid("NATS holds no queues; only a transmit queue can send to it")
}

pub(crate) fn invalid(text: impl ToString) -> Error {
    Error::new(ErrorKind::Invalid, text.to_string())
}
