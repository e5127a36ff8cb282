//! A transaction that one input leaves open, and another goes on with.

use std::io::Cursor;

use tjnl_source_feed::FeedSource;

use crate::{Journal, assert_refused, check, script};

const REFUSED: &str = "refused: an earlier input left transaction \"A\" open";

#[test]
fn the_rest_of_a_transaction_is_refused_in_any_other_input() {
    for first in ["a", "a id=1", "-", "- id=1"] {
        for second in ["b", "a id=2", "-", "- id=2"] {
            for (start, added) in [("A1", ""), ("A< A1", ""), ("A1 7", "7"), ("7 A1", "7")] {
                check(&[
                    (first, start, added),
                    (second, "A2 A+", REFUSED),
                    (second, "A+", REFUSED),
                ]);
            }
        }
    }
}

#[test]
fn so_is_it_in_the_next_input_of_the_same_path_or_id() {
    for input in ["a", "- id=1"] {
        check(&[
            (input, "A1", ""),
            (input, "A2 A+", REFUSED),
            (input, "A+", REFUSED),
            (input, "A1 A2 A+", "1,2"),
            ("b", "A3 A+", "3"),
        ]);
    }
}

#[test]
fn a_second_input_may_repeat_the_line_that_opened_the_transaction() {
    check(&[("a", "A1", ""), ("b", "A1 A+", REFUSED)]);
}

#[test]
fn a_rollback_frees_the_name_and_a_begin_only_its_own_transaction() {
    for first in ["a", "-"] {
        check(&[
            (first, "A1", ""),
            ("b", "A< A2 A+", "2"),
            ("c", "A3 A+", REFUSED),
            ("c", "A- A1 A3 A+", "1,3"),
            ("d", "A4 A+", "4"),
        ]);
    }
}

#[test]
fn a_transaction_that_has_ended_or_has_no_changes_binds_no_other_input() {
    check(&[("a", "A<", ""), ("b", "A1 A+", "1"), ("-", "A2 A-", ""), ("-", "A3 A+", "3")]);
    check(&[("a", "A1 A- A2", ""), ("a", "A1 A- A2 A+", "2"), ("b", "A3 A+", "3")]);
}

#[test]
fn a_feed_that_stops_early_has_noted_what_was_open() {
    let mut journal = Journal::default();
    assert_refused(journal.stream(script("A1 ?")), "line 2");
    journal.check(&[("-", "A2 A+", REFUSED)]);

    // One batch is read, as before a kill.
    let mut journal = Journal::default();
    let wide = script("A1").replace(":1", &format!(":\"{}\"", "x".repeat(100_000)));
    let long = Cursor::new(wide.repeat(100) + &script("A+"));
    let mut source = FeedSource::reader("input", long, None).unwrap();
    assert!(!journal.0.read(&mut source).unwrap().caught_up);
    journal.check(&[("-", "A3 A+", REFUSED)]);
}
