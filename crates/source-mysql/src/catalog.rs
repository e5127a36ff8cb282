//! The tables of the captured database, as the server describes them now.

use std::collections::{BTreeMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use tjnl_model::{Fault, FaultKind, Remedy, printable};
use tjnl_mysql_binlog::Reference;
use tjnl_mysql_connect::{Connection, Flavor, quote_text};
use tjnl_mysql_rows::Shape;

use crate::cascades::CascadeGraph;
use crate::settings::Cascades;
use crate::site::{Site, dialect};
use crate::variables::Variables;
use crate::{check, rights};

/// A base table.
#[derive(Clone)]
pub(crate) struct Described {
    pub(crate) name: String,
    pub(crate) column_names: Vec<String>,
    /// `None` if some column cannot be read, which is then its problem.
    pub(crate) shape: Option<Shape>,
    pub(crate) problem: Option<Problem>,
    /// The foreign keys whose actions change it, unless the server logs what they do.
    pub(crate) cascades: Vec<Reference>,
    /// What its layout says of those keys, where they are left to a copy's target. Otherwise it is empty.
    pub(crate) note_for_copies: String,
    /// Whether some generated column is stored, and so may be worked out anew when the table is rebuilt.
    pub(crate) has_stored_generated: bool,
    pub(crate) estimated_rows: u64,
}

/// Why a table cannot be captured.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Problem {
    /// A clause that calls the table "it".
    pub(crate) what: String,
    pub(crate) remedy: String,
    /// Whether even the rows that the log has cannot be passed on. A cascade leaves those sound.
    pub(crate) stops_rows: bool,
}

/// A table, a view or a sequence.
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) comment: String,
    engine: String,
    estimated_rows: u64,
}

/// The rows of a query, by their first cell.
pub(crate) type Grouped = BTreeMap<String, Vec<Vec<Option<String>>>>;

/// The server's warnings for a wait for a lock, a deadlock, an interruption, and DDL that is under way.
const TABLE_SKIPPED: [u16; 4] = [1205, 1213, 1317, 1684];
/// MariaDB may skip a table without waiting at all, and most DDL has let go of it well within this time.
const DDL_PATIENCE: Duration = Duration::from_secs(10);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);
const VERSIONED: &str = "SYSTEM VERSIONED";
const LEAVE_OUT: &str = "leave the table out of `tables`";

impl Listed {
    pub(crate) fn is_table(&self) -> bool {
        self.kind == "BASE TABLE" || self.kind == VERSIONED
    }
}

/// The base tables with exactly these names, or all of them, in the order of their names. It fails if the
/// account's rights could hide one.
pub(crate) fn read(
    sql: &mut Connection,
    site: &Site,
    names: Option<&[String]>,
) -> Result<Vec<Described>, Fault> {
    if names.is_some_and(<[_]>::is_empty) {
        return Ok(Vec::new());
    }
    check::refuse(&rights::to_see_every_table(sql, site)?)?;
    let mut listed = list_in(sql, site.database(), names)?;
    listed.retain(Listed::is_table);
    let dialect = dialect(sql.server());
    let quoted: Option<Vec<_>> = names.map(|names| names.iter().map(|it| quote_text(it)).collect());
    let query = Shape::catalog_query(dialect, &quote_text(site.database()), quoted.as_deref());
    let mut columns = grouped(sql, &query)?;
    let query = format!(
        "SELECT table_name FROM information_schema.columns
         WHERE table_schema = {}{} AND extra LIKE '%STORED GENERATED%'",
        quote_text(site.database()),
        and_named(names)
    );
    let stored_generated = grouped(sql, &query)?;
    let graph = match logs_cascades(sql)? {
        true => CascadeGraph::default(),
        false => CascadeGraph::read(sql, site, names)?,
    };
    let mut tables = Vec::new();
    for entry in listed {
        // A table that has no columns by now was dropped between the two queries.
        let Some(rows) = columns.remove(&entry.name) else { continue };
        let shape = Shape::from_catalog(dialect, &rows);
        let column_names = match &shape {
            Ok(shape) => shape.columns().into_iter().map(|column| column.name).collect(),
            Err(_) => column_names(&rows),
        };
        let unreadable = shape.as_ref().err().map(|error| Problem {
            what: error.to_string(),
            remedy: format!("change that, or {LEAVE_OUT}"),
            stops_rows: true,
        });
        let problem = storage_problem(site, &entry).or(unreadable);
        tables.push(Described {
            column_names,
            shape: shape.ok(),
            problem: problem.or_else(|| cascade_problem(site, &graph, &entry.name)),
            cascades: graph.reaching(&entry.name).cloned().collect(),
            note_for_copies: match site.settings.cascades {
                Some(Cascades::Ignore) => graph.note_for_copies(&entry.name),
                _ => String::new(),
            },
            has_stored_generated: stored_generated.contains_key(&entry.name),
            estimated_rows: entry.estimated_rows,
            name: entry.name,
        });
    }
    Ok(tables)
}

/// All that has a table's name in the captured database.
pub(crate) fn list(sql: &mut Connection, site: &Site) -> Result<Vec<Listed>, Fault> {
    list_in(sql, site.database(), None)
}

pub(crate) fn logs_cascades(sql: &mut Connection) -> Result<bool, Fault> {
    Ok(Variables::read(sql)?.logs_cascades())
}

pub(crate) fn unchosen_cascade(table: &str) -> Problem {
    let what = "the server does not log what a foreign key's cascade does to it".to_owned();
    Problem { what, remedy: cascade_choice(&printable(table)), stops_rows: false }
}

pub(crate) fn cascade_choice(child: &str) -> String {
    format!(
        "choose with {}: \"resend\" sends {child} anew by the next checkpoint after its parent has \
         lost or changed a key; \"ignore\" is for a target with the same foreign keys",
        Remedy::ChooseCascades
    )
}

/// Runs a query whose first cell is a table's name. The server may take two names that differ in case
/// for one, so its order and its conditions are not relied on.
pub(crate) fn grouped(sql: &mut Connection, query: &str) -> Result<Grouped, Fault> {
    let start = Instant::now();
    loop {
        let groups = read_groups(sql, query)?;
        match skipped_table(sql)? {
            None => return Ok(groups),
            Some(_) if start.elapsed() < DDL_PATIENCE => thread::sleep(BETWEEN_TRIES),
            Some(why) => {
                let message =
                    format!("a migration keeps a table's definition from being read ({why})");
                return Err(Fault::new(FaultKind::Transient, message));
            }
        }
    }
}

fn read_groups(sql: &mut Connection, query: &str) -> Result<Grouped, Fault> {
    let mut groups = Grouped::new();
    sql.start_rows(query)?;
    while let Some(cells) = sql.next_row()? {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let row: Vec<_> = cells.map(|cell| cell.map(text)).collect();
        groups.entry(cell(&row, 0).to_owned()).or_default().push(row);
    }
    Ok(groups)
}

/// A cell of a [grouped] row. NULL is empty.
pub(crate) fn cell(row: &[Option<String>], at: usize) -> &str {
    row.get(at).and_then(Option::as_deref).unwrap_or("")
}

/// Narrows a query of `information_schema` to these tables, if there is a list.
pub(crate) fn and_named(names: Option<&[String]>) -> String {
    let Some(names) = names else { return String::new() };
    let quoted: Vec<_> = names.iter().map(|name| quote_text(name)).collect();
    format!(" AND table_name IN ({})", quoted.join(", "))
}

pub(crate) fn list_in(
    sql: &mut Connection,
    database: &str,
    names: Option<&[String]>,
) -> Result<Vec<Listed>, Fault> {
    sql.execute(match sql.server().flavor {
        // Otherwise the estimates may be a day old, and a key that the server has added may be hidden.
        Flavor::MySql => {
            "SET SESSION information_schema_stats_expiry = 0
             /*!80030 , show_gipk_in_create_table_and_information_schema = ON */"
        }
        // Each broken view has a warning too, and those must not crowd out one that matters.
        Flavor::MariaDb => "SET SESSION max_error_count = 65535",
    })?;
    let query = format!(
        "SELECT table_name, table_type, engine, table_rows, table_comment
         FROM information_schema.tables WHERE table_schema = {}{}",
        quote_text(database),
        and_named(names)
    );
    let wanted: Option<HashSet<_>> = names.map(|names| names.iter().collect());
    let mut tables = grouped(sql, &query)?;
    tables.retain(|name, _| wanted.as_ref().is_none_or(|wanted| wanted.contains(name)));
    let entry = |row: Vec<_>| Listed {
        name: cell(&row, 0).to_owned(),
        kind: cell(&row, 1).to_owned(),
        engine: cell(&row, 2).to_owned(),
        estimated_rows: cell(&row, 3).parse().unwrap_or(0),
        comment: cell(&row, 4).to_owned(),
    };
    Ok(tables.into_values().flatten().map(entry).collect())
}

/// Where MariaDB cannot lock a table's definition, its catalog leaves the table out and only warns. The
/// table would be taken for dropped, or for one with no foreign keys.
fn skipped_table(sql: &mut Connection) -> Result<Option<String>, Fault> {
    if sql.warnings() == 0 || sql.server().flavor != Flavor::MariaDb {
        return Ok(None);
    }
    for warning in sql.query("SHOW WARNINGS")? {
        if TABLE_SKIPPED.contains(&warning.parse(1)?) {
            return Ok(Some(printable(warning.text(2)?)));
        }
    }
    Ok(None)
}

/// Of the rows of [`Shape::catalog_query`], those at the position 0 are no columns.
fn column_names(rows: &[Vec<Option<String>>]) -> Vec<String> {
    rows.iter().filter(|row| cell(row, 1) != "0").map(|row| cell(row, 2).to_owned()).collect()
}

fn storage_problem(site: &Site, entry: &Listed) -> Option<Problem> {
    let (what, clause) = if entry.kind == VERSIONED {
        let what = "it has system versioning, so the log shows its history as rows".to_owned();
        (what, "DROP SYSTEM VERSIONING;\n-- that deletes its history;")
    } else if entry.engine != "InnoDB" {
        let what = format!(
            "its engine is {}, and only InnoDB's rows keep to transactions and to a snapshot",
            if entry.engine.is_empty() { "unknown" } else { &entry.engine }
        );
        (what, "ENGINE = InnoDB;\n--")
    } else {
        return None;
    };
    let remedy = format!("ALTER TABLE {} {clause} or {LEAVE_OUT}", site.quoted(&entry.name));
    Some(Problem { what, remedy, stops_rows: true })
}

fn cascade_problem(site: &Site, graph: &CascadeGraph, table: &str) -> Option<Problem> {
    match site.settings.cascades {
        None => graph.reaching(table).next().map(|_| unchosen_cascade(table)),
        Some(Cascades::Resend) => graph.outside_ancestor(site.database(), table).map(|parent| {
            let what = format!(
                "a foreign key's cascade reaches it from {}.{}, and tjnl follows no other database",
                parent.database, parent.table
            );
            let remedy =
                format!("{LEAVE_OUT}, or choose \"ignore\" with {}", Remedy::ChooseCascades);
            Problem { what, remedy, stops_rows: false }
        }),
        Some(Cascades::Ignore) => {
            let mut parents = graph.reaching(table).map(|key| &key.parent);
            let parent =
                parents.find(|it| it.database == site.database() && !site.takes(&it.table))?;
            let what = format!(
                "a foreign key's cascade reaches it from {}, which is not captured, so no target \
                 can cascade in its place",
                parent.table
            );
            let remedy = format!(
                "add that table to `tables`, or choose \"resend\" with {}",
                Remedy::ChooseCascades
            );
            Some(Problem { what, remedy, stops_rows: false })
        }
    }
}

#[cfg(test)]
mod tests {
    use tjnl_testkit::mysql::{Kind, Server};
    use tjnl_testkit::source_contract::runs::eventually;

    use super::*;

    #[test]
    fn a_table_whose_definition_is_locked_is_not_passed_over() {
        let db = Server::shared(Kind::MariaDb).database();
        let (mut sql, mut migration) = (db.connect(), db.connect());
        let gate = quote_text(db.name());
        sql.execute(&format!("SET lock_wait_timeout = 0; DO GET_LOCK({gate}, 0)")).unwrap();
        thread::scope(|scope| {
            // The new table's definition is locked for as long as its query waits at the gate.
            let create = format!("CREATE TABLE t AS SELECT GET_LOCK({gate}, 120) AS n");
            scope.spawn(move || migration.execute(&create).unwrap());
            let query =
                "SELECT table_name FROM information_schema.columns WHERE table_schema = DATABASE()";
            eventually(|| {
                assert!(read_groups(&mut sql, query).unwrap().is_empty());
                skipped_table(&mut sql).unwrap().is_some()
            });
            // The table is still locked, or only just let go. Either way the answer has it.
            sql.execute(&format!("DO RELEASE_LOCK({gate})")).unwrap();
            assert!(grouped(&mut sql, query).unwrap().contains_key("t"));
        });
    }
}
