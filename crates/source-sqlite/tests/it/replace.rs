//! Conflicts, foreign keys and the application's own triggers.

use crate::support::Rig;

/// Runs a case with `recursive_triggers` off, and on.
fn both_ways(schema: &str, case: impl Fn(&mut Rig)) {
    for recursive in [false, true] {
        let pragmas = format!("PRAGMA recursive_triggers = {recursive}; PRAGMA foreign_keys = ON;");
        case(&mut Rig::new(&format!("{pragmas} {schema}")));
    }
}

const TWO_ROWS: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE);
    INSERT INTO t VALUES (1, 'a'), (2, 'b')";

#[test]
fn each_row_that_replace_removes_is_journaled_once() {
    both_ways(TWO_ROWS, |rig| {
        let changes = rig.changes("INSERT OR REPLACE INTO t VALUES (1, 'b')");
        assert_eq!(changes, "d t(1,'a'); d t(2,'b'); c t(1,'b')");
        assert_eq!(rig.changes("REPLACE INTO t VALUES (1, 'b')"), "d t(1,'b'); c t(1,'b')");
        rig.changes("INSERT INTO t VALUES (2, 'c')");
        let changes = rig.changes("UPDATE OR REPLACE t SET u = 'c' WHERE id = 1");
        assert_eq!(changes, "d t(2,'c'); u t(1,'c')");
    });
}

#[test]
fn a_skipped_write_leaves_nothing_now_or_later() {
    both_ways(TWO_ROWS, |rig| {
        assert_eq!(rig.changes("INSERT OR IGNORE INTO t VALUES (1, 'b')"), "");
        assert_eq!(rig.changes("UPDATE t SET id = 7 WHERE id = 1"), "u t(7,'a')");
        assert_eq!(rig.changes("INSERT INTO t VALUES (1, 'x')"), "c t(1,'x')");
        let upsert = "INSERT INTO t VALUES (2, 'y') ON CONFLICT DO UPDATE SET u = excluded.u";
        assert_eq!(rig.changes(upsert), "u t(2,'y')");
    });
}

#[test]
fn vacuum_does_not_turn_a_skipped_write_into_a_delete() {
    let mut rig = Rig::new("CREATE TABLE t (v); INSERT INTO t (rowid, v) VALUES (50, 'a')");
    rig.app.run("INSERT OR IGNORE INTO t (rowid, v) VALUES (50, 'b'); VACUUM;");
    assert_eq!(rig.app.run("SELECT rowid FROM t;"), "1");
    assert_eq!(rig.changes("INSERT INTO t VALUES ('c')"), "c t('c')");
}

#[test]
fn replace_is_seen_on_every_kind_of_unique_index() {
    let cases = [
        ("CREATE TABLE t (a UNIQUE ON CONFLICT REPLACE, b)", "1, 0", "1, 1"),
        ("CREATE TABLE t (a COLLATE NOCASE PRIMARY KEY, b) WITHOUT ROWID", "'x', 0", "'X', 1"),
        ("CREATE TABLE t (a TEXT NOT NULL DEFAULT 5 UNIQUE, b)", "5, 0", "NULL, 1"),
        ("CREATE TABLE t (a, b); CREATE UNIQUE INDEX i ON t (a) WHERE t.b < 9", "1, 0", "1, 1"),
        ("CREATE TABLE t (a, b); CREATE UNIQUE INDEX i ON t (abs(a) DESC)", "1, 0", "-1, 1"),
        ("CREATE TABLE t (a INT, b); CREATE UNIQUE INDEX i ON t (a > '3')", "4, 0", "5, 1"),
        ("CREATE TABLE t (a NOT NULL DEFAULT 2, b, g AS (a * 2) UNIQUE)", "2, 0", "NULL, 1"),
    ];
    for (schema, first, second) in cases {
        both_ways(&format!("{schema}; INSERT INTO t (a, b) VALUES ({first})"), |rig| {
            let changes = rig.changes(&format!("REPLACE INTO t (a, b) VALUES ({second})"));
            let ops: Vec<_> = changes.split("; ").map(|change| &change[..1]).collect();
            assert_eq!(ops, ["d", "c"], "{schema}");
        });
    }
}

#[test]
fn a_row_outside_a_partial_index_removes_nothing() {
    let schema = "CREATE TABLE t (a, live); CREATE UNIQUE INDEX i ON t (a) WHERE live;
        INSERT INTO t VALUES (1, 1)";
    both_ways(schema, |rig| assert_eq!(rig.changes("REPLACE INTO t VALUES (1, 0)"), "c t(1,0)"));
}

#[test]
fn keys_that_shift_onto_each_other_replay_in_order() {
    both_ways(TWO_ROWS, |rig| {
        assert_eq!(rig.changes("UPDATE t SET id = id - 1"), "u t(0,'a'); u t(1,'b')");
        let changes = rig.changes("UPDATE OR REPLACE t SET id = id + 1");
        assert_eq!(changes, "d t(1,'b'); u t(1,'a'); u t(2,'a')");
    });
}

#[test]
fn or_fail_keeps_the_rows_before_the_failure() {
    let mut rig = Rig::new(TWO_ROWS);
    assert_eq!(rig.changes("INSERT OR FAIL INTO t VALUES (3, 'c'), (4, 'a')"), "c t(3,'c')");
    rig.stop();
    assert_eq!(rig.changes("INSERT INTO t VALUES (4, 'd')"), "c t(4,'d')");
}

#[test]
fn the_applications_triggers_neither_reorder_nor_silence_ours() {
    let schema = "CREATE TABLE t (id INTEGER PRIMARY KEY, v, edits DEFAULT 0);
        CREATE TRIGGER touch AFTER UPDATE OF v ON t
          BEGIN UPDATE t SET edits = edits + 1 WHERE id = new.id; END;
        CREATE TRIGGER quiet AFTER INSERT ON t WHEN new.v = 'i' BEGIN SELECT RAISE(IGNORE); END;
        CREATE TRIGGER loud AFTER INSERT ON t WHEN new.v = 'f' BEGIN SELECT RAISE(FAIL, 'refused'); END;
        CREATE TRIGGER squat INSERT ON t WHEN new.v = 's'
          BEGIN INSERT INTO t (id, v) VALUES (new.id, 'squatter'); END";
    both_ways(schema, |rig| {
        let changes = rig.changes("INSERT INTO t (id, v) VALUES (1, 'i'), (2, 'f'), (3, 'never')");
        assert_eq!(changes, "c t(1,'i',0); c t(2,'f',0)");
        assert_eq!(rig.changes("UPDATE t SET v = 0 WHERE id = 1"), "u t(1,0,0); u t(1,0,1)");
        let changes = rig.changes("REPLACE INTO t (id, v) VALUES (5, 's')");
        assert_eq!(changes, "c t(5,'squatter',0); d t(5,'squatter',0); c t(5,'s',0)");
    });
}

const TREE: &str = "CREATE TABLE t (id INTEGER PRIMARY KEY, u UNIQUE,
    parent REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE)";

#[test]
fn a_cascade_onto_the_updated_row_follows_its_cause() {
    both_ways(&format!("{TREE}; INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 1)"), |rig| {
        let changes = rig.changes("UPDATE t SET id = 9 WHERE id = 1");
        assert_eq!(changes, "u t(2,'b',9); u t(9,'a',1); u t(9,'a',9)");
        assert_eq!(rig.changes("DELETE FROM t WHERE id = 9"), "d t(2,'b',9); d t(9,'a',9)");
    });
}

#[test]
fn an_update_that_removes_its_own_parent_loses_no_removal() {
    let rows = "INSERT INTO t VALUES (1, 'a', NULL), (2, 'b', 1), (3, 'c', NULL)";
    both_ways(&format!("{TREE}; {rows}"), |rig| {
        let changes = rig.changes("UPDATE OR REPLACE t SET id = 1 WHERE id = 2");
        assert_eq!(changes.matches("d t").count(), 2, "{changes}");
    });

    // Row 3 goes after the last trigger has run, so the table is sent anew.
    let mut rig = Rig::new(&format!("PRAGMA foreign_keys = ON; {TREE}; {rows}, (4, 'd', NULL)"));
    let changes = rig.changes("UPDATE OR REPLACE t SET id = 1, u = 'c' WHERE id = 2");
    assert!(changes.ends_with("| t t; r t(4,'d',NULL)"), "{changes}");
}

#[test]
fn the_application_sees_its_own_counts_and_rowids() {
    let mut rig = Rig::new(TWO_ROWS);
    let seen = rig.app.run(
        "REPLACE INTO t VALUES (40, 'a'), (41, 'z'); SELECT changes(), last_insert_rowid();
         UPDATE t SET u = u || '!'; SELECT changes(), last_insert_rowid();
         DELETE FROM t; SELECT changes(), last_insert_rowid();",
    );
    assert_eq!(seen, "2|41\n3|41\n3|41");
    assert_eq!(rig.drain().join("; ").matches("d t").count(), 4);
}

#[test]
fn a_row_that_a_childs_trigger_changes_before_replace_removes_it_goes_as_it_then_was() {
    let schema = "CREATE TABLE t (u UNIQUE, w UNIQUE, v); INSERT INTO t VALUES (1, 'a', 0), (2, 'b', 0);
        CREATE TABLE child (u REFERENCES t (u) ON DELETE CASCADE); INSERT INTO child VALUES (1), (2);
        CREATE TRIGGER g AFTER DELETE ON child BEGIN UPDATE t SET v = v + 10; END";
    both_ways(schema, |rig| {
        let changes = rig.changes("REPLACE INTO t VALUES (1, 'b', 5)");
        assert!(changes.contains(",10)") && changes.ends_with("c t(1,'b',5)"), "{changes}");
    });
}
