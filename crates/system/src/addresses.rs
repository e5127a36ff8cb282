//! Reaching other systems: their stores, and brokers.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tjnl_model::Remedy;
use tjnl_queue::transfer::{Dialer, Inbox, Link};
use tjnl_queue::{Address, Error, ErrorKind, Manager, Name, QueueId, Result, Secret};
use tjnl_queue_file::FileStore;

use crate::config::StoreLocation;
use crate::host::Host;
use crate::stores::{holds_store, invalid, nats_is_no_store, postgres};

/// Checks all of an address that can be checked without connecting.
pub fn check_address(address: &Address) -> Result<()> {
    let password = address.secret.as_ref().map(|_| String::new());
    match (location(address)?, &address.system) {
        (StoreLocation::Postgres(url), Some(system)) => postgres(&url, password, system).map(drop),
        (StoreLocation::Postgres(_), None) => Err(no_system()),
        (_, Some(_)) => Err(invalid(format!(
            "only an address in PostgreSQL takes {}",
            Remedy::RemoteSystemOption
        ))),
        (StoreLocation::Directory(_), _) if password.is_some() => {
            Err(invalid("an address that is a directory has no password; leave the password out"))
        }
        (StoreLocation::Directory(_), _) => Ok(()),
        #[cfg(feature = "nats")]
        (StoreLocation::Nats(_), _) => {
            tjnl_queue_nats::Broker::parse(&address.location, password).map(drop)
        }
        #[cfg(not(feature = "nats"))]
        (StoreLocation::Nats(_), _) => Err(invalid(crate::faults::not_built("nats"))),
    }
}

/// Reaches addresses.
pub(crate) struct Addresses {
    host: Host,
    open_stores: Mutex<Vec<OpenStore>>,
}

/// A store in PostgreSQL is kept open, since it has a connection. It also tells a lock that its own
/// broken connection holds from another's.
struct OpenStore {
    address: Address,
    password: Option<String>,
    manager: Manager,
}

impl Addresses {
    pub(crate) fn new(host: Host) -> Self {
        Self { host, open_stores: Mutex::default() }
    }

    /// An address may name the store itself, a state directory, or the directory of a configuration.
    fn find_store(&self, dir: &Path) -> Result<PathBuf> {
        let configured =
            (self.host.store_configured_in)(dir).map_err(|fault| match fault.kind() {
                tjnl_model::FaultKind::Transient => Error::new(ErrorKind::Transient, fault),
                _ => invalid(fault),
            })?;
        let candidates =
            configured.map_or_else(|| vec![dir.to_owned(), dir.join("queues")], |dir| vec![dir]);
        candidates.into_iter().find(|dir| holds_store(&*self.host.fs, dir)).ok_or_else(|| {
            let text = format!(
                "there is no queue store in {dir:?} that this user can read; check the path, and \
                 create the receiving queue there"
            );
            Error::new(ErrorKind::Transient, text)
        })
    }
}

impl Dialer for Addresses {
    fn manager(&self, address: &Address) -> Result<Manager> {
        let url = match location(address)? {
            StoreLocation::Directory(dir) => {
                let store = FileStore::new(self.host.fs.clone(), self.find_store(&dir)?);
                return Ok(Manager::new(store));
            }
            StoreLocation::Nats(_) => return Err(nats_is_no_store()),
            StoreLocation::Postgres(url) => url,
        };
        let password = password(address)?;
        let mut stores = self.open_stores.lock();
        if let Some(open) =
            stores.iter().find(|it| it.address == *address && it.password == password)
        {
            return Ok(open.manager.clone());
        }
        let system = address.system.as_deref().ok_or_else(no_system)?;
        let manager = postgres(&url, password.clone(), system)?;
        stores.retain(|open| open.address.name != address.name);
        stores.push(OpenStore { address: address.clone(), password, manager: manager.clone() });
        Ok(manager)
    }

    fn link(&self, address: &Address, queue: &Name, group: QueueId) -> Result<Box<dyn Link>> {
        match location(address)? {
            #[cfg(feature = "nats")]
            StoreLocation::Nats(_) => broker(address)?.link(queue, group),
            #[cfg(not(feature = "nats"))]
            StoreLocation::Nats(_) => Err(invalid(crate::faults::not_built("nats"))),
            _ => Ok(Box::new(Inbox::open(&self.manager(address)?, queue.as_str(), group)?)),
        }
    }
}

#[cfg(feature = "nats")]
pub(crate) fn broker(address: &Address) -> Result<tjnl_queue_nats::Broker> {
    tjnl_queue_nats::Broker::parse(&address.location, password(address)?)
}

fn location(address: &Address) -> Result<StoreLocation> {
    StoreLocation::parse(&address.location, Path::new("")).map_err(invalid)
}

fn password(address: &Address) -> Result<Option<String>> {
    address.secret.as_ref().map(Secret::read).transpose()
}

fn no_system() -> Error {
    invalid(format!(
        "a database can hold several systems; name the one there with {}",
        Remedy::RemoteSystemOption
    ))
}
