//! Small facts that the database keeps for us, beside its catalog.

use rusqlite::Connection;

use crate::error::Result;
use crate::objects::Names;

/// What a note says. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A digest of the scope that the triggers were made under.
    Scope = 1,
    /// A pattern of `exclude_columns` that has matched a column.
    Matched = 2,
    /// A table, a column, and a pattern that excludes it.
    Exclusion = 3,
    /// A table that existed when the exclusions were noted.
    Table = 4,
    /// A table that has an excluded column, and one of its columns.
    Column = 5,
    /// The log row at which a migration tool was let in.
    Migration = 6,
    /// A table, and a digest of its last columns before the migration.
    LastColumns = 7,
}

/// Up to three texts. The rest are empty.
pub(crate) type Note = [String; 3];

pub(crate) fn note(texts: &[&str]) -> Note {
    std::array::from_fn(|at| texts.get(at).copied().unwrap_or_default().to_owned())
}

/// The notes of one kind, in the order that they were written. Format 1 has none.
pub(crate) fn read(db: &Connection, names: &Names, kind: Kind) -> Result<Vec<Note>> {
    if !db.table_exists(Some("main"), names.notes.as_str())? {
        return Ok(Vec::new());
    }
    let query = format!("SELECT a, b, c FROM {} WHERE kind = ? ORDER BY rowid", names.notes);
    let mut query = db.prepare_cached(&query)?;
    let notes =
        query.query_map([kind as i64], |row| Ok([row.get(0)?, row.get(1)?, row.get(2)?]))?;
    Ok(notes.collect::<Result<_, _>>()?)
}

/// The first text of the only note of a kind.
pub(crate) fn read_one(db: &Connection, names: &Names, kind: Kind) -> Result<Option<String>> {
    Ok(read(db, names, kind)?.pop().map(|[text, ..]| text))
}

/// Replaces the notes of one kind.
pub(crate) fn write(
    db: &Connection,
    names: &Names,
    kind: Kind,
    notes: impl IntoIterator<Item = Note>,
) -> Result<()> {
    db.execute(&format!("DELETE FROM {} WHERE kind = ?", names.notes), [kind as i64])?;
    let mut insert = db.prepare_cached(&format!("INSERT INTO {} VALUES (?,?,?,?)", names.notes))?;
    for [a, b, c] in notes {
        insert.execute((kind as i64, a, b, c))?;
    }
    Ok(())
}
