//! Follows excluded columns through renames, and holds capture where it cannot.
//!
//! Each excluded column has a *witness*: a trigger `UPDATE OF` that column, which does nothing.
//! SQLite rewrites it when the column or its table is renamed, and lets the column be dropped.
//! A rebuild loses the witness. The column is then known by its name and place, and if either has
//! changed while new names have come, any of them may be it.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::scope::{Scope, is_literal};
use tjnl_model::{Fault, Guard, Outline, Treatment, printable};

use crate::error::Result;
use crate::notes::{self, Kind, note};
use crate::objects::Names;
use crate::schema::{Schema, text};
use crate::sql::{self, ident, literal};
use crate::trigger_edits::TriggerEdits;

/// A column, and a pattern that excludes it or did so under an earlier name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Exclusion {
    table: String,
    column: String,
    pattern: String,
}

/// A column that some queue would get, though it is or may be an excluded one.
#[derive(Debug)]
struct Exposure {
    suspect: Exclusion,
    /// The column that it may have taken its values from, if one still has that name.
    namesake: Option<Exclusion>,
}

/// The excluded columns of a schema.
#[derive(Debug, Default)]
pub(crate) struct Exclusions {
    exclusions: Vec<Exclusion>,
    /// The columns of every table. Empty if the scope excludes nothing.
    columns: BTreeMap<String, Vec<String>>,
    matched: BTreeSet<String>,
    witnesses: Vec<String>,
    /// A finding for each pattern that has never matched.
    unmatched: Vec<Finding>,
    exposed: Option<Exposure>,
    /// Whether the database holds just this.
    pub(crate) is_stored: bool,
}

/// The tables that have come since the triggers were last renewed, with their columns.
type NewTables<'t> = [(&'t String, &'t Vec<String>)];

/// What was stored when the triggers were last renewed.
struct StoredExclusions {
    exclusions: Vec<Exclusion>,
    tables: BTreeSet<String>,
    columns: BTreeMap<String, Vec<String>>,
    matched: BTreeSet<String>,
}

impl Exclusions {
    pub(crate) fn trace(
        db: &Connection,
        names: &Names,
        scope: &Scope,
        schema: &Schema,
    ) -> Result<Self> {
        let (earlier, witnesses) =
            (StoredExclusions::read(db, names)?, read_witnesses(names, schema));
        let mut this = Self { matched: earlier.matched.clone(), ..Self::default() };
        let has_exclusions = !scope.unmatched_exclusions([], &mut BTreeSet::new()).is_empty();
        if has_exclusions {
            this.columns = read_columns(db, schema)?;
        }

        // Those whose witness has gone, or whose table has made way for another of its name.
        let lost = earlier.exclusions.iter().enumerate().filter(|(number, exclusion)| {
            witnesses.get(&names.witness(*number)).is_none_or(|now| {
                now.table != exclusion.table && schema.table(&exclusion.table).is_some()
            })
        });
        let lost: Vec<_> = lost.map(|(_, exclusion)| exclusion).collect();
        let mut known = BTreeMap::<_, Vec<_>>::new();
        for exclusion in witnesses.values().chain(lost.iter().copied()) {
            known.entry(exclusion.table.to_ascii_lowercase()).or_default().push(exclusion);
        }
        for (table, columns) in &this.columns {
            let known = known.get(&table.to_ascii_lowercase()).map_or(&[][..], Vec::as_slice);
            for column in columns {
                let same = known.iter().filter(|it| it.column.eq_ignore_ascii_case(column));
                let remembered: Vec<_> = same.map(|it| it.pattern.clone()).collect();
                let patterns = scope.exclusions_of((None, table, column), &remembered);
                let exclusion = |pattern| Exclusion::new(table, column, pattern);
                if let Treatment::Exposed(pattern) =
                    scope.treatment((None, table, column), &patterns)
                {
                    this.exposed = Some(Exposure { suspect: exclusion(pattern), namesake: None });
                }
                this.exclusions.extend(patterns.into_iter().map(exclusion));
            }
        }
        this.exclusions.sort();

        let all = this.columns.iter().flat_map(|(table, columns)| {
            columns.iter().map(move |column| (None, table.as_str(), column.as_str()))
        });
        // A witness outlasts our tables, and proves that its pattern has matched.
        this.matched.extend(witnesses.values().map(|exclusion| exclusion.pattern.clone()));
        this.unmatched = scope.unmatched_exclusions(all, &mut this.matched);

        let new: Vec<_> =
            this.columns.iter().filter(|(table, _)| !earlier.tables.contains(*table)).collect();
        let successors = lost.iter().map(|it| (*it, this.successors(it, &earlier, &new)));
        let ousted = lost.iter().map(|it| (*it, it.ousted(&earlier, &new)));
        let copies = earlier.exclusions.iter().map(|it| (it, it.copies(&earlier, &new)));
        let doubts = successors.chain(ousted).chain(copies).filter_map(|(exclusion, suspects)| {
            let suspect = this.unsettled(scope, &earlier, &exclusion.pattern, &suspects)?;
            let namesake = this.exclusions.binary_search(exclusion).ok().map(|_| exclusion.clone());
            Some(Exposure { suspect, namesake })
        });
        // A hidden column that has gone is the likelier one to have been renamed.
        let doubt = doubts.min_by_key(|doubt| doubt.namesake.is_some());
        this.exposed = this.exposed.take().or(doubt);
        this.is_stored = this.exclusions == earlier.exclusions
            && this.matched == earlier.matched
            && lost.is_empty()
            && witnesses.len() == this.exclusions.len();
        this.witnesses = witnesses.into_keys().collect();
        Ok(this)
    }

    /// The columns of a table whose values must not be copied.
    pub(crate) fn hidden(&self, scope: &Scope, table: &str) -> Vec<String> {
        let is_hidden = |column: &&String| {
            match scope.treatment((None, table, column), &self.patterns(table, column)) {
                Treatment::Captured => false,
                Treatment::Excluded => true,
                // It may be a key, and no trigger is renewed while capture is held.
                Treatment::Exposed(guard) => !Guard::lets_source_read(&guard),
            }
        };
        self.columns.get(table).into_iter().flatten().filter(is_hidden).cloned().collect()
    }

    /// The patterns that exclude a column, under this name or an earlier one.
    fn patterns(&self, table: &str, column: &str) -> Vec<String> {
        let before = |it: &Exclusion| (it.table.as_str(), it.column.as_str()) < (table, column);
        let from = self.exclusions[self.exclusions.partition_point(before)..].iter();
        let same = from.take_while(|it| it.table == table && it.column == column);
        same.map(|exclusion| exclusion.pattern.clone()).collect()
    }

    /// What the operator should know. A lack holds capture.
    pub(crate) fn findings(&self) -> Vec<Finding> {
        let exposed = self.exposed.iter().map(Exposure::hold);
        let exposed = exposed.map(|fault| Finding::new(Severity::Lack, fault.to_string()));
        exposed.chain(self.unmatched.iter().cloned()).collect()
    }

    /// Fails with a hold if a value that is meant to be excluded might be captured.
    pub(crate) fn refuse_doubt(&self) -> Result<()> {
        if let Some(exposure) = &self.exposed {
            return Err(exposure.hold().into());
        }
        match self.unmatched.iter().find(|finding| finding.severity == Severity::Lack) {
            Some(Finding { message, remedy, .. }) => {
                let remedy = remedy.as_deref().unwrap_or_default();
                Err(Fault::hold(format_args!("{message}; {remedy}, and start tjnl again")).into())
            }
            None => Ok(()),
        }
    }

    /// Notes the exclusions, and gives each a witness.
    pub(crate) fn store(&self, db: &Connection, names: &Names) -> Result<()> {
        if !self.is_stored {
            let mut edits = TriggerEdits::dropping(&self.witnesses);
            for (number, Exclusion { table, column, pattern }) in self.exclusions.iter().enumerate()
            {
                let sql = format!(
                    "CREATE TRIGGER {} BEFORE UPDATE OF {} ON {} WHEN 0 BEGIN SELECT {}; END",
                    names.witness(number),
                    ident(column),
                    ident(table),
                    literal(pattern)
                );
                edits.create(table, sql);
            }
            edits.apply(db)?;
        }
        let exclusions =
            self.exclusions.iter().map(|it| note(&[&it.table, &it.column, &it.pattern]));
        notes::write(db, names, Kind::Exclusion, exclusions)?;
        notes::write(db, names, Kind::Matched, self.matched.iter().map(|it| note(&[it])))?;
        notes::write(db, names, Kind::Table, self.columns.keys().map(|table| note(&[table])))?;
        let tables: BTreeSet<_> =
            self.exclusions.iter().map(|exclusion| &exclusion.table).collect();
        let columns = tables
            .into_iter()
            .flat_map(|table| self.columns[table].iter().map(move |column| note(&[table, column])));
        notes::write(db, names, Kind::Column, columns)
    }

    /// The columns that an excluded one with no witness may have become.
    fn successors<'t>(
        &'t self,
        exclusion: &Exclusion,
        earlier: &StoredExclusions,
        new: &NewTables<'t>,
    ) -> Vec<(&'t str, &'t str)> {
        let elsewhere = new.iter().flat_map(|&(t, all)| all.iter().map(move |c| (&**t, &**c)));
        let Some((table, now)) = self.columns.get_key_value(&exclusion.table) else {
            return elsewhere.collect();
        };
        // The table of this name may be a new one, and the old one be among the others.
        let namesakes =
            elsewhere.filter(|(_, column)| column.eq_ignore_ascii_case(&exclusion.column));
        let candidates = candidates(&exclusion.column, earlier.columns_of(exclusion), now);
        candidates.into_iter().map(|column| (table.as_str(), column)).chain(namesakes).collect()
    }

    /// A suspect that `pattern` would keep from some queue, unless it is known which one of its table
    /// is the excluded one: the pattern is with one of them, or the operator has named one.
    fn unsettled(
        &self,
        scope: &Scope,
        earlier: &StoredExclusions,
        pattern: &str,
        suspects: &[(&str, &str)],
    ) -> Option<Exclusion> {
        let settles =
            |it: &String| it == pattern || is_literal(it) && !earlier.matched.contains(it);
        let known = suspects.iter().filter(|(t, c)| self.patterns(t, c).iter().any(settles));
        let settled: BTreeSet<_> = known.map(|(table, _)| table).collect();
        let mut open = suspects.iter().filter(|(table, _)| !settled.contains(table));
        let (table, column) = open.find(|(table, column)| {
            let mut patterns = self.patterns(table, column);
            let without = scope.treatment((None, table, column), &patterns);
            patterns.push(pattern.to_owned());
            without != scope.treatment((None, table, column), &patterns)
        })?;
        Some(Exclusion::new(table, column, pattern.to_owned()))
    }
}

impl Exclusion {
    fn new(table: &str, column: &str, pattern: String) -> Self {
        Self { table: table.to_owned(), column: column.to_owned(), pattern }
    }

    /// What it may have become in a new table that has most of its table's columns, if a column of its
    /// name there is another. A match of that name says nothing about these.
    fn ousted<'t>(
        &self,
        earlier: &StoredExclusions,
        new: &NewTables<'t>,
    ) -> Vec<(&'t str, &'t str)> {
        let (before, mut found) = (earlier.columns_of(self), Vec::new());
        for &(table, now) in new {
            let shared = before.iter().filter(|column| has(now, column)).count();
            if has(now, &self.column) && shared * 2 > before.len() {
                let columns = candidates(&self.column, before, now).into_iter();
                found.extend(columns.map(|column| (table.as_str(), column)));
            }
        }
        found
    }

    /// Its likenesses in new tables that look like the scaffolding of a rebuild, or like a backup.
    fn copies<'t>(
        &self,
        earlier: &StoredExclusions,
        new: &NewTables<'t>,
    ) -> Vec<(&'t str, &'t str)> {
        let (before, mut found) = (earlier.columns_of(self), Vec::new());
        let original = outline(&self.table, before);
        for &(table, now) in new {
            if outline(table, now).looks_like_copy_of(&original) {
                let namesake = now.iter().find(|it| it.eq_ignore_ascii_case(&self.column));
                let columns = namesake.map(String::as_str).into_iter();
                let columns = columns.chain(candidates(&self.column, before, now));
                found.extend(columns.map(|column| (table.as_str(), column)));
            }
        }
        found
    }
}

impl Exposure {
    fn hold(&self) -> Fault {
        let Exclusion { table, column, pattern } = &self.suspect;
        let hold = Fault::exposure((None, table, column), pattern);
        let Some(namesake) = &self.namesake else { return hold };
        Fault::hold(format_args!(
            "{}. Note that the rule still matches the column {:?} of {}. If {column:?} has other \
             values than that, keep the rule, and change its letter case",
            hold.why_held().unwrap_or_default(),
            namesake.column,
            printable(&namesake.table)
        ))
    }
}

impl StoredExclusions {
    fn read(db: &Connection, names: &Names) -> Result<Self> {
        let read = |kind| notes::read(db, names, kind).map(Vec::into_iter);
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for [table, column, _] in read(Kind::Column)? {
            columns.entry(table).or_default().push(column);
        }
        let exclusion =
            |[table, column, pattern]: notes::Note| Exclusion { table, column, pattern };
        Ok(Self {
            exclusions: read(Kind::Exclusion)?.map(exclusion).collect(),
            tables: read(Kind::Table)?.map(|[table, ..]| table).collect(),
            matched: read(Kind::Matched)?.map(|[pattern, ..]| pattern).collect(),
            columns,
        })
    }

    fn columns_of(&self, exclusion: &Exclusion) -> &[String] {
        self.columns.get(&exclusion.table).map_or(&[], Vec::as_slice)
    }
}

fn outline<'a>(table: &'a str, columns: &'a [String]) -> Outline<'a> {
    Outline::new(None, table, columns.iter().map(String::as_str))
}

fn has(columns: &[String], name: &str) -> bool {
    columns.iter().any(|column| column.eq_ignore_ascii_case(name))
}

/// The new names that `column` may have taken: any, unless its own comes after just the columns that it
/// came after before, less those that have gone.
fn candidates<'c>(column: &str, before: &[String], now: &'c [String]) -> Vec<&'c str> {
    let ahead = |columns: &[String]| -> BTreeSet<_> {
        let ahead = columns.iter().take_while(|name| !name.eq_ignore_ascii_case(column));
        ahead.filter(|name| has(now, name)).map(|name| name.to_ascii_lowercase()).collect()
    };
    if has(now, column) && ahead(before) == ahead(now) {
        return Vec::new();
    }
    now.iter().filter(|name| !has(before, name)).map(String::as_str).collect()
}

/// Each witness by its name, with the names that SQLite has kept up to date in it.
fn read_witnesses(names: &Names, schema: &Schema) -> BTreeMap<String, Exclusion> {
    let mut witnesses = BTreeMap::new();
    for entry in schema.user_tables() {
        for trigger in entry.triggers.iter().filter(|trigger| names.is_witness(&trigger.name)) {
            let words: Vec<_> = sql::tokens(&trigger.sql).collect();
            if let [_, _, _, _, _, _, column, .., pattern, _, _] = words[..] {
                let exclusion =
                    Exclusion::new(&entry.table.name, &column.unquoted(), pattern.unquoted());
                witnesses.insert(trigger.name.clone(), exclusion);
            }
        }
    }
    witnesses
}

fn read_columns(db: &Connection, schema: &Schema) -> Result<BTreeMap<String, Vec<String>>> {
    let mut query = db.prepare("SELECT name FROM pragma_table_xinfo(?, 'main') ORDER BY cid")?;
    let mut tables = BTreeMap::new();
    for table in schema.user_tables().map(|entry| &entry.table.name) {
        let columns = query.query_map([table], |row| text(row, 0))?;
        tables.insert(table.clone(), columns.collect::<Result<_, _>>()?);
    }
    Ok(tables)
}
