//! Reading a table's rows.

use tjnl_apply::target::{TableName, Visit};
use tjnl_model::{Fault, FaultKind, Value};
use tjnl_pg_connect::Error;

use crate::catalog::{fault_or_change, is_undefined};
use crate::client::{Client, Planning, fault};
use crate::decode;
use crate::pairing::PairedTable;
use crate::statements::list;

pub(crate) fn scan(
    client: &mut Client,
    name: &TableName,
    table: &PairedTable,
    visit: &mut Visit<'_>,
) -> Result<(), Fault> {
    let names = list(&table.columns, |column| column.quoted_name.clone());
    let sql = format!("SELECT {names} FROM {}", table.stored.own_rows);
    let formats: Vec<_> = table.columns.iter().map(decode::format).collect();
    let mut rooms = vec![Vec::new(); formats.len()];
    client.plan_by(Planning::Free).map_err(fault)?;
    let scanned = client.stream(&sql, &formats, |row| {
        let mut values = Vec::with_capacity(formats.len());
        for ((column, field), room) in table.columns.iter().zip(row.fields()).zip(&mut rooms) {
            values.push(field.map_or(Value::Null, |bytes| decode::value(column, bytes, room)));
        }
        if values.len() < formats.len() {
            return Err(Fault::new(FaultKind::Failed, "the target sent a malformed row"));
        }
        visit(&values)
    });
    scanned.map_err(|fault| match fault.downcast_ref::<Error>() {
        Some(error) if is_undefined(error) => fault_or_change(error.clone(), name),
        _ => fault,
    })
}
