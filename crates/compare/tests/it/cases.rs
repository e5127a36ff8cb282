use tjnl_compare::Timing::{Before, During};
use tjnl_compare::{KeyValue, Rows, Timing};
use tjnl_model::Operation::{self, Delete, Insert, Truncate, Update};
use tjnl_model::Value::{self, Decimal, Double, Int, Null, Real, Text, Unchanged};
use tjnl_model::view::Visit;
use tjnl_model::{FaultKind, Table};

use crate::{compare, comparison, counts, ints, table};

type Ints<'a> = &'a [&'a [i64]];
type Change<'a> = (Operation, &'a [i64], Timing);

fn check(table: &Table, copy: Ints<'_>, changes: &[Change<'_>], source: Ints<'_>) -> [u64; 3] {
    let mut comparison = comparison();
    for &(operation, row, timing) in changes {
        comparison.add_change(table, operation, &ints(row), timing).unwrap();
    }
    let [source, copy] =
        [source, copy].map(|rows| rows.iter().map(|row| ints(row)).collect::<Vec<_>>());
    counts(&compare(&comparison, (table, &source), (table, &copy)))
}

#[test]
fn the_source_must_show_what_came_before_it_and_may_show_what_came_during() {
    let t = &table(&["id", "n"]);
    let changes =
        [(Update, &[1, 2][..], Before), (Update, &[1, 3], During), (Update, &[1, 4], During)];
    let altered = [1, 2, 3, 4, 5].map(|n| check(t, &[&[1, 1]], &changes, &[&[1, n]])[2]);
    assert_eq!(altered, [1, 0, 0, 0, 1]);
    assert_eq!(check(t, &[], &[(Insert, &[1, 1], Before)], &[]), [0, 1, 0]);
}

#[test]
fn a_change_that_would_stop_the_applier_is_a_difference() {
    let t = &table(&["id", "n"]);
    assert_eq!(check(t, &[], &[(Update, &[1, 2], Before)], &[&[1, 2]]), [1, 0, 0]);
    assert_eq!(check(t, &[], &[(Delete, &[1, 2], During)], &[]), [1, 0, 0]);
    assert_eq!(check(t, &[&[1, 2]], &[(Insert, &[1, 2], Before)], &[&[1, 2]]), [0, 1, 0]);
    assert_eq!(check(&table(&["n"]), &[], &[(Delete, &[1], Before)], &[]), [1, 0, 0]);
    assert_eq!(
        check(t, &[], &[(Delete, &[1, 2], Before), (Truncate, &[], Before)], &[]),
        [0, 0, 0]
    );
}

#[test]
fn equal_rows_are_counted() {
    let (keyless, keyed) = (&table(&["n"]), &table(&["id"]));
    assert_eq!(
        check(keyless, &[&[1], &[2], &[2], &[2]], &[], &[&[1], &[1], &[1], &[2]]),
        [2, 2, 0]
    );
    assert_eq!(check(keyed, &[&[1], &[1]], &[], &[&[1]]), [0, 1, 0]);
    assert_eq!(check(keyed, &[&[1]], &[], &[&[1], &[1]]), [1, 0, 0]);
}

#[test]
fn equal_rows_that_are_being_written_are_reported_as_in_flux() {
    let (t, mut comparison) = (&table(&["n"]), comparison());
    comparison.add_change(t, Insert, &[Int(1)], During).unwrap();
    comparison.add_change(t, Insert, &[Int(2)], During).unwrap();
    let report = compare(&comparison, (t, &[ints(&[1]), ints(&[2])]), (t, &[ints(&[1])]));
    assert_eq!((report.is_equal(), report.repeated_rows_in_flux, report.copy_rows), (true, 1, 3));
}

#[test]
fn an_update_does_not_hide_an_altered_column_that_it_leaves_unchanged() {
    let (t, mut comparison) = (&table(&["body", "n", "id"]), comparison());
    comparison.add_change(t, Update, &[Unchanged, Int(2), Int(7)], Before).unwrap();
    let source = [vec![Text("a"), Int(2), Int(7)]];
    assert!(compare(&comparison, (t, &source), (t, &[vec![Text("a"), Int(1), Int(7)]])).is_equal());
    let report = compare(&comparison, (t, &source), (t, &[vec![Text("b"), Int(1), Int(7)]]));
    assert_eq!(report.differences[0].key, [("id".to_owned(), KeyValue::Int(7))]);
    assert_eq!(report.differences[0].columns, ["body"]);
}

#[test]
fn rows_with_null_in_their_key_are_told_apart_by_their_other_columns() {
    let (t, mut comparison) = (&table(&["id", "n"]), comparison());
    comparison.add_change(t, Delete, &[Null, Int(2)], Before).unwrap();
    let rows = [1, 2, 3].map(|n| vec![Null, Int(n)]);
    assert!(compare(&comparison, (t, &rows[..1]), (t, &rows[..2])).is_equal());
    assert_eq!(counts(&compare(&comparison, (t, &rows[..1]), (t, &rows[1..]))), [1, 1, 0]);
}

#[test]
fn columns_pair_up_by_name_and_a_new_one_is_null() {
    let (old, new) = (&table(&["id", "gone", "n"]), &table(&["n", "id", "added"]));
    let source = [vec![Int(5), Int(1), Null], vec![Int(6), Int(2), Int(9)]];
    let report =
        compare(&comparison(), (new, &source), (old, &[ints(&[1, 0, 5]), ints(&[2, 0, 6])]));
    assert_eq!((counts(&report), &report.differences[0].columns[0][..]), ([0, 0, 1], "added"));
}

#[test]
fn changes_under_another_key_are_not_guessed_at() {
    let (new, mut comparison) = (&table(&["a", "b_id"]), comparison());
    comparison.add_change(&table(&["a_id", "b"]), Delete, &[Int(1), Null], Before).unwrap();
    let fault = comparison.compare(Rows::unscanned(new), Rows::unscanned(new)).unwrap_err();
    assert_eq!(fault.kind(), FaultKind::Transient);
}

#[test]
fn values_are_equal_only_if_they_mean_the_same() {
    let long = |end: &str| Text(("x".repeat(1000) + end).leak());
    let cases: [(Value<'static>, Value<'static>, bool); 10] = [
        (Decimal("9.50"), Decimal("9.5000"), true),
        (Decimal("100.0"), Int(100), true),
        (Decimal("100"), Int(1), false),
        (Real(0.5), Double(0.5), true),
        (Real(0.1), Double(0.1), false),
        (Int(5), Text("5"), false),
        (Text(""), Null, false),
        (Text("a"), Value::Binary(b"a"), false),
        (long("a"), long("a"), true),
        (long("a"), long("b"), false),
    ];
    let t = &table(&["v"]);
    for (source, copy, is_equal) in cases {
        let report = compare(&comparison(), (t, &[vec![source]]), (t, &[vec![copy]]));
        assert_eq!(report.is_equal(), is_equal, "{source:?} {copy:?}");
    }
}

#[test]
fn a_source_that_moves_may_overlook_only_a_row_that_is_written() {
    let (t, mut comparison) = (&table(&["id", "n"]), comparison());
    comparison
        .keep_source(t, &mut |visit| [[2, 1], [2, 2]].iter().try_for_each(|r| visit(&ints(r))))
        .unwrap();
    comparison.add_change(t, Update, &ints(&[1, 2]), During).unwrap();
    comparison.add_change(t, Update, &ints(&[2, 2]), During).unwrap();
    let mut copy = |visit: &mut Visit<'_>| (1..=3).try_for_each(|id| visit(&ints(&[id, 1])));
    let report = comparison.compare(Rows::unscanned(t), Rows::new(t, &mut copy)).unwrap();
    assert_eq!((counts(&report), report.source_rows, report.copy_rows), ([0, 1, 0], 2, 3));
}
