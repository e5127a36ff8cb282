//! How an exclusion follows its column through renames, and fails closed where it cannot.
//!
//! Patterns match names, and names change. So a source that knows a column by identity stores with it
//! the patterns that have matched it, and asks [`Scope::treatment`] whenever it reads the name.
//! It also stores each pattern that has ever matched, for [`Scope::unmatched_exclusions`].

use std::collections::BTreeSet;

use crate::admin::{Finding, Severity};
use crate::scope::{Scope, column_matches, is_literal};
use crate::{Fault, FaultKind, Remedy, printable};

/// A column's schema, table and name.
pub type ColumnName<'a> = (Option<&'a str>, &'a str, &'a str);

/// What a source must do with a column's values. The set is closed, so that none is overlooked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Deliver them. Each definition that excludes the column does so by its present name.
    Captured,
    /// Leave them out: no definition takes them.
    Excluded,
    /// Hold capture. One definition takes them, and another would too, because this pattern of it
    /// no longer matches the column.
    Exposed(String),
}

impl Scope {
    /// The patterns to store with a column: those that match it now, and those of `remembered` that
    /// are still in some `exclude_columns`.
    pub fn exclusions_of(&self, column: ColumnName<'_>, remembered: &[String]) -> Vec<String> {
        let (schema, table, name) = column;
        let applies = |pattern: &&str| {
            remembered.iter().any(|old| old == pattern)
                || column_matches(pattern, schema, table, name)
        };
        self.exclusion_patterns().into_iter().filter(applies).map(str::to_owned).collect()
    }

    /// What to do with a column that these patterns have matched before.
    pub fn treatment(&self, column: ColumnName<'_>, remembered: &[String]) -> Treatment {
        let (schema, table, name) = column;
        let (mut is_taken, mut stale_pattern) = (false, None);
        for definition in self.definitions().filter(|d| d.has_column(schema, table, name)) {
            match definition.exclude_columns.iter().find(|pattern| remembered.contains(pattern)) {
                Some(pattern) => stale_pattern = Some(pattern.clone()),
                None => is_taken = true,
            }
        }
        match (is_taken, stale_pattern) {
            (false, _) => Treatment::Excluded,
            (true, None) => Treatment::Captured,
            (true, Some(pattern)) => Treatment::Exposed(pattern),
        }
    }

    /// Adds to `matched` the patterns that match any of these columns, and takes out of it those that
    /// are no longer configured. Then gives a finding for each other pattern: a lack if it has no `*`,
    /// since a misspelt one would let a secret out, and otherwise a warning.
    pub fn unmatched_exclusions<'a>(
        &self,
        columns: impl IntoIterator<Item = ColumnName<'a>>,
        matched: &mut BTreeSet<String>,
    ) -> Vec<Finding> {
        let mut idle = self.exclusion_patterns();
        matched.retain(|pattern| idle.remove(pattern.as_str()));
        for (schema, table, name) in columns {
            if idle.is_empty() {
                break;
            }
            let found = idle.extract_if(.., |pattern| column_matches(pattern, schema, table, name));
            matched.extend(found.map(str::to_owned));
        }
        let finding = |pattern: &str| {
            let what = format!("{pattern:?} in exclude_columns matches no column");
            match is_literal(pattern) {
                true => Finding::new(Severity::Lack, what).remedy(
                    "correct the pattern or take it out; for a column that is yet to come, put a * in it",
                ),
                false => Finding::new(Severity::Warning, what + " yet"),
            }
        };
        idle.into_iter().map(finding).collect()
    }

    fn exclusion_patterns(&self) -> BTreeSet<&str> {
        self.definitions().flat_map(|d| &d.exclude_columns).map(String::as_str).collect()
    }
}

impl Fault {
    /// The fault with which a source holds capture for the operator. It is transient, so that a running
    /// capture stays up, is unhealthy, and goes on once it may.
    pub fn hold(why: impl std::fmt::Display) -> Self {
        Self::new(FaultKind::Transient, format!("capture is held: {why}"))
    }

    /// The hold for a changed table, with the two ways to end it.
    pub fn hold_for_table_change(why: impl std::fmt::Display) -> Self {
        let (resend, accept) = (Remedy::SnapshotOfTable, Remedy::AcceptTableChanges);
        let text =
            format_args!("{why}. Run {resend} to send it anew, or {accept} to go on without");
        Self::hold(text).with_remedies([resend, accept])
    }

    /// The hold for a column that is [`Treatment::Exposed`], or that may be an excluded one under a new name.
    pub fn exposure((schema, table, name): ColumnName<'_>, pattern: &str) -> Self {
        let table =
            printable(&schema.map_or(table.to_owned(), |schema| format!("{schema}.{table}")));
        Self::hold(format_args!(
            "the column {name:?} of {table} may be the one that {pattern:?} in exclude_columns matched \
             before a rename. Add a pattern for its new name beside that one, or take that one out to \
             let the values through, and start tjnl again"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::Definition;

    fn excluding(patterns: &[&str]) -> Definition {
        Definition::everything().exclude_columns(patterns.iter().copied())
    }

    #[test]
    fn an_exclusion_follows_its_column_while_its_pattern_stands() {
        let renamed = (None, "people", "code");
        let remembered =
            Scope::new([excluding(&["users.pin", "x"])]).exclusions_of((None, "users", "pin"), &[]);
        assert_eq!(remembered, ["users.pin"]);
        for (definitions, expected) in [
            (vec![excluding(&["users.pin"])], Treatment::Excluded),
            (vec![excluding(&[])], Treatment::Captured),
            (
                vec![excluding(&["users.pin"]), excluding(&[])],
                Treatment::Exposed("users.pin".into()),
            ),
            (vec![excluding(&["users.pin", "code"]), excluding(&[])], Treatment::Captured),
        ] {
            assert_eq!(Scope::new(definitions).treatment(renamed, &remembered), expected);
        }
    }

    #[test]
    fn only_a_pattern_that_has_never_matched_is_found_wanting() {
        let scope = Scope::new([excluding(&["t.pin", "t.tpyo", "*_key"])]);
        let mut matched = BTreeSet::from(["gone".to_owned()]);
        for columns in [vec![(None, "t", "pin")], vec![]] {
            let findings = scope.unmatched_exclusions(columns, &mut matched);
            let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
            assert_eq!(severities, [Severity::Warning, Severity::Lack]);
            assert_eq!(matched, BTreeSet::from(["t.pin".to_owned()]));
        }
    }
}
