//! Rows that wait in a temporary table, until they replace those of a table that has more to it than
//! the source's columns.

use tjnl_apply::target::WriteError;
use tjnl_mysql_connect::Error;

use crate::catalog::StoredTable;
use crate::client::{Client, failure, rejection};
use crate::definition::parts;
use crate::field::Field;
use crate::kind::Kind;
use crate::names::{joined, quoted};

pub(crate) fn name(table: &StoredTable) -> String {
    quoted(&format!("tjnl_staged_{}", table.name))
}

/// A temporary table is made and dropped without a commit.
pub(crate) fn create(
    client: &mut Client,
    table: &StoredTable,
    fields: &[Field],
) -> Result<(), Error> {
    let key = fields.iter().filter(|field| field.source.key);
    let key: Vec<_> = key.map(|field| field.stored.name.clone()).collect();
    let kind_of = |name: &str| table.column(name).map_or(Kind::Unknown, |it| it.kind.clone());
    let sql = format!(
        "CREATE TEMPORARY TABLE {} (tjnl_place bigint AUTO_INCREMENT PRIMARY KEY, INDEX ({}))
         ENGINE = InnoDB ROW_FORMAT = DYNAMIC SELECT {} FROM {} LIMIT 0",
        name(table),
        parts(&key, &kind_of),
        joined(fields, ", ", |field| field.quoted_name.clone()),
        table.quoted_name
    );
    client.connection.execute(&sql).map(drop)
}

/// Deletes, updates and inserts until the table has the staged rows, and drops those.
pub(crate) fn replace(
    client: &mut Client,
    stored: &StoredTable,
    fields: &[Field],
) -> Result<(), WriteError> {
    let (table, staged) = (&stored.quoted_name, name(stored));
    let is_identical = |it: &Field| format!("{} <=> {}", it.identity("t."), it.identity("s."));
    let same_key = joined(fields.iter().filter(|it| it.source.key), " AND ", |it| {
        format!("t.{0} = s.{0} AND {1}", it.quoted_name, is_identical(it))
    });
    let (generated, written): (Vec<_>, Vec<_>) =
        fields.iter().partition(|it| it.stored.is_generated);
    let each = |text: fn(&str) -> String| joined(&written, ", ", |it| text(&it.quoted_name));
    let differs =
        |fields: &[&Field]| format!("NOT ({})", joined(fields, " AND ", |it| is_identical(it)));
    let statements = [
        format!(
            "DELETE t FROM {table} t LEFT JOIN {staged} s ON {same_key} WHERE s.tjnl_place IS NULL"
        ),
        format!(
            "UPDATE {table} t JOIN {staged} s ON {same_key} SET {} WHERE {}",
            each(|name| format!("t.{name} = s.{name}")),
            differs(&written)
        ),
        format!(
            "INSERT INTO {table} ({}) SELECT {} FROM {staged} s
             WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {same_key}) ORDER BY s.tjnl_place",
            each(str::to_owned),
            each(|name| format!("s.{name}"))
        ),
    ];
    for sql in statements {
        client.connection.execute(&sql).map_err(|error| rejection(error, None))?;
    }
    for field in generated {
        let sql = format!(
            "SELECT 1 FROM {table} t JOIN {staged} s ON {same_key} WHERE {}",
            differs(&[field])
        );
        if client.finds(&sql).map_err(failure)? {
            let why = format!("the generated column {} gets other values", field.stored.name);
            return Err(WriteError::Rejected { row: None, why });
        }
    }
    client.connection.execute(&format!("DROP TEMPORARY TABLE {staged}")).map(drop).map_err(failure)
}
