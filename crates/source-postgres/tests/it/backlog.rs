use tjnl_testkit::postgres::Cluster;

use crate::fixture::{System, assert_has, eventually};

/// Commits 600 transactions of 20 kB, which is more than one batch, and enough log after them to make
/// a backlog.
fn load(system: &System<'_>, first: i32) -> Vec<String> {
    let mut client = system.client();
    for id in first..first + 600 {
        client.batch_execute(&format!("INSERT INTO t VALUES ({id}, repeat('x', 20000))")).unwrap();
    }
    system.as_superuser(
        "SELECT pg_switch_wal(), pg_logical_emit_message(true, 'x', 'x'), pg_switch_wal()",
    );
    (first..first + 600).map(|id| format!("c t({id},20000 bytes)")).collect()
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
    assert!((2..=4).contains(&peeks()), "one step for each start, in two halves at most");
    assert_eq!(system.run(), expected);

    system.as_superuser(&format!("ALTER ROLE {} SET temp_file_limit = '1MB'", system.database));
    let expected = load(&system, 1000);
    assert_eq!(system.run(), expected);
    assert_has(cluster.log(), "temporary file size exceeds");
}

/// A system that takes steps of 64 KiB, and the changes of its backlog. Each transaction is open
/// while the next begins, one is open throughout, and the table is altered half-way.
fn with_long_backlog(cluster: &Cluster) -> (System<'_>, Vec<String>) {
    let mut system = System::on(cluster, "CREATE TABLE t (id int PRIMARY KEY, note text)");
    system.sql("CREATE TABLE u (id int PRIMARY KEY)");
    system.set_backlog_step(64 << 10);
    system.install(|_| {}).unwrap();
    let (mut clients, mut long) = ([system.client(), system.client()], system.client());
    long.batch_execute("BEGIN; INSERT INTO u VALUES (1)").unwrap();
    let mut expected = Vec::new();
    for id in 0..600 {
        if id == 300 {
            clients[1]
                .batch_execute(
                    "COMMIT; ALTER TABLE t ADD n int; ALTER TABLE t ALTER n SET DEFAULT 7",
                )
                .unwrap();
        }
        let insert = format!("BEGIN; INSERT INTO t VALUES ({id}, repeat('x', 1000))");
        clients[id % 2].batch_execute(&insert).unwrap();
        clients[1 - id % 2].batch_execute("COMMIT").unwrap();
        expected.push(format!("c t({id},1000 bytes{})", if id < 300 { "" } else { ",7" }));
    }
    clients[1].batch_execute("COMMIT").unwrap();
    long.batch_execute("COMMIT").unwrap();
    expected.push("c u(1)".to_owned());
    (system, expected)
}

#[test]
fn a_long_backlog_is_read_in_steps_and_each_step_in_halves() {
    let cluster = Cluster::start_with(&["log_statement = all"]);
    let (mut system, expected) = with_long_backlog(&cluster);
    // Cut off after every few transactions, in either half of a step.
    for stop_after in (1..600).step_by(97) {
        let mut source = system.open().unwrap();
        let enough = system.journal.entries.len().max(stop_after);
        system.journal.read_until(&mut *source, |seen, _| seen.entries.len() >= enough).unwrap();
    }
    assert_eq!(system.run(), expected);
    let peeks = |slot: String| cluster.log().matches(&format!("binary_changes('{slot}")).count();
    assert!(peeks(format!("{}'", system.slot())) >= 3, "steps");
    assert!(peeks(format!("{}_", system.slot())) >= 3, "later halves");
    eventually(|| system.sql("SELECT count(*) FROM pg_replication_slots") == "1");
}

#[test]
fn a_backlog_leaves_the_last_free_slot_alone() {
    let cluster = Cluster::start_with(&["log_statement = all", "max_replication_slots = 2"]);
    let (mut system, expected) = with_long_backlog(&cluster);
    assert_eq!(system.run(), expected);
    assert_has(cluster.log(), &format!("binary_changes('{}'", system.slot()));
    assert!(!cluster.log().contains(&format!("binary_changes('{}_", system.slot())));
}

#[test]
fn a_backlog_is_streamed_where_there_is_only_one_wal_sender() {
    let cluster = Cluster::start_with(&["log_statement = all", "max_wal_senders = 1"]);
    let (mut system, expected) = with_long_backlog(&cluster);
    assert_eq!(system.run(), expected);
    assert!(!cluster.log().contains("binary_changes"));
}

#[test]
fn two_wal_senders_do_for_a_first_snapshot_behind_a_backlog() {
    let cluster = Cluster::start_with(&["max_wal_senders = 2"]);
    let mut system = System::on(&cluster, "CREATE TABLE t (id int PRIMARY KEY)");
    system.install(|options| options.snapshot = true).unwrap();
    system.sql("INSERT INTO t VALUES (1)");
    system.as_superuser(
        "SELECT pg_switch_wal(), pg_logical_emit_message(true, 'x', 'x'), pg_switch_wal()",
    );
    assert_eq!(system.run(), ["t t; r t(1)"]);
}

#[test]
fn checkpoints_and_a_snapshot_keep_their_places_between_steps() {
    let mut system = System::new("CREATE TABLE t (id int PRIMARY KEY, note text)");
    system.sql("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)");
    system.set_backlog_step(16 << 10);
    system.install(|_| {}).unwrap();
    system.request(&["u"], None).unwrap();
    let (mut client, mut expected) = (system.client(), Vec::new());
    for id in 0..100 {
        let checkpoint = format!("SELECT tjnl.checkpoint('C{id}')");
        let insert = format!("INSERT INTO t VALUES ({id}, repeat('x', 1000)); {checkpoint}");
        client.batch_execute(&insert).unwrap();
        expected.extend([format!("c t({id},1000 bytes)"), format!("checkpoint C{id}")]);
    }
    expected.push("t u; r u(1)".to_owned());
    assert_eq!(system.run(), expected);
}

#[test]
fn a_step_of_nothing_streams_the_backlog() {
    let cluster = Cluster::start_with(&["log_statement = all"]);
    let (mut system, expected) = with_long_backlog(&cluster);
    system.set_backlog_step(0);
    assert_eq!(system.run(), expected);
    assert!(!cluster.log().contains("binary_changes"));
}
