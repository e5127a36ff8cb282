//! The journal's cap, and queues that leave the configuration.

use std::io::Write;

use super::{ids, is_unhealthy, rows, status};
use crate::harness::{Site, eventually};

const CAPPED: &str = "source = 'feed:'\nmax_journal_size = '1MB'\n[[distribute]]\nqueue = 'Q'\n";
const ROW_BYTES: usize = 100_000;

fn journal_bytes(site: &Site) -> u64 {
    status(site)["capture"]["journal_bytes"].as_u64().unwrap()
}

#[test]
fn a_full_journal_turns_a_file_away_and_makes_a_stream_wait() {
    let site = Site::with_config(CAPPED);
    site.write("first", rows(1..=15, ROW_BYTES));
    site.write("second", rows([16], 1));
    site.ok("tjnl feed first");
    site.run("tjnl feed second").exits(1).says("max_journal_size");
    is_unhealthy(&site, "--allow-stopped", "the journal is full");
    site.ok("tjnl checkpoint DAYEND");
    site.ok("tjnl run --once");
    assert!(journal_bytes(&site) < 500_000);
    site.ok("tjnl feed second");

    site.write("third", rows(17..=30, ROW_BYTES));
    site.ok("tjnl feed third");
    let mut stream = site.spawn("tjnl feed -");
    stream.child.stdin.as_mut().unwrap().write_all(rows([31], 1).as_bytes()).unwrap();
    eventually("the stream waits", || stream.stderr().contains("the journal is full; waiting"));
    site.ok("tjnl run --once");
    stream.wait().exits(0);
    site.ok("tjnl run --once");
    site.ok("tjnl extract Q --dir out --format jsonl");
    assert_eq!(ids(&site, "out"), Vec::from_iter(1..=31));
}

#[test]
fn a_queue_that_leaves_the_configuration_frees_the_journal_and_comes_back_with_a_gap() {
    let both = format!("{CAPPED}[[distribute]]\nqueue = 'OLD'\n[[distribute]]\nqueue = 'GONE'");
    let site = Site::with_config(&both);
    let pass_on = |lines: String| {
        site.feed(&lines).exits(0);
        site.ok("tjnl run --once")
    };
    pass_on(rows([1], 1));
    site.write("tjnl.toml", CAPPED);
    site.ok("tjnl extract GONE --dir before --format jsonl");
    site.ok("tjnl queue delete GONE");
    let ran = pass_on(rows(2..=9, ROW_BYTES)).says("queue OLD has no [[distribute]] any more");
    assert!(!ran.stderr.contains("GONE"), "{}", ran.stderr);
    assert!(journal_bytes(&site) < 500_000);
    assert!(site.ok("tjnl status").stdout.contains("queue OLD has no [[distribute]] any more"));
    site.ok("tjnl extract OLD --dir before --format jsonl");

    site.write("tjnl.toml", &both);
    site.run("tjnl run --once").exits(1).says("tjnl queue forget OLD TRM001");
    site.ok("tjnl queue forget OLD TRM001");
    pass_on(rows([10], 1));
    assert_eq!(ids(&site, "before"), [1, 1]);
    for queue in ["OLD", "GONE"] {
        let extract = format!("tjnl extract {queue} --dir {queue} --format jsonl");
        site.run(&extract).exits(1).says("has missed changes");
        site.ok(&format!("tjnl queue accept-gap {queue}"));
        site.ok(&extract);
        let ids = ids(&site, queue);
        assert!(ids[0] > 2 && ids.ends_with(&[10]), "{ids:?}");
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn a_restart_that_fails_or_has_no_snapshot_does_not_hide_what_a_queue_has_missed() {
    let site = Site::new();
    let app = rusqlite::Connection::open(site.path("shop.db")).unwrap();
    app.execute_batch("CREATE TABLE t (id INTEGER PRIMARY KEY, v)").unwrap();
    let one = CAPPED.replace("feed:", "sqlite:shop.db");
    let both = one.replace("'Q'", "'OLD'\n[[distribute]]\nqueue = 'Q'");
    site.write("tjnl.toml", &both);
    site.ok("tjnl init");
    for id in 1..=9 {
        app.execute("INSERT INTO t VALUES (?, hex(zeroblob(50000)))", [id]).unwrap();
        site.ok("tjnl run --once");
        site.write("tjnl.toml", &one);
    }

    // The last queue's sender is taken, which the restart finds only after it has seen OLD's gap.
    site.write("tjnl.toml", &both);
    site.write("one.toml", &one);
    let run = site.spawn("tjnl run --config one.toml --only distribute");
    eventually("it distributes", || {
        site.ok("tjnl queue show Q --json").json()[0]["has_sender"] == true
    });
    site.run("tjnl init --restart --snapshot").exits(1).says("another process");
    drop(run);
    site.run("tjnl run --once").exits(1).says("tjnl queue forget OLD TRM001");

    site.ok("tjnl init --restart").says("`tjnl snapshot`");
    site.ok("tjnl run --once");
    site.run("tjnl extract OLD --dir out --format jsonl").exits(1).says("has missed changes");
}

/// Fills the journal behind a paused queue, with `insert` making a row of 100 kB, and lets it go again.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
fn holds_back(
    source: &str,
    site: &Site,
    mut insert: impl FnMut(u64),
    mut is_let_go: impl FnMut() -> bool,
) {
    let extract = "[[extract]]\nqueue = 'Q'\ndir = 'out'\nformat = 'jsonl'\nevery = 0";
    site.write("tjnl.toml", CAPPED.replace("feed:", source) + extract);
    site.ok("tjnl init");
    site.ok("tjnl queue pause Q --put");
    let run = site.spawn("tjnl run");
    (1..=12).for_each(&mut insert);
    eventually("capture is blocked", || super::stage(site, "capture")["state"] == "blocked");
    is_unhealthy(site, "", "capture is blocked: the journal is full");
    let held = journal_bytes(site);
    (13..=40).for_each(&mut insert);
    eventually("the source is let go", &mut is_let_go);
    assert_eq!(journal_bytes(site), held);

    site.ok("tjnl queue resume Q");
    eventually("all is extracted", || status(site)["queues"][0]["records"] == 40);
    run.signal(rustix::process::Signal::TERM).exits(0);
    assert_eq!(ids(site, "out"), Vec::from_iter(1..=40));
}

#[cfg(feature = "sqlite")]
#[test]
fn a_full_journal_leaves_changes_in_sqlite_and_lets_its_wal_be_emptied() {
    use tjnl_testkit::sqlite::Shell;
    let site = Site::new();
    let mut app = Shell::open(&site.path("shop.db"));
    app.run("PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, v);");
    let mut insert =
        |id| drop(app.run(&format!("INSERT INTO t VALUES ({id}, hex(zeroblob(50000)));")));
    let mut dba = Shell::open(&site.path("shop.db"));
    dba.run("SELECT count(*) FROM t;");
    let is_emptied = || dba.run("PRAGMA wal_checkpoint(TRUNCATE);") == "0|0|0";
    holds_back("sqlite:shop.db", &site, &mut insert, is_emptied);

    // Detaching would lose what the database holds back. One run takes it all through the cap.
    (41..=160).for_each(|id| {
        insert(id);
        if id == 60 {
            // The journal fills up with the last of these rows or before, as the commits fall.
            site.run("tjnl run --once --only capture");
            assert!(journal_bytes(&site) > 1 << 20);
        }
    });
    site.run("tjnl detach").exits(1).says("max_journal_size");
    site.ok("tjnl run --once");
    assert_eq!(ids(&site, "out"), Vec::from_iter(1..=160));
}

#[cfg(feature = "postgres")]
#[test]
fn a_full_journal_leaves_changes_in_postgres_and_gives_the_slot_back() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let (site, database) = (Site::new(), cluster.create_database());
    let [mut app, mut dba] = [(); 2].map(|()| cluster.client(&database));
    app.batch_execute("CREATE TABLE t (id int PRIMARY KEY, v text)").unwrap();
    let insert = |id| {
        app.batch_execute(&format!("INSERT INTO t VALUES ({id}, repeat('x', 100000))")).unwrap()
    };
    let free = "SELECT NOT active FROM pg_replication_slots WHERE database = current_database()";
    holds_back(&cluster.url(&database), &site, insert, || dba.query_one(free, &[]).unwrap().get(0));
    app.batch_execute("INSERT INTO t VALUES (41)").unwrap();
    is_unhealthy(&site, "--max-pending-bytes 0", "waiting in the source");
    is_unhealthy(&site, "--max-retained-bytes 0", "retained by the source");
    site.ok("tjnl detach");
}
