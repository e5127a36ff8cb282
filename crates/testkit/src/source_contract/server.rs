//! The harness of any source that is a database server.

use tjnl_model::Checkpoint;
use tjnl_model::admin::{Admin, Install, SnapshotRequest};
use tjnl_model::source::Source;

use super::{Database, End, Harness, Order, Session, Write};

/// A server that takes standard SQL and orders transactions by their commits. It is a [`Harness`] and a
/// [`Database`].
pub trait DatabaseServer {
    /// As [`Harness::create`].
    fn with_items() -> Self;

    /// Administers its capture.
    fn admin(&mut self) -> &mut dyn Admin;

    /// Runs a statement in a session, and connects first if that has no connection.
    fn execute(&mut self, session: Session, sql: &str);

    /// Drops a session's connection without a word.
    fn disconnect(&mut self, session: Session);
}

impl<S: DatabaseServer> Harness for S {
    const ORDER: Order = Order::Commit;

    fn create() -> Self {
        Self::with_items()
    }

    fn start(&mut self) -> Vec<u8> {
        self.admin().install(&Install::default()).unwrap().position
    }

    fn open(&mut self, position: &[u8]) -> Box<dyn Source> {
        self.admin().open(position).unwrap()
    }

    fn begin(&mut self, session: Session) {
        self.execute(session, "BEGIN");
    }

    fn write(&mut self, session: Session, write: &Write) {
        self.execute(session, &write.sql());
    }

    fn end(&mut self, session: Session, end: End) {
        match end {
            End::Commit => self.execute(session, "COMMIT"),
            End::Rollback => self.execute(session, "ROLLBACK"),
            End::Die => self.disconnect(session),
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.admin().checkpoint(checkpoint).unwrap();
    }
}

impl<S: DatabaseServer> Database for S {
    fn start_with_snapshot(&mut self) -> Vec<u8> {
        let mut options = Install::default();
        options.snapshot = true;
        self.admin().install(&options).unwrap().position
    }

    fn request_snapshot(&mut self, request: &SnapshotRequest) {
        self.admin().snapshot(request).unwrap();
    }
}
