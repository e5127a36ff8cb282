//! Checkpoints from the application, requests, the lag, and the view for a comparison.

use tjnl_model::admin::{Admin, Lag};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::view::View;
use tjnl_model::{Checkpoint, Fault, FaultKind, Table};
use tjnl_testkit::mysql::Server;

use crate::support::{System, assert_has, lines_of, on_both};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, v varchar(9))";

impl System {
    fn call(&self, arguments: &str) -> String {
        format!("CALL {}.checkpoint({arguments})", self.home())
    }

    fn position(&self) -> Vec<u8> {
        self.journal.position.clone().unwrap()
    }

    fn lag(&mut self) -> Lag {
        self.admin.lag(&self.position()).unwrap()
    }
}

#[test]
fn the_applications_checkpoint_follows_its_transaction() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        let (undone, named) = (system.call("'UNDONE', NULL"), system.call("'DAY', 'é 1 '"));
        let (mut slow, mut quick) = (system.db.connect(), system.db.connect());
        slow.execute(&format!("BEGIN; {named}; INSERT INTO t VALUES (1, 'a')")).unwrap();
        // Neither waits for the other, whatever they call it with.
        quick
            .execute(&format!("SET innodb_lock_wait_timeout = 1; BEGIN; {named}; ROLLBACK"))
            .unwrap();
        for statements in [
            format!("SET binlog_row_image = 'MINIMAL'; {}", system.call("'FIRST', NULL")),
            format!("SET autocommit = 0; {undone}; ROLLBACK; SET autocommit = 1"),
            format!("XA START '{0}'; {undone}; XA END '{0}'; XA ROLLBACK '{0}'", system.db.name()),
            format!("BEGIN; SAVEPOINT s; {undone}; ROLLBACK TO s; COMMIT"),
        ] {
            quick.execute(&statements).unwrap();
        }
        slow.execute("COMMIT").unwrap();
        system.sql(&format!(
            "CREATE TRIGGER closing AFTER INSERT ON t FOR EACH ROW {}; INSERT INTO t VALUES (2, 'b')",
            system.call("'ROW', NEW.v")
        ));
        let expected = [
            "checkpoint FIRST",
            "c t(1,a)",
            "checkpoint DAY (é 1 )",
            "c t(2,b)",
            "checkpoint ROW (b)",
        ];
        assert_eq!(system.run(), expected);
        assert_eq!(system.sql(&format!("SELECT COUNT(*) FROM {}.markers", system.home())), "0");
    });
}

#[test]
fn a_call_that_fails_half_way_issues_nothing() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        system.sql(&format!(
            "USE {}; CREATE TRIGGER failing BEFORE DELETE ON markers FOR EACH ROW SIGNAL SQLSTATE '45000'",
            system.home()
        ));
        let mut session = system.db.connect();
        assert_eq!(session.execute(&system.call("'DAY', NULL")).unwrap_err().code(), Some(1644));
        session.execute("INSERT INTO t VALUES (1, 'a')").unwrap();
        assert_eq!(system.run(), ["c t(1,a)"]);
    });
}

#[test]
fn a_checkpoint_that_capture_could_not_take_is_refused_or_reported() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        for (before, arguments, words) in [
            ("DO 0", "NULL, NULL", "name is 1 to 32"),
            ("DO 0", "'', NULL", "name is 1 to 32"),
            ("DO 0", r"'DAY\n', NULL", "name is 1 to 32"),
            ("DO 0", "'DAY ', NULL", "name is 1 to 32"),
            ("DO 0", "'\u{212a}', NULL", "name is 1 to 32"),
            ("SET sql_mode = ''", "REPEAT('A', 33), NULL", "name is 1 to 32"),
            ("DO 0", "'DAY', ''", "128 bytes"),
            ("DO 0", "'DAY', REPEAT('é', 65)", "128 bytes"),
            ("DO 0", "'DAY', 'a\u{85}'", "128 bytes"),
            ("SET sql_log_bin = 0", "'DAY', NULL", "sql_log_bin = 1"),
            ("SET binlog_format = 'MIXED'", "'DAY', NULL", "binlog_format = ROW"),
            ("LOCK TABLES t WRITE", "'DAY', NULL", "LOCK TABLES"),
        ] {
            let sql = format!("{before}; {}", system.call(arguments));
            assert_has(system.db.connect().execute(&sql).unwrap_err(), words);
        }
        system.sql(&format!("INSERT INTO {}.markers VALUES ('m', 'no good', NULL)", system.home()));
        assert_eq!(system.run(), [""; 0]);
        assert_has(system.status(), "Lack: a checkpoint from the application was ignored");

        // The right to call it is all that an application needs.
        let (name, server) = (system.db.name(), Server::shared(kind));
        system.sql(&format!(
            "CREATE USER a_{name}; GRANT SELECT ON t TO a_{name};
             GRANT EXECUTE ON PROCEDURE {}.checkpoint TO a_{name}",
            system.home()
        ));
        let url = tjnl_endpoint::SecretUrl::new(server.url_as(&format!("a_{name}"), name));
        let target = tjnl_mysql_connect::Target::parse(&url, "".as_ref()).unwrap();
        target.connect().unwrap().execute(&system.call("'a@_9', REPEAT('é', 64)")).unwrap();
        assert_eq!(system.run(), [format!("checkpoint a@_9 ({})", "é".repeat(64))]);
        assert!(!system.status().contains("Lack"));
    });
}

#[test]
fn each_request_is_pending_until_the_position_holds_it() {
    on_both(|kind| {
        let mut system = System::started(kind, &format!("{T}; INSERT INTO t VALUES (1, 'a')"));
        system.admin.checkpoint(&Checkpoint::new("DAY", Some(r#"it's "\""#)).unwrap()).unwrap();
        let mut barrier = system.admin.barrier().unwrap();
        let mut are_pending = |system: &mut System| {
            let at = system.position();
            [system.admin.checkpoint_is_pending(&at).unwrap(), barrier.is_pending(&at).unwrap()]
        };
        assert_eq!(are_pending(&mut system), [true; 2]);
        assert_eq!(system.run(), [r#"checkpoint DAY (it's "\")"#]);
        assert_eq!(are_pending(&mut system), [false; 2]);

        assert_eq!(system.request(&["t", "u"], None).unwrap_err().kind(), FaultKind::Config);
        system.request(&["t"], Some("DW")).unwrap();
        assert!(system.lag().snapshot_pending);
        assert_eq!(system.run(), ["t t; r t(1,a) for DW"]);
        assert!(!system.lag().snapshot_pending);
        assert_eq!(system.admin.snapshot_failure(&system.position()).unwrap(), None);

        // Another process sees a request that capture has not read, and its withdrawal.
        system.request(&[], None).unwrap();
        system.set_scope(Scope::everything());
        assert!(system.lag().snapshot_pending);
        assert!(system.admin.withdraw_snapshots().unwrap());
        assert!(!system.lag().snapshot_pending);
        assert!(system.admin.accept_table_changes().unwrap());
        assert_eq!(system.run(), [""; 0]);
    });
}

#[test]
fn the_lag_tells_of_waiting_log_an_older_journal_and_tables_in_trouble() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        let older = system.position();
        system.sql("INSERT INTO t VALUES (1, 'a')");
        assert!(system.lag().pending_bytes > Some(100));
        system.run();
        assert!(!system.lag().is_past_position);
        assert!(system.admin.lag(&older).unwrap().is_past_position);

        system.sql("CREATE TABLE m (id int) ENGINE = MyISAM");
        assert_has(system.status(), "Lack: m cannot be captured");
        assert_has(system.request(&["m"], None).unwrap_err(), "ENGINE = InnoDB");
        system.set_scope(Scope::new([Definition::new(["t", "gone"])]));
        assert_has(system.status(), "Warning: there is no table \"gone\"");
        let name = system.db.name().to_owned();
        system.sql(&format!("REVOKE SELECT ON {name}.* FROM {name}"));
        assert_has(system.status(), "lacks SELECT");
        // Objects that the account can no longer see are no gap.
        system.sql(&format!("REVOKE ALL ON {}.* FROM {name}", system.home()));
        assert_eq!(system.admin.lag(&system.position()).unwrap_err().kind(), FaultKind::Failed);
    });
}

#[test]
fn the_lag_counts_down_to_the_expiry_of_the_needed_log() {
    on_both(|kind| {
        let server = Server::start(kind, &["--binlog-expire-logs-seconds=1000000"]);
        let mut system = System::on(&server, T);
        system.install(|_| {}).unwrap();
        let left = |system: &mut System| system.lag().log_expires_in.map(|left| left.as_secs());
        assert_eq!(left(&mut system), Some(1_000_000));

        // The session's clock goes into the next file's first event.
        system.sql(
            "INSERT INTO t VALUES (1, 'a'); SET timestamp = UNIX_TIMESTAMP() - 600000; FLUSH BINARY LOGS",
        );
        assert!((399_000..=400_000).contains(&left(&mut system).unwrap()));
        assert_has(system.status(), "Lack: the oldest log that capture needs expires in");
        let behind = system.position();
        system.run();
        assert_eq!(left(&mut system), Some(1_000_000));
        assert!(!system.status().contains("Lack"));
        system.sql("SET GLOBAL binlog_expire_logs_seconds = 0");
        assert_eq!(left(&mut system), None);

        let is_renamed = kind.pick(system.db.connect().server().version >= (8, 2, 0), false);
        system.sql(if is_renamed { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" });
        let findings = system.admin.lag(&behind).unwrap().findings;
        assert!(findings[0].gap.is_some(), "{}", lines_of(&findings));
    });
}

fn rows(view: &mut dyn View, table: &Table) -> Result<Vec<String>, Fault> {
    let mut rows = Vec::new();
    view.read(table, &mut |row| {
        rows.push(format!("{row:?}"));
        Ok(())
    })?;
    Ok(rows)
}

#[test]
fn a_view_holds_up_no_migration_and_notices_one() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE t (id int PRIMARY KEY, pin int, `é` varchar(9) CHARACTER SET latin1);
             INSERT INTO t VALUES (1, 1234, 'é'); CREATE TABLE u (id int); INSERT INTO u VALUES (1)",
        );
        system.set_scope(Scope::new([Definition::everything().exclude_columns(["t.pin"])]));
        system.install(|_| {}).unwrap();
        let mut view = system.admin.view(&system.position()).unwrap();
        let [t, u] = view.tables().try_into().unwrap();
        assert_eq!(view.is_frozen(), kind.pick(true, false));
        if view.is_frozen() {
            system.sql("INSERT INTO t VALUES (2, 0, 'b')");
        }
        let narrow = Table::new(None, "t", t.columns()[..1].to_vec()).unwrap();
        assert_eq!(rows(&mut *view, &t).unwrap(), [r#"[Int(1), Text("é")]"#]);
        assert_eq!(rows(&mut *view, &narrow).unwrap(), ["[Int(1)]"]);
        system.sql("SET lock_wait_timeout = 1; ALTER TABLE t COMMENT 'not held up'");
        assert_eq!(rows(&mut *view, &u).unwrap(), ["[Int(1)]"]);

        drop(view);
        let changes = ["TRUNCATE u", "ALTER TABLE u ADD n int", "DROP TABLE u"];
        for change in &changes[kind.pick(0, 1)..] {
            let mut view = system.admin.view(&system.position()).unwrap();
            let u = view.tables().pop().unwrap();
            system.sql(&format!("SET lock_wait_timeout = 1; {change}"));
            assert_eq!(rows(&mut *view, &u).unwrap_err().kind(), FaultKind::Transient, "{change}");
        }
    });
}
