//! A checkpoint proves that its period is complete, and only those who may can issue one.

use serde_json::json;
use tjnl_testkit::postgres::Cluster;

use super::system::{ROLES, Role, System, T_AND_OTHER};
use crate::harness::eventually;
use crate::replay::strings;

/// A server where no other test writes to the log between a checkpoint's description and its commit,
/// which would make later changes count against the checkpoint.
fn quiet_cluster() -> Cluster {
    Cluster::start()
}

#[test]
fn the_applications_checkpoint_names_the_tables_that_changed_before_it() {
    let cluster = quiet_cluster();
    for role in ROLES {
        let mut system = System::on(&cluster, role, T_AND_OTHER, "");
        system.sql("ALTER TABLE t ADD paid boolean DEFAULT false");
        let id = system.sql_checkpoint("INSERT INTO other VALUES (2)");
        system.sql("INSERT INTO other VALUES (3); ALTER TABLE other ADD late int DEFAULT 1");
        system.site.ok("tjnl run --once");
        for _ in 0..2 {
            let summaries = system.until("APP", id, "1s").exits(1).says("public.t").json();
            assert_eq!(summaries.last().unwrap()["stale_tables"], json!(["public.t"]));
        }
        let period = system.run_once();
        let manifest = period.is_true().at_checkpoint(id).unwrap();
        assert_eq!(manifest["stale_tables"], json!(["public.t"]));
        assert_eq!(manifest["records"], 1);

        let id = system.sql_checkpoint("");
        system.site.ok("tjnl run --once");
        system.until("APP", id, "1s").exits(0);
    }
}

#[test]
fn a_change_later_in_the_checkpoints_transaction_is_before_it() {
    for role in ROLES {
        let mut system = System::new(role, T_AND_OTHER);
        let id = system.sql_checkpoint("DROP TABLE t");
        let period = system.run_once();
        assert_eq!(
            period.is_true().at_checkpoint(id).unwrap()["stale_tables"],
            json!(["public.t"])
        );
    }
}

#[test]
fn a_change_after_the_applications_checkpoint_does_not_make_it_stale() {
    let cluster = quiet_cluster();
    for role in ROLES {
        let mut system = System::on(&cluster, role, T_AND_OTHER, "");
        let id = system.sql_checkpoint("INSERT INTO t VALUES (2)");
        system.sql("ALTER TABLE t ADD paid boolean DEFAULT false; DROP TABLE other");
        system.sql("CREATE TABLE later AS SELECT 1 AS id");
        system.site.ok("tjnl run --once");
        system.until("APP", id, "1s").exits(0);
        system.run_once().is_true();
    }
}

#[test]
fn a_checkpoint_does_not_pass_for_complete_after_the_publication_was_altered() {
    for statement in ["ALTER PUBLICATION %I DROP TABLE t", "DROP PUBLICATION %I"] {
        let mut system = System::new(Role::Owner, T_AND_OTHER);
        system.start();
        system.checkpoint().is_true();
        system.sql(&format!(
            "DO $$ BEGIN EXECUTE (SELECT string_agg(format('{statement}', pubname), ';')
                                  FROM pg_publication_tables WHERE tablename = 't'); END $$"
        ));
        system.sql("INSERT INTO t VALUES (2)");
        let id = system.sql_checkpoint("");
        // A gap, a stale table and a re-send that came in time are all honest answers.
        let mut stale = None;
        eventually("capture stops, or passes the checkpoint", || {
            let period = system.extract("Q");
            stale = period.is_true().at_checkpoint(id).map(|batch| strings(&batch["stale_tables"]));
            stale.is_some() || system.complains_of("publication")
        });
        let is_complete = stale.is_some_and(|tables| tables.is_empty());
        system.until("APP", id, "100ms").exits(if is_complete { 0 } else { 1 });
    }
}

#[test]
fn a_login_cannot_end_the_day_ahead_of_time() {
    for role in ROLES {
        let mut system = System::new(role, T_AND_OTHER);
        let (name, mut guest) = system.guest();
        let call = "SELECT tjnl.checkpoint('APP', '0')";
        assert_eq!(guest.batch_execute(call).unwrap_err().code().unwrap().code(), "42501");
        guest
            .batch_execute("SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'APP 0')")
            .unwrap();
        system.start();
        eventually("status tells of the message", || system.complains_of("checkpoint"));
        system.kill();
        assert!(system.complains_of("checkpoint"), "{}", system.status());

        system.sql("INSERT INTO t VALUES (2)");
        system.sql(&format!("GRANT EXECUTE ON FUNCTION tjnl.checkpoint TO {name}"));
        guest.batch_execute(call).unwrap();
        let id = system.record();
        assert_eq!(system.run_once().is_true().at_checkpoint(id).unwrap()["records"], 1);
    }
}

#[test]
fn the_bare_message_counts_once_it_has_been_taken_from_public() {
    let mut system = System::new(Role::Owner, T_AND_OTHER);
    system.as_admin(&format!(
        "DO $$ BEGIN EXECUTE (
             SELECT format('REVOKE EXECUTE ON FUNCTION %1$s FROM PUBLIC;
                            GRANT EXECUTE ON FUNCTION %1$s TO {}',
                           string_agg(oid::regprocedure::text, ', '))
             FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$",
        system.user
    ));
    system.sql("SELECT pg_logical_emit_message(true, 'tjnl.checkpoint', 'BARE')");
    system.sql("SELECT tjnl.checkpoint('CALLED')");
    let period = system.run_once();
    let names: Vec<_> = period.manifests.iter().map(|manifest| &manifest["checkpoint"]).collect();
    assert_eq!(names, ["BARE", "CALLED"]);
    system.assert_healthy();
}
