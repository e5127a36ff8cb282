//! The faults that are about one table, and that sending it anew may mend.

use tjnl_codec::convert::write_text;
use tjnl_model::{Fault, FaultKind, Remedy, Value, printable};

use crate::catalog::TableRecord;
use crate::names::SourceName;
use crate::target::{Action, Cascade, Rows, TableName, WriteError, explain_referrer};

const SHOWN_COLUMNS: usize = 8;
const SHOWN_CHARACTERS: usize = 60;

/// A table's changes cannot be applied.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub(crate) struct TableStop {
    pub(crate) table: SourceName,
    text: String,
}

impl TableRecord {
    /// `before_resend` leads up to the remedy of sending the table anew.
    pub(crate) fn stop(&self, cause: String, before_resend: &str) -> Fault {
        let error = TableStop { table: self.source.clone(), text: cause };
        let (queue, table) = (self.writer.1.clone(), self.source.qualified());
        Fault::new(FaultKind::Failed, error)
            .advise(Remedy::ResendTable { queue, table }, |resend| {
                format!(". {before_resend} send the table anew with {resend}")
            })
    }

    /// What a failed write of these rows comes to.
    pub(crate) fn stop_at(&self, error: WriteError, action: Action, rows: Rows<'_>) -> Fault {
        let table = &self.table.name;
        let key = |row: usize| self.key_of(rows.columns(), rows.iter().nth(row).unwrap_or(&[]));
        let drift = |what: &str, row| {
            let cause = format!("the copy has drifted: {what} {} in table {table}", key(row));
            self.stop(cause, "Put that row right in the target, or")
        };
        let named = |row: Option<usize>| {
            let row = row.or((rows.iter().len() == 1).then_some(0));
            row.map_or("a row".to_owned(), |row| format!("the row with {}", key(row)))
        };
        match error {
            WriteError::Missing { row } if action == Action::Update => {
                drift("an update finds no row with", row)
            }
            WriteError::Missing { row } => drift("a delete finds no row with", row),
            WriteError::Exists { row } => drift("an insert finds a row with", row),
            WriteError::Inexact { row, column, why, statement } => {
                let column = self.table.source.columns().get(column).map(|it| printable(&it.name));
                let cause = format!(
                    "column {} of table {table} cannot hold the value of the row with {} exactly: {}",
                    column.unwrap_or_default(),
                    key(row),
                    printable(&why)
                );
                let in_target = statement
                    .map_or("Give the column a type that holds it".into(), |it| {
                        format!("Run `{}` in the target", printable(&it))
                    });
                self.stop(cause, &format!("{in_target}; or correct the value in the source, and"))
            }
            WriteError::Rejected { row, why } => self.stop_as_rejected(&named(row), &why),
            WriteError::Referred { row, by } if rows.cascade() == Cascade::UnlessUpdate => {
                let cause = format!(
                    "{} in table {table} was either deleted or given another key, and the source does \
                     not say what became of the rows of table {by} that refer to it",
                    named(row)
                );
                self.stop(cause, "In one snapshot with the tables that refer to it,")
            }
            WriteError::Referred { row, by } => {
                self.stop_as_referred(&format!("the change to {}", named(row)), &by)
            }
            WriteError::Fault(fault) => fault,
        }
    }

    /// What a failure of something other than a write of rows comes to. `what` names that.
    pub(crate) fn stop_during(&self, error: WriteError, what: &str) -> Fault {
        match error {
            WriteError::Fault(fault) => fault,
            WriteError::Rejected { why, .. } | WriteError::Inexact { why, .. } => {
                self.stop_as_rejected(what, &why)
            }
            WriteError::Referred { by, .. } => self.stop_as_referred(what, &by),
            WriteError::Missing { .. } | WriteError::Exists { .. } => {
                self.stop_as_rejected(what, "a row is missing, or two rows have the same key")
            }
        }
    }

    /// `id = 7`, from the values of these columns. A table with no key is named by its first values.
    pub(crate) fn key_of(&self, given: &[usize], values: &[Value<'_>]) -> String {
        let source = &self.table.source;
        let cells = given.iter().map(|&at| &source.columns()[at]).zip(values);
        let cells = cells.filter(|(column, _)| column.key || !source.has_key()).take(SHOWN_COLUMNS);
        let cells = cells.map(|(column, value)| format!("{} = {}", column.name, shown(value)));
        printable(&cells.collect::<Vec<_>>().join(", "))
    }

    /// It does not advise a snapshot, which would meet the same foreign key.
    fn stop_as_referred(&self, what: &str, by: &TableName) -> Fault {
        let text = format!("table {} refuses {what}: {}", self.table.name, explain_referrer(by));
        Fault::new(FaultKind::Failed, TableStop { table: self.source.clone(), text })
    }

    fn stop_as_rejected(&self, what: &str, why: &str) -> Fault {
        let cause = format!("table {} refuses {what}: {}", self.table.name, printable(why));
        self.stop(cause, "Remove the obstacle in the target, or")
    }
}

fn shown(value: &Value<'_>) -> String {
    let mut text = Vec::new();
    write_text(&mut text, value);
    let text = String::from_utf8_lossy(&text);
    let mut start: String = text.chars().take(SHOWN_CHARACTERS).collect();
    if start.len() < text.len() {
        start.push('…');
    }
    match value {
        Value::Null | Value::Unchanged | Value::NotSupplied => "NULL".to_owned(),
        Value::Text(_) => format!("'{start}'"),
        _ => start,
    }
}
