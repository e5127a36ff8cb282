//! What the account may do.
//!
//! Roles, wildcards and partial revokes make a list of grants hard to judge. So the server is asked to do
//! each thing, to an object that does not exist. It checks the right before it looks for the object, so
//! its error tells which of the two is lacking, and nothing is changed.

use std::io::BufRead;

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, printable};
use tjnl_mysql_connect::{Connection, DumpFrom, Error, Flavor, quote_name};

use crate::site::Site;

/// The server's errors for a lack of rights on a database, the server, a table, a column, a whole
/// operation and a routine.
const DENIALS: [u16; 6] = [1044, 1045, 1142, 1143, 1227, 1370];
/// Its errors for a database, a table to drop, a table, a log and a routine that does not exist, and for
/// a write while it is read-only. Each comes only after the rights have been checked.
const PAST_THE_CHECK: [u16; 6] = [1049, 1051, 1146, 1236, 1305, 1290];
const NO_SUCH_OBJECT: &str = "tjnl tests its rights 5f0c2a91";

/// A right on every object of a database, and a statement that needs it. `@` stands for an object.
type Probe = (&'static str, &'static str);

const SELECT: Probe = ("SELECT", "SELECT 1 FROM @");
const LOCK_TABLES: Probe = ("LOCK TABLES", "LOCK TABLES @ READ");
const TO_USE_HOME: [Probe; 5] = [
    SELECT,
    ("INSERT", "INSERT INTO @ VALUES ()"),
    ("UPDATE", "UPDATE @ SET a = 1"),
    ("DELETE", "DELETE FROM @"),
    ("EXECUTE", "CALL @()"),
];
const TO_MAKE_HOME: [Probe; 3] = [
    ("CREATE", "CREATE TABLE @ LIKE @"),
    ("DROP", "DROP TABLE @"),
    ("ALTER ROUTINE", "ALTER PROCEDURE @ COMMENT ''"),
];

pub(crate) fn is_denial(error: &Error) -> bool {
    error.code().is_some_and(|code| DENIALS.contains(&code))
}

/// The lack of a right to read the server's log, or to list its files.
pub(crate) fn replication_lack(sql: &mut Connection, right: &str) -> Result<Finding, Fault> {
    lack(sql, right, "*", right)
}

/// Whether the server would send this account its log. Only a request for the log tells that on both
/// kinds of server.
pub(crate) fn on_log(sql: &mut Connection, site: &Site) -> Result<Option<Finding>, Fault> {
    let dump = site.connect_without_rights()?.dump_to_end(DumpFrom::Offset { file: "", offset: 4 });
    let answer = dump.and_then(|mut dump| dump.fill_buf().map(drop).map_err(Error::from));
    match was_allowed(answer)? {
        true => Ok(None),
        false => replication_lack(sql, "REPLICATION SLAVE").map(Some),
    }
}

/// Without this right the catalog would hide the tables that the account may not read.
pub(crate) fn to_see_every_table(
    sql: &mut Connection,
    site: &Site,
) -> Result<Option<Finding>, Fault> {
    on_database_for(sql, site, SELECT)
}

pub(crate) fn on_database(sql: &mut Connection, site: &Site) -> Result<Option<Finding>, Fault> {
    // A lock needs SELECT too, so it tells nothing more without that.
    match to_see_every_table(sql, site)? {
        None => on_database_for(sql, site, LOCK_TABLES),
        lack => Ok(lack),
    }
}

/// `is_made` says that the home has all its objects, as when a DBA has run the script.
pub(crate) fn on_home(
    sql: &mut Connection,
    site: &Site,
    is_made: bool,
) -> Result<Option<Finding>, Fault> {
    let mut lacking = missing(sql, site.home(), &TO_USE_HOME)?;
    if !is_made {
        lacking.extend(missing(sql, site.home(), &TO_MAKE_HOME)?);
        if !is_granted_somewhere(sql, "CREATE ROUTINE")? {
            lacking.push("CREATE ROUTINE");
        }
    }
    match lacking.is_empty() {
        true => Ok(None),
        false => home_lack(sql, site, &lacking.join(", ")).map(Some),
    }
}

pub(crate) fn to_see_home(sql: &mut Connection, site: &Site) -> Result<Option<Finding>, Fault> {
    match missing(sql, site.home(), &[SELECT])?.first() {
        Some(right) => home_lack(sql, site, right).map(Some),
        None => Ok(None),
    }
}

pub(crate) fn home_lack(sql: &mut Connection, site: &Site, rights: &str) -> Result<Finding, Fault> {
    lack(sql, rights, &as_pattern(site.home()), "ALL")
}

/// The clause that lets a procedure use the home. On MariaDB a procedure has none of its definer's roles,
/// so where the rights come through a role, that role must be the definer.
pub(crate) fn definer(sql: &mut Connection, site: &Site) -> Result<&'static str, Fault> {
    if sql.server().flavor != Flavor::MariaDb
        || sql.one("SELECT CURRENT_ROLE()")?.bytes(0).is_none()
    {
        return Ok("");
    }
    let mut without_role = site.connect()?;
    without_role.execute("SET ROLE NONE")?;
    let has_own_rights = missing(&mut without_role, site.home(), &TO_USE_HOME)?.is_empty();
    Ok(if has_own_rights { "" } else { "DEFINER = CURRENT_ROLE " })
}

/// A database's name as `GRANT` takes it. An underscore is left a wildcard, which matches itself: a
/// server with partial revokes would take its escape for part of the name.
pub(crate) fn as_pattern(database: &str) -> String {
    quote_name(&database.replace('\\', r"\\").replace('%', r"\%"))
}

fn on_database_for(
    sql: &mut Connection,
    site: &Site,
    probe: Probe,
) -> Result<Option<Finding>, Fault> {
    let Some(right) = missing(sql, site.database(), &[probe])?.pop() else { return Ok(None) };
    lack(sql, right, &as_pattern(site.database()), "SELECT, LOCK TABLES").map(Some)
}

fn missing(
    sql: &mut Connection,
    database: &str,
    probes: &[Probe],
) -> Result<Vec<&'static str>, Fault> {
    let mut lacking = Vec::new();
    for (right, statement) in probes {
        let mut pieces = statement.split('@');
        let start = pieces.next().unwrap_or_default().to_owned();
        // Each object has a name of its own, or the statement would be refused for naming one twice.
        let statement = pieces.enumerate().fold(start, |text, (number, piece)| {
            format!("{text}{}.`{NO_SUCH_OBJECT} {number}`{piece}", quote_name(database))
        });
        if !was_allowed(sql.query(&statement).map(drop))? {
            lacking.push(*right);
        }
    }
    Ok(lacking)
}

fn was_allowed(answer: Result<(), Error>) -> Result<bool, Fault> {
    match answer {
        Err(error) if is_denial(&error) => Ok(false),
        Err(error) if !error.code().is_some_and(|code| PAST_THE_CHECK.contains(&code)) => {
            Err(error.into())
        }
        _ => Ok(true),
    }
}

/// For the one right that no harmless statement needs. If it is granted on another database alone, the
/// installation finds that out, and undoes itself.
fn is_granted_somewhere(sql: &mut Connection, right: &str) -> Result<bool, Fault> {
    let grants = sql.query("SHOW GRANTS")?;
    let mut lines = grants.iter().filter_map(|row| row.bytes(0)).map(String::from_utf8_lossy);
    Ok(lines.any(|line| line.contains(right) || line.starts_with("GRANT ALL")))
}

fn lack(sql: &mut Connection, rights: &str, on: &str, to_grant: &str) -> Result<Finding, Fault> {
    let row = sql.one("SELECT CURRENT_USER()")?;
    let (user, host) = row.text(0)?.rsplit_once('@').unwrap_or_default();
    let account = format!("{}@{}", quote_name(user), quote_name(host));
    let what = printable(&format!("the account {account} lacks {rights} on {on}.*"));
    Ok(Finding::new(Severity::Lack, what)
        .remedy(format!("GRANT {to_grant} ON {on}.* TO {account};")))
}
