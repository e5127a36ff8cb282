//! The contract that every source keeps, as tests.
//!
//! Implement [`Harness`] and write `tjnl_testkit::source_contract!(MyHarness);` in a test module.
//! Add the groups that apply, as in `source_contract!(MyHarness, interleaving, database)`:
//!
//! - `interleaving`, if two transactions can be open at once;
//! - `database`, if there are rows from before capture, and snapshots. It needs [`Database`].
//!
//! For a database server, implement [`DatabaseServer`] instead, which gives both.

pub mod database;
pub mod interleaving;
pub mod runs;
pub mod serial;

mod expect;
mod server;

use tjnl_model::Checkpoint;
use tjnl_model::admin::SnapshotRequest;
use tjnl_model::source::Source;

pub use self::server::DatabaseServer;

/// Something to capture from, and the application that writes to it. Its methods panic on failure.
pub trait Harness: Sized {
    /// The order in which a backlog comes out.
    const ORDER: Order;

    /// Makes a database of its own, with capture not started, that holds this empty table:
    /// `CREATE TABLE items (id bigint PRIMARY KEY, note text)`. Tests run in parallel.
    fn create() -> Self;

    /// Starts capture of every table, and returns the position to open it at.
    fn start(&mut self) -> Vec<u8>;

    /// Opens the source. Any that was opened before has been dropped.
    fn open(&mut self, position: &[u8]) -> Box<dyn Source>;

    /// Begins a transaction. Each session is a connection of its own.
    fn begin(&mut self, session: Session);

    /// Writes in the session's open transaction.
    fn write(&mut self, session: Session, write: &Write);

    /// Ends the session's transaction.
    fn end(&mut self, session: Session, end: End);

    /// Issues a checkpoint, outside both sessions.
    fn checkpoint(&mut self, checkpoint: &Checkpoint);
}

/// A harness for a source that can read the rows of its tables.
pub trait Database: Harness {
    /// As [`Harness::start`], with a snapshot first.
    fn start_with_snapshot(&mut self) -> Vec<u8>;

    /// Asks for a snapshot.
    fn request_snapshot(&mut self, request: &SnapshotRequest);
}

/// What orders a source's transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Their commits.
    Commit,
    /// Their last changes, by `Commit::order_key`.
    LastChange,
}

/// One of two connections. `session as usize` is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Session {
    /// The only one outside the `interleaving` group.
    A,
    /// The other.
    B,
}

/// How a transaction ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// COMMIT.
    Commit,
    /// ROLLBACK.
    Rollback,
    /// The application goes away without a word. The session's next `begin` connects anew.
    Die,
}

/// A statement on one row of `items`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are the columns")]
pub enum Write {
    /// Adds a row.
    Insert { id: i64, note: Option<String> },
    /// Sets both columns of the row whose key is `old_id`.
    Update { old_id: i64, id: i64, note: Option<String> },
    /// Removes a row.
    Delete { id: i64 },
}

impl Write {
    /// The statement, in SQL that every database takes.
    pub fn sql(&self) -> String {
        let literal = |note: &Option<String>| match note {
            Some(text) => format!("'{}'", text.replace('\'', "''")),
            None => "NULL".to_owned(),
        };
        match self {
            Self::Insert { id, note } => {
                format!("INSERT INTO items (id, note) VALUES ({id}, {})", literal(note))
            }
            Self::Update { old_id, id, note } => {
                format!("UPDATE items SET id = {id}, note = {} WHERE id = {old_id}", literal(note))
            }
            Self::Delete { id } => format!("DELETE FROM items WHERE id = {id}"),
        }
    }
}

/// Declares the tests of the [contract](mod@crate::source_contract) for a harness.
#[macro_export]
macro_rules! source_contract {
    ($harness:ty $(, $group:ident)* $(,)?) => {
        $crate::source_contract!(@group $harness, serial);
        $($crate::source_contract!(@group $harness, $group);)*
    };
    (@group $harness:ty, serial) => {
        $crate::source_contract!(@tests $harness, serial:
            commits_arrive_whole_and_in_order
            a_rollback_leaves_nothing
            death_in_mid_transaction_leaves_nothing
            an_open_transaction_waits_for_its_commit
            checkpoints_are_barriers
            a_key_change_names_the_old_key
            null_is_not_empty
            an_open_source_sees_later_commits
            an_empty_source_catches_up_and_goes_idle
            reopens_at_each_unacknowledged_position
            reopens_at_each_acknowledged_position
            a_batch_that_was_not_journaled_comes_again
            a_large_transaction_comes_in_bounded_batches
            a_transaction_cut_by_a_crash_comes_again_whole
            catches_up_while_writes_go_on
        );
    };
    (@group $harness:ty, interleaving) => {
        $crate::source_contract!(@tests $harness, interleaving:
            interleaved_transactions_keep_the_stated_order
            a_rollback_spares_the_other_transaction
            a_long_transaction_holds_nothing_up_and_survives_reopening
            a_checkpoint_precedes_what_commits_after_it
        );
    };
    (@group $harness:ty, database) => {
        $crate::source_contract!(@tests $harness, database:
            work_before_capture_is_left_out
            tables_are_announced_before_they_change
            a_first_snapshot_joins_up_with_the_stream
            a_requested_snapshot_comes_once_and_names_its_queue
            an_interrupted_snapshot_is_taken_anew
        );
    };
    (@tests $harness:ty, $group:ident: $($case:ident)*) => {$(
        #[test]
        fn $case() {
            $crate::source_contract::$group::$case::<$harness>();
        }
    )*};
}
