//! From a relation to the model's table. The stream and snapshots share this, so they agree.

use std::collections::HashMap;

use tjnl_model::scope::Scope;
use tjnl_model::{Column, ColumnType, Fault, Table};
use tjnl_pg_connect::literal;

use crate::catalog_watch::CatalogWatch;
use crate::installation::Sql;
use crate::pgoutput::{Attribute, Relation};

pub(crate) const FIRST_USER_OID: u32 = 16_384;
const BPCHAR: u32 = 1042;
const VARCHAR: u32 = 1043;
const NUMERIC: u32 = 1700;

/// The built-in types, by oid, that do not travel as plain text.
pub(crate) const PLAIN_TYPES: [(u32, ColumnType); 16] = [
    (16, ColumnType::Boolean),
    (17, ColumnType::Blob),
    (20, ColumnType::BigInt),
    (21, ColumnType::SmallInt),
    (23, ColumnType::Integer),
    (26, ColumnType::BigInt),
    (114, ColumnType::Json),
    (700, ColumnType::Real),
    (701, ColumnType::Double),
    (1082, ColumnType::Date),
    (1083, ColumnType::Time),
    (1114, ColumnType::Timestamp),
    (1184, ColumnType::TimestampTz),
    (NUMERIC, ColumnType::Numeric),
    (2950, ColumnType::Uuid),
    (3802, ColumnType::Json),
];

/// How to read the rows of one table.
#[derive(Clone)]
pub(crate) struct Layout {
    /// With only the captured columns.
    pub(crate) table: Table,
    /// One for each field that the server sends, which is `None` if it is excluded.
    pub(crate) columns: Vec<Option<Reading>>,
    pub(crate) has_binary: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub(crate) column_type: ColumnType,
    pub(crate) key: bool,
}

/// Makes layouts, and remembers the types that it has looked up.
#[derive(Default)]
pub(crate) struct Layouts {
    types: HashMap<(u32, i32), (ColumnType, String)>,
    /// The base types of domains, by the stream, which knows them even if they have been dropped since.
    bases: HashMap<u32, String>,
}

impl Layout {
    /// For a query that gives just the columns of `table`.
    pub(crate) fn of_all_columns(table: Table) -> Self {
        let reading =
            |column: &Column| Some(Reading { column_type: column.column_type, key: column.key });
        let has_binary = table.columns().iter().any(|c| c.column_type == ColumnType::Blob);
        Self { columns: table.columns().iter().map(reading).collect(), has_binary, table }
    }
}

impl Layouts {
    /// `None` if the table is not captured. `hidden` names columns to leave out beside those that the
    /// scope excludes by name.
    pub(crate) fn of(
        &mut self,
        watch: &mut CatalogWatch,
        relation: &Relation,
        hidden: &[String],
    ) -> Result<Option<Layout>, Fault> {
        self.in_scope(&mut watch.sql, &watch.installation.scope, relation, hidden)
    }

    /// As [`of`](Self::of), with no running capture.
    pub(crate) fn in_scope(
        &mut self,
        sql: &mut dyn Sql,
        scope: &Scope,
        relation: &Relation,
        hidden: &[String],
    ) -> Result<Option<Layout>, Fault> {
        let schema = Some(relation.schema.as_str());
        let columns = relation.attributes.iter().map(|a| self.column(sql, a));
        let whole = Table::new(schema, &relation.name, columns.collect::<Result<_, _>>()?)?;
        let Some(projection) = scope.project_without(&whole, hidden)? else {
            return Ok(None);
        };
        let reading = |(index, column): (usize, &Column)| {
            projection
                .keeps(index)
                .then_some(Reading { column_type: column.column_type, key: column.key })
        };
        let columns = whole.columns().iter().enumerate().map(reading).collect();
        let table = projection.table;
        let has_binary = table.columns().iter().any(|c| c.column_type == ColumnType::Blob);
        Ok(Some(Layout { table, columns, has_binary }))
    }

    pub(crate) fn note_base_type(&mut self, domain: u32, built_in: Option<String>) {
        self.bases.extend(built_in.map(|name| (domain, name)));
    }

    /// A type may have been renamed since it was looked up.
    pub(crate) fn forget_user_types(&mut self) {
        self.types.retain(|(oid, _), _| *oid < FIRST_USER_OID);
    }

    fn column(&mut self, sql: &mut dyn Sql, attribute: &Attribute) -> Result<Column, Fault> {
        let key @ (oid, modifier) = (attribute.type_oid, attribute.type_modifier);
        let (column_type, name) = match self.types.get(&key) {
            Some(known) => known.clone(),
            None => {
                let dropped = literal(self.bases.get(&oid).map_or("", String::as_str));
                // A domain is read as the type at the bottom of it.
                let base = sql.row(&format!(
                    "WITH RECURSIVE chain(id, modifier, depth) AS (
                         SELECT {oid}::oid, ({modifier})::int4, 0
                         UNION ALL SELECT typbasetype, typtypmod, depth + 1
                         FROM chain JOIN pg_type ON oid = id AND typtype = 'd')
                     SELECT coalesce((SELECT oid FROM pg_type WHERE oid = id),
                                (SELECT oid FROM pg_type WHERE typname = {dropped} AND oid < 16384), id),
                            modifier, nullif(format_type({oid}, {modifier}), '???')
                     FROM chain ORDER BY depth DESC LIMIT 1"
                ))?;
                let found = (column_type(base.parse(0)?, base.parse(1)?), base.text(2).to_owned());
                self.types.insert(key, found.clone());
                found
            }
        };
        Ok(Column::new(&attribute.name, column_type).key(attribute.key).source_type(name))
    }
}

fn column_type(oid: u32, modifier: i32) -> ColumnType {
    // A modifier counts the four bytes of a length word.
    match (oid, u32::try_from(modifier.saturating_sub(4))) {
        (BPCHAR, Ok(length)) => ColumnType::Char(length),
        (VARCHAR, Ok(length)) => ColumnType::VarChar(length),
        // The scale is the low 11 bits, with a sign.
        (NUMERIC, Ok(bits)) => ColumnType::Decimal((bits >> 16) as u16, (bits << 5) as i16 >> 5),
        _ => PLAIN_TYPES.iter().find(|plain| plain.0 == oid).map_or(ColumnType::Text, |p| p.1),
    }
}
