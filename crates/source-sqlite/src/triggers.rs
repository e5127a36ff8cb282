//! The triggers on one table.
//!
//! They run in the application's own SQLite, so they use only long-standing syntax and harmless
//! built-in functions. None of their writes can meet a constraint, so the conflict clause of the
//! outer statement, which would override theirs, does not matter.
//!
//! **REPLACE** removes rows without firing a trigger, unless `recursive_triggers` is on. So before
//! a write, the rows that may be in its way are copied to the `held` table, and after it those that
//! are gone are logged. The delete trigger takes its row out of `held`, so none is logged twice. A
//! write that is skipped leaves its copies behind for the next one to clear. The actions of foreign
//! keys can write to the table in between, so each copy names the write that it was held for.
//!
//! **ON UPDATE actions** run before the parent's AFTER triggers, and may update the parent row
//! again. Such an update is logged too early, and is then moved behind the one that caused it.

use tjnl_model::Table;

use crate::log::{Op, WIDTH, value_columns};
use crate::objects::Names;
use crate::schema::{Shape, Term};
use crate::sql::{self, combine, ident, join};

/// A trigger's name and the statement that creates it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Trigger {
    pub(crate) name: String,
    pub(crate) sql: String,
}

/// The triggers that log `captured`, in the order to create them: the newest runs first.
pub(crate) fn for_table(
    names: &Names,
    shape: &Shape,
    captured: &Table,
    layout: i64,
) -> Vec<Trigger> {
    let columns = captured.columns().iter().map(|column| ident(&column.name)).collect();
    let writer = Writer { names, shape, layout, columns, table: ident(&shape.name) };
    let mut triggers = writer.reordering();
    triggers.extend(writer.logging());
    triggers.extend(writer.replacing(Write::Insert));
    triggers.extend(writer.replacing(Write::Update));
    triggers
}

/// The trigger that fails a change when the log is full. Our own rows are exempt.
pub(crate) fn cap(names: &Names, max_rows: u64) -> Trigger {
    let (name, log, first) = (format!("{}0_cap", names.prefix), &names.log, Op::More);
    let sql = format!(
        "CREATE TRIGGER {name} AFTER INSERT ON {log}
WHEN new.op BETWEEN {first} AND {} AND new.seq - (SELECT min(seq) FROM {log}) > {max_rows} BEGIN
  SELECT RAISE(ABORT, 'An error occurred in TJNL: {log} is past max_log_rows ({max_rows}); \
run tjnl to drain it');
END",
        Op::New
    );
    Trigger { name, sql }
}

/// The statement that creates `held`, for identities of up to this many columns.
pub(crate) fn held_table(names: &Names, identity_columns: usize) -> String {
    let keys = join(1..=identity_columns.max(1), ", ", |n| format!("k{n}"));
    let values = value_columns(WIDTH);
    format!("CREATE TABLE {} (layout, part, held_for, at, {keys}, {values})", names.held)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Write {
    Insert,
    Update,
}

struct Writer<'a> {
    names: &'a Names,
    shape: &'a Shape,
    layout: i64,
    table: String,
    columns: Vec<String>,
}

impl Writer<'_> {
    fn trigger(&self, job: &str, event: &str, when: Option<&str>, body: &[String]) -> Trigger {
        let name = format!("{}{}_{job}", self.names.prefix, self.layout);
        let when = when.map(|when| format!("\nWHEN {when}")).unwrap_or_default();
        let body = join(body, "", |statement| format!("  {statement};\n"));
        let sql = format!("CREATE TRIGGER {name} {event} ON {}{when} BEGIN\n{body}END", self.table);
        Trigger { name, sql }
    }

    fn logging(&self) -> [Trigger; 3] {
        let (held, layout) = (&self.names.held, self.layout);
        let was_this_row = format!("layout = {layout} AND {}", self.copy_is_of("old"));

        let mut delete = self.log(Op::Delete, "old", None);
        delete.push(format!("DELETE FROM {held} WHERE {was_this_row}"));

        let subject = (!self.shape.cascading.is_empty()).then(|| self.signature("old"));
        let mut update = self.log(Op::Old, "old", subject.as_deref());
        update.extend(self.log(Op::New, "new", subject.as_deref()));
        if self.shape.follows_a_parent {
            // An action may change a row that REPLACE is about to remove.
            update.extend(self.parts().map(|(part, columns)| {
                let keys = self.identity().map(|(k, term)| format!("{k} = new.{}", term.sql));
                let values = (1..).zip(columns).map(|(n, column)| format!("v{n} = new.{column}"));
                let set = join(keys.chain(values), ", ", |assignment| assignment);
                format!("UPDATE {held} SET {set} WHERE {was_this_row} AND part = {part}")
            }));
        }
        [
            self.trigger("insert", "AFTER INSERT", None, &self.log(Op::Insert, "new", None)),
            self.trigger("update", "AFTER UPDATE", None, &update),
            self.trigger("delete", "AFTER DELETE", None, &delete),
        ]
    }

    fn log(&self, op: Op, row: &str, subject: Option<&str>) -> Vec<String> {
        let (log, layout) = (&self.names.log, self.layout);
        let (extra, subject) = subject.map(|s| (", subject", format!(", {s}"))).unwrap_or_default();
        let insert = |(part, columns): (usize, &[String])| {
            let (op, into) = (op.of_part(part), value_columns(columns.len()));
            let values = join(columns, ", ", |column| format!("{row}.{column}"));
            format!(
                "INSERT INTO {log} (op, layout{extra}, {into}) \
                 VALUES ({op}, {layout}{subject}, {values})"
            )
        };
        self.parts().map(insert).collect()
    }

    fn replacing(&self, write: Write) -> [Trigger; 2] {
        let (Names { log, held, .. }, layout, table) = (self.names, self.layout, &self.table);
        let (job, event, this_write) = match write {
            Write::Insert => ("insert", "INSERT".to_owned(), "NULL".to_owned()),
            Write::Update => ("update", self.update_of_unique_columns(), self.signature("old")),
        };
        let ours = format!("layout = {layout} AND held_for IS {this_write}");
        let in_table = self.identity().map(|(k, term)| {
            format!(
                "{} = {held}.{k} AND +_t.{} = {held}.{k} COLLATE BINARY",
                collated(term),
                term.sql
            )
        });
        let in_table = combine(&in_table.collect::<Vec<_>>(), "AND");
        let gone = format!("NOT EXISTS (SELECT 1 FROM {table} AS _t WHERE {in_table})");

        let conflicts = self.conflicts(write);
        let any_held = format!("EXISTS (SELECT 1 FROM {held} WHERE layout = {layout})");
        let exists = |conflict| format!("EXISTS (SELECT 1 FROM {table} AS _t WHERE {conflict})");
        let mut reasons = vec![any_held.clone()];
        reasons.extend(conflicts.iter().map(exists));
        // Only a REPLACE of this statement that has removed a row can be waiting for its copies.
        let mut hold = vec![format!(
            "DELETE FROM {held} WHERE layout = {layout} AND (held_for IS {this_write} \
             OR at <> julianday('now') \
             OR NOT EXISTS (SELECT 1 FROM {held} WHERE layout = {layout} AND {gone}))"
        )];
        hold.extend(conflicts.iter().flat_map(|conflict| self.hold(conflict, &this_write, &ours)));
        if write == Write::Update && self.shape.fields.iter().any(|field| field.generated) {
            // SQLite computes the generated columns of `new` from those that a trigger mentions.
            let all = self.shape.fields.iter().map(|f| format!("new.{}", ident(&f.column.name)));
            hold.push(format!("SELECT {} WHERE 0", join(all, ", ", |column| column)));
        }

        let (values, keys) = (value_columns(WIDTH), join(self.identity(), ", ", |(k, _)| k));
        let confirm = [
            format!(
                "INSERT INTO {log} (op, layout, {values}) \
                 SELECT CASE part WHEN 0 THEN {} ELSE {} END, layout, {values} FROM {held} \
                 WHERE {ours} AND ({} OR {gone}) ORDER BY {keys}, part",
                Op::Delete,
                Op::More,
                self.copy_is_of("new"),
            ),
            format!("DELETE FROM {held} WHERE {ours}"),
        ];
        let (before, after) = (format!("BEFORE {event}"), format!("AFTER {event}"));
        [
            self.trigger(&format!("hold_{job}"), &before, Some(&combine(&reasons, "OR")), &hold),
            self.trigger(&format!("replace_{job}"), &after, Some(&any_held), &confirm),
        ]
    }

    /// Copies the rows that meet `conflict`, but for those that another index has brought.
    fn hold(&self, conflict: &str, this_write: &str, ours: &str) -> Vec<String> {
        let (held, layout, table) = (&self.names.held, self.layout, &self.table);
        let keys = join(self.identity(), ", ", |(k, _)| k);
        let identity = join(self.identity(), ", ", |(_, term)| format!("_t.{}", term.sql));
        let copy = |(part, columns): (usize, &[String])| {
            format!(
                "INSERT INTO {held} (layout, part, held_for, at, {keys}, {}) \
                 SELECT {layout}, {part}, {this_write}, julianday('now'), {identity}, {} \
                 FROM {table} AS _t WHERE {conflict} \
                 AND NOT EXISTS (SELECT 1 FROM {held} WHERE {ours} AND part = {part} AND {})",
                value_columns(columns.len()),
                join(columns, ", ", |column| format!("_t.{column}")),
                self.copy_is_of("_t"),
            )
        };
        self.parts().map(copy).collect()
    }

    /// For the rowid and each unique index, a condition that the row in the write's way meets.
    /// Other rows may meet it too: they will not be gone afterwards.
    fn conflicts(&self, write: Write) -> Vec<String> {
        let rowid =
            self.shape.rowid_names.first().map(|name| vec![format!("_t.{name} = new.{name}")]);
        let indexes = self.shape.unique_indexes.iter().map(|index| {
            let equal = |term| format!("{} = {}", collated(term), self.new_value(term));
            let partial = index.condition.iter().map(|condition| format!("({condition})"));
            index.terms.iter().map(equal).chain(partial).collect()
        });
        let same = self
            .identity()
            .map(|(_, Term { sql, .. })| format!("+_t.{sql} = old.{sql} COLLATE BINARY"));
        let another_row = format!("NOT ({})", combine(&same.collect::<Vec<_>>(), "AND"));
        let complete = |mut conditions: Vec<String>| {
            conditions.extend((write == Write::Update).then(|| another_row.clone()));
            combine(&conditions, "AND")
        };
        rowid.into_iter().chain(indexes).map(complete).collect()
    }

    /// The value that the row about to be written has for a term of an index.
    fn new_value(&self, term: &Term) -> String {
        let fields = &self.shape.fields;
        let value = |at: usize| match (ident(&fields[at].column.name), &fields[at].instead_of_null)
        {
            (name, Some(default)) => format!("coalesce(new.{name}, {default})"),
            (name, None) => format!("new.{name}"),
        };
        if let Some(at) = term.field {
            return value(at);
        }
        let used: Vec<_> = sql::tokens(&term.sql).map(|token| token.unquoted()).collect();
        let row = fields.iter().enumerate().filter_map(|(at, field)| {
            let name = &field.column.name;
            let is_used = used.iter().any(|word| word.eq_ignore_ascii_case(name));
            is_used.then(|| format!("{} AS {}", value(at), ident(name)))
        });
        let row = join(row.chain(["0".to_owned()]), ", ", |column| column);
        format!("(SELECT {} FROM (SELECT {row}))", term.sql)
    }

    /// The event of an update that may run into another row.
    fn update_of_unique_columns(&self) -> String {
        let mut columns = self.shape.rowid_names.clone();
        for index in &self.shape.unique_indexes {
            let plain = |term: &Term| term.field.is_some_and(|at| !self.shape.fields[at].generated);
            if index.condition.is_some() || !index.terms.iter().all(plain) {
                return "UPDATE".to_owned();
            }
            columns.extend(index.terms.iter().map(|term| term.sql.clone()));
        }
        format!("UPDATE OF {}", columns.join(", "))
    }

    fn reordering(&self) -> Vec<Trigger> {
        if self.shape.cascading.is_empty() {
            return Vec::new();
        }
        let (log, layout, skip) = (&self.names.log, self.layout, Op::Skip);
        let (old, new, values) =
            (self.signature("old"), self.signature("new"), value_columns(WIDTH));
        let differs = |column| format!("old.{column} IS NOT new.{column}");
        let when = combine(&self.shape.cascading.iter().map(differs).collect::<Vec<_>>(), "OR");
        let start = [format!("INSERT INTO {log} (op, v1, v2) VALUES ({skip}, {layout}, {old})")];

        let last = |condition: String| {
            format!("(SELECT seq FROM {log} WHERE {condition} ORDER BY seq DESC LIMIT 1)")
        };
        let begun =
            last(format!("op = {skip} AND layout IS NULL AND v1 = {layout} AND v2 = {old}"));
        // The copies have no subject, so this finds the causing update before and after the move.
        let cause = last(format!("op = {} AND layout = {layout} AND subject = {old}", Op::Old));
        let early = format!(
            "seq > {begun} AND seq < {cause} AND op <> {skip} AND layout = {layout} AND subject = {new}"
        );
        let reorder = [
            format!(
                "INSERT INTO {log} (op, layout, {values}) \
                 SELECT op, layout, {values} FROM {log} WHERE {early} ORDER BY seq"
            ),
            format!("UPDATE {log} SET op = {skip} WHERE {early}"),
        ];
        vec![
            self.trigger("cascade", "BEFORE UPDATE", Some(&when), &start),
            self.trigger("reorder", "AFTER UPDATE", Some(&when), &reorder),
        ]
    }

    fn parts(&self) -> impl Iterator<Item = (usize, &[String])> {
        self.columns.chunks(WIDTH).enumerate()
    }

    /// Each term of the identity, with the column of `held` that stores it.
    fn identity(&self) -> impl Iterator<Item = (String, &Term)> {
        (1..).map(|n| format!("k{n}")).zip(&self.shape.identity)
    }

    /// Whether a row of `held` is a copy of `row`.
    fn copy_is_of(&self, row: &str) -> String {
        let equal = self.identity().map(|(k, term)| format!("{k} = +{row}.{}", term.sql));
        combine(&equal.collect::<Vec<_>>(), "AND")
    }

    /// The identity of `row` as one value.
    fn signature(&self, row: &str) -> String {
        match &self.shape.identity[..] {
            [only] => format!("+{row}.{}", only.sql),
            terms => {
                let piece = |t: &Term| format!("typeof({row}.{0}) || hex({row}.{0})", t.sql);
                combine(&terms.iter().map(piece).collect::<Vec<_>>(), "||")
            }
        }
    }
}

/// A term of an index over the row `_t`, compared as the index compares it.
fn collated(term: &Term) -> String {
    let row = if term.sql.starts_with('(') { "" } else { "_t." };
    format!("{row}{} COLLATE {}", term.sql, ident(&term.collation))
}
