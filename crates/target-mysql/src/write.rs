//! Writes many rows in each statement, and if one fails, finds the row and the reason.

use std::ops::Range;

use tjnl_apply::target::{Action, Cascade, WriteError, has_key_within};
use tjnl_model::Table;
use tjnl_mysql_connect::Error;

use crate::client::{
    BROKEN_FOREIGN_KEY, Client, DUPLICATE_KEY, UNFIT_VALUE, failure, is_about_rows, is_among,
    rejection,
};
use crate::definition::key_of;
use crate::encode::is_error_label;
use crate::field::Field;
use crate::foreign_keys::ForeignKeys;
use crate::given::Given;
use crate::names::{are_same, joined};
use crate::search::{digest, find, find_equals, sieve};
use crate::{remedy, staging};

/// With a longer list of keys, the server may give up on the index.
const ROWS_BY_KEY: usize = 1000;
/// Each run of these may read the whole table.
const ROWS_BY_VALUES: usize = 10_000;

/// One call's rows, on their way into a table.
pub(crate) struct Write<'a> {
    pub(crate) client: &'a mut Client,
    pub(crate) foreign_keys: &'a mut ForeignKeys,
    pub(crate) source: &'a Table,
    /// Those of all the source's columns.
    pub(crate) fields: &'a [Field],
    pub(crate) given: &'a Given<'a>,
    pub(crate) action: Action,
}

impl Write<'_> {
    pub(crate) fn run(&mut self) -> Result<(), WriteError> {
        let (given, key) = (self.given, self.key());
        let is_by_key = !key.is_empty()
            && key.len() == given.fields.len()
            && (0..given.len()).all(|row| !given.has_null(row, &key));
        let most_rows = match self.action {
            Action::Stage => usize::MAX,
            Action::Insert if self.is_key_enforced() && self.generated().is_empty() => usize::MAX,
            Action::Delete if !is_by_key => ROWS_BY_VALUES,
            _ => ROWS_BY_KEY,
        };
        for rows in given.runs(self.client, most_rows) {
            match self.action {
                Action::Stage => self.send(rows)?,
                Action::ExpectAbsent => self.expect_absent(rows)?,
                Action::Delete if !is_by_key => self.delete_by_values(rows)?,
                Action::Delete => {
                    self.expect_present(rows.clone())?;
                    self.guard_delete(rows.clone(), &given.filter(rows.clone(), &key))?;
                    self.send(rows)?;
                }
                Action::Insert | Action::Update => self.store(rows)?,
            }
        }
        Ok(())
    }

    fn store(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        if self.action == Action::Update {
            self.expect_present(rows.clone())?;
            rows.clone().try_for_each(|row| self.guard_update(row))?;
        } else if !self.is_key_enforced() {
            self.expect_absent(rows.clone())?;
        }
        match self.action == Action::Insert || self.can_update_many() {
            true => self.send(rows.clone())?,
            false => rows.clone().try_for_each(|row| self.send(row..row + 1))?,
        }
        self.confirm_generated(rows)
    }

    fn key(&self) -> Vec<usize> {
        self.given.places(|field| field.source.key)
    }

    fn generated(&self) -> Vec<usize> {
        self.given.places(|field| field.stored.is_generated)
    }

    /// Whether the server refuses a second row with the source's key, if that has one.
    fn is_key_enforced(&self) -> bool {
        !self.source.has_key() || are_same(&self.given.table.primary_key, &key_of(self.source))
    }

    /// Many rows are updated by an insert that meets their keys, where nothing can tell the difference.
    fn can_update_many(&self) -> bool {
        let table = self.given.table;
        let is_given = |name: &str| self.given.fields.iter().any(|it| it.stored.name == name);
        self.is_key_enforced()
            && !table.description.has_triggers
            && !table.description.has_unique_index
            && !self.foreign_keys.bind(&table.name)
            && table.columns.iter().all(|column| column.is_optional || is_given(&column.name))
    }

    fn expect_absent(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        let key = self.key();
        if key.is_empty() {
            return Ok(());
        }
        let filter = self.given.filter(rows.clone(), &key);
        let found = find(self.client, self.given, (rows.clone(), &key), &filter)?;
        let present = rows.zip(found.is_there).find(|(_, is_there)| *is_there);
        present.map_or(Ok(()), |(row, _)| Err(WriteError::Exists { row }))
    }

    fn expect_present(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        let key = self.key();
        let filter = self.given.filter(rows.clone(), &key);
        let found = find(self.client, self.given, (rows.clone(), &key), &filter)?;
        if let Some((row, _)) = rows.zip(found.is_there).find(|(_, is_there)| !is_there) {
            return Err(WriteError::Missing { row });
        }
        if found.has_others {
            let why = "several rows have keys that the target treats as equal".to_owned();
            return Err(WriteError::Rejected { row: None, why });
        }
        Ok(())
    }

    /// A generated column takes no value, so the row is read back for the one that it has got.
    fn confirm_generated(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        let (given, key) = (self.given, self.key());
        for place in self.generated() {
            let is_by_key = !key.is_empty() && rows.clone().all(|row| !given.has_null(row, &key));
            let (mut places, filter) = match is_by_key {
                true => (key.clone(), given.filter(rows.clone(), &key)),
                false => (given.places(|it| !it.stored.is_generated), sieve(given, rows.clone())),
            };
            places.push(place);
            let found = find(self.client, given, (rows.clone(), &places), &filter)?;
            if let Some((row, _)) = rows.clone().zip(found.is_there).find(|(_, is_there)| !is_there)
            {
                return Err(given.inexact(row, place));
            }
        }
        Ok(())
    }

    fn delete_by_values(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        let given = self.given;
        let (sieve, digest) = (sieve(given, rows.clone()), digest(&given.fields));
        let found = find_equals(self.client, given, rows.clone(), &sieve)?;
        let found = found.map_err(|row| WriteError::Missing { row })?;
        let (all, some): (Vec<_>, Vec<_>) =
            found.iter().partition(|(_, it)| it.sought == it.stored);
        let among = |digests: &[(&String, _)]| {
            format!(
                "{sieve} AND {digest} IN ({})",
                joined(digests, ",", |(it, _)| format!("'{it}'"))
            )
        };
        let per_statement = (self.client.statement_bytes() / 70).max(1);
        let whole = all.chunks(per_statement).map(|digests| (among(digests), String::new()));
        let partial = some.iter().map(|&it| (among(&[it]), format!(" LIMIT {}", it.1.sought)));
        let deletes: Vec<_> = whole.chain(partial).collect();
        for (condition, _) in &deletes {
            self.guard_delete(rows.clone(), condition)?;
        }
        for (condition, limit) in deletes {
            let sql = format!("DELETE FROM {} WHERE {condition}{limit}", given.table.quoted_name);
            self.execute(&sql, 0).map_err(|error| rejection(error, None))?;
        }
        Ok(())
    }

    fn guard_delete(&mut self, rows: Range<usize>, condition: &str) -> Result<(), WriteError> {
        let row = (rows.len() == 1).then_some(rows.start);
        for key in self.foreign_keys.referring_to(&self.given.table.name) {
            let is_on_key = has_key_within(self.source, |name| key.refers_to(name));
            let cascade = self.given.rows.cascade();
            if cascade.guards_delete(key.acts_on_delete, key.acts_on_update, is_on_key) {
                key.refuse_referred(self.client, condition, (row, false))?;
            }
        }
        Ok(())
    }

    fn guard_update(&mut self, row: usize) -> Result<(), WriteError> {
        let given = self.given;
        let referrers = self.foreign_keys.referring_to(&given.table.name);
        for key in
            referrers.filter(|key| key.acts_on_update && given.rows.cascade().guards_update())
        {
            let watched = given.places(|it| !it.source.key && key.refers_to(&it.stored.name));
            if watched.is_empty() {
                continue;
            }
            let filter = given.filter(row..row + 1, &self.key());
            if find(self.client, given, (row..row + 1, &watched), &filter)?.has_others {
                key.refuse_referred(self.client, &filter, (Some(row), true))?;
            }
        }
        Ok(())
    }

    /// The rows before the first bad one stay written, since it may be bad only because of them.
    fn send(&mut self, rows: Range<usize>) -> Result<(), WriteError> {
        let given = self.given;
        let enums = given.places(|field| is_error_label(field, "0") && !field.stored.is_generated);
        let cells = rows.clone().flat_map(|row| enums.iter().map(move |&place| (row, place)));
        let error_labels = cells.filter(|&(row, place)| given.literal(row, place) == "0").count();
        let error_labels = if self.action == Action::Delete { 0 } else { error_labels as u64 };
        if error_labels == 0 || rows.len() == 1 {
            match self.execute(&self.statement(rows.clone()), error_labels) {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    let why = "the server has altered one of its values".to_owned();
                    return Err(WriteError::Rejected { row: Some(rows.start), why });
                }
                Err(error) if !is_about_rows(&error) => return Err(failure(error)),
                Err(error) if rows.len() == 1 => return Err(self.explain(rows.start, error)),
                Err(_) => {}
            }
        }
        let middle = rows.start.midpoint(rows.end);
        self.send(rows.start..middle)?;
        self.send(middle..rows.end)
    }

    /// Says whether the statement raised no more warnings than one for each of its `error_labels`.
    fn execute(&mut self, sql: &str, error_labels: u64) -> Result<bool, Error> {
        let (client, table) = (&mut *self.client, &self.given.table.name);
        let mut run = |checks: bool| {
            client.check_foreign_keys(checks)?;
            match error_labels {
                0 => client.connection.execute(sql).map(|_| true),
                _ => client.execute_laxly(sql).map(|warnings| warnings <= error_labels),
            }
        };
        let acts =
            self.foreign_keys.referring_to(table).any(|it| it.acts_on_delete || it.acts_on_update);
        // Without the checks, the actions would not run.
        let must_act = acts && self.given.rows.cascade() != Cascade::Refused;
        match run(must_act || self.foreign_keys.are_checked(table)) {
            Err(error) if is_among(&error, BROKEN_FOREIGN_KEY) && !must_act => {
                self.foreign_keys.defer(table);
                run(false)
            }
            outcome => outcome,
        }
    }

    fn statement(&self, rows: Range<usize>) -> String {
        let (given, key) = (self.given, self.key());
        let table = &given.table.quoted_name;
        let written = given.places(|field| !field.stored.is_generated);
        match self.action {
            Action::Stage => {
                given.insertion(&staging::name(given.table), rows, &given.places(|_| true))
            }
            Action::Delete => format!("DELETE FROM {table} WHERE {}", given.filter(rows, &key)),
            Action::Update if rows.len() == 1 => {
                let set =
                    self.assignments(&written, |place| given.literal(rows.start, place).to_owned());
                format!("UPDATE {table} SET {set} WHERE {}", given.filter(rows, &key))
            }
            Action::Update => {
                let new = |place: usize| format!("VALUES({})", given.fields[place].quoted_name);
                let set = self.assignments(&written, new);
                format!("{} ON DUPLICATE KEY UPDATE {set}", given.insertion(table, rows, &written))
            }
            Action::Insert | Action::ExpectAbsent => given.insertion(table, rows, &written),
        }
    }

    /// A column of the source's that the server would stamp with the time is set to itself.
    fn assignments(&self, places: &[usize], new: impl Fn(usize) -> String) -> String {
        let given = self.given;
        let set =
            places.iter().map(|&at| format!("{} = {}", given.fields[at].quoted_name, new(at)));
        let kept = self.fields.iter().enumerate();
        let kept =
            kept.filter(|(at, it)| it.stored.is_stamped && !given.rows.columns().contains(at));
        let kept = kept.map(|(_, field)| format!("{0} = {0}", field.quoted_name));
        set.chain(kept).collect::<Vec<_>>().join(", ")
    }

    fn explain(&mut self, row: usize, error: Error) -> WriteError {
        let (given, key) = (self.given, self.key());
        if is_among(&error, DUPLICATE_KEY) && self.action == Action::Insert && !key.is_empty() {
            let filter = given.filter(row..row + 1, &key);
            let folding = key.iter().find(|&&place| given.fields[place].stored.folds_text);
            match (find(self.client, given, (row..row + 1, &key), &filter), folding) {
                (Err(fault), _) => return fault.into(),
                (Ok(found), _) if found.is_there[0] => return WriteError::Exists { row },
                (Ok(found), Some(&place)) if found.has_others => {
                    let (why, statement) = remedy::for_collation(given.table, given.fields[place]);
                    let column = given.rows.columns()[place];
                    return WriteError::Inexact { row, column, why, statement };
                }
                _ => {}
            }
        }
        let words = error.to_string();
        let is_named = |field: &Field| {
            let spellings =
                [format!("column '{}'", field.stored.name), format!(".{} ", field.quoted_name)];
            spellings.iter().any(|name| words.contains(name))
        };
        match given.places(is_named)[..] {
            [place] if is_among(&error, UNFIT_VALUE) => given.inexact(row, place),
            _ => rejection(error, Some(row)),
        }
    }
}
