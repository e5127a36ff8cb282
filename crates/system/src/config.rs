//! What a system is made of.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tjnl_apply::target::Target;
use tjnl_distributor::Options;
use tjnl_endpoint::SecretUrl;
use tjnl_extractor::Extractor;
use tjnl_extractor::cut::Limits;
use tjnl_hook::Hook;
use tjnl_model::Fault;
use tjnl_model::connector::Upstream;
use tjnl_model::encode::Encoder;
use tjnl_model::scope::{Definition, Scope};
use tjnl_queue::QueueId;

use crate::faults::usage;
use crate::names::{QueueName, SystemName};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_HOOK_TIMEOUT: Duration = Duration::from_secs(3600);

type ReadScope = dyn Fn() -> Result<Scope, Fault> + Send + Sync;

/// One system. Start from [`Config::new`] and set the fields that apply.
#[derive(Clone)]
pub struct Config {
    /// The system's name, which each of its rows bears.
    pub system: SystemName,
    /// Where the capture journal is kept, and by default the queues. No two systems share one.
    pub state_dir: PathBuf,
    /// False where only a queue store is used, and nothing may be made in `state_dir`.
    pub has_state: bool,
    /// What a run does about a gap in the source.
    pub on_gap: OnGap,
    /// From this size of the journal on, changes wait in the source.
    pub max_journal_bytes: Option<u64>,
    /// The bounds of a batch.
    pub limits: Limits,
    /// What is captured, beside what the distributions ask for.
    pub definitions: Vec<Definition>,
    /// The queues that receive what is captured.
    pub distributions: Vec<Distribution>,
    /// The queues that a run makes files of.
    pub extractions: Vec<Extraction>,
    /// The queues that a run applies to databases.
    pub applications: Vec<Application>,
    /// Whether MySQL sources send nothing for their cascades, so that a copy's foreign keys must cascade.
    pub copies_cascade: bool,
    /// Where the queues are kept, and which are received from elsewhere.
    pub queues: Queues,
    /// The file that all this was read from, for messages to name.
    pub file: Option<PathBuf>,
    /// Gives the [scope](Self::scope) as it is now, for a configuration that can be edited while the
    /// system runs. Capture then stops before it would drop a table that has joined.
    pub read_scope_again: Option<Arc<ReadScope>>,
    #[doc(hidden)]
    pub tuning: Tuning,
    source: Option<Result<Arc<dyn Upstream>, String>>,
}

/// Sizes that change no result. The simulation makes them tiny, so that a small run meets each limit.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub journal_segment_bytes: Option<u64>,
    pub range_transactions: Option<u32>,
    pub capture_memory_bytes: Option<usize>,
    pub distribution_step_bytes: Option<usize>,
}

/// What a run does about a gap in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnGap {
    /// It fails, and so does every run until an operator has closed the gap.
    #[default]
    Stop,
    /// It starts capture afresh, and sends every table anew.
    Resend,
}

/// A queue that receives captured changes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Distribution {
    /// The queue. It is made if it is missing.
    pub queue: QueueName,
    /// What it receives, and in what form.
    pub options: Options,
}

/// A queue that a run makes files of.
#[derive(Clone)]
#[non_exhaustive]
pub struct Extraction {
    /// The queue.
    pub queue: QueueName,
    /// Where its batches are published: a directory, or a URL of one of the host's storages.
    pub dir: PathBuf,
    /// Their format.
    pub format: Format,
    /// Whether a transaction stays in one batch, however large it is.
    pub whole: bool,
    /// How long a batch that is not full may wait.
    pub every: Duration,
    /// Patterns of the columns that manifests give the sums of. Jobs that extract the queue use them too.
    pub totals: Vec<String>,
    /// The programs that are run for its batches.
    pub hooks: Hooks,
}

/// Programs that run at least once for each batch, in order. A run publishes no further batch until
/// they have exited with 0.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hooks {
    /// For every batch.
    pub on_batch: Option<Hook>,
    /// After that one, for a batch that ends at a checkpoint.
    pub on_checkpoint: Option<Hook>,
    /// How long each may take.
    pub timeout: Duration,
}

/// A queue that keeps a copy in step in another database.
#[derive(Clone)]
#[non_exhaustive]
pub struct Application {
    /// The queue.
    pub queue: QueueName,
    /// The database, as [`Targets`](crate::Targets) finds it.
    pub target: Arc<dyn Target>,
    /// The schema of all its tables there. Without one, each table keeps its own.
    pub schema: Option<String>,
    /// Whether a table that the target has already may be written.
    pub adopt: bool,
}

/// The format of batches. The default is the journal file.
#[derive(Clone, Default)]
pub struct Format(Option<Arc<dyn Fn() -> Box<dyn Encoder> + Send + Sync>>);

/// A system's queue store.
#[derive(Clone)]
#[non_exhaustive]
pub struct Queues {
    /// Where it is. `None` is the state directory.
    pub store: Option<StoreLocation>,
    /// What a queue keeps of what it has delivered, unless its own attributes say otherwise.
    pub retention: tjnl_queue::Retention,
    /// How often a run removes the messages whose retention is over.
    pub sweep_every: Duration,
    /// The queues that a run fills from a broker.
    pub receptions: Vec<Reception>,
}

/// A place that can hold queues.
#[derive(Clone, Debug)]
pub enum StoreLocation {
    /// A directory.
    Directory(PathBuf),
    /// A PostgreSQL database, by its URL.
    Postgres(SecretUrl),
    /// A NATS server, by its URL. Only a transmit queue can send to it.
    Nats(SecretUrl),
}

/// A queue that a run fills from a broker.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reception {
    /// The queue here. It is made if it is missing.
    pub queue: QueueName,
    /// The logical address of the broker.
    pub address: QueueName,
    /// The name that the senders send to.
    pub remote_queue: QueueName,
    /// Whether the broker keeps what has been received.
    pub keep: bool,
    /// The senders' transfer groups whose messages are given up.
    pub abandon: Vec<QueueId>,
}

impl Config {
    /// A system with no source and no queue.
    pub fn new(system: SystemName, state_dir: impl Into<PathBuf>) -> Self {
        Self {
            system,
            state_dir: state_dir.into(),
            has_state: true,
            on_gap: OnGap::default(),
            max_journal_bytes: None,
            limits: Limits::default(),
            definitions: Vec::new(),
            distributions: Vec::new(),
            extractions: Vec::new(),
            applications: Vec::new(),
            copies_cascade: false,
            queues: Queues {
                store: None,
                retention: Default::default(),
                sweep_every: DEFAULT_INTERVAL,
                receptions: Vec::new(),
            },
            file: None,
            read_scope_again: None,
            tuning: Tuning::default(),
            source: None,
        }
    }

    /// Sets the source, as [`Sources`](crate::Sources) finds it.
    pub fn set_source(&mut self, source: Arc<dyn Upstream>) {
        self.source = Some(Ok(source));
    }

    /// Says that there is a source which cannot be named here, and why. Only what needs the source then
    /// fails, so a job that merely extracts needs no password.
    pub fn set_unknown_source(&mut self, why: &Fault) {
        self.source = Some(Err(why.to_string()));
    }

    /// The source. A system that only extracts has none.
    pub fn source(&self) -> Result<Option<&dyn Upstream>, Fault> {
        self.source.as_ref().map(|source| source.as_deref().map_err(usage)).transpose()
    }

    /// All that is captured: everything, if there is neither a definition nor a distribution.
    pub fn scope(&self) -> Scope {
        let mut definitions = self.definitions.clone();
        for Distribution { options, .. } in &self.distributions {
            let wanted = options.definition.clone().old_rows(false);
            let place = definitions.iter().position(|it| it.clone().old_rows(false) == wanted);
            let place = place.unwrap_or_else(|| {
                definitions.push(wanted);
                definitions.len() - 1
            });
            definitions[place].old_rows |=
                options.definition.old_rows || options.update.needs_old_rows();
        }
        if definitions.is_empty() { Scope::everything() } else { Scope::new(definitions) }
    }

    /// The distribution to this queue, if there is one.
    pub fn distribution(&self, queue: &QueueName) -> Option<&Distribution> {
        self.distributions.iter().find(|distribution| distribution.queue == *queue)
    }

    /// The extraction of this queue, if there is one.
    pub fn extraction(&self, queue: &QueueName) -> Option<&Extraction> {
        self.extractions.iter().find(|extraction| extraction.queue == *queue)
    }

    /// The application of this queue, if there is one.
    pub fn application(&self, queue: &QueueName) -> Option<&Application> {
        self.applications.iter().find(|application| application.queue == *queue)
    }

    /// How a message names this configuration.
    pub(crate) fn label(&self) -> String {
        self.file.as_ref().map_or("the configuration".to_owned(), |path| format!("{path:?}"))
    }

    /// The directory of the queue store, if it is one.
    pub fn store_dir(&self) -> Option<PathBuf> {
        match &self.queues.store {
            None => Some(self.state_dir.join("queues")),
            Some(StoreLocation::Directory(dir)) => Some(dir.clone()),
            Some(_) => None,
        }
    }
}

impl Distribution {
    /// Sends every table and every checkpoint to `queue`.
    pub fn new(queue: QueueName) -> Self {
        Self { queue, options: Options::default() }
    }
}

impl Extraction {
    /// Publishes a batch at each limit and checkpoint, and otherwise once a minute.
    pub fn new(queue: QueueName, dir: impl Into<PathBuf>, format: Format) -> Self {
        Self {
            queue,
            dir: dir.into(),
            format,
            whole: false,
            every: DEFAULT_INTERVAL,
            totals: Vec::new(),
            hooks: Hooks { on_batch: None, on_checkpoint: None, timeout: DEFAULT_HOOK_TIMEOUT },
        }
    }
}

impl Application {
    /// Makes its own tables in `target`.
    pub fn new(queue: QueueName, target: Arc<dyn Target>) -> Self {
        Self { queue, target, schema: None, adopt: false }
    }
}

impl Format {
    /// The format of the encoders that `make` gives.
    pub fn encoded_by<E: Encoder + 'static>(make: impl Fn() -> E + Send + Sync + 'static) -> Self {
        Self::boxed(move || Box::new(make()))
    }

    /// As [`encoded_by`](Self::encoded_by), where the encoder's type is chosen at run time.
    pub fn boxed(make: impl Fn() -> Box<dyn Encoder> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(make)))
    }

    /// `None` stands for the journal file.
    pub(crate) fn encoder(&self) -> Option<Box<dyn Encoder>> {
        self.0.as_ref().map(|make| make())
    }

    pub(crate) fn apply(&self, extractor: Extractor) -> Extractor {
        self.encoder().into_iter().fold(extractor, Extractor::encoder)
    }
}

impl StoreLocation {
    /// Reads a directory's path, which is taken from `base`, or a URL.
    pub fn parse(text: &str, base: &Path) -> Result<Self, Fault> {
        let forms = "expected a directory, or a URL that starts with postgres:// or nats://";
        let scheme = text.split_once(':').map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            Some("postgres" | "postgresql") => Ok(Self::Postgres(SecretUrl::new(text))),
            Some("nats" | "tls") => Ok(Self::Nats(SecretUrl::new(text))),
            // A URL that lacks its scheme must not be kept, password and all, as a directory.
            Some(_) if text.contains('@') || text.contains("://") => Err(usage(forms)),
            _ if text.is_empty() || text.contains('=') => Err(usage(forms)),
            _ => Ok(Self::Directory(base.join(text))),
        }
    }
}

impl Reception {
    /// Receives what is sent to the same name at `address`.
    pub fn new(queue: QueueName, address: QueueName) -> Self {
        Self { remote_queue: queue.clone(), queue, address, keep: false, abandon: Vec::new() }
    }
}
