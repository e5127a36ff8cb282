//! Cases with two transactions open at once.
#![allow(missing_docs, reason = "each name is the sentence that its case checks")]

use super::Session::{A, B};
use super::expect::*;
use super::{End, Harness, Order};

pub fn interleaved_transactions_keep_the_stated_order<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    begin_with(&mut harness, A, &[insert(1)]);
    begin_with(&mut harness, B, &[insert(2)]);
    harness.write(A, &insert(3));
    harness.end(A, End::Commit);
    harness.end(B, End::Commit);
    run_once(&mut harness, &mut journal);
    let (a, b) = (transaction(&[insert(1), insert(3)]), transaction(&[insert(2)]));
    let expected = match H::ORDER {
        Order::Commit => [a, b],
        Order::LastChange => [b, a],
    };
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_rollback_spares_the_other_transaction<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    begin_with(&mut harness, A, &[insert(1)]);
    begin_with(&mut harness, B, &[insert(2)]);
    harness.write(A, &insert(3));
    harness.end(B, End::Rollback);
    harness.end(A, End::Commit);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &[transaction(&[insert(1), insert(3)])]);
}

pub fn a_long_transaction_holds_nothing_up_and_survives_reopening<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    begin_with(&mut harness, B, &[insert(100)]);
    let mut expected = Vec::new();
    for id in 1..=2 {
        expected.push(commit(&mut harness, &[insert(id)]));
        run_once(&mut harness, &mut journal);
        assert_entries::<H>(&journal.entries, &expected);
    }
    harness.write(B, &insert(101));
    harness.end(B, End::Commit);
    expected.push(transaction(&[insert(100), insert(101)]));
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &expected);
}

pub fn a_checkpoint_precedes_what_commits_after_it<H: Harness>() {
    let (mut harness, mut journal) = started::<H>();
    begin_with(&mut harness, B, &[insert(1)]);
    let before = commit(&mut harness, &[insert(2)]);
    let barrier = checkpoint(&mut harness, "DAYEND", None);
    harness.end(B, End::Commit);
    run_once(&mut harness, &mut journal);
    assert_entries::<H>(&journal.entries, &[before, barrier, transaction(&[insert(1)])]);
}
