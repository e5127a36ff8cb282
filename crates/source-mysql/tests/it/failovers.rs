//! Another server answers at the address.

use tjnl_model::Remedy;
use tjnl_testkit::mysql::{Kind, Server};

use crate::gaps::{assert_gap, insert, started};
use crate::support::on_both;

#[test]
fn a_failover_goes_on_only_to_a_replica_that_has_all_that_was_read() {
    on_both(|kind| {
        let primary = Server::start(kind, &[]);
        let mut system = started(&primary);
        let (whole, behind) = (primary.replica(), primary.replica());
        behind.promote();
        whole.execute("FLUSH NO_WRITE_TO_BINLOG BINARY LOGS");
        system.sql("XA START 'x'; INSERT INTO t VALUES (9); XA END 'x'; XA PREPARE 'x'");
        insert(&system, 1..3);
        assert_eq!(system.run(), ["c t(1)", "c t(2)"]);
        insert(&system, 3..4);
        whole.catch_up_with(&primary);
        whole.promote();

        let db = system.db.clone();
        system.db = db.on(&behind);
        system.move_to(&db.on(&behind).url());
        insert(&system, 100..140);
        let gap = assert_gap(&mut system, "lacks transactions that capture has read");
        assert!(gap.remedies().contains(&Remedy::Recheck));

        system.db = db.on(&whole);
        system.move_to(&db.on(&whole).url());
        assert_eq!(system.run(), ["c t(3)"]);
        system.sql("XA COMMIT 'x'");
        system.request(&[], None).unwrap();
        assert_eq!(system.run(), ["c t(9)", "t t; r t(1); r t(2); r t(3); r t(9)"]);
        assert!(!system.status().contains("Lack"), "{}", system.status());
    });
}

/// A replica that is made from a dump has no log of what came before.
#[test]
fn a_younger_replica_of_mariadb_serves_despite_an_idle_domain_unless_its_log_has_a_hole() {
    let primary = Server::start(Kind::MariaDb, &[]);
    let mut system = started(&primary);
    system.sql("SET gtid_domain_id = 7; INSERT INTO t VALUES (1)");
    let replica = primary.replica();
    let db = system.db.clone();
    let start_log_here = || {
        replica.catch_up_with(&primary);
        replica.execute("STOP REPLICA; RESET MASTER; START REPLICA");
    };
    start_log_here();
    insert(&system, 2..3);
    assert_eq!(system.run(), ["c t(1)", "c t(2)"]);
    insert(&system, 3..4);
    replica.catch_up_with(&primary);
    system.move_to(&db.on(&replica).url());
    assert!(!system.status().contains("another server"), "{}", system.status());

    start_log_here();
    insert(&system, 4..5);
    replica.catch_up_with(&primary);
    replica.promote();
    assert_gap(&mut system, "lacks transactions that capture has yet to read");
}

#[test]
fn a_write_to_a_replica_before_a_failover_arrives_or_is_a_gap() {
    on_both(|kind| {
        let primary = Server::start(kind, &[]);
        let mut system = started(&primary);
        let replica = primary.replica();
        let there = system.db.on(&replica);
        there.execute("INSERT INTO t VALUES (99)");
        insert(&system, 1..4);
        assert_eq!(system.run().len(), 3);
        replica.catch_up_with(&primary);
        replica.promote();
        there.execute("INSERT INTO t VALUES (4)");
        system.move_to(&there.url());
        match kind {
            Kind::MySql => assert_eq!(system.run(), ["c t(99)", "c t(4)"]),
            Kind::MariaDb => drop(assert_gap(&mut system, "transactions of its own")),
        }
    });
}
