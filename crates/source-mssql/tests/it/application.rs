//! What the application notices of capture.

use tjnl_model::admin::{Admin, Install};
use tjnl_source_mssql::Settings;
use tjnl_testkit::mssql::Client;

use crate::rig::{ITEMS, Rig, admin};

crate::cases![
    row_counts_and_identities_are_as_without_capture,
    a_login_needs_no_new_rights,
    a_transaction_under_way_at_the_start_is_left_out_whole,
    the_cap_refuses_a_new_transaction_and_tells_the_operator,
];

fn row_counts_and_identities_are_as_without_capture() {
    let mut rig = Rig::started("CREATE TABLE t (id int IDENTITY(500, 1) PRIMARY KEY, n int)");
    let ask = "SELECT @@ROWCOUNT, CONVERT(int, @@IDENTITY)";
    assert_eq!(rig.sql(&format!("INSERT INTO t (n) VALUES (1), (2), (3); {ask}")), [3, 502]);
    assert_eq!(rig.sql("UPDATE t SET n = 0 WHERE n > 1; SELECT @@ROWCOUNT"), [2]);
    const NOCOUNT: i64 = 512;
    assert_eq!(rig.sql("DELETE FROM t; SELECT @@OPTIONS")[0] & NOCOUNT, 0);
    assert_eq!(rig.capture().len(), 3);
}

fn a_login_needs_no_new_rights() {
    let mut rig = Rig::started(ITEMS);
    let (login, password) = (format!("{}_web", rig.database.name()), "Scratch_password_1");
    rig.sql(&format!("CREATE LOGIN {login} WITH PASSWORD = '{password}'"));
    rig.sql(&format!("CREATE USER app FOR LOGIN {login}"));
    rig.sql("GRANT INSERT ON items TO app");
    let mut app = Client::connect(&rig.database.url_for(&login, password)).unwrap();
    let wrote = app.run("INSERT INTO items VALUES (1, 'a')");
    let peeked = app.run("SELECT COUNT(*) FROM tjnl_T.rows_1");
    drop(app);
    wrote.unwrap();
    assert!(peeked.is_err());
    assert_eq!(rig.capture(), ["+1,a"]);
    let _ = rig.sessions[0].run(&format!("DROP USER app; DROP LOGIN {login}"));
}

fn a_transaction_under_way_at_the_start_is_left_out_whole() {
    let mut rig = Rig::new("CREATE TABLE a (n int); CREATE TABLE b (n int)");
    rig.sql("BEGIN TRANSACTION; INSERT INTO b VALUES (1)");
    let mut installer = admin(rig.database.url(), "T", 1);
    let installing = std::thread::spawn(move || installer.install(&Install::default()).unwrap());
    // The installer has `a`, and waits for `b`, once a write to `a` times out.
    let write = "SET LOCK_TIMEOUT 50; INSERT INTO a VALUES (0)";
    while rig.sessions[1].run(write).is_ok() {
        assert!(!installing.is_finished(), "capture started under an open transaction");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    rig.sql("INSERT INTO a VALUES (2); COMMIT");
    rig.journal.position = Some(installing.join().unwrap().position);
    rig.sql("INSERT INTO a VALUES (3)");
    assert_eq!(rig.capture(), ["+3"]);
}

fn the_cap_refuses_a_new_transaction_and_tells_the_operator() {
    let mut rig = Rig::new(ITEMS);
    let settings =
        Settings::default().max_pending_changes(2).unwrap().error_number(60_123).unwrap();
    rig.admin = admin(rig.database.url(), "T", 1).settings(settings);
    rig.install(|_| {});
    rig.sql(
        "BEGIN TRANSACTION; INSERT INTO items VALUES (1, 'a'), (2, 'b');
         INSERT INTO items VALUES (3, 'c'); COMMIT",
    );
    let error = rig.sessions[0].run("INSERT INTO items VALUES (4, 'd')").unwrap_err().to_string();
    assert!(error.contains("An error occurred in TJNL") && error.contains("60123"), "{error}");
    assert_eq!(rig.sql("SELECT COUNT(*), @@TRANCOUNT FROM items"), [3, 0]);
    let status = rig.status();
    assert!(status.contains("dbo.items") && status.contains("max_pending_changes"), "{status}");
    assert_eq!(rig.capture(), ["+1,a +2,b +3,c"]);
    rig.sql("INSERT INTO items VALUES (4, 'd')");
    assert_eq!(rig.capture(), ["+4,d"]);
}
