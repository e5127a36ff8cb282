//! Transactions that do not fit in the server's memory, which is made tiny here.

use tjnl_pg_connect::postgres::Client;
use tjnl_testkit::postgres::Cluster;

use crate::fixture::{System, eventually};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text)";

fn cluster() -> Cluster {
    Cluster::start_with(&["log_statement = all", "logical_decoding_work_mem = 64kB"])
}

fn started(cluster: &Cluster, step_bytes: u64) -> System<'_> {
    let mut system = System::on(cluster, TABLE);
    system.set_backlog_step(step_bytes);
    system.install(|_| {}).unwrap();
    system.run();
    system
}

fn insert(ids: std::ops::Range<u32>, note_bytes: u32) -> String {
    let (first, last) = (ids.start, ids.end - 1);
    format!(
        "INSERT INTO t SELECT id, repeat('x', {note_bytes}) FROM generate_series({first}, {last}) id;"
    )
}

fn inserted(ids: impl Iterator<Item = u32>, note: &str) -> String {
    ids.map(|id| format!("c t({id},{note})")).collect::<Vec<_>>().join("; ")
}

/// Makes what has been written a backlog.
fn lengthen(system: &System<'_>, segments: usize) {
    for _ in 0..segments {
        system.as_superuser("SELECT pg_logical_emit_message(false, 'x', 'x'), pg_switch_wal()");
    }
}

fn statistic(system: &System<'_>, column: &str) -> u64 {
    let slot = system.slot();
    let query =
        format!("SELECT {column} FROM pg_stat_replication_slots WHERE slot_name = '{slot}'");
    system.sql(&query).parse().unwrap()
}

/// An application's connection, and the rows that it has written after each savepoint that stands.
struct Session {
    client: Client,
    levels: Vec<Vec<u32>>,
}

/// Three connections write, set savepoints, roll back and commit at random. Returns what they committed.
fn write_at_random(system: &System<'_>, seed: u64) -> Vec<String> {
    let (mut rng, mut next_id, mut expected) = (fastrand::Rng::with_seed(seed), 0, Vec::new());
    let mut sessions = [(); 3].map(|()| Session { client: system.client(), levels: Vec::new() });
    for turn in 0..303 {
        let (index, choice) =
            if turn < 300 { (rng.usize(..3), rng.u8(..20)) } else { (turn - 300, 0) };
        let Session { client, levels } = &mut sessions[index];
        let mut sql = String::from(if levels.is_empty() { "BEGIN;" } else { "" });
        levels.resize(levels.len().max(1), Vec::new());
        let depth = levels.len() - 1;
        match choice {
            0..3 => {
                let ids = std::mem::take(levels).concat();
                expected.extend((!ids.is_empty()).then(|| inserted(ids.into_iter(), "200 bytes")));
                sql += "COMMIT";
            }
            3 => {
                levels.clear();
                sql += "ROLLBACK";
            }
            4..8 => {
                levels.push(Vec::new());
                sql += &format!("SAVEPOINT s{}", depth + 1);
            }
            8..11 if depth > 0 => {
                let back_to = rng.usize(1..=depth);
                levels.truncate(back_to);
                sql += &format!("ROLLBACK TO s{back_to}; RELEASE s{back_to}");
            }
            11 if depth > 0 => {
                let released = levels.remove(depth);
                levels[depth - 1].extend(released);
                sql += &format!("RELEASE s{depth}");
            }
            _ => {
                let ids = next_id..next_id + [1, 30, 400][rng.usize(..3)];
                next_id = ids.end;
                levels[depth].extend(ids.clone());
                sql += &insert(ids, 200);
            }
        }
        client.batch_execute(&sql).unwrap();
    }
    expected
}

#[test]
fn whatever_is_rolled_back_stays_out_however_the_backlog_is_cut() {
    let cluster = cluster();
    for (seed, step_bytes) in [(1, 1 << 30), (2, 4 << 20), (3, 300 << 10)] {
        let mut system = started(&cluster, step_bytes);
        let expected = write_at_random(&system, seed);
        lengthen(&system, usize::from(seed == 1));
        // One run is cut off, so that the next repeats some of it.
        let mut source = system.open().unwrap();
        system.journal.read_until(&mut *source, |seen, _| seen.entries.len() > 3).unwrap();
        drop(source);
        assert!(system.run() == expected, "with seed {seed}");
        assert!(statistic(&system, "stream_txns") > 0, "with seed {seed}, nothing came in blocks");
    }
}

#[test]
fn a_large_transaction_is_decoded_once_and_never_spilled() {
    let cluster = cluster();
    let mut system = started(&cluster, 1 << 30);
    system.sql(&(insert(0..3000, 200) + "SELECT tjnl.checkpoint('DAYEND')"));
    let end = system.sql("SELECT pg_current_wal_flush_lsn()");
    lengthen(&system, 20);
    assert!(system.run() == [inserted(0..3000, "200 bytes"), "checkpoint DAYEND".to_owned()]);
    assert_eq!(statistic(&system, "stream_txns"), 1);
    assert!(!cluster.log().contains("'proto_version', '1'"));
    assert_eq!(system.of_slot(&format!("restart_lsn >= '{end}'")), "t");
}

#[test]
fn a_message_that_a_large_transaction_rolls_back_is_not_heard() {
    let cluster = cluster();
    let mut system = started(&cluster, 1 << 30);
    let message = "SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'DAYEND')";
    let undone = format!("SAVEPOINT s; {message}; {}", insert(1..3000, 200));
    system.sql(&format!("BEGIN; {} {undone} ROLLBACK TO s; COMMIT", insert(0..1, 1)));
    lengthen(&system, 1);
    assert_eq!(system.run(), ["c t(0,x)"]);
    assert!(!system.status().contains("was ignored"));
    assert!(cluster.log().contains("'proto_version', '1'"));
}

/// The server sends such a subtransaction's rows, and no word of its rollback.
#[test]
fn a_subtransaction_that_the_server_has_read_back_from_its_disk_is_rolled_back_too() {
    let cluster = cluster();
    let mut system = started(&cluster, 1 << 30);
    let mut client = system.client();
    let begin = format!("BEGIN; {} SAVEPOINT s; {}", insert(0..1, 1), insert(1..9000, 1));
    client.batch_execute(&begin).unwrap();
    system.sql(&insert(20_000..20_001, 1));
    assert_eq!(system.run(), ["c t(20000,x)"]);
    client.batch_execute(&(insert(9000..9040, 1500) + "ROLLBACK TO s; COMMIT")).unwrap();
    lengthen(&system, 1);
    assert_eq!(system.run(), ["c t(0,x)"]);
    assert!(statistic(&system, "stream_txns") > 0);
}

/// The server would send the last row without its new column.
#[test]
fn a_rollback_to_a_savepoint_hides_no_migration_of_another_session() {
    let cluster = cluster();
    let mut system = System::on(
        &cluster,
        &format!(
            "{TABLE}; CREATE TABLE a (LIKE t INCLUDING ALL); CREATE TABLE b (id int PRIMARY KEY)"
        ),
    );
    system.install(|_| {}).unwrap();
    let mut client = system.client();
    let begin = format!("BEGIN; INSERT INTO a VALUES (0, 'x'); SAVEPOINT s; {}", insert(0..1, 1));
    client.batch_execute(&begin).unwrap();
    system.sql("ALTER TABLE b ADD extra text");
    let rest = "ROLLBACK TO s; INSERT INTO b VALUES (1, 'extra'); COMMIT";
    client.batch_execute(&(insert(1..2000, 1) + rest)).unwrap();
    // With this much WAL the step is not halved.
    lengthen(&system, 20);
    assert_eq!(system.run(), ["c a(0,x); c b(1,extra)"]);
    assert!(statistic(&system, "stream_txns") > 0);
}

/// A later start expects the server to send the last transaction again, and the stream would not.
#[test]
fn a_large_transaction_with_nothing_for_us_leaves_no_trace() {
    let cluster = cluster();
    let mut system = started(&cluster, 1 << 30);
    system.sql(&insert(0..1, 1));
    lengthen(&system, 1);
    system.sql("CREATE MATERIALIZED VIEW other AS SELECT generate_series(1, 3000)");
    let mut source = system.open().unwrap();
    // Nothing is acknowledged, so the next start reads it all again.
    let is_streaming =
        "SELECT count(*) FROM pg_stat_replication WHERE state IN ('catchup', 'streaming')";
    eventually(|| {
        system.journal.read(&mut *source).unwrap();
        !system.journal.entries.is_empty() && system.as_superuser(is_streaming) == "1"
    });
    assert_eq!(statistic(&system, "stream_txns"), 1);
    drop(source);
    system.set_backlog_step(0);
    assert_eq!(system.run(), ["c t(0,x)"]);
}
