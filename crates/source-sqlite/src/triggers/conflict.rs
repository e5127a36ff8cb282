//! SQL that finds the rows in the way of a write, before the write.
//!
//! The table is called `_t`. A condition may take too many rows, but never too few.

use crate::schema::{Field, Shape, Term};
use crate::sql::{self, combine, ident, join};
use crate::types::Affinity;

/// An expression is written out once for each way of typing this many of its columns.
const MAX_TYPED_COLUMNS: usize = 4;
/// How deep generated columns may build on each other before SQLite's own values stand in.
const MAX_DEPTH: usize = 2;
const COMPARISONS: [&str; 7] = ["=", "<", ">", "IS", "IN", "BETWEEN", "WHEN"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Write {
    Insert,
    Update,
}

/// A condition for the rowid, and one for each unique index.
pub(super) fn conditions(shape: &Shape, write: Write) -> Vec<String> {
    let rowid = shape.rowid_names.first().map(|name| vec![format!("_t.{name} = new.{name}")]);
    let indexes = shape.unique_indexes.iter().map(|index| {
        let equal = |term: &Term| {
            let new = match term.field {
                Some(at) => new_value(shape, &shape.fields[at], 0),
                None => evaluate(shape, &term.sql, 0),
            };
            format!("{} = {new}", collated(term))
        };
        let partial = index.condition.iter().map(|condition| format!("({condition})"));
        index.terms.iter().map(equal).chain(partial).collect()
    });
    let same = |Term { sql, .. }: &Term| format!("+_t.{sql} = old.{sql} COLLATE BINARY");
    let same_row = combine(shape.identity.iter().map(same), "AND");
    let complete = |mut conditions: Vec<String>| {
        conditions.extend((write == Write::Update).then(|| format!("NOT ({same_row})")));
        combine(conditions, "AND")
    };
    rowid.into_iter().chain(indexes).map(complete).collect()
}

/// The event of a write that may run into another row.
pub(super) fn event(shape: &Shape, write: Write) -> String {
    if write == Write::Insert {
        return "INSERT".to_owned();
    }
    let mut columns = shape.rowid_names.clone();
    for index in &shape.unique_indexes {
        let plain = |term: &Term| term.field.is_some_and(|at| shape.fields[at].generated.is_none());
        if index.condition.is_some() || !index.terms.iter().all(plain) {
            return "UPDATE".to_owned();
        }
        columns.extend(index.terms.iter().map(|term| term.sql.clone()));
    }
    format!("UPDATE OF {}", columns.join(", "))
}

/// A term of an index, compared as the index compares it.
pub(super) fn collated(term: &Term) -> String {
    let row = if term.sql.starts_with('(') { "" } else { "_t." };
    format!("{row}{} COLLATE {}", term.sql, ident(&term.collation))
}

/// What will be stored in a column. In a BEFORE trigger, `new` still has the NULL that REPLACE
/// turns into a default, and its generated columns come from that.
fn new_value(shape: &Shape, field: &Field, depth: usize) -> String {
    let name = ident(&field.column.name);
    match (&field.generated, &field.instead_of_null) {
        (Some(expression), _) if depth < MAX_DEPTH => evaluate(shape, expression, depth + 1),
        (_, Some(default)) => format!("coalesce(new.{name}, {default})"),
        _ => format!("new.{name}"),
    }
}

/// The value of an expression over the row that will be stored.
fn evaluate(shape: &Shape, expression: &str, depth: usize) -> String {
    let words: Vec<_> = sql::tokens(expression).collect();
    let compares = words.iter().any(|word| word.is_any(&COMPARISONS));
    let names: Vec<_> = words.iter().map(|word| word.unquoted()).collect();
    let is_used = |f: &&Field| names.iter().any(|name| name.eq_ignore_ascii_case(&f.column.name));
    let used = shape.fields.iter().filter(is_used);
    let mut row: Vec<_> = used.map(|field| (field, new_value(shape, field, depth))).collect();
    let needs_affinity =
        |field: &Field| compares || field.generated.is_some() || field.instead_of_null.is_some();
    let to_type = (0..row.len()).filter(|&at| needs_affinity(row[at].0));
    let to_type: Vec<_> = to_type.take(MAX_TYPED_COLUMNS).collect();
    with_affinities(expression, &mut row, &to_type)
}

/// A column of `new` has no affinity, and only CAST can give it one. CAST also converts values that
/// the column would have left alone, so each column is cast only where that makes no difference.
fn with_affinities(expression: &str, row: &mut [(&Field, String)], to_type: &[usize]) -> String {
    let Some((&at, rest)) = to_type.split_first() else {
        let columns = join(&*row, "", |(field, value)| {
            format!(
                "{value} COLLATE {} AS {}, ",
                ident(&field.collation),
                ident(&field.column.name)
            )
        });
        return format!("(SELECT {expression} FROM (SELECT {columns}0))");
    };
    let as_it_is = with_affinities(expression, row, rest);
    let (field, value) = row[at].clone();
    let converts = || format!("CAST({value} AS NUMERIC) = {value}");
    let (affinity, is_harmless) = match field.affinity {
        Affinity::Text => ("TEXT", format!("typeof({value}) <> 'blob'")),
        Affinity::Real => ("REAL", converts()),
        Affinity::Integer | Affinity::Numeric => ("NUMERIC", converts()),
        Affinity::None => return as_it_is,
    };
    row[at].1 = format!("CAST({value} AS {affinity})");
    let cast = with_affinities(expression, row, rest);
    row[at].1 = value;
    format!("CASE WHEN {is_harmless} THEN {cast} ELSE {as_it_is} END")
}
