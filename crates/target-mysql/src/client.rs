//! A connection, with the settings under which a copy is written.

use tjnl_apply::target::{Access, WriteError};
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::{Connection, Error, Flavor, Server, Target};

/// A source may have 0 in an AUTO_INCREMENT column, zero dates, and the 31st of February.
const LAX_MODE: &str = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";
const LOCK_NAME: &str = "CONCAT('tjnl_apply_', LEFT(SHA2(LOWER(DATABASE()), 256), 40))";
const LOCK_PATIENCE_SECONDS: u32 = 10;
/// Frees the copy's lock if the machine that holds it has vanished.
const IDLE_SECONDS: u32 = 900;
/// The most SQL in one statement, unless one row needs more.
const STATEMENT_BYTES: usize = 1 << 20;
/// It has the first collation that tells all text apart.
const OLDEST_MYSQL: (u16, u16, u16) = (8, 0, 17);
const OLDEST_MARIADB: (u16, u16, u16) = (10, 11, 0);

pub(crate) const DUPLICATE_KEY: &[u16] = &[1062, 1586];
pub(crate) const BROKEN_FOREIGN_KEY: &[u16] = &[1216, 1217, 1451, 1452];
/// A value is out of range, too long, or not of its column's type or character set.
pub(crate) const UNFIT_VALUE: &[u16] = &[
    1264, 1265, 1267, 1270, 1271, 1292, 1300, 1366, 1367, 1406, 1416, 1690, 1918, 3140, 3141, 3143,
    3146, 3157, 3158, 3643, 3854, 3988, 4079, 6136, 6138,
];
/// NULL, a lack of a default, a long row, a check, a partition, a trigger's signal or a deep cascade.
const OTHER_REFUSALS: &[u16] =
    &[1048, 1364, 1118, 3819, 4025, 1526, 1442, 1643, 1644, 1761, 1762, 3008];

pub(crate) struct Client {
    pub(crate) connection: Connection,
    checks_foreign_keys: bool,
}

impl Client {
    pub(crate) fn connect(target: &Target, access: Access) -> Result<Self, Fault> {
        let mut connection = target.connect()?;
        let server = connection.server();
        let is_mariadb = server.flavor == Flavor::MariaDb;
        if server.version < if is_mariadb { OLDEST_MARIADB } else { OLDEST_MYSQL } {
            let text = format!(
                "{target} is {server}, and a copy needs MySQL 8.0.17 or MariaDB 10.11, or a later one"
            );
            return Err(Fault::new(FaultKind::Config, text));
        }
        let isolation = match access {
            Access::Read => "REPEATABLE READ",
            Access::Write => "READ COMMITTED",
        };
        // MariaDB would turn a long list into a table, whose columns compare in another way.
        let own = match is_mariadb {
            true => ", in_predicate_conversion_threshold = 0, check_constraint_checks = 1",
            false => "",
        };
        connection.execute(&format!(
            "SET sql_mode = 'STRICT_ALL_TABLES,{LAX_MODE}', foreign_key_checks = 1, unique_checks = 1,
                 lock_wait_timeout = {LOCK_PATIENCE_SECONDS}{own},
                 innodb_lock_wait_timeout = {LOCK_PATIENCE_SECONDS};
             SET SESSION TRANSACTION ISOLATION LEVEL {isolation}"
        ))?;
        if access == Access::Write {
            connection.execute(&format!("SET wait_timeout = {IDLE_SECONDS}"))?;
        }
        Ok(Self { connection, checks_foreign_keys: true })
    }

    pub(crate) fn server(&self) -> Server {
        self.connection.server()
    }

    /// How many bytes of values one statement should have at most.
    pub(crate) fn statement_bytes(&self) -> usize {
        STATEMENT_BYTES.min(self.connection.max_statement_bytes() / 4)
    }

    /// Waits until no other session writes a copy in this database. The lock outlasts the commits that
    /// table changes make, and a statement that goes on after its client has died.
    pub(crate) fn lock(&mut self) -> Result<(), Fault> {
        let sql = format!("SELECT GET_LOCK({LOCK_NAME}, {LOCK_PATIENCE_SECONDS})");
        if self.connection.one(&sql)?.optional(0)? == Some("1") {
            return Ok(());
        }
        let text = "another applier has a transaction open in this database of the target, and \
             only one may write at a time";
        Err(Fault::new(FaultKind::Transient, text))
    }

    pub(crate) fn unlock(&mut self) -> Result<(), Error> {
        self.connection.execute(&format!("DO RELEASE_LOCK({LOCK_NAME})")).map(drop)
    }

    /// While foreign keys are not checked, their actions do not run either.
    pub(crate) fn check_foreign_keys(&mut self, checks: bool) -> Result<(), Error> {
        if self.checks_foreign_keys != checks {
            self.connection.execute(&format!("SET foreign_key_checks = {}", u8::from(checks)))?;
            self.checks_foreign_keys = checks;
        }
        Ok(())
    }

    /// Runs a statement that strict mode would refuse, and counts its warnings.
    pub(crate) fn execute_laxly(&mut self, sql: &str) -> Result<u64, Error> {
        self.connection.execute(&format!("SET sql_mode = '{LAX_MODE}'"))?;
        let outcome = self.connection.execute(sql).map(|_| self.connection.warnings());
        self.connection.execute(&format!("SET sql_mode = 'STRICT_ALL_TABLES,{LAX_MODE}'"))?;
        outcome
    }

    pub(crate) fn finds(&mut self, sql: &str) -> Result<bool, Error> {
        Ok(!self.connection.query(&format!("{sql} LIMIT 1"))?.is_empty())
    }
}

pub(crate) fn is_among(error: &Error, codes: &[u16]) -> bool {
    error.code().is_some_and(|code| codes.contains(&code))
}

/// Whether the rows are to blame. These errors undo just their statement, and others may undo more.
pub(crate) fn is_about_rows(error: &Error) -> bool {
    let lists = [DUPLICATE_KEY, BROKEN_FOREIGN_KEY, UNFIT_VALUE, OTHER_REFUSALS];
    lists.iter().any(|codes| is_among(error, codes))
}

pub(crate) fn failure(error: Error) -> WriteError {
    WriteError::Fault(error.into())
}

/// The error of a statement that the rows may be to blame for.
pub(crate) fn rejection(error: Error, row: Option<usize>) -> WriteError {
    match is_about_rows(&error) {
        true => WriteError::Rejected { row, why: error.to_string() },
        false => failure(error),
    }
}
