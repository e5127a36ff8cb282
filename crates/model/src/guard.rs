//! Each way in which a definition hides something, as a text that a source stores with a column.
//!
//! An exclusion's text is its pattern. The others start with a word that says what they are, so a source
//! follows masks, lists and filters through renames with no code of its own for them.

use std::borrow::Cow;

use ring::digest::{SHA256, digest};

use crate::ColumnName;
use crate::admin::{Finding, Severity};
use crate::rules::{ColumnList, Condition, Mask, MaskRule};
use crate::scope::{Definition, column_matches, is_literal, name_matches, table_matches, unquote};

const MASK: &str = "mask: ";
const ROWS: &str = "rows: ";
const LISTED: &str = "columns: ";
const UNLISTED: &str = "unlisted: ";

/// One thing that a definition says of some columns, and that must outlast their names.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Guard<'a> {
    /// A pattern of `exclude_columns`.
    Exclusion(&'a str),
    /// A mask.
    Mask(&'a MaskRule),
    /// The column that a filter reads.
    Condition(&'a Condition),
    /// One name in a column list. It ties the list to its table.
    Listed(&'a ColumnList, &'a str),
    /// The columns that a list leaves out.
    Unlisted(&'a ColumnList),
}

impl Definition {
    /// All its guards.
    pub fn guards(&self) -> impl Iterator<Item = Guard<'_>> {
        let lists = self.rules.columns.iter().flat_map(|list| {
            let listed = list.names.iter().map(move |name| Guard::Listed(list, name));
            listed.chain([Guard::Unlisted(list)])
        });
        (self.exclude_columns.iter().map(|pattern| Guard::Exclusion(pattern)))
            .chain(self.rules.masks.iter().map(Guard::Mask))
            .chain(self.rules.rows.iter().map(Guard::Condition))
            .chain(lists)
    }

    /// A mask, list or filter that a column has had, and that a rename has taken from it.
    pub(crate) fn outrun_rule(
        &self,
        column: ColumnName<'_>,
        remembered: &[String],
    ) -> Option<Guard<'_>> {
        if remembered.is_empty() || self.rules.is_empty() {
            return None;
        }
        let (schema, table, name) = column;
        let is_remembered = |guard: &Guard<'_>| remembered.iter().any(|old| *old == guard.text());
        let stale = || self.guards().filter(|guard| !guard.matches(column)).filter(is_remembered);
        let is_sent = self.has_column(schema, table, name);
        let is_masked_as_before = self.rules.mask_of(column).is_some_and(|now| {
            let is_same = |guard| matches!(guard, Guard::Mask(old) if old.mask == now.mask);
            now.mask == Mask::Null || stale().any(is_same)
        });
        stale().find(|guard| match guard {
            Guard::Exclusion(_) => false,
            Guard::Mask(_) => is_sent && !is_masked_as_before,
            Guard::Condition(old) => !(self.rules.conditions_for(schema, table))
                .any(|now| now.reads(name) && now.values == old.values),
            Guard::Listed(..) => self.rules.lists_for(schema, table).next().is_none(),
            Guard::Unlisted(_) => is_sent,
        })
    }
}

impl<'a> Guard<'a> {
    /// What a source stores.
    pub fn text(self) -> Cow<'a, str> {
        Cow::Owned(match self {
            Self::Exclusion(pattern) => return Cow::Borrowed(pattern),
            Self::Mask(_) => format!("{MASK}{}", self.pattern()),
            Self::Condition(it) => format!("{ROWS}{}.{}", it.table, it.column),
            Self::Listed(list, name) => format!("{LISTED}{}.{name}", list.table),
            // An edited list is another guard, or a column could never be added to it.
            Self::Unlisted(list) => {
                let names = digest(&SHA256, list.names.join("\0").as_bytes());
                let mark = u32::from_be_bytes(std::array::from_fn(|at| names.as_ref()[at]));
                format!("{UNLISTED}{mark:08x} {}", list.table)
            }
        })
    }

    /// The columns that it names, as a pattern for people.
    pub fn pattern(self) -> Cow<'a, str> {
        let bare = |pattern: &'a str| unquote(pattern).unwrap_or(pattern);
        let of_table = |table, name| Cow::Owned(format!("{}.{}", bare(table), bare(name)));
        match self {
            Self::Exclusion(pattern) => Cow::Borrowed(pattern),
            Self::Mask(rule) => Cow::Borrowed(&rule.pattern),
            Self::Condition(condition) => of_table(&condition.table, &condition.column),
            Self::Listed(list, name) => of_table(&list.table, name),
            Self::Unlisted(list) => of_table(&list.table, "*"),
        }
    }

    /// Whether it is about the column of this name.
    pub fn matches(self, (schema, table, name): ColumnName<'_>) -> bool {
        match self {
            Self::Exclusion(pattern) => column_matches(pattern, schema, table, name),
            Self::Mask(rule) => column_matches(&rule.pattern, schema, table, name),
            Self::Condition(it) => it.reads(name) && table_matches(&it.table, schema, table),
            Self::Listed(list, listed) => {
                name_matches(listed, name) && table_matches(&list.table, schema, table)
            }
            Self::Unlisted(list) => table_matches(&list.table, schema, table) && !list.has(name),
        }
    }

    /// Whether it names a column that ought to exist.
    pub fn is_literal(self) -> bool {
        is_literal(&self.pattern())
    }

    /// Says that it matches no column, and where it was written.
    pub fn matches_nothing(self) -> String {
        let what = |key| format!("{:?} in {key} matches no column", self.pattern());
        match self {
            Self::Exclusion(_) => what("exclude_columns"),
            Self::Mask(rule) => rule.origin.says(what("mask")),
            Self::Condition(condition) => condition.origin.says(what("rows")),
            Self::Listed(list, _) | Self::Unlisted(list) => list.origin.says(what("columns")),
        }
    }

    /// Whether this is the text of a guard on a column whose values may be read, which is any but an
    /// excluded or an unlisted one.
    pub fn lets_source_read(text: &str) -> bool {
        [MASK, ROWS, LISTED].iter().any(|start| text.starts_with(start))
    }

    /// Whether this is the text of a guard that hides a column's values, and is no exclusion.
    pub fn is_of_mask(text: &str) -> bool {
        text.starts_with(MASK) || text.starts_with(UNLISTED)
    }

    /// Whether this is the text of any guard but an exclusion.
    pub fn is_of_rule(text: &str) -> bool {
        Self::lets_source_read(text) || Self::is_of_mask(text)
    }

    /// The finding for one that has never matched. A list need not leave anything out.
    pub(crate) fn idle_finding(self) -> Option<Finding> {
        Some(match self {
            Self::Unlisted(_) => return None,
            _ if !self.is_literal() => Finding::new(Severity::Warning, self.matches_nothing() + " yet"),
            Self::Condition(_) => Finding::new(Severity::Lack, self.matches_nothing())
                .remedy("correct the table or the column, or take the filter out"),
            _ => Finding::new(Severity::Lack, self.matches_nothing()).remedy(
                "correct the pattern or take it out; for a column that is yet to come, put a * in it",
            ),
        })
    }

    /// For the guard with this text, what a renamed column may be, and how to end the hold.
    pub fn explain(text: &str) -> String {
        let after = |start: &str| text.strip_prefix(start);
        if let Some(pattern) = after(MASK) {
            format!(
                "the one that {pattern:?} in mask matched before a rename. Give its new name the same \
                 mask beside that one, or take that one out to let through every column that it matches"
            )
        } else if let Some(pattern) = after(ROWS) {
            format!(
                "the one that {pattern:?} in rows read before a rename. Write the filter with the new \
                 names, or take it out to let every row through"
            )
        } else if let Some(pattern) = after(LISTED) {
            format!(
                "the one that {pattern:?} in columns listed before its table was renamed. Give the new \
                 name a list, or take that list out to let every column through"
            )
        } else if let Some((_, table)) = after(UNLISTED).and_then(|rest| rest.split_once(' ')) {
            format!(
                "one that the list for {table:?} in columns left out before a rename. Have a list leave \
                 out its new name. To let the values through, make any edit to that list"
            )
        } else {
            format!(
                "the one that {text:?} in exclude_columns matched before a rename. Add a pattern for its \
                 new name beside that one, or take that one out to let through every column that it matches"
            )
        }
    }
}
