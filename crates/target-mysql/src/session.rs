//! A session: its transaction, and what it knows of the tables.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tjnl_apply::remodel::{Change, Host};
use tjnl_apply::target::{
    Access, Action, Alteration, CopiedTable, Description, ForeignKey, Rows, Session, TableName,
    Visit, WriteError,
};
use tjnl_model::admin::Owner;
use tjnl_model::{Fault, FaultKind, TableId};
use tjnl_mysql_connect::{Target, quote_name};

use crate::catalog::StoredTable;
use crate::client::{Client, failure, rejection};
use crate::decode::each_row;
use crate::field::Field;
use crate::foreign_keys::ForeignKeys;
use crate::given::Given;
use crate::names::{comparable, joined};
use crate::write::Write;
use crate::{definition, room, staging};

pub(crate) struct MysqlSession {
    target: Target,
    client: Client,
    access: Access,
    /// Those that this transaction has read, and so keeps from being altered.
    stored: HashMap<TableName, Arc<StoredTable>>,
    paired: HashMap<TableName, (TableId, Arc<[Field]>)>,
    /// The tables that have staged rows.
    staged: HashSet<TableName>,
    foreign_keys: ForeignKeys,
}

impl MysqlSession {
    pub(crate) fn open(target: Target, access: Access) -> Result<Self, Fault> {
        let client = Client::connect(&target, access)?;
        let (stored, paired, staged, foreign_keys) = Default::default();
        Ok(Self { target, client, access, stored, paired, staged, foreign_keys })
    }

    fn find(&mut self, name: &TableName) -> Result<Option<Arc<StoredTable>>, Fault> {
        if !self.stored.contains_key(name) {
            let table = StoredTable::read(&mut self.client, name)?;
            self.stored.extend(table.map(|table| (name.clone(), Arc::new(table))));
        }
        Ok(self.stored.get(name).cloned())
    }

    fn stored(&mut self, name: &TableName) -> Result<Arc<StoredTable>, Fault> {
        let missing = || Fault::new(FaultKind::Failed, format!("the target has no table {name}"));
        self.find(name)?.ok_or_else(missing)
    }

    fn paired(&mut self, table: &CopiedTable) -> Result<(Arc<StoredTable>, Arc<[Field]>), Fault> {
        let (stored, layout) = (self.stored(&table.name)?, table.source.id());
        if let Some((_, fields)) = self.paired.get(&table.name).filter(|(id, _)| *id == layout) {
            return Ok((stored, fields.clone()));
        }
        let fields: Arc<[_]> = Field::pair_all(table, &stored, self.client.server())?.into();
        self.paired.insert(table.name.clone(), (layout, fields.clone()));
        Ok((stored, fields))
    }

    fn forget_tables(&mut self) {
        self.stored.clear();
        self.paired.clear();
    }

    fn make_stage(&mut self, table: &CopiedTable) -> Result<(), Fault> {
        if self.staged.insert(table.name.clone()) {
            let (stored, fields) = self.paired(table)?;
            staging::create(&mut self.client, &stored, &fields)?;
        }
        Ok(())
    }

    /// For statements that may touch any of a table's rows. No foreign key's action then runs.
    fn defer_foreign_keys(&mut self, table: &StoredTable) -> Result<(), WriteError> {
        self.foreign_keys.defer(&table.name);
        self.client.check_foreign_keys(false).map_err(failure)
    }
}

impl Session for MysqlSession {
    fn begin(&mut self, _schema: Option<&str>) -> Result<(), Fault> {
        self.forget_tables();
        self.foreign_keys.begin();
        let start = match self.access {
            Access::Read => "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
            Access::Write => {
                self.client.lock()?;
                "START TRANSACTION"
            }
        };
        self.client.connection.execute(start)?;
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Fault> {
        self.foreign_keys.check(&mut self.client)?;
        self.client.connection.execute("COMMIT")?;
        if self.access == Access::Write {
            self.client.unlock()?;
        }
        Ok(())
    }

    /// It can tell only if this role may read what capture has made beside the database.
    fn is_source_of(&mut self, owner: &Owner) -> Result<bool, Fault> {
        let home = quote_name(&format!("tjnl_{}", self.target.database()));
        let sql =
            format!("SELECT 1 FROM {home}.systems WHERE journal = '{:032x}'", owner.journal_id);
        match self.client.finds(&sql) {
            Err(error) if error.code().is_some() && !error.is_transient() => Ok(false),
            found => Ok(found?),
        }
    }

    fn default_schema(&mut self) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    fn comparable_name(&self, name: &str) -> String {
        comparable(name)
    }

    fn describe(&mut self, name: &TableName) -> Result<Option<Description>, Fault> {
        let Some(table) = self.find(name)? else { return Ok(None) };
        let mut description = table.description.clone();
        if self.access == Access::Write && !name.is_bookkeeping() {
            self.foreign_keys.list(&mut self.client)?;
            description.has_foreign_keys = self.foreign_keys.bind(&table.name);
            // A delete must not wait while an insert brings what the server takes for the same key.
            let folds = |name: &String| table.column(name).is_some_and(|it| it.folds_text);
            description.has_unique_index |=
                description.has_foreign_keys && table.primary_key.iter().any(folds);
        }
        Ok(Some(description))
    }

    fn foreign_keys(&mut self, table: &TableName) -> Result<Vec<ForeignKey>, Fault> {
        let Some(table) = self.find(table)? else { return Ok(Vec::new()) };
        self.foreign_keys.list(&mut self.client)?;
        Ok(self.foreign_keys.of_table(&table.name))
    }

    fn create_table(&mut self, table: &CopiedTable) -> Result<(), Fault> {
        definition::create(&mut self.client, table)
    }

    fn alter_table(&mut self, table: &CopiedTable, steps: &[Alteration]) -> Result<(), WriteError> {
        let stored = self.stored(&table.name)?;
        steps
            .iter()
            .try_for_each(|it| room::alter_rows(&mut self.client, &stored, &table.source, it))
    }

    /// TRUNCATE would commit, and show an empty table to a reader with an older view.
    fn clear(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let stored = self.stored(&table.name)?;
        self.defer_foreign_keys(&stored)?;
        let sql = format!("DELETE FROM {}", stored.quoted_name);
        self.client.connection.execute(&sql).map(drop).map_err(|error| rejection(error, None))
    }

    fn write(
        &mut self,
        table: &CopiedTable,
        action: Action,
        rows: Rows<'_>,
    ) -> Result<(), WriteError> {
        let (stored, fields) = self.paired(table)?;
        if action == Action::Stage {
            self.make_stage(table)?;
        }
        let Self { client, foreign_keys, .. } = self;
        let given = &Given::new(client, &stored, &fields, rows)?;
        Write { client, foreign_keys, source: &table.source, fields: &fields, given, action }.run()
    }

    fn replace_with_staged(&mut self, table: &CopiedTable) -> Result<(), WriteError> {
        let (stored, fields) = self.paired(table)?;
        self.make_stage(table)?;
        self.staged.remove(&table.name);
        self.defer_foreign_keys(&stored)?;
        staging::replace(&mut self.client, &stored, &fields)
    }

    fn scan(&mut self, table: &CopiedTable, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let (stored, fields) = self.paired(table)?;
        let fields: Vec<_> = fields.iter().collect();
        let columns = joined(&fields, ", ", |field| field.selection(""));
        let sql = format!("SELECT {columns} FROM {}", stored.quoted_name);
        each_row(&mut self.client, &sql, &fields, &mut |values, _| visit(values))
    }
}

impl Host for MysqlSession {
    fn aside(&self) -> Result<Self, Fault> {
        Self::open(self.target.clone(), Access::Write)
    }

    fn roll_back(&mut self) -> Result<(), Fault> {
        self.client.connection.execute("ROLLBACK")?;
        for name in std::mem::take(&mut self.staged) {
            let staged = staging::name(&*self.stored(&name)?);
            self.client.connection.execute(&format!("DROP TEMPORARY TABLE {staged}"))?;
        }
        self.forget_tables();
        self.foreign_keys.begin();
        Ok(())
    }

    fn has_room(&mut self, change: &Change) -> Result<bool, Fault> {
        Ok(room::has_room(&*self.stored(&change.table.name)?, change, self.client.server()))
    }

    fn make_room(&mut self, changes: &[Change]) -> Result<(), WriteError> {
        self.forget_tables();
        room::make_room(&mut self.client, changes)
    }

    fn finish(
        &mut self,
        table: &CopiedTable,
        spare: &[String],
        retyped: &[String],
    ) -> Result<(), WriteError> {
        self.client.connection.execute("COMMIT").map_err(failure)?;
        self.forget_tables();
        room::finish(&mut self.client, table, spare, retyped)
    }
}
