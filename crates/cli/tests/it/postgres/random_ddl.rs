//! Random changes of the schema, among writes, checkpoints and kills. The files must still equal
//! the tables.
//!
//! `TJNL_TEST_SEED` picks the seed, and `TJNL_TEST_ROUNDS` how many rounds of statements there are.

use std::time::Duration;
use std::{env, thread};

use fastrand::Rng;
use tjnl_testkit::postgres::Cluster;

use super::generator::Generator;
use super::system::{Period, Role, System};

/// A deadlock and a timeout. The application has one session, so only tjnl can cause them.
const CAUSED_BY_CAPTURE: [&str; 2] = ["40P01", "57014"];

struct Trial {
    system: System<'static>,
    seed: u64,
    rng: Rng,
    generator: Generator,
    /// All that has been done, as a script.
    log: Vec<String>,
    is_in_transaction: bool,
    checkpoints_seen: usize,
}

/// How many statements were tried, and how many of them the server took.
#[derive(Debug, Default)]
struct Tally {
    tried: usize,
    succeeded: usize,
}

#[test]
fn the_files_equal_the_tables_through_random_migrations_as_a_superuser() {
    try_migrations(Role::Superuser);
}

#[test]
fn the_files_equal_the_tables_through_random_migrations_as_a_plain_owner() {
    try_migrations(Role::Owner);
}

fn try_migrations(role: Role) {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut trial = Trial::new(role, setting("TJNL_TEST_SEED", 1));
    let (mut writes, mut changes) = (Tally::default(), Tally::default());
    for _ in 0..30 {
        trial.write(&mut writes);
    }
    trial.system.init("");
    trial.run_once();
    for _ in 0..setting("TJNL_TEST_ROUNDS", 60) {
        trial.round(&mut writes, &mut changes);
        trial.operate();
    }
    trial.kill();
    trial.run_once();
    assert_eq!(trial.checkpoints_seen, trial.system.next_id());
    trial.system.assert_healthy();
    for tally in [writes, changes] {
        assert!(tally.succeeded * 2 > tally.tried, "too few statements succeed: {tally:?}");
    }
}

impl Trial {
    fn new(role: Role, seed: u64) -> Self {
        let mut system = System::empty(Cluster::shared(), role);
        provide_for(&system);
        system.sql(include_str!("random_schema.sql"));
        let mut rng = Rng::with_seed(seed);
        let generator = Generator::new(rng.fork());
        let log = Vec::new();
        Self { system, seed, rng, generator, log, is_in_transaction: false, checkpoints_seen: 0 }
    }

    /// A few changes among writes, either as one transaction or each statement as its own.
    fn round(&mut self, writes: &mut Tally, changes: &mut Tally) {
        self.is_in_transaction = self.rng.u32(..3) == 0;
        if self.is_in_transaction {
            self.must("BEGIN");
        }
        let checkpoint = format!("SELECT tjnl.checkpoint('APP', '{}')", self.system.next_id());
        let has_checkpoint = self.rng.u32(..3) == 0;
        // It takes effect at the commit, wherever it is in its transaction.
        if has_checkpoint && self.is_in_transaction {
            self.must(&checkpoint);
        }
        for _ in 0..self.rng.u32(1..6) {
            self.write(writes);
            let statements = self.generator.change(&mut self.system.client);
            self.attempt(statements, changes);
            self.write(writes);
        }
        let is_undone = self.is_in_transaction && self.rng.u32(..8) == 0;
        if self.is_in_transaction {
            self.must(if is_undone { "ROLLBACK" } else { "COMMIT" });
        } else if has_checkpoint {
            self.must(&checkpoint);
        }
        if has_checkpoint && !is_undone {
            self.system.record();
        }
    }

    /// What an operator, or bad luck, does between rounds.
    fn operate(&mut self) {
        match (self.rng.u32(..10), self.system.is_running()) {
            (0..3, _) => {
                self.log.push(format!("-- tjnl checkpoint DAY --id {}", self.system.next_id()));
                let period = self.system.checkpoint();
                self.check(&period);
            }
            (3..5, false) => self.start(),
            (5, false) => self.run_once(),
            (3..5, true) => self.kill(),
            (5, true) => {
                // A checkpoint with no id is not compared. It only sets off the due re-sends.
                self.log.push("-- tjnl checkpoint CUT, killed".to_owned());
                let command = self.system.site.spawn("tjnl checkpoint CUT");
                thread::sleep(Duration::from_millis(self.rng.u64(..150)));
                drop(command);
                self.kill();
                self.start();
            }
            _ => {}
        }
    }

    fn start(&mut self) {
        self.log.push("-- tjnl run".to_owned());
        self.system.start();
    }

    fn kill(&mut self) {
        if let Some(run) = self.system.kill() {
            self.log.push("-- kill -9".to_owned());
            assert_eq!(run.status, None, "it had ended by itself: {}", run.stderr);
        }
    }

    fn run_once(&mut self) {
        self.log.push("-- tjnl run --once".to_owned());
        let period = self.system.run_once();
        self.check(&period);
    }

    fn check(&mut self, period: &Period) {
        let manifests = period.is_true().manifests.iter();
        self.checkpoints_seen += manifests.filter(|m| m["checkpoint_id"].is_string()).count();
    }

    fn write(&mut self, tally: &mut Tally) {
        let statements = self.generator.write(&mut self.system.client);
        self.attempt(statements, tally);
    }

    fn attempt(&mut self, statements: Vec<String>, tally: &mut Tally) {
        for sql in statements {
            if self.is_in_transaction {
                self.system.sql("SAVEPOINT attempt");
            }
            tally.tried += 1;
            let Err(error) = self.system.client.batch_execute(&sql) else {
                tally.succeeded += 1;
                self.log.push(format!("{sql};"));
                continue;
            };
            let error = error.as_db_error().expect("an answer from the server");
            self.log.push(format!("-- refused: {sql}: {}", error.message()));
            assert!(!CAUSED_BY_CAPTURE.contains(&error.code().code()), "{error}");
            if self.is_in_transaction {
                self.system.sql("ROLLBACK TO attempt");
            }
        }
    }

    fn must(&mut self, sql: &str) {
        self.log.push(format!("{sql};"));
        self.system.sql(sql);
    }
}

impl Drop for Trial {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}\n-- TJNL_TEST_SEED={}", self.log.join("\n"), self.seed);
        }
    }
}

/// Makes what the statements refer to and only a superuser can make.
fn provide_for(system: &System<'_>) {
    let System { database, user, .. } = system;
    let mut admin = Cluster::shared().client(database);
    admin.batch_execute("SET allow_in_place_tablespaces = on").unwrap();
    admin.batch_execute(&format!("CREATE TABLESPACE space_{database} LOCATION ''")).unwrap();
    system.as_admin(&format!(
        "GRANT CREATE ON TABLESPACE space_{database} TO {user};
         CREATE ROLE colleague_{database} ROLE {user};
         CREATE ROLE outsider_{database} ROLE {user};
         GRANT ALL ON SCHEMA public TO PUBLIC;
         CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler;
         CREATE FOREIGN DATA WRAPPER nothing;
         CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;
         GRANT USAGE ON FOREIGN SERVER nowhere TO {user};
         CREATE TYPE label;
         CREATE FUNCTION label_in(cstring) RETURNS label LANGUAGE internal STRICT AS 'textin';
         CREATE FUNCTION label_out(label) RETURNS cstring LANGUAGE internal STRICT AS 'textout';
         CREATE TYPE label (INPUT = label_in, OUTPUT = label_out, LIKE = text)"
    ));
}
