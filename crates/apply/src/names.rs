//! What tells copies, and the tables in them, apart.

use std::fmt;

use serde::{Deserialize, Serialize};
use tjnl_model::encode::Row;
use tjnl_model::printable;

/// One of the copies that a target may hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopyId {
    /// The system that applies the queue.
    pub system: String,
    /// The queue.
    pub queue: String,
    /// The schema of all its tables. Without one, each table keeps its own.
    pub schema: Option<String>,
}

/// A table as its source names it. It prints for people, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceName {
    /// The system that captures it.
    pub origin: String,
    /// Its schema, where the source has schemas.
    pub schema: Option<String>,
    /// Its name in that.
    pub name: String,
}

impl CopyId {
    /// The system and the queue as a target stores them. Letter case counts in neither.
    pub(crate) fn stored(&self) -> (String, String) {
        (self.system.to_ascii_uppercase(), self.queue.to_ascii_uppercase())
    }
}

impl SourceName {
    pub(crate) fn of(row: &Row<'_>) -> Self {
        Self {
            origin: row.origin.to_owned(),
            schema: row.table.schema().map(str::to_owned),
            name: row.table.name().to_owned(),
        }
    }

    pub(crate) fn is_of(&self, row: &Row<'_>) -> bool {
        self.name == row.table.name()
            && self.schema.as_deref() == row.table.schema()
            && self.origin == row.origin
    }

    /// `schema.name`, or the name alone. Nothing is escaped.
    pub(crate) fn qualified(&self) -> String {
        self.schema.as_ref().map_or(self.name.clone(), |schema| format!("{schema}.{}", self.name))
    }

    /// The names that its copy may have, best first. Later ones serve when another table has taken one.
    /// `has_namesake` is whether another system has a table of the same schema and name.
    pub(crate) fn candidates(&self, has_namesake: bool) -> Vec<String> {
        let mut names = vec![self.name.clone()];
        names.extend(self.schema.iter().map(|schema| format!("{schema}_{}", self.name)));
        let origin = self.origin.to_ascii_lowercase();
        let with_origin: Vec<_> = names.iter().map(|name| format!("{origin}_{name}")).collect();
        if has_namesake {
            names.truncate(1);
        }
        [names, with_origin].concat()
    }
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.qualified()))
    }
}
