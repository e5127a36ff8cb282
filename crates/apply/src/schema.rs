//! Giving a source's table a place in the target, and following its columns.

use std::collections::BTreeSet;

use tjnl_model::encode::Row;
use tjnl_model::{
    Column, ColumnType, Fault, FaultKind, Operation, Remedy, Table, Value, printable,
};

use crate::bookkeeping::{CATALOG_TABLE, OWN_TABLES};
use crate::cascades;
use crate::catalog::{TableRecord, Taken};
use crate::names::SourceName;
use crate::origin::{is_from_mysql, split_type};
use crate::settings::Settings;
use crate::target::{Alteration, CopiedTable, Description, Session, TableName};

const REMEMBERED_LAYOUTS: usize = 16;

/// The tables of one copy, in an open transaction of its target.
pub(crate) struct Schema<'a> {
    pub(crate) session: &'a mut dyn Session,
    pub(crate) settings: &'a Settings,
    /// The schema of the applier's own tables.
    pub(crate) home: Option<&'a str>,
    /// Whether the target is the database that is captured.
    pub(crate) is_source: bool,
}

impl Schema<'_> {
    /// Makes the target's table ready for this row. `known` is its record, if it has one. `taken` is
    /// read when the transaction first needs it.
    pub(crate) fn prepare(
        &mut self,
        known: Option<&TableRecord>,
        taken: &mut Option<Taken>,
        row: &Row<'_>,
    ) -> Result<(TableRecord, Description), Fault> {
        let is_truncate = row.operation == Operation::Truncate;
        let mut record = match known {
            Some(known) => known.clone(),
            None => {
                let read = taken.take().map_or_else(|| Taken::read(self.session, self.home), Ok)?;
                let taken = taken.insert(read);
                let record = self.new_record(taken, row)?;
                taken.add(self.session, record.clone());
                record
            }
        };
        self.refuse_feedback(&record.table.name)?;
        let before = record.table.source.clone();
        record.follow(row)?;
        let found = match self.session.describe(&record.table.name)? {
            None if known.is_none() || is_truncate => {
                if self.settings.cascades && !self.settings.adopt && is_from_mysql(row.table) {
                    return Err(cannot_cascade(&record.table.name));
                }
                if known.is_none()
                    && let Some(key) = cascades::keys_of(row.table)?.first()
                {
                    return Err(key.stop(&record));
                }
                record.is_adopted = false;
                record.left_columns.clear();
                self.session.create_table(&record.table)?;
                tracing::info!("made table {} in the target", record.table.name);
                self.describe(&record)?
            }
            None => return Err(gone(&record)),
            Some(found) => {
                // The user may have put a table of their own in the place of one that was made here.
                if known.is_none() || !record.is_adopted && !found.is_marked {
                    if !self.settings.adopt {
                        return Err(not_ours(&record.table.name));
                    }
                    record.is_adopted = true;
                }
                self.alter(&mut record, &before, found, is_truncate)?
            }
        };
        if known != Some(&record) {
            record.write(self.session, self.home, known.is_none())?;
        }
        Ok((record, found))
    }

    /// Fails if the system would capture what is written to this table.
    pub(crate) fn refuse_feedback(&self, table: &TableName) -> Result<(), Fault> {
        let capture = self.settings.capture.as_ref().filter(|_| self.is_source);
        if !capture.is_some_and(|it| it.scope.has_table(table.schema.as_deref(), &table.name)) {
            return Ok(());
        }
        let text = format!(
            "the target is the source database, where table {table} is captured, so the copy would \
             feed back into itself; choose another database, or a schema that no capture definition \
             matches"
        );
        Err(Fault::new(FaultKind::Config, text))
    }

    fn new_record(&self, taken: &Taken, row: &Row<'_>) -> Result<TableRecord, Fault> {
        let (source, id) = (SourceName::of(row), &self.settings.id);
        let keeps_schema = self.settings.target.has_schemas() && id.schema.is_none();
        let schema = source.schema.as_deref().filter(|_| keeps_schema).or(self.home);
        for name in source.candidates(taken.has_namesake(&source)) {
            let comparable = self.session.comparable_name(&name);
            let is_reserved = schema == self.home && OWN_TABLES.contains(&comparable.as_str());
            match taken.holder(schema, &comparable) {
                Some(holder) if !holder.is_written_by(id) => return Err(another_queues(holder)),
                None if !is_reserved => {}
                _ => continue,
            }
            let name = TableName { schema: schema.map(str::to_owned), name };
            return Ok(TableRecord {
                source,
                table: CopiedTable { name, source: row.table.clone() },
                is_adopted: false,
                writer: id.stored(),
                earlier_layouts: Vec::new(),
                left_columns: Vec::new(),
            });
        }
        Err(failed(format!(
            "the target cannot tell the name of table {source} from that of another copied table; \
             rename one of them in the source, or leave it out of the capture"
        )))
    }

    fn describe(&mut self, record: &TableRecord) -> Result<Description, Fault> {
        self.session.describe(&record.table.name)?.ok_or_else(|| gone(record))
    }

    /// Takes a table from the layout `before` to that of its record.
    fn alter(
        &mut self,
        record: &mut TableRecord,
        before: &Table,
        found: Description,
        is_truncate: bool,
    ) -> Result<Description, Fault> {
        let mut steps = self.drops(record, before, &found);
        steps.extend(self.additions(record, before, &found, is_truncate)?);
        let comparable = |name: &String| self.session.comparable_name(name);
        let wanted: BTreeSet<_> = key_names(&record.table.source).map(comparable).collect();
        let is_key_right = wanted == found.key.iter().map(comparable).collect();
        if record.is_adopted && !is_key_right && !wanted.is_empty() {
            return Err(other_key(record));
        }
        if !record.is_adopted && !is_key_right && (!wanted.is_empty() || before.has_key()) {
            steps.push(Alteration::Key);
        }
        if steps.is_empty() {
            return Ok(found);
        }
        let may_not_fit =
            |step: &Alteration| matches!(step, Alteration::Retype(_) | Alteration::Key);
        let is_all_ours = !found.has_foreign_keys && found.columns.len() <= before.columns().len();
        if is_truncate && is_all_ours && steps.iter().any(may_not_fit) {
            let cleared = self.session.clear(&record.table);
            cleared.map_err(|error| record.stop_during(error, "to be emptied"))?;
        }
        let altered = self.session.alter_table(&record.table, &steps);
        altered.map_err(|error| record.stop_during(error, "the source's new columns or key"))?;
        self.describe(record)
    }

    /// An adopted table keeps the columns that the source has dropped.
    fn drops(
        &self,
        record: &mut TableRecord,
        before: &Table,
        found: &Description,
    ) -> Vec<Alteration> {
        let dropped = before.columns().iter().map(|column| column.name.clone());
        let dropped: Vec<_> = dropped
            .filter(|name| {
                column_named(&record.table.source, name).is_none() && self.has(found, name)
            })
            .collect();
        if record.is_adopted {
            record.left_columns.extend(dropped);
            return Vec::new();
        }
        dropped.into_iter().map(Alteration::Drop).collect()
    }

    /// The columns to add, and those to retype. An adopted table keeps its types.
    fn additions(
        &mut self,
        record: &mut TableRecord,
        before: &Table,
        found: &Description,
        is_truncate: bool,
    ) -> Result<Vec<Alteration>, Fault> {
        let mut steps = Vec::new();
        let source = record.table.source.clone();
        for column in source.columns() {
            let earlier = column_named(before, &column.name);
            let is_stale = record.left_columns.contains(&column.name);
            // Its namesake in another letter case may be about to be dropped.
            let is_replacement = earlier.is_none()
                && !record.is_adopted
                && before.columns().iter().any(|old| self.is_same(&old.name, &column.name));
            let is_there = self.has(found, &column.name) && !is_replacement;
            let is_lost = earlier.is_some() && !is_there;
            let may_be_taken = is_there && earlier.is_none();
            if !is_truncate
                && (is_lost
                    || is_there && is_stale
                    || may_be_taken && self.has_values(record, column)?)
            {
                let (name, table) = (printable(&column.name), &record.table.name);
                let cause = format!("table {table} lacks the source's values of column {name}");
                return Err(record.stop(cause, "To fill it,"));
            }
            record.left_columns.retain(|name| *name != column.name);
            if !is_there {
                steps.push(Alteration::Add(column.clone()));
            } else if !record.is_adopted && earlier.is_some_and(|it| type_of(it) != type_of(column))
            {
                steps.push(Alteration::Retype(column.clone()));
            }
        }
        Ok(steps)
    }

    /// Whether a column is anything but NULL in any row of the target.
    fn has_values(&mut self, record: &TableRecord, column: &Column) -> Result<bool, Fault> {
        let CopiedTable { name, source } = &record.table;
        let source = Table::new(source.schema(), source.name(), vec![column.clone().key(false)])?;
        let mut has_values = false;
        self.session.scan(&CopiedTable { name: name.clone(), source }, &mut |row| {
            has_values |= row != [Value::Null];
            Ok(())
        })?;
        Ok(has_values)
    }

    fn has(&self, found: &Description, column: &String) -> bool {
        found.columns.contains(column) || found.columns.iter().any(|it| self.is_same(it, column))
    }

    fn is_same(&self, one: &str, other: &str) -> bool {
        self.session.comparable_name(one) == self.session.comparable_name(other)
    }
}

impl TableRecord {
    /// Takes on the layout that the table must have for this row.
    fn follow(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let (current, given) = (self.table.source.clone(), row.table);
        // The truncate of a name that has gone may know no columns.
        if current.id() == given.id() || given.columns().is_empty() {
            return Ok(());
        }
        // A database changes its columns between transactions. In a feed, a transaction that commits
        // later may have an earlier layout, and an undeclared table has the columns used so far. So a
        // feed's column goes only with a truncate.
        let is_fed = given.columns().iter().all(|column| column.source_type.is_empty());
        let is_earlier = self.earlier_layouts.contains(&given.id().0)
            && key_names(&current).eq(key_names(given));
        self.table.source = match is_fed && row.operation != Operation::Truncate {
            true => {
                let kept =
                    current.columns().iter().map(|old| match column_named(given, &old.name) {
                        _ if is_earlier => old.clone(),
                        Some(column) => column.clone(),
                        None => old.clone().key(false),
                    });
                let new =
                    given.columns().iter().filter(|it| column_named(&current, &it.name).is_none());
                Table::new(given.schema(), given.name(), kept.chain(new.cloned()).collect())?
            }
            false => given.clone(),
        };
        if self.table.source.id() != current.id() {
            self.earlier_layouts.insert(0, current.id().0);
            self.earlier_layouts.truncate(REMEMBERED_LAYOUTS);
        }
        Ok(())
    }
}

fn key_names(table: &Table) -> impl Iterator<Item = &String> {
    table.columns().iter().filter(|column| column.key).map(|column| &column.name)
}

fn column_named<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table.columns().iter().find(|column| column.name == name)
}

fn type_of(column: &Column) -> (ColumnType, &str) {
    (column.column_type, split_type(&column.source_type).0)
}

fn failed(text: String) -> Fault {
    Fault::new(FaultKind::Failed, text)
}

fn gone(record: &TableRecord) -> Fault {
    let cause = format!("the copy has drifted: table {} is gone", record.table.name);
    record.stop(cause, "Bring it back, or")
}

fn not_ours(table: &TableName) -> Fault {
    failed(format!(
        "the target has a table {table} that tjnl did not make, and nothing was written"
    ))
    .advise(Remedy::AdoptOption, |adopt| {
        format!(
            ". Choose another target or schema; or, to make it a copy of the source's, use {adopt}"
        )
    })
}

fn cannot_cascade(table: &TableName) -> Fault {
    failed(format!(
        "the source does not send the changes that its foreign keys cascade, and table {table} \
         would be made with no foreign key to cascade in the target, so nothing was written"
    ))
    .advise(Remedy::AdoptOption, |adopt| {
        format!(
            ". Have capture send child tables anew; or make the tables with the source's foreign \
             keys, and use {adopt}"
        )
    })
}

fn another_queues(TableRecord { table, writer: (system, queue), .. }: &TableRecord) -> Fault {
    failed(printable(&format!(
        "table {} in the target is written by queue {queue} of system {system}; give each queue its own \
         target or schema, or, if that copy has ended, delete the table's row in {CATALOG_TABLE}",
        table.name
    )))
}

fn other_key(record: &TableRecord) -> Fault {
    let key: Vec<_> = key_names(&record.table.source).map(|name| printable(name)).collect();
    failed(format!(
        "the adopted table {} has another primary key than the source's; make that ({}) in the \
         target",
        record.table.name,
        key.join(", ")
    ))
}
