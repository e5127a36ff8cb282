//! A table's columns.

use std::collections::HashMap;
use std::sync::Arc;

use tjnl_model::Column;

use crate::kind::{Guise, Kind};

/// The hint for a column of the user's that looks like a hash of MariaDB's.
const OWN_COLUMN: &str = "bigint unsigned";

/// Whose log or catalog is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// MySQL 8.0 or later.
    MySql,
    /// MariaDB 10.11 or later.
    MariaDb,
}

/// A table's columns. It is cheap to clone.
///
/// One from the catalog, and one from a table map with the catalog's [hints](Self::hints), have equal
/// [columns](Self::columns). The first is for reading a query, and the second for reading the log.
#[derive(Clone, Debug)]
pub struct Shape {
    pub(crate) dialect: Dialect,
    pub(crate) fields: Arc<Vec<Field>>,
    /// How many of them are the user's. MariaDB's hashes follow those.
    pub(crate) shown: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) guise: Option<Guise>,
    pub(crate) is_key: bool,
}

impl Shape {
    /// The columns, in the order of a row's values. Invisible and generated ones are among them.
    ///
    /// A [`source_type`](Column::source_type) is `mysql` or `mariadb`, a space, and a declaration that holds
    /// the same values. The first word tells it from a type of SQLite, whose tables have no schema either.
    pub fn columns(&self) -> Vec<Column> {
        self.fields[..self.shown].iter().map(|field| field.column(self.dialect)).collect()
    }

    /// What only the catalog tells, as a column's name and its type. MySQL needs none.
    pub fn hints(&self) -> Vec<(String, String)> {
        let hint = |field: &Field| {
            let is_own = self.dialect == Dialect::MariaDb && field.looks_like_hash();
            let declaration = field.guise.map(Guise::declaration);
            Some((field.name.clone(), declaration.or(is_own.then(|| OWN_COLUMN.to_owned()))?))
        };
        self.fields[..self.shown].iter().filter_map(hint).collect()
    }

    /// Adds the [hints](Self::hints) of another shape. One that does not fit its column is ignored.
    #[must_use]
    pub fn with_hints(mut self, hints: &[(String, String)]) -> Self {
        if hints.is_empty() || self.dialect == Dialect::MySql {
            return self;
        }
        let hints: HashMap<_, _> = hints.iter().map(|(name, hint)| (name, &hint[..])).collect();
        for (at, field) in Arc::make_mut(&mut self.fields).iter_mut().enumerate() {
            let Some(&hint) = hints.get(&field.name) else { continue };
            if hint == OWN_COLUMN {
                self.shown = self.shown.max(at + 1);
            }
            field.guise = Guise::named(hint).filter(|guise| guise.fits(&field.kind));
        }
        self
    }
}

impl Field {
    fn column(&self, dialect: Dialect) -> Column {
        let (column_type, declaration) = match self.guise {
            Some(guise) => (guise.column_type(), guise.declaration()),
            None => (self.kind.column_type(), self.kind.declaration()),
        };
        let server = if dialect == Dialect::MySql { "mysql" } else { "mariadb" };
        let source_type = format!("{server} {declaration}");
        Column::new(&self.name, column_type).key(self.is_key).source_type(source_type)
    }

    /// MariaDB adds such a column for each unique key that is too long for an index.
    pub(crate) fn looks_like_hash(&self) -> bool {
        let number = self.name.strip_prefix("DB_ROW_HASH_");
        number.is_some_and(|number| number.parse::<u32>().is_ok())
            && matches!(self.kind, Kind::Integer { bytes: 8, is_unsigned: true })
            && !self.is_key
    }
}

/// Whether MariaDB's system versioning would give a table these columns. A table map has no other
/// sign of it, so the catalog must refuse the same.
pub(crate) fn looks_versioned(dialect: Dialect, fields: &[Field]) -> bool {
    let time = |name: &str| {
        fields.iter().find(|field| field.name == name && matches!(field.kind, Kind::Timestamp(6)))
    };
    let is_keyless = || !fields.iter().any(|field| field.is_key);
    dialect == Dialect::MariaDb
        && time("row_start").is_some()
        && time("row_end").is_some_and(|end| end.is_key || is_keyless())
}
