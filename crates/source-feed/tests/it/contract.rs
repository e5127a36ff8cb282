//! The contract of all sources, on a file that an application appends to.

use std::io::Write as _;

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tjnl_model::Checkpoint;
use tjnl_model::source::Source;
use tjnl_source_feed::FeedSource;
use tjnl_testkit::source_contract::{End, Harness, Order, Session, Write};

tjnl_testkit::source_contract!(Application, interleaving);

struct Application {
    file: NamedTempFile,
    transactions: [u64; 2],
    begun: u64,
}

impl Application {
    fn append(&mut self, line: &Value) {
        self.file.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

impl Harness for Application {
    const ORDER: Order = Order::LastChange;

    fn create() -> Self {
        Self { file: NamedTempFile::new().unwrap(), transactions: [0; 2], begun: 0 }
    }

    fn start(&mut self) -> Vec<u8> {
        let columns =
            json!([{"name":"id","type":"bigint","key":true}, {"name":"note","type":"text"}]);
        self.append(&json!({"op": "table", "table": "items", "columns": columns}));
        Vec::new()
    }

    fn open(&mut self, position: &[u8]) -> Box<dyn Source> {
        Box::new(FeedSource::file(self.file.path(), Some(position)).unwrap())
    }

    fn begin(&mut self, session: Session) {
        self.begun += 1;
        self.transactions[session as usize] = self.begun;
    }

    fn write(&mut self, session: Session, write: &Write) {
        let mut line = match write {
            Write::Insert { id, note } => json!({"op": "insert", "row": {"id": id, "note": note}}),
            Write::Update { old_id, id, note } => {
                json!({"op": "update", "old": {"id": old_id}, "row": {"id": id, "note": note}})
            }
            Write::Delete { id } => json!({"op": "delete", "old": {"id": id}}),
        };
        line["table"] = json!("items");
        line["tx"] = json!(self.transactions[session as usize]);
        self.append(&line);
    }

    fn end(&mut self, session: Session, end: End) {
        let tx = self.transactions[session as usize];
        match end {
            End::Commit => self.append(&json!({"tx": tx, "op": "commit"})),
            End::Rollback => self.append(&json!({"tx": tx, "op": "rollback"})),
            End::Die => {}
        }
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) {
        self.append(&json!({"op": "checkpoint", "name": checkpoint.name(), "id": checkpoint.id()}));
    }
}
