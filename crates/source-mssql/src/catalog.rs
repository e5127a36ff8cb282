//! The user's tables as they are now.

use std::collections::{HashMap, HashSet};

use tjnl_model::scope::Scope;
use tjnl_model::{Guard, Treatment, printable};

use crate::connection::{Connection, Row};
use crate::error::Result;
use crate::exclusions::{Column, Exclusions, TableHistory};
use crate::layout::{Field, Layout, Size};
use crate::sql::{self, PREFIX, catalog};

/// SQL Server's 1,024, less those that we add to a copy.
const MAX_COLUMNS: usize = 1020;
/// The most that SQL Server keeps of a row in its page.
const MAX_ROW_BYTES: usize = 8060;

#[derive(Clone, Debug)]
pub(crate) struct UserTable {
    /// Its columns that are in scope and that can be captured.
    pub(crate) layout: Layout,
    pub(crate) in_scope: bool,
    /// All its columns.
    pub(crate) columns: Vec<Column>,
    /// A column that would reach a queue although this pattern excluded it, or may have.
    pub(crate) exposure: Option<(String, String)>,
    /// Why it cannot be captured.
    pub(crate) obstacles: Vec<Obstacle>,
    /// Its AFTER triggers, ours included.
    pub(crate) triggers: Vec<Trigger>,
}

#[derive(Clone, Debug)]
pub(crate) struct Obstacle {
    pub(crate) reason: String,
    pub(crate) remedy: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    pub(crate) name: String,
    pub(crate) is_disabled: bool,
    /// When it was last altered, disabled or enabled.
    pub(crate) date: Option<String>,
    /// Whether it is set to fire first for any action.
    pub(crate) is_first: bool,
}

pub(crate) fn survey(
    connection: &mut Connection,
    scope: &Scope,
    exclusions: &Exclusions,
) -> Result<Vec<UserTable>> {
    let tables = connection.query(catalog::TABLES)?;
    let mut columns = by_table(connection.query(catalog::COLUMNS)?)?;
    let mut triggers = by_table(connection.query(catalog::TRIGGERS)?)?;
    let keys = connection.query(catalog::KEYS)?;
    let keys = keys.iter().map(|r| Ok((r.int(0)?, r.int(1)?))).collect::<Result<HashSet<_>>>()?;
    let mut found = Vec::new();
    for row in tables {
        let (id, schema, name) = (row.int(0)?, row.text(1)?, row.text(2)?);
        if is_ours(schema) {
            continue;
        }
        let identity = Some(format!("{id} {}", row.optional_text(5)?.unwrap_or_default()));
        let (fields, as_dbo) = (Vec::new(), row.flag(4)?);
        let layout = Layout { schema: schema.into(), name: name.into(), fields, as_dbo, identity };
        let memory = exclusions.about(&layout);
        let mut table = UserTable::new(layout, scope.has_table(Some(schema), name));
        let triggers = triggers.remove(&id).unwrap_or_default();
        table.triggers = triggers.iter().map(trigger).collect::<Result<_>>()?;
        table.check_kind(&row)?;
        for column in columns.remove(&id).unwrap_or_default() {
            table.add_column(&column, keys.contains(&(id, column.int(1)?)), scope, &memory)?;
        }
        table.exposure = table.exposure.take().or_else(|| memory.suspect(&table, scope));
        table.check_limits();
        found.push(table);
    }
    Ok(found)
}

/// Whether a schema or trigger belongs to some system of tjnl.
pub(crate) fn is_ours(name: &str) -> bool {
    name.to_ascii_lowercase().starts_with(PREFIX)
}

fn by_table(rows: Vec<Row>) -> Result<HashMap<i64, Vec<Row>>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for row in rows {
        groups.entry(row.int(0)?).or_default().push(row);
    }
    Ok(groups)
}

fn trigger(row: &Row) -> Result<Trigger> {
    Ok(Trigger {
        name: row.text(1)?.to_owned(),
        is_disabled: row.flag(2)?,
        date: row.optional_text(3)?.map(str::to_owned),
        is_first: row.flag(4)?,
    })
}

impl UserTable {
    pub(crate) fn new(layout: Layout, in_scope: bool) -> Self {
        let (columns, obstacles, triggers) = Default::default();
        Self { layout, in_scope, columns, exposure: None, obstacles, triggers }
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Whether a trigger made for `old` names a column that has gone, and so fails every write.
    pub(crate) fn breaks_trigger_of(&self, old: &Layout) -> bool {
        old.fields.iter().any(|field| self.column(&field.name).is_none())
    }

    pub(crate) fn trigger(&self, name: &str) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| trigger.name.eq_ignore_ascii_case(name))
    }

    fn refuse(&mut self, reason: String) {
        self.obstacles.push(Obstacle { reason, remedy: None });
    }

    fn check_kind(&mut self, row: &Row) -> Result<()> {
        if row.flag(3)? {
            self.refuse("it is memory-optimized".into());
        } else if row.flag(6)? {
            self.refuse("it is a graph table".into());
        } else if row.flag(7)? && self.triggers.is_empty() {
            // One that has a trigger shows that this server allows it.
            self.refuse("it is a clustered columnstore, on which a trigger may be refused".into());
        }
        Ok(())
    }

    fn add_column(
        &mut self,
        row: &Row,
        key: bool,
        scope: &Scope,
        memory: &TableHistory<'_>,
    ) -> Result<()> {
        let (id, name, type_name) = (row.int(1)?, row.text(2)?, row.text(3)?);
        let column = (Some(self.layout.schema.as_str()), self.layout.name.as_str(), name);
        let patterns = scope.exclusions_of(column, &memory.patterns(id, name));
        let treatment = scope.treatment(column, &patterns);
        self.columns.push(Column { id, name: name.to_owned(), patterns });
        match treatment {
            Treatment::Captured => {}
            Treatment::Excluded if key => {
                self.refuse(scope.key_left_out(column.0, column.1, name));
                return Ok(());
            }
            Treatment::Excluded => return Ok(()),
            Treatment::Exposed(pattern) => {
                // A trigger that is renewed during the hold must not copy it under a name with no mask.
                let is_left_out = !key && Guard::is_of_mask(&pattern);
                self.exposure = Some((name.to_owned(), pattern));
                if is_left_out {
                    return Ok(());
                }
            }
        }
        let number = |index| Ok::<_, crate::error::Error>(row.optional_int(index)?.unwrap_or(0));
        let size = Size { bytes: number(4)?, precision: number(5)?, scale: number(6)? };
        self.layout.as_dbo |= row.flag(7)?;
        match Field::new(name, type_name, size, key) {
            _ if row.flag(8)? => {
                self.refuse(format!("{name:?} is Always Encrypted; list it in exclude_columns"));
            }
            Some(field) => self.layout.fields.push(Field { id: Some(id), ..field }),
            None => {
                let reason = format!(
                    "{name:?} has the type {}, which a trigger cannot copy; change the type, or \
                     list the column in exclude_columns",
                    printable(type_name)
                );
                let remedy = self.modernise(name, type_name, row.flag(9)?);
                self.obstacles.push(Obstacle { reason, remedy });
            }
        }
        Ok(())
    }

    fn modernise(&self, column: &str, type_name: &str, is_nullable: bool) -> Option<String> {
        let successor = match type_name {
            "text" => "varchar(max)",
            "ntext" => "nvarchar(max)",
            "image" => "varbinary(max)",
            _ => return None,
        };
        let table = sql::qualified(&self.layout.schema, &self.layout.name);
        let (column, null) = (sql::name(column), if is_nullable { "NULL" } else { "NOT NULL" });
        Some(printable(&format!("ALTER TABLE {table} ALTER COLUMN {column} {successor} {null};")))
    }

    fn check_limits(&mut self) {
        let Layout { schema, name, fields, .. } = &self.layout;
        let names = [schema, name].into_iter().chain(fields.iter().map(|field| &field.name));
        let has_control = names.flat_map(|name| name.chars()).any(char::is_control);
        let count = fields.len();
        if has_control {
            self.refuse("its name or a column's holds a control character; rename it".into());
        } else if self.obstacles.is_empty() && !(1..=MAX_COLUMNS).contains(&count) {
            self.refuse(format!(
                "it has {count} columns to capture, and must have 1 to {MAX_COLUMNS}; change \
                 exclude_columns"
            ));
        } else if self.layout.page_bytes() > MAX_ROW_BYTES {
            self.refuse(format!(
                "the copy of a row could need {} bytes where SQL Server allows {MAX_ROW_BYTES}, and \
                 that would fail the application's write; list some columns in exclude_columns",
                self.layout.page_bytes()
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::tests::layout;

    #[test]
    fn a_kind_of_table_that_takes_no_trigger_of_ours_is_refused() {
        for (flag, words) in [(3, "memory-optimized"), (6, "graph"), (7, "columnstore")] {
            let cell = |index| tiberius::ColumnData::Bit(Some(index == flag));
            let mut table = UserTable::new(layout("t", &[]), true);
            table.check_kind(&Row((0..8).map(cell).collect())).unwrap();
            assert!(table.obstacles[0].reason.contains(words));
        }
    }

    #[test]
    fn a_table_whose_copy_could_outgrow_a_page_is_refused() {
        for (type_name, count, fits) in [
            ("varchar", 300, true),
            ("varchar", 310, false),
            ("money", 480, false),
            ("bit", 1020, true),
        ] {
            let layout = layout("wide", &vec![("c", type_name, 0); count]);
            let mut table = UserTable::new(layout, true);
            table.check_limits();
            assert_eq!(table.obstacles.is_empty(), fits, "{count} of {type_name}");
        }
    }
}
