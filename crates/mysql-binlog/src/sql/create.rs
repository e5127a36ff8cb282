//! `CREATE TABLE`.

use super::definition::{self, Definition};
use super::tokens::Tokens;
use super::writes;
use crate::{Creation, Statement};

pub(super) fn table(tokens: &mut Tokens<'_>, or_replace: bool) -> Option<Statement> {
    let if_not_exists = tokens.eat("IF NOT EXISTS");
    let name = tokens.table()?;
    if let Some(mut query) = filling_query(*tokens)? {
        return writes::only(name, &mut query);
    }
    let mut creation = Creation {
        name,
        if_not_exists,
        or_replace,
        like: None,
        columns: Vec::new(),
        cascades: Vec::new(),
        holds_open: false,
        may_have_rows: false,
    };
    let is_in_parentheses = tokens.eat_symbol(b'(');
    if tokens.eat("LIKE") {
        creation.like = Some(tokens.table()?);
    } else if is_in_parentheses {
        let database = &creation.name.database;
        for definition in tokens.list(|tokens| definition::read(tokens, database))? {
            let Definition { column, cascades, .. } = definition;
            creation.columns.extend(column.map(|column| column.name));
            creation.cascades.extend(cascades);
        }
    }
    if is_in_parentheses {
        tokens.eat_symbol(b')').then_some(())?;
    }
    options(tokens, &mut creation)?;
    Some(Statement::Create(creation))
}

/// Filling a temporary table is harmless, unless it calls a function that writes elsewhere.
pub(super) fn temporary_table(tokens: &mut Tokens<'_>) -> Option<Statement> {
    if let Some(mut query) = filling_query(*tokens)? {
        writes::expect_no_stored_function(&mut query)?;
    }
    Some(Statement::Harmless)
}

/// Where the query starts that fills the table, if there is one. Its keywords are reserved, and a
/// definition can hold no query.
pub(super) fn filling_query(mut tokens: Tokens<'_>) -> Option<Option<Tokens<'_>>> {
    while !tokens.is_at_end() {
        if tokens.eat_any(&["VALUES LESS THAN", "VALUES IN"]) {
            continue;
        }
        if tokens.is_at_any(&["SELECT", "TABLE", "VALUES"]) {
            return Some(Some(tokens));
        }
        tokens.next()?;
    }
    Some(None)
}

/// Reads the table's options and those of its partitions.
fn options(tokens: &mut Tokens<'_>, creation: &mut Creation) -> Option<()> {
    while !tokens.is_at_end() {
        if tokens.eat("START TRANSACTION") {
            creation.holds_open = true;
        } else if let Some(is_innodb) = definition::engine(tokens) {
            creation.may_have_rows |= !is_innodb;
        } else if tokens.eat_any(&["UNION", "CONNECTION", "SEQUENCE"]) {
            // These take rows from elsewhere, whichever engine is the default.
            creation.may_have_rows = true;
        } else {
            tokens.next()?;
        }
    }
    Some(())
}
