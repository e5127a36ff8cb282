//! A watcher that takes batches away, and the judgement of what it took.

use std::path::Path;

use tjnl_codec::FileReader;
use tjnl_extractor::Manifest;
use tjnl_fs::{Fs, SimFs};
use tjnl_model::Value;

use super::script::{Event, Expected, Script};

/// What has been taken from one directory.
#[derive(Default)]
pub(super) struct Watcher {
    taken: Vec<Expected>,
    batches: u64,
    records: u64,
    last_transaction: u64,
    continues: bool,
}

impl Watcher {
    /// `copies` is how many records the queue makes of an update.
    pub(super) fn take(&mut self, fs: &SimFs, dir: &Path, script: &Script, copies: u64) {
        for name in fs.list(dir).unwrap_or_default() {
            let path = dir.join(name);
            if path.extension().is_some_and(|extension| extension == "jnl") {
                let manifest = Manifest::of(fs, &path).unwrap().expect("a manifest comes first");
                self.read(&fs.read(&path).unwrap(), &manifest, script, copies);
                fs.remove(&path).unwrap();
                fs.sync_dir(dir).unwrap();
            }
        }
    }

    fn read(&mut self, file: &[u8], manifest: &Manifest, script: &Script, copies: u64) {
        let summary = &manifest.summary;
        self.batches += 1;
        assert_eq!((summary.batch, summary.first_seq), (self.batches, self.records + 1));
        assert_eq!(summary.continued, self.continues);
        let (mut reader, mut may_continue) = (FileReader::new(file), self.continues);
        while let Some(record) = reader.next_record().unwrap() {
            let head = record.head();
            if head.place == 1 {
                self.taken.push(Expected::Transaction(Vec::new()));
            } else {
                assert!(may_continue, "a batch starts inside a transaction, and does not say so");
                assert_eq!(head.transaction_id, self.last_transaction);
            }
            (may_continue, self.last_transaction) = (true, head.transaction_id);
            self.records += 1;
            if head.place.is_multiple_of(copies) {
                let values: Vec<_> = record.values().map(Result::unwrap).collect();
                let [Value::Int(index), Value::Text(text)] = values[..] else {
                    panic!("{values:?}")
                };
                let event = script.events[index as usize];
                assert!(matches!(event, Event::Update(_, bytes) if text == "x".repeat(bytes)));
                let Some(Expected::Transaction(changes)) = self.taken.last_mut() else {
                    panic!("a checkpoint lies inside a transaction");
                };
                changes.push(index as usize);
                assert_eq!(head.place, changes.len() as u64 * copies);
            }
        }
        assert_eq!(self.records + 1, summary.first_seq + summary.records);
        self.continues = summary.continues;
        self.taken.extend(
            summary.checkpoint_id.iter().map(|id| Expected::Checkpoint(id.parse().unwrap())),
        );
    }

    /// Everything that committed was taken once. A transaction may overtake an earlier one only if
    /// its key is lower, and nothing passes a checkpoint.
    pub(super) fn judge(&self, script: &Script) {
        let mut left = script.expected();
        for taken in &self.taken {
            let at = left.iter().position(|expected| expected == taken);
            let at =
                at.unwrap_or_else(|| panic!("{taken:?} is doubled, altered or never committed"));
            for overtaken in &left[..at] {
                let allowed = matches!((overtaken, taken), (Expected::Transaction(a), Expected::Transaction(b))
                    if script.keyed && b.last() < a.last());
                assert!(allowed, "{taken:?} came before {overtaken:?}");
            }
            left.remove(at);
        }
        assert!(left.is_empty() && !self.continues, "lost: {left:?}");
    }
}
