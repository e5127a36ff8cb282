//! Installing and removing capture, and tables that change under it.

use tjnl_model::admin::{Admin, Install, Owner, Severity, SnapshotRequest};
use tjnl_model::scope::{Definition, Scope};
use tjnl_source_mssql::MssqlAdmin;
use tjnl_testkit::mssql::Login;

use crate::needs;
use crate::rig::{ITEMS, Rig, admin, let_the_catalogs_clock_tick};

tjnl_testkit::mssql_cases![
    detach_leaves_nothing,
    the_printed_script_installs_capture,
    the_printed_script_lets_a_plain_login_capture => needs::VIEW_DEFINITION,
    two_systems_share_a_database_unless_they_share_a_name,
    old_large_types_are_refused_unless_excluded,
    awkward_names_stay_names,
    an_added_column_and_a_new_table_are_picked_up,
    values_put_in_a_new_column_at_once_are_not_lost,
    a_renamed_table_is_sent_under_its_new_name,
    a_retyped_column_is_a_gap_only_if_changes_wait,
    a_disabled_or_dropped_trigger_is_a_gap,
    a_trigger_that_was_disabled_for_a_time_is_a_gap => needs::TRIGGER_DATES,
    a_snapshot_mends_a_truncation,
];

const OURS: &str = "SELECT COUNT(*) FROM sys.triggers \
    SELECT COUNT(*) FROM sys.schemas WHERE name LIKE 'tjnl%'";

fn detach_leaves_nothing() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    assert_eq!(rig.sql(OURS), [1, 1]);
    assert_eq!(rig.admin.detach().unwrap().len(), 2);
    assert_eq!(rig.sql(OURS), [0, 0]);
    rig.sql("INSERT INTO items VALUES (2, 'b')");
    assert!(rig.admin.detach().unwrap().is_empty());
    rig.assert_gap("no longer has");
}

fn the_printed_script_installs_capture() {
    let mut rig = Rig::new(ITEMS);
    let script = rig.admin.install_script().unwrap();
    assert_eq!(rig.sql(OURS), [0, 0]);
    rig.other(&script);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    let first = rig.install(|_| {});
    assert_eq!(rig.admin.install(&Install::default()).unwrap().position, first);
    assert_eq!(rig.capture(), ["+1,a"]);
}

fn the_printed_script_lets_a_plain_login_capture() {
    let mut rig = Rig::new(ITEMS);
    let login = Login::create(&rig.database);
    rig.sql("INSERT INTO items VALUES (1, 'a'); GRANT VIEW DEFINITION TO app");
    rig.admin = admin(login.url(), "T", 1);
    let script = rig.admin.install_script().unwrap();
    rig.other(&script);
    rig.install(|options| options.snapshot = true);
    rig.sql("INSERT INTO items VALUES (2, 'b')");
    assert_eq!(rig.capture(), ["clear =1,a", "+2,b"]);
}

fn two_systems_share_a_database_unless_they_share_a_name() {
    let mut rig = Rig::started(ITEMS);
    let mut namesake = admin(rig.database.url(), "T", 2);
    let mut restart = Install::default();
    restart.restart = true;
    assert!(namesake.check().unwrap().iter().any(|f| f.severity == Severity::Lack));
    assert!(namesake.install(&restart).unwrap_err().to_string().contains("another system"));
    assert!(namesake.detach().is_err());

    let mut second = admin(rig.database.url(), "U", 2);
    let installed = second.install(&Install::default()).unwrap();
    assert_eq!(installed.tables, ["dbo.items"]);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    assert_eq!(rig.capture(), ["+1,a"]);
    rig.admin.detach().unwrap();
    (rig.admin, rig.journal.position) = (second, Some(installed.position));
    assert_eq!(rig.capture(), ["+1,a"]);
}

fn old_large_types_are_refused_unless_excluded() {
    let mut rig = Rig::new("CREATE TABLE docs (id int PRIMARY KEY, body ntext)");
    let url = rig.database.url().to_owned();
    let with = |definition| MssqlAdmin::new(&url, Owner::new("T", 1, Scope::new([definition])));
    rig.admin = with(Definition::new(["docs"])).unwrap();
    let findings = rig.admin.check().unwrap();
    let lack = findings.iter().find(|finding| finding.severity == Severity::Lack).unwrap();
    assert!(lack.remedy.as_ref().unwrap().contains("ALTER COLUMN [body] nvarchar(max) NULL"));
    assert!(rig.admin.install(&Install::default()).is_err());
    assert_eq!(rig.sql(OURS), [0, 0]);

    rig.admin = with(Definition::new(["docs"]).exclude_columns(["body"])).unwrap();
    rig.install(|_| {});
    rig.sql("INSERT INTO docs VALUES (1, 'secret')");
    assert_eq!(rig.capture(), ["+1"]);
}

fn awkward_names_stay_names() {
    let mut rig =
        Rig::started("CREATE TABLE [it's; -- 表] ([select] int PRIMARY KEY, [a'b c] int)");
    rig.sql("INSERT INTO [it's; -- 表] VALUES (1, 2)");
    assert_eq!(rig.capture(), ["+1,2"]);
    let table = &rig.journal.tables[0];
    assert_eq!((table.name(), table.columns()[1].name.as_str()), ("it's; -- 表", "a'b c"));
}

fn an_added_column_and_a_new_table_are_picked_up() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    rig.sql("ALTER TABLE items ADD n int; CREATE TABLE more (n int)");
    rig.sql("INSERT INTO more VALUES (7)");
    assert_eq!(rig.capture(), ["+1,a", "clear =7"]);
    rig.sql("INSERT INTO items VALUES (2, 'b', 3); INSERT INTO more VALUES (8); DROP TABLE more");
    assert_eq!(rig.capture(), ["+2,b,3", "+8", "clear"]);
}

fn values_put_in_a_new_column_at_once_are_not_lost() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("ALTER TABLE items ADD n int");
    rig.sql("INSERT INTO items VALUES (1, 'a', 7)");
    assert_eq!(rig.capture(), ["+1,a", "clear =1,a,7"]);
}

fn a_renamed_table_is_sent_under_its_new_name() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    rig.sql("EXEC sp_rename 'items', 'goods', 'OBJECT'");
    rig.sql("INSERT INTO goods VALUES (2, 'b')");
    assert_eq!(rig.capture(), ["+1,a", "+2,b", "clear clear =1,a =2,b"]);
    assert_eq!(rig.journal.tables.last().unwrap().name(), "goods");
}

fn a_trigger_that_was_disabled_for_a_time_is_a_gap() {
    let mut rig = Rig::started(ITEMS);
    let_the_catalogs_clock_tick();
    rig.sql("ALTER TABLE items DISABLE TRIGGER tjnl_T_1");
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    rig.sql("ALTER TABLE items ENABLE TRIGGER tjnl_T_1");
    rig.assert_gap("disabled for a time");
}

fn a_retyped_column_is_a_gap_only_if_changes_wait() {
    let mut rig = Rig::started("CREATE TABLE t (total decimal(9,1))");
    rig.sql("ALTER TABLE t ALTER COLUMN total decimal(9,2)");
    assert_eq!(rig.capture(), ["clear"]);
    rig.sql("INSERT INTO t VALUES (1.25)");
    assert_eq!(rig.capture(), ["+1.25"]);
    rig.sql("ALTER TABLE t ALTER COLUMN total decimal(9,3)");
    rig.sql("INSERT INTO t VALUES (1.125)");
    rig.assert_gap("rounded");
    rig.assert_gap("rounded");
}

fn a_disabled_or_dropped_trigger_is_a_gap() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    rig.sql("ALTER TABLE items DISABLE TRIGGER tjnl_T_1");
    rig.sql("INSERT INTO items VALUES (2, 'b')");
    rig.assert_gap("is disabled");
    assert!(rig.status().contains("is disabled"));
    rig.install(|options| (options.restart, options.snapshot) = (true, true));
    assert_eq!(rig.capture(), ["+1,a", "clear =1,a =2,b"]);
    rig.sql("DROP TRIGGER tjnl_T_2");
    rig.assert_gap("has been dropped");
}

fn a_snapshot_mends_a_truncation() {
    let mut rig = Rig::started(ITEMS);
    rig.sql("INSERT INTO items VALUES (1, 'a')");
    rig.sql("TRUNCATE TABLE items");
    let mut request = SnapshotRequest::default();
    request.tables = vec!["itmes".into()];
    assert!(rig.admin.snapshot(&request).unwrap_err().to_string().contains("itmes"));
    request.tables = vec!["items".into()];
    rig.admin.snapshot(&request).unwrap();
    let is_pending = |rig: &mut Rig| rig.admin.lag(&rig.position()).unwrap().snapshot_pending;
    assert!(is_pending(&mut rig));
    assert_eq!(rig.capture(), ["+1,a", "clear"]);
    assert!(!is_pending(&mut rig));
}
