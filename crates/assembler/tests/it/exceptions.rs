//! Tables that are awaited: what is stored of them and when, and what outlasts a restart.

use std::sync::mpsc;

use tjnl_assembler::{Capture, Exceptions, QueueTable, Settlement};
use tjnl_fs::SimFs;
use tjnl_journal::Journal;
use tjnl_mask::Audience;
use tjnl_model::journal::JournalRead;
use tjnl_model::rules::{Condition, Literal};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::source::{Batch, Change, Commit, TxKey};
use tjnl_model::stage::Stage;
use tjnl_model::{Fault, FaultKind, Value};

use crate::reports::capture_of;

/// The filter cannot judge it.
const UNFIT: Change<'_> = Change::Delete { old: &[Value::Int(1), Value::NotSupplied] };

fn awaiting() -> Exceptions {
    let mut exceptions = Exceptions::default();
    exceptions.awaited.insert(name());
    exceptions
}

fn name() -> QueueTable {
    ("Q".to_owned(), None, "t".to_owned())
}

/// A capture for a queue with a filter, whose source has caught up with each of these changes in turn.
fn filtered(changes: Vec<Option<Change<'static>>>) -> (Journal, Capture) {
    let mut changes = changes.into_iter();
    let (journal, capture) = capture_of(&SimFs::new(1), move |sink| {
        if let Some(change) = changes.next().unwrap() {
            sink.change(TxKey(1), &crate::table("t", true), change)?;
            sink.commit(TxKey(1), Commit::default())?;
        }
        let mut batch = Batch::default();
        (batch.position, batch.caught_up) = (Some(vec![1]), true);
        Ok(batch)
    });
    let mut definition = Definition::everything();
    definition.rules.rows = vec![Condition::new("t", "v", [Literal::Number("7".into())])];
    let scope = Scope::new([definition.clone()]);
    let audience = Audience::new(&scope, [("Q", &definition)]).unwrap();
    (journal, capture.scope(scope).audience(audience))
}

#[test]
fn a_loss_or_an_arrival_is_stored_before_the_journal_commits() {
    for (change, expected) in [(UNFIT, "Missed"), (Change::Truncate, "Arrived")] {
        let (journal, capture) = filtered(vec![Some(change)]);
        let fail = |it: Settlement<'_>| Err(Fault::new(FaultKind::Failed, format!("{it:?}")));
        let fault = capture.exceptions(awaiting(), fail).step().unwrap_err();
        assert_eq!(fault.to_string(), format!("{expected}({:?})", [name()]));
        assert_eq!(journal.reader("Q").unwrap().next_entry().unwrap(), None);
    }
}

#[test]
fn a_table_whose_changes_were_passed_over_is_stale_until_it_comes_even_after_a_restart() {
    let stale_counts = |exceptions, changes: Vec<_>| {
        let (steps, (tell, told)) = (changes.len(), mpsc::channel());
        let capture = filtered(changes).1.exceptions(exceptions, |_| Ok(()));
        let mut capture = capture.observe_stale_tables(move |it| tell.send(it.len()).unwrap());
        (0..steps).for_each(|_| _ = capture.step().unwrap());
        told.try_iter().collect::<Vec<_>>()
    };
    let truncate = Some(Change::Truncate);
    assert_eq!(stale_counts(awaiting(), vec![None, Some(UNFIT), None, truncate]), [0, 1, 1, 0]);
    let mut restarted = awaiting();
    restarted.missed.insert(name());
    assert_eq!(stale_counts(restarted, vec![None, truncate]), [1, 0]);
}
