//! What becomes of one table's rows events.

use std::collections::BTreeSet;

use tjnl_model::source::{Change, Sink, TxKey};
use tjnl_model::{Column, Fault, Table, Value, printable};
use tjnl_mysql_binlog::{Rows, RowsKind};
use tjnl_mysql_rows::{Dialect, Error, RowReader, Shape};

use crate::ledger::{Children, Ledger};
use crate::log::{Side, gap};
use crate::requests::{self, Heard};
use crate::site::Site;

/// Made once for each table map that differs from the last.
pub(super) struct Route {
    pub(super) name: String,
    pub(super) is_taken: bool,
    reading: Reading,
    children: Option<Children>,
}

enum Reading {
    None,
    Captured { table: Table, reader: RowReader, wants_old_rows: bool },
    Ours { columns: Vec<Column>, reader: RowReader },
}

/// What a transaction's rows do beside changing captured tables. It counts only once that commits.
#[derive(Default)]
pub(super) struct Effects {
    pub(super) has_changes: bool,
    /// The tables that its cascades may have changed.
    pub(super) reached: BTreeSet<String>,
    pub(super) heard: Vec<Heard>,
}

impl Route {
    pub(super) fn new(
        (site, dialect): (&Site, Dialect),
        ledger: &mut Ledger,
        (side, name, map): (Side, &str, &[u8]),
        sink: &mut dyn Sink,
    ) -> Result<Self, Fault> {
        let is_taken = side == Side::Source && site.takes(name);
        let mut route =
            Self { name: name.to_owned(), is_taken, reading: Reading::None, children: None };
        let shape = match Shape::from_table_map(dialect, map) {
            Ok(shape) => Some(shape),
            Err(Error::Unsupported(why)) if is_taken => {
                ledger.pass_over(name, why);
                None
            }
            Err(error) if side == Side::Home || is_taken => return Err(unreadable(name, &error)),
            Err(_) => None,
        };
        if side == Side::Source {
            route.children = ledger.children(site, name, shape.as_ref());
        }
        match shape {
            Some(shape) if side == Side::Home => {
                let columns = shape.columns();
                let reader = RowReader::new(&shape, &vec![true; columns.len()]);
                route.reading = Reading::Ours { columns, reader };
            }
            Some(shape) if is_sequence(&shape) && !ledger.has_table(name) => {}
            Some(shape) if is_taken => {
                if let (shape, Some(projected)) = ledger.meet(site, name, shape)? {
                    sink.table(&projected.table)?;
                    route.reading = Reading::Captured {
                        reader: RowReader::new(&shape, &projected.keep),
                        wants_old_rows: site.owner.scope.wants_old_rows(None, name),
                        table: projected.table,
                    };
                }
            }
            _ => {}
        }
        Ok(route)
    }

    pub(super) fn deliver(
        &mut self,
        rows: &Rows<'_>,
        site: &Site,
        (key, effects): (TxKey, &mut Effects),
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let name = &self.name;
        let as_gap = |fault: Fault| {
            fault.downcast_ref().map(|error| unreadable(name, error)).unwrap_or(fault)
        };
        if let Some(children) = &mut self.children {
            children.follow(rows, &mut effects.reached).map_err(as_gap)?;
        }
        match &mut self.reading {
            Reading::Captured { table, reader, wants_old_rows } => {
                effects.has_changes = true;
                reader.each(rows, &mut |old, new| {
                    let is_whole = |row: &[Value<'_>]| row.iter().all(Value::is_known);
                    if old.is_none_or(is_whole) && new.is_none_or(is_whole) {
                        return sink.change(key, table, change(old, new));
                    }
                    let partial =
                        Partial { table, kind: rows.kind, wants_old_rows: *wants_old_rows };
                    let new = partial.complete(old, new)?;
                    sink.change(key, table, change(old, new.as_deref()))
                })
            }
            Reading::Ours { columns, reader } if rows.kind == RowsKind::Insert => {
                reader.each(rows, &mut |_, new| {
                    effects.heard.extend(requests::hear(
                        site,
                        name,
                        columns,
                        new.unwrap_or_default(),
                    )?);
                    Ok(())
                })
            }
            Reading::Ours { .. } | Reading::None => Ok(()),
        }
        .map_err(as_gap)
    }
}

/// MariaDB logs a sequence's next values as the row of a table.
fn is_sequence(shape: &Shape) -> bool {
    shape.columns().first().is_some_and(|column| column.name == "next_not_cached_value")
}

fn change<'a>(old: Option<&'a [Value<'a>]>, new: Option<&'a [Value<'a>]>) -> Change<'a> {
    match (old, new) {
        (None, new) => Change::Insert { new: new.unwrap_or_default() },
        (Some(old), None) => Change::Delete { old },
        (old, Some(new)) => Change::Update { old, new },
    }
}

/// A change from a session that logs only parts of its rows.
struct Partial<'a> {
    table: &'a Table,
    kind: RowsKind,
    wants_old_rows: bool,
}

impl Partial<'_> {
    /// The new row, with what it leaves out marked as unchanged. Fails unless that says all of the change.
    fn complete<'v>(
        &self,
        old: Option<&[Value<'v>]>,
        new: Option<&[Value<'v>]>,
    ) -> Result<Option<Vec<Value<'v>>>, Fault> {
        let columns = self.table.columns();
        let is_needed =
            |column: &Column| column.key || self.wants_old_rows || !self.table.has_key();
        // An insert leaves out the columns that have their defaults.
        let Some(old) = old.filter(|old| {
            columns.iter().zip(*old).all(|(it, old)| old.is_known() || !is_needed(it))
        }) else {
            return Err(self.inexact());
        };
        let Some(new) = new else { return Ok(None) };
        let pairs = || old.iter().zip(new);
        let is_key_changed = columns
            .iter()
            .zip(pairs())
            .any(|(it, (old, new))| it.key && new.is_known() && old != new);
        let has_unknown = pairs().any(|(old, new)| !old.is_known() && !new.is_known());
        // A new key needs the whole row, and a JSON difference needs the document that it is from.
        if has_unknown && (is_key_changed || self.kind == RowsKind::PartialUpdate) {
            return Err(self.inexact());
        }
        Ok(Some(
            new.iter()
                .map(|value| if value.is_known() { *value } else { Value::Unchanged })
                .collect(),
        ))
    }

    fn inexact(&self) -> Fault {
        gap(format!(
            "the binary log has only part of a changed row of {}. A session had a binlog_row_image other \
             than FULL: change that, or end the session if it is older than the setting",
            self.table
        ))
    }
}

fn unreadable(table: &str, error: &Error) -> Fault {
    let table = printable(table);
    match error {
        Error::NoMetadata => gap(format!(
            "the binary log has rows of {table} without the names of their columns, since \
             binlog_row_metadata was not FULL. Set it to FULL"
        )),
        error => gap(format!("the binary log's rows of {table} cannot be read: {error}")),
    }
}
