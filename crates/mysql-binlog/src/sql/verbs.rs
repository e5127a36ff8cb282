//! Tells statements apart by their first words, and reads the short ones.

use super::lexer::Token;
use super::tokens::Tokens;
use super::{alter, create, savepoint, writes};
use crate::{Alteration, Statement, Xid};

/// Statements that touch no row of a base table. `ANALYZE` alone is not one: on MariaDB it runs the
/// statement that follows it.
const HARMLESS: &[&str] = &[
    "GRANT",
    "REVOKE",
    "RENAME USER",
    "SET PASSWORD",
    "SET DEFAULT ROLE",
    "FLUSH",
    "ANALYZE TABLE",
    "ANALYZE TABLES",
    "OPTIMIZE",
    "REPAIR VIEW",
    "RELEASE SAVEPOINT",
    "INSTALL",
    "UNINSTALL",
];

/// What can be created, altered and dropped with no effect on the rows of a base table. A
/// tablespace can only be dropped when it is empty.
const ROWLESS_OBJECTS: &[&str] = &[
    "VIEW",
    "JSON DUALITY VIEW",
    "JSON RELATIONAL DUALITY VIEW",
    "TRIGGER",
    "PROCEDURE",
    "FUNCTION",
    "AGGREGATE FUNCTION",
    "PACKAGE",
    "LIBRARY",
    "EVENT",
    "USER",
    "ROLE",
    "SERVER",
    "SEQUENCE",
    "TEMPORARY SEQUENCE",
    "TABLESPACE",
    "UNDO TABLESPACE",
    "LOGFILE GROUP",
    "RESOURCE GROUP",
    "SPATIAL REFERENCE SYSTEM",
    "INSTANCE",
];

const DATABASE: &[&str] = &["DATABASE", "SCHEMA"];
const TABLES: &[&str] = &["TABLE", "TABLES"];

/// What the statement does, if it is understood.
pub(super) fn statement(tokens: &mut Tokens<'_>) -> Option<Statement> {
    skip_settings(tokens)?;
    if tokens.is_at_end() || tokens.eat_any(HARMLESS) {
        return Some(Statement::Harmless);
    }
    let Token::Word(verb) = tokens.next()? else { return None };
    match verb.to_ascii_uppercase().as_slice() {
        b"BEGIN" => tokens.expect_end().map(|()| Statement::Begin),
        b"COMMIT" => tokens.expect_end().map(|()| Statement::Commit),
        b"ROLLBACK" if tokens.eat("TO") => savepoint::name(tokens).map(Statement::RollbackTo),
        b"ROLLBACK" => tokens.expect_end().map(|()| Statement::Rollback),
        b"SAVEPOINT" => savepoint::name(tokens).map(Statement::Savepoint),
        b"XA" => xa(tokens),
        b"CREATE" => create(tokens),
        b"ALTER" => alter(tokens),
        b"DROP" => drop(tokens),
        b"RENAME" => rename(tokens),
        b"TRUNCATE" => truncate(tokens),
        b"REPAIR" => repair(tokens),
        b"INSERT" | b"REPLACE" => writes::insert(tokens),
        b"UPDATE" => writes::update(tokens),
        b"DELETE" => writes::delete(tokens),
        _ => None,
    }
}

/// Whether the statement can only define things, even if the rest of it is not understood.
pub(super) fn only_defines(mut tokens: Tokens<'_>) -> bool {
    if skip_settings(&mut tokens).is_none() {
        return false;
    }
    if !tokens.eat("CREATE") {
        return is_redefinition(tokens);
    }
    tokens.eat("OR REPLACE");
    tokens.eat_any(&["TABLE", "TEMPORARY TABLE"]);
    matches!(create::filling_query(tokens), Some(None))
}

/// These run no query, whatever follows their first word.
pub(super) fn is_redefinition(tokens: Tokens<'_>) -> bool {
    tokens.is_at_any(&["ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR"])
}

/// Passes over the settings that MariaDB lets one statement have.
fn skip_settings(tokens: &mut Tokens<'_>) -> Option<()> {
    while tokens.eat("SET STATEMENT") {
        while !tokens.eat("FOR") {
            tokens.skip()?;
        }
    }
    Some(())
}

/// The server writes these itself, always in one form.
fn xa(tokens: &mut Tokens<'_>) -> Option<Statement> {
    let xid: Xid = str::from_utf8(tokens.text_after()).ok()?.parse().ok()?;
    if tokens.eat("START") {
        Some(Statement::XaStart(xid))
    } else if tokens.eat("END") {
        Some(Statement::XaEnd)
    } else if tokens.eat("COMMIT") {
        Some(Statement::XaCommit(xid))
    } else {
        tokens.expect("ROLLBACK").map(|()| Statement::XaRollback(xid))
    }
}

fn create(tokens: &mut Tokens<'_>) -> Option<Statement> {
    let or_replace = tokens.eat("OR REPLACE");
    if tokens.eat("TABLE") {
        return create::table(tokens, or_replace);
    }
    if tokens.eat("TEMPORARY TABLE") {
        return create::temporary_table(tokens);
    }
    if tokens.eat_any(DATABASE) {
        // MariaDB replaces a database by dropping it.
        return if or_replace { dropped_database(tokens) } else { Some(Statement::Harmless) };
    }
    if or_replace && tokens.eat("SEQUENCE") {
        // A sequence is a kind of table, and replaces a table of its name.
        return Some(Statement::Drop(vec![tokens.table()?]));
    }
    if tokens.eat_any(&["INDEX", "UNIQUE INDEX", "FULLTEXT INDEX", "SPATIAL INDEX", "VECTOR INDEX"])
    {
        return alter::index(tokens);
    }
    rowless_object(tokens)
}

fn alter(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.eat("ONLINE");
    let ignores_errors = tokens.eat("IGNORE");
    tokens.eat("ONLINE");
    if tokens.eat("TABLE") {
        return alter::table(tokens, ignores_errors);
    }
    if tokens.eat_any(DATABASE) {
        // This moves the tables of a database from before MySQL 5.1 to another name.
        while !tokens.is_at_any(&["UPGRADE DATA"]) && tokens.next().is_some() {}
        return tokens.expect_end().map(|()| Statement::Harmless);
    }
    rowless_object(tokens)
}

/// The server logs the temporary tables of a `DROP TABLE` apart, in a statement that says so.
fn drop(tokens: &mut Tokens<'_>) -> Option<Statement> {
    if tokens.eat_any(TABLES) {
        tokens.eat("IF EXISTS");
        let names = tokens.list(Tokens::table)?;
        tokens.skip_wait();
        tokens.eat_any(&["RESTRICT", "CASCADE"]);
        return tokens.expect_end().map(|()| Statement::Drop(names));
    }
    if tokens.eat_any(&["TEMPORARY TABLE", "TEMPORARY TABLES"]) {
        return Some(Statement::Harmless);
    }
    if tokens.eat_any(DATABASE) {
        tokens.eat("IF EXISTS");
        return dropped_database(tokens);
    }
    if tokens.eat("INDEX") { alter::index(tokens) } else { rowless_object(tokens) }
}

fn dropped_database(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.identifier().map(Statement::DropDatabase)
}

/// Passes over the clauses that may come before the kind of object.
fn rowless_object(tokens: &mut Tokens<'_>) -> Option<Statement> {
    while !tokens.eat_any(ROWLESS_OBJECTS) {
        if tokens.eat_any(&["ALGORITHM", "SQL SECURITY"]) {
            tokens.eat_symbol(b'=');
            tokens.next()?;
        } else {
            tokens.expect("DEFINER")?;
            while b"=@.".iter().any(|&symbol| tokens.eat_symbol(symbol)) {
                tokens.next()?;
            }
            if tokens.is_at_symbol(b'(') {
                tokens.skip()?;
            }
        }
    }
    Some(Statement::Harmless)
}

fn rename(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.eat_any(TABLES).then_some(())?;
    tokens.eat("IF EXISTS");
    let pairs = tokens.list(|tokens| {
        let from = tokens.table()?;
        tokens.skip_wait();
        tokens.expect("TO")?;
        Some((from, tokens.table()?))
    })?;
    tokens.expect_end().map(|()| Statement::Rename(pairs))
}

fn truncate(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.eat("TABLE");
    let name = tokens.table()?;
    tokens.skip_wait();
    tokens.eat_any(&["DROP STORAGE", "REUSE STORAGE"]);
    tokens.expect_end().map(|()| Statement::Truncate(name))
}

fn repair(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.eat_any(TABLES).then_some(())?;
    let names = tokens.list(Tokens::table)?;
    while tokens.eat_any(&["QUICK", "EXTENDED", "USE_FRM", "FORCE"]) {}
    tokens.expect_end()?;
    Some(match <[_; 1]>::try_from(names) {
        Ok([name]) => Statement::Alter(name, vec![Alteration::because("it was repaired")]),
        Err(names) => Statement::unclear(names),
    })
}
