//! Installing and detaching, alone and beside other systems.

use std::thread;

use tjnl_model::admin::{Admin, Install, Owner};
use tjnl_model::scope::Scope;
use tjnl_model::{Checkpoint, FaultKind};
use tjnl_source_mysql::MysqlAdmin;
use tjnl_testkit::Recorder;
use tjnl_testkit::mysql::Server;

use crate::support::{System, assert_has, lines_of, on_both};

const T: &str = "CREATE TABLE t (id int PRIMARY KEY)";

fn admin(url: &str, name: &str, journal_id: u128) -> MysqlAdmin {
    MysqlAdmin::new(url, Owner::new(name, journal_id, Scope::everything())).unwrap()
}

fn has_home(system: &System) -> bool {
    !system.sql(&format!("SHOW DATABASES LIKE '{}'", system.home())).is_empty()
}

#[test]
fn two_systems_share_a_home_and_the_last_takes_it_away() {
    on_both(|kind| {
        let mut first = System::started(kind, T);
        let (mut second, mut journal) = (admin(&first.db.url(), "SECOND", 2), Recorder::default());
        journal.install(&mut second, |_| {}).unwrap();
        second.checkpoint(&Checkpoint::new("OWN", None).unwrap()).unwrap();
        first.sql(&format!("CALL {}.checkpoint('ALL', NULL)", first.home()));
        assert_eq!(first.run(), ["checkpoint ALL"]);

        assert_eq!(first.admin.detach().unwrap().len(), 1);
        assert_eq!(first.try_run().unwrap_err().kind(), FaultKind::Gap);
        assert_has(first.status(), "has no row for this system");
        journal.run_once(&mut second).unwrap();
        assert_eq!(journal.take_lines(), ["checkpoint OWN", "checkpoint ALL"]);

        let removed = second.detach().unwrap();
        assert_eq!((removed.len(), has_home(&first)), (8, false), "{removed:?}");
        assert_eq!(second.detach().unwrap(), [""; 0]);
    });
}

#[test]
fn systems_that_start_and_detach_at_once_do_not_collide() {
    on_both(|kind| {
        let system = System::new(kind, T);
        let url = &system.db.url();
        thread::scope(|scope| {
            for id in 1..=3 {
                scope.spawn(move || {
                    let mut admin = admin(url, &format!("S{id}"), id);
                    admin.install(&Install::default()).unwrap();
                    admin.checkpoint(&Checkpoint::new("DAY", None).unwrap()).unwrap();
                    admin.detach().unwrap();
                });
            }
        });
        assert!(!has_home(&system));
    });
}

#[test]
fn a_repeat_keeps_the_installation_and_a_restart_disowns_older_positions() {
    on_both(|kind| {
        let mut system = System::started(kind, T);
        let first = system.journal.position.clone().unwrap();
        // An installation that was killed half-way is completed.
        system
            .sql(&format!("DROP PROCEDURE {0}.checkpoint; DROP TABLE {0}.markers", system.home()));
        system.install(|_| {}).unwrap();
        assert!(system.admin.lag(&first).unwrap().findings.iter().all(|it| it.gap.is_none()));
        system.sql(&format!("CALL {}.checkpoint('DAY', NULL)", system.home()));
        assert_eq!(system.run(), ["checkpoint DAY"]);

        system.install(|options| options.restart = true).unwrap();
        assert_has(
            lines_of(&system.admin.lag(&first).unwrap().findings),
            "another start of capture",
        );
        system.sql("INSERT INTO t VALUES (1)");
        assert_eq!(system.run(), ["c t(1)"]);
    });
}

#[test]
fn an_installation_that_fails_half_way_leaves_nothing() {
    on_both(|kind| {
        let mut system = System::new(kind, T);
        let (name, home) = (system.db.name().to_owned(), system.home());
        // This is the one lack that the check cannot see.
        system.sql(&format!(
            "REVOKE CREATE ROUTINE ON {home}.* FROM {name}; GRANT CREATE ROUTINE ON {name}.* TO {name}"
        ));
        assert_has(system.install(|_| {}).unwrap_err(), &format!("GRANT ALL ON `{home}`.*"));
        assert!(!has_home(&system));
    });
}

#[test]
fn a_namesake_is_named_with_the_statements_that_remove_it() {
    on_both(|kind| {
        let system = System::new(kind, T);
        let [mut lost, mut new] = [1, 2].map(|id| admin(&system.db.url(), "TRM001", id));
        assert_eq!(lost.namesakes().unwrap(), []);
        assert_eq!(new.namesakes().unwrap_err().kind(), FaultKind::Transient);
        lost.install(&Install::default()).unwrap();
        assert_eq!(lost.namesakes().unwrap(), []);
        assert_eq!(admin(&system.db.url(), "OTHER", 3).namesakes().unwrap(), []);

        let findings = new.check().unwrap();
        let namesake = findings.iter().find(|it| it.message.contains("another system TRM001"));
        system.sql(namesake.unwrap().remedy.as_ref().unwrap());
        assert!(!lines_of(&new.check().unwrap()).contains("another system"));
    });
}

#[test]
fn what_is_not_ours_is_neither_used_nor_dropped() {
    on_both(|kind| {
        let mut system = System::new(kind, T);
        let home = system.home();
        system.sql(&format!("CREATE DATABASE {home}; CREATE TABLE {home}.notes (id int)"));
        assert_has(system.install(|_| {}).unwrap_err(), "holds what tjnl has not made");
        assert_eq!(system.admin.detach().unwrap(), [""; 0]);

        system.sql(&format!("DROP TABLE {home}.notes"));
        system.install(|_| {}).unwrap();
        let of_home = Server::shared(kind).url_as("root", &home);
        assert_has(lines_of(&admin(&of_home, "X", 1).check().unwrap()), "is tjnl's own");
        let stamp =
            |stamp: &str| format!("ALTER TABLE {home}.systems COMMENT 'tjnl format {stamp}'");
        for (other, words) in
            [("2, for the database x", "newer release"), ("1, for x", "serves another")]
        {
            system.sql(&stamp(other));
            assert_has(system.install(|_| {}).unwrap_err(), words);
            assert_has(system.admin.detach().unwrap_err(), words);
        }
        system.sql(&stamp(&format!("1, for the database {}", system.db.name())));

        system.sql(&format!(
            "CREATE TABLE {home}.notes (id int); DROP DATABASE {}",
            system.db.name()
        ));
        system.admin.detach().unwrap();
        let left =
            Server::shared(kind).connect().query(&format!("SHOW TABLES FROM {home}")).unwrap();
        assert_eq!(left.iter().map(|row| row.text(0).unwrap()).collect::<Vec<_>>(), ["notes"]);
        assert_has(lines_of(&system.admin.check().unwrap()), "does not exist");
    });
}

#[test]
fn databases_with_long_and_odd_names_do_not_mix() {
    on_both(|kind| {
        let server = Server::shared(kind);
        let start = format!("{:08x} it's `odd` {}", fastrand::u32(..), "x".repeat(43));
        let mut systems = ["a", "b"].map(|end| {
            let name = format!("{start}{end}");
            let quoted = format!("`{}`", name.replace('`', "``"));
            server.execute(&format!("CREATE DATABASE {quoted}; USE {quoted}; {T}"));
            let url = server
                .url_as("root", &name.bytes().map(|b| format!("%{b:02x}")).collect::<String>());
            let (mut admin, mut journal) = (admin(&url, "TRM001", 1), Recorder::default());
            assert_has(lines_of(&admin.check().unwrap()), "Note: tjnl keeps its objects in");
            journal.install(&mut admin, |_| {}).unwrap();
            (admin, journal)
        });
        systems[0].0.checkpoint(&Checkpoint::new("DAY", None).unwrap()).unwrap();
        let counts = systems.map(|(mut admin, mut journal)| {
            journal.run_once(&mut admin).unwrap();
            (journal.take_lines().len(), admin.detach().unwrap().len())
        });
        assert_eq!(counts, [(1, 8), (0, 8)]);
    });
}

#[test]
fn objects_of_format_1_open_whole() {
    on_both(|kind| {
        let db = Server::shared(kind).database_named("format_one");
        db.execute(&format!("{T}; INSERT INTO t VALUES (1)"));
        db.execute(include_str!("../fixtures/objects-1.sql"));
        let (mut admin, mut journal) = (admin(&db.url(), "TRM001", 0x5eed), Recorder::default());
        journal.install(&mut admin, |_| {}).unwrap();
        let row = db.connect().one("SELECT installation FROM tjnl_format_one.systems").unwrap();
        assert_eq!(row.text(0).unwrap(), "0123456789abcdef0123456789abcdef");

        db.execute(include_str!("../fixtures/requests-1.sql"));
        journal.run_once(&mut admin).unwrap();
        db.execute("CALL tjnl_format_one.checkpoint('APP', NULL)");
        journal.run_once(&mut admin).unwrap();
        let mut lines = journal.take_lines();
        lines.sort();
        assert_eq!(lines, ["checkpoint APP", "checkpoint DAY (7)", "t t; r t(1) for DW"]);
        assert_eq!(admin.detach().unwrap().len(), 8);
    });
}
