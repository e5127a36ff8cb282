//! Foreign keys that cannot be deferred, made so for one transaction.
//!
//! The rows of a source transaction need not come in an order that suits the target's foreign keys: a
//! snapshot sends one table after another. Nobody else sees such a key as deferrable, because it is
//! checked and put back before the commit.

use tjnl_apply::target::{ForeignKey, TableName};
use tjnl_pg_connect::Error;

use crate::client::{Client, Plan, Row};
use crate::statements::list;

const VIOLATION: &str = "23503";

/// One row for each key that a table has.
const OWN_KEYS: &str = "
    SELECT pn.nspname, p.relname, confdeltype, confupdtype, parts.*
    FROM pg_constraint
        JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
        JOIN pg_class p ON p.oid = confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace,
        LATERAL (SELECT string_agg(r.attname::text, chr(1)), string_agg(t.attname::text, chr(1))
                 FROM unnest(conkey, confkey) AS pair (ours, theirs)
                 JOIN pg_attribute r ON (r.attrelid, r.attnum) = (conrelid, ours)
                 JOIN pg_attribute t ON (t.attrelid, t.attnum) = (confrelid, theirs)) parts
    WHERE contype = 'f' AND cn.nspname = $1::text::name AND c.relname = $2::text::name";

#[derive(Default)]
pub(crate) struct ForeignKeys {
    /// The tables that this transaction has looked at, by oid.
    tables: Vec<u32>,
    /// For each key that has been deferred, the start of a statement that alters it.
    deferred: Vec<String>,
}

impl ForeignKeys {
    pub(crate) fn note_table(&mut self, oid: u32) {
        if !self.tables.contains(&oid) {
            self.tables.push(oid);
        }
    }

    /// Runs `work` from a [mark](Client::mark). If it breaks a foreign key that can be deferred, it is
    /// undone and run again.
    pub(crate) fn attempt<T>(
        &mut self,
        client: &mut Client,
        mut work: impl FnMut(&mut Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        client.mark();
        match work(client) {
            Err(error) if is_violation(&error) => client.undo()?,
            outcome => return outcome,
        }
        self.defer(client)?;
        client.mark();
        work(client)
    }

    /// Checks the keys that were deferred, and makes them as they were.
    pub(crate) fn restore(&mut self, client: &mut Client) -> Result<(), Error> {
        self.tables.clear();
        if !self.deferred.is_empty() {
            client.run("SET CONSTRAINTS ALL IMMEDIATE")?;
        }
        self.deferred.drain(..).try_for_each(|key| client.run(&(key + " NOT DEFERRABLE")).map(drop))
    }

    /// It takes the keys of all the tables at once, since a table with checks pending cannot be altered.
    fn defer(&mut self, client: &mut Client) -> Result<(), Error> {
        let tables = list(&self.tables, u32::to_string);
        let keys = client.run(&format!(
            "SELECT format('ALTER TABLE %s ALTER CONSTRAINT %I', conrelid::regclass, conname)
             FROM pg_constraint WHERE contype = 'f' AND NOT condeferrable AND conparentid = 0
               AND (conrelid IN ({tables}) OR confrelid IN ({tables})) ORDER BY oid"
        ))?;
        for key in keys.rows.iter().map(|row| row.text(0)) {
            client.mark();
            match client.run(&format!("{key} DEFERRABLE INITIALLY DEFERRED")) {
                Ok(_) => self.deferred.push(key.to_owned()),
                // The table is another role's, or has checks pending. The key may not be in the way.
                Err(error) if matches!(error.code(), Some("42501" | "55006")) => client.undo()?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

pub(crate) fn is_violation(error: &Error) -> bool {
    error.code() == Some(VIOLATION)
}

/// The foreign keys that a table has.
pub(crate) fn of_table(client: &mut Client, table: &TableName) -> Result<Vec<ForeignKey>, Error> {
    let names = [table.schema.as_deref().unwrap_or(""), &table.name].map(|it| Some(it.as_bytes()));
    let list = |names: &str| names.split('\u{1}').map(str::to_owned).collect();
    let action = |letter: &str| match letter {
        "c" => "CASCADE",
        "n" => "SET NULL",
        "d" => "SET DEFAULT",
        "r" => "RESTRICT",
        _ => "NO ACTION",
    };
    let key = |row: &Row| ForeignKey {
        parent: TableName { schema: Some(row.text(0).to_owned()), name: row.text(1).to_owned() },
        on_delete: action(row.text(2)).to_owned(),
        on_update: action(row.text(3)).to_owned(),
        columns: list(row.text(4)),
        parent_columns: list(row.text(5)),
    };
    Ok(client.execute(OWN_KEYS, &names, Plan::Kept)?.rows.iter().map(key).collect())
}
