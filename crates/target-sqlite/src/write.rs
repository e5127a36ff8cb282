//! Inserting, updating and deleting rows.

use std::collections::HashMap;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use tjnl_apply::target::{CopiedTable, Rows, WriteError, has_key_within};
use tjnl_model::{Column, Table, Value};

use crate::error::{refusal, write_error};
use crate::referrers::Referrer;
use crate::shape::{Shape, list, names};
use crate::values::{Affinity, stored};

/// Rows on their way into one table.
pub(crate) struct Write<'a> {
    db: &'a Connection,
    shape: &'a Shape,
    source: &'a Table,
    rows: Rows<'a>,
    /// The given columns, and what each converts its values to.
    columns: Vec<&'a Column>,
    affinities: Vec<Affinity>,
}

impl<'a> Write<'a> {
    pub(crate) fn new(
        db: &'a Connection,
        shape: &'a Shape,
        table: &'a CopiedTable,
        rows: Rows<'a>,
    ) -> Self {
        let columns: Vec<_> =
            rows.columns().iter().map(|&at| &table.source.columns()[at]).collect();
        let affinities = columns.iter().map(|column| shape.affinity(column)).collect();
        Self { db, shape, source: &table.source, rows, columns, affinities }
    }

    /// Inserts into the table itself, or into one that has its columns.
    pub(crate) fn insert(&self, table: &str) -> Result<(), WriteError> {
        let places = list(self.given(), ", ", |_, at| format!("?{}", at + 1));
        let on_conflict = self.shape.on_conflict;
        let sql = format!(
            "INSERT {on_conflict} INTO {table} ({}) VALUES ({places})",
            names(self.given())
        );
        match self.execute(&sql) {
            Err(WriteError::Rejected { row: Some(row), .. })
                if self
                    .first_present(table, self.rows.iter().enumerate().skip(row).take(1))?
                    .is_some() =>
            {
                Err(WriteError::Exists { row })
            }
            Err(WriteError::Missing { row }) => {
                Err(WriteError::Rejected { row: Some(row), why: "a trigger ignored it".to_owned() })
            }
            outcome => outcome,
        }
    }

    pub(crate) fn update(&self) -> Result<(), WriteError> {
        let Shape { sql_name: table, on_conflict, .. } = self.shape;
        let is_guarded = self.rows.cascade().guards_update();
        for key in self.shape.referrers.iter().filter(|key| is_guarded && key.acts_on_update) {
            let is_watched =
                |it: &Column| !it.key && (key.is_on_generated || key.refers_to(&it.name));
            let differs = self.terms("t.", "IS NOT", " OR ", is_watched);
            if !differs.is_empty() {
                let same = self.terms("t.", "=", " AND ", |column| column.key);
                self.refuse_referred(key, &format!("{same} AND ({differs})"))?;
            }
        }
        let has_only_key = self.given().all(|column| column.key);
        let changes = self.assignments(", ", |column| has_only_key || !column.key);
        self.execute(&format!("UPDATE {on_conflict} {table} SET {changes} WHERE {}", self.key()))
    }

    pub(crate) fn delete(&self) -> Result<(), WriteError> {
        let is_by_key = self.is_by_key();
        let is_guarded = |key: &&Referrer| {
            let is_on_key = has_key_within(self.source, |name| key.refers_to(name));
            self.rows.cascade().guards_delete(key.acts_on_delete, key.acts_on_update, is_on_key)
        };
        for key in self.shape.referrers.iter().filter(is_guarded) {
            // The columns that a foreign key refers to are unique, so they can stand in for a key.
            let same = self.terms("t.", "=", " AND ", |it| is_by_key || key.refers_to(&it.name));
            let same = if same.is_empty() { "1" } else { &same };
            let is_other = if key.is_own { &key.is_other_row } else { "1" };
            self.refuse_referred(key, &format!("{same} AND ({is_other})"))?;
        }
        match is_by_key {
            true => {
                self.execute(&format!("DELETE FROM {} WHERE {}", self.shape.sql_name, self.key()))
            }
            false => self.delete_equal_rows(),
        }
    }

    pub(crate) fn expect_absent(&self) -> Result<(), WriteError> {
        let present = self.first_present(&self.shape.sql_name, self.rows.iter().enumerate())?;
        present.map_or(Ok(()), |row| Err(WriteError::Exists { row }))
    }

    fn given(&self) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().copied()
    }

    fn is_by_key(&self) -> bool {
        self.given().all(|column| column.key)
            && !self.rows.iter().flatten().any(|it| *it == Value::Null)
    }

    /// `column = ?N` for each of the given columns that is wanted.
    fn assignments(&self, separator: &str, is_wanted: impl Fn(&Column) -> bool) -> String {
        self.terms("", "=", separator, is_wanted)
    }

    /// Each wanted column after `prefix`, with `operator` and its parameter.
    fn terms(
        &self,
        prefix: &str,
        operator: &str,
        separator: &str,
        is_wanted: impl Fn(&Column) -> bool,
    ) -> String {
        let wanted: Vec<_> =
            (0..self.columns.len()).filter(|&at| is_wanted(self.columns[at])).collect();
        let columns = wanted.iter().map(|&at| self.columns[at]);
        list(columns, separator, |name, at| {
            format!("{prefix}{name} {operator} ?{}", wanted[at] + 1)
        })
    }

    /// Fails at the first row for which the key's [query](Referrer::query) finds something.
    fn refuse_referred(&self, key: &Referrer, condition: &str) -> Result<(), WriteError> {
        let sql = key.query(&self.shape.sql_name, condition);
        let mut statement = self.db.prepare_cached(&sql).map_err(refusal)?;
        for (row, values) in self.rows.iter().enumerate() {
            self.bind(&mut statement, row, values)?;
            if statement.raw_query().next().map_err(refusal)?.is_some() {
                return Err(key.refusal(Some(row)));
            }
        }
        Ok(())
    }

    fn key(&self) -> String {
        self.assignments(" AND ", |column| column.key)
    }

    /// Runs a statement for each row. It must change a row each time.
    fn execute(&self, sql: &str) -> Result<(), WriteError> {
        let mut statement = self.db.prepare_cached(sql).map_err(refusal)?;
        for (row, values) in self.rows.iter().enumerate() {
            self.bind(&mut statement, row, values)?;
            if statement.raw_execute().map_err(|error| write_error(error, Some(row)))? == 0 {
                return Err(WriteError::Missing { row });
            }
        }
        Ok(())
    }

    /// The first of these rows whose key is in the table.
    fn first_present(
        &self,
        table: &str,
        rows: impl Iterator<Item = (usize, &'a [Value<'a>])>,
    ) -> Result<Option<usize>, WriteError> {
        if !self.given().any(|column| column.key) {
            return Ok(None);
        }
        let sql = format!("SELECT 1 FROM {table} WHERE {}", self.key());
        let mut statement = self.db.prepare_cached(&sql).map_err(refusal)?;
        for (row, values) in rows {
            self.bind(&mut statement, row, values)?;
            if statement.raw_query().next().map_err(refusal)?.is_some() {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn bind(
        &self,
        to: &mut Statement<'_>,
        row: usize,
        values: &[Value<'_>],
    ) -> Result<(), WriteError> {
        let mut text = Vec::new();
        for (at, value) in values.iter().enumerate().take(to.parameter_count()) {
            let bound = to.raw_bind_parameter(at + 1, self.stored(row, at, value, &mut text)?);
            bound.map_err(|error| write_error(error, Some(row)))?;
        }
        Ok(())
    }

    fn stored<'v>(
        &self,
        row: usize,
        at: usize,
        value: &Value<'v>,
        text: &'v mut Vec<u8>,
    ) -> Result<ValueRef<'v>, WriteError> {
        stored(value, self.affinities[at], text).map_err(|why| {
            let column = self.rows.columns()[at];
            WriteError::Inexact { row, column, why: why.to_owned(), statement: None }
        })
    }

    /// Removes one equal row for each that is given. No index helps, so one pass serves them all.
    fn delete_equal_rows(&self) -> Result<(), WriteError> {
        let mut wanted = HashMap::<Vec<u8>, Vec<usize>>::new();
        for (row, values) in self.rows.iter().enumerate() {
            let mut print = Vec::new();
            for (at, value) in values.iter().enumerate() {
                push_fingerprint(&mut print, self.stored(row, at, value, &mut Vec::new())?);
            }
            wanted.entry(print).or_default().push(row);
        }
        let Some(rowid) = self.shape.rowid() else {
            let why = "it has no key, and its columns named rowid, _rowid_ and oid hide SQLite's \
                 own row id"
                .to_owned();
            return Err(WriteError::Rejected { row: None, why });
        };
        let found = self.find_rowids(rowid, &mut wanted).map_err(refusal)?;
        if let Some(&row) = wanted.values().flatten().min() {
            return Err(WriteError::Missing { row });
        }
        let sql = format!("DELETE FROM {} WHERE {rowid} = ?1", self.shape.sql_name);
        let mut delete = self.db.prepare_cached(&sql).map_err(refusal)?;
        found.into_iter().try_for_each(|id| delete.execute([id]).map(drop)).map_err(refusal)
    }

    /// Takes each row that it finds out of `wanted`.
    fn find_rowids(
        &self,
        rowid: &str,
        wanted: &mut HashMap<Vec<u8>, Vec<usize>>,
    ) -> rusqlite::Result<Vec<i64>> {
        // Newest first, since those change most.
        let (columns, table) = (names(self.given()), &self.shape.sql_name);
        let sql = format!("SELECT {columns}, {rowid} FROM {table} ORDER BY {rowid} DESC");
        let mut statement = self.db.prepare_cached(&sql)?;
        let mut rows = statement.raw_query();
        let (mut found, mut print) = (Vec::new(), Vec::new());
        while found.len() < self.rows.iter().len()
            && let Some(row) = rows.next()?
        {
            print.clear();
            for at in 0..self.columns.len() {
                push_fingerprint(&mut print, row.get_ref(at)?);
            }
            if wanted.get_mut(&print).and_then(Vec::pop).is_some() {
                found.push(row.get(self.columns.len())?);
            }
        }
        Ok(found)
    }
}

/// Appends bytes that only the same value of the same storage class has.
fn push_fingerprint(out: &mut Vec<u8>, value: ValueRef<'_>) {
    let (class, number, bytes) = match value {
        ValueRef::Null => (0, 0, &[][..]),
        ValueRef::Integer(number) => (1, number as u64, &[][..]),
        ValueRef::Real(number) => (2, number.to_bits(), &[][..]),
        ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
        ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
    };
    out.push(class);
    out.extend_from_slice(&number.to_le_bytes());
    out.extend_from_slice(bytes);
}
