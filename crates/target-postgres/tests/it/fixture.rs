//! A database of its own for each test, and short ways to write to it.

use std::sync::Arc;

use tjnl_apply::target::{
    Access, Action, Connector, CopiedTable, Rows, Session, TableName, Target, WriteError,
};
use tjnl_model::{Column, Table, Value};
use tjnl_target_postgres::PostgresConnector;
use tjnl_testkit::postgres::Cluster;

pub(crate) struct Database(String);

impl Database {
    pub(crate) fn new(schema: &str) -> Self {
        let database = Self(Cluster::shared().create_database());
        database.sql(schema);
        database
    }

    pub(crate) fn sql(&self, sql: &str) {
        Cluster::shared().client(&self.0).batch_execute(sql).expect(sql);
    }

    /// The rows of a query, sorted, as the server prints them.
    pub(crate) fn rows(&self, query: &str) -> String {
        let sql =
            format!("SELECT concat(string_agg(q::text, ' ' ORDER BY q::text)) FROM ({query}) q");
        Cluster::shared().client(&self.0).query_one(&sql, &[]).expect(query).get(0)
    }

    pub(crate) fn target(&self) -> Arc<dyn Target> {
        let url = Cluster::shared().url(&self.0);
        PostgresConnector.locate(&url["postgres:".len()..], ".".as_ref()).unwrap()
    }

    /// A session in a transaction.
    pub(crate) fn begin(&self, access: Access) -> Box<dyn Session> {
        let mut session = self.target().connect(access).unwrap();
        session.begin(Some("public")).unwrap();
        session
    }

    /// Writes whole rows in a transaction of their own.
    pub(crate) fn commit(
        &self,
        table: &CopiedTable,
        action: Action,
        values: &[Value<'_>],
    ) -> Result<(), WriteError> {
        let mut session = self.begin(Access::Write);
        write(&mut *session, table, action, values)?;
        Ok(session.commit()?)
    }
}

/// A table of a source with schemas. A column is `name type`, and a `*` puts it in the key.
pub(crate) fn table(name: &str, columns: &[&str]) -> CopiedTable {
    let column = |text: &&str| {
        let (name, column_type) = text.trim_start_matches('*').split_once(' ').unwrap();
        Column::new(name, column_type.parse().unwrap()).key(text.starts_with('*'))
    };
    copy_of(Table::new(Some("public"), name, columns.iter().map(column).collect()).unwrap())
}

pub(crate) fn copy_of(source: Table) -> CopiedTable {
    let name = TableName { schema: Some("public".to_owned()), name: source.name().to_owned() };
    CopiedTable { name, source }
}

/// A delete from a table with a key gives only that, and all else gives whole rows.
pub(crate) fn write(
    session: &mut dyn Session,
    table: &CopiedTable,
    action: Action,
    values: &[Value<'_>],
) -> Result<(), WriteError> {
    let columns = table.source.columns();
    let is_whole = action != Action::Delete || !table.source.has_key();
    let given: Vec<_> = (0..columns.len()).filter(|&at| is_whole || columns[at].key).collect();
    session.write(table, action, Rows::new(&given, values))
}

/// Each row as its debug text, sorted.
pub(crate) fn scan(session: &mut dyn Session, table: &CopiedTable) -> Vec<String> {
    let mut rows = Vec::new();
    let mut visit = |row: &[Value<'_>]| {
        rows.push(format!("{row:?}"));
        Ok(())
    };
    session.scan(table, &mut visit).unwrap();
    rows.sort();
    rows
}
