//! Capture: what reaches the journal of a source's events, and when the source is acknowledged.

mod exceptions;
mod foretold;
mod pressure;
mod reports;

use std::collections::BTreeMap;
use std::sync::Arc;

use tjnl_assembler::Capture;
use tjnl_codec::{change, item};
use tjnl_fs::SimFs;
use tjnl_journal::Journal;
use tjnl_model::journal::JournalRead;
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::source::{Batch, Change, Commit, Sink, Source, TxKey};
use tjnl_model::stage::Stage;
use tjnl_model::time::Timestamp;
use tjnl_model::{Column, ColumnType, Fault, Table, Value};

use Value::{Int, NotSupplied, Text, Unchanged};

/// A source of one batch. Its acknowledgement cuts the power, so only what was synced before is seen.
struct Script<F>(F, SimFs);

impl<F: FnMut(&mut dyn Sink) -> Result<(), Fault> + Send> Source for Script<F> {
    fn read(&mut self, sink: &mut dyn Sink) -> Result<Batch, Fault> {
        (self.0)(sink)?;
        let mut batch = Batch::default();
        batch.position = Some(b"end".to_vec());
        Ok(batch)
    }

    fn acknowledge(&mut self, _: &[u8]) -> Result<(), Fault> {
        self.1.power_loss();
        Ok(())
    }
}

/// The journal's transactions, with each change as text.
fn capture(
    scope: Scope,
    script: impl FnMut(&mut dyn Sink) -> Result<(), Fault> + Send + 'static,
) -> Result<Vec<Vec<String>>, Fault> {
    let fs = SimFs::new(1);
    let journal = Journal::create(Arc::new(fs.clone()), "/journal".as_ref())?;
    let (source, writer) = (Box::new(Script(script, fs.clone())), Box::new(journal.writer()?));
    let clock = Arc::new(Timestamp::default());
    let capture = Capture::new(source, writer, Arc::new(fs), "/spill".as_ref(), clock);
    capture.scope(scope).memory_bytes(600).step()?;

    let (mut reader, mut transactions, mut chunk) = (journal.reader("Q")?, Vec::new(), Vec::new());
    while reader.next_entry()?.is_some() {
        let mut changes = Vec::new();
        while reader.next_chunk(&mut chunk)? {
            let mut rest = &chunk[..];
            while !rest.is_empty() {
                let stored;
                (rest, stored) = change::parse(rest)?;
                let items = if stored.new.is_empty() { stored.old } else { stored.new };
                let values: Vec<_> = item::values(items).collect::<Result<_, _>>()?;
                changes.push(format!("{} {values:?}", stored.operation.letter()));
            }
        }
        transactions.push(changes);
    }
    Ok(transactions)
}

fn table(name: &str, keyed: bool) -> Table {
    let columns =
        [Column::new("id", ColumnType::Any).key(keyed), Column::new("v", ColumnType::Any)];
    Table::new(None, name, columns.to_vec()).unwrap()
}

fn update(
    keyed: bool,
    old: Option<[Value<'static>; 2]>,
    new: [Value<'static>; 2],
) -> Result<Vec<String>, Fault> {
    let script = move |sink: &mut dyn Sink| {
        let change = Change::Update { old: old.as_ref().map(|old| &old[..]), new: &new };
        sink.change(TxKey(0), &table("t", keyed), change)?;
        sink.commit(TxKey(0), Commit::default())
    };
    Ok(capture(Scope::everything(), script)?.concat())
}

#[test]
fn interleaved_transactions_arrive_whole_if_they_commit_however_they_spilled() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let events: Vec<_> = (0..400).map(|n| (rng.u64(..6), rng.u8(..14), n)).collect();
        let (mut open, mut expected) = (BTreeMap::<u64, Vec<String>>::new(), Vec::new());
        for &(tx, what, n) in &events {
            match what {
                0 => expected.extend(open.remove(&tx)),
                1 => drop(open.remove(&tx)),
                _ => open.entry(tx).or_default().push(format!("c [Int({n}), Null]")),
            }
        }
        let table = table("t", true);
        let found = capture(Scope::everything(), move |sink| {
            events.iter().try_for_each(|&(tx, what, n)| match what {
                0 => sink.commit(TxKey(tx), Commit::default()),
                1 => sink.rollback(TxKey(tx)),
                _ => sink.change(TxKey(tx), &table, Change::Insert { new: &[Int(n), Value::Null] }),
            })
        });
        assert!(!open.is_empty() && expected.len() > 5);
        assert_eq!(found.unwrap(), expected, "seed {seed}");
    }
}

#[test]
fn an_update_stays_one_record_only_while_a_key_ties_its_rows() {
    let (old, same, moved) = ([Int(1), Int(10)], [Int(1), Int(11)], [Int(2), Int(11)]);
    assert_eq!(update(true, Some(old), same).unwrap(), ["u [Int(1), Int(11)]"]);
    assert_eq!(update(true, None, same).unwrap(), ["u [Int(1), Int(11)]"]);
    let split = |new: &str| ["d [Int(1), Int(10)]".to_owned(), format!("c [Int({new}), Int(11)]")];
    assert_eq!(update(true, Some(old), moved).unwrap(), split("2"));
    assert_eq!(update(false, Some(old), same).unwrap(), split("1"));
    assert!(update(false, None, same).unwrap_err().to_string().contains("has no key"));
}

#[test]
fn an_unchanged_value_is_filled_in_only_where_the_old_row_holds_it() {
    let filled = update(true, Some([Int(1), Text("long")]), [Unchanged, Unchanged]);
    assert_eq!(filled.unwrap(), ["u [Int(1), Text(\"long\")]"]);
    let unknown = update(true, Some([Int(1), NotSupplied]), [Int(2), Unchanged]);
    assert_eq!(unknown.unwrap(), ["d [Int(1), NotSupplied]", "c [Int(2), Unchanged]"]);
}

#[test]
fn what_the_scope_leaves_out_never_reaches_the_journal() {
    let scope = Scope::new([Definition::new(["wanted"]).exclude_columns(["v"])]);
    let found = capture(scope, |sink| {
        let insert = Change::Insert { new: &[Int(1), Text("secret")] };
        sink.change(TxKey(1), &table("other", true), insert)?;
        sink.commit(TxKey(1), Commit::default())?;
        sink.change(TxKey(2), &table("wanted", true), insert)?;
        sink.commit(TxKey(2), Commit::default())
    });
    assert_eq!(found.unwrap(), [["c [Int(1)]"]]);
}

#[test]
fn changes_are_not_passed_over_if_the_configuration_has_come_to_take_their_table() {
    for (configured, is_refused) in [("t", false), ("*", true)] {
        let fs = SimFs::new(1);
        let journal = Journal::create(Arc::new(fs.clone()), "/journal".as_ref()).unwrap();
        let script = |sink: &mut dyn Sink| {
            for name in ["t", "u"] {
                sink.change(TxKey(0), &table(name, true), Change::Truncate)?;
            }
            sink.commit(TxKey(0), Commit::default())
        };
        let (source, writer) = (Box::new(Script(script, fs.clone())), journal.writer().unwrap());
        let clock = Arc::new(Timestamp::default());
        let step = Capture::new(source, Box::new(writer), Arc::new(fs), "/spill".as_ref(), clock)
            .scope(Scope::new([Definition::new(["t"])]))
            .check_scope_with(move || Ok(Scope::new([Definition::new([configured])])))
            .step();
        assert_eq!(step.is_err(), is_refused);
        assert_eq!(journal.reader("Q").unwrap().next_entry().unwrap().is_none(), is_refused);
    }
}
