//! How an exclusion follows its column through renames, and fails closed where it cannot.
//!
//! Patterns match names, and names change. So a source that knows a column by identity stores with it
//! the patterns that have matched it, and asks [`Scope::treatment`] whenever it reads the name.
//! It also stores each pattern that has ever matched, for [`Scope::unmatched_exclusions`].
//! Masks, column lists and row filters go the same way, as other kinds of [`Guard`].

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::admin::Finding;
use crate::scope::{Definition, Scope};
use crate::{Fault, FaultKind, Guard, Remedy, printable};

/// A column's schema, table and name.
pub type ColumnName<'a> = (Option<&'a str>, &'a str, &'a str);

/// What a source must do with a column's values. The set is closed, so that none is overlooked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Deliver them. Each definition that excludes the column does so by its present name.
    Captured,
    /// Leave them out: no definition takes them.
    Excluded,
    /// Hold capture. A definition would get what it should not, because this pattern of it no longer
    /// matches the column, and leaving the values out is no answer.
    Exposed(String),
}

impl Scope {
    /// The patterns to store with a column: those that match it now, and those of `remembered` that
    /// are still configured. Each is the [text](Guard::text) of a guard.
    pub fn exclusions_of(&self, column: ColumnName<'_>, remembered: &[String]) -> Vec<String> {
        let applies = |guard: &Guard<'_>| {
            remembered.iter().any(|old| *old == guard.text()) || guard.matches(column)
        };
        let texts: BTreeSet<_> = self.guards().filter(applies).map(Guard::text).collect();
        texts.into_iter().map(Cow::into_owned).collect()
    }

    /// What to do with a column that these patterns have matched before.
    pub fn treatment(&self, column: ColumnName<'_>, remembered: &[String]) -> Treatment {
        let (schema, table, name) = column;
        let (mut is_taken, mut stale_pattern) = (false, None);
        for definition in self.definitions().filter(|d| d.has_table(schema, table)) {
            if let Some(guard) = definition.outrun_rule(column, remembered) {
                return Treatment::Exposed(guard.text().into_owned());
            }
            is_taken |= definition.rules.filters_on(column);
            if definition.has_column(schema, table, name) {
                match definition.exclude_columns.iter().find(|it| remembered.contains(it)) {
                    Some(pattern) => stale_pattern = Some(pattern.clone()),
                    None => is_taken = true,
                }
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
        let mut idle: BTreeMap<_, _> = self.guards().map(|guard| (guard.text(), guard)).collect();
        matched.retain(|pattern| idle.remove(pattern.as_str()).is_some());
        for column in columns {
            if idle.is_empty() {
                break;
            }
            let found = idle.extract_if(.., |_, guard| guard.matches(column));
            matched.extend(found.map(|(text, _)| text.into_owned()));
        }
        idle.into_values().filter_map(Guard::idle_finding).collect()
    }

    /// The guards of all its definitions.
    pub fn guards(&self) -> impl Iterator<Item = Guard<'_>> {
        self.definitions().flat_map(Definition::guards)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("capture is held: {0}")]
struct Held(String);

impl Fault {
    /// The fault with which a source holds capture for the operator. It is transient, so that a running
    /// capture stays up, is unhealthy, and goes on once it may.
    pub fn hold(why: impl std::fmt::Display) -> Self {
        Self::new(FaultKind::Transient, Held(why.to_string()))
    }

    /// The reason, if it is a [hold](Self::hold).
    pub fn why_held(&self) -> Option<&str> {
        self.downcast_ref().map(|Held(why)| why.as_str())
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
        let what = Guard::explain(pattern);
        Self::hold(format_args!(
            "the column {name:?} of {table} may be {what}, and start tjnl again"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::Severity;
    use crate::rules::{ColumnList, Condition, Literal, Mask, MaskRule};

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
    fn a_rename_that_outruns_a_mask_a_list_or_a_filter_exposes_the_column() {
        let mut definition = Definition::everything();
        let masks = [("u.email", Mask::Hash), ("u.pin", Mask::Null), ("u.mail", Mask::Hash)];
        definition.rules.masks = masks.map(|(pattern, mask)| MaskRule::new(pattern, mask)).to_vec();
        definition.rules.columns = vec![ColumnList::new("c", ["id", "name"])];
        definition.rules.rows = vec![Condition::new("o", "tenant", [Literal::Number("7".into())])];
        let scope = Scope::new([definition]);
        for (before, after, is_exposed) in [
            (("u", "email"), ("u", "address"), true),
            (("u", "email"), ("people", "email"), true),
            (("u", "email"), ("u", "mail"), false),
            (("u", "email"), ("u", "pin"), false),
            (("u", "pin"), ("u", "email"), true),
            (("c", "id"), ("cards", "id"), true),
            (("c", "secret"), ("c", "name"), true),
            (("c", "secret"), ("c", "other"), false),
            (("c", "name"), ("c", "other"), false),
            (("o", "tenant"), ("orders", "tenant"), true),
            (("o", "tenant"), ("o", "owner"), true),
            (("o", "total"), ("o", "sum"), false),
        ] {
            let remembered = scope.exclusions_of((None, before.0, before.1), &[]);
            let treatment = scope.treatment((None, after.0, after.1), &remembered);
            assert_eq!(matches!(treatment, Treatment::Exposed(_)), is_exposed, "{after:?}");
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
