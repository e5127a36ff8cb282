//! Targets of `apply` that are restored from backups, and killed while they catch up.

use std::fs;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use rustix::process::Signal;
use tjnl_testkit::postgres::Cluster;

use crate::harness::{Site, eventually};

const ROWS_PER_ROUND: i64 = 1000;
/// The table has no key, so a change that came twice would show.
const TOTALS: &str = "SELECT count(*), count(DISTINCT n) FROM entries";

trait Target {
    fn url(&self) -> String;
    fn back_up(&mut self);
    fn restore(&mut self);
    fn totals(&self) -> (i64, i64);
}

fn send(site: &Site, round: i64) {
    let numbers = round * ROWS_PER_ROUND..(round + 1) * ROWS_PER_ROUND;
    let line = |n| {
        format!("{{\"tx\":\"T\",\"op\":\"insert\",\"table\":\"entries\",\"row\":{{\"n\":{n}}}}}\n")
    };
    let table = r#"{"op":"table","table":"entries","columns":[{"name":"n","type":"bigint"}]}"#;
    let rows: String = numbers.map(line).collect();
    site.feed(&format!("{table}\n{rows}{{\"tx\":\"T\",\"op\":\"commit\"}}\n")).exits(0);
    site.ok("tjnl run --once --only distribute");
}

fn catches_up_exactly_once(site: &Site, target: &mut dyn Target) {
    let url = target.url();
    site.write(
        "tjnl.toml",
        format!("source = 'feed:'\n[[distribute]]\nqueue = 'Q'\n[[apply]]\nqueue = 'Q'\ntarget = '{url}'"),
    );
    let rounds = |count: i64| (count * ROWS_PER_ROUND, count * ROWS_PER_ROUND);
    for round in 0..3 {
        send(site, round);
        site.ok("tjnl apply Q");
        if round == 0 {
            target.back_up();
        }
    }
    target.restore();
    assert_eq!(target.totals(), rounds(1));
    let start = Instant::now();
    site.ok("tjnl apply Q").says("2000 records behind");
    let span = start.elapsed();
    assert_eq!(target.totals(), rounds(3));
    site.run("tjnl apply Q").exits(3);

    // The kills fall all over the catching up and the new batch that follows it.
    let mut rng = fastrand::Rng::with_seed(1);
    for round in 3..7 {
        send(site, round);
        for _ in 0..3 {
            target.restore();
            let job = site.spawn("tjnl apply Q");
            std::thread::sleep(Duration::from_secs_f32(span.as_secs_f32() * 3.0 * rng.f32()));
            job.signal(Signal::KILL);
            let (rows, distinct) = target.totals();
            assert!(rows == distinct && rows % ROWS_PER_ROUND == 0, "{rows} of {distinct}");
        }
        site.ok("tjnl run --once");
        assert_eq!(target.totals(), rounds(round + 1));
    }

    let run = site.spawn("tjnl run --only apply");
    eventually("the run is up", || site.ok("tjnl queue show Q").stdout.contains("a consumer"));
    target.restore();
    send(site, 7);
    eventually("the run catches up by itself", || target.totals() == rounds(8));
    run.signal(Signal::TERM).exits(0);

    target.restore();
    site.ok("tjnl queue alter Q --retain-size 20KB");
    site.run("tjnl apply Q").exits(1).says("no longer retains").says("--restart");
    assert_eq!(target.totals(), rounds(1));
}

struct File<'a>(&'a Site);

impl Target for File<'_> {
    fn url(&self) -> String {
        "sqlite:copy.db".to_owned()
    }

    fn back_up(&mut self) {
        let copy = Connection::open(self.0.path("copy.db")).unwrap();
        copy.execute("VACUUM INTO ?", [self.0.path("backup.db").to_str()]).unwrap();
    }

    fn restore(&mut self) {
        fs::copy(self.0.path("backup.db"), self.0.path("restored.db")).unwrap();
        for beside in ["copy.db-wal", "copy.db-shm", "copy.db-journal"] {
            let _ = fs::remove_file(self.0.path(beside));
        }
        fs::rename(self.0.path("restored.db"), self.0.path("copy.db")).unwrap();
    }

    fn totals(&self) -> (i64, i64) {
        let copy = Connection::open(self.0.path("copy.db")).unwrap();
        copy.query_row(TOTALS, [], |row| row.try_into()).unwrap()
    }
}

#[test]
fn a_sqlite_file_catches_up() {
    let site = Site::new();
    catches_up_exactly_once(&site, &mut File(&site));
}

#[test]
fn a_restored_copy_goes_no_further_than_the_checkpoint_that_a_job_names() {
    let site = Site::with_config("source = 'feed:'\n[[distribute]]\nqueue = 'Q'");
    let mut target = File(&site);
    let until = |day| site.run(&format!("tjnl apply Q --to sqlite:copy.db --until DAY --id {day}"));
    for day in 1..=4 {
        send(&site, day);
        site.ok(&format!("tjnl checkpoint DAY --id {day}"));
        site.ok("tjnl run --once");
        until(day).exits(0);
        if day == 1 {
            target.back_up();
        }
    }
    target.restore();
    for (day, status, days_held) in [(1, 0, 1), (3, 0, 3), (3, 0, 3), (2, 1, 3), (4, 0, 4)] {
        until(day).exits(status);
        assert_eq!(target.totals(), (days_held * ROWS_PER_ROUND, days_held * ROWS_PER_ROUND));
    }
}

/// The name of a database on the shared server.
struct Database(String);

impl Database {
    fn execute(&self, sql: &str) {
        Cluster::shared().client(&self.0).batch_execute(sql).unwrap();
    }
}

impl Target for Database {
    fn url(&self) -> String {
        Cluster::shared().url(&self.0)
    }

    fn back_up(&mut self) {
        self.execute("CREATE TABLE old_rows AS TABLE entries; CREATE TABLE old_position AS TABLE tjnl_position");
    }

    fn restore(&mut self) {
        self.execute(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
                 WHERE datname = current_database() AND pid <> pg_backend_pid();
             LOCK tjnl_position, entries;
             DELETE FROM entries; INSERT INTO entries TABLE old_rows;
             DELETE FROM tjnl_position; INSERT INTO tjnl_position TABLE old_position",
        );
    }

    fn totals(&self) -> (i64, i64) {
        let row = Cluster::shared().client(&self.0).query_one(TOTALS, &[]).unwrap();
        (row.get(0), row.get(1))
    }
}

#[test]
fn a_postgres_database_catches_up() {
    catches_up_exactly_once(&Site::new(), &mut Database(Cluster::shared().create_database()));
}
