//! How much capture slows a SQLite writer down: `cargo bench -p tjnl-benches --bench sqlite`.
//!
//! Each transaction has 7 inserts, 2 updates and 1 delete on a table of six columns, by prepared
//! statements. The cases take turns, and each figure is the median of its rounds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tjnl_model::admin::{Admin, Install, Owner};
use tjnl_model::scope::Scope;
use tjnl_model::source::Source;
use tjnl_model::stage::Wait;
use tjnl_source_sqlite::SqliteAdmin;
use tjnl_testkit::Counter;

const ROUNDS: usize = 5;
/// The journal mode, `synchronous`, and how many transactions a round has.
const SETTINGS: [(&str, &str, i64); 3] =
    [("WAL", "NORMAL", 10_000), ("WAL", "FULL", 1000), ("DELETE", "FULL", 300)];

#[derive(Clone, Copy, PartialEq)]
enum Capture {
    None,
    Stopped,
    Running,
}

fn main() {
    println!("journal  synchronous  no capture   tjnl stopped  tjnl running  longest transaction");
    for (mode, synchronous, transactions) in SETTINGS {
        let pragmas = format!("PRAGMA journal_mode = {mode}; PRAGMA synchronous = {synchronous};");
        let cases = [Capture::None, Capture::Stopped, Capture::Running];
        let rounds = [(); ROUNDS].map(|()| cases.map(|case| round(&pragmas, transactions, case)));
        let [plain, stopped, running] = [0, 1, 2].map(|case| {
            let mut times = rounds.map(|round| round[case].0);
            times.sort();
            times[ROUNDS / 2].as_secs_f64()
        });
        let longest = |case: usize| rounds.iter().map(|round| round[case].1).max().unwrap();
        println!(
            "{mode:8} {synchronous:12} {:7.0} µs   {:10.2} x  {:10.2} x  {:.0?} (no capture: {:.0?})",
            plain * 1e6 / transactions as f64,
            stopped / plain,
            running / plain,
            longest(2),
            longest(0),
        );
    }
}

/// The writer's time for all its transactions, and for the slowest.
fn round(pragmas: &str, transactions: i64, capture: Capture) -> (Duration, Duration) {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = dir.path().join("shop.db");
    let db = Connection::open(&path).unwrap();
    db.execute_batch(&format!(
        "{pragmas} CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, total REAL,
           status TEXT, placed TEXT, note TEXT)"
    ))
    .unwrap();
    if capture == Capture::None {
        return write(&db, transactions);
    }
    let mut admin = SqliteAdmin::new(&path, Owner::new("BENCH", 1, Scope::everything()));
    let position = admin.install(&Install::default()).unwrap().position;
    if capture == Capture::Stopped {
        let times = write(&db, transactions);
        assert_eq!(admin.lag(&position).unwrap().pending_changes, Some(transactions as u64 * 10));
        return times;
    }
    let (source, done) = (admin.open(&position).unwrap(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| drain(source, &done));
        let times = write(&db, transactions);
        done.store(true, Ordering::SeqCst);
        assert_eq!(reader.join().unwrap(), transactions as u64 * 10);
        times
    })
}

fn write(db: &Connection, transactions: i64) -> (Duration, Duration) {
    let prepare = |sql| db.prepare(sql).unwrap();
    let (mut begin, mut commit) = (prepare("BEGIN IMMEDIATE"), prepare("COMMIT"));
    let mut insert =
        prepare("INSERT INTO orders VALUES (?, ?, ?, 'new', '2026-01-31 12:00:00', ?)");
    let mut update = prepare("UPDATE orders SET status = 'paid', total = total + 1 WHERE id = ?");
    let mut delete = prepare("DELETE FROM orders WHERE id = ?");
    let (started, mut longest) = (Instant::now(), Duration::ZERO);
    for number in 0..transactions {
        let (first, began) = (number * 7, Instant::now());
        begin.execute([]).unwrap();
        for id in first..first + 7 {
            insert.execute((id, id % 9973, id as f64 / 8.0, "leave it with a neighbour")).unwrap();
        }
        // Rows of earlier transactions, close to the end of the table as in a real shop.
        let earlier = (first - 70).max(0);
        update.execute([earlier + 1]).unwrap();
        update.execute([earlier + 2]).unwrap();
        delete.execute([first]).unwrap();
        commit.execute([]).unwrap();
        longest = longest.max(began.elapsed());
    }
    (started.elapsed(), longest)
}

/// Reads and acknowledges as capture does, and counts the changes.
fn drain(mut source: Box<dyn Source>, done: &AtomicBool) -> u64 {
    let mut sink = Counter::default();
    loop {
        let was_done = done.load(Ordering::SeqCst);
        let batch = source.read(&mut sink).unwrap();
        if let Some(position) = &batch.position {
            source.acknowledge(position).unwrap();
        }
        if batch.idle && was_done {
            return sink.changes;
        }
        if batch.idle
            && let Wait::PollAfter(pause) = source.wait(Duration::from_secs(1)).unwrap()
        {
            std::thread::sleep(pause);
        }
    }
}
