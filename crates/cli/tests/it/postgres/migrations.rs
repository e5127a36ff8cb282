//! Which changes of the schema send a table anew, and which send nothing.

use std::process::Command;

use tjnl_testkit::postgres::Cluster;

use super::system::{ROLES, Role, System, T_AND_OTHER};
use crate::harness::eventually;
use crate::replay::Period;

/// Each case has a schema of its own in one shared system. `$` stands for that schema's name.
struct Case {
    name: &'static str,
    before: &'static str,
    /// Each is one transaction.
    steps: &'static [&'static str],
    /// The names that get one truncate and are reported, in order.
    resent: &'static [&'static str],
    /// What the report must say, where only one answer is right.
    changes_missed: Option<bool>,
}

const fn case(
    name: &'static str,
    before: &'static str,
    steps: &'static [&'static str],
    resent: &'static [&'static str],
) -> Case {
    Case { name, before, steps, resent, changes_missed: None }
}

const PLAIN: &str = "
    CREATE TYPE st AS ENUM ('open', 'done');
    CREATE TABLE t (id int PRIMARY KEY, a varchar(5), price numeric(6,2), state st);
    INSERT INTO t VALUES (1, 'x', 9.50, 'done'), (11, 'y', 1, 'open')";
const PARTITIONED: &str = "
    CREATE TYPE st AS ENUM ('open', 'done');
    CREATE TABLE t (id int PRIMARY KEY, a varchar(5), price numeric(6,2), state st)
        PARTITION BY RANGE (id);
    CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (10) TO (20);
    INSERT INTO t VALUES (1, 'x', 9.50, 'done'), (11, 'y', 1, 'open')";
const KEYLESS: &str = "CREATE TABLE t (id int); INSERT INTO t VALUES (1), (2)";
const STAGED: &str = "
    CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
    CREATE TABLE stage (id int PRIMARY KEY); INSERT INTO stage VALUES (2)";
const NESTED: &str = "
    CREATE TYPE st AS ENUM ('done'); CREATE TYPE pair AS (n int, state st);
    CREATE DOMAIN pairs AS pair[];
    CREATE TABLE t (id int PRIMARY KEY, p pairs); INSERT INTO t VALUES (1, ARRAY[(1, 'done')::pair]);
    CREATE TABLE bystander (id int PRIMARY KEY); INSERT INTO bystander VALUES (1)";
const ATTACHABLE: &str = "
    CREATE TABLE t (id int PRIMARY KEY, a text) PARTITION BY RANGE (id);
    CREATE TABLE loose (a text, id int PRIMARY KEY); INSERT INTO loose VALUES ('x', 1)";

const ADD_PAID: &str = "ALTER TABLE t ADD paid boolean NOT NULL DEFAULT false";
const RENAME_LABEL: &str = "ALTER TYPE st RENAME VALUE 'done' TO 'closed'";
const T: &[&str] = &["$.t"];

const ALTERING: &[Case] = &[
    Case { changes_missed: Some(false), ..case("a new default", PLAIN, &[ADD_PAID], T) },
    case("a new default, then a rewrite", PLAIN, &[ADD_PAID, "VACUUM FULL t"], T),
    case("a new default with no key", KEYLESS, &[ADD_PAID, "DELETE FROM t WHERE id = 1"], T),
    case("a new type", PLAIN, &["ALTER TABLE t ALTER price TYPE bigint USING price * 100"], T),
    case(
        "new values of the same type",
        PARTITIONED,
        &["ALTER TABLE t ALTER price TYPE numeric(6,2) USING price * 2"],
        T,
    ),
    case("a renamed column", PLAIN, &["ALTER TABLE t RENAME a TO b"], T),
    case("a dropped column", PLAIN, &["ALTER TABLE t DROP a"], T),
    case("a replaced column", PLAIN, &["ALTER TABLE t DROP a, ADD a varchar(5)"], T),
    case("a renamed label", PLAIN, &[RENAME_LABEL], T),
    case("a renamed label deep in a type", NESTED, &[RENAME_LABEL], T),
    case("a new attribute", NESTED, &["ALTER TYPE pair ADD ATTRIBUTE m int"], T),
    case(
        "a label that is renamed and renamed back",
        PLAIN,
        &["ALTER TYPE st RENAME VALUE 'done' TO 'closed'; UPDATE t SET a = 'z';
           ALTER TYPE st RENAME VALUE 'closed' TO 'done'"],
        T,
    ),
    case(
        "a table that replaces another",
        STAGED,
        &["DROP TABLE t; ALTER TABLE stage RENAME TO t"],
        &["$.stage", "$.t"],
    ),
    case(
        "two renames",
        STAGED,
        &["ALTER TABLE t RENAME TO old; ALTER TABLE stage RENAME TO t"],
        &["$.old", "$.stage", "$.t"],
    ),
    case("a renamed schema", PLAIN, &["ALTER SCHEMA $ RENAME TO $_new"], &["$.t", "$_new.t"]),
    case("a dropped table", PLAIN, &["DROP TABLE t"], T),
    case(
        "an attached partition",
        ATTACHABLE,
        &["ALTER TABLE t ATTACH PARTITION loose DEFAULT", "UPDATE t SET a = 'y'"],
        &["$.loose", "$.t"],
    ),
    case(
        "a detached partition",
        PARTITIONED,
        &["ALTER TABLE t DETACH PARTITION t0"],
        &["$.t", "$.t0"],
    ),
    case("a dropped partition", PARTITIONED, &["DROP TABLE t0"], T),
    case("a truncated partition", PARTITIONED, &["TRUNCATE t0"], T),
    case(
        "several changes in a row",
        PLAIN,
        &[ADD_PAID, "ALTER TABLE t RENAME a TO b", RENAME_LABEL, "ALTER TABLE t DROP price"],
        T,
    ),
];

/// They alter no value, so they apply to a plain and a partitioned table alike, in any order.
const HARMLESS: &[&str] = &[
    "VACUUM FULL t",
    "CLUSTER",
    "REINDEX TABLE t",
    "ALTER TABLE t ADD note text",
    "ALTER TABLE t ALTER a TYPE varchar(50)",
    "ALTER TYPE st ADD VALUE 'late' BEFORE 'done'",
    "ALTER TABLE t ALTER price SET DEFAULT 1, ALTER price SET NOT NULL",
    "CREATE INDEX ON t (price)",
];
const NEW_PARTITION: &str = "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (20) TO (30)";

/// Runs the cases one after another, and reports all that fail.
fn check(role: Role, is_running: bool, cases: &[Case]) {
    let schema_of = |index| format!("case{index:02}");
    let schemas = cases.iter().enumerate().map(|(index, case)| {
        format!("CREATE SCHEMA {0}; SET search_path = {0}; {1};", schema_of(index), case.before)
    });
    let mut system = System::new(role, &schemas.collect::<String>());
    if is_running {
        system.start();
    }
    let mut failures = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let schema = schema_of(index);
        system.sql(&format!("SET search_path = {schema}"));
        case.steps.iter().for_each(|step| system.sql(&step.replace('$', &schema)));
        let faults = faults(case, &schema, &system.settle());
        failures.extend(faults.iter().map(|fault| format!("{}: {fault}", case.name)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert_eq!(system.settle().is_true().outline(), [""; 0]);
    system.assert_healthy();
}

fn faults(case: &Case, schema: &str, period: &Period) -> Vec<String> {
    let mut faults = period.differences.clone();
    faults.retain(|difference| difference.starts_with(schema));
    let expected: Vec<_> = case.resent.iter().map(|name| name.replace('$', schema)).collect();
    let mut lists =
        vec![("truncated", period.truncated()), ("resent", period.reported("resent", true))];
    lists.extend(case.changes_missed.map(|is| ("flagged", period.reported("changes_missed", is))));
    for (what, found) in lists {
        if found != expected {
            faults.push(format!("{found:?} were {what}, not {expected:?}"));
        }
    }
    if period.table_changes().iter().any(|c| c["what"].as_str().is_none_or(str::is_empty)) {
        faults.push("a report does not say what happened".to_owned());
    }
    faults
}

#[test]
fn a_change_while_stopped_sends_its_table_anew_once_as_a_superuser() {
    check(Role::Superuser, false, ALTERING);
}

#[test]
fn a_change_while_stopped_sends_its_table_anew_once_as_a_plain_owner() {
    check(Role::Owner, false, ALTERING);
}

#[test]
fn a_change_while_running_sends_its_table_anew_once_as_a_superuser() {
    check(Role::Superuser, true, ALTERING);
}

#[test]
fn a_change_while_running_sends_its_table_anew_once_as_a_plain_owner() {
    check(Role::Owner, true, ALTERING);
}

#[test]
fn a_running_capture_sends_a_table_anew_without_being_asked() {
    let mut system = System::new(Role::Owner, PLAIN);
    system.start();
    system.sql(ADD_PAID);
    assert_eq!(system.await_copy("public.t").reported("resent", true), ["public.t"]);
}

/// Each harmless statement alone, then all in a row with writes between them.
fn check_harmless(role: Role) {
    let mut system = System::new(
        role,
        &format!(
            "CREATE SCHEMA plain; SET search_path = plain; {PLAIN}; CLUSTER t USING t_pkey;
             CREATE SCHEMA parted; SET search_path = parted; {PARTITIONED}; CLUSTER t0 USING t0_pkey;
             INSERT INTO plain.t (id, price) VALUES (2, 0); INSERT INTO t (id, price) VALUES (2, 0)"
        ),
    );
    let run = |system: &mut System<'_>, steps: &[&str]| {
        let mut updates = 0;
        for schema in ["plain", "parted"] {
            system.sql(&format!("SET search_path = {schema}"));
            for step in
                steps.iter().filter(|step| schema == "parted" || !step.contains("PARTITION"))
            {
                system.sql(step);
                system.sql("UPDATE t SET price = price + 1 WHERE id = 1");
                updates += 1;
            }
        }
        let period = system.settle();
        assert_eq!(period.is_true().outline(), vec!["u t 1"; updates], "{steps:?}");
        assert_eq!(period.reported("resent", true), [""; 0], "{steps:?}");
    };
    let all = [HARMLESS, &[NEW_PARTITION]].concat();
    all.iter().for_each(|step| run(&mut system, &[step]));
    for (n, is_running) in [(3, false), (4, true)] {
        if is_running {
            system.start();
        }
        let afresh = |step: &&str| {
            let step = step.replace("note", &format!("note{n}")).replace("50", &format!("{n}00"));
            let step = step.replace("late", &format!("late{n}")).replace("t2", &format!("t{n}"));
            step.replace("(20) TO (30)", &format!("({n}0) TO ({n}9)"))
        };
        let steps: Vec<_> = all.iter().map(afresh).collect();
        run(&mut system, &steps.iter().map(String::as_str).collect::<Vec<_>>());
    }
}

#[test]
fn what_alters_no_value_sends_nothing_anew_as_a_superuser() {
    check_harmless(Role::Superuser);
}

#[test]
fn what_alters_no_value_sends_nothing_anew_as_a_plain_owner() {
    check_harmless(Role::Owner);
}

/// Gives `test` a system for each role, first stopped and then running, with a number for each.
fn in_every_mode(schema: &str, test: impl Fn(&mut System<'_>, u32)) {
    for role in ROLES {
        let mut system = System::new(role, schema);
        eprintln!("as {role:?}, stopped");
        test(&mut system, 2);
        system.start();
        eprintln!("as {role:?}, running");
        test(&mut system, 3);
    }
}

#[test]
fn a_row_that_is_written_while_its_partition_is_unlogged_arrives() {
    in_every_mode(PARTITIONED, |system, n| {
        let refusal = system.client.batch_execute("ALTER TABLE t0 SET UNLOGGED").err();
        system.sql(&format!("INSERT INTO t VALUES ({n})"));
        system.sql("ALTER TABLE t0 SET LOGGED");
        let period = system.settle();
        // The server protects a partition that is itself a member of a publication.
        match refusal {
            Some(error) => assert!(format!("{error:?}").contains("publication"), "{error:?}"),
            None => assert_eq!(period.reported("changes_missed", true), ["public.t"]),
        }
        period.is_true();
    });
}

#[test]
fn a_run_fails_while_a_partition_is_unlogged() {
    let mut system = System::new(Role::Owner, PARTITIONED);
    system.sql(&NEW_PARTITION.replace("CREATE", "CREATE UNLOGGED"));
    system.sql("INSERT INTO t VALUES (21)");
    system.site.run("tjnl run --once").exits(1);
    assert!(system.complains_of("public.t"), "{}", system.status());
    system.sql("ALTER TABLE t2 SET LOGGED");
    system.run_once().is_true();
    system.assert_healthy();
}

#[test]
fn a_large_value_survives_a_change_of_key() {
    let schema = "CREATE TABLE t (id int PRIMARY KEY, body text);
                  ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
                  INSERT INTO t VALUES (1, repeat('x', 9000))";
    in_every_mode(schema, |system, n| {
        system.sql(&format!("UPDATE t SET id = {n}"));
        system.settle().is_true();
    });
}

#[test]
fn a_new_table_is_in_the_period_in_which_it_was_written() {
    in_every_mode(T_AND_OTHER, |system, n| {
        system.sql(&format!("CREATE TABLE refund{n} (id int PRIMARY KEY, amount int)"));
        system.sql(&format!("INSERT INTO t VALUES ({n}); INSERT INTO refund{n} VALUES (1, 5)"));
        system.checkpoint().is_true();
        system.sql(&format!("UPDATE refund{n} SET amount = 6"));
        assert_eq!(system.settle().is_true().outline(), [format!("u refund{n} 1")]);
    });
}

#[test]
fn a_new_table_without_a_key_is_captured() {
    in_every_mode(T_AND_OTHER, |system, n| {
        system
            .sql(&format!("CREATE TABLE log{n} (id int); INSERT INTO log{n} VALUES (1), (1), (2)"));
        system.settle().is_true();
        system.sql(&format!("DELETE FROM log{n} WHERE id = 2"));
        assert_eq!(system.settle().is_true().outline(), [format!("d log{n} 2")]);
    });
}

#[test]
fn a_matching_table_that_cannot_be_captured_is_a_problem_until_it_can() {
    let mut system = System::new(Role::Owner, T_AND_OTHER);
    system.as_admin("CREATE TABLE withheld (id int PRIMARY KEY); INSERT INTO withheld VALUES (1)");
    system.start();
    eventually("status names the table", || system.complains_of("withheld"));
    system.as_admin(&format!("ALTER TABLE withheld OWNER TO {}", system.user));
    system.checkpoint().is_true();
    eventually("it is healthy", || system.status()["healthy"] == true);
}

#[test]
fn the_work_tables_of_pg_repack_do_not_join() {
    for role in ROLES {
        let mut system = System::empty(Cluster::shared(), role);
        system.sql(
            "CREATE TABLE t (id int PRIMARY KEY, card text); INSERT INTO t VALUES (1, 'SECRET')",
        );
        system.init("exclude_columns = ['t.card']");
        system.run_once();
        let oid: u32 = system.client.query_one("SELECT 't'::regclass::oid", &[]).unwrap().get(0);
        system.sql(&format!(
            "CREATE SCHEMA repack; CREATE TYPE repack.pk_{oid} AS (id int);
             CREATE TABLE repack.log_{oid} (id bigserial PRIMARY KEY, pk repack.pk_{oid}, row t);
             CREATE TABLE repack.table_{oid} AS TABLE t;
             CREATE UNIQUE INDEX ON repack.table_{oid} (id);
             INSERT INTO t VALUES (2, 'SECRET'); INSERT INTO repack.log_{oid} (row) SELECT t FROM t"
        ));
        assert_eq!(system.run_once().outline(), ["c t 2"]);
        system.assert_healthy();
        system.sql(&format!("DELETE FROM repack.log_{oid}; DROP SCHEMA repack CASCADE"));
        let period = system.run_once();
        assert!(period.lines.is_empty() && period.table_changes().is_empty());
        let grep = Command::new("grep").args(["-r", "SECRET"]).arg(system.site.path("")).status();
        assert_eq!(grep.unwrap().code(), Some(1));
    }
}
