//! Excluded columns stay out, whatever becomes of their names.

use tjnl_model::admin::{Admin, Install, SnapshotRequest};
use tjnl_model::scope::Definition;

use crate::rig::Rig;

tjnl_testkit::mssql_cases![
    an_exclusion_follows_renames_of_column_and_table,
    a_misspelt_pattern_is_refused_and_holds_capture,
    an_excluded_column_may_be_dropped,
    a_column_that_one_definition_would_gain_holds_capture,
    a_table_that_is_made_anew_with_another_column_holds_capture,
    an_excluded_column_that_takes_a_captured_name_is_wiped,
];

pub(crate) const USERS: &str = "CREATE TABLE users (id int PRIMARY KEY, pin int, n int)";
pub(crate) const RENAME: &str = "EXEC sp_rename 'users.pin', 'code', 'COLUMN'";

pub(crate) fn excluding(patterns: &[&str]) -> Definition {
    Definition::everything().exclude_columns(patterns.iter().copied())
}

fn started(definitions: impl IntoIterator<Item = Definition>) -> Rig {
    let mut rig = Rig::new(USERS);
    rig.sql("INSERT INTO users VALUES (1, 1234, 0)");
    rig.configure(definitions);
    rig.install(|_| {});
    rig
}

fn an_exclusion_follows_renames_of_column_and_table() {
    let mut rig = started([excluding(&["users.pin"])]);
    rig.sql(RENAME);
    rig.admin.snapshot(&SnapshotRequest::default()).unwrap();
    assert_eq!(rig.capture(), ["clear =1,0"]);
    rig.sql("EXEC sp_rename 'users', 'people', 'OBJECT'");
    assert_eq!(rig.capture(), ["clear clear =1,0"]);
    // With no position, the restart makes our schema anew.
    rig.journal.position = None;
    rig.install(|options| (options.restart, options.snapshot) = (true, true));
    assert_eq!(rig.capture(), ["clear =1,0"]);
    rig.configure([excluding(&[])]);
    assert_eq!(rig.capture(), ["clear =1,1234,0"]);
}

fn a_misspelt_pattern_is_refused_and_holds_capture() {
    let mut rig = Rig::new(USERS);
    rig.configure([excluding(&["users.pni"])]);
    assert!(rig.admin.install(&Install::default()).unwrap_err().to_string().contains("users.pni"));
    assert!(rig.admin.install_script().is_err());
    rig.configure([excluding(&["users.pin"])]);
    rig.install(|_| {});
    rig.configure([excluding(&["users.pni"])]);
    rig.assert_held("users.pni");
    assert!(rig.admin.snapshot(&SnapshotRequest::default()).is_err());
    rig.sql("INSERT INTO users VALUES (1, 1234, 0)");
    rig.configure([excluding(&["users.pin"])]);
    assert_eq!(rig.capture(), ["+1,0"]);
}

fn an_excluded_column_may_be_dropped() {
    let mut rig = started([excluding(&["users.pin"])]);
    rig.sql("ALTER TABLE users DROP COLUMN pin");
    // Not every server keeps a table's triggers when a column is dropped.
    rig.install(|options| options.restart = true);
    assert!(rig.capture().is_empty());
    rig.sql("INSERT INTO users VALUES (2, 0)");
    assert_eq!(rig.capture(), ["+2,0"]);
}

fn a_column_that_one_definition_would_gain_holds_capture() {
    let mut rig = started([excluding(&["users.pin"]), excluding(&[])]);
    rig.sql(RENAME);
    rig.assert_held("\"code\"");
    rig.sql("INSERT INTO users VALUES (2, 5678, 0)");
    rig.assert_held("\"code\"");
    rig.configure([excluding(&["users.pin", "users.code"]), excluding(&[])]);
    assert_eq!(rig.capture(), ["+2,5678,0", "clear =1,1234,0 =2,5678,0"]);
}

fn a_table_that_is_made_anew_with_another_column_holds_capture() {
    let mut rig = started([excluding(&["users.pin"])]);
    rig.sql("DROP TABLE users");
    assert_eq!(rig.capture(), ["clear"]);
    rig.sql("CREATE TABLE users (id int, code int, n int); INSERT INTO users VALUES (1, 1234, 0)");
    rig.assert_held("\"code\"");
    rig.configure([excluding(&["users.pin", "users.code"])]);
    assert_eq!(rig.capture(), ["clear =1,0"]);
}

fn an_excluded_column_that_takes_a_captured_name_is_wiped() {
    let mut rig = started([excluding(&["users.pin"])]);
    rig.sql("EXEC sp_rename 'users.n', 'm', 'COLUMN'");
    rig.sql("EXEC sp_rename 'users.pin', 'n', 'COLUMN'");
    rig.sql("INSERT INTO users VALUES (2, 5678, 0)");
    rig.assert_gap("an excluded column");
    rig.install(|options| (options.restart, options.snapshot) = (true, true));
    assert_eq!(rig.capture(), ["+2,Null", "clear =1,0 =2,0"]);
}
