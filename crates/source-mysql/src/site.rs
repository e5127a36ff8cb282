//! Where one system captures: the server, the database, and the home of our objects beside it.

use std::path::Path;

use ring::digest::{SHA256, digest};
use tjnl_endpoint::SecretUrl;
use tjnl_model::admin::Owner;
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::{Connection, Flavor, Server, Target, quote_name, quote_text};
use tjnl_mysql_rows::Dialect;

use crate::settings::Settings;

/// The server's errors for a database that the account may not use, and for one that does not exist.
const DATABASE_DENIED: u16 = 1044;
const UNKNOWN_DATABASE: u16 = 1049;
const MAX_NAME_CHARS: usize = 64;
/// gh-ost and pt-online-schema-change name their tables `_orders_gho`, `_orders_new` and so on.
const WORK_TABLE_ENDINGS: [&str; 6] = ["_gho", "_ghc", "_ghk", "_del", "_new", "_old"];

#[derive(Clone, Debug)]
pub(crate) struct Site {
    pub(crate) target: Target,
    pub(crate) owner: Owner,
    pub(crate) settings: Settings,
    home: String,
}

impl Site {
    pub(crate) fn new(
        url: &SecretUrl,
        base: &Path,
        owner: Owner,
        settings: Settings,
    ) -> Result<Self, Fault> {
        let target = Target::parse(url, base)?;
        if target.database().is_empty() {
            let message = format!("{target} names no database; end the URL with /DATABASE");
            return Err(Fault::new(FaultKind::Config, message));
        }
        Ok(Self { home: home_of(target.database()), target, owner, settings })
    }

    pub(crate) fn database(&self) -> &str {
        self.target.database()
    }

    /// The database that holds our objects.
    pub(crate) fn home(&self) -> &str {
        &self.home
    }

    /// A table of the captured database, for a statement.
    pub(crate) fn quoted(&self, table: &str) -> String {
        format!("{}.{}", quote_name(self.database()), quote_name(table))
    }

    /// An object of the home, for a statement.
    pub(crate) fn in_home(&self, object: &str) -> String {
        format!("{}.{}", quote_name(&self.home), quote_name(object))
    }

    /// What stands for this system in the home's tables.
    pub(crate) fn journal(&self) -> String {
        format!("{:032x}", self.owner.journal_id)
    }

    /// The condition for this system's rows in the home's tables.
    pub(crate) fn own_rows(&self) -> String {
        format!("journal = {}", quote_text(&self.journal()))
    }

    /// It also succeeds once the database has been dropped, since the log has yet to be read up to that.
    pub(crate) fn connect(&self) -> Result<Connection, Fault> {
        self.connect_despite(&[UNKNOWN_DATABASE])
    }

    /// Connects even if the account has no right on the database, so that it can be told what it lacks.
    pub(crate) fn connect_without_rights(&self) -> Result<Connection, Fault> {
        self.connect_despite(&[UNKNOWN_DATABASE, DATABASE_DENIED])
    }

    /// Whether a base table of this name is captured.
    pub(crate) fn takes(&self, table: &str) -> bool {
        let scope = &self.owner.scope;
        scope.has_table(None, table) && (!is_work_table(table) || scope.names_table(None, table))
    }

    fn connect_despite(&self, codes: &[u16]) -> Result<Connection, Fault> {
        let mut sql = match self.target.connect() {
            Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => {
                return Ok(self.target.without_database().connect()?);
            }
            connected => connected?,
        };
        // A server that folds names would let us in, and then log every row under another name.
        let row = sql.one("SELECT DATABASE()")?;
        if let Some(name) = row.optional(0)?.filter(|name| *name != self.database()) {
            let message = format!(
                "the server calls the database {name:?}, and not {:?}; spell it so in the URL",
                self.database()
            );
            return Err(Fault::new(FaultKind::Config, message));
        }
        Ok(sql)
    }
}

pub(crate) fn dialect(server: Server) -> Dialect {
    match server.flavor {
        Flavor::MySql => Dialect::MySql,
        Flavor::MariaDb => Dialect::MariaDb,
    }
}

/// Sixteen hexadecimal digits that stand for a text of any length.
pub(crate) fn short_hash(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}

/// A name that would be too long ends in a hash of the whole, so that it stays its database's own.
fn home_of(database: &str) -> String {
    let whole = format!("tjnl_{database}");
    if whole.chars().count() <= MAX_NAME_CHARS {
        return whole;
    }
    let hash = short_hash(database);
    let start: String = whole.chars().take(MAX_NAME_CHARS - hash.len() - 1).collect();
    format!("{start}_{hash}")
}

fn is_work_table(table: &str) -> bool {
    let has_stem = |rest: &str, ending| rest.strip_suffix(ending).is_some_and(|it| !it.is_empty());
    table.strip_prefix('_').is_some_and(|rest| WORK_TABLE_ENDINGS.iter().any(|e| has_stem(rest, e)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_that_start_alike_have_homes_of_their_own() {
        assert_eq!(home_of("shop"), "tjnl_shop");
        let start = "é".repeat(59);
        assert_eq!(home_of(&start), format!("tjnl_{start}"));
        let [a, b] = ["a", "b"].map(|end| home_of(&format!("{start}{end}")));
        assert_ne!(a, b);
        assert_eq!([a, b].map(|home| home.chars().count()), [64, 64]);
    }

    #[test]
    fn only_the_names_that_migration_tools_use_are_work_tables() {
        for name in ["_t_gho", "_t_ghc", "_t_20260131120000_del", "_t_new", "__t_new", "_t_old"] {
            assert!(is_work_table(name), "{name}");
        }
        for name in ["orders_new", "_new", "__old", "_prisma_migrations"] {
            assert!(!is_work_table(name), "{name}");
        }
    }
}
