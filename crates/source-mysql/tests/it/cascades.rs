//! Rows that a foreign key's action changes, which most servers do not log.

use tjnl_model::Checkpoint;
use tjnl_model::admin::Admin;
use tjnl_model::scope::{Definition, Scope};
use tjnl_source_mysql::Cascades;
use tjnl_testkit::mysql::Kind;

use crate::support::{System, assert_has, on_both};

fn logs_cascades(system: &System) -> bool {
    system.db.kind() == Kind::MySql && system.db.connect().server().version >= (9, 6, 0)
}

#[test]
fn a_child_is_sent_anew_by_the_checkpoint_after_a_cascade_and_not_after_other_changes() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY, a int);
             CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON UPDATE CASCADE ON DELETE CASCADE);
             INSERT INTO p VALUES (1, 1), (2, 2); INSERT INTO c VALUES (1, 1), (2, 2)",
        );
        system.set_scope(Scope::new([Definition::new(["c", "g*"]).checkpoints(["*"])]));
        system.set_cascades(Cascades::Resend);
        system.install(|_| {}).unwrap();
        system.sql(
            "CREATE TABLE g (c int, FOREIGN KEY (c) REFERENCES c (id) ON DELETE SET NULL);
             INSERT INTO g VALUES (1); UPDATE p SET a = 5",
        );
        assert_eq!(system.run(), ["c g(1)"]);
        system.sql("DELETE FROM p WHERE id = 1; ALTER TABLE p RENAME q");
        system.admin.checkpoint(&Checkpoint::new("DAY", None).unwrap()).unwrap();
        let expected = match logs_cascades(&system) {
            true => ["d c(1,1); u g(1)(Null)", "checkpoint DAY"],
            false => ["t c; r c(2,2); t g; r g(Null)", "checkpoint DAY"],
        };
        assert_eq!(system.run(), expected);
        system.sql("UPDATE q SET id = 7");
        assert_has(&system.run()[0], "(2,7)");
        assert_eq!(system.journal.stale, []);
    });
}

#[test]
fn cascades_that_cannot_be_followed_and_rebuilds_that_may_alter_values_send_the_table() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1), (2), (3), (4);
             CREATE TABLE c (p int, CONSTRAINT f FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE);
             INSERT INTO c SELECT id FROM p",
        );
        system.set_scope(Scope::new([Definition::new(["c"])]));
        system.set_cascades(Cascades::Resend);
        system.install(|_| {}).unwrap();
        let other = format!("{}_other", system.db.name());
        let mut cases = vec![
            format!(
                "CREATE DATABASE {other}; RENAME TABLE p TO {other}.p; DELETE FROM {other}.p WHERE id = 4;
                 RENAME TABLE {other}.p TO p"
            ),
            format!(
                "CREATE TABLE {other}.q (id int PRIMARY KEY) SELECT id FROM p;
                 ALTER TABLE c ADD CONSTRAINT g FOREIGN KEY (p) REFERENCES {other}.q (id) ON DELETE CASCADE;
                 DELETE FROM {other}.q WHERE id = 3; ALTER TABLE c DROP FOREIGN KEY g"
            ),
        ];
        if kind == Kind::MariaDb {
            cases
                .push("ALTER TABLE p ADD SYSTEM VERSIONING; DELETE FROM p WHERE id = 2".to_owned());
        }
        for (statements, gone) in cases.iter().zip([4, 3, 2]) {
            system.sql(statements);
            let lines = system.run().join("; ");
            assert!(lines.contains(&format!("d c({gone})")) || lines.starts_with("t c"), "{lines}");
            assert!(!lines.contains(&format!("r c({gone})")) && system.stale.is_empty(), "{lines}");
        }
        system.sql("DROP TABLE c; CREATE TABLE c (t timestamp NULL, d int AS (DAY(t)) STORED); INSERT INTO c (t) VALUES ('2020-01-01 23:00')");
        system.run();
        system.sql("SET time_zone = '+05:00'; ALTER TABLE c FORCE, ALGORITHM = COPY");
        assert_has(&system.run()[0], ",2)");
    });
}

#[test]
fn cascades_that_were_ignored_and_rows_that_an_engine_never_kept_are_made_good() {
    on_both(|kind| {
        let mut system = System::new(
            kind,
            "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
             CREATE TABLE c (p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE); INSERT INTO c VALUES (1)",
        );
        let ignores = !logs_cascades(&system);
        system.set_cascades(if ignores { Cascades::Ignore } else { Cascades::Resend });
        system.install(|_| {}).unwrap();
        system.sql("DELETE FROM p");
        assert_eq!(system.run(), [if ignores { "d p(1)" } else { "d c(1); d p(1)" }]);
        system.set_cascades(Cascades::Resend);
        assert_eq!(system.run().concat(), if ignores { "t c" } else { "" });
        system.sql(
            "SET default_storage_engine = MEMORY; CREATE TABLE m (n int); INSERT INTO m VALUES (1);
             ALTER TABLE m ENGINE = InnoDB",
        );
        assert_eq!(system.run(), ["c m(1)", "t m; r m(1)"]);
    });
}
