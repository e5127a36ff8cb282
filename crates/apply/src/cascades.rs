//! Making sure that the target cascades wherever the source leaves that to it.
//!
//! A MySQL source that ignores its cascades lists each child's foreign keys in the child's layout. The list
//! is JSON, and follows the `source_type` of one or more columns: `mysql int(cascades […])`.

use std::collections::BTreeSet;
use std::fmt;

use serde::Deserialize;
use tjnl_model::{Fault, FaultKind, Remedy, Table, printable};

use crate::catalog::{Records, TableRecord};
use crate::names::SourceName;
use crate::origin::{Origin, split_type};
use crate::position::AwaitedTable;
use crate::target::{ForeignKey, Session, TableName};

/// A foreign key of the source whose actions change rows that the queue does not have.
#[derive(Deserialize)]
pub(crate) struct SourceKey {
    columns: Vec<String>,
    parent: String,
    parent_columns: Vec<String>,
    on_delete: Option<String>,
    on_update: Option<String>,
}

/// The keys that a layout lists.
pub(crate) fn keys_of(table: &Table) -> Result<Vec<SourceKey>, Fault> {
    let mut of_mysql =
        table.columns().iter().filter(|column| Origin::of(table, column).0.is_mysql());
    let list = of_mysql.find_map(|column| split_type(&column.source_type).1);
    serde_json::from_str(list.unwrap_or("[]")).map_err(|error| {
        let text =
            format!("the foreign keys of table {table} cannot be read ({error}); upgrade tjnl");
        Fault::new(FaultKind::Failed, text)
    })
}

/// Fails if a table that has been `written`, or that descends from one, has rows and lacks one of its keys.
/// The rows of an `awaited` table are about to be replaced, so they do not count.
pub(crate) fn check(
    session: &mut dyn Session,
    records: &Records,
    mut written: BTreeSet<SourceName>,
    awaited: &[AwaitedTable],
) -> Result<(), Fault> {
    if written.is_empty() {
        return Ok(());
    }
    let mut children = Vec::new();
    for record in records.values() {
        let keys = keys_of(&record.table.source)?;
        children.extend((!keys.is_empty()).then_some((record, keys)));
    }
    while let Some(at) = children.iter().position(|(record, keys)| {
        written.contains(&record.source)
            || keys.iter().any(|key| written.contains(&key.parent_of(record)))
    }) {
        let (record, keys) = children.swap_remove(at);
        written.insert(record.source.clone());
        if awaited.iter().any(|it| it.table == record.source) {
            continue;
        }
        let found = session.foreign_keys(&record.table.name)?;
        let is_lacking = |key: &&SourceKey| {
            let parent = records.get(&key.parent_of(record)).map(|it| &it.table.name);
            !found.iter().any(|theirs| key.is_matched_by(theirs, parent, &*session))
        };
        if let Some(key) = keys.iter().find(is_lacking)
            && record.has_rows(session)?
        {
            return Err(key.stop(record));
        }
    }
    Ok(())
}

impl SourceKey {
    pub(crate) fn stop(&self, child: &TableRecord) -> Fault {
        let cause = format!(
            "the source does not send the changes that its foreign keys cascade, and table {} in \
             the target lacks its {}. The copy would keep rows that the source has lost or \
             changed, so nothing was written",
            child.table.name,
            printable(&self.to_string())
        );
        let remedy = format!(
            "Give the target the table with that foreign key, or choose \"resend\" with {}. If the \
             table already differs from the source's, also",
            Remedy::ChooseCascades
        );
        child.stop(cause, &remedy)
    }

    fn parent_of(&self, child: &TableRecord) -> SourceName {
        SourceName { name: self.parent.clone(), ..child.source.clone() }
    }

    /// `parent` is the name of the parent's copy, if this queue has written one.
    fn is_matched_by(
        &self,
        theirs: &ForeignKey,
        parent: Option<&TableName>,
        session: &dyn Session,
    ) -> bool {
        // MySQL keeps the names in a foreign key in the letter case in which they were written.
        let fold = |name: &String| session.comparable_name(&name.to_lowercase());
        let pair = |(own, referred): (&String, &String)| (fold(own), fold(referred));
        let ours: BTreeSet<_> = self.columns.iter().zip(&self.parent_columns).map(pair).collect();
        let is_done = |ours: &Option<String>, theirs| ours.as_ref().is_none_or(|it| it == theirs);
        parent.is_none_or(|parent| parent.schema == theirs.parent.schema)
            && fold(parent.map_or(&self.parent, |it| &it.name)) == fold(&theirs.parent.name)
            && ours == theirs.columns.iter().zip(&theirs.parent_columns).map(pair).collect()
            && is_done(&self.on_delete, &theirs.on_delete)
            && is_done(&self.on_update, &theirs.on_update)
    }
}

impl fmt::Display for SourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (own, referred) = (self.columns.join(", "), self.parent_columns.join(", "));
        write!(f, "FOREIGN KEY ({own}) REFERENCES {} ({referred})", self.parent)?;
        self.on_delete.iter().try_for_each(|action| write!(f, " ON DELETE {action}"))?;
        self.on_update.iter().try_for_each(|action| write!(f, " ON UPDATE {action}"))
    }
}

#[cfg(test)]
mod tests {
    use tjnl_model::{Column, ColumnType};

    use super::*;

    #[test]
    fn the_keys_in_a_stored_layout_are_read() {
        let stored = r#"mysql bigint(cascades [{"columns":["in\u0076oice"],"on_delete":"CASCADE","on_update":null,"parent":"in\u0076oices","parent_columns":["id"]},{"columns":["a","b"],"on_delete":null,"on_update":"SET NULL","parent":"p","parent_columns":["x","y"]}])"#;
        let column = Column::new("invoice", ColumnType::BigInt).source_type(stored);
        let keys = keys_of(&Table::new(None, "lines", vec![column]).unwrap()).unwrap();
        assert_eq!(
            keys.iter().map(SourceKey::to_string).collect::<Vec<_>>(),
            [
                "FOREIGN KEY (invoice) REFERENCES invoices (id) ON DELETE CASCADE",
                "FOREIGN KEY (a, b) REFERENCES p (x, y) ON UPDATE SET NULL",
            ]
        );
    }
}
