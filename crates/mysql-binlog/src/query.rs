//! A statement's event: its text, and the settings of the session that decide how the text reads.

use std::fmt;

use nom::Parser;
use nom::bytes::complete::{take, take_until};
use nom::combinator::recognize;
use nom::multi::fold_many_m_n;
use nom::number::complete::{le_u8, le_u16, le_u64};

use crate::numbers::{MALFORMED, Parsed, counted, little, name};
use crate::sql::{self, Charset, Syntax};
use crate::{Alteration, Statement};

/// The codes of the status variables that are read here.
const SQL_MODE: u8 = 1;
const CHARSETS: u8 = 4;
const UPDATED_DATABASES: u8 = 12;
const MYSQL_DDL_XID: u8 = 17;
const MARIADB_DDL_XID: u8 = 129;

/// MySQL lists no database if there are more than this.
const MAX_LISTED_DATABASES: u8 = 16;

/// A statement that is logged as text. `Debug` leaves the text out, since it may hold a password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Query<'a> {
    /// The session's default database. It is empty if there is none.
    pub database: &'a str,
    /// The statement, in the client's character set unless the server wrote it.
    pub text: &'a [u8],
    /// The error with which it failed after it had some effect, or zero.
    pub error_code: u16,
    variables: &'a [u8],
    origin: Origin,
}

/// What the events around a statement say of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Origin {
    pub(crate) is_mariadb: bool,
    pub(crate) is_thread_specific: bool,
    /// This is false for the start and the rollback of an `ALTER TABLE` in two phases.
    pub(crate) takes_effect: bool,
}

impl<'a> Query<'a> {
    /// A statement as MySQL logs it for a session with UTF-8 and an empty `sql_mode`.
    pub fn new(database: &'a str, text: &'a [u8]) -> Query<'a> {
        let variables = &[SQL_MODE, 0, 0, 0, 0, 0, 0, 0, 0, CHARSETS, 45, 0, 45, 0, 45, 0];
        let origin = Origin { is_mariadb: false, is_thread_specific: false, takes_effect: true };
        Query { database, text, error_code: 0, variables, origin }
    }

    /// What the statement does to rows.
    pub fn statement(&self) -> Statement {
        match self.text {
            b"BEGIN" => return Statement::Begin,
            b"COMMIT" => return Statement::Commit,
            _ => {}
        }
        match self.as_written() {
            Statement::Alter(..) if !self.origin.takes_effect => Statement::Harmless,
            statement if self.error_code != 0 => after_failure(statement),
            statement if self.origin.is_thread_specific => perhaps_temporary(statement),
            statement => statement,
        }
    }

    /// Whether a table that the statement renames may be a temporary one, which hides a base table
    /// of its name from its session. That base table then stays as it is, under its old name.
    ///
    /// MariaDB logs `RENAME TABLE` of a temporary table even in row format, and does not mark it.
    pub fn may_name_temporary_table(&self) -> bool {
        self.origin.is_thread_specific
            || self.origin.is_mariadb && matches!(self.as_written(), Statement::Rename(_))
    }

    /// The databases that MySQL says the statement touched, also through triggers and functions.
    /// It is `None` if the event has no whole list, as on MariaDB.
    pub fn updated_databases(&self) -> Option<Vec<&'a str>> {
        let names = self.variable(UPDATED_DATABASES)?.get(1..)?.strip_suffix(&[0])?;
        let name = |name| str::from_utf8(name).ok().filter(|name| !name.is_empty());
        names.split(|&byte| byte == 0).map(name).collect()
    }

    pub(crate) fn decode(input: &'a [u8], origin: Origin) -> Parsed<'a, Query<'a>> {
        let (input, (_thread_and_duration, database_bytes, error_code, variable_bytes)) =
            (le_u64, le_u8, le_u16, le_u16).parse(input)?;
        let (input, variables) = take(variable_bytes)(input)?;
        let (text, database) = name(input, database_bytes)?;
        Ok((&[], Query { database, text, error_code, variables, origin }))
    }

    fn as_written(&self) -> Statement {
        let number = |code, width| Some(little(self.variable(code)?, width).ok()?.1);
        let charset = match number(CHARSETS, 2) {
            _ if self.is_servers_utf8() => Charset::Utf8,
            Some(collation) => Charset::of_collation(collation as u16),
            None => Charset::Unknown,
        };
        let syntax = Syntax { charset, is_mariadb: self.origin.is_mariadb, mode: 0 };
        sql::read(self.text, self.database, syntax, number(SQL_MODE, 8))
    }

    /// Whether the server wrote the text in UTF-8, though the event gives the client's character
    /// set. It does for savepoints, and for the definition that it logs for `CREATE TABLE … SELECT`,
    /// for the copy of a temporary table, and for a table to which it adds the key `my_row_id`. Its
    /// `DROP TABLE` is in the client's character set.
    fn is_servers_utf8(&self) -> bool {
        if self.text.starts_with(b"SAVEPOINT ") || self.text.starts_with(b"ROLLBACK TO ") {
            return true;
        }
        if !self.text.starts_with(b"CREATE ") {
            return false;
        }
        let Some((opening, columns)) =
            str::from_utf8(self.text).ok().and_then(|text| text.split_once(" (\n  "))
        else {
            return false;
        };
        // A client can send the same layout, but its statement commits by itself and has an id.
        let has_id = self.variable(MYSQL_DDL_XID).or(self.variable(MARIADB_DDL_XID)).is_some();
        let has_added_key = columns.trim_start_matches(['`', '"']).starts_with("my_row_id");
        !opening.contains('\n') && (!has_id || self.origin.is_thread_specific || has_added_key)
    }

    /// The value of a status variable. None can be found after one whose length is not known.
    fn variable(&self, wanted: u8) -> Option<&'a [u8]> {
        let mut input = self.variables;
        loop {
            let (&code, rest) = input.split_first()?;
            let (rest, value) = variable_value(code, rest).ok()?;
            if code == wanted {
                return Some(value);
            }
            input = rest;
        }
    }
}

impl fmt::Debug for Query<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Query");
        fields.field("database", &self.database).field("error_code", &self.error_code);
        fields.field("statement", &self.statement()).finish_non_exhaustive()
    }
}

fn variable_value(code: u8, input: &[u8]) -> Parsed<'_, &[u8]> {
    const TIME_ZONE: u8 = 5;
    const CATALOG: u8 = 6;
    const INVOKER: u8 = 11;

    let width: usize = match code {
        16 | 19 | 20 => 1,
        7 | 8 | 18 => 2,
        13 | 128 => 3,
        0 | 3 | 10 => 4,
        CHARSETS => 6,
        SQL_MODE | 9 | MYSQL_DDL_XID | MARIADB_DDL_XID => 8,
        TIME_ZONE | CATALOG => return counted(input),
        INVOKER => return recognize((counted, counted)).parse(input),
        UPDATED_DATABASES => {
            let (_, count) = le_u8(input)?;
            let count = if count > MAX_LISTED_DATABASES { 0 } else { usize::from(count) };
            let name = (take_until(&[0][..]), le_u8);
            let names = fold_many_m_n(count, count, name, || (), |(), _| ());
            return recognize((le_u8, names)).parse(input);
        }
        _ => return Err(MALFORMED),
    };
    take(width)(input)
}

/// A statement that failed is logged if it had some effect, and the log does not say how much.
fn after_failure(statement: Statement) -> Statement {
    let failed = Alteration::because("a statement that changes it failed part of the way");
    match statement {
        Statement::Truncate(name) => Statement::Alter(name, vec![failed]),
        Statement::Alter(name, mut alterations) => {
            alterations.push(failed);
            Statement::Alter(name, alterations)
        }
        Statement::Create(creation) => Statement::unclear(vec![creation.name]),
        Statement::Drop(names) => Statement::unclear(names),
        Statement::Rename(pairs) => {
            Statement::unclear(pairs.into_iter().flat_map(<[_; 2]>::from).collect())
        }
        Statement::DropDatabase(_) => Statement::unclear(Vec::new()),
        statement => statement,
    }
}

/// The server marks a statement on a temporary table, but in a procedure it also marks those that
/// come after one. So the base table of that name may have changed, or may not.
fn perhaps_temporary(statement: Statement) -> Statement {
    let doubt = Alteration::because("it, or a temporary table of its name, was emptied or altered");
    match statement {
        Statement::Truncate(name) => Statement::Alter(name, vec![doubt]),
        Statement::Alter(name, mut alterations) if !alterations.is_empty() => {
            alterations.push(doubt);
            Statement::Alter(name, alterations)
        }
        statement => statement,
    }
}
