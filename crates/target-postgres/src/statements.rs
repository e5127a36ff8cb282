//! The statements that write rows. In each, `t` is the table and `v` the rows that are given.

use tjnl_apply::target::{Cascade, has_key_within};

use crate::catalog::{StoredTable, shortened};
use crate::kind::Kind;
use crate::pairing::{PairedColumn, PairedTable};
use crate::referrers::Probe;

/// The columns that some rows give. Each has a parameter: an array, or for one row its value.
#[derive(Clone, Copy)]
pub(crate) struct Given<'a> {
    pub(crate) columns: &'a [&'a PairedColumn],
    pub(crate) is_one_row: bool,
}

/// A column, and its place among those given.
type Placed<'a> = (usize, &'a PairedColumn);

impl<'a> Given<'a> {
    pub(crate) fn copy(self, table: &str) -> String {
        format!("COPY {table} ({}) FROM STDIN (FORMAT binary)", self.names())
    }

    pub(crate) fn insert(self, table: &str) -> String {
        let (names, values, rows) = (self.names(), list(self.placed(), value), self.rows());
        format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE SELECT {values} FROM {rows}")
    }

    /// An identity that cannot be set must already be right.
    pub(crate) fn update(self, table: &str) -> String {
        let is_fixed =
            |column: &PairedColumn| column.source.key || column.stored.is_always_identity;
        let (rows, condition) = (self.rows(), self.matching(is_fixed));
        let settable = self.placed().filter(|(_, column)| !is_fixed(column));
        match list(settable, |placed| format!("{} = {}", placed.1.quoted_name, value(placed))) {
            none if none.is_empty() => format!("SELECT FROM {table} t, {rows} WHERE {condition}"),
            all => format!("UPDATE {table} t SET {all} FROM {rows} WHERE {condition}"),
        }
    }

    pub(crate) fn delete_by_key(self, table: &str) -> String {
        format!("DELETE FROM {table} t USING {} WHERE {}", self.rows(), self.same_key())
    }

    /// Removes one row for each that is given. Rows are compared by their text, since not every type
    /// has an equality, and some take different values for equal. `sieve` is the place of a column
    /// without NULLs, which spares most rows that comparison, and may have an index.
    pub(crate) fn delete_by_values(self, table: &str, sieve: Option<usize>) -> String {
        let rows = self.rows();
        let stored = list(self.columns, |column| format!("t.{}", column.quoted_name));
        let given = list(self.placed(), |(at, c)| format!("v.c{at}::{}", c.stored.full_type));
        let sieve = sieve.map_or("true".to_owned(), |at| {
            let (name, kind) = (&self.columns[at].quoted_name, self.columns[at].kind.name());
            match self.is_one_row {
                true => format!("t.{name} = ${}::{kind}", at + 1),
                false => format!("t.{name} = ANY (${}::{kind}[])", at + 1),
            }
        });
        format!(
            r#"WITH wanted AS (
                   SELECT ROW({given})::text COLLATE "C" AS image, count(*) AS copies
                   FROM {rows} GROUP BY 1),
               found AS (
                   SELECT t.tableoid AS part, t.ctid AS place,
                          row_number() OVER (PARTITION BY w.image) <= w.copies AS is_taken
                   FROM {table} t JOIN wanted w ON ROW({stored})::text COLLATE "C" = w.image
                   WHERE {sieve})
               DELETE FROM {table} t
               WHERE t.ctid = ANY (ARRAY(SELECT place FROM found WHERE is_taken))
                 AND (t.tableoid, t.ctid) IN (SELECT part, place FROM found WHERE is_taken)"#
        )
    }

    /// For the foreign keys that act on a delete. Without a key, what they refer to tells the row.
    pub(crate) fn delete_probes(
        self,
        table: &PairedTable,
        is_by_key: bool,
        cascade: Cascade,
    ) -> Vec<Probe<'_>> {
        let PairedTable { stored: table, source, .. } = table;
        let keys = table.referrers.iter().filter(|key| {
            let is_on_key = has_key_within(source, |name| key.refers_to(shortened(name)));
            cascade.guards_delete(key.acts_on_delete, key.acts_on_update, is_on_key)
        });
        keys.map(|key| {
            let same = self.matching(|column| is_by_key || key.refers_to(&column.stored.name));
            Probe {
                key,
                from: format!("{} t, {}", table.own_rows, self.rows()),
                is_written: if same.is_empty() { "true".to_owned() } else { same },
                counts: if key.is_own { &key.is_other_row } else { "true" }.to_owned(),
            }
        })
        .collect()
    }

    /// For the foreign keys that act on an update, which they do even if 1.0 becomes 1.00.
    pub(crate) fn update_probes(self, table: &StoredTable) -> Vec<Probe<'_>> {
        let keys = table.referrers.iter().filter(|key| key.acts_on_update);
        keys.filter_map(|key| {
            let watched = || {
                self.placed().filter(|(_, it)| {
                    !it.source.key && (key.is_on_generated || key.refers_to(&it.stored.name))
                })
            };
            let stored = list(watched(), |(_, it)| format!("t.{}", it.quoted_name));
            let given = list(watched(), |(at, it)| format!("v.c{at}::{}", it.stored.full_type));
            let same = self.same_key();
            (!stored.is_empty()).then(|| Probe {
                key,
                from: format!("{} t, {}", table.own_rows, self.rows()),
                is_written: format!("{same} AND ROW({stored})::text <> ROW({given})::text"),
                counts: "true".to_owned(),
            })
        })
        .collect()
    }

    /// Gives the number, from 1, of the first row whose key is in the table.
    pub(crate) fn first_present(self, table: &str) -> String {
        format!("SELECT min(v.n) FROM {}, {table} t WHERE {}", self.rows(), self.same_key())
    }

    /// Gives the number of the first row with a value in these columns that would read back otherwise.
    pub(crate) fn first_altered(self, is_checked: impl Fn(Placed<'_>) -> bool) -> String {
        let differs = |(at, column): Placed<'_>| match column.kind {
            Kind::Cast => format!("concat(v.c{at}::{}) <> v.c{at}", column.stored.full_type),
            _ => "false".to_owned(),
        };
        let tests: Vec<_> =
            self.placed().filter(|&placed| is_checked(placed)).map(differs).collect();
        format!("SELECT min(v.n) FROM {} WHERE {}", self.rows(), tests.join(" OR "))
    }

    fn placed(self) -> impl Iterator<Item = Placed<'a>> {
        self.columns.iter().copied().enumerate()
    }

    fn names(self) -> String {
        list(self.columns, |column| column.quoted_name.clone())
    }

    fn rows(self) -> String {
        let names = list(self.placed(), |(at, _)| format!("c{at}"));
        let parameter = |(at, column): Placed<'_>| format!("${}::{}", at + 1, column.kind.name());
        if self.is_one_row {
            return format!("(SELECT {}, 1) AS v ({names}, n)", list(self.placed(), parameter));
        }
        let arrays = list(self.placed(), |placed| format!("unnest({}[])", parameter(placed)));
        format!("ROWS FROM ({arrays}) WITH ORDINALITY AS v ({names}, n)")
    }

    fn same_key(self) -> String {
        self.matching(|column| column.source.key)
    }

    /// If the planner takes the table for empty, it would read the whole index, and go through all the given
    /// rows for each entry. It considers that only if the index's order suits a plain `=`, or if the index has
    /// all that is needed. So the condition has no plain `=`, and asks for `ctid`.
    fn matching(self, is_compared: impl Fn(&PairedColumn) -> bool) -> String {
        let equal = |placed: Placed<'_>| {
            let (name, value) = (&placed.1.quoted_name, value(placed));
            // There are no arrays of arrays.
            match self.is_one_row || placed.1.stored.open_type.ends_with(']') {
                true => format!("t.{name} = {value}"),
                false => format!("t.{name} = ANY (ARRAY[{value}])"),
            }
        };
        let compared = self.placed().filter(|(_, column)| is_compared(column));
        let mut tests: Vec<_> = compared.map(equal).collect();
        if !tests.is_empty() && !self.is_one_row {
            tests.push("t.ctid <> '(0,0)'".to_owned());
        }
        tests.join(" AND ")
    }
}

fn value((at, column): Placed<'_>) -> String {
    format!("v.c{at}::{}", column.stored.open_type)
}

/// With commas between.
pub(crate) fn list<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}
