//! Makes the new row of a key change whole.
//!
//! The stream does not repeat a large value that an update left alone. A change of key becomes an
//! insert, which has no earlier row to take the value from. The table still has it, provided that no
//! later transaction has written that row.

use tjnl_model::Fault;
use tjnl_pg_connect::{identifier, literal};

use crate::catalog::CatalogTable;
use crate::evidence;
use crate::installation::Sql;
use crate::layout::Layout;
use crate::pgoutput::{Field, Relation, Tuple};
use crate::xid::Xid;

/// Whether a captured column of this row has no value.
pub(crate) fn lacks_any(layout: &Layout, row: Tuple<'_>) -> bool {
    row.zip(&layout.columns).any(|(field, column)| field == Field::Unchanged && column.is_some())
}

/// The row as `xid` left it in `leaf`, if it is still there. `shape` names its fields.
pub(crate) fn fetch(
    sql: &mut dyn Sql,
    leaf: &CatalogTable,
    (shape, layout): (&Relation, &Layout),
    row: Tuple<'_>,
    xid: Xid,
) -> Result<Option<Vec<u8>>, Fault> {
    let (mut wanted, mut condition) = (Vec::new(), format!("xmin = '{}'", xid.0));
    for ((field, attribute), column) in row.zip(&shape.attributes).zip(&layout.columns) {
        let name = identifier(&attribute.name);
        match (field, column) {
            (Field::Unchanged, Some(_)) => wanted.push(name),
            (Field::Text(text), Some(column)) if column.key => {
                condition += &format!(" AND {name} = {}", literal(&String::from_utf8_lossy(text)));
            }
            _ => {}
        }
    }
    let table = leaf.quoted();
    let query = format!("SELECT {} FROM ONLY {table} WHERE {condition} LIMIT 2", wanted.join(", "));
    let rows = evidence::ask_table(sql, leaf, &query)?;
    let [found] = rows.as_slice() else { return Ok(None) };
    let (mut values, mut whole) = (found.fields(), Vec::new());
    for (field, column) in row.zip(&layout.columns) {
        if field != Field::Unchanged || column.is_none() {
            field.write(&mut whole);
            continue;
        }
        // Bytes that are not UTF-8 have been replaced on the way.
        match values.next().flatten().filter(|text| !text.contains(char::REPLACEMENT_CHARACTER)) {
            Some(text) => Field::Text(text.as_bytes()).write(&mut whole),
            None => return Ok(None),
        }
    }
    Ok(Some(whole))
}
