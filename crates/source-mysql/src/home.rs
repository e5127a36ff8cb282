//! The database that holds our objects: making it, recognising it, and taking it down.
//!
//! All systems that capture one database share its home. Each table's comment is a *stamp*, which gives the
//! version of the objects and the database that they serve. It comes into being with the table, so
//! whatever an interrupted installation has left is known for ours.

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, FaultKind, Remedy, printable};
use tjnl_mysql_connect::{Connection, quote_name, quote_text};

use crate::catalog::{Listed, list_in};
use crate::rights;
use crate::site::{Site, short_hash};

const FORMAT: u32 = 1;
const STAMP_START: &str = "tjnl format ";
/// How long to wait for another installation or detachment, or for a transaction that uses an object.
const PATIENCE_SECONDS: u32 = 10;

/// In the order of their making. They are dropped in the opposite one.
const TABLES: [(&str, &str); 3] = [
    (
        "systems",
        "(
  journal CHAR(32) NOT NULL PRIMARY KEY,
  name VARCHAR(8) NOT NULL,
  installation CHAR(32) NOT NULL,
  last_request BIGINT NOT NULL,
  handed_over BIGINT NOT NULL,
  touched CHAR(32) NOT NULL
)",
    ),
    (
        "requests",
        "(
  journal CHAR(32) NOT NULL,
  number BIGINT NOT NULL,
  kind VARCHAR(16) NOT NULL,
  detail MEDIUMTEXT NOT NULL,
  PRIMARY KEY (journal, number)
)",
    ),
    (
        "markers",
        "(
  marker CHAR(36) NOT NULL PRIMARY KEY,
  name VARCHAR(32) NOT NULL,
  id VARCHAR(128)
)",
    ),
];

/// The application calls the last. A function would be one statement, and so atomic by itself, but a
/// server with a binary log lets only SUPER make one.
const PROCEDURES: [(&str, &str); 3] = [
    ("mark", include_str!("sql/mark.sql")),
    ("mark_alone", include_str!("sql/mark_alone.sql")),
    ("checkpoint", include_str!("sql/checkpoint.sql")),
];

/// What the database of the home's name holds.
pub(crate) struct Home {
    exists: bool,
    tables: Vec<Listed>,
    routines: Vec<String>,
}

impl Home {
    pub(crate) fn read(sql: &mut Connection, site: &Site) -> Result<Self, Fault> {
        let name = quote_text(site.home());
        let mut names = |query: String| -> Result<Vec<String>, Fault> {
            sql.query(&query)?.iter().map(|row| Ok(row.text(0)?.to_owned())).collect()
        };
        let databases = names(format!(
            "SELECT schema_name FROM information_schema.schemata WHERE schema_name = {name}"
        ))?;
        // MariaDB would not tell the routines of `tjnl_shop` from those of `tjnl_Shop`.
        let of_home = |column| format!("{column} = {name} AND HEX({column}) = HEX({name})");
        let routines = names(format!(
            "SELECT routine_name FROM information_schema.routines WHERE {}",
            of_home("routine_schema")
        ))?;
        let exists = databases.iter().any(|it| it == site.home());
        Ok(Self { exists, tables: list_in(sql, site.home(), None)?, routines })
    }

    /// Whether it has every object.
    pub(crate) fn is_whole(&self) -> bool {
        TABLES.iter().all(|(name, _)| self.has_table(name))
            && PROCEDURES.iter().all(|(name, _)| self.has_routine(name))
    }

    /// Says so if one of our objects has been dropped since the installation.
    pub(crate) fn damage(&self, site: &Site) -> Option<Finding> {
        let tables = TABLES.iter().filter(|(name, _)| !self.has_table(name));
        let procedures = PROCEDURES.iter().filter(|(name, _)| !self.has_routine(name));
        let (name, _) = tables.chain(procedures).next()?;
        let what = printable(&format!(
            "{}.{name} is gone, and a restart of capture makes it anew",
            site.home()
        ));
        Some(Finding::new(Severity::Lack, what).operation(Remedy::RestartWithoutSnapshot))
    }

    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.tables.iter().any(|table| table.name == name)
    }

    /// Why this system must not touch it.
    pub(crate) fn obstacle(&self, site: &Site) -> Option<Finding> {
        let is_ours = self.tables.iter().any(|table| is_stamp(&table.comment));
        let mut of_our_names =
            self.tables.iter().filter(|table| TABLES.iter().any(|(name, _)| table.name == *name));
        match of_our_names.find_map(|table| misfit(site, &table.comment)) {
            None if !is_ours && (!self.tables.is_empty() || !self.routines.is_empty()) => {
                misfit(site, "")
            }
            lack => lack,
        }
    }

    /// Makes what it lacks.
    pub(crate) fn complete(&self, sql: &mut Connection, site: &Site) -> Result<(), Fault> {
        if self.is_whole() {
            return Ok(());
        }
        for statement in self.statements(site, rights::definer(sql, site)?) {
            match sql.execute(&statement) {
                Err(error) if rights::is_denial(&error) => {
                    let lack = rights::home_lack(sql, site, "a right to make tjnl's objects")?;
                    return crate::check::refuse([&lack]);
                }
                done => done?,
            };
        }
        Ok(())
    }

    /// Drops what has been made since this was read.
    pub(crate) fn restore(&self, sql: &mut Connection, site: &Site) -> Result<(), Fault> {
        Self::read(sql, site)?.drop_all_but(self, sql, site).map(drop)
    }

    /// Drops our objects, and the database unless it holds others. It says what it has dropped.
    pub(crate) fn remove(&self, sql: &mut Connection, site: &Site) -> Result<Vec<String>, Fault> {
        self.drop_all_but(&Self::absent(), sql, site)
    }

    fn absent() -> Self {
        Self { exists: false, tables: Vec::new(), routines: Vec::new() }
    }

    fn has_routine(&self, name: &str) -> bool {
        self.routines.iter().any(|routine| routine == name)
    }

    fn statements(&self, site: &Site, definer: &str) -> Vec<String> {
        let (home, text) = (quote_name(site.home()), "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin");
        let database = (!self.exists).then(|| format!("CREATE DATABASE {home} {text}"));
        let mut statements: Vec<_> = database.into_iter().chain([format!("USE {home}")]).collect();
        for (name, columns) in TABLES.iter().filter(|(name, _)| !self.has_table(name)) {
            let options = format!("ENGINE = InnoDB {text} COMMENT {}", quote_text(&stamp(site)));
            statements.push(format!("CREATE TABLE {name} {columns} {options}"));
        }
        for (name, rest) in PROCEDURES.iter().filter(|(name, _)| !self.has_routine(name)) {
            statements.push(format!("CREATE {definer}PROCEDURE `{name}`{}", rest.trim_end()));
        }
        statements
    }

    /// Where the database goes, that is one statement. Otherwise `markers` goes first: an application's open
    /// transaction can hold up only that, and then nothing has changed.
    fn drop_all_but(
        &self,
        kept: &Self,
        sql: &mut Connection,
        site: &Site,
    ) -> Result<Vec<String>, Fault> {
        if !self.exists {
            return Ok(Vec::new());
        }
        let tables = TABLES.iter().rev().map(|(name, _)| ("table", *name));
        let mut objects: Vec<_> =
            tables.filter(|(_, name)| self.has_table(name) && !kept.has_table(name)).collect();
        let procedures = PROCEDURES.iter().rev().map(|(name, _)| ("procedure", *name));
        let procedures = procedures.filter(|(_, it)| self.has_routine(it) && !kept.has_routine(it));
        // A stamped table outlasts the procedures, so that they are never taken for another's.
        let before_last = objects.len().saturating_sub(1);
        objects.splice(before_last..before_last, procedures);
        let home = quote_name(site.home());
        let describe =
            |(kind, name): &(&str, &str)| printable(&format!("the {kind} {}.{name}", site.home()));
        let mut dropped: Vec<_> = objects.iter().map(describe).collect();
        sql.execute(&format!("USE {home}"))?;
        let events = sql.query("SHOW EVENTS").map_or(0, |events| events.len());
        if !kept.exists && objects.len() == self.tables.len() + self.routines.len() + events {
            sql.execute(&format!("DROP DATABASE {home}"))?;
            dropped.push(printable(&format!("the database {}", site.home())));
        } else {
            for (kind, name) in &objects {
                sql.execute(&format!("DROP {kind} `{name}`"))?;
            }
        }
        Ok(dropped)
    }
}

/// Keeps other installations and detachments off this home until the connection ends.
pub(crate) fn lock(sql: &mut Connection, site: &Site) -> Result<(), Fault> {
    sql.execute(&format!("SET SESSION lock_wait_timeout = {PATIENCE_SECONDS}"))?;
    let busy = "another process is starting or detaching capture in this database";
    take_lock(sql, site.home(), PATIENCE_SECONDS, busy)
}

/// Takes a lock of the session's, which is no lock on any table.
pub(crate) fn take_lock(
    sql: &mut Connection,
    subject: &str,
    wait_seconds: u32,
    if_busy: &'static str,
) -> Result<(), Fault> {
    let row =
        sql.one(&format!("SELECT GET_LOCK('tjnl {}', {wait_seconds})", short_hash(subject)))?;
    match row.optional(0)? {
        Some("1") => Ok(()),
        _ => Err(Fault::new(FaultKind::Transient, if_busy)),
    }
}

/// What makes the home, for the `mysql` client.
pub(crate) fn script(site: &Site) -> String {
    let statements = Home::absent().statements(site, "");
    let (database, home) = (rights::as_pattern(site.database()), rights::as_pattern(site.home()));
    let grants = [
        "REPLICATION SLAVE, REPLICATION CLIENT ON *".to_owned(),
        format!("SELECT, LOCK TABLES ON {database}"),
        format!("SELECT, INSERT, UPDATE, DELETE, EXECUTE ON {home}"),
    ];
    let grants = grants.map(|grant| format!("--   GRANT {}.* TO account;\n", printable(&grant)));
    format!(
        "-- tjnl's objects, for the mysql or mariadb client. Once they exist, tjnl's account needs only:\n\
         {}SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION';\n\
         DELIMITER //\n{}//\nDELIMITER ;\n",
        grants.concat(),
        statements.join("//\n")
    )
}

/// Whether a table with this comment is one of ours, of any version and for any database.
pub(crate) fn is_stamp(comment: &str) -> bool {
    format_of(comment).is_some()
}

/// Why a table of the home that has this comment is not for this system to use.
pub(crate) fn misfit(site: &Site, comment: &str) -> Option<Finding> {
    let (what, remedy) = match format_of(comment) {
        _ if comment == stamp(site) => return None,
        Some(format) if format > FORMAT => ("is of a newer release of tjnl", "use that release"),
        Some(_) => ("serves another database", "detach the systems of that database"),
        None => ("holds what tjnl has not made", "move that to a database of another name"),
    };
    let what = format!("tjnl keeps its objects in the database {:?}, which {what}", site.home());
    Some(Finding::new(Severity::Lack, what).remedy(remedy))
}

fn stamp(site: &Site) -> String {
    format!("{STAMP_START}{FORMAT}, for the database {}", site.database())
}

fn format_of(comment: &str) -> Option<u32> {
    comment.strip_prefix(STAMP_START)?.split_once(',')?.0.parse().ok()
}
