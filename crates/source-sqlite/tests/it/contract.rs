//! The contract of every source, in both journal modes.

use rusqlite::Connection;
use tempfile::TempDir;
use tjnl_model::Checkpoint;
use tjnl_model::admin::{Admin, Install, Owner, SnapshotRequest};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_source_sqlite::SqliteAdmin;
use tjnl_testkit::source_contract::{Database, End, Harness, Order, Session, Write};

struct Sqlite<const WAL: bool> {
    app: Connection,
    admin: SqliteAdmin,
    dir: TempDir,
}

fn connect(dir: &TempDir) -> Connection {
    let app = Connection::open(dir.path().join("items.db")).unwrap();
    app.execute_batch("PRAGMA synchronous = OFF").unwrap();
    app
}

impl<const WAL: bool> Harness for Sqlite<WAL> {
    const ORDER: Order = Order::Commit;

    fn create() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let app = connect(&dir);
        if WAL {
            app.execute_batch("PRAGMA journal_mode = WAL").unwrap();
        }
        app.execute_batch("CREATE TABLE items (id bigint PRIMARY KEY, note text)").unwrap();
        let owner = Owner::new("TRM001", 1, Scope::everything());
        Self { app, admin: SqliteAdmin::new(dir.path().join("items.db"), owner), dir }
    }

    fn start(&mut self) -> Vec<u8> {
        self.admin.install(&Install::default()).unwrap().position
    }

    fn open(&mut self, position: &[u8]) -> Box<dyn Source> {
        self.admin.open(position).unwrap()
    }

    fn begin(&mut self, _: Session) {
        self.app.execute_batch("BEGIN").unwrap();
    }

    fn write(&mut self, _: Session, write: &Write) {
        self.app.execute_batch(&write.sql()).unwrap();
    }

    fn end(&mut self, _: Session, end: End) {
        match end {
            End::Commit => self.app.execute_batch("COMMIT").unwrap(),
            End::Rollback => self.app.execute_batch("ROLLBACK").unwrap(),
            End::Die => self.app = connect(&self.dir),
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.admin.checkpoint(checkpoint).unwrap();
    }
}

impl<const WAL: bool> Database for Sqlite<WAL> {
    fn start_with_snapshot(&mut self) -> Vec<u8> {
        let mut options = Install::default();
        options.snapshot = true;
        self.admin.install(&options).unwrap().position
    }

    fn request_snapshot(&mut self, request: &SnapshotRequest) {
        self.admin.snapshot(request).unwrap();
    }
}

mod wal {
    tjnl_testkit::source_contract!(super::Sqlite<true>, database);
}

mod rollback_journal {
    tjnl_testkit::source_contract!(super::Sqlite<false>, database);
}
