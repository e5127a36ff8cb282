//! `ALTER TABLE`, and the statements on indexes that stand for one.

use std::collections::HashSet;

use super::definition::{self, Definition};
use super::lexer::Token;
use super::tokens::Tokens;
use crate::{Alteration, Statement};

const PRIMARY_KEY: &str = "its primary key was changed";
const REDEFINED: &str = "a column was redefined";
const ENGINE: &str = "its engine was changed";
const VERSIONING: &str = "its system versioning or a period was changed";
/// New lists need not cover the old ones, and an exchange without validation can leave a row in a
/// partition that it does not fit. The server drops such rows, and reports no error.
const REBUILT: &str = "partitions were rebuilt, which drops rows that fit none";
const NOT_UNDERSTOOD: &str = "it was altered in a way that may change its rows";

/// Clauses that leave rows alone, and have no argument.
const HARMLESS: &[&str] = &[
    "FORCE",
    "ENABLE KEYS",
    "DISABLE KEYS",
    "WITH VALIDATION",
    "WITHOUT VALIDATION",
    "REMOVE PARTITIONING",
    "SECONDARY_LOAD",
    "SECONDARY_UNLOAD",
];

/// Clauses that leave rows alone, whatever follows in their item.
const HARMLESS_ITEMS: &[&str] = &[
    "ALTER INDEX",
    "ALTER KEY",
    "ALTER CHECK",
    "ALTER CONSTRAINT",
    "RENAME INDEX",
    "RENAME KEY",
    "DROP CHECK",
];

/// Options that leave values alone, and take one token. A character set here is only a default.
const HARMLESS_OPTIONS: &str = "ALGORITHM LOCK AUTO_INCREMENT AUTOEXTEND_SIZE AVG_ROW_LENGTH \
    CHARSET CHECKSUM COLLATE COMMENT COMPRESSION DELAY_KEY_WRITE ENCRYPTED ENCRYPTION \
    ENCRYPTION_KEY_ID ENGINE_ATTRIBUTE KEY_BLOCK_SIZE MAX_ROWS MIN_ROWS PACK_KEYS PAGE_CHECKSUM \
    PAGE_COMPRESSED PAGE_COMPRESSION_LEVEL ROW_FORMAT SECONDARY_ENGINE SECONDARY_ENGINE_ATTRIBUTE \
    STATS_AUTO_RECALC STATS_PERSISTENT STATS_SAMPLE_PAGES STORAGE TABLE_CHECKSUM TABLESPACE \
    TRANSACTIONAL";

/// Clauses that keep every row: they fail if a row would have no partition. They end the statement.
const KEEPS_ROWS: &[&str] =
    &["PARTITION BY", "ANALYZE PARTITION", "CHECK PARTITION", "OPTIMIZE PARTITION"];

/// Clauses that change rows and end the statement, with what people are told of them.
const CHANGES_ROWS: &[(&str, &str)] = &[
    ("DROP PARTITION", "a partition was dropped"),
    ("TRUNCATE PARTITION", "a partition was truncated"),
    ("REPAIR PARTITION", "a partition was repaired"),
    ("REBUILD PARTITION", REBUILT),
    ("REORGANIZE PARTITION", REBUILT),
    ("COALESCE PARTITION", REBUILT),
    ("DISCARD", "its tablespace was discarded"),
    ("IMPORT", "a tablespace was imported"),
];

/// Reads what follows `ALTER TABLE`.
pub(super) fn table(tokens: &mut Tokens<'_>, ignores_errors: bool) -> Option<Statement> {
    tokens.eat("IF EXISTS");
    let name = tokens.table()?;
    tokens.skip_wait();
    let mut alterations = Clauses::read(*tokens, &name.database)?;
    // A foreign key's parent is looked for in the database that the table ends up in.
    let moved_to = alterations.iter().rev().find_map(|alteration| match alteration {
        Alteration::RenameTable(new) => Some(new.database.clone()),
        _ => None,
    });
    if let Some(database) = moved_to {
        alterations = Clauses::read(*tokens, &database)?;
    }
    if ignores_errors {
        alterations.push(Alteration::because("ALTER IGNORE may have deleted rows"));
    }
    Some(Statement::Alter(name, alterations))
}

/// Reads what follows `CREATE INDEX` or `DROP INDEX`.
pub(super) fn index(tokens: &mut Tokens<'_>) -> Option<Statement> {
    tokens.eat_any(&["IF EXISTS", "IF NOT EXISTS"]);
    let is_primary = tokens.value_is("PRIMARY")?;
    if tokens.eat_any(&["USING", "TYPE"]) {
        tokens.next()?;
    }
    tokens.expect("ON")?;
    let alterations = is_primary.then(|| Alteration::because(PRIMARY_KEY));
    Some(Statement::Alter(tokens.table()?, alterations.into_iter().collect()))
}

impl Alteration {
    /// Whether it may put a column in another place among the others, or give it another type.
    pub fn may_rearrange_columns(&self) -> bool {
        match self {
            Self::AddColumn { .. } => true,
            Self::MayChangeRows(reason) => reason == REDEFINED,
            _ => false,
        }
    }
}

struct Clauses<'a> {
    tokens: Tokens<'a>,
    database: &'a str,
    found: Vec<Alteration>,
    /// The columns that get a default, in lower case.
    defaulted: HashSet<String>,
}

impl<'a> Clauses<'a> {
    fn read(tokens: Tokens<'a>, database: &'a str) -> Option<Vec<Alteration>> {
        let mut clauses =
            Clauses { tokens, database, found: Vec::new(), defaulted: HashSet::new() };
        while !clauses.tokens.is_at_end() {
            clauses.clause()?;
            clauses.tokens.eat_symbol(b',');
        }
        Some(clauses.finish())
    }

    /// Reads one clause or option, and always moves on.
    fn clause(&mut self) -> Option<()> {
        if self.tokens.eat_any(HARMLESS) || self.partition_clause()? || self.option()? {
            Some(())
        } else if self.tokens.eat_any(HARMLESS_ITEMS) {
            self.tokens.skip_item()
        } else if self.tokens.eat("ORDER BY") {
            self.tokens.list(Tokens::skip_item).map(drop)
        } else if self.tokens.eat("ADD") {
            self.add()
        } else if self.tokens.eat("DROP") {
            self.drop()
        } else if self.tokens.eat("RENAME") {
            self.rename()
        } else if self.tokens.eat("ALTER") {
            self.alter_column()
        } else if self.tokens.eat("MODIFY") {
            self.redefine(false)
        } else if self.tokens.eat("CHANGE") {
            self.redefine(true)
        } else if self.tokens.eat("CONVERT TO") {
            self.skip_because("its text was converted to another character set")
        } else {
            self.tokens.skip()?;
            self.skip_because(NOT_UNDERSTOOD)
        }
    }

    /// A column can be added and get a default in two clauses of one statement. The servers fold
    /// the names of columns by rules of their own, so a name outside ASCII may match any.
    fn finish(mut self) -> Vec<Alteration> {
        let any_may_match = self.defaulted.iter().any(|name| !name.is_ascii());
        for alteration in &mut self.found {
            if let Alteration::AddColumn { name, is_all_null } = alteration {
                let may_match = any_may_match || !name.is_ascii() && !self.defaulted.is_empty();
                *is_all_null &= !may_match && !self.defaulted.contains(&name.to_ascii_lowercase());
            }
        }
        self.found
    }

    fn note(&mut self, reason: &'static str) {
        let alteration = Alteration::because(reason);
        if self.found.last() != Some(&alteration) {
            self.found.push(alteration);
        }
    }

    fn skip_because(&mut self, reason: &'static str) -> Option<()> {
        self.note(reason);
        self.tokens.skip_item()
    }

    /// Reads a table option if one comes next. Options need no commas between them.
    fn option(&mut self) -> Option<bool> {
        if let Some(is_innodb) = definition::engine(&mut self.tokens) {
            if !is_innodb {
                self.note(ENGINE);
            }
            return Some(true);
        }
        let mut ahead = self.tokens;
        ahead.eat("DEFAULT");
        if !ahead.eat_any(&["CHARACTER SET", "CHAR SET", "DATA DIRECTORY", "INDEX DIRECTORY"]) {
            // MariaDB prints the options that an engine defines as quoted names.
            let (Token::Word(name) | Token::Quoted { inside: name, .. }) = ahead.next()? else {
                return Some(false);
            };
            if !HARMLESS_OPTIONS.split(' ').any(|it| name.eq_ignore_ascii_case(it.as_bytes())) {
                return Some(false);
            }
        }
        ahead.eat_symbol(b'=');
        ahead.skip()?;
        self.tokens = ahead;
        Some(true)
    }

    /// Reads a clause on partitions or tablespaces if one comes next. It takes the rest of the text.
    fn partition_clause(&mut self) -> Option<bool> {
        let tokens = &mut self.tokens;
        let adds = tokens.eat("ADD PARTITION");
        if let Some((_, reason)) = CHANGES_ROWS.iter().find(|(phrase, _)| tokens.eat(phrase)) {
            self.note(reason);
        } else if tokens.eat_any(&["EXCHANGE PARTITION", "CONVERT PARTITION"]) {
            tokens.next()?;
            tokens.eat_any(&["WITH TABLE", "TO TABLE"]).then_some(())?;
            self.found.push(Alteration::MovesRows(tokens.table()?));
        } else if tokens.eat("CONVERT TABLE") {
            self.found.push(Alteration::MovesRows(tokens.table()?));
        } else if !adds && !tokens.eat_any(KEEPS_ROWS) {
            return Some(false);
        }
        let mut has_values = false;
        while !self.tokens.is_at_end() {
            has_values |= self.tokens.is_at_any(&["VALUES"]);
            match definition::engine(&mut self.tokens) {
                Some(true) => {}
                Some(false) => self.note(ENGINE),
                None => _ = self.tokens.next()?,
            }
        }
        // A new range or list starts empty. A new partition by hash takes rows from the others.
        if adds && !has_values {
            self.note(REBUILT);
        }
        Some(true)
    }

    fn add(&mut self) -> Option<()> {
        if self.tokens.eat("SYSTEM VERSIONING") {
            return self.skip_because(VERSIONING);
        }
        self.tokens.eat("COLUMN");
        let may_exist = self.tokens.eat("IF NOT EXISTS");
        let read = |tokens: &mut Tokens<'_>| definition::read(tokens, self.database);
        let definitions = if self.tokens.eat_symbol(b'(') {
            let definitions = self.tokens.list(read)?;
            self.tokens.eat_symbol(b')').then_some(definitions)?
        } else {
            vec![read(&mut self.tokens)?]
        };
        for mut definition in definitions {
            if let Some(column) = definition.column.take() {
                let is_all_null = column.is_all_null && !may_exist;
                self.found.push(Alteration::AddColumn { name: column.name, is_all_null });
            }
            self.note_keys(definition);
        }
        Some(())
    }

    fn note_keys(&mut self, definition: Definition) {
        self.found.extend(definition.cascades.into_iter().map(Alteration::AddCascade));
        if definition.is_primary_key {
            self.note(PRIMARY_KEY);
        }
        if definition.is_period {
            self.note(VERSIONING);
        }
    }

    fn drop(&mut self) -> Option<()> {
        if self.tokens.eat_any(&["SYSTEM VERSIONING", "PERIOD FOR", "PERIOD IF EXISTS"]) {
            return self.skip_because(VERSIONING);
        }
        if self.tokens.eat("PRIMARY KEY") {
            return self.skip_because(PRIMARY_KEY);
        }
        let may_be_foreign_key = self.tokens.eat_any(&["FOREIGN KEY", "CONSTRAINT"]);
        if may_be_foreign_key {
            self.found.push(Alteration::DropForeignKey);
        }
        if may_be_foreign_key || self.tokens.eat_any(&["INDEX", "KEY"]) {
            self.tokens.eat("IF EXISTS");
            if self.tokens.value_is("PRIMARY")? {
                self.note(PRIMARY_KEY);
            }
            return Some(());
        }
        self.eat_column_opening();
        self.found.push(Alteration::DropColumn(self.tokens.column()?));
        self.tokens.eat_any(&["RESTRICT", "CASCADE"]);
        Some(())
    }

    fn rename(&mut self) -> Option<()> {
        if !self.tokens.eat("COLUMN") {
            let _ = self.tokens.eat_any(&["TO", "AS"]) || self.tokens.eat_symbol(b'=');
            self.found.push(Alteration::RenameTable(self.tokens.table()?));
            return self.tokens.is_at_item_end().then_some(());
        }
        let may_be_missing = self.tokens.eat("IF EXISTS");
        let from = self.tokens.column()?;
        self.tokens.expect("TO")?;
        let to = self.tokens.column()?;
        self.note_renaming(from, to);
        if may_be_missing {
            self.note("a column was renamed, if it existed");
        }
        Some(())
    }

    fn note_renaming(&mut self, from: String, to: String) {
        if from != to {
            self.found.push(Alteration::RenameColumn { from, to });
        }
    }

    fn alter_column(&mut self) -> Option<()> {
        self.eat_column_opening();
        let name = self.tokens.column()?;
        if self.tokens.eat("SET DEFAULT") {
            self.defaulted.insert(name.to_ascii_lowercase());
            self.tokens.skip_item()
        } else if self.tokens.eat_any(&["DROP DEFAULT", "SET VISIBLE", "SET INVISIBLE"]) {
            Some(())
        } else {
            self.skip_because(NOT_UNDERSTOOD)
        }
    }

    /// The log does not have the old definition, so even a new comment may be a new type.
    fn redefine(&mut self, has_old_name: bool) -> Option<()> {
        self.eat_column_opening();
        let from = if has_old_name { Some(self.tokens.column()?) } else { None };
        let mut definition = definition::column(&mut self.tokens, self.database)?;
        if let Some((from, column)) = from.zip(definition.column.take()) {
            self.note_renaming(from, column.name);
        }
        self.note(REDEFINED);
        self.note_keys(definition);
        Some(())
    }

    fn eat_column_opening(&mut self) {
        self.tokens.eat("COLUMN");
        self.tokens.eat("IF EXISTS");
    }
}
