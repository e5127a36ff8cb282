//! Changes to a table that fire no trigger, under each `on_table_change`.

use tjnl_model::admin::{Admin, SnapshotRequest};
use tjnl_model::scope::Definition;
use tjnl_model::{Checkpoint, OnTableChange, Remedy};

use crate::rig::{ITEMS, Rig};

tjnl_testkit::mssql_cases![
    old_rows_get_an_added_default,
    old_rows_get_a_columns_new_name,
    a_dropped_table_is_cleared,
    a_table_that_takes_anothers_place_is_sent_under_that_name,
    notify_only_reports_but_sends_a_table_that_joins,
    stop_holds_capture_but_not_the_application_until_accept,
    stop_holds_capture_until_a_snapshot,
    a_checkpoint_in_sql_names_what_is_sent_anew_after_it,
    a_checkpoint_by_command_follows_what_is_sent_anew,
    a_table_that_cannot_be_captured_is_stale,
];

const ADD_DEFAULT: &str = "ALTER TABLE items ADD n int NOT NULL DEFAULT 7";

/// `items` holds a row, which is in the journal.
fn under(policy: OnTableChange) -> Rig {
    let mut rig = Rig::new(ITEMS);
    rig.configure([Definition::everything().on_table_change(policy)]);
    rig.install(|_| {});
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    assert_eq!(rig.capture(), ["+1,a"]);
    rig
}

/// Each report's table, and whether it was sent anew.
fn reports(rig: &Rig) -> Vec<(&str, bool)> {
    rig.journal.table_changes.iter().map(|change| (change.table.as_str(), change.resent)).collect()
}

fn stale(rig: &Rig) -> Vec<(&str, &str)> {
    rig.journal.stale.iter().map(|(at, change)| (at.name(), change.table.as_str())).collect()
}

fn old_rows_get_an_added_default() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql(ADD_DEFAULT);
    assert_eq!(rig.capture(), ["clear =1,a,7"]);
    assert!(rig.capture().is_empty());
    assert_eq!(reports(&rig), [("items", true)]);
}

fn old_rows_get_a_columns_new_name() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql("EXEC sp_rename 'items.note', 'memo', 'COLUMN'");
    assert!(rig.status().contains("writes to dbo.items fail"));
    assert_eq!(rig.capture(), ["clear =1,a"]);
    assert_eq!(rig.journal.changes().last().unwrap().0.columns()[1].name, "memo");
    assert!(rig.journal.table_changes[0].what.contains(r#""note" was renamed to "memo""#));
}

fn a_dropped_table_is_cleared() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql("DROP TABLE items");
    assert_eq!(rig.capture(), ["clear"]);
    assert_eq!(reports(&rig), [("items", true)]);
}

fn a_table_that_takes_anothers_place_is_sent_under_that_name() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql("CREATE TABLE stage (n int); INSERT INTO stage VALUES (2)");
    rig.capture();
    rig.sql("DROP TABLE items; EXEC sp_rename 'stage', 'items', 'OBJECT'");
    assert_eq!(rig.capture(), ["clear clear =2"]);
    let names: Vec<_> = rig.journal.changes().map(|(table, _)| table.name()).collect();
    assert!(names.ends_with(&["stage", "items", "items"]), "{names:?}");
    rig.sql("DROP TABLE items");
    rig.sql("CREATE TABLE items (n int); INSERT INTO items VALUES (3)");
    assert_eq!(rig.capture(), ["clear =3"]);
    assert!(rig.journal.table_changes.last().unwrap().changes_missed);
}

fn notify_only_reports_but_sends_a_table_that_joins() {
    let mut rig = under(OnTableChange::Notify);
    rig.sql(ADD_DEFAULT);
    rig.sql("CREATE TABLE more (n int); INSERT INTO more VALUES (2)");
    assert_eq!(rig.capture(), ["clear =2"]);
    assert_eq!(reports(&rig), [("items", false), ("more", true)]);
}

fn stop_holds_capture_but_not_the_application_until_accept() {
    let mut rig = under(OnTableChange::Stop);
    rig.sql("EXEC sp_rename 'items.note', 'memo', 'COLUMN'");
    rig.assert_held(&Remedy::AcceptTableChanges.to_string());
    rig.sql("INSERT INTO items VALUES (2, 'b'); EXEC tjnl_T.issue_checkpoint 'C'");
    rig.assert_held("dbo.items");
    assert!(rig.admin.accept_table_changes().unwrap());
    assert_eq!(rig.capture(), ["+2,b", "C"]);
    assert_eq!((reports(&rig), stale(&rig)), (vec![("items", false)], vec![]));
    rig.sql("DROP TABLE items");
    rig.assert_held("dropped");
}

fn stop_holds_capture_until_a_snapshot() {
    let mut rig = under(OnTableChange::Stop);
    let mut request = SnapshotRequest::default();
    (request.tables, request.only_queue) = (vec!["items".into()], Some("ONE".into()));
    rig.sql(ADD_DEFAULT);
    rig.admin.snapshot(&request).unwrap();
    rig.assert_held(&Remedy::SnapshotOfTable.to_string());
    request.only_queue = None;
    rig.admin.snapshot(&request).unwrap();
    assert_eq!(rig.capture(), ["clear =1,a,7", "clear =1,a,7"]);
    assert!(rig.journal.table_changes[0].is_resent_under(OnTableChange::Stop));
    rig.sql("DROP TABLE items");
    rig.admin.snapshot(&request).unwrap();
    assert_eq!(rig.capture(), ["clear"]);
}

fn a_checkpoint_in_sql_names_what_is_sent_anew_after_it() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql(ADD_DEFAULT);
    rig.sql("EXEC tjnl_T.issue_checkpoint 'EARLY'");
    // The process that follows the change need not be the one that delivers the checkpoint.
    drop(rig.admin.open(&rig.position()).unwrap());
    rig.sql("EXEC tjnl_T.issue_checkpoint 'LATE'");
    assert_eq!(rig.capture(), ["EARLY", "clear =1,a,7", "LATE"]);
    assert_eq!(stale(&rig), [("EARLY", "items")]);
}

fn a_checkpoint_by_command_follows_what_is_sent_anew() {
    let mut rig = under(OnTableChange::Resend);
    rig.sql(ADD_DEFAULT);
    rig.admin.checkpoint(&Checkpoint::new("C", None).unwrap()).unwrap();
    rig.sql("DROP TABLE items");
    assert_eq!(rig.capture(), ["clear =1,a,7", "C", "clear"]);
    assert_eq!(stale(&rig), []);
}

fn a_table_that_cannot_be_captured_is_stale() {
    let mut rig = under(OnTableChange::Notify);
    rig.sql("CREATE TABLE docs (body ntext); EXEC tjnl_T.issue_checkpoint 'C'");
    let mut source = rig.admin.open(&rig.position()).unwrap();
    let mut named = Vec::new();
    let caught_up = rig.journal.read_until(&mut *source, |_, batch| {
        named.extend(batch.stale_tables.iter().map(|change| change.table.clone()));
        batch.caught_up
    });
    caught_up.unwrap();
    assert_eq!((named, stale(&rig)), (vec!["docs".to_owned()], vec![("C", "docs")]));
    rig.assert_unhealthy("dbo.docs cannot be captured");
}
