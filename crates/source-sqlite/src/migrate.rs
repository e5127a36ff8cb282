//! Changing the schema with no gap.
//!
//! A table that is there throughout keeps triggers that fit it, so the script's changes to its rows
//! are captured one by one. A table that the script creates, rebuilds or renames is sent whole at
//! the end, so the scaffolding of a rebuild never reaches a reader. So is one in which a column takes
//! a name that another had, since readers hold the other's values under it, and one whose rows were
//! logged with a column that came and went.

use std::collections::BTreeSet;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tjnl_model::{TableChange, printable};

use crate::error::{Error, Result};
use crate::log::{self, Op, WIDTH};
use crate::objects::VIEW;
use crate::renew::renew;
use crate::sql::{self, Token, ident, join};
use crate::survey::{Setup, Survey, WantedTable};
use crate::trigger_edits::TriggerEdits;
use crate::{align, table_changes};

/// What a migration did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Migrated {
    /// How many statements the script held. None for a migration tool.
    pub statements: usize,
    /// The tables whose columns changed in place. `on_table_change` says what follows.
    pub altered: Vec<String>,
    /// The tables that are sent anew, as a truncate and their rows: those that are new, rebuilt or
    /// renamed, in which a column took the name of another, or that were written to while a migration
    /// tool ran.
    pub reloaded: Vec<String>,
    /// The tables that are no longer there.
    pub dropped: Vec<String>,
}

impl Migrated {
    /// Adds these changes, which have led to the schema of `after`.
    pub(crate) fn with(mut self, changes: Vec<TableChange>, after: &Survey<'_>) -> Self {
        for TableChange { table, by_policy, .. } in changes {
            match (by_policy, after.has_table(&table)) {
                (false, _) => self.reloaded.push(table),
                (true, true) => self.altered.push(table),
                (true, false) => self.dropped.push(table),
            }
        }
        self
    }
}

/// Runs `script` under the write lock, if all was well up to log row `sound_through` and since.
pub(crate) fn run(
    db: &Connection,
    setup: &Setup,
    sound_through: i64,
    script: &str,
) -> Result<Migrated> {
    let script = &sql::with_line_feeds(script);
    align::align(db, setup, sound_through)?;
    let before = Survey::take(db, setup)?;
    let since = log::append(db, &setup.names, Op::Begin, None, &[])?.seq;

    let lasting = before.wanted.iter().map(|wanted| wanted.shape.name.clone()).collect();
    let used_names = before.catalog.layouts.values().flat_map(|table| {
        let columns = table.columns().iter();
        columns.map(|column| (table.name().to_ascii_lowercase(), column.name.to_ascii_lowercase()))
    });
    let used_names = used_names.collect();
    let mut runner =
        Runner { db, setup, lasting, used_names, stale: false, in_own_transaction: false };
    let statements = sql::statements(script);
    for place in &statements {
        runner.run(&script[place.clone()]).map_err(|error| {
            let line = script[..place.start].matches('\n').count() + 1;
            let cause = match error {
                Error::Sqlite(rusqlite::Error::SqlInputError { msg, .. }) => printable(&msg),
                other => other.to_string(),
            };
            Error::Failed(format!("line {line} of the migration: {cause}; nothing was changed"))
        })?;
    }
    if runner.in_own_transaction {
        let message =
            "the migration has a BEGIN with no COMMIT, so it may be cut short; nothing was changed";
        return Err(Error::Failed(message.into()));
    }

    let after = Survey::take(db, setup)?;
    after.refuse_lacks()?;
    after.exclusions.refuse_doubt().map_err(|hold| {
        Error::Failed(format!(
            "nothing was changed, since the migration would stop capture: {hold}"
        ))
    })?;
    align::settle(db, &after)?;
    let mut migrated = Migrated { statements: statements.len(), ..Migrated::default() };
    let mut found = table_changes::gone(&after, before.catalog.all_captured());
    for wanted in &after.wanted {
        let name = &wanted.shape.name;
        match before.catalog.captured(name).filter(|_| runner.lasting.contains(name)) {
            Some((_, earlier)) if *earlier != wanted.table => {
                found.push(table_changes::altered(earlier, &wanted.table));
            }
            Some(_) if !has_unfit_rows(db, &after, wanted, since)? => {}
            _ => {
                reload(db, setup, wanted)?;
                migrated.reloaded.push(name.clone());
            }
        }
    }
    table_changes::store(db, &setup.names, &found, since)?;
    Ok(migrated.with(found, &after))
}

/// Whether rows were logged after row `since` under a layout that the table's last does not extend.
fn has_unfit_rows(
    db: &Connection,
    after: &Survey<'_>,
    wanted: &WantedTable,
    since: i64,
) -> Result<bool> {
    for (layout, table) in &after.catalog.layouts {
        if table.name() == wanted.table.name()
            && !wanted.table.columns().starts_with(table.columns())
            && log::has_changes(db, &after.setup.names, *layout, since)?
        {
            return Ok(true);
        }
    }
    Ok(false)
}

struct Runner<'a> {
    db: &'a Connection,
    setup: &'a Setup,
    /// The captured tables that have been there from the start.
    lasting: BTreeSet<String>,
    /// Each table with each name that a column of it has had, in lower case.
    used_names: BTreeSet<(String, String)>,
    /// Whether the schema has changed since the triggers were renewed.
    stale: bool,
    in_own_transaction: bool,
}

impl Runner<'_> {
    fn run(&mut self, statement: &str) -> Result<()> {
        let name = |word: Token<'_>| word.unquoted().to_ascii_lowercase();
        let is_ours = |name: &String| self.setup.names.owns(name) && !name.ends_with(VIEW);
        if let Some(name) = sql::tokens(statement)
            .filter(|word| !word.text.starts_with('\''))
            .map(name)
            .find(is_ours)
        {
            return Err(Error::Failed(format!(
                "{name:?} is tjnl's own, so leave it out of the migration"
            )));
        }
        let words: Vec<_> = sql::tokens(statement).take(8).collect();
        let Some(first) = words.first() else { return Ok(()) };
        match first.text.to_ascii_uppercase().as_str() {
            "BEGIN" => self.in_own_transaction = true,
            "COMMIT" | "END" => self.in_own_transaction = false,
            "ROLLBACK" if !words.iter().any(|word| word.is("TO")) => {
                return Err(Error::Failed(
                    "it rolls back, and a migration may roll back only to a savepoint".into(),
                ));
            }
            "PRAGMA" => self.pragma(statement, &words[1..])?,
            "CREATE" | "ROLLBACK" => {
                self.execute(statement)?;
                self.stale = true;
            }
            "ALTER" => match words.get(2..).and_then(|rest| unqualified(rest).first()) {
                Some(table) => self.alter(statement, &table.unquoted().to_ascii_lowercase())?,
                None => self.restructure(statement)?,
            },
            "DROP" => {
                // Dropping a table deletes its rows first, which may cascade to other tables.
                if self.db.db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY)? {
                    self.refresh()?;
                }
                self.restructure(statement)?;
            }
            _ => {
                self.refresh()?;
                self.execute(statement)?;
            }
        }
        Ok(())
    }

    /// Runs a statement to its end, and says whether it returned rows.
    fn execute(&self, statement: &str) -> Result<bool> {
        let mut prepared = self.db.prepare(statement)?;
        let mut rows = prepared.raw_query();
        let mut any = false;
        while rows.next()?.is_some() {
            any = true;
        }
        Ok(any)
    }

    fn pragma(&self, statement: &str, words: &[Token<'_>]) -> Result<()> {
        match unqualified(words) {
            // SQLite ignores this inside a transaction, and the script does not know of ours.
            [name, _, value, ..] if name.unquoted().eq_ignore_ascii_case("foreign_keys") => {
                let value = value.unquoted().to_ascii_lowercase();
                let on = ["on", "true", "yes"].contains(&&*value)
                    || value.parse().is_ok_and(|n: u8| n > 0);
                if !self.in_own_transaction {
                    self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, on)?;
                }
            }
            [name, ..] if name.is("foreign_key_check") => {
                if self.execute(statement)? {
                    return Err(Error::Failed(
                        "foreign_key_check found rows with no parent".into(),
                    ));
                }
            }
            [name, _, ..] if name.is("journal_mode") => {
                return Err(Error::Failed("set journal_mode outside the migration".into()));
            }
            _ => drop(self.execute(statement)?),
        }
        Ok(())
    }

    fn alter(&mut self, statement: &str, table: &str) -> Result<()> {
        self.lift_triggers(table)?;
        let before = self.column_names(table)?;
        self.restructure(statement)?;
        let after = self.column_names(table)?;
        if after.difference(&before).any(|name| self.used_names.contains(name)) {
            self.lasting.retain(|name| !name.eq_ignore_ascii_case(table));
        }
        self.used_names.extend(before);
        Ok(())
    }

    fn column_names(&self, table: &str) -> Result<BTreeSet<(String, String)>> {
        let mut query = self.db.prepare("SELECT lower(name) FROM pragma_table_xinfo(?, 'main')")?;
        let names = query.query_map([table], |row| Ok((table.to_owned(), row.get(0)?)))?;
        Ok(names.collect::<Result<_, _>>()?)
    }

    /// Takes our triggers off a table: they would block DROP COLUMN.
    fn lift_triggers(&self, table: &str) -> Result<()> {
        let query = "SELECT name FROM main.sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE";
        let mut query = self.db.prepare(query)?;
        let triggers: Vec<String> =
            query.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let ours = triggers.iter().filter(|name| self.setup.names.captures_with(name));
        TriggerEdits::dropping(ours).apply(self.db)
    }

    /// Runs a statement that may make a table disappear.
    fn restructure(&mut self, statement: &str) -> Result<()> {
        self.execute(statement)?;
        let mut query =
            self.db.prepare("SELECT name FROM main.sqlite_schema WHERE type = 'table'")?;
        let tables: BTreeSet<String> =
            query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        self.lasting.retain(|name| tables.contains(name));
        self.stale = true;
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        if std::mem::take(&mut self.stale) {
            let mut survey = Survey::take(self.db, self.setup)?;
            survey.wanted.retain(|wanted| self.lasting.contains(&wanted.shape.name));
            renew(self.db, &survey)?;
        }
        Ok(())
    }
}

/// The words from a name on, without the schema before it.
fn unqualified<'w, 'a>(words: &'w [Token<'a>]) -> &'w [Token<'a>] {
    match words {
        [_, dot, rest @ ..] if dot.is(".") => rest,
        _ => words,
    }
}

/// Logs a truncate of the table, then its rows.
fn reload(db: &Connection, Setup { names, .. }: &Setup, wanted: &WantedTable) -> Result<()> {
    let (table, layout) = (&wanted.table, Some(wanted.layout));
    log::append(db, names, Op::Truncate, layout, &[])?;
    let columns = join(table.columns(), ", ", |column| ident(&column.name));
    let mut query = db.prepare(&format!("SELECT {columns} FROM {}", sql::rows_of(table.name())))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..table.columns().len()).map(|at| row.get_ref(at));
        for (part, values) in values.collect::<Result<Vec<_>, _>>()?.chunks(WIDTH).enumerate() {
            log::append(db, names, Op::Reload.of_part(part), layout, values)?;
        }
    }
    Ok(())
}
