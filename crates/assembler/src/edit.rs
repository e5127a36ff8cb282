//! The rules that hold for a change from any source.

use tjnl_model::scope::Projection;
use tjnl_model::source::Change;
use tjnl_model::{Table, Value};

use crate::error::Error;

/// Appends `change` as the journal holds it: without excluded columns, with unchanged values filled in
/// where the old row has them, and as a delete and an insert if no key ties its two rows together.
#[inline]
pub(crate) fn write(
    out: &mut Vec<u8>,
    projection: &Projection,
    change: Change<'_>,
) -> Result<(), Error> {
    let table = &projection.table;
    if projection.keep.is_none() {
        return write_projected(out, table, change);
    }
    let project = |row| kept(row, projection);
    match change {
        Change::Insert { new } => {
            write_projected(out, table, Change::Insert { new: &project(new) })
        }
        Change::Update { old, new } => {
            let (old, new) = (old.map(project), project(new));
            write_projected(out, table, Change::Update { old: old.as_deref(), new: &new })
        }
        Change::Delete { old } => {
            write_projected(out, table, Change::Delete { old: &project(old) })
        }
        Change::Truncate => write_projected(out, table, change),
        Change::Snapshot { row } => {
            write_projected(out, table, Change::Snapshot { row: &project(row) })
        }
    }
}

fn kept<'a>(row: &[Value<'a>], projection: &Projection) -> Vec<Value<'a>> {
    projection.select(row).copied().collect()
}

pub(crate) fn write_projected(
    out: &mut Vec<u8>,
    table: &Table,
    change: Change<'_>,
) -> Result<(), Error> {
    let mut write = |change| {
        tjnl_codec::change::write(out, table, change).map_err(|e| Error::Change(table.clone(), e))
    };
    let (old, new) = match change {
        Change::Update { old: Some(old), new } => (old, new),
        Change::Update { .. } if !table.has_key() => return Err(Error::NoOldRow(table.clone())),
        other => return write(other),
    };
    let rows = || table.columns().iter().zip(old.iter().zip(new));
    // A key that the new row leaves out is the old one: without it the record would name no row.
    let inherits = |key: bool, old: &Value<'_>, new: &Value<'_>| {
        old.is_known() && (*new == Value::Unchanged || key && !new.is_known())
    };
    let filled: Vec<_>;
    let mut new = new;
    if rows().any(|(column, (old, new))| inherits(column.key, old, new)) {
        let choose = |key, old: &_, new: &_| if inherits(key, old, new) { *old } else { *new };
        filled = rows().map(|(column, (old, new))| choose(column.key, old, new)).collect();
        new = &filled;
    }
    let mut pairs = table.columns().iter().zip(old.iter().zip(new));
    let key_changed = pairs.any(|(column, (old, new))| column.key && old.is_known() && old != new);
    if table.has_key() && !key_changed {
        return write(Change::Update { old: Some(old), new });
    }
    write(Change::Delete { old })?;
    write(Change::Insert { new })
}
