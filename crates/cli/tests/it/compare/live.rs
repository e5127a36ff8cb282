//! Comparisons under writers that never pause.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::{Pair, compare, differing};
use crate::harness::Site;

pub(super) const TABLES: &str = "
    CREATE TABLE accounts (id integer PRIMARY KEY, balance integer);
    CREATE TABLE history (account integer, amount integer);
    INSERT INTO accounts WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 2000)
    SELECT i, 0 FROM n;";

/// A transaction on the accounts from `first`, with a hot row, a moving key, and rows that repeat.
pub(super) fn transaction(random: &mut fastrand::Rng, first: u32) -> String {
    let (id, amount) = (first + random.u32(1..50), random.u32(..3));
    let end = if random.u8(..10) == 0 { "ROLLBACK" } else { "COMMIT" };
    let purge = format!("DELETE FROM history WHERE account = {id};");
    format!(
        "BEGIN; UPDATE accounts SET balance = balance + {amount} WHERE id = {first};
         UPDATE accounts SET id = -id, balance = balance - {amount} WHERE id IN ({id}, -{id});
         INSERT INTO history VALUES ({id}, {amount}); {} {end};",
        if random.u8(..4) == 0 { &purge } else { "" }
    )
}

/// Compares with no run up and with one, and then finds a cell that `spoil` alters in account 1999.
pub(super) fn check_under_writers(
    site: &Site,
    writers: Vec<impl FnMut() + Send>,
    spoil: impl FnOnce(),
) {
    /// Ends the writers, after a failed assertion too.
    struct Ender<'a>(&'a AtomicBool);
    impl Drop for Ender<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let has_ended = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _ender = Ender(has_ended);
        for mut write in writers {
            scope.spawn(move || {
                while !has_ended.load(Relaxed) {
                    write();
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
        }
        let is_silent = || {
            let found = compare(site, "", 0);
            let tables = found["tables"].as_array().unwrap();
            assert_eq!([&tables[0]["source_rows"], &tables[0]["copy_rows"]], [2001; 2]);
            tables[0]["waiting_changes"].as_u64().unwrap()
        };
        assert!([(); 2].map(|()| is_silent())[1] > 0, "the writers must be at work");
        let _run = site.spawn("tjnl run");
        crate::harness::eventually("the run is up", || _run.stderr().contains("is running"));
        (0..4).for_each(|_| _ = is_silent());
        spoil();
        assert_eq!(differing(&compare(site, "--mend", 0)["mended"]), ["accounts 0 0 1"]);
    });
}

pub(super) const SPOIL: &str = "UPDATE accounts SET balance = 1 WHERE id = 1999;";

fn check_sqlite(mode: &str) {
    let Pair { site, mut source, mut copy } =
        Pair::start(&format!("PRAGMA journal_mode = {mode}; {TABLES}"));
    let mut random = fastrand::Rng::with_seed(1);
    let write =
        || drop(source.run(&transaction(&mut random, 0).replace("BEGIN", "BEGIN IMMEDIATE")));
    check_under_writers(&site, vec![write], || drop(copy.run(SPOIL)));
}

#[test]
fn sqlite_in_wal_mode_raises_no_false_alarm() {
    check_sqlite("WAL");
}

#[test]
fn sqlite_with_a_rollback_journal_raises_no_false_alarm() {
    check_sqlite("DELETE");
}
