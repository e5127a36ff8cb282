//! Recognises, by names alone, a table that may hold another table's hidden values.
//!
//! Guards follow a column through renames. They cannot follow `INSERT INTO users_new SELECT … FROM users`,
//! which is how tables are rebuilt and backed up. So capture is held at a table that looks like the outcome.

use std::collections::BTreeSet;

use crate::scope::Scope;
use crate::{ColumnName, Fault};

/// The names of a table and of its columns. They are compared without regard to ASCII letter case.
///
/// ```
/// use tjnl_model::Outline;
///
/// let users = Outline::new(None, "users", ["id", "name", "pin"]);
/// assert!(Outline::new(None, "users_new", ["id", "name", "code"]).looks_like_copy_of(&users));
/// assert!(!Outline::new(None, "teams", ["id", "name", "code"]).looks_like_copy_of(&users));
/// ```
#[derive(Clone, Debug)]
pub struct Outline<'a> {
    schema: Option<&'a str>,
    table: &'a str,
    columns: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    /// Give all of the table's columns, the hidden ones too.
    pub fn new(
        schema: Option<&'a str>,
        table: &'a str,
        columns: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self { schema, table, columns: columns.into_iter().collect() }
    }

    /// Whether this table has all the columns of `original`, or most of them and a name that contains its
    /// name. Just half of them is enough if it also has the very name, or the same number of columns.
    pub fn looks_like_copy_of(&self, original: &Outline<'_>) -> bool {
        let all = original.columns.len();
        let shared = original.columns.iter().filter(|it| self.namesake(it).is_some()).count();
        if 2 * shared < all {
            return false;
        }
        let (name, its_name) =
            (self.table.to_ascii_lowercase(), original.table.to_ascii_lowercase());
        let has_enough = 2 * shared > all || name == its_name || self.columns.len() == all;
        shared == all || has_enough && name.contains(&its_name)
    }

    /// The columns that `original` lacks. Any of them may be one of its columns under a new name.
    fn columns_not_in(&self, original: &Outline<'_>) -> Vec<&'a str> {
        self.columns.iter().copied().filter(|it| original.namesake(it).is_none()).collect()
    }

    fn namesake(&self, column: &str) -> Option<&'a str> {
        let find = |is_it: fn(&str, &str) -> bool| self.columns.iter().find(|it| is_it(it, column));
        find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case)).copied()
    }

    fn column(&self, name: &'a str) -> ColumnName<'a> {
        (self.schema, self.table, name)
    }
}

impl Scope {
    /// Holds capture if `successor`, which is a copy of `original` or has taken its place, would show what
    /// `original` hides. `guards_of` gives the [patterns](Self::exclusions_of) stored with each column of `original`.
    ///
    /// A guarded column is taken to be the column of its name. If there is none, any new column may be it,
    /// until the operator writes a further pattern for one of those.
    pub fn refuse_successor<'g>(
        &self,
        successor: &Outline<'_>,
        original: &Outline<'_>,
        guards_of: impl Fn(&str) -> &'g [String],
    ) -> Result<(), Fault> {
        let known: BTreeSet<_> = original.columns.iter().flat_map(|it| guards_of(it)).collect();
        let mut unexplained = successor.columns_not_in(original);
        let is_named = |name: &&str| {
            self.exclusions_of(successor.column(name), &[]).iter().any(|it| !known.contains(it))
        };
        if unexplained.iter().any(is_named) {
            unexplained.clear();
        }
        for old in &original.columns {
            let namesake = successor.namesake(old);
            let suspects = if namesake.is_some() { namesake.as_slice() } else { &unexplained };
            for name in suspects {
                self.refuse_unguarded(successor.column(name), guards_of(old))?;
            }
        }
        Ok(())
    }

    /// Holds capture if one of these guards would keep from some queue what it gets of this column.
    pub fn refuse_unguarded(&self, column: ColumnName<'_>, guards: &[String]) -> Result<(), Fault> {
        let is_lacking = |guard: &&String| {
            self.treatment(column, std::slice::from_ref(guard)) != self.treatment(column, &[])
        };
        guards.iter().find(is_lacking).map_or(Ok(()), |guard| Err(Fault::exposure(column, guard)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::Definition;

    fn outline<'a>(table: &'a str, columns: &'a str) -> Outline<'a> {
        Outline::new(None, table, columns.split(' '))
    }

    #[test]
    fn a_copy_is_known_by_its_columns_and_its_name() {
        let users = outline("users", "id name mail pin");
        for (table, columns, is_copy) in [
            ("spare", "pin mail name id more", true),
            ("SPARE", "ID NAME MAIL PIN", true),
            ("spare", "id name mail code", false),
            ("_Users_new", "id name mail code more", true),
            ("users_2026", "id name pin", true),
            ("users_new", "id name address code", true),
            ("users", "id name code", true),
            ("users_teams", "id name team", false),
            ("users", "id a b c", false),
        ] {
            let found = outline(table, columns).looks_like_copy_of(&users);
            assert_eq!(found, is_copy, "{table} ({columns})");
        }
    }

    #[test]
    fn a_successor_is_refused_until_each_column_that_may_be_the_hidden_one_is_accounted_for() {
        let (users, guards) = (outline("users", "id pin"), ["users.pin".to_owned()]);
        let guards_of = |column: &str| if column == "pin" { &guards[..] } else { &[] };
        for (table, columns, further_pattern, is_held) in [
            ("users", "id pin more", None, false),
            ("users", "id", None, false),
            ("users", "id code more", None, true),
            ("users", "id code more", Some("users.code"), false),
            ("spare", "id PIN", None, true),
            ("spare", "id pin", Some("spare.pin"), false),
            ("spare", "id pin more", Some("spare.more"), true),
        ] {
            let patterns = ["users.pin"].into_iter().chain(further_pattern);
            let scope = Scope::new([Definition::everything().exclude_columns(patterns)]);
            let outcome = scope.refuse_successor(&outline(table, columns), &users, guards_of);
            assert_eq!(outcome.is_err(), is_held, "{table} ({columns}), {further_pattern:?}");
        }
    }
}
