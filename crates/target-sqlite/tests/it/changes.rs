//! Rows come out as the source has them, however the changes fall into commits.

use std::collections::BTreeMap;

use crate::rig::{Rig, table};

#[test]
fn keys_may_change_and_shift_and_absent_values_are_kept() {
    let (mut rig, t) = (Rig::new(), table("t", "id* bigint, a text, b text"));
    rig.send(&t, "c 1 a1 b1; c 2 a2 b2; c 3 a3 ?");
    rig.apply();
    rig.send(&t, "u 1 x =; u 1 ? y; u 3 = =");
    rig.send(&t, "d 1 ? ?; d 2 ? ?; c 2 x y; c 4 a2 ?");
    rig.send(&t, "d 3 ? ?; c 3 a3 z");
    rig.apply();
    assert_eq!(rig.rows("t"), "2 x y; 3 a3 z; 4 a2 -");

    rig.send(&t, "d 2 ? ?; c 9 = y");
    rig.stops("with id = 9 lacks the value of column a");
}

#[test]
fn an_insert_takes_no_value_from_a_deleted_row_and_makes_none_up() {
    let t = table("t", "id* bigint, a text, b text");
    let targets = ["", "CREATE TABLE t (id INTEGER PRIMARY KEY, a, b UNIQUE)"];
    let changes = ["d 1 ? ?; d 2 ? ?; c 1 x =", "d 2 ? ?; c 3 x ?", "d 2 a2 b2; c 2 x ?"];
    for (target, change) in targets.iter().flat_map(|it| changes.map(|change| (it, change))) {
        let mut rig = Rig::adopting(target);
        rig.send(&t, "c 1 a1 b1; c 2 a2 b2; c 7 a7 -; c 5 a5 b5");
        // These are NULL for sure: the old row says so, or the insert cannot be half of an update.
        rig.send(&t, "d 7 a7 -; c 8 x ?; d 5 ? ?");
        rig.send(&t, "c 5 y ?");
        rig.apply();
        rig.send(&t, change);
        rig.stops("lacks the value of column b");
        assert_eq!(rig.rows("t"), "1 a1 b1; 2 a2 b2; 5 y -; 8 x -");
        rig.send(&t, "t; r 3 x b2");
        rig.apply();
        assert_eq!(rig.rows("t"), "3 x b2");
    }
}

#[test]
fn a_delete_takes_one_of_equal_rows_where_there_is_no_key_or_null_in_it() {
    let mut rig = Rig::new();
    for t in [table("keyless", "a text, b bigint"), table("nullable", "a* text, b bigint")] {
        rig.send(&t, "c - 1; c - 1; c - 1; c - 2; c x 1");
        rig.apply();
        rig.send(&t, "d - 1; c - 3; d - 1; d - 3; d x 1");
        rig.apply();
        assert_eq!(rig.rows(t.name()), "- 1; - 2");
    }
}

#[test]
fn tables_of_one_name_stay_apart_and_none_takes_that_of_the_position() {
    let mut rig = Rig::new();
    let columns = "id* bigint, v text";
    let (orders, sales) = (table("orders", columns), table("sales.Orders", columns));
    rig.commit(&[
        (&orders, "c 1 a"),
        (&sales, "c 1 b"),
        (&table("tjnl_position", columns), "c 1 c"),
    ]);
    rig.queue.origin = "SHOP2";
    rig.send(&orders, "t; r 1 d");
    rig.apply();
    rig.queue.origin = "SYS";
    rig.send(&orders, "u 1 e");
    rig.apply();
    let names = ["orders", "sales_orders", "public_tjnl_position", "shop2_orders"];
    assert_eq!(names.map(|name| rig.rows(name)), ["1 e", "1 b", "1 c", "1 d"]);
}

#[test]
fn names_are_text_and_never_sql() {
    let mut rig = Rig::new();
    let t = table("a`b\"');--", "`\"id* bigint, rowid text");
    rig.send(&t, "c 1 a; c 2 b");
    rig.apply();
    rig.send(&t, "u 1 c; d 2 ?");
    rig.apply();
    assert_eq!(rig.rows("[a`b\"');--]"), "1 c");
}

/// The source's rows, and random changes to them.
#[derive(Default)]
struct Source {
    keyed: BTreeMap<u8, (u8, u8)>,
    keyless: Vec<u8>,
}

impl Source {
    fn change_keyed(&mut self, rng: &mut fastrand::Rng) -> String {
        let (id, a, b) = (rng.u8(..8), rng.u8(..), rng.u8(..));
        let Some(&(old_a, old_b)) = self.keyed.get(&id) else {
            self.keyed.insert(id, (a, b));
            return format!("c {id} {a} {b}");
        };
        let (row, change) = match rng.u8(..30) {
            0 => {
                self.keyed.clear();
                (Some((a, b)), format!("t; r {id} {a} {b}"))
            }
            1..8 => (None, format!("d {id} ? ?")),
            8..14 => (Some((a, old_b)), format!("u {id} {a} =")),
            14..20 => (Some((old_a, b)), format!("u {id} ? {b}")),
            20..25 => (Some((old_a, b)), format!("d {id} ? ?; c {id} {old_a} {b}")),
            _ => (Some((a, b)), format!("u {id} {a} {b}")),
        };
        self.keyed.remove(&id);
        self.keyed.extend(row.map(|row| (id, row)));
        change
    }

    fn change_keyless(&mut self, rng: &mut fastrand::Rng) -> String {
        let value = rng.u8(..3);
        match self.keyless.iter().position(|&it| it == value).filter(|_| rng.bool()) {
            Some(at) => format!("d {} -", self.keyless.remove(at)),
            None => {
                self.keyless.push(value);
                self.keyless.sort();
                format!("c {value} -")
            }
        }
    }
}

#[test]
fn random_changes_give_the_source_under_any_buffer_and_any_constraints() {
    let keyed = table("keyed", "id* bigint, a bigint, b bigint");
    let keyless = table("keyless", "a bigint, b text");
    let targets = [
        "",
        "CREATE TABLE keyed (id INTEGER PRIMARY KEY, a, b, extra)",
        "CREATE TABLE keyed (id INTEGER PRIMARY KEY, a, b, UNIQUE (id, a));
         CREATE TABLE keyless (a, b); CREATE TRIGGER t AFTER INSERT ON keyless BEGIN SELECT 1; END",
        "CREATE TABLE keyed (id INTEGER PRIMARY KEY, a, b); CREATE TABLE r (id REFERENCES keyed)",
    ];
    for seed in 0..12 {
        let (mut rng, mut source) = (fastrand::Rng::with_seed(seed), Source::default());
        let mut rig = Rig::adopting(targets[seed as usize % 4]);
        rig.settings.buffer_bytes = [1, 300, 1 << 20][seed as usize % 3];
        for _ in 0..6 {
            for _ in 0..rng.u8(1..20) {
                let first: Vec<_> =
                    (0..rng.u8(1..5)).map(|_| source.change_keyed(&mut rng)).collect();
                let first = first.iter().flat_map(|text| text.split(';')).map(|it| (&keyed, it));
                let last = source.change_keyless(&mut rng);
                rig.commit(&first.chain([(&keyless, &*last)]).collect::<Vec<_>>());
            }
            rig.try_apply().unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
            let rows: Vec<_> =
                source.keyed.iter().map(|(id, (a, b))| format!("{id} {a} {b}")).collect();
            assert_eq!(rig.query("SELECT id, a, b FROM keyed"), rows.join("; "), "seed {seed}");
            let rows: Vec<_> = source.keyless.iter().map(|a| format!("{a} -")).collect();
            assert_eq!(rig.rows("keyless"), rows.join("; "), "seed {seed}");
        }
    }
}
