//! Finds the stored rows that the given ones stand for.
//!
//! The server's own comparison only narrows the search, since a collation may take two values for one.
//! The rows that it finds are read back and compared here.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tjnl_model::{Fault, Value};

use crate::client::Client;
use crate::decode::each_row;
use crate::encode::literal;
use crate::field::Field;
use crate::given::Given;
use crate::kind::Kind;
use crate::names::joined;

/// What a search has found, and locked.
pub(crate) struct Found {
    /// For each of the rows that were sought, whether it is there.
    pub(crate) is_there: Vec<bool>,
    /// Whether the filter also takes rows that were not sought.
    pub(crate) has_others: bool,
}

/// Rows that are equal in all the given columns, of which some are to go.
#[derive(Default)]
pub(crate) struct Equals {
    pub(crate) stored: u64,
    pub(crate) sought: u64,
}

/// Looks among the rows that pass `filter` for ones that have the given values in these places.
pub(crate) fn find(
    client: &mut Client,
    given: &Given<'_>,
    (rows, places): (Range<usize>, &[usize]),
    filter: &str,
) -> Result<Found, Fault> {
    let mut found = Found { is_there: vec![false; rows.len()], has_others: false };
    let (fields, mut sought) = sought(given, rows.clone(), places);
    each_row(client, &query(given, &fields, "", filter), &fields, &mut |values, _| {
        match fingerprint(&fields, values.iter().copied()).and_then(|it| sought.remove(&it)) {
            Some(equal) => {
                equal.into_iter().for_each(|row| found.is_there[row - rows.start] = true)
            }
            None => found.has_others = true,
        }
        Ok(())
    })?;
    Ok(found)
}

/// Pairs each of the rows with a stored one that has all its values, in one pass over those that pass
/// `filter`. It gives them by their [`digest`], or else the first row that has no match.
pub(crate) fn find_equals(
    client: &mut Client,
    given: &Given<'_>,
    rows: Range<usize>,
    filter: &str,
) -> Result<Result<HashMap<String, Equals>, usize>, Fault> {
    let (fields, mut sought) = sought(given, rows, &given.places(|_| true));
    let sql = query(given, &fields, &format!(", {}", digest(&fields)), filter);
    let mut found = HashMap::<String, Equals>::new();
    each_row(client, &sql, &fields, &mut |values, digest| {
        let print = fingerprint(&fields, values.iter().copied());
        if let Some(rows) = print.and_then(|print| sought.get_mut(&print)) {
            let digest = String::from_utf8_lossy(digest.unwrap_or_default()).into_owned();
            let equals = found.entry(digest).or_default();
            equals.stored += 1;
            equals.sought += u64::from(rows.pop().is_some());
        }
        Ok(())
    })?;
    Ok(sought.into_values().flatten().min().map_or(Ok(found), Err))
}

/// A condition that all these rows meet and few others do, which an index of the user's may serve.
pub(crate) fn sieve(given: &Given<'_>, rows: Range<usize>) -> String {
    use Kind::*;
    let is_plain = |field: &Field| {
        let is_short_text = matches!(field.kind(), Text { .. } | Bytes(_) | Uuid);
        matches!(field.kind(), Integer { .. } | Decimal { .. } | DateTime(_) | Timestamp(_))
            || is_short_text && field.kind().index_bytes().is_some()
    };
    let mut places = given.places(|field| is_plain(field) && !field.stored.is_generated);
    places.retain(|&place| rows.clone().all(|row| !given.has_null(row, &[place])));
    let variety =
        |place| rows.clone().map(|row| given.literal(row, place)).collect::<HashSet<_>>().len();
    let best = places.into_iter().rev().max_by_key(|&place| variety(place));
    given.filter(rows, best.as_slice())
}

/// An expression that is equal for two rows only if these columns are identical.
pub(crate) fn digest(fields: &[&Field]) -> String {
    let each = joined(fields, ", ", |it| format!("IFNULL(SHA2({}, 256), '-')", it.identity("")));
    format!("SHA2(CONCAT({each}), 256)")
}

fn query(given: &Given<'_>, fields: &[&Field], more: &str, filter: &str) -> String {
    let columns = joined(fields, ", ", |field| field.selection(""));
    format!("SELECT {columns}{more} FROM {} WHERE {filter} FOR UPDATE", given.table.quoted_name)
}

/// The fields in these places, and the rows by their values there.
fn sought<'a>(
    given: &Given<'a>,
    rows: Range<usize>,
    places: &[usize],
) -> (Vec<&'a Field>, HashMap<String, Vec<usize>>) {
    let fields: Vec<_> = places.iter().map(|&place| given.fields[place]).collect();
    let mut sought = HashMap::<_, Vec<_>>::new();
    for row in rows {
        let print = fingerprint(&fields, places.iter().map(|&place| given.value(row, place)));
        sought.entry(print.unwrap_or_default()).or_default().push(row);
    }
    (fields, sought)
}

fn fingerprint<'v>(fields: &[&Field], values: impl Iterator<Item = Value<'v>>) -> Option<String> {
    let literals = fields.iter().zip(values).map(|(field, value)| literal(field, value));
    Some(literals.collect::<Option<Vec<_>>>()?.join(","))
}
