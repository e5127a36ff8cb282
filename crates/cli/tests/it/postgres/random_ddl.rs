//! Random changes of the schema, among writes, checkpoints and kills. The files must still equal
//! the tables.
//!
//! `TJNL_TEST_SEED` picks the seed, and `TJNL_TEST_ROUNDS` how many rounds of statements there are.

use tjnl_testkit::postgres::Cluster;

use super::blanks::GRAMMAR;
use super::system::{Postgres, Role, System};
use crate::replay::{Generator, Operator, Tally, setting};

/// A deadlock and a timeout. The application has one session, so only tjnl can cause them.
const CAUSED_BY_CAPTURE: [&str; 2] = ["40P01", "57014"];

struct Trial {
    operator: Operator<Postgres<'static>>,
    generator: Generator,
    is_in_transaction: bool,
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
    let mut trial = Trial::new(role, setting("TJNL_TEST_SEED", 1));
    let (mut writes, mut changes) = (Tally::default(), Tally::default());
    for _ in 0..30 {
        trial.write(&mut writes);
    }
    trial.operator.system.init("");
    trial.operator.run_once();
    for _ in 0..setting("TJNL_TEST_ROUNDS", 60) {
        trial.round(&mut writes, &mut changes);
        trial.operator.operate();
    }
    trial.operator.finish([writes, changes]);
}

impl Trial {
    fn new(role: Role, seed: u64) -> Self {
        let mut system = System::empty(Cluster::shared(), role);
        provide_for(&system);
        system.sql(include_str!("random_schema.sql"));
        let mut operator = Operator::new(system, seed);
        let generator = Generator::new(&GRAMMAR, operator.rng.fork());
        Self { operator, generator, is_in_transaction: false }
    }

    /// A few changes among writes, either as one transaction or each statement as its own.
    fn round(&mut self, writes: &mut Tally, changes: &mut Tally) {
        self.is_in_transaction = self.operator.rng.u32(..3) == 0;
        if self.is_in_transaction {
            self.must("BEGIN");
        }
        let checkpoint =
            format!("SELECT tjnl.checkpoint('APP', '{}')", self.operator.system.next_id());
        let has_checkpoint = self.operator.rng.u32(..3) == 0;
        // It takes effect at the commit, wherever it is in its transaction.
        if has_checkpoint && self.is_in_transaction {
            self.must(&checkpoint);
        }
        for _ in 0..self.operator.rng.u32(1..6) {
            self.write(writes);
            let statements = self.generator.change(&mut self.operator.system.client);
            self.attempt(statements, changes);
            self.write(writes);
        }
        let is_undone = self.is_in_transaction && self.operator.rng.u32(..8) == 0;
        if self.is_in_transaction {
            self.must(if is_undone { "ROLLBACK" } else { "COMMIT" });
        } else if has_checkpoint {
            self.must(&checkpoint);
        }
        if has_checkpoint && !is_undone {
            self.operator.system.record();
        }
    }

    fn write(&mut self, tally: &mut Tally) {
        let statements = self.generator.write(&mut self.operator.system.client);
        self.attempt(statements, tally);
    }

    fn attempt(&mut self, statements: Vec<String>, tally: &mut Tally) {
        for sql in statements {
            if self.is_in_transaction {
                self.operator.system.sql("SAVEPOINT attempt");
            }
            tally.tried += 1;
            let Err(error) = self.operator.system.client.batch_execute(&sql) else {
                tally.succeeded += 1;
                self.operator.log.push(format!("{sql};"));
                continue;
            };
            let error = error.as_db_error().expect("an answer from the server");
            self.operator.log.push(format!("-- refused: {sql}: {}", error.message()));
            assert!(!CAUSED_BY_CAPTURE.contains(&error.code().code()), "{error}");
            if self.is_in_transaction {
                self.operator.system.sql("ROLLBACK TO attempt");
            }
        }
    }

    fn must(&mut self, sql: &str) {
        self.operator.log.push(format!("{sql};"));
        self.operator.system.sql(sql);
    }
}

/// Makes what the statements refer to and only a superuser can make.
fn provide_for(system: &System<'_>) {
    let Postgres { database, user, .. } = &**system;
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
