//! What a source says beside its rows: table changes, stale tables and gaps.

use std::sync::{Arc, mpsc};

use tjnl_assembler::Capture;
use tjnl_fs::SimFs;
use tjnl_journal::Journal;
use tjnl_model::journal::{Entry, JournalRead};
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::stage::Stage;
use tjnl_model::time::Timestamp;
use tjnl_model::{Checkpoint, Fault, FaultKind, TableChange};

struct Reading<F>(F);

impl<F: FnMut(&mut dyn Sink) -> Result<Batch, Fault> + Send> Source for Reading<F> {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        (self.0)(sink)
    }

    fn acknowledge(&mut self, _: &[u8]) -> Result<(), Fault> {
        Ok(())
    }
}

pub(crate) fn capture_of(
    fs: &SimFs,
    read: impl FnMut(&mut dyn Sink) -> Result<Batch, Fault> + Send + 'static,
) -> (Journal, Capture) {
    let (fs, clock) = (Arc::new(fs.clone()), Arc::new(Timestamp::default()));
    let journal = Journal::create(fs.clone(), "/journal".as_ref()).unwrap();
    let (source, writer) = (Box::new(Reading(read)), Box::new(journal.writer().unwrap()));
    (journal, Capture::new(source, writer, fs, "/spill".as_ref(), clock))
}

fn changes() -> Vec<TableChange> {
    vec![TableChange::new(Some("s"), "t", "a partition was dropped")]
}

fn report(sink: &mut dyn Sink) -> Result<(), Fault> {
    let mut commit = Commit::default();
    commit.table_changes = changes();
    sink.commit(TxKey(1), commit)
}

#[test]
fn a_commit_that_only_reports_is_journaled_and_so_are_a_checkpoints_stale_tables() {
    let (journal, capture) = capture_of(&SimFs::new(1), |sink| {
        report(sink)?;
        sink.stale_checkpoint(&Checkpoint::new("STALE", None)?, &changes())?;
        sink.checkpoint(&Checkpoint::new("WHOLE", None)?)?;
        let mut batch = Batch::default();
        (batch.position, batch.caught_up, batch.stale_tables) = (Some(vec![1]), true, changes());
        Ok(batch)
    });
    let (tell, told) = mpsc::channel();
    let mut capture = capture.observe_stale_tables(move |it| tell.send(it.to_vec()).unwrap());
    capture.step().unwrap();
    assert_eq!(told.try_recv().unwrap(), changes());
    assert_eq!((capture.progress().transactions, capture.progress().table_changes), (0, 1));

    let mut reader = journal.reader("Q").unwrap();
    let first = reader.next_entry().unwrap();
    assert!(matches!(first, Some(Entry::Transaction(it)) if it.table_changes == changes()));
    for stale in [changes(), Vec::new()] {
        assert!(matches!(reader.next_entry().unwrap(), Some(Entry::Checkpoint(..))));
        assert_eq!(reader.stale_tables(), stale);
    }
}

#[test]
fn a_report_needs_a_position() {
    let (_, mut capture) =
        capture_of(&SimFs::new(1), |sink| report(sink).map(|()| Batch::default()));
    assert!(capture.step().unwrap_err().to_string().contains("without a position"));
}

#[test]
fn a_gap_outlasts_a_power_loss_until_it_is_closed_and_commits_nothing() {
    for seed in 0..10 {
        let fs = SimFs::new(seed);
        let (journal, mut capture) = capture_of(&fs, |sink| {
            sink.change(TxKey(1), &crate::table("t", true), Change::Truncate)?;
            sink.commit(TxKey(1), Commit::default())?;
            Err(Fault::new(FaultKind::Gap, "the log is gone"))
        });
        capture.step().unwrap_err();
        fs.power_loss();
        drop(capture);
        let refusal = journal.writer().err().unwrap();
        assert_eq!((refusal.kind(), &*refusal.to_string()), (FaultKind::Gap, "the log is gone"));
        assert_eq!(journal.reader("Q").unwrap().next_entry().unwrap(), None);

        journal.restarting_writer().unwrap().close_gap().unwrap();
        fs.power_loss();
        assert!(journal.writer().is_ok());
    }
}
