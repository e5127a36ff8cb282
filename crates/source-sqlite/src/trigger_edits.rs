//! Drops and creates triggers, in time that goes with their number.
//!
//! Each `CREATE TRIGGER` and `DROP TRIGGER` reads all of `sqlite_schema`, so with ten triggers a table
//! those statements keep the write lock for a minute on 2,000 tables. A trigger is nothing but its row
//! there. So many are edited as rows, which SQLite allows for what leaves the stored data alone.

use std::borrow::Cow;
use std::collections::HashMap;

use rusqlite::Connection;

use crate::error::Result;
use crate::schema::text;
use crate::sql::{self, ident};

/// Editing rows makes SQLite parse the whole schema again, which costs as much as about so many statements.
const MANY: usize = 200;

/// Triggers to drop, and then triggers to create.
#[derive(Default)]
pub(crate) struct TriggerEdits<'a> {
    dropped: Vec<&'a str>,
    created: Vec<(&'a str, Cow<'a, str>)>,
}

impl<'a> TriggerEdits<'a> {
    pub(crate) fn dropping(names: impl IntoIterator<Item = &'a String>) -> Self {
        Self { dropped: names.into_iter().map(String::as_str).collect(), created: Vec::new() }
    }

    pub(crate) fn drop(&mut self, name: &'a str) {
        self.dropped.push(name);
    }

    /// `sql` is as SQLite stores it: `CREATE TRIGGER`, and then the name with no schema.
    pub(crate) fn create(&mut self, table: &'a str, sql: impl Into<Cow<'a, str>>) {
        self.created.push((table, sql.into()));
    }

    /// The caller holds the write lock.
    pub(crate) fn apply(&self, db: &Connection) -> Result<()> {
        let count = self.dropped.len() + self.created.len();
        if count < MANY {
            return self.run_statements(db, 0);
        }
        db.execute_batch("SAVEPOINT trigger_edits; PRAGMA writable_schema = ON")?;
        // The last edit is a statement. Before it runs SQLite must parse every row, so a bad one is never
        // committed. It also makes all other connections read the schema again.
        let edited = (self.edit_rows(db, count - 1))
            .and(reload_schema(db))
            .and_then(|()| self.run_statements(db, count - 1));
        if edited.is_err() {
            // Some failures have ended the whole transaction already.
            let _ = db.execute_batch("ROLLBACK TO trigger_edits; RELEASE trigger_edits");
            return edited.and(reload_schema(db));
        }
        Ok(db.execute_batch("RELEASE trigger_edits")?)
    }

    /// Makes all edits but the first `skip`.
    fn run_statements(&self, db: &Connection, skip: usize) -> Result<()> {
        for name in self.dropped.iter().skip(skip) {
            db.execute_batch(&format!("DROP TRIGGER main.{}", ident(name)))?;
        }
        for (_, sql) in self.created.iter().skip(skip.saturating_sub(self.dropped.len())) {
            // Without the schema, a migration's temporary table of the same name would get the trigger.
            let name = sql::tokens(sql).nth(2).map_or(0, |name| name.start);
            db.execute(&format!("CREATE TRIGGER main.{}", &sql[name..]), [])?;
        }
        Ok(())
    }

    /// Makes the first `count` edits.
    fn edit_rows(&self, db: &Connection, count: usize) -> Result<()> {
        let rowids: HashMap<String, i64> = db
            .prepare("SELECT name, rowid FROM main.sqlite_schema WHERE type = 'trigger'")?
            .query_map([], |row| Ok((text(row, 0)?, row.get(1)?)))?
            .collect::<Result<_, _>>()?;
        let mut delete = db.prepare("DELETE FROM main.sqlite_schema WHERE rowid = ?")?;
        for name in self.dropped.iter().take(count) {
            delete.execute([rowids.get(*name).ok_or(rusqlite::Error::QueryReturnedNoRows)?])?;
        }
        let mut insert =
            db.prepare("INSERT INTO main.sqlite_schema VALUES ('trigger', ?, ?, 0, ?)")?;
        for (table, sql) in self.created.iter().take(count.saturating_sub(self.dropped.len())) {
            let name = sql::tokens(sql).nth(2).map(|name| name.unquoted());
            insert.execute((name, table, sql))?;
        }
        Ok(())
    }
}

/// Also forbids further edits of rows.
fn reload_schema(db: &Connection) -> Result<()> {
    Ok(db.execute_batch("PRAGMA writable_schema = RESET")?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn creating(count: usize) -> TriggerEdits<'static> {
        let mut edits = TriggerEdits::default();
        for number in 0..count {
            let name = ident(&format!("a \"{number}"));
            let body = format!("BEGIN INSERT INTO seen VALUES ({number}); END");
            edits.create("T t", format!("CREATE TRIGGER {name} AFTER INSERT ON \"T t\" {body}"));
        }
        edits
    }

    fn database() -> Connection {
        let db = Connection::open_in_memory().unwrap();
        db.execute_batch("CREATE TABLE \"T t\" (v); CREATE TABLE seen (v); BEGIN").unwrap();
        db
    }

    /// The schema, and the triggers that an insert runs, in their order.
    fn outcome(db: &Connection) -> (String, Option<String>) {
        db.execute_batch("DELETE FROM seen; INSERT INTO \"T t\" VALUES (1)").unwrap();
        let query = "SELECT group_concat(concat_ws('|', rowid, type, name, tbl_name, quote(rootpage), sql)),
                     (SELECT group_concat(v) FROM seen) FROM sqlite_schema";
        db.query_row(query, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap()
    }

    fn schema_version(db: &Connection) -> i64 {
        db.query_row("PRAGMA schema_version", [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn many_edits_take_one_statement_and_end_as_a_statement_for_each_would() {
        let (by_rows, by_statements) = (database(), database());
        let names: Vec<_> = (0..MANY).map(|number| format!("a \"{number}")).collect();
        let mut renewal = creating(MANY / 2);
        names.iter().for_each(|name| renewal.drop(name));
        let rest =
            TriggerEdits { created: creating(MANY).created.split_off(MANY / 2), dropped: vec![] };
        for (edits, statements) in [
            (creating(MANY), 1),
            (renewal, 1),
            (rest, MANY as i64 / 2),
            (TriggerEdits::dropping(&names), 1),
        ] {
            let before = schema_version(&by_rows);
            edits.apply(&by_rows).unwrap();
            edits.run_statements(&by_statements, 0).unwrap();
            assert_eq!(outcome(&by_rows), outcome(&by_statements));
            assert_eq!(schema_version(&by_rows) - before, statements);
        }
    }

    #[test]
    fn a_bad_trigger_or_a_rollback_leaves_the_schema_as_it_was() {
        let db = database();
        let before = outcome(&db);
        for bad in [
            "CREATE TRIGGER b AFTER INSERT ON \"T t\" BEGIN nonsense; END",
            "CREATE TRIGGER b AFTER INSERT ON missing BEGIN SELECT 1; END",
            "CREATE TRIGGER \"a \"\"0\" AFTER INSERT ON \"T t\" BEGIN SELECT 1; END",
        ] {
            for place in [1, MANY] {
                let mut edits = creating(MANY);
                edits.created.insert(place, ("T t", bad.into()));
                edits.apply(&db).unwrap_err();
                assert_eq!(outcome(&db), before, "{bad}");
            }
        }
        creating(MANY).apply(&db).unwrap();
        db.execute_batch("ROLLBACK").unwrap();
        assert_eq!(outcome(&db), before);
        db.execute("DELETE FROM sqlite_schema", []).unwrap_err();
    }
}
