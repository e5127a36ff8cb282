//! One system: its configuration, and the stores that this names.

use std::path::PathBuf;
use std::sync::Arc;

use tjnl_distributor::SenderPosition;
use tjnl_extractor::Extractor;
use tjnl_fs::{Access, Fs, RealFs};
use tjnl_journal::Journal;
use tjnl_model::admin::{Admin, Owner};
use tjnl_model::stage::SystemClock;
use tjnl_model::{Fault, FaultKind};
use tjnl_queue::{Manager, QueueStatus};

use crate::args::Global;
use crate::config::{Config, QueueName, did_you_mean};
use crate::exit::usage;
use crate::sources::{self, SourceUrl};
use crate::stores;

/// The file in the state directory that holds its version, a space and its system's name.
const OWNER_FILE: &str = "system";
/// It rises with the version of anything in the directory, so that all of that is refused at once.
const VERSION: u32 = 1;

pub(crate) struct System {
    pub(crate) config: Config,
    pub(crate) queues: Manager,
}

impl System {
    /// The system that the arguments name.
    pub(crate) fn open(global: &Global) -> Result<Self, Fault> {
        Self::new(Config::load(global)?)
    }

    pub(crate) fn new(config: Config) -> Result<Self, Fault> {
        check_owner(&config)?;
        Ok(Self { queues: stores::manager(&config)?, config })
    }

    /// The capture journal, if there is one yet.
    pub(crate) fn journal(&self) -> Result<Option<Journal>, Fault> {
        Ok(Journal::open(Arc::new(RealFs), &self.journal_dir())?.map(|found| self.capped(found)))
    }

    /// The capture journal, which is made if there is none.
    pub(crate) fn create_journal(&self) -> Result<Journal, Fault> {
        if self.journal()?.is_none() {
            let (dir, name) =
                (&self.config.state_dir, format!("{VERSION} {}\n", self.config.system));
            RealFs
                .create_dirs(dir, Access::Private)
                .and_then(|()| {
                    RealFs.write(&dir.join(OWNER_FILE), name.as_bytes(), Access::Private)
                })
                .map_err(|error| Fault::new(FaultKind::Failed, error))?;
        }
        Journal::create(Arc::new(RealFs), &self.journal_dir()).map(|journal| self.capped(journal))
    }

    /// The journal of a system whose capture has been started, or needs no starting.
    pub(crate) fn started_journal(&self) -> Result<Journal, Fault> {
        if self.source()? == SourceUrl::Feed {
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

    pub(crate) fn source(&self) -> Result<SourceUrl, Fault> {
        let missing = || {
            let path = &self.config.path;
            usage(format!("{path:?} names no source; add one, such as source = \"sqlite:shop.db\""))
        };
        self.config.source()?.ok_or_else(missing)
    }

    /// The system that a source captures for.
    pub(crate) fn owner(&self, journal: &Journal) -> Owner {
        Owner::new(self.config.system.as_str(), journal.id(), self.config.scope.clone())
    }

    /// The database's administrator. The feed has none.
    pub(crate) fn admin(&self, journal: &Journal) -> Result<Option<Box<dyn Admin>>, Fault> {
        sources::admin(&self.source()?, &self.config, self.owner(journal))
    }

    /// Whether the database has handed over more than the journal has, as after a restore.
    pub(crate) fn is_older_copy(&self, journal: &Journal) -> Result<bool, Fault> {
        let position = journal.status()?.source_position;
        let (Ok(at), Some(mut admin)) = (started(position.as_deref()), self.admin(journal)?) else {
            return Ok(false);
        };
        let is_past = match admin.lag(at) {
            Err(fault) if fault.kind() == FaultKind::Transient => return Err(fault),
            lag => lag.is_ok_and(|lag| lag.is_past_position),
        };
        Ok(is_past && journal.status()?.source_position == position)
    }

    /// Takes a queue's consumer role, to write journal files.
    pub(crate) fn extractor(&self, queue: &QueueName, whole: bool) -> Result<Extractor, Fault> {
        let name = self.find_queue(queue)?;
        let consumer = self.queues.consumer(&name)?;
        let extractor =
            Extractor::new(self.config.system.as_str(), &name, consumer, Arc::new(RealFs));
        Ok(extractor?.limits(self.config.limits.whole(whole)).clock(Arc::new(SystemClock)))
    }

    /// A queue's name as files bear it: as its distribution spells it, else in upper case. A
    /// queue that is distributed or received into is made if it is missing.
    pub(crate) fn find_queue(&self, queue: &QueueName) -> Result<String, Fault> {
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
        Err(usage(format!("system {} has no queue {queue}{hint}", self.config.system)))
    }

    /// How far this system has distributed to a queue, if it ever has.
    pub(crate) fn position_in(&self, queue: &QueueStatus) -> Result<Option<SenderPosition>, Fault> {
        let ours = queue.senders.iter().find(|sender| sender.name == self.config.system.as_str());
        ours.map(|sender| SenderPosition::parse(&sender.position)).transpose()
    }

    fn capped(&self, journal: Journal) -> Journal {
        match self.config.max_journal_bytes {
            Some(cap) => journal.max_bytes(cap),
            None => journal,
        }
    }

    pub(crate) fn journal_dir(&self) -> PathBuf {
        self.config.state_dir.join("journal")
    }
}

fn check_owner(config: &Config) -> Result<(), Fault> {
    let (dir, file) = (&config.state_dir, config.state_dir.join(OWNER_FILE));
    // A crash may have left it incomplete.
    let text = std::fs::read_to_string(&file).unwrap_or_default();
    match text.strip_suffix('\n').and_then(|line| line.split_once(' ')) {
        Some((version, _)) if version.parse().is_ok_and(|version: u32| version > VERSION) => {
            let text = format!(
                "{file:?} gives format version {version}, which is newer than this program; upgrade it"
            );
            Err(Fault::new(FaultKind::Failed, text))
        }
        Some((_, owner)) if owner != config.system.as_str() => Err(usage(format!(
            "{dir:?} holds the state of system {owner}, not of {}; give each system its own \
             state_dir, or remove {file:?} if that is damaged",
            config.system
        ))),
        _ => Ok(()),
    }
}

/// A database's position in the journal, which is empty after `detach`.
pub(crate) fn started(position: Option<&[u8]>) -> Result<&[u8], Fault> {
    match position.ok_or_else(not_started)? {
        [] => Err(usage(
            "this system has been detached, and what has changed since is a gap; `tjnl init \
             --snapshot` starts capture again",
        )),
        position => Ok(position),
    }
}

fn not_started() -> Fault {
    usage(
        "capture has not been started for this system; run `tjnl init`, with --snapshot for the \
         rows that exist. If it has been, its state directory is gone, which is a gap: bring that \
         back, or run `tjnl init --restart --snapshot`",
    )
}
