//! Misspelt patterns, and excluded columns under new names.

use serde_json::{Map, Value, json};
use tjnl_model::scope::{Definition, Scope};
use tjnl_source_feed::FeedOptions;

use crate::{Journal, assert_refused};

const UNMATCHED: &str = "in exclude_columns matches no column";
const RENAMED: &str = "after a rename";

/// Lines from words: `t(a,b)` declares a table, and `t:a,b` inserts a row with those columns.
pub(crate) fn lines(words: &str) -> String {
    let line = |word: &str| match word.split_once(':') {
        Some((table, columns)) => {
            let row: Map<_, _> =
                columns.split(',').map(|name| (name.to_owned(), json!(1))).collect();
            json!({"op": "insert", "table": table, "row": row})
        }
        None => {
            let (table, columns) = word.trim_end_matches(')').split_once('(').unwrap();
            let columns: Value = columns.split(',').map(|name| json!({"name": name})).collect();
            json!({"op": "table", "table": table, "columns": columns})
        }
    };
    words.split_whitespace().map(|word| format!("{}\n", line(word))).collect()
}

fn definition(patterns: &str) -> Definition {
    Definition::everything().exclude_columns(patterns.split_whitespace())
}

pub(crate) fn excluding(patterns: &str) -> FeedOptions {
    FeedOptions::default().scope(Scope::new([definition(patterns)]))
}

/// Feeds each stream under its patterns. It adds so many rows, and is then held for this cause.
#[track_caller]
fn check(steps: &[(&str, &str, usize, Option<&str>)]) {
    let mut journal = Journal::default();
    for &(patterns, words, rows, held) in steps {
        let before = journal.0.changes().count();
        let outcome = journal.stream_with(excluding(patterns), lines(words));
        match held {
            Some(cause) => assert_refused(outcome, cause),
            None => drop(outcome.expect(words)),
        }
        assert_eq!(journal.0.changes().count() - before, rows, "{words}");
        assert_eq!(journal.0.uncommitted().count(), 0);
    }
}

#[test]
fn a_misspelt_pattern_holds_the_feed_once_its_table_is_seen() {
    for pattern in ["users.pni", "USERS.pni", "user.pin", "shop.users.pin", "\"users.PIN\""] {
        for users in ["users:id,pin", "users(id,pin) users:id"] {
            check(&[
                (pattern, "orders:id", 1, None),
                (pattern, users, 0, Some(UNMATCHED)),
                (pattern, users, 0, Some(UNMATCHED)),
                ("users.pin", users, 1, None),
            ]);
        }
    }
    check(&[("users.pni", "users(id,pin)", 0, Some("line 1: capture is held"))]);
}

#[test]
fn a_pattern_that_names_no_table_may_mean_any() {
    check(&[("pni", "users:id,pin", 0, Some(UNMATCHED))]);
    check(&[("pin", "orders(id) users(id,pin) orders:id", 1, None)]);
    check(&[("pin*", "orders:id", 1, None)]);
}

#[test]
fn a_pattern_holds_only_the_tables_of_its_definition() {
    let scope = Scope::new([Definition::new(["users"]).exclude_columns(["pin"]), definition("")]);
    let options = FeedOptions::default().scope(scope);
    assert_eq!(Journal::default().stream_with(options, lines("orders:id")).unwrap(), "1");
}

#[test]
fn a_file_is_searched_for_a_column_that_comes_late() {
    for pattern in ["pin", "users.pin"] {
        let text = lines("orders:id users:id users:id,pin");
        assert_eq!(Journal::default().named_with(excluding(pattern), "a", text).unwrap(), "1 1 1");
    }
}

#[test]
fn a_column_that_may_be_a_renamed_one_holds_the_feed_until_the_pattern_is_mended() {
    for pattern in ["users.pin", "pin", "users.pi*"] {
        for before in ["users:id,pin", "users(id,pin) users:id"] {
            let renamed = "users(id,code) users:id,code";
            let both = format!("{pattern} users.code");
            check(&[(pattern, &format!("{before} {renamed}"), 1, Some(RENAMED))]);
            check(&[
                (pattern, before, 1, None),
                (pattern, renamed, 0, Some(RENAMED)),
                (pattern, "users:id,code", 0, Some(RENAMED)),
                (pattern, "users(id,key) users:id,key", 0, Some(RENAMED)),
                (&both, renamed, 1, None),
                (pattern, renamed, 0, Some(RENAMED)),
                ("", renamed, 1, None),
            ]);
        }
    }
}

#[test]
fn so_does_a_new_column_in_an_undeclared_row_that_lacks_the_excluded_one() {
    check(&[
        ("users.pin", "users:id,pin users:id users:id,pin,name", 3, None),
        ("users.pin", "users:id,name", 1, None),
        ("users.pin", "users:id,code", 0, Some(RENAMED)),
        ("users.pin", "users:id,code,pin users:id,code", 2, None),
    ]);
    let update = r#"{"op":"update","table":"users","old":{"pin":1},"row":{"code":1}}"#;
    let outcome = Journal::default().stream_with(excluding("users.pin"), update);
    assert_refused(outcome, RENAMED);
}

#[test]
fn so_does_the_column_in_a_table_of_another_name() {
    for people in ["people:id,pin", "people(id,PIN) people:id"] {
        check(&[
            ("users.pin", "users:id,pin", 1, None),
            ("users.pin", people, 0, Some(RENAMED)),
            ("users.pin people.pin", people, 1, None),
        ]);
    }
    check(&[("users.pin", "users:id,pin people:id people:id,pin", 2, Some(RENAMED))]);
    check(&[("pin", "users:id,pin people:id,pin", 2, None)]);

    let mut journal = Journal::default();
    let row = |schema| json!({"op": "insert", "schema": schema, "table": "t", "row": {"pin": 1}});
    let text = format!("{}\n{}", row("old"), row("new"));
    assert_refused(journal.stream_with(excluding("old.t.pin"), text), "line 2: capture is held");
}

#[test]
fn columns_that_are_declared_together_are_not_one_another() {
    for together in ["users(id,pin) cards(id,pin)", "cards(id,pin) users(id,pin)"] {
        check(&[("users.pin", together, 0, None), ("users.pin", "cards:id,pin", 1, None)]);
    }
    check(&[("users.pin", "users(id,pin) users:id users(id,pin,name) users:id,name", 2, None)]);
    check(&[("users.pin", "users(id,pin) users(id,code) users:id", 0, Some(RENAMED))]);
    check(&[("users.p*", "users(p1,p2) users:p1 users(p1,code) users:p1", 1, Some(RENAMED))]);
}

#[test]
fn the_declarations_may_be_put_at_the_top_of_a_file_that_was_held() {
    for (held, top) in
        [("users:id,name", "users(id,pin,name)"), ("cards:id,pin", "users(id,pin) cards(id,pin)")]
    {
        let mut journal = Journal::default();
        let mut feed = |top: &str| {
            let text = lines(&format!("{top} users:id,pin {held}"));
            journal.named_with(excluding("users.pin"), "a", text)
        };
        assert_refused(feed(""), RENAMED);
        assert_refused(feed(""), RENAMED);
        assert_eq!(feed(top).unwrap(), "1");
    }
}

#[test]
fn a_dropped_column_is_no_error_and_later_columns_are_new() {
    check(&[
        ("users.pin", "users(id,pin) users:id", 1, None),
        ("users.pin", "users(id) users:id", 1, None),
        ("users.pin", "users(id,name) users:id,name", 1, None),
    ]);
}

#[test]
fn a_rename_holds_the_feed_though_another_definition_takes_every_column() {
    let feed = |journal: &mut Journal, patterns, words| {
        let scope = Scope::new([definition(patterns), definition("")]);
        journal.stream_with(FeedOptions::default().scope(scope), lines(words))
    };
    let mut journal = Journal::default();
    assert_refused(feed(&mut journal, "users.pin", "users:id,pin users:id,code"), RENAMED);
    feed(&mut journal, "users.pin users.code", "users:id,code").unwrap();
}
