//! Reaching other systems: their stores, and brokers.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tjnl_fs::RealFs;
use tjnl_queue::transfer::{Dialer, Inbox, Link};
use tjnl_queue::{Address, Error, ErrorKind, Manager, Name, QueueId, Result, Secret};
use tjnl_queue_file::FileStore;

use crate::args::Global;
use crate::config::Config;
use crate::stores::{Location, holds_store, invalid, no_store, postgres};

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
        (Location::Nats(_), _) => Err(invalid(crate::exit::not_built("nats"))),
    }
}

/// Reaches addresses. A store in PostgreSQL is kept, with the password that it was opened with: it
/// has a connection, and knows a lock that its own broken connection holds from another's.
#[derive(Default)]
pub(crate) struct Addresses(Mutex<Vec<(Address, Option<String>, Manager)>>);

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
            Location::Nats(_) => Err(invalid(crate::exit::not_built("nats"))),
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
                    return Err(invalid(text));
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

fn no_system() -> Error {
    invalid("a database can hold several systems; name the one there with --remote-system")
}
