//! All that decides what a table's rows are, beside the row events: its name, its columns by number,
//! their types, its partitions, its storage, and its place in the publication.

use std::collections::BTreeMap;
use std::fmt;

use ring::digest::SHA256;
use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{ColumnName, Fault, Response, TableChange, Treatment, printable};

use crate::catalog::{Catalog, CatalogTable, UserType};
use crate::exclusions::Exclusions;
use crate::pgoutput::{Attribute, Relation};
use crate::xid::Xid;

const TEXT: u32 = 25;
const VARCHAR: u32 = 1043;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub(crate) name: Name,
    /// Those that the stream carries.
    pub(crate) columns: Vec<FormColumn>,
    pub(crate) last_column: i16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) key_made_by: Option<Xid>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) types: Vec<UserType>,
    #[serde(rename = "secrets", default, skip_serializing_if = "Exclusions::is_empty")]
    pub(crate) exclusions: Exclusions,
    /// The table itself and its partitions, by oid.
    pub(crate) members: BTreeMap<u32, Member>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Name {
    pub(crate) schema: String,
    pub(crate) table: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FormColumn {
    pub(crate) number: i16,
    pub(crate) name: String,
    #[serde(rename = "type")]
    pub(crate) type_oid: u32,
    #[serde(rename = "modifier")]
    pub(crate) type_modifier: i32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) key: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_excluded: bool,
}

/// [`CatalogTable`] says what each field is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub(crate) attached_by: Xid,
    pub(crate) place: u32,
    /// 0 for a partitioned table, which holds no rows itself.
    pub(crate) file: u32,
    pub(crate) toast: u32,
    pub(crate) column_stamp: u64,
    /// For a partition, whose columns may be in any order: how many it has, and a digest of their names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) names: Option<(usize, u64)>,
}

impl Form {
    /// `exclusions` are those that the table had before.
    pub(crate) fn of(table: &CatalogTable, scope: &Scope, mut exclusions: Exclusions) -> Self {
        let name = Name::of(table);
        exclusions.keep_to(table);
        table.columns.iter().for_each(|c| exclusions.learn(scope, &name, c.number, &c.name));
        let column = |(number, attribute): (_, Attribute)| FormColumn {
            number,
            is_excluded: exclusions.treatment(scope, &name, number, &attribute.name)
                != Treatment::Captured,
            name: attribute.name,
            type_oid: attribute.type_oid,
            type_modifier: attribute.type_modifier,
            key: attribute.key,
        };
        Self {
            columns: table.streamed().map(column).collect(),
            last_column: table.last_column,
            key_made_by: table.key_made_by,
            types: table.types.clone(),
            members: table.family().map(|member| (member.oid, Member::of(member))).collect(),
            name,
            exclusions,
        }
    }

    /// Its exclusions, with those of patterns that have been configured since it was made.
    pub(crate) fn exclusions_under(&self, scope: &Scope, catalog: &Catalog) -> Exclusions {
        let mut exclusions = self.exclusions.clone();
        for FormColumn { number, name, .. } in &self.columns {
            exclusions.learn_earlier_name((scope, catalog), &self.name, *number, name);
        }
        exclusions
    }

    /// Fails if a queue would get a column that it should not.
    pub(crate) fn check_exclusions(&self, scope: &Scope) -> Result<(), Fault> {
        let mut columns = self.columns.iter().filter(|column| column.is_excluded);
        columns
            .try_for_each(|c| self.exclusions.hides(scope, &self.name, c.number, &c.name).map(drop))
    }

    pub(crate) fn column(&self, number: i16) -> Option<&FormColumn> {
        let found = self.columns.binary_search_by_key(&number, |column| column.number);
        found.ok().map(|index| &self.columns[index])
    }

    pub(crate) fn leaves(&self) -> impl Iterator<Item = u32> {
        self.members.iter().filter(|(_, member)| member.file != 0).map(|(&oid, _)| oid)
    }

    pub(crate) fn key(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| column.key).map(|column| column.name.as_str())
    }
}

impl FormColumn {
    pub(crate) fn unnumbered(attribute: &Attribute) -> Self {
        let Attribute { name, type_oid, type_modifier, key } = attribute.clone();
        Self { number: 0, name, type_oid, type_modifier, key, is_excluded: false }
    }
}

impl Member {
    pub(crate) fn of(entry: &CatalogTable) -> Self {
        let &CatalogTable { attached_by, place, file, toast, column_stamp, .. } = entry;
        let attributes = entry.is_partition.then(|| entry.relation().attributes);
        let names = attributes.map(|attributes| (attributes.len(), digest(&attributes)));
        Self { attached_by, place, file, toast, column_stamp, names }
    }

    /// Whether a partition's relation starts with the columns that it had.
    pub(crate) fn begins(&self, relation: &Relation) -> bool {
        self.names.is_none_or(|(count, names)| {
            relation.attributes.get(..count).map(digest) == Some(names)
        })
    }
}

impl Name {
    pub(crate) fn of(table: &CatalogTable) -> Self {
        Self { schema: table.schema.clone(), table: table.name.clone() }
    }

    pub(crate) fn of_relation(relation: &Relation) -> Self {
        Self { schema: relation.schema.clone(), table: relation.name.clone() }
    }

    pub(crate) fn is_in(&self, scope: &Scope) -> bool {
        scope.has_table(Some(&self.schema), &self.table)
    }

    pub(crate) fn column<'a>(&'a self, name: &'a str) -> ColumnName<'a> {
        (Some(&self.schema), &self.table, name)
    }

    pub(crate) fn response(&self, scope: &Scope, is_accepted: bool) -> Response {
        scope.response(Some(&self.schema), &self.table, is_accepted)
    }

    pub(crate) fn change(&self, what: impl Into<String>) -> TableChange {
        TableChange::new(Some(&self.schema), &self.table, what)
    }

    /// As the stream would describe a table of this name with these columns.
    pub(crate) fn relation(&self, columns: &[FormColumn]) -> Relation {
        let attribute = |&FormColumn { ref name, type_oid, type_modifier, key, .. }| Attribute {
            name: name.clone(),
            type_oid,
            type_modifier,
            key,
        };
        Relation {
            oid: 0,
            schema: self.schema.clone(),
            name: self.table.clone(),
            identity_is_full: false,
            attributes: columns.iter().map(attribute).collect(),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", printable(&self.schema), printable(&self.table))
    }
}

fn digest(attributes: &[Attribute]) -> u64 {
    let names: String = attributes.iter().flat_map(|a| [a.name.as_str(), "\0"]).collect();
    let digest = ring::digest::digest(&SHA256, names.as_bytes());
    u64::from_be_bytes(std::array::from_fn(|index| digest.as_ref()[index]))
}

/// The names of those that are left out.
pub(crate) fn hidden(columns: &[FormColumn]) -> Vec<String> {
    columns.iter().filter(|column| column.is_excluded).map(|column| column.name.clone()).collect()
}

/// Whether a stored value has the same text under both types.
pub(crate) fn reads_alike(one: u32, other: u32) -> bool {
    one == other || [one, other].iter().all(|oid| matches!(*oid, TEXT | VARCHAR))
}
