//! What alters rows and leaves nothing in the log, under each `on_table_change`.

use tjnl_model::admin::{Admin, Install, SnapshotRequest};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Checkpoint, FaultKind, OnTableChange};
use tjnl_testkit::Recorded;

use crate::gaps::{WRITE, each_way};
use crate::support::{Rig, assert_fault};

const ADD: &str = "ALTER TABLE t ADD w DEFAULT 7;";
const CHECKPOINT: &str = "INSERT INTO _tjnl_trm001_checkpoint (name) VALUES ('END');";

fn under(policy: OnTableChange) -> Rig {
    let mut rig = Rig::new("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1)");
    rig.scope(Scope::new([Definition::everything().on_table_change(policy)]));
    rig
}

#[track_caller]
fn assert_only_reported(rig: &mut Rig, expected: &str) {
    assert_eq!(rig.entries(), [""; 0]);
    let change = rig.journal.table_changes.last().unwrap();
    assert_eq!((change.to_string().as_str(), change.resent), (expected, false));
}

#[test]
fn the_table_is_sent_anew_and_the_commit_says_why() {
    let cases = [
        (format!("{ADD} {WRITE}"), "t: it has gained \"w\""),
        (format!("ALTER TABLE t RENAME v TO w; {WRITE}"), "t: it has gained \"w\" and lost \"v\""),
        ("CREATE TABLE n AS SELECT 1".to_owned(), "n: it is new or renamed, and has rows"),
        (
            format!("{WRITE} ALTER TABLE t RENAME TO n; DELETE FROM n"),
            "t: it was dropped or renamed",
        ),
        ("DROP TABLE t".to_owned(), "t: it was dropped or renamed"),
    ];
    for (sql, expected) in cases {
        each_way(|rig| {
            rig.app.run(&format!("{sql};"));
            let entries = rig.try_drain().unwrap();
            let Some(Recorded::Transaction(_, commit)) = entries.last() else { panic!("{sql}") };
            let change = commit.table_changes.last().unwrap();
            assert_eq!((change.to_string().as_str(), change.resent), (expected, true));
            entries.iter().for_each(|entry| rig.replica.apply(entry).unwrap());
            rig.stop();
            assert_eq!(rig.drain(), [""; 0]);
        });
    }
}

#[test]
fn a_checkpoint_is_complete_or_names_the_stale_table() {
    let mut rig = under(OnTableChange::Resend);
    rig.app.run(ADD);
    rig.admin.checkpoint(&Checkpoint::new("NOON", None).unwrap()).unwrap();
    assert_eq!(rig.drain(), ["t t; r t(1,7)", "checkpoint NOON"]);

    rig.stop();
    rig.app.run(CHECKPOINT);
    rig.admin.migrate("ALTER TABLE t DROP w").unwrap();
    assert_eq!(rig.drain(), ["checkpoint END", "t t; r t(1)"]);
    assert_eq!(rig.journal.stale, []);

    rig.stop();
    rig.app.run("SELECT count(*) FROM sqlite_schema;");
    rig.app.run(&format!("{ADD} {} {WRITE}", CHECKPOINT.replace("END", "LATE")));
    assert_eq!(rig.drain(), ["checkpoint LATE", "c t(2)", "t t; r t(1,7); r t(2,7)"]);
    let [(checkpoint, change)] = &rig.journal.stale[..] else { panic!("{:?}", rig.journal.stale) };
    assert_eq!((checkpoint.name(), &*change.table), ("LATE", "t"));
}

#[test]
fn notify_only_reports() {
    let mut rig = under(OnTableChange::Notify);
    rig.app.run(ADD);
    assert_only_reported(&mut rig, "t: it has gained \"w\"");
    rig.app.run("DROP TABLE t; CREATE TABLE n AS SELECT 1;");
    assert_eq!(rig.entries(), ["t n; r n(1); (t: it was dropped or renamed)"]);
}

#[test]
fn stop_holds_until_a_snapshot_or_an_acceptance() {
    let mut rig = under(OnTableChange::Stop);
    rig.app.run(&format!("{ADD} {WRITE}"));
    rig.assert_held("it has gained \"w\"");
    let mut request = SnapshotRequest::default();
    (request.tables, request.only_queue) = (vec!["t".to_owned()], None);
    rig.admin.snapshot(&request).unwrap();
    assert_eq!(rig.drain(), ["c t(2)", "t t; r t(1,7); r t(2,7)"]);

    rig.app.run("ALTER TABLE t RENAME w TO x;");
    assert!(rig.admin.accept_table_changes().unwrap());
    assert_only_reported(&mut rig, "t: it has gained \"x\" and lost \"w\"");

    rig.app.run("DROP TABLE t;");
    rig.assert_held("it was dropped");
    rig.admin.snapshot(&request).unwrap();
    assert_eq!(rig.drain(), ["t t"]);
}

#[test]
fn a_capture_stops_at_triggers_of_a_newer_configuration() {
    let mut rig = Rig::bare("CREATE TABLE t (v)");
    rig.scope(Scope::new([Definition::new(["t"])]));
    rig.install(&Install::default());
    rig.drain();
    let mut newer = crate::support::admin(&rig.path, "TRM001", 1);
    newer.migrate("CREATE TABLE u AS SELECT 1").unwrap();
    rig.app.run(
        "BEGIN; INSERT INTO t VALUES (2); INSERT INTO u VALUES (2); COMMIT; CREATE TABLE x (v);",
    );
    assert_fault(&rig.try_drain().unwrap_err(), FaultKind::Failed, "newer configuration");
    rig.scope(Scope::everything());
    assert_eq!(rig.drain(), ["t u; r u(1)", "merged: c t(2); c u(2)"]);
}

#[test]
fn a_checkpoint_is_pending_while_a_table_can_be_sent_anew() {
    let is_pending = |rig: &mut Rig| rig.admin.checkpoint_is_pending(&rig.position()).unwrap();
    let mut rig = under(OnTableChange::Resend);
    assert!(!is_pending(&mut rig));
    rig.tool("INSERT INTO t VALUES (2)").unwrap();
    assert!(is_pending(&mut rig));
    rig.admin.checkpoint(&Checkpoint::new("DAYEND", None).unwrap()).unwrap();
    assert!(is_pending(&mut rig));
    assert_eq!(rig.drain(), ["t t; r t(1); r t(2)", "checkpoint DAYEND"]);
    assert!(!is_pending(&mut rig) && rig.journal.stale.is_empty());

    for policy in [OnTableChange::Notify, OnTableChange::Stop] {
        let mut rig = under(policy);
        rig.admin.migrate(ADD).unwrap();
        assert!(!is_pending(&mut rig));
    }
}
