//! What an operator can do about an error, as a type.
//!
//! A library cannot know what its program calls an operation. So an error carries a [`Remedy`] for
//! code to match on, and its text prints that remedy as a noun phrase. A program that has commands of
//! its own says once, with [`set_wording`], how every message should name them.
//!
//! ```
//! use tjnl_remedy::{Remedy, set_wording};
//!
//! assert_eq!(format!("run {}", Remedy::Repair), "run a repair");
//! set_wording(|remedy| matches!(remedy, Remedy::Repair).then(|| "`shop mend`".to_owned()));
//! assert_eq!(format!("run {}", Remedy::Repair), "run `shop mend`");
//! assert_eq!(Remedy::Repair.unquoted(), "shop mend");
//! ```

use std::fmt;
use std::sync::OnceLock;

/// An operation that mends the cause of an error, or tells more about it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Start capture.
    Init,
    /// Start capture, with the rows that exist.
    InitWithSnapshot,
    /// Accept a gap, start capture afresh, and send every table anew.
    Restart,
    /// Accept a gap, and start capture afresh from the present.
    RestartWithoutSnapshot,
    /// Close a gap that is void if the source opens again at the journal's position.
    Recheck,
    /// Run the stages.
    Run,
    /// Run the stages until they have caught up.
    RunOnce,
    /// Distribute what the journal holds, and capture nothing.
    DistributeOnce,
    /// Look at the system's status.
    Status,
    /// Check the journal and the queues for damage.
    Verify,
    /// Go on from damage, without what it has cost.
    Repair,
    /// Send tables anew.
    Snapshot,
    /// Send one table anew, which the operator names.
    SnapshotOfTable,
    /// Send some tables anew, which the operator names.
    SnapshotOfTables,
    /// Change a SQLite schema with no gap.
    Migrate,
    /// Remove capture from the database.
    Detach,
    /// Hand changes over to a system whose source is the feed.
    Feed,
    /// Delete a queue.
    DeleteQueue {
        /// The queue.
        queue: String,
    },
    /// Have a queue forget one of its senders.
    ForgetSender {
        /// The queue.
        queue: String,
        /// The sender.
        sender: String,
    },
    /// Go on from table changes without sending the tables anew.
    AcceptTableChanges,
    /// Start the process that is running the stages anew.
    RestartProcess,
    /// Issue a checkpoint.
    Checkpoint,
    /// Withdraw the snapshots that have been asked for.
    WithdrawSnapshots,
    /// Write out the statements that install capture, for someone with more rights to run.
    PrintInstallScript,
    /// Run a migration tool on a SQLite database with no gap.
    MigrateWith {
        /// The tool's command line.
        tool: String,
    },
    /// Make the tables of a queue store.
    CreateStore,
    /// Add an address.
    AddAddress,
    /// List the queues.
    ListQueues,
    /// Look at a queue's status.
    ShowQueue {
        /// The queue.
        queue: String,
    },
    /// Create a local queue.
    CreateQueue {
        /// The queue.
        queue: String,
    },
    /// Change a queue's attributes.
    AlterQueue,
    /// End the pause of a queue.
    ResumeQueue,
    /// Raise a queue's maximum, or end its pause.
    AlterOrResumeQueue,
    /// Go on without the messages that a queue has lost.
    AcceptQueueGap {
        /// The queue.
        queue: String,
    },
    /// Delete a queue with all that it holds.
    ForceDeleteQueue {
        /// The queue.
        queue: String,
    },
    /// The options that make the start of capture a [restart](Self::Restart).
    RestartOptions,
    /// The option that names the environment variable with an address's password.
    PasswordVariableOption,
    /// The option that names the file with an address's password.
    PasswordFileOption,
    /// Give a feed's input an id that no other has had.
    NewInputId,
    /// Give a feed's input the id that it had before.
    SameInputId,
    /// Pass over the first lines of a feed's input.
    SkipLines {
        /// How many.
        lines: u64,
    },
    /// Describe a queue's records for another program.
    DescribeLayout,
    /// Take a message out of a queue by hand.
    TakeMessage,
    /// Delete a queue, with the messages that it holds.
    DeleteQueueByForce,
    /// Say that an interrupted batch was delivered.
    ResolveAsDelivered,
    /// Say that an interrupted batch was not delivered.
    ResolveAsUndelivered,
    /// The option to publish batches into a directory.
    DirectoryOption,
    /// Send one table anew to one queue.
    ResendTable {
        /// The queue.
        queue: String,
        /// The table, as the source names it.
        table: String,
    },
    /// Start a queue's copy afresh, with every table sent anew.
    RestartCopy {
        /// The queue.
        queue: String,
    },
    /// Apply a queue to its copy.
    Apply {
        /// The queue.
        queue: String,
    },
    /// The option that names the system whose source a copy is compared with.
    SenderOption,
    /// The option to write to tables that a target has already.
    AdoptOption,
    /// The option to start with the rows that exist.
    SnapshotOption,
    /// The option to have the statements run that mend the tables.
    MendOption,
    /// The option to go on even though something is lost.
    ForceOption,
    /// The option to run only some of the stages.
    OnlyOption,
    /// The option that sets the longest message of a shared-receive queue.
    MessageLengthOption,
    /// The option that names the system at an address.
    RemoteSystemOption,
    /// The option that gives a feed's input an id.
    InputIdOption,
    /// Wait for the period that a run extracts.
    FollowRun,
    /// List the batches that a queue has delivered.
    ListBatches {
        /// The queue.
        queue: String,
    },
    /// The option that names the format of batches.
    FormatOption,
    /// The setting that says what to do about the cascades that a MySQL server does not log.
    ChooseCascades,
}

/// A program's own words for a remedy, or `None` to leave it the neutral ones.
pub type Wording = fn(&Remedy) -> Option<String>;

static WORDING: OnceLock<Wording> = OnceLock::new();

/// Has every remedy in this process printed in these words. Only the first call counts.
pub fn set_wording(wording: Wording) {
    WORDING.get_or_init(|| wording);
}

impl Remedy {
    /// Its words for a line of their own, without the backticks that set a command off in a sentence.
    pub fn unquoted(&self) -> String {
        let words = self.to_string();
        let inner = words.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
        inner.filter(|inner| !inner.contains('`')).unwrap_or(&words).to_owned()
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(words) = WORDING.get().and_then(|wording| wording(self)) {
            return f.write_str(&words);
        }
        f.write_str(match self {
            Self::Init => "the start of capture",
            Self::InitWithSnapshot => "the start of capture with a snapshot",
            Self::Restart => "a restart of capture with a snapshot",
            Self::RestartWithoutSnapshot => "a restart of capture",
            Self::Recheck => "a recheck of the gap",
            Self::Run => "the system's run",
            Self::RunOnce => "a run that catches up",
            Self::DistributeOnce => "a run of distribution alone",
            Self::Status => "the system's status",
            Self::Verify => "a verification of the store",
            Self::Repair => "a repair",
            Self::Snapshot => "a snapshot",
            Self::SnapshotOfTable => "a snapshot of the table",
            Self::SnapshotOfTables => "a snapshot of the tables",
            Self::Migrate => "a guarded migration",
            Self::Detach => "a detachment from the database",
            Self::Feed => "the feeding program",
            Self::DeleteQueue { queue } => return write!(f, "the deletion of queue {queue}"),
            Self::ForgetSender { queue, sender } => {
                return write!(f, "the removal of sender {sender} from queue {queue}");
            }
            Self::AcceptTableChanges => "an acceptance of the changes",
            Self::RestartProcess => "the process that captures",
            Self::Checkpoint => "the system's own checkpoint call",
            Self::WithdrawSnapshots => "a cancellation",
            Self::PrintInstallScript => "the installation",
            Self::MigrateWith { tool } => return write!(f, "a guarded migration by {tool}"),
            Self::CreateStore => "the store's creation script",
            Self::AddAddress => "the addition of an address",
            Self::ListQueues => "the list of queues",
            Self::ShowQueue { queue } => return write!(f, "the status of queue {queue}"),
            Self::CreateQueue { queue } => return write!(f, "the creation of queue {queue}"),
            Self::AlterQueue => "a change of its attributes",
            Self::ResumeQueue => "a resumption of the queue",
            Self::AlterOrResumeQueue => "a higher maximum or a resumption",
            Self::AcceptQueueGap { queue } => {
                return write!(f, "an acceptance of the gap in queue {queue}");
            }
            Self::ForceDeleteQueue { queue } => {
                return write!(f, "the forced deletion of queue {queue}");
            }
            Self::RestartOptions => "the restart and snapshot options",
            Self::PasswordVariableOption => "the password variable option",
            Self::PasswordFileOption => "the password file option",
            Self::NewInputId => "an id that has not been used",
            Self::SameInputId => "the same id",
            Self::SkipLines { lines } => return write!(f, "a skip of {lines}"),
            Self::DescribeLayout => "a program",
            Self::TakeMessage => "a get by hand",
            Self::DeleteQueueByForce => "a forced deletion of the queue",
            Self::ResolveAsDelivered => "the word that it was delivered",
            Self::ResolveAsUndelivered => "the word to redo it",
            Self::DirectoryOption => "a directory as the target",
            Self::ResendTable { queue, table } => {
                return write!(f, "a snapshot of {table} to queue {queue}");
            }
            Self::RestartCopy { queue } => {
                return write!(f, "a restart of the copy of queue {queue}");
            }
            Self::Apply { queue } => return write!(f, "an application of queue {queue}"),
            Self::SenderOption => "the sender option",
            Self::AdoptOption => "the adopt option",
            Self::SnapshotOption => "the snapshot option",
            Self::MendOption => "the mend option",
            Self::ForceOption => "the force option",
            Self::OnlyOption => "a choice of stages",
            Self::MessageLengthOption => "message length",
            Self::RemoteSystemOption => "a system's name",
            Self::InputIdOption => "an id",
            Self::ListBatches { queue } => return write!(f, "the list of queue {queue}'s batches"),
            Self::FormatOption => "a format",
            Self::ChooseCascades => "the cascades setting",
            Self::FollowRun => "a job for that directory, and a checkpoint that has an id",
        })
    }
}
