//! A session: its transaction, and what it knows of the tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tjnl_apply::target::{
    Access, Action, Alteration, CopiedTable, Description, ForeignKey, Rows, Session, TableName,
    Visit, WriteError,
};
use tjnl_model::admin::Owner;
use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::literal;

use crate::catalog::{StoredTable, shortened};
use crate::client::{Client, Planning, fault};
use crate::foreign_keys::{self, ForeignKeys};
use crate::pairing::PairedTable;
use crate::referrers::{Probe, first_in_the_way};
use crate::write::{rejection, value_at, write};
use crate::{definition, scan, staging, widening};

/// The first half of the key of our advisory locks: `tjnl` in ASCII.
const LOCK_CLASS: u32 = 0x746a_6e6c;
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// The first of the search path, unless a later one has the position. A copied schema may be named like
/// the role, and so come first from the day that it is made.
const DEFAULT_SCHEMA: &str = "coalesce(
    (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
     WHERE c.oid = to_regclass('tjnl_position')),
    current_schema(), 'public')";

pub(crate) struct PostgresSession {
    client: Client,
    access: Access,
    /// Those that this transaction has read, and so locked.
    stored: HashMap<TableName, StoredTable>,
    paired: HashMap<TableName, Arc<PairedTable>>,
    /// The tables that have staged rows, by oid.
    staged: HashSet<u32>,
    /// The tables that this transaction has made.
    made: HashSet<TableName>,
    foreign_keys: ForeignKeys,
}

impl PostgresSession {
    pub(crate) fn new(client: Client, access: Access) -> Self {
        let (stored, paired, staged, made, foreign_keys) = Default::default();
        Self { client, access, stored, paired, staged, made, foreign_keys }
    }

    fn stored(&mut self, name: &TableName) -> Result<StoredTable, Fault> {
        if !self.stored.contains_key(name) {
            self.describe(name)?;
        }
        let missing = || Fault::new(FaultKind::Failed, format!("the target has no table {name}"));
        self.stored.get(name).cloned().ok_or_else(missing)
    }

    fn paired(&mut self, table: &CopiedTable) -> Result<Arc<PairedTable>, Fault> {
        let known = self.paired.get(&table.name);
        if let Some(paired) = known.filter(|paired| paired.source.id() == table.source.id()) {
            return Ok(paired.clone());
        }
        let paired = Arc::new(PairedTable::new(&self.stored(&table.name)?, table)?);
        self.paired.insert(table.name.clone(), paired.clone());
        Ok(paired)
    }

    fn forget(&mut self, name: &TableName) {
        self.stored.remove(name);
        self.paired.remove(name);
    }

    fn make_stage(&mut self, table: &PairedTable) -> Result<(), Fault> {
        if self.staged.insert(table.stored.oid) {
            self.client.run(&staging::create(table)).map_err(fault)?;
        }
        Ok(())
    }

    /// Rolls back, and gives the table as the operator will find it. One that this transaction has made
    /// stays as a placeholder, or there would be nothing to alter.
    fn give_up(&mut self, table: &CopiedTable) -> Result<Option<StoredTable>, WriteError> {
        self.client.roll_back().and_then(|()| self.client.run("BEGIN")).map_err(fault)?;
        if self.made.contains(&table.name) {
            definition::provide(&mut self.client, table, true)?;
        }
        let stored = StoredTable::read(&mut self.client, &table.name, Access::Read)?;
        self.client.commit().map_err(fault)?;
        Ok(stored)
    }

    /// Runs a statement that may touch any of a table's rows, and says how many it gave or changed.
    fn sweep(&mut self, sql: &str, planning: Planning) -> Result<usize, WriteError> {
        self.client.plan_by(planning).map_err(fault)?;
        let answer = self.foreign_keys.attempt(&mut self.client, |client| client.run(sql));
        Ok(answer.map_err(|error| rejection(error, None))?.count)
    }

    fn refuse_referred(&mut self, probes: Vec<Probe<'_>>) -> Result<(), WriteError> {
        self.client.plan_by(Planning::Once).map_err(fault)?;
        let found = first_in_the_way(probes, |sql| self.client.run(sql)).map_err(fault)?;
        found.map_or(Ok(()), |by| Err(WriteError::Referred { row: None, by }))
    }

    /// Fails if this query, which looks for rows that a sweep has missed, finds one.
    fn expect_none(&mut self, sql: &str) -> Result<(), WriteError> {
        let why = "a trigger, a rule or an identity column kept rows from being written".to_owned();
        let found = self.sweep(sql, Planning::Once)?;
        if found == 0 { Ok(()) } else { Err(WriteError::Rejected { row: None, why }) }
    }
}

impl Session for PostgresSession {
    fn begin(&mut self, schema: Option<&str>) -> Result<(), Fault> {
        self.stored.clear();
        self.paired.clear();
        self.staged.clear();
        self.made.clear();
        let schema = schema.map_or(DEFAULT_SCHEMA.to_owned(), |name| literal(shortened(name)));
        let sql = match self.access {
            // The first query fixes the moment.
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT".to_owned(),
            Access::Write => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '10s';
                 SELECT pg_advisory_xact_lock({LOCK_CLASS}, hashtext(concat({schema})));
                 SET LOCAL lock_timeout = 0; SET CONSTRAINTS ALL DEFERRED"
            ),
        };
        self.client.run(&sql).map(drop).map_err(|error| match error.code() {
            Some(LOCK_NOT_AVAILABLE) => Fault::new(
                FaultKind::Transient,
                "another applier has a transaction open in this schema of the target, and only \
                 one may write at a time",
            ),
            _ => fault(error),
        })
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.foreign_keys
            .restore(&mut self.client)
            .and_then(|()| self.client.commit())
            .map_err(fault)
    }

    /// A dump or a base backup of the source has all of its capture but the slot.
    fn is_source_of(&mut self, owner: &Owner) -> Result<bool, Fault> {
        let sql = format!(
            "SELECT FROM pg_replication_slots
             WHERE slot_name ~ '^tjnl_.*_{:032x}$' AND database = current_database()",
            owner.journal_id
        );
        Ok(self.client.run(&sql).map_err(fault)?.count > 0)
    }

    fn default_schema(&mut self) -> Result<Option<String>, Fault> {
        let answer = self.client.run(&format!("SELECT {DEFAULT_SCHEMA}")).map_err(fault)?;
        Ok(Some(answer.value().to_owned()))
    }

    fn comparable_name(&self, name: &str) -> String {
        shortened(name).to_owned()
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Description>, Fault> {
        self.forget(name);
        let found = StoredTable::read(&mut self.client, name, self.access)?;
        let Some(table) = found.filter(|table| !table.is_placeholder) else { return Ok(None) };
        if table.description.has_foreign_keys {
            self.foreign_keys.note_table(table.oid);
        }
        let description = table.description.clone();
        self.stored.insert(name.clone(), table);
        Ok(Some(description))
    }

    fn foreign_keys(&mut self, table: &TableName) -> Result<Vec<ForeignKey>, Fault> {
        foreign_keys::of_table(&mut self.client, table).map_err(fault)
    }

    fn create_table(&mut self, table: &CopiedTable) -> Result<(), Fault> {
        self.made.insert(table.name.clone());
        definition::provide(&mut self.client, table, false)
    }

    fn alter_table(&mut self, table: &CopiedTable, steps: &[Alteration]) -> Result<(), WriteError> {
        for step in steps {
            let stored = self.stored(&table.name)?;
            self.forget(&table.name);
            definition::alter(&mut self.client, &stored, &table.source, step)?;
        }
        Ok(())
    }

    /// TRUNCATE would show an empty table to a reader with an older view, and make the others wait.
    fn clear(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let StoredTable { own_rows, description, referrers, .. } = self.stored(&table.name)?;
        let keys = referrers.iter().filter(|key| key.acts_on_delete && !key.is_own);
        let always = || "true".to_owned();
        let probe = |key| Probe {
            key,
            from: format!("{own_rows} t"),
            is_written: always(),
            counts: always(),
        };
        self.refuse_referred(keys.map(probe).collect())?;
        self.sweep(
            &format!("DELETE FROM {own_rows}"),
            Planning::of_sweep(description.has_triggers),
        )?;
        match description.has_triggers {
            true => self.expect_none(&format!("SELECT FROM {own_rows} LIMIT 1")),
            false => Ok(()),
        }
    }

    fn write(
        &mut self,
        table: &CopiedTable,
        action: Action,
        rows: Rows<'_>,
    ) -> Result<(), WriteError> {
        let paired = self.paired(table)?;
        if action == Action::Stage {
            self.make_stage(&paired)?;
        }
        match write(&mut self.client, &mut self.foreign_keys, &paired, action, rows) {
            Err(WriteError::Inexact { row, column, why, .. }) => {
                let (value, stored) = (value_at(rows, row, column), self.give_up(table)?);
                let statement =
                    stored.and_then(|it| widening::statement(&it, &paired.columns[column], value));
                Err(WriteError::Inexact { row, column, why, statement })
            }
            outcome => outcome,
        }
    }

    fn replace_with_staged(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let table = self.paired(table)?;
        self.make_stage(&table)?;
        let planning = Planning::of_sweep(table.stored.description.has_triggers);
        self.sweep(&format!("ANALYZE {}", staging::name(&table.stored)), planning)?;
        self.refuse_referred(staging::probes(&table))?;
        for statement in staging::replace(&table) {
            self.sweep(&statement, planning)?;
        }
        self.expect_none(&staging::check(&table))?;
        self.staged.remove(&table.stored.oid);
        self.client.run(&format!("DROP TABLE {}", staging::name(&table.stored))).map_err(fault)?;
        Ok(())
    }

    fn scan(&mut self, table: &CopiedTable, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let paired = self.paired(table)?;
        scan::scan(&mut self.client, &table.name, &paired, visit)
    }
}
