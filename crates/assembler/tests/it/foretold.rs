//! Transactions that go straight to the journal.

use std::sync::Arc;

use tjnl_assembler::Capture;
use tjnl_codec::{change, item};
use tjnl_fs::{Fs, SimFs};
use tjnl_journal::Journal;
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::stage::Stage;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, Value};

const LARGE: TxKey = TxKey(1);
const ROWS_IN_BATCH: i64 = 10;

type Event = fn(&mut dyn Sink) -> Result<(), Fault>;

/// Each read gives more rows of one transaction. The third and the last add an event and a position.
struct Growing {
    reads: i64,
    third: Option<Event>,
    last: Event,
}

fn at_second(second: i64) -> Commit {
    let mut commit = Commit::default();
    commit.time = Some(Timestamp::from_micros(second * 1_000_000));
    commit
}

fn insert(sink: &mut dyn Sink, tx: TxKey, id: i64) -> Result<(), Fault> {
    let new = &[Value::Int(id), Value::Text("some text to make it long")];
    sink.change(tx, &crate::table("t", true), Change::Insert { new })
}

impl Source for Growing {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        sink.foretell(LARGE, &at_second(7));
        let first = self.reads * ROWS_IN_BATCH;
        (first..first + ROWS_IN_BATCH).try_for_each(|id| insert(sink, LARGE, id))?;
        self.reads += 1;
        let mut batch = Batch::default();
        if let Some(event) =
            [None, None, self.third, None, Some(self.last)][self.reads as usize - 1]
        {
            event(sink)?;
            batch.position = Some(vec![self.reads as u8]);
        }
        Ok(batch)
    }

    fn acknowledge(&mut self, _: &[u8]) -> Result<(), Fault> {
        Ok(())
    }
}

/// Each entry of the journal, after a power loss.
fn capture(third: Option<Event>, last: Event) -> Vec<String> {
    let fs = Arc::new(SimFs::new(1));
    let journal = Journal::create(fs.clone(), "/journal".as_ref()).unwrap().segment_bytes(300);
    let (source, writer) = (Growing { reads: 0, third, last }, journal.writer().unwrap());
    let clock = Arc::new(Timestamp::default());
    let mut capture =
        Capture::new(Box::new(source), Box::new(writer), fs.clone(), "/spill".as_ref(), clock)
            .memory_bytes(200);
    let files = || fs.list("/journal/entries".as_ref()).unwrap().len();
    let before = files();
    (0..2).for_each(|_| _ = capture.step().unwrap());
    assert!(files() > before, "it is being written to the journal");
    assert_eq!(entries(&journal), [""; 0]);
    (0..3).for_each(|_| _ = capture.step().unwrap());
    fs.power_loss();
    drop(capture);
    entries(&journal)
}

fn entries(journal: &Journal) -> Vec<String> {
    let (mut reader, mut entries, mut chunk) =
        (journal.reader("Q").unwrap(), Vec::new(), Vec::new());
    while let Some(entry) = reader.next_entry().unwrap() {
        let Entry::Transaction(transaction) = entry else {
            entries.push("checkpoint".to_owned());
            continue;
        };
        let mut ids = Vec::new();
        while reader.next_chunk(&mut chunk).unwrap() {
            let mut rest = &chunk[..];
            while let Ok((after, stored)) = change::parse(rest) {
                let Some(Ok(Value::Int(id))) = item::values(stored.new).next() else { panic!() };
                ids.push(id);
                rest = after;
            }
        }
        assert!(ids.iter().copied().eq(ids[0]..ids[0] + ids.len() as i64), "{ids:?}");
        let (id, second) = (transaction.id, transaction.time.seconds());
        entries.push(format!("{id} at {second}: {} from {}", ids.len(), ids[0]));
    }
    entries
}

#[test]
fn the_journal_is_the_same_whatever_becomes_of_a_hint() {
    let commit: Event = |sink| sink.commit(LARGE, at_second(7));
    let other: Event = |sink| {
        insert(sink, TxKey(2), 100)?;
        sink.commit(TxKey(2), at_second(5))
    };
    assert_eq!(capture(None, commit), ["1 at 7: 50 from 0"]);
    assert_eq!(capture(None, |sink| sink.commit(LARGE, at_second(8))), ["1 at 8: 50 from 0"]);
    assert_eq!(capture(None, |sink| sink.rollback(LARGE)), [""; 0]);
    assert_eq!(capture(Some(|_| Ok(())), commit), ["1 at 7: 50 from 0"]);
    assert_eq!(capture(Some(other), commit), ["1 at 5: 1 from 100", "2 at 7: 50 from 0"]);
    assert_eq!(capture(Some(|sink| sink.rollback(LARGE)), commit), ["1 at 7: 20 from 30"]);
    let checkpoint: Event = |sink| sink.checkpoint(&Checkpoint::new("DAYEND", None)?);
    assert_eq!(capture(Some(checkpoint), commit), ["checkpoint", "1 at 7: 50 from 0"]);
}
