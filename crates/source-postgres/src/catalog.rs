//! What the system catalogs say about the tables in scope, at one moment.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, printable};
use tjnl_pg_connect::identifier;

use crate::installation::{Installation, Sql, unexpected};
use crate::lsn::Lsn;
use crate::pgoutput::{Attribute, Relation};
use crate::sql;
use crate::xid::{Visibility, Xid};

/// The tables that are in scope or published.
#[derive(Debug)]
pub(crate) struct Catalog {
    pub(crate) heading: Heading,
    /// By name. A partition is here, beside its place in its table, only if a pattern names it.
    pub(crate) tables: Vec<CatalogTable>,
    /// For each table and each partition, the index of the table at the top.
    tops: HashMap<u32, usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Heading {
    pub(crate) snapshot: Visibility,
    /// The oid of our publication and the transaction that last set its options, as one number.
    pub(crate) publication: Option<u64>,
    /// Changes whenever one of our event triggers does. `None` unless all of them fire.
    pub(crate) triggers: Option<u64>,
    /// The transaction that last set who may write logical messages, unless everybody may.
    pub(crate) messages_closed_by: Option<Xid>,
    /// The operator's last snapshot request or acceptance lies before this.
    pub(crate) answered: Lsn,
    /// Snapshot requests before this are withdrawn.
    pub(crate) withdrawn: Lsn,
}

/// A catalog as the server gives it.
#[derive(Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct Description {
    heading: Heading,
    entries: Vec<CatalogTable>,
    /// It is as of its transaction's start.
    pub(crate) is_outdated: bool,
}

/// A table, partition or view.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct CatalogTable {
    pub(crate) oid: u32,
    pub(crate) schema: String,
    pub(crate) name: String,
    /// `pg_class.relkind`.
    pub(crate) kind: char,
    pub(crate) is_logged: bool,
    /// `pg_class.relreplident`.
    pub(crate) identity: char,
    pub(crate) is_partition: bool,
    parent: Option<u32>,
    pub(crate) attached_by: Xid,
    /// The number of the command, within that transaction.
    pub(crate) attached_at: u32,
    /// It is known never to have been attached or detached.
    pub(crate) has_never_moved: bool,
    /// The last transaction that wrote its row of `pg_class`.
    pub(crate) altered_by: Xid,
    /// Changes when it is rewritten or truncated.
    pub(crate) file: u32,
    /// Its table of large values, or 0. VACUUM FULL and TRUNCATE keep it, and ALTER TABLE's rewrites
    /// make another.
    pub(crate) toast: u32,
    /// The oid of its row in the publication, which is new each time that it is added, or 0.
    pub(crate) place: u32,
    /// The publication takes only some of its rows or columns.
    pub(crate) is_narrowed: bool,
    pub(crate) owner: String,
    pub(crate) is_owned: bool,
    pub(crate) is_readable: bool,
    pub(crate) hides_rows: bool,
    pub(crate) is_of_extension: bool,
    /// A query of it would run, with our rights, functions that a lesser role may have written.
    pub(crate) has_owners_code: bool,
    /// Rows may share such a key until a statement or transaction ends, so it is no identity.
    pub(crate) key_is_deferrable: bool,
    pub(crate) key_made_by: Option<Xid>,
    pub(crate) columns: Vec<CatalogColumn>,
    /// The highest number that a column has had, dropped ones included.
    pub(crate) last_column: i16,
    /// Changes whenever anything is done to one of its columns.
    pub(crate) column_stamp: u64,
    pub(crate) types: Vec<UserType>,
    /// At any depth.
    #[serde(skip)]
    pub(crate) partitions: Vec<CatalogTable>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct CatalogColumn {
    pub(crate) number: i16,
    pub(crate) name: String,
    type_oid: u32,
    type_modifier: i32,
    /// Of the replica identity, or under FULL of the primary key.
    is_in_key: bool,
    /// The stream does not carry every generated column.
    pub(crate) is_streamed: bool,
    pub(crate) is_virtual: bool,
    pub(crate) is_stored_generated: bool,
    /// Rows that are older than the column have its first default.
    pub(crate) fills_old_rows: bool,
}

/// A type that a table's values are made of, at any depth, and that is not built in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct UserType {
    pub(crate) oid: u32,
    /// It is inside a composite or a range.
    pub(crate) is_nested: bool,
    /// The types of a composite's fields, with 0 for a dropped one.
    pub(crate) fields: Option<String>,
    /// An enum's labels, each with the transaction that last wrote it, and its oid.
    pub(crate) labels: BTreeMap<String, (Xid, u32)>,
}

impl Catalog {
    pub(crate) fn read(sql: &mut dyn Sql, installation: &Installation) -> Result<Self, Fault> {
        Ok(Self::new(
            Description::read(sql, installation, &sql::of_interest(installation))?,
            &installation.scope,
        ))
    }

    pub(crate) fn new(Description { heading, entries, .. }: Description, scope: &Scope) -> Self {
        let parents: HashMap<_, _> =
            entries.iter().filter_map(|entry| Some((entry.oid, entry.parent?))).collect();
        let (mut tables, mut partitions) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for entry in entries {
            if entry.parent.is_none() {
                tables.push(entry);
                continue;
            }
            if scope.names_table(Some(&entry.schema), &entry.name) {
                tables.push(entry.clone());
            }
            let ancestors = std::iter::successors(entry.parent, |oid| parents.get(oid).copied());
            partitions.entry(ancestors.take(parents.len()).last()).or_default().push(entry);
        }
        for table in &mut tables {
            table.partitions = partitions.remove(&Some(table.oid)).unwrap_or_default();
            table.partitions.sort_unstable_by_key(|partition| partition.oid);
        }
        tables.retain(|t| t.is_in_publication() || scope.has_table(Some(&t.schema), &t.name));
        tables.sort_unstable_by(|a, b| (&a.schema, &a.name).cmp(&(&b.schema, &b.name)));
        let at_the_top = tables.iter().enumerate().filter(|(_, table)| table.parent.is_none());
        let tops = at_the_top.flat_map(|(index, t)| t.family().map(move |m| (m.oid, index)));
        Self { heading, tops: tops.collect(), tables }
    }

    /// The table itself, or the one that it is a partition of.
    pub(crate) fn top_of(&self, oid: u32) -> Option<&CatalogTable> {
        self.tops.get(&oid).map(|&index| &self.tables[index])
    }

    /// Whether nothing in it differs, but for its moment.
    pub(crate) fn says_the_same(&self, other: &Self) -> bool {
        let snapshot = self.heading.snapshot.clone();
        self.tables == other.tables && self.heading == Heading { snapshot, ..other.heading.clone() }
    }

    pub(crate) fn table(&self, oid: u32) -> Option<&CatalogTable> {
        self.top_of(oid).filter(|table| table.oid == oid)
    }
}

impl Heading {
    pub(crate) fn read(sql: &mut dyn Sql, installation: &Installation) -> Result<Self, Fault> {
        parse(sql.row(&sql::heading(installation))?.text(0))
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Fault> {
    serde_json::from_str(json).map_err(|error| unexpected(format_args!("a catalog ({error})")))
}

impl Description {
    /// The relations that `filter` takes, each alone.
    pub(crate) fn read(
        sql: &mut dyn Sql,
        installation: &Installation,
        filter: &str,
    ) -> Result<Self, Fault> {
        let (mut heading, mut entries) = (None, Vec::new());
        for row in sql.rows(&sql::describe(installation, filter))? {
            match row.text(0).starts_with(r#"{"snapshot""#) {
                true => heading = Some(parse(row.text(0))?),
                false => entries.push(parse(row.text(0))?),
            }
        }
        Ok(Self {
            heading: heading.ok_or_else(|| unexpected("no row"))?,
            entries,
            is_outdated: false,
        })
    }

    pub(crate) fn into_entries(self) -> Vec<CatalogTable> {
        self.entries
    }
}

impl CatalogTable {
    pub(crate) fn schema_and_name(&self) -> (Option<&str>, &str) {
        (Some(&self.schema), &self.name)
    }

    pub(crate) fn is_partitioned(&self) -> bool {
        self.kind == 'p'
    }

    pub(crate) fn identity_is_full(&self) -> bool {
        self.identity == 'f'
    }

    pub(crate) fn has_virtual_column(&self) -> bool {
        self.columns.iter().any(|column| column.is_virtual)
    }

    /// Whether each leaf can be read by itself, and not only through the table at the top.
    pub(crate) fn has_readable_leaves(&self) -> bool {
        self.leaves().next().is_some() && self.leaves().all(|l| l.is_readable && !l.hides_rows)
    }

    /// Whether no way to read it keeps its owner's functions from running. COPY does, but it takes
    /// neither a partitioned table nor a generated column.
    pub(crate) fn is_unsafe_to_read(&self) -> bool {
        let is_generated = |c: &CatalogColumn| c.is_streamed && c.is_stored_generated;
        match self.has_readable_leaves() {
            true => self.leaves().any(|l| l.has_owners_code && l.columns.iter().any(is_generated)),
            false => self.family().any(|member| member.has_owners_code),
        }
    }

    /// Itself and its partitions.
    pub(crate) fn family(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(&self.partitions)
    }

    /// Those of its family that hold its rows.
    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Self> + Clone {
        self.family().filter(|member| !member.is_partitioned())
    }

    pub(crate) fn member(&self, oid: u32) -> Option<&Self> {
        let found = self.partitions.binary_search_by_key(&oid, |partition| partition.oid);
        found.ok().map(|index| &self.partitions[index]).or((self.oid == oid).then_some(self))
    }

    /// Whether the publication lists any of its family.
    pub(crate) fn is_in_publication(&self) -> bool {
        self.family().any(|member| member.place != 0)
    }

    /// Whether the stream brings every change to its rows.
    pub(crate) fn is_published(&self) -> bool {
        let is_sent = |leaf: &Self| (self.place != 0 || leaf.place != 0) && leaf.is_logged;
        self.leaves().all(|leaf| leaf.kind == 'r' && is_sent(leaf))
            && !self.family().any(|member| member.is_narrowed)
    }

    /// The columns that the stream carries, with their numbers. A key that it does not carry whole is
    /// no key.
    pub(crate) fn streamed(&self) -> impl Iterator<Item = (i16, Attribute)> {
        let key_is_whole = self.columns.iter().all(|c| c.is_streamed || !c.is_in_key);
        self.columns.iter().filter(|column| column.is_streamed).map(move |column| {
            let &CatalogColumn { number, type_oid, type_modifier, .. } = column;
            let (name, key) = (column.name.clone(), key_is_whole && column.is_in_key);
            (number, Attribute { name, type_oid, type_modifier, key })
        })
    }

    /// The names of its key's columns, sorted.
    pub(crate) fn key(&self) -> Vec<String> {
        let mut key: Vec<_> = self.streamed().filter(|(_, a)| a.key).map(|(_, a)| a.name).collect();
        key.sort_unstable();
        key
    }

    pub(crate) fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    /// As the stream would describe it.
    pub(crate) fn relation(&self) -> Relation {
        Relation {
            oid: self.oid,
            schema: self.schema.clone(),
            name: self.name.clone(),
            identity_is_full: self.identity_is_full(),
            attributes: self.streamed().map(|(_, attribute)| attribute).collect(),
        }
    }
}

impl fmt::Display for CatalogTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", printable(&self.schema), printable(&self.name))
    }
}
