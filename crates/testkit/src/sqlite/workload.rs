//! Seeded random schemas and statements, over so few values that rows collide all the time.

use fastrand::Rng;

/// Not `old`: in a table of that name, SQLite's own foreign key actions take the wrong rows.
const NAMES: [&str; 8] = ["t", "new", "held", "_t", "order", "a \"b\".c", "表", "it's"];
const TYPES: [&str; 7] = ["", "INTEGER", "TEXT", "REAL", "NUMERIC(10,2)", "BLOB", "DATETIME"];
const STRICT_TYPES: [&str; 3] = ["ANY", "ANY", "TEXT"];
const COMMON: [&str; 12] =
    ["1", "2", "3", "4", "5", "-1", "'a'", "'A'", "'a '", "'2'", "2.0", "NULL"];
const RARE: [&str; 11] = [
    "0.30000000000000004",
    "9e999",
    "-9e999",
    "9223372036854775807",
    "-9223372036854775808",
    "''",
    "x''",
    "x'00ff'",
    "CAST(x'610062' AS TEXT)",
    "CAST(x'61ff' AS TEXT)",
    "zeroblob(3000)",
];
const CONFLICTS: [&str; 7] =
    ["", "", "OR REPLACE", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"];
const ACTIONS: [&str; 3] = ["CASCADE", "CASCADE", "SET NULL"];
/// What a generated statement may rightly fail with.
const REFUSALS: [&str; 4] = ["constraint failed", "datatype mismatch", "cannot store", "refused"];

/// A schema, and an endless run of steps that write to it.
#[derive(Debug)]
pub struct Workload {
    rng: Rng,
    tables: Vec<Table>,
    schema: String,
    ticks: u64,
}

#[derive(Debug)]
struct Table {
    name: String,
    has_key: bool,
    has_rowid: bool,
    is_own_parent: bool,
    /// Columns beyond `id`, `a`, `b`, `c` and `parent`.
    extra: usize,
}

impl Workload {
    /// The same seed gives the same workload.
    pub fn new(seed: u64) -> Self {
        let schema = "CREATE TABLE ticks (n);\nCREATE TABLE audit (what);\n".to_owned();
        let mut workload = Self { rng: Rng::with_seed(seed), tables: Vec::new(), schema, ticks: 0 };
        let mut names = NAMES;
        workload.rng.shuffle(&mut names);
        for name in &names[..workload.rng.usize(1..=3)] {
            workload.add_table(&format!("\"{}\"", name.replace('"', "\"\"")));
        }
        workload
    }

    /// The statements that create its tables, indexes and triggers.
    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// Statements, one a line, that make at most one commit. A transaction that commits adds a row
    /// to `ticks`, so it always leaves the tables as they have never been.
    pub fn step(&mut self) -> Vec<String> {
        match self.rng.u32(..40) {
            0 => vec!["VACUUM;".to_owned()],
            1..=3 => vec![format!("PRAGMA recursive_triggers = {};", self.rng.bool())],
            4..=20 => vec![self.statement()],
            _ => {
                let mut lines: Vec<_> = (0..self.rng.u32(1..7)).map(|_| self.statement()).collect();
                if self.chance(4) {
                    let undone = [self.statement(), self.statement()].join("\n");
                    let at = self.rng.usize(..=lines.len());
                    lines.insert(at, format!("SAVEPOINT s;\n{undone}\nROLLBACK TO s;"));
                }
                self.ticks += 1;
                let tick = format!("INSERT INTO ticks VALUES ({});", self.ticks);
                lines.insert(self.rng.usize(..=lines.len()), tick);
                lines.insert(0, "BEGIN IMMEDIATE;".to_owned());
                lines.push(if self.chance(8) { "ROLLBACK;" } else { "COMMIT;" }.to_owned());
                lines.iter().flat_map(|line| line.lines()).map(str::to_owned).collect()
            }
        }
    }

    /// Whether a step may fail with this message with no capture at all.
    pub fn may_fail_with(message: &str) -> bool {
        REFUSALS.iter().any(|refusal| message.contains(refusal))
    }

    fn add_table(&mut self, name: &str) {
        let strict = self.chance(5);
        let types: &[&str] = if strict { &STRICT_TYPES } else { &TYPES };
        let (id, key) = match self.rng.u32(..6) {
            0 => (self.pick(types).to_owned(), ""),
            1 => ("INTEGER PRIMARY KEY".to_owned(), ""),
            2 => ("INTEGER PRIMARY KEY ON CONFLICT REPLACE".to_owned(), ""),
            3 => ("TEXT COLLATE NOCASE PRIMARY KEY".to_owned(), ""),
            4 => (format!("{} PRIMARY KEY", self.pick(types)), ""),
            _ => (self.pick(types).to_owned(), ", PRIMARY KEY (id DESC, a COLLATE NOCASE)"),
        };
        let table = Table {
            name: name.to_owned(),
            has_key: id.contains("KEY"),
            has_rowid: !id.contains("KEY") && key.is_empty() || !self.chance(3),
            is_own_parent: false,
            extra: if self.chance(4) { self.rng.usize(10..40) } else { 0 },
        };
        let mut sql = format!("CREATE TABLE {name} (id {id}");
        for column in ["a", "b", "c"] {
            let collation = self.pick(&["", "", "", "COLLATE NOCASE", "COLLATE RTRIM"]);
            let null = self.pick(&["", "", "", "NOT NULL DEFAULT 2", "NOT NULL DEFAULT a"]);
            let unique = self.pick(&["", "", "", "", "UNIQUE", "UNIQUE ON CONFLICT REPLACE"]);
            sql += &format!(", {column} {} {collation} {null} {unique}", self.pick(types));
        }
        sql.extend((0..table.extra).map(|n| format!(", x{n} {} DEFAULT {n}", types[n % 3])));
        sql += &format!(", parent {}, touched INTEGER DEFAULT 0", types[1]);
        if self.chance(3) {
            let (kind, unique) = (self.pick(&["VIRTUAL", "STORED"]), self.pick(&["", "UNIQUE"]));
            sql += &format!(", g TEXT AS (typeof(b) || typeof(c) || (c = '2')) {kind} {unique}");
        }
        self.tables.push(table);
        let parent = self.rng.usize(..self.tables.len());
        if self.tables[parent].has_key && self.rng.bool() {
            let is_last = parent + 1 == self.tables.len();
            self.tables[parent].is_own_parent |= is_last;
            let (on_delete, on_update) = (self.pick(&ACTIONS), self.pick(&ACTIONS));
            sql += &format!(
                ", FOREIGN KEY (parent) REFERENCES {} ON DELETE {on_delete} ON UPDATE {on_update}",
                self.tables[parent].name
            );
        }
        let rowid = self.tables.last().filter(|table| !table.has_rowid).map(|_| "WITHOUT ROWID");
        let options: Vec<_> = rowid.into_iter().chain(strict.then_some("STRICT")).collect();
        self.schema += &format!("{sql}{key}) {};\n", options.join(", "));
        self.add_indexes_and_triggers(name);
    }

    fn add_indexes_and_triggers(&mut self, on: &str) {
        let choices = [
            format!("UNIQUE INDEX @ ON {on} (a, b DESC)"),
            format!("UNIQUE INDEX @ ON {on} (c COLLATE NOCASE)"),
            format!("UNIQUE INDEX @ ON {on} (b) WHERE {on}.c > 2"),
            format!("UNIQUE INDEX @ ON {on} (lower(a), coalesce(c, 1) DESC) WHERE b IS NOT NULL"),
            format!("UNIQUE INDEX @ ON {on} (b = '2', c = 'a', a)"),
            format!("INDEX @ ON {on} (b)"),
            format!("TRIGGER @ AFTER DELETE ON {on} BEGIN INSERT INTO audit VALUES (old.a); END"),
            format!(
                "TRIGGER @ AFTER UPDATE ON {on} BEGIN SELECT RAISE(IGNORE) WHERE new.b = 3; END"
            ),
            format!(
                "TRIGGER @ BEFORE INSERT ON {on} WHEN new.b = 4 BEGIN SELECT RAISE(IGNORE); END"
            ),
            format!(
                "TRIGGER @ AFTER INSERT ON {on} WHEN new.c = 5 \
                 BEGIN SELECT RAISE(FAIL, 'refused'); END"
            ),
            format!(
                "TRIGGER @ AFTER UPDATE OF a, b ON {on} \
                 BEGIN UPDATE {on} SET touched = touched + 1 WHERE c = 1 OR id = 2; END"
            ),
            format!(
                "TRIGGER @ BEFORE INSERT ON {on} WHEN new.c = 3 \
                 BEGIN INSERT OR IGNORE INTO {on} (id, a, b, c) VALUES (2, 2, 2, 4); END"
            ),
        ];
        for (n, choice) in choices.iter().enumerate() {
            if self.chance(5) {
                let name = format!("o{}_{n}", self.tables.len());
                self.schema += &format!("CREATE {};\n", choice.replace('@', &name));
            }
        }
    }

    fn statement(&mut self) -> String {
        let table = &self.tables[self.rng.usize(..self.tables.len())];
        let (name, &Table { has_rowid, is_own_parent, extra, .. }) = (table.name.clone(), table);
        let (or, column) =
            (self.pick(&CONFLICTS), self.pick(&["id", "id", "a", "b", "c", "parent"]));
        let (value, mut filter) = (self.value(), self.filter());
        // If REPLACE removes the parent of the row that is being updated, SQLite changes that row
        // twice at once. What capture makes of this has tests of its own.
        if is_own_parent && ["", "OR REPLACE"].contains(&or) {
            filter += if filter.is_empty() { "WHERE" } else { " AND" };
            filter += " (parent IS NULL OR parent = id)";
        }
        let insert = format!("INSERT {or} INTO {name} (id, a, b, c, parent)");
        match self.rng.u32(..24) {
            0..=8 => format!("{insert} VALUES {};", self.rows()),
            9 => format!("{insert} VALUES {} ON CONFLICT DO NOTHING;", self.rows()),
            10 | 11 => {
                format!(
                    "{insert} VALUES {} ON CONFLICT DO UPDATE SET {column} = {value};",
                    self.rows()
                )
            }
            12 => format!("{insert} SELECT a, id, c, b, NULL FROM {name} LIMIT 6;"),
            13..=16 => format!("UPDATE {or} {name} SET {column} = {value} {filter};"),
            17 => format!("UPDATE {or} {name} SET id = id {} 1 {filter};", self.pick(&["+", "-"])),
            18 => format!("UPDATE {or} {name} SET a = b, b = a, c = {value} {filter};"),
            19 => format!("UPDATE {or} {name} SET parent = id {filter};"),
            20 if has_rowid => format!("UPDATE {or} {name} SET _rowid_ = {} {filter};", self.id()),
            21 if extra > 0 => format!("UPDATE {or} {name} SET x{} = {value} {filter};", extra - 1),
            _ => format!("DELETE FROM {name} {filter};"),
        }
    }

    fn rows(&mut self) -> String {
        let rows = (0..self.rng.u32(1..4)).map(|_| {
            let id = if self.chance(4) { self.value() } else { self.id() };
            let parent = if self.chance(3) { self.id() } else { "NULL" };
            format!("({id}, {}, {}, {}, {parent})", self.value(), self.value(), self.value())
        });
        rows.collect::<Vec<_>>().join(", ")
    }

    fn filter(&mut self) -> String {
        match self.rng.u32(..8) {
            0 => String::new(),
            1 | 2 => format!("WHERE b IS {}", self.value()),
            3 => format!("WHERE id > {}", self.id()),
            _ => format!("WHERE id = {}", self.id()),
        }
    }

    fn id(&mut self) -> &'static str {
        self.pick(&COMMON[..6])
    }

    fn value(&mut self) -> &'static str {
        if self.chance(8) { self.pick(&RARE) } else { self.pick(&COMMON) }
    }

    fn chance(&mut self, one_in: u32) -> bool {
        self.rng.u32(..one_in) == 0
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }
}
