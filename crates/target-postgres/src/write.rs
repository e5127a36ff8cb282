//! Writes a set of rows in one statement, and if that fails, finds the row and the reason.

use std::ops::Range;

use tjnl_apply::target::{Action, Rows, TableName, WriteError};
use tjnl_model::Value;
use tjnl_pg_connect::Error;

use crate::client::{Answer, Client, Plan, Planning, fault, is_about_rows};
use crate::encode::{COPY_HEADER, COPY_TRAILER, EncodedRows, Unfit};
use crate::foreign_keys::{ForeignKeys, is_violation};
use crate::kind::Kind;
use crate::pairing::{PairedColumn, PairedTable};
use crate::referrers::first_in_the_way;
use crate::statements::Given;
use crate::{staging, widening};

const UNIQUE_VIOLATION: &str = "23505";

/// One call's rows, ready to be sent.
struct Write<'a> {
    table: &'a PairedTable,
    action: Action,
    rows: Rows<'a>,
    columns: &'a [&'a PairedColumn],
    encoded: EncodedRows,
}

/// Why a statement had to be undone.
enum Setback {
    /// It did not write one row for each that was given.
    Miscount,
    /// A value would have read back otherwise.
    Altered,
    /// A foreign key's action would have changed rows of this table.
    Referred(TableName),
    Refused(Error),
}

pub(crate) fn write(
    client: &mut Client,
    foreign_keys: &mut ForeignKeys,
    table: &PairedTable,
    action: Action,
    rows: Rows<'_>,
) -> Result<(), WriteError> {
    let columns: Vec<_> = rows.columns().iter().map(|&index| &table.columns[index]).collect();
    let encoded = EncodedRows::new(&columns, rows.iter())
        .map_err(|unfit| inexact(table, rows, unfit, None))?;
    let write = Write { table, action, rows, columns: &columns, encoded };
    let mut suspects = 0..write.encoded.len();
    if suspects.is_empty() {
        return Ok(());
    }
    client.plan_by(write.planning()).map_err(fault)?;
    if action == Action::ExpectAbsent {
        let present = write.first_present(client, suspects).map_err(fault)?;
        return present.map_or(Ok(()), |row| Err(WriteError::Exists { row }));
    }
    let mut attempt = |client: &mut Client, rows| write.attempt(client, foreign_keys, rows);
    let Some(mut setback) = attempt(client, suspects.clone())? else { return Ok(()) };
    // The rows before the first bad one stay written, since it may be bad only because of them.
    while suspects.len() > 1 {
        let middle = suspects.start.midpoint(suspects.end);
        match attempt(client, suspects.start..middle)? {
            Some(earlier) => (suspects.end, setback) = (middle, earlier),
            None => suspects.start = middle,
        }
    }
    Err(write.explain(client, suspects.start, setback).map_err(fault)?)
}

impl Write<'_> {
    fn planning(&self) -> Planning {
        let has_triggers = self.table.stored.description.has_triggers;
        match self.action {
            Action::Delete if !self.gives_only_key() => Planning::of_sweep(has_triggers),
            _ if has_triggers => Planning::Index,
            _ => Planning::Keys,
        }
    }

    fn gives_only_key(&self) -> bool {
        let has_null = || self.rows.iter().flatten().any(|value| matches!(value, Value::Null));
        self.columns.iter().all(|column| column.source.key) && !has_null()
    }

    /// Writes these rows, or leaves the table as it was.
    fn attempt(
        &self,
        client: &mut Client,
        foreign_keys: &mut ForeignKeys,
        rows: Range<usize>,
    ) -> Result<Option<Setback>, WriteError> {
        let setback = match foreign_keys.attempt(client, |client| self.send(client, &rows)) {
            Ok(None) => return Ok(None),
            Ok(Some(setback)) => setback,
            Err(error) if is_about_rows(&error) => Setback::Refused(error),
            Err(error) => return Err(fault(error).into()),
        };
        client.undo().map_err(fault)?;
        Ok(Some(setback))
    }

    fn send(&self, client: &mut Client, rows: &Range<usize>) -> Result<Option<Setback>, Error> {
        let (given, stored) = (self.given(rows), &self.table.stored);
        if self.columns.iter().any(|column| column.needs_proof) {
            let sql = given.first_altered(|(_, column)| column.needs_proof);
            if !self.execute(client, &sql, rows)?.value().is_empty() {
                return Ok(Some(Setback::Altered));
            }
        }
        let cascade = self.rows.cascade();
        let probes = match self.action {
            Action::Update if cascade.guards_update() => given.update_probes(stored),
            Action::Delete => given.delete_probes(self.table, self.gives_only_key(), cascade),
            _ => Vec::new(),
        };
        if let Some(by) = first_in_the_way(probes, |sql| self.execute(client, sql, rows))? {
            return Ok(Some(Setback::Referred(by)));
        }
        let answer = match self.action {
            Action::Stage => self.insert(client, &staging::name(stored), rows),
            Action::Update => self.execute(client, &given.update(&stored.own_rows), rows),
            Action::Delete if self.gives_only_key() => {
                self.execute(client, &given.delete_by_key(&stored.own_rows), rows)
            }
            Action::Delete => {
                self.execute(client, &given.delete_by_values(&stored.own_rows, self.sieve()), rows)
            }
            Action::Insert | Action::ExpectAbsent => self.insert(client, &stored.quoted_name, rows),
        }?;
        Ok((answer.count != rows.len()).then_some(Setback::Miscount))
    }

    fn insert(
        &self,
        client: &mut Client,
        into: &str,
        rows: &Range<usize>,
    ) -> Result<Answer, Error> {
        let given = self.given(rows);
        // COPY casts nothing, and passes over rules.
        let needs_insert = self.columns.iter().any(|column| column.kind == Kind::Cast)
            || self.action == Action::Insert && self.table.stored.description.has_triggers;
        if given.is_one_row || needs_insert {
            return self.execute(client, &given.insert(into), rows);
        }
        let parts = [COPY_HEADER, self.encoded.for_copy(rows.clone()), COPY_TRAILER];
        client.copy_in(&given.copy(into), &parts)
    }

    fn execute(
        &self,
        client: &mut Client,
        sql: &str,
        rows: &Range<usize>,
    ) -> Result<Answer, Error> {
        if rows.len() == 1 {
            let values: Vec<_> = self.encoded.fields(rows.start).collect();
            return client.execute(sql, &values, Plan::Kept);
        }
        let arrays = self.encoded.arrays(self.columns, rows.clone());
        let arrays: Vec<_> = arrays.iter().map(|array| Some(array.as_slice())).collect();
        client.execute(sql, &arrays, Plan::Fresh)
    }

    fn given(&self, rows: &Range<usize>) -> Given<'_> {
        Given { columns: self.columns, is_one_row: rows.len() == 1 }
    }

    fn sieve(&self) -> Option<usize> {
        use Kind::*;
        (0..self.columns.len()).find(|&place| {
            let kind = self.columns[place].kind;
            matches!(kind, Integer | BigInt | Uuid | Timestamp(_) | TimestampTz(_))
                && self.rows.iter().all(|values| values[place] != Value::Null)
        })
    }

    fn first_present(
        &self,
        client: &mut Client,
        rows: Range<usize>,
    ) -> Result<Option<usize>, Error> {
        if !self.columns.iter().any(|column| column.source.key) {
            return Ok(None);
        }
        let sql = self.given(&rows).first_present(&self.table.stored.own_rows);
        let number = self.execute(client, &sql, &rows)?.value().parse::<usize>();
        Ok(number.ok().map(|number| rows.start + number.saturating_sub(1)))
    }

    fn explain(&self, client: &mut Client, row: usize, why: Setback) -> Result<WriteError, Error> {
        if let Setback::Referred(by) = why {
            return Ok(WriteError::Referred { row: Some(row), by });
        }
        if let Some((place, cause)) = self.unfit_value(client, row)? {
            return Ok(inexact(self.table, self.rows, Unfit { row, place }, cause));
        }
        let is_present = self.first_present(client, row..row + 1)?.is_some();
        let rejected = |why: &str| WriteError::Rejected { row: Some(row), why: why.to_owned() };
        Ok(match (why, self.action) {
            (Setback::Refused(error), Action::Insert)
                if is_present && error.code() == Some(UNIQUE_VIOLATION) =>
            {
                WriteError::Exists { row }
            }
            (Setback::Refused(error), _) => rejection(error, Some(row)),
            (_, Action::Update | Action::Delete) if !is_present => WriteError::Missing { row },
            _ if self.table.stored.description.has_triggers => {
                rejected("a trigger or a rule kept the row from being written")
            }
            _ => rejected(
                "an identity column has another value there, and no update may set it; make it \
                 GENERATED BY DEFAULT",
            ),
        })
    }

    /// The place of a value that the server would alter or refuse, and its words if it refuses.
    fn unfit_value(
        &self,
        client: &mut Client,
        row: usize,
    ) -> Result<Option<(usize, Option<Error>)>, Error> {
        for (place, field) in self.encoded.fields(row).enumerate() {
            let column = self.columns[place];
            if field.is_none() && column.source.key && column.stored.refuses_null {
                return Ok(Some((place, None)));
            }
            let given = Given { columns: &[column], is_one_row: true };
            client.mark();
            match client.execute(&given.first_altered(|_| true), &[field], Plan::Fresh) {
                Ok(answer) if answer.value().is_empty() => {}
                Ok(_) => return Ok(Some((place, None))),
                Err(error) if is_about_rows(&error) => return Ok(Some((place, Some(error)))),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// The statement that would help is left to the caller, who knows what the rollback leaves.
fn inexact(table: &PairedTable, rows: Rows<'_>, unfit: Unfit, cause: Option<Error>) -> WriteError {
    let (row, column) = (unfit.row, rows.columns()[unfit.place]);
    let reason = widening::reason(&table.columns[column], value_at(rows, row, column));
    let why = cause.map_or(reason.clone(), |cause| format!("{reason} ({cause})"));
    WriteError::Inexact { row, column, why, statement: None }
}

/// `column` counts among the source's.
pub(crate) fn value_at<'a>(rows: Rows<'a>, row: usize, column: usize) -> Value<'a> {
    let place = rows.columns().iter().position(|&given| given == column);
    rows.iter().nth(row).zip(place).map_or(Value::Null, |(values, place)| values[place])
}

/// The error of a statement that the rows may be to blame for.
pub(crate) fn rejection(error: Error, row: Option<usize>) -> WriteError {
    if !is_about_rows(&error) {
        return fault(error).into();
    }
    let advice = match is_violation(&error) {
        true => " If later rows would mend that, make the foreign key DEFERRABLE, and not RESTRICT",
        false => "",
    };
    WriteError::Rejected { row, why: format!("{error}{advice}") }
}
