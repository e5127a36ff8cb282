//! Which names in the log are ours, on a server that may fold their case.

use std::borrow::Cow;
use std::collections::BTreeSet;

use tjnl_mysql_binlog::{Alteration, Creation, Name, Statement};

use crate::site::Site;

/// The two databases whose events matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// The one that is captured.
    Source,
    /// The one with our own tables.
    Home,
}

/// Spells names as the server compares them.
#[derive(Clone, Debug)]
pub(crate) struct Naming {
    folds_case: bool,
    source: String,
    home: String,
}

/// The tables that a DDL statement names.
#[derive(Default)]
pub(crate) struct Named {
    /// Those of the captured database.
    pub(crate) tables: BTreeSet<String>,
    /// Whether it may touch any of them.
    pub(crate) has_all_tables: bool,
    pub(crate) has_one_of_ours: bool,
}

/// A server folds each letter alone, and to one letter.
fn lower(name: &str) -> String {
    name.chars().flat_map(|letter| letter.to_lowercase().next()).collect()
}

impl Named {
    pub(crate) fn has_any_table(&self) -> bool {
        self.has_all_tables || !self.tables.is_empty()
    }
}

impl Naming {
    /// `folds_case` is the server's `lower_case_table_names`.
    pub(crate) fn new(site: &Site, folds_case: bool) -> Self {
        let fold = |name: &str| if folds_case { lower(name) } else { name.to_owned() };
        Self { folds_case, source: fold(site.database()), home: fold(site.home()) }
    }

    pub(crate) fn folds_case(&self) -> bool {
        self.folds_case
    }

    pub(crate) fn fold<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.folds_case { lower(name).into() } else { name.into() }
    }

    pub(crate) fn side(&self, database: &str) -> Option<Side> {
        match self.fold(database) {
            name if name == self.source => Some(Side::Source),
            name if name == self.home => Some(Side::Home),
            _ => None,
        }
    }

    /// The table's name, if it is in the captured database.
    pub(crate) fn table(&self, name: &Name) -> Option<String> {
        (self.side(&name.database) == Some(Side::Source))
            .then(|| self.fold(&name.table).into_owned())
    }

    pub(crate) fn named_by(&self, statement: &Statement) -> Named {
        let (mut names, mut dropped): (Vec<&Name>, _) = (Vec::new(), None);
        match statement {
            Statement::Truncate(name) | Statement::Create(Creation { name, .. }) => {
                names.push(name)
            }
            Statement::Drop(tables) | Statement::Unclear { names: tables, .. } => {
                names.extend(tables)
            }
            Statement::Rename(pairs) => {
                names.extend(pairs.iter().flat_map(|(from, to)| [from, to]))
            }
            Statement::Alter(name, alterations) => {
                names.push(name);
                names.extend(alterations.iter().filter_map(|alteration| match alteration {
                    Alteration::RenameTable(other) | Alteration::MovesRows(other) => Some(other),
                    _ => None,
                }));
            }
            Statement::DropDatabase(database) => dropped = self.side(database),
            _ => {}
        }
        let is_ours = |name: &&Name| self.side(&name.database) == Some(Side::Home);
        Named {
            has_all_tables: dropped == Some(Side::Source)
                || matches!(statement, Statement::Unclear { names, .. } if names.is_empty()),
            has_one_of_ours: dropped == Some(Side::Home) || names.iter().any(is_ours),
            tables: names.into_iter().filter_map(|name| self.table(name)).collect(),
        }
    }
}
