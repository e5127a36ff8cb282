//! One system: its configuration, and the stores that this names.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use tjnl_distributor::SenderPosition;
use tjnl_fs::Access;
use tjnl_journal::Journal;
use tjnl_mask::Audience;
use tjnl_model::admin::{Admin, Owner};
use tjnl_model::connector::{Database, Intake, Upstream};
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, FaultKind, Remedy, did_you_mean};
use tjnl_queue::{Manager, QueueStatus};
use tjnl_queue_file::FileStore;

use crate::addresses::Addresses;
use crate::config::{Config, StoreLocation};
use crate::faults::{failed, of_fs, usage};
use crate::host::Host;
use crate::names::{QueueName, SystemName};
use crate::stores;

/// The file in the state directory that holds its version, a space and its system's name.
const OWNER_FILE: &str = "system";
/// It rises with the version of anything in the directory, so that all of that is refused at once.
const VERSION: u32 = 1;

/// A source, a capture journal and queues, with the operations on them.
///
/// It holds no lock between calls, and a clone is cheap. Other processes may work on the same system
/// meanwhile: whoever finds a role taken fails with [`FaultKind::Busy`].
#[derive(Clone)]
pub struct System {
    pub(crate) config: Arc<Config>,
    pub(crate) scope: Arc<Scope>,
    pub(crate) host: Host,
    pub(crate) queues: Manager,
}

impl System {
    /// Nothing is made or connected to until it is used. Fails if the state directory is another's.
    pub fn new(config: Config, mut host: Host) -> Result<Self, Fault> {
        let queues = match (file_store(&config, &host), &config.queues.store) {
            (Some(files), _) => {
                // Whatever the system writes comes before what its queues retain.
                host.fs = files.fs();
                Manager::new(files)
            }
            (_, Some(StoreLocation::Postgres(url))) => {
                stores::postgres(url, None, config.system.as_str())?
            }
            _ => return Err(stores::nats_is_no_store().into()),
        };
        let clock = host.clock.clone();
        let now = move || UNIX_EPOCH + Duration::from_micros(clock.now().micros().max(0) as u64);
        let queues = queues.retention(config.queues.retention).clock(now);
        let queues = queues.dialer(Addresses::new(host.clone()));
        Self::with_queues(config, host, queues)
    }

    /// As [`new`](Self::new), with a queue store and a dialer of the program's own.
    pub fn with_queues(config: Config, host: Host, queues: Manager) -> Result<Self, Fault> {
        check_owner(&config, &host)?;
        Ok(Self { scope: Arc::new(config.scope()), config: Arc::new(config), host, queues })
    }

    /// Its configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its queues. Remove one with [`delete_queue`](Self::delete_queue), so that a successor has no gap.
    pub fn queues(&self) -> &Manager {
        &self.queues
    }

    /// Its source. Fails if it has none.
    pub fn source(&self) -> Result<&dyn Upstream, Fault> {
        self.config.source()?.ok_or_else(|| {
            let config = self.config.label();
            usage(format!("{config} names no source; add one, such as source = \"sqlite:shop.db\""))
        })
    }

    /// Whether [`init`](Self::init) has ever got as far as the journal.
    pub fn has_started(&self) -> Result<bool, Fault> {
        let Some(journal) = self.journal()? else { return Ok(false) };
        Ok(journal.status()?.source_position.is_some())
    }

    /// A queue's name as files bear it: as its distribution spells it, else in upper case. A
    /// queue that is distributed or received into is made if it is missing.
    pub fn find_queue(&self, queue: &QueueName) -> Result<String, Fault> {
        if let Some(distribution) = self.config.distribution(queue) {
            self.queues.ensure_local(queue.as_str())?;
            return Ok(distribution.queue.to_string());
        }
        if self.config.queues.receptions.iter().any(|reception| reception.queue == *queue) {
            self.queues.ensure_local(queue.as_str())?;
        }
        let mut names = self.queues.list()?;
        if names.iter().any(|name| name.eq_ignore_ascii_case(queue.as_str())) {
            return Ok(queue.as_str().to_ascii_uppercase());
        }
        names.extend(self.config.distributions.iter().map(|d| d.queue.to_string()));
        let hint = did_you_mean(queue.as_str(), &names);
        Err(usage(format!("system {} has no queue {queue}{hint}", self.name())))
    }

    pub(crate) fn name(&self) -> &str {
        self.config.system.as_str()
    }

    /// The source's database, which a feed does not have.
    pub(crate) fn database(&self) -> Result<Option<&dyn Database>, Fault> {
        Ok(match self.source()?.intake() {
            Intake::Database(database) => Some(database),
            Intake::Feed(_) => None,
        })
    }

    /// The database's administrator. The feed has none.
    pub(crate) fn admin(&self, journal: &Journal) -> Result<Option<Box<dyn Admin>>, Fault> {
        self.database()?.map(|database| database.admin(self.owner(journal.id()))).transpose()
    }

    pub(crate) fn owner(&self, journal_id: u128) -> Owner {
        let mut owner = Owner::new(self.name(), journal_id, Scope::clone(&self.scope));
        owner.scratch_dir.clone_from(&self.config.state_dir);
        owner
    }

    /// For whom capture masks and filters. Fails if that needs a key which is not known.
    pub(crate) fn audience(&self) -> Result<Audience, Fault> {
        let queues = self.config.distributions.iter();
        Audience::new(&self.scope, queues.map(|it| (it.queue.as_str(), &it.options.definition)))
    }

    /// The capture journal, if there is one yet.
    pub(crate) fn journal(&self) -> Result<Option<Journal>, Fault> {
        let journal = Journal::open(self.host.fs.clone(), &self.journal_dir())?;
        Ok(journal.map(|journal| self.sized(journal)))
    }

    /// The capture journal, which is made if there is none.
    pub(crate) fn create_journal(&self) -> Result<Journal, Fault> {
        let (fs, dir) = (&self.host.fs, &self.config.state_dir);
        if self.journal()?.is_none() {
            let owner = format!("{VERSION} {}\n", self.name());
            fs.create_dirs(dir, Access::Private).map_err(of_fs)?;
            fs.write(&dir.join(OWNER_FILE), owner.as_bytes(), Access::Private).map_err(of_fs)?;
        }
        Journal::create(fs.clone(), &self.journal_dir()).map(|journal| self.sized(journal))
    }

    /// The journal of a system whose capture has been started, or needs no starting.
    pub(crate) fn started_journal(&self) -> Result<Journal, Fault> {
        if self.database()?.is_none() {
            return self.create_journal();
        }
        let journal = self.journal()?.ok_or_else(not_started)?;
        if let Err(fault) = started(journal.status()?.source_position.as_deref()) {
            // Only a writer tells a position that a repair found lost from none.
            let lost = journal.writer().err().filter(|fault| fault.kind() == FaultKind::Gap);
            return Err(lost.unwrap_or(fault));
        }
        Ok(journal)
    }

    pub(crate) fn journal_dir(&self) -> PathBuf {
        self.config.state_dir.join("journal")
    }

    /// The queue store, if it is a directory.
    pub(crate) fn file_store(&self) -> Option<FileStore> {
        file_store(&self.config, &self.host)
    }

    /// How far this system has distributed to a queue, if it ever has.
    pub(crate) fn position_in(&self, queue: &QueueStatus) -> Result<Option<SenderPosition>, Fault> {
        let ours = queue.senders.iter().find(|sender| sender.name == self.name());
        ours.map(|sender| SenderPosition::parse(&sender.position)).transpose()
    }

    pub(crate) fn distributes_to(&self, queue: &str) -> bool {
        queue.parse().is_ok_and(|name| self.config.distribution(&name).is_some())
    }

    fn sized(&self, journal: Journal) -> Journal {
        let Config { max_journal_bytes, tuning, .. } = *self.config;
        let journal = max_journal_bytes.into_iter().fold(journal, Journal::max_bytes);
        let journal =
            tuning.journal_segment_bytes.into_iter().fold(journal, Journal::segment_bytes);
        tuning.range_transactions.into_iter().fold(journal, Journal::range_transactions)
    }
}

/// A database's position in the journal, which is empty after a detachment.
pub(crate) fn started(position: Option<&[u8]>) -> Result<&[u8], Fault> {
    match position.ok_or_else(not_started)? {
        [] => Err(usage("this system has been detached, and what has changed since is a gap")
            .advise(Remedy::InitWithSnapshot, |init| format!("; {init} starts capture again"))),
        position => Ok(position),
    }
}

fn not_started() -> Fault {
    usage("capture has not been started for this system")
        .advise(Remedy::Init, |init| {
            format!("; run {init}, with {} for the rows that exist", Remedy::SnapshotOption)
        })
        .advise(Remedy::Restart, |restart| {
            format!(
                ". If it has been, its state directory is gone, which is a gap: bring that back, or \
                 run {restart}"
            )
        })
}

fn file_store(config: &Config, host: &Host) -> Option<FileStore> {
    config.store_dir().map(|dir| FileStore::new(host.fs.clone(), dir))
}

fn check_owner(config: &Config, host: &Host) -> Result<(), Fault> {
    let (dir, file) = (&config.state_dir, config.state_dir.join(OWNER_FILE));
    // A crash may have left the file incomplete, or with zeros in it.
    let text = String::from_utf8(host.fs.read(&file).unwrap_or_default()).unwrap_or_default();
    match text.strip_suffix('\n').and_then(|line| line.split_once(' ')) {
        Some((version, _)) if version.parse().is_ok_and(|version: u32| version > VERSION) => {
            Err(failed(format!(
                "{file:?} gives format version {version}, which is newer than this program; upgrade the program"
            )))
        }
        Some((_, owner)) if owner.parse().is_ok_and(|owner: SystemName| owner != config.system) => {
            Err(usage(format!(
                "{dir:?} holds the state of system {owner}, not of {}; give each system its own \
             state_dir, or remove {file:?} if that is damaged",
                config.system
            )))
        }
        _ => Ok(()),
    }
}
