//! The triggers that log what REPLACE removes.
//!
//! Such a removal fires no trigger unless `recursive_triggers` is on. So before a write, the rows
//! that may be in its way are copied to the `held` table, and after it those that are gone are
//! logged. The delete trigger takes its row out of `held`, so none is logged twice. A write that is
//! skipped leaves its copies behind for the next one to clear.
//!
//! The actions of foreign keys can write to the table in between. So a copy has, beside its own
//! identity (`k1`, …), that of the row whose update it is held for (`f1`, …; NULL for an insert).

use super::conflict::{self, Write, collated};
use super::{Trigger, Writer};
use crate::log::{Op, WIDTH, value_columns};
use crate::objects::Names;
use crate::schema::Term;
use crate::sql::{combine, join, literal};

/// SQLite reads the clock once for each statement.
const NOW: &str = "julianday('now')";

/// The statement that creates `held`, for identities of up to this many columns.
pub(crate) fn held_table(names: &Names, identity_columns: usize) -> String {
    let keys = join(1..=identity_columns, ", ", |n| format!("k{n}, f{n}"));
    format!("CREATE TABLE {} (layout, part, at, {keys}, {})", names.held, value_columns(WIDTH))
}

impl Writer<'_> {
    pub(super) fn replacing(&self, write: Write) -> [Trigger; 2] {
        let (held, layout, table) = (&self.names.held, self.layout, &self.table);
        let job = if write == Write::Insert { "insert" } else { "update" };
        let (ours, gone) = (self.held_for(write), self.is_gone('k'));
        let any_held = format!("EXISTS (SELECT 1 FROM {held} WHERE layout = {layout})");

        let conflicts = conflict::conditions(self.shape, write);
        let exists = |conflict| format!("EXISTS (SELECT 1 FROM {table} AS _t WHERE {conflict})");
        let when =
            combine([any_held.clone()].into_iter().chain(conflicts.iter().map(exists)), "OR");
        // Only a write of this statement that has removed or moved a row can be waiting for us.
        let mut hold = vec![format!(
            "DELETE FROM {held} WHERE layout = {layout} AND ({ours} OR at <> {NOW} OR NOT EXISTS \
             (SELECT 1 FROM {held} WHERE layout = {layout} AND ({gone} OR {})))",
            self.has_landed()
        )];
        hold.extend(conflicts.iter().flat_map(|conflict| self.hold(conflict, write)));

        let confirm = [
            self.log_removals(&format!("{ours} AND ({} OR {gone})", self.copy_is_of("new"))),
            format!("DELETE FROM {held} WHERE {ours}"),
        ];
        let event = conflict::event(self.shape, write);
        let (before, after) = (format!("BEFORE {event}"), format!("AFTER {event}"));
        [
            self.trigger(&format!("hold_{job}"), &before, Some(&when), &hold),
            self.trigger(&format!("replace_{job}"), &after, Some(&any_held), &confirm),
        ]
    }

    /// An action may delete or update the very row that is being updated, as when REPLACE removes
    /// its parent. No trigger can then tell when the first update ends, if it ever does. What is
    /// gone by then is logged; if more may go, a snapshot of the table is requested.
    pub(super) fn interrupting(&self) -> Vec<Trigger> {
        if !self.shape.is_reentrant {
            return Vec::new();
        }
        let Names { held, log, requests, .. } = self.names;
        let (ours, gone) = (self.held_for(Write::Update), self.is_gone('k'));
        let when = format!("EXISTS (SELECT 1 FROM {held} WHERE {ours} AND at = {NOW} AND {gone})");
        let body = [
            self.log_removals(&format!("{ours} AND {gone}")),
            format!(
                "INSERT INTO {requests} SELECT (SELECT max(seq) FROM {log}), {}, NULL, 0 \
                 FROM {held} WHERE {ours} AND NOT ({gone}) LIMIT 1",
                literal(&format!("\"{}\"", self.shape.name))
            ),
            format!("DELETE FROM {held} WHERE {ours}"),
        ];
        vec![
            // The parent's own delete trigger, if it is to run, runs after the child's.
            self.trigger("release", "BEFORE DELETE", None, &[self.release()]),
            self.trigger("abandon", "AFTER DELETE", Some(&when), &body),
            self.trigger("reenter", "BEFORE UPDATE", Some(&when), &body),
        ]
    }

    /// Drops the copies of the row that a delete trigger is about.
    pub(super) fn release(&self) -> String {
        let (held, layout) = (&self.names.held, self.layout);
        format!("DELETE FROM {held} WHERE layout = {layout} AND {}", self.copy_is_of("old"))
    }

    /// Brings the copies of an updated row up to date: one removal may change the next.
    pub(super) fn refresh(&self) -> Vec<String> {
        let (held, layout) = (&self.names.held, self.layout);
        let refresh = |(part, columns): (usize, &[String])| {
            let keys = self.identity().map(|(n, term)| format!("k{n} = new.{}", term.sql));
            let values = (1..).zip(columns).map(|(n, column)| format!("v{n} = new.{column}"));
            format!(
                "UPDATE {held} SET {} WHERE layout = {layout} AND part = {part} AND {} AND NOT {}",
                join(keys.chain(values), ", ", |assignment| assignment),
                self.copy_is_of("old"),
                self.has_landed(),
            )
        };
        self.parts().filter(|_| self.shape.is_reentrant).map(refresh).collect()
    }

    /// Copies the rows that meet `conflict`, but for those that another index has brought.
    fn hold(&self, conflict: &str, write: Write) -> Vec<String> {
        let (held, layout, table) = (&self.names.held, self.layout, &self.table);
        let keys = join(self.identity(), ", ", |(n, _)| format!("k{n}, f{n}"));
        let identities = join(self.identity(), ", ", |(_, Term { sql, .. })| match write {
            Write::Insert => format!("_t.{sql}, NULL"),
            Write::Update => format!("_t.{sql}, old.{sql}"),
        });
        let copy = |(part, columns): (usize, &[String])| {
            format!(
                "INSERT INTO {held} (layout, part, at, {keys}, {}) \
                 SELECT {layout}, {part}, {NOW}, {identities}, {} FROM {table} AS _t \
                 WHERE {conflict} \
                 AND NOT EXISTS (SELECT 1 FROM {held} WHERE {} AND part = {part} AND {})",
                value_columns(columns.len()),
                join(columns, ", ", |column| format!("_t.{column}")),
                self.held_for(write),
                self.copy_is_of("_t"),
            )
        };
        self.parts().map(copy).collect()
    }

    fn log_removals(&self, copies: &str) -> String {
        let (Names { log, held, .. }, values) = (self.names, value_columns(self.width()));
        let (delete, more) = (Op::Delete, Op::More);
        let order = if self.columns.len() > WIDTH {
            format!(" ORDER BY {}, part", join(self.identity(), ", ", |(n, _)| format!("k{n}")))
        } else {
            String::new()
        };
        format!(
            "INSERT INTO {log} (op, layout, {values}) \
             SELECT CASE part WHEN 0 THEN {delete} ELSE {more} END, layout, {values} FROM {held} \
             WHERE {copies}{order}"
        )
    }

    fn identity(&self) -> impl Iterator<Item = (usize, &Term)> {
        (1..).zip(&self.shape.identity)
    }

    /// Whether a copy is of `row`.
    fn copy_is_of(&self, row: &str) -> String {
        combine(self.identity().map(|(n, term)| format!("k{n} = +{row}.{}", term.sql)), "AND")
    }

    /// Whether a copy is held for the write that the trigger is about.
    fn held_for(&self, write: Write) -> String {
        let same = self.identity().map(|(n, term)| format!("f{n} = +old.{}", term.sql));
        let same =
            if write == Write::Insert { "f1 IS NULL".to_owned() } else { combine(same, "AND") };
        format!("layout = {} AND {same}", self.layout)
    }

    /// Whether the table has no row with the identity in these columns of a copy.
    fn is_gone(&self, columns: char) -> String {
        let same = self.identity().map(|(n, term)| {
            let copy = format!("{}.{columns}{n}", self.names.held);
            format!("{} = {copy} AND +_t.{} = {copy} COLLATE BINARY", collated(term), term.sql)
        });
        format!("NOT EXISTS (SELECT 1 FROM {} AS _t WHERE {})", self.table, combine(same, "AND"))
    }

    /// Whether the update that a copy is held for has moved its row, perhaps to the copy's place.
    fn has_landed(&self) -> String {
        format!("(f1 IS NOT NULL AND {})", self.is_gone('f'))
    }
}
