//! The triggers on one table.
//!
//! They run in the application's own SQLite, so they use only long-standing syntax and harmless
//! built-in functions. None of their writes can meet a constraint, so the conflict clause of the
//! outer statement, which would override theirs, does not matter.
//!
//! The ON UPDATE actions of foreign keys run before the parent's AFTER triggers, and may update the
//! parent row again. Such an update is logged too early, and is then moved behind its cause.

mod conflict;
mod replace;

use tjnl_model::Table;

use self::conflict::Write;
pub(crate) use self::replace::held_table;
use crate::log::{Op, WIDTH, value_columns};
use crate::objects::Names;
use crate::schema::{Shape, Term};
use crate::sql::{combine, ident, join};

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
    triggers.extend(writer.interrupting());
    triggers
}

/// The trigger that fails a change when the log is full. Our own rows are exempt.
pub(crate) fn cap(names: &Names, max_rows: u64) -> Trigger {
    let (name, log, first) = (format!("{}0_cap", names.prefix), &names.log, Op::Insert);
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
        let mut delete = self.log(Op::Delete, "old", None);
        delete.push(self.release());

        let subject = (!self.shape.cascading.is_empty()).then(|| self.signature("old"));
        let mut update = self.log(Op::Old, "old", subject.as_deref());
        update.extend(self.log(Op::New, "new", subject.as_deref()));
        update.extend(self.refresh());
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

    fn reordering(&self) -> Vec<Trigger> {
        if self.shape.cascading.is_empty() {
            return Vec::new();
        }
        let (log, layout, skip) = (&self.names.log, self.layout, Op::Skip);
        let (old, new) = (self.signature("old"), self.signature("new"));
        let differs = |column| format!("old.{column} IS NOT new.{column}");
        let when = combine(self.shape.cascading.iter().map(differs), "OR");
        let start = [format!("INSERT INTO {log} (op, v1, v2) VALUES ({skip}, {layout}, {old})")];

        let last = |condition: String| {
            format!("(SELECT seq FROM {log} WHERE {condition} ORDER BY seq DESC LIMIT 1)")
        };
        let begun =
            last(format!("op = {skip} AND layout IS NULL AND v1 = {layout} AND v2 = {old}"));
        // The copies have no subject, so this finds the cause both before and after the move.
        let cause = last(format!("op = {} AND layout = {layout} AND subject = {old}", Op::Old));
        let early = format!(
            "seq > {begun} AND seq < {cause} AND op <> {skip} AND layout = {layout} \
             AND subject = {new}"
        );
        let values = value_columns(self.width());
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

    /// The values in the widest part.
    fn width(&self) -> usize {
        self.columns.len().min(WIDTH)
    }

    /// The identity of `row` as one value.
    fn signature(&self, row: &str) -> String {
        let piece = |term: &Term| format!("typeof({row}.{0}) || hex({row}.{0})", term.sql);
        match &self.shape.identity[..] {
            [only] => format!("+{row}.{}", only.sql),
            terms => combine(terms.iter().map(piece), "||"),
        }
    }
}
