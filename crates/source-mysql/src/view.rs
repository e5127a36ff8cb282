//! The tables as a comparison reads them: from a read view, with no lock on any row.
//!
//! A transaction keeps the lock on the definition of each table that it has read. A migration would wait
//! for that, and the application behind the migration. MySQL lets go at a rollback to a savepoint, so there
//! one transaction reads all tables. MariaDB does not while it logs, so there each table has its own.

use std::collections::BTreeMap;

use tjnl_model::view::{Barrier, View, Visit};
use tjnl_model::{Fault, FaultKind, Table, TableChange};
use tjnl_mysql_connect::{Connection, Error, Flavor};
use tjnl_mysql_rows::{RowReader, Shape};

use crate::position::Position;
use crate::site::Site;
use crate::{catalog, objects};

/// The server's errors for a column and a table that are gone, a wait for a lock, a deadlock, and a table
/// that is newer than the transaction's view.
const ALTERED: [u16; 5] = [1054, 1146, 1205, 1213, 1412];
const BEGIN: &str = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY";

pub(crate) struct MysqlView {
    site: Site,
    sql: Connection,
    tables: BTreeMap<String, Entry>,
    table_changes: Vec<TableChange>,
}

struct Entry {
    table: Table,
    /// As the catalog spells it. The table's name is folded where the server folds names.
    name: String,
    shape: Shape,
    estimated_rows: u64,
}

/// A request that asks for nothing, by its number.
pub(crate) struct MysqlBarrier(pub(crate) u64);

impl MysqlView {
    pub(crate) fn open(site: &Site, position: &Position) -> Result<Self, Fault> {
        let mut sql = site.connect()?;
        // A commit is in the log, and so may be in the journal, before other sessions see it. Commits
        // show in the order of the log, so once ours has returned all earlier ones do.
        objects::touch(&mut sql, site)?;
        let (mut tables, mut table_changes) = (BTreeMap::new(), position.owed_tables());
        for described in catalog::read(&mut sql, site, None)? {
            let name = described.name.clone();
            if !site.takes(&name) {
                continue;
            }
            if let Some(problem) = &described.problem {
                let what = format!("it cannot be captured: {}", problem.what);
                table_changes.push(TableChange::new(None, &name, what));
            } else if let Some(((table, _), shape)) =
                position.project(site, &described)?.zip(described.shape)
            {
                let entry = Entry { table, name, shape, estimated_rows: described.estimated_rows };
                tables.insert(entry.table.name().to_owned(), entry);
            }
        }
        prepare_for_view(&mut sql)?;
        let mut view = Self { site: site.clone(), sql, tables, table_changes };
        if view.is_frozen() {
            view.sql.execute(&format!("{BEGIN}; SAVEPOINT unlocked"))?;
        }
        Ok(view)
    }

    /// The first statement takes the table's metadata lock, so the catalog's answer holds for the rows.
    fn read_locked(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let unknown = || Fault::new(FaultKind::Failed, format!("{table} is not captured"));
        let Entry { name, shape, .. } = self.tables.get(table.name()).ok_or_else(unknown)?;
        let (sql, from) = (&mut self.sql, self.site.quoted(name));
        let reading = |error: Error| match error.code() {
            Some(code) if ALTERED.contains(&code) => altered(table),
            _ => Fault::from(error).context(format_args!("reading {table}")),
        };
        sql.query(&format!("SELECT 1 FROM {from} LIMIT 0")).map_err(reading)?;
        let columns = shape.columns();
        let now = catalog::read(sql, &self.site, Some(std::slice::from_ref(name)))?.pop();
        let Some(shape) = now.and_then(|it| it.shape).filter(|now| now.columns() == columns) else {
            return Err(altered(table));
        };
        let is_wanted = |name: String| table.columns().iter().any(|column| column.name == name);
        let keep: Vec<_> = columns.into_iter().map(|column| is_wanted(column.name)).collect();
        let mut reader = RowReader::new(&shape, &keep);
        sql.execute("SET SESSION character_set_results = binary")?;
        sql.start_rows(&format!("SELECT {} FROM {from}", reader.select_list())).map_err(reading)?;
        while let Some(cells) = sql.next_row().map_err(reading)? {
            reader.selected(cells, &mut *visit)?;
        }
        Ok(())
    }
}

impl View for MysqlView {
    fn tables(&self) -> Vec<Table> {
        self.tables.values().map(|entry| entry.table.clone()).collect()
    }

    fn table_changes(&self) -> Vec<TableChange> {
        self.table_changes.clone()
    }

    fn is_frozen(&self) -> bool {
        self.sql.server().flavor == Flavor::MySql
    }

    fn estimated_rows(&mut self, table: &Table) -> Option<u64> {
        self.tables.get(table.name()).map(|entry| entry.estimated_rows)
    }

    fn read(&mut self, table: &Table, visit: &mut Visit<'_>) -> Result<(), Fault> {
        if !self.is_frozen() {
            self.sql.execute(BEGIN)?;
        }
        self.read_locked(table, visit)?;
        self.sql.execute(if self.is_frozen() { "ROLLBACK TO unlocked" } else { "ROLLBACK" })?;
        self.sql.execute("SET SESSION character_set_results = utf8mb4")?;
        Ok(())
    }
}

impl Barrier for MysqlBarrier {
    fn is_pending(&mut self, position: &[u8]) -> Result<bool, Fault> {
        Ok(!Position::decode(position)?.has_answered(self.0))
    }
}

/// Has a session's next transaction show one moment, for however long its reader pauses between
/// tables. One that stalls inside a table is cut off, since DDL would wait for it.
pub(crate) fn prepare_for_view(sql: &mut Connection) -> Result<(), Fault> {
    sql.execute(
        "SET SESSION lock_wait_timeout = 2, net_write_timeout = 120
             /*M! , idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0 */;
         SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    )?;
    Ok(())
}

fn altered(table: &Table) -> Fault {
    Fault::new(
        FaultKind::Transient,
        format!(
            "{table} was locked, truncated or altered while the source's tables were being read"
        ),
    )
}
