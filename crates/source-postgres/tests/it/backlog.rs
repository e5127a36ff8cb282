use tjnl_testkit::postgres::Cluster;

use crate::fixture::{System, assert_has, eventually};

/// Commits 300 transactions of 20 kB, with enough log after them to make a backlog.
fn load(system: &System<'_>, first: i32) -> Vec<String> {
    let mut client = system.client();
    for id in first..first + 300 {
        client.batch_execute(&format!("INSERT INTO t VALUES ({id}, repeat('x', 20000))")).unwrap();
    }
    system.as_superuser(
        "SELECT pg_switch_wal(), pg_logical_emit_message(true, 'x', 'x'), pg_switch_wal()",
    );
    (first..first + 300).map(|id| format!("c t({id},20000 bytes)")).collect()
}

#[test]
fn a_backlog_hands_over_to_the_stream_with_nothing_lost_or_repeated() {
    let cluster = Cluster::start_with(&["log_statement = all"]);
    let mut system = System::on(&cluster, "CREATE TABLE t (id int PRIMARY KEY, note text)");
    system.install(|_| {}).unwrap();
    let peeks = || cluster.log().matches("statement: COPY").count();
    let mut straddling = system.client();
    straddling.batch_execute("BEGIN; INSERT INTO t VALUES (-1, 'a')").unwrap();
    let mut expected = load(&system, 0);

    // Cut off in the middle, so that the second peek repeats what the journal has.
    let mut source = system.open().unwrap();
    system.journal.read_until(&mut *source, |seen, _| !seen.entries.is_empty()).unwrap();
    assert!(system.journal.entries.len() < expected.len());
    drop(source);
    let mut source = system.open().unwrap();
    let passed =
        format!("confirmed_flush_lsn >= '{}'", system.sql("SELECT pg_current_wal_flush_lsn()"));
    straddling.batch_execute("COMMIT").unwrap();
    expected.push("c t(-1,a)".to_owned());
    system
        .journal
        .read_until(&mut *source, |seen, _| seen.entries.len() >= expected.len())
        .unwrap();
    eventually(|| system.of_slot(&passed) == "t");
    drop(source);
    assert_eq!(peeks(), 2, "one peek for each start, however long the backlog");
    assert_eq!(system.run(), expected);

    system.as_superuser(&format!("ALTER ROLE {} SET temp_file_limit = '1MB'", system.database));
    let expected = load(&system, 1000);
    assert_eq!(system.run(), expected);
    assert_has(cluster.log(), "temporary file size exceeds");
}
