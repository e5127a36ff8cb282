//! Opening the store in which queues are kept.

use std::path::Path;

#[cfg(feature = "postgres")]
use tjnl_endpoint::ExposeSecret;
use tjnl_endpoint::SecretUrl;
use tjnl_fs::Fs;
use tjnl_model::Fault;
use tjnl_queue::{Error, ErrorKind, Kind, Manager, Result};

use crate::faults::unless_lasting;

/// Whether a store has been made in `dir`.
pub(crate) fn holds_store(fs: &dyn Fs, dir: &Path) -> bool {
    fs.kind(&dir.join("catalog")).is_ok_and(|kind| kind == Some(tjnl_fs::Kind::Directory))
}

/// Whether other systems may send to this queue too. Fails if the store cannot tell just now.
pub(crate) fn is_shared(queues: &Manager, queue: &str) -> std::result::Result<bool, Fault> {
    let queue = unless_lasting(queues.queue(queue).map_err(Fault::from))?;
    Ok(queue.is_some_and(|queue| is_shared_kind(&queue.kind)))
}

/// Whether other systems may send to a queue of this kind too.
pub(crate) fn is_shared_kind(kind: &Kind) -> bool {
    matches!(kind, Kind::SharedSend { .. } | Kind::SharedReceive { .. })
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tjnl_fs::{Failure, SimFs};
    use tjnl_model::FaultKind;
    use tjnl_queue_file::FileStore;

    use super::*;

    #[test]
    fn a_store_that_cannot_be_read_just_now_does_not_say_that_a_queue_is_not_shared() {
        let fs = SimFs::new(1);
        let queues = Manager::new(FileStore::new(Arc::new(fs.clone()), Path::new("/queues")));
        queues.ensure_local("Q").unwrap();
        assert!(!is_shared(&queues, "Q").unwrap());
        assert!(!is_shared(&queues, "MISSING").unwrap());
        fs.fail_after(0, Failure::Stop);
        assert_eq!(is_shared(&queues, "Q").unwrap_err().kind(), FaultKind::Transient);
    }
}
