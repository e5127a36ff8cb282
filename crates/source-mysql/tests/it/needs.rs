//! Each thing that capture needs: its lack is found, nothing is changed, and the printed statement mends it.

use tjnl_model::admin::{Admin, Finding, Severity};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{FaultKind, Remedy};
use tjnl_source_mysql::Cascades;
use tjnl_testkit::mysql::{Kind, Server};

use crate::support::{System, assert_has, lines_of, on_both};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, v text)";

impl System {
    fn findings(&mut self, severity: Severity) -> Vec<Finding> {
        let mut findings = self.admin.check().unwrap();
        findings.retain(|finding| finding.severity == severity);
        findings
    }

    /// Asserts that there is one lack, that it holds `words`, and that an installation changes nothing.
    #[track_caller]
    fn lacks(&mut self, words: &str) -> Finding {
        let mut lacks = self.findings(Severity::Lack);
        assert_eq!(lacks.len(), 1, "{words}: {}", lines_of(&lacks));
        assert_has(lines_of(&lacks), words);
        assert_has(self.install(|_| {}).unwrap_err(), &lacks[0].message);
        assert_eq!(self.sql(&format!("SHOW DATABASES LIKE '{}'", self.home())), "");
        lacks.remove(0)
    }

    /// Runs a remedy as it is printed, comments and all.
    #[track_caller]
    fn mend(&self, finding: &Finding) {
        self.sql(&format!("{}\nDO 0", finding.remedy.as_ref().unwrap()));
    }

    #[track_caller]
    fn lacks_nothing(&mut self) {
        assert_eq!(lines_of(&self.findings(Severity::Lack)), "");
    }
}

#[test]
fn each_setting_is_found_and_its_statement_mends_it() {
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = System::on(&server, T);
        system.sql("SET SESSION binlog_format = 'STATEMENT', SESSION binlog_row_image = 'MINIMAL'");
        let findings = lines_of(&system.admin.check().unwrap());
        assert!(!findings.contains("while the server was running"), "{findings}");
        let wrong = [
            "binlog_format = 'MIXED'",
            "binlog_row_image = 'NOBLOB'",
            "binlog_row_metadata = 'MINIMAL'",
            "read_only = ON",
            "binlog_order_commits = OFF",
        ];
        for setting in &wrong[..kind.pick(5, 4)] {
            server.execute(&format!("SET GLOBAL {setting}"));
            let lack = system.lacks(setting.split(' ').next().unwrap());
            assert_has(lack.remedy.as_ref().unwrap(), kind.pick("SET PERSIST", "[mysqld]"));
            assert_eq!(
                lines_of(std::slice::from_ref(&lack)).contains("connect anew"),
                wrong[..2].contains(setting)
            );
            system.mend(&lack);
        }
        system.lacks_nothing();

        server.execute("SET GLOBAL innodb_flush_log_at_trx_commit = 2");
        server.execute("SET GLOBAL sync_binlog = 0, GLOBAL binlog_expire_logs_seconds = 3600");
        let warnings = system.findings(Severity::Warning);
        assert_has(lines_of(&warnings), "sync_binlog is 0");
        assert_has(lines_of(&warnings), "after 3600 seconds");
        warnings[..3].iter().for_each(|warning| system.mend(warning));
        let left = system.findings(Severity::Warning);
        assert_eq!(left.len(), kind.pick(0, 1), "{}", lines_of(&left));
        left.iter().for_each(|it| assert_has(&it.message, "changed while the server was running"));

        // A setting that is changed later shows in the status, and no request is written under it.
        system.install(|_| {}).unwrap();
        server.execute("SET GLOBAL binlog_format = 'STATEMENT'");
        assert_has(system.status(), "Lack: binlog_format is STATEMENT");
        assert_has(system.request(&[], None).unwrap_err(), "binlog_format");
    });
}

#[test]
fn a_server_that_keeps_changes_out_of_its_log_is_refused_and_later_a_gap() {
    on_both(|kind| {
        let mut options = vec!["--log-slave-updates=OFF"];
        options.extend(kind.pick(Some("--gtid-mode=OFF"), None));
        let server = Server::start(kind, &options);
        let mut system = System::on(&server, T);
        system.install(|_| {}).unwrap();
        let warnings = lines_of(&system.findings(Severity::Warning));
        assert_eq!(warnings.contains("gtid_mode is OFF"), kind == Kind::MySql);

        // It is told to replicate from itself, and does not begin.
        let port = server.port();
        server.execute(&kind.pick(
            format!("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}"),
            format!(
                "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port};
                 GRANT SLAVE MONITOR ON *.* TO {}",
                system.db.name()
            ),
        ));
        let mut is_a_lack_and_a_gap = |words: &str| {
            assert_has(lines_of(&system.findings(Severity::Lack)), words);
            assert_has(system.status(), words);
            let gap = system.try_run().unwrap_err();
            assert_eq!(gap.kind(), FaultKind::Gap);
            assert_has(gap, words);
        };
        is_a_lack_and_a_gap("_updates = ON");

        let filter = kind.pick("binlog_ignore_db", "binlog_do_db");
        server.restart_with(&[&format!("--{filter}=other"), "--skip-slave-start"]);
        is_a_lack_and_a_gap(&format!("take out every {filter}"));
    });
}

#[test]
fn each_right_is_found_and_its_grant_mends_it() {
    on_both(|kind| {
        let mut system = System::new(kind, T);
        let (name, home) = (system.db.name().to_owned(), system.home());
        let on_server = ["REPLICATION SLAVE", "REPLICATION CLIENT"].map(|right| (right, "*"));
        let on_database = ["SELECT", "LOCK TABLES", "SELECT, LOCK TABLES"].map(|it| (it, &*name));
        let on_home = ["SELECT", "INSERT", "UPDATE", "DELETE", "EXECUTE", "CREATE", "DROP"];
        let on_home = on_home.into_iter().chain(["CREATE ROUTINE", "ALTER ROUTINE"]);
        let on_home = on_home.map(|right| (right, &*home));
        for (right, on) in on_server.into_iter().chain(on_database).chain(on_home) {
            system.sql(&format!("REVOKE {right} ON {on}.* FROM {name}"));
            let lack = system.lacks(right.split(',').next().unwrap());
            system.mend(&lack);
        }
        system.lacks_nothing();

        // A right on each table that exists would still hide the next one.
        system.sql(&format!("REVOKE SELECT ON {name}.* FROM {name}; GRANT SELECT ON t TO {name}"));
        system.lacks("lacks SELECT on");
    });
}

#[test]
fn a_right_or_an_object_that_goes_later_is_named_with_its_remedy() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        let (name, home) = (system.db.name().to_owned(), system.home());
        let position = system.journal.position.clone().unwrap();
        for right in ["REPLICATION SLAVE ON *".to_owned(), format!("UPDATE ON {home}")] {
            system.sql(&format!("REVOKE {right}.* FROM {name}"));
            assert_has(system.admin.lag(&position).unwrap_err(), "to mend it: GRANT");
            assert_has(system.try_run().unwrap_err(), "to mend it: GRANT");
            system.sql(&format!("GRANT {right}.* TO {name}"));
        }
        system.sql(&format!("DROP PROCEDURE {home}.checkpoint"));
        assert_has(system.status(), &format!("Lack: {home}.checkpoint is gone"));
        system.sql(&format!("DROP TABLE {home}.requests"));
        assert_has(system.request(&[], None).unwrap_err(), "requests is gone");
    });
}

#[test]
fn rights_that_come_through_a_role_suffice_for_the_procedure_too() {
    on_both(|kind| {
        let mut system = System::new(kind, T);
        let (name, home) = (system.db.name().to_owned(), system.home());
        system.sql(&format!(
            "REVOKE ALL PRIVILEGES, GRANT OPTION FROM {name}; CREATE ROLE r_{name};
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO r_{name};
             GRANT SELECT, LOCK TABLES ON {name}.* TO r_{name}; GRANT ALL ON {home}.* TO r_{name};
             GRANT r_{name} TO {name}"
        ));
        assert_eq!(system.findings(Severity::Lack).len(), 4, "the role is not active yet");
        system.sql(&format!("SET DEFAULT ROLE r_{name} {} {name}", kind.pick("TO", "FOR")));
        system.lacks_nothing();
        system.install(|_| {}).unwrap();
        system.sql(&format!("CALL {home}.checkpoint('DAY', NULL)"));
        assert_eq!(system.run(), ["checkpoint DAY"]);
    });
}

#[test]
fn tables_that_cannot_be_captured_are_refused_by_name() {
    on_both(|kind| {
        let mut system =
            System::new(kind, &format!("{T}; CREATE TABLE m (id int) ENGINE = MyISAM"));
        let lack = system.lacks("m cannot be captured: its engine is MyISAM");
        system.mend(&lack);
        if kind == Kind::MariaDb {
            system.sql("CREATE TABLE odd (id int, row_start timestamp(6), row_end timestamp(6))");
            system.lacks("odd cannot be captured: its columns row_start and row_end");
            system.sql("DROP TABLE odd; CREATE SEQUENCE s");
            assert_has(
                lines_of(&system.findings(Severity::Note)),
                "s is passed over: it is a sequence",
            );
            system.sql("ALTER TABLE t ADD SYSTEM VERSIONING");
            let lack = system.lacks("system versioning");
            system.mend(&lack);
        }
        system.sql("CREATE VIEW w AS SELECT 1; CREATE TABLE _t_gho LIKE t");
        let notes = lines_of(&system.findings(Severity::Note));
        assert_has(&notes, "w is passed over: it is a view");
        assert_has(&notes, "_t_gho is passed over: a migration tool");

        let qualified = format!("{}.t", system.db.name());
        for (definition, words) in [
            (Definition::new(["w"]), "w cannot be captured: it is a view"),
            (Definition::new(["tt"]), "there is no table \"tt\""),
            (Definition::new([qualified]), "write \"t\""),
            (Definition::new(["t"]).exclude_columns(["t.id"]), "part of the key of t"),
        ] {
            system.set_scope(Scope::new([definition]));
            system.lacks(words);
        }
        system.set_scope(Scope::new([Definition::new(["*", "x*", "_t_gho"])]));
        assert_has(lines_of(&system.findings(Severity::Warning)), "no table matches \"x*\" yet");
        assert_eq!(system.install(|_| {}).unwrap().tables, ["_t_gho", "m", "t"]);
    });
}

#[test]
fn an_exclusion_must_match_at_first_and_is_remembered_at_a_restart() {
    on_both(|kind| {
        let mut system = System::new(kind, &format!("{T}; INSERT INTO t VALUES (1, 'secret')"));
        let excluding = |patterns: &[&str]| {
            Scope::new([Definition::everything().exclude_columns(patterns.to_vec())])
        };
        system.set_scope(excluding(&["t.vv"]));
        assert_has(system.install(|_| {}).unwrap_err(), "t.vv");
        assert_eq!(system.sql(&format!("SHOW DATABASES LIKE '{}'", system.home())), "");
        system.set_scope(excluding(&["t.v"]));
        system.install(|_| {}).unwrap();
        system.sql("ALTER TABLE t RENAME COLUMN v TO w");
        system.run();

        system.sql(&format!("DROP DATABASE {}", system.home()));
        let restart = |system: &mut System| {
            let previous = system.journal.position.clone();
            system.install(|options| {
                (options.restart, options.snapshot, options.has_gap) = (true, true, true);
                options.previous_position = previous;
            })
        };
        system.set_scope(excluding(&["t.v", "t.typo"]));
        assert_eq!(restart(&mut system).unwrap_err().kind(), FaultKind::Failed);
        system.set_scope(excluding(&["t.v"]));
        let findings = system.admin.check_restart(system.journal.position.as_ref().unwrap());
        assert!(!lines_of(&findings.unwrap()).contains("Lack"));
        restart(&mut system).unwrap();
        assert_eq!(system.run(), ["t t; r t(1)"]);
    });
}

#[test]
fn a_child_table_needs_a_choice_unless_the_server_logs_cascades() {
    on_both(|kind| {
        let outside = Server::shared(kind).database();
        outside.execute("CREATE TABLE far (id int PRIMARY KEY)");
        let table = |name: &str, parent: &str, action: &str| {
            format!(
                "CREATE TABLE {name} (id int PRIMARY KEY, up int,
                     FOREIGN KEY (up) REFERENCES {parent} (id) {action});"
            )
        };
        let schema = [
            format!("{T};"),
            table("plain", "t", "ON DELETE RESTRICT ON UPDATE NO ACTION"),
            table("nulled", "t", "ON UPDATE SET NULL"),
            table("tree", "tree", "ON DELETE CASCADE"),
            table("near", &format!("{}.far", outside.name()), "ON DELETE CASCADE"),
            table("below", "near", "ON DELETE CASCADE"),
        ];
        let mut system = System::new(kind, &(schema.concat() + "DO 0"));
        if !system.sql("SHOW VARIABLES LIKE 'innodb_native_foreign_keys'").is_empty() {
            system.lacks_nothing();
            system.set_cascades(Cascades::Ignore);
            system.lacks("this server logs them");
            return;
        }
        let lack = system.lacks("cascade does to below, near, nulled, tree ");
        assert_eq!(lack.operation, Some(Remedy::ChooseCascades));

        system.set_cascades(Cascades::Resend);
        system.set_scope(Scope::new([Definition::new(["below", "tree"])]));
        system.lacks(&format!(
            "below cannot be captured: a foreign key's cascade reaches it from {}.far",
            outside.name()
        ));
        system.set_cascades(Cascades::Ignore);
        system.lacks(
            "below cannot be captured: a foreign key's cascade reaches it from near, which is not",
        );
        system.set_scope(Scope::new([Definition::new(["below", "near", "tree"])]));
        system.lacks_nothing();
    });
}
