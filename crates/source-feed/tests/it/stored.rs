//! Positions as each version of them was stored. The files never change.

use crate::exclusions::{excluding, lines};
use crate::{Journal, assert_refused};

fn stored(position: &[u8]) -> Journal {
    let mut journal = Journal::default();
    journal.0.position = Some(position.to_vec());
    journal
}

/// The `tjnl` of commit 28ca3fa stored this, after it was fed these files in `/tmp/feed-v1`: `log`,
/// which declares `t(id, pin)` and holds `1 2 3 A4 5`; `daily` with `10`, and again with `11 12`; and
/// `export` with `# 20`. A reader that is given a file's path as its name is known as that file.
const FIRST: &[u8] = include_bytes!("../fixtures/position-1");

#[test]
fn the_files_of_version_1_are_known() {
    let [log, daily, export] =
        ["log", "daily", "export"].map(|name| format!("/tmp/feed-v1/{name}"));
    let mut journal = stored(FIRST);
    journal.check(&[
        (&log, "1 2 3 A4 5", ""),
        (&export, "# 20", ""),
        (&daily, "11 12", ""),
        (&daily, "10", "refused: does not start with the 2 lines"),
        (&export, "# 21", "refused: does not start with the 2 lines"),
        ("copy", "10 13", "refused: starts with the 1 line"),
        ("next", "A6 A+", "refused: left transaction \"A\" open"),
        (&log, "1 2 3 A4 5 A6 A+", "4,6"),
        (&daily, "11 12 13", "13"),
    ]);
    assert_eq!(journal.order_keys(), [11, 13]);
    assert_refused(journal.stream(lines("t:pin")), "key column \"id\" of t");
}

#[test]
fn the_declarations_of_version_1_tell_a_rename() {
    let outcome = stored(FIRST).stream_with(excluding("t.pin"), lines("t(id,code) t:id,code"));
    assert_refused(outcome, "after a rename");
}

fn fill(journal: &mut Journal) {
    journal.check(&[("file", "1 A2", "1"), ("- id=monday", "3 4", "3 4"), ("-", "B5", "")]);
    let text = lines("users(id,pin) users(id,code)");
    journal.stream_with(excluding("users.pin"), text).unwrap();
}

/// What [`fill`] stored.
#[test]
fn version_2_holds_ids_open_transactions_and_exclusions() {
    let mut fresh = Journal::default();
    fill(&mut fresh);
    for mut journal in [stored(include_bytes!("../fixtures/position-2")), fresh] {
        journal.check(&[
            ("- id=monday", "3 4 6", "6"),
            ("-", "A+", "refused: left transaction \"A\" open"),
            ("-", "B+", "refused: left transaction \"B\" open"),
            ("file", "1 A2 A+", "2"),
        ]);
        let outcome = journal.stream_with(excluding("users.pin"), lines("users:id,code"));
        assert_refused(outcome, "after a rename");
    }
}
