//! The rows of one write, as SQL.

use std::ops::Range;

use tjnl_apply::target::{Rows, WriteError};
use tjnl_model::Value;

use crate::catalog::StoredTable;
use crate::client::{Client, failure};
use crate::encode::literal;
use crate::field::Field;
use crate::kind::Kind;
use crate::names::joined;
use crate::{proof, remedy};

/// What a statement may need beside its values, for each column and once.
const COLUMN_BYTES: usize = 300;
const OTHER_BYTES: usize = 1000;

/// A *place* counts among the given columns.
pub(crate) struct Given<'a> {
    pub(crate) table: &'a StoredTable,
    pub(crate) rows: Rows<'a>,
    pub(crate) fields: Vec<&'a Field>,
    values: Vec<&'a [Value<'a>]>,
    text: String,
    /// Where each value is in the text, row by row.
    spans: Vec<Range<usize>>,
}

impl<'a> Given<'a> {
    /// Fails unless each value will read back as it is.
    pub(crate) fn new(
        client: &mut Client,
        table: &'a StoredTable,
        all_fields: &'a [Field],
        rows: Rows<'a>,
    ) -> Result<Self, WriteError> {
        let fields = rows.columns().iter().map(|&at| &all_fields[at]).collect();
        let (values, text, spans) = (rows.iter().collect(), String::new(), Vec::new());
        let mut given = Self { table, rows, fields, values, text, spans };
        for row in 0..given.len() {
            for place in 0..given.fields.len() {
                let (field, value) = (given.fields[place], given.value(row, place));
                // The server would make up a number or a time for it.
                let is_refused = matches!(value, Value::Null) && field.stored.refuses_null;
                let sql = literal(field, value).filter(|_| !is_refused);
                let span = given.push(&sql.ok_or_else(|| given.inexact(row, place))?);
                given.spans.push(span);
            }
            given.refuse_long(client, row)?;
        }
        given.prove(client)?;
        Ok(given)
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn value(&self, row: usize, place: usize) -> Value<'a> {
        self.values[row][place]
    }

    pub(crate) fn literal(&self, row: usize, place: usize) -> &str {
        &self.text[self.spans[row * self.fields.len() + place].clone()]
    }

    pub(crate) fn places(&self, is_wanted: impl Fn(&Field) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|&place| is_wanted(self.fields[place])).collect()
    }

    pub(crate) fn has_null(&self, row: usize, places: &[usize]) -> bool {
        places.iter().any(|&place| matches!(self.value(row, place), Value::Null))
    }

    /// Runs of rows, each of which is short enough for one statement.
    pub(crate) fn runs(&self, client: &Client, most_rows: usize) -> Vec<Range<usize>> {
        let (mut runs, mut start, mut bytes) = (Vec::new(), 0, 0);
        for row in 0..self.len() {
            let more = self.row_bytes(row);
            if row > start && (row - start == most_rows || bytes + more > client.statement_bytes())
            {
                runs.push(start..row);
                (start, bytes) = (row, 0);
            }
            bytes += more;
        }
        runs.extend((start < self.len()).then(|| start..self.len()));
        runs
    }

    /// The condition that a row equals one of these, as the server compares, in these places.
    pub(crate) fn filter(&self, rows: Range<usize>, places: &[usize]) -> String {
        let name = |place: usize| &self.fields[place].quoted_name;
        match *places {
            [] => "TRUE".to_owned(),
            [place] if *self.fields[place].kind() != Kind::Json => {
                let list: Vec<_> = rows.map(|row| self.literal(row, place)).collect();
                format!("{} IN ({})", name(place), list.join(","))
            }
            _ => {
                let equals = |row, place| format!("{} = {}", name(place), self.literal(row, place));
                let one = |row| joined(places, " AND ", |&place| equals(row, place));
                format!("({})", joined(rows, " OR ", one))
            }
        }
    }

    /// The statement that adds these rows, with the values in these places, to a table.
    pub(crate) fn insertion(&self, into: &str, rows: Range<usize>, places: &[usize]) -> String {
        let names = joined(places, ", ", |&place| self.fields[place].quoted_name.clone());
        let mut sql = format!("INSERT INTO {into} ({names}) VALUES ");
        for row in rows {
            sql.push('(');
            for (at, &place) in places.iter().enumerate() {
                sql.extend((at > 0).then_some(','));
                sql += self.literal(row, place);
            }
            sql += "),";
        }
        sql.pop();
        sql
    }

    pub(crate) fn inexact(&self, row: usize, place: usize) -> WriteError {
        let (field, value) = (self.fields[place], self.value(row, place));
        let (why, statement) = remedy::for_value(self.table, field, value);
        WriteError::Inexact { row, column: self.rows.columns()[place], why, statement }
    }

    fn push(&mut self, sql: &str) -> Range<usize> {
        self.text += sql;
        self.text.len() - sql.len()..self.text.len()
    }

    /// With a comma for each value, and a name for each in the key.
    fn row_bytes(&self, row: usize) -> usize {
        let name_bytes = |it: &Field| if it.source.key { it.quoted_name.len() + 8 } else { 1 };
        let each = |place| self.literal(row, place).len() + name_bytes(self.fields[place]);
        (0..self.fields.len()).map(each).sum()
    }

    fn refuse_long(&self, client: &Client, row: usize) -> Result<(), WriteError> {
        let needed = self.row_bytes(row) + self.fields.len() * COLUMN_BYTES + OTHER_BYTES;
        if needed <= client.connection.max_statement_bytes() {
            return Ok(());
        }
        let longest = (0..self.fields.len()).max_by_key(|&place| self.literal(row, place).len());
        let (why, statement) = remedy::for_length(needed);
        let column = self.rows.columns()[longest.unwrap_or_default()];
        Err(WriteError::Inexact { row, column, why, statement })
    }

    fn prove(&mut self, client: &mut Client) -> Result<(), WriteError> {
        let places = self.places(|field| proof::is_needed(field.kind()));
        let cells = (0..self.len()).flat_map(|row| places.iter().map(move |&place| (row, place)));
        let cells = cells.filter_map(|(row, place)| match self.value(row, place) {
            Value::Text(text) | Value::Json(text) => Some((row, place, text)),
            _ => None,
        });
        let altered = self.altered(client, cells.collect())?;
        for &(row, place, text) in &altered {
            let built =
                proof::built_json(text).filter(|_| *self.fields[place].kind() == Kind::Json);
            let span = self.push(&built.ok_or_else(|| self.inexact(row, place))?);
            self.spans[row * self.fields.len() + place] = span;
            self.refuse_long(client, row)?;
        }
        match self.altered(client, altered)?.first() {
            Some(&(row, place, _)) => Err(self.inexact(row, place)),
            None => Ok(()),
        }
    }

    /// Those of the cells, each a row, a place and a text, that the server would not keep as they are.
    fn altered(
        &self,
        client: &mut Client,
        cells: Vec<(usize, usize, &'a str)>,
    ) -> Result<Vec<(usize, usize, &'a str)>, WriteError> {
        let claims = cells.iter().map(|&(row, place, text)| (self.literal(row, place), text));
        let proved = proof::prove(client, &claims.collect::<Vec<_>>()).map_err(failure)?;
        Ok(cells.into_iter().zip(proved).filter(|(_, is_kept)| !is_kept).map(|it| it.0).collect())
    }
}
