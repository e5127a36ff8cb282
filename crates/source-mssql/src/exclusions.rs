//! Which columns have been excluded, known by their ids, so that an exclusion outlasts a rename.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tjnl_model::admin::Finding;
use tjnl_model::scope::Scope;

use crate::catalog::UserTable;
use crate::layout::Layout;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exclusions {
    /// The patterns that have ever matched a column.
    matched: BTreeSet<String>,
    tables: Vec<RememberedTable>,
}

/// A table that has an excluded column, as it was last seen. It may have been dropped since.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RememberedTable {
    identity: Option<String>,
    schema: String,
    name: String,
    columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub(crate) id: i64,
    pub(crate) name: String,
    /// The patterns that match it, or once did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) patterns: Vec<String>,
}

/// What is remembered that bears on one table.
pub(crate) struct TableHistory<'a> {
    own: Option<&'a RememberedTable>,
    /// Another table, whose name this one has taken. A migration may have copied it into this one.
    predecessor: Option<&'a RememberedTable>,
}

impl Exclusions {
    pub(crate) fn about(&self, table: &Layout) -> TableHistory<'_> {
        let is_own = |old: &&RememberedTable| old.identity == table.identity;
        TableHistory {
            own: self.tables.iter().find(is_own),
            predecessor: self.tables.iter().find(|old| !is_own(old) && old.is_named_as(table)),
        }
    }

    /// What to remember of the tables as they are now, and a finding for each idle pattern.
    pub(crate) fn renewed(&self, tables: &[UserTable], scope: &Scope) -> (Self, Vec<Finding>) {
        let columns = tables.iter().filter(|table| table.in_scope).flat_map(|table| {
            let (schema, name) = (Some(table.layout.schema.as_str()), table.layout.name.as_str());
            table.columns.iter().map(move |column| (schema, name, column.name.as_str()))
        });
        let mut matched = self.matched.clone();
        let findings = scope.unmatched_exclusions(columns, &mut matched);
        let has_secret = |t: &&UserTable| t.columns.iter().any(|c| !c.patterns.is_empty());
        let guard = |UserTable { layout, columns, .. }: &UserTable| RememberedTable {
            identity: layout.identity.clone(),
            schema: layout.schema.clone(),
            name: layout.name.clone(),
            columns: columns.clone(),
        };
        let may_return = |old: &&RememberedTable| {
            let succeeds = |table: &UserTable| {
                table.layout.identity == old.identity
                    || table.in_scope && old.is_named_as(&table.layout)
            };
            !tables.iter().any(succeeds)
        };
        let present = tables.iter().filter(has_secret).map(guard);
        let tables = present.chain(self.tables.iter().filter(may_return).cloned()).collect();
        (Self { matched, tables }, findings)
    }

    pub(crate) fn has_matches(&self) -> bool {
        !self.matched.is_empty()
    }
}

impl RememberedTable {
    fn is_named_as(&self, table: &Layout) -> bool {
        self.schema.eq_ignore_ascii_case(&table.schema)
            && self.name.eq_ignore_ascii_case(&table.name)
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }
}

impl TableHistory<'_> {
    /// The patterns that have matched a column.
    pub(crate) fn patterns(&self, id: i64, name: &str) -> Vec<String> {
        let own = self.own.and_then(|table| table.columns.iter().find(|column| column.id == id));
        let inherited = self.predecessor.and_then(|table| table.column(name));
        own.into_iter().chain(inherited).flat_map(|column| column.patterns.clone()).collect()
    }

    /// If the table was made anew without an excluded column, any column that is new to it may be
    /// that one. Gives such a column, and the pattern.
    pub(crate) fn suspect(&self, table: &UserTable, scope: &Scope) -> Option<(String, String)> {
        let old = self.predecessor?;
        let new = table.layout.fields.iter().find(|field| old.column(&field.name).is_none())?;
        let is_lost =
            |old: &&Column| table.columns.iter().all(|c| !c.name.eq_ignore_ascii_case(&old.name));
        let standing = |column: &Column| {
            scope.exclusions_of((Some(&old.schema), &old.name, &column.name), &column.patterns)
        };
        Some((new.name.clone(), old.columns.iter().filter(is_lost).flat_map(standing).next()?))
    }
}
