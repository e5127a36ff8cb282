//! Copies of pgbench's bank, looked at all the time while it works and while things are killed.

use std::collections::BTreeSet;
use std::process::Command;

use rusqlite::{Connection, OpenFlags};
use tjnl_testkit::postgres::{Cluster, programs};

use super::{rows, sections};
use crate::harness::{Running, Site, eventually};

/// Each transaction adds one amount to all four, and one row to the history.
const BOOKS: &str = "SELECT
    (SELECT coalesce(sum(abalance), 0) FROM pgbench_accounts),
    (SELECT coalesce(sum(tbalance), 0) FROM pgbench_tellers),
    (SELECT coalesce(sum(bbalance), 0) FROM pgbench_branches),
    (SELECT coalesce(sum(delta), 0) FROM pgbench_history),
    (SELECT count(*) FROM pgbench_history)";
const STATES_PER_ROUND: usize = 4;

type Books = [i64; 5];

#[test]
fn the_books_balance_at_every_look() {
    let (bank, warehouse, site) = (Cluster::shared(), Cluster::start(), Site::new());
    let database = bank.create_database();
    let pgbench = |options: &str| {
        let mut command = Command::new(programs().join("pgbench"));
        Running::start(command.args(options.split(' ')).arg(bank.url(&database)))
    };
    pgbench("--initialize --init-steps=dtGp").wait().exits(0);
    let target = warehouse.url("postgres");
    site.ok(&format!("tjnl init {} --mend --to {target}", bank.url(&database)));
    site.write("tjnl.toml", site.read("tjnl.toml") + &sections("FILE", "sqlite:copy.db"));
    let work = pgbench("--no-vacuum --client=3 --rate=300 --time=600");
    site.ok("tjnl snapshot");
    site.ok("tjnl run --once");

    let file = Connection::open_with_flags(site.path("copy.db"), OpenFlags::SQLITE_OPEN_READ_WRITE);
    let file = file.unwrap();
    let books = |client: &mut tjnl_testkit::postgres::Client| -> Books {
        let row = client.query_one(BOOKS, &[]).unwrap();
        std::array::from_fn(|at| row.get(at))
    };
    let books_on_file = || -> Books {
        file.query_row(BOOKS, [], |row| Ok(std::array::from_fn(|at| row.get_unwrap(at)))).unwrap()
    };
    let (mut run, mut seen) = (site.spawn("tjnl run"), [BTreeSet::new(), BTreeSet::new()]);
    for round in 1..=5 {
        let mut client = warehouse.client("postgres");
        eventually("both copies move on", || {
            for (seen, [sums @ .., count]) in
                seen.iter_mut().zip([books(&mut client), books_on_file()])
            {
                assert!(sums == [sums[0]; 4], "after {count} transactions: {sums:?}");
                assert!(seen.last().is_none_or(|&last| last <= count), "it went back to {count}");
                seen.insert(count);
            }
            seen.iter().all(|seen| seen.len() >= round * STATES_PER_ROUND)
        });
        if round % 2 == 0 {
            warehouse.crash();
            warehouse.resume();
        } else {
            drop(run);
            run = site.spawn("tjnl run");
        }
    }
    drop((work, run));
    let mut source = bank.client(&database);
    let at_work = "SELECT FROM pg_stat_activity WHERE application_name = 'pgbench'
                   AND datname = current_database()";
    eventually("the last transaction ends", || rows(&mut source, at_work).is_empty());
    site.ok("tjnl run --once");
    let mut copy = warehouse.client("postgres");
    assert_eq!([books(&mut copy), books_on_file()], [books(&mut source); 2]);
    for query in ["TABLE pgbench_history", "SELECT * FROM pgbench_accounts WHERE abalance <> 0"] {
        assert!(rows(&mut copy, query) == rows(&mut source, query), "{query}");
    }
}
