//! The statements that make tables, and alter them.

use tjnl_apply::target::CopiedTable;
use tjnl_model::{Fault, FaultKind, Table};
use tjnl_mysql_connect::{Error, Flavor};

use crate::catalog::{KEY_INDEX, MARK, PASSING_INDEX, StoredTable};
use crate::client::{Client, is_among};
use crate::declaration::{INDEX_BYTES, kind_for};
use crate::kind::{Kind, Size, UNICODE};
use crate::names::{self, are_same, comparable, joined, quoted};

/// The most characters of a long column that an index of ours has.
const PREFIX_CHARACTERS: u64 = 191;
const TABLE_EXISTS: u16 = 1050;
const DUPLICATE_COLUMN: u16 = 1060;
/// A row is too long, or has too many columns. InnoDB's own limit on columns gives the last.
const TOO_WIDE: &[u16] = &[1118, 1117, 1005];

/// How a table's rows are to be found.
pub(crate) enum Keys {
    /// By these columns, which are the primary key if they are short enough.
    Primary(Vec<String>),
    /// By these columns, which have a plain index.
    Indexed(Vec<String>),
    /// By any of these, each of which has a plain index.
    Passing(Vec<Vec<String>>),
}

/// One `ALTER TABLE`.
pub(crate) struct Reshaping<'a> {
    table: &'a StoredTable,
    keys: Keys,
    /// Columns to add or to give a type.
    kinds: Vec<(String, Kind)>,
    drops: Vec<String>,
}

impl Keys {
    /// Those that the table has.
    pub(crate) fn of(table: &StoredTable) -> Self {
        match &table.own_indexes[..] {
            [] => Self::Primary(table.primary_key.clone()),
            [index] if index.name == KEY_INDEX => Self::Indexed(index.columns.clone()),
            indexes => Self::Passing(indexes.iter().map(|it| it.columns.clone()).collect()),
        }
    }

    /// The primary key and the named indexes that they come to. None of those is empty.
    fn plan(&self, kind_of: &dyn Fn(&str) -> Kind) -> (Vec<String>, Vec<(String, Vec<String>)>) {
        let indexes = match self {
            Self::Primary(key) if is_indexable(key, kind_of) => return (key.clone(), Vec::new()),
            Self::Primary(key) | Self::Indexed(key) => vec![(KEY_INDEX.to_owned(), key.clone())],
            Self::Passing(keys) => {
                let name = |at| format!("{PASSING_INDEX}{at}");
                keys.iter().enumerate().map(|(at, key)| (name(at), key.clone())).collect()
            }
        };
        (Vec::new(), indexes.into_iter().filter(|(_, key)| !key.is_empty()).collect())
    }
}

impl<'a> Reshaping<'a> {
    pub(crate) fn new(table: &'a StoredTable, keys: Keys) -> Self {
        Self { table, keys, kinds: Vec::new(), drops: Vec::new() }
    }

    /// Adds the column if the table lacks it, and gives its name this spelling.
    pub(crate) fn retype(&mut self, name: &str, kind: Kind) {
        self.kinds.push((name.to_owned(), kind));
    }

    pub(crate) fn drop_column(&mut self, name: &str) {
        self.drops.extend(self.table.column(name).map(|column| column.name.clone()));
    }

    /// `None` if the table is so already.
    pub(crate) fn statement(&self, flavor: Flavor) -> Option<String> {
        let table = self.table;
        let kind_of = |name: &str| self.kind_of(name);
        let is_changed = |name: &String| self.new_kind(name).is_some();
        let (primary_key, indexes) = match &self.keys {
            // It may be the user's, and have only the start of a long column.
            Keys::Primary(key) if *key == table.primary_key && !key.iter().any(is_changed) => {
                (key.clone(), Vec::new())
            }
            keys => keys.plan(&kind_of),
        };
        let keeps_primary = are_same(&primary_key, &table.primary_key);
        let keeps_indexes = indexes.len() == table.own_indexes.len()
            && indexes.iter().zip(&table.own_indexes).all(|((name, key), old)| {
                *name == old.name && are_same(key, &old.columns) && !key.iter().any(is_changed)
            });
        let (mut clauses, mut kinds) = (Vec::new(), self.kinds.clone());
        if !keeps_primary && !table.primary_key.is_empty() {
            clauses.push("DROP PRIMARY KEY".to_owned());
            let freed =
                table.primary_key.iter().filter(|it| !is_changed(it) && !self.drops.contains(it));
            kinds.extend(freed.map(|name| (name.clone(), kind_of(name))));
        }
        if !keeps_indexes {
            clauses.extend(
                table.own_indexes.iter().map(|it| format!("DROP INDEX {}", quoted(&it.name))),
            );
        }
        clauses.extend(self.drops.iter().map(|name| format!("DROP COLUMN {}", quoted(name))));
        for (name, kind) in &kinds {
            let definition = column(name, kind, names::has(&primary_key, name), flavor);
            clauses.push(match table.column(name) {
                Some(old) if old.name == names::stored(name) => format!("MODIFY {definition}"),
                Some(old) => format!("CHANGE {} {definition}", quoted(&old.name)),
                None => format!("ADD COLUMN {definition}"),
            });
        }
        if !keeps_primary && !primary_key.is_empty() {
            clauses.push(format!("ADD PRIMARY KEY ({})", parts(&primary_key, &kind_of)));
        }
        if !keeps_indexes {
            let add = |(name, key): &(String, Vec<String>)| {
                format!("ADD INDEX {name} ({})", parts(key, &kind_of))
            };
            clauses.extend(indexes.iter().map(add));
        }
        (!clauses.is_empty())
            .then(|| format!("ALTER TABLE {} {}", table.quoted_name, clauses.join(", ")))
    }

    fn new_kind(&self, name: &str) -> Option<&Kind> {
        let name = comparable(name);
        self.kinds.iter().find(|(it, _)| comparable(it) == name).map(|(_, kind)| kind)
    }

    fn kind_of(&self, name: &str) -> Kind {
        let old = || self.table.column(name).map(|column| &column.kind);
        self.new_kind(name).or_else(old).cloned().unwrap_or(Kind::Unknown)
    }
}

pub(crate) fn key_of(table: &Table) -> Vec<String> {
    table.columns().iter().filter(|it| it.key).map(|it| it.name.clone()).collect()
}

/// The columns of an index, with a length for those of which it can have only the start.
pub(crate) fn parts(key: &[String], kind_of: &dyn Fn(&str) -> Kind) -> String {
    let is_whole = is_indexable(key, kind_of);
    let prefix = PREFIX_CHARACTERS.min(INDEX_BYTES / 4 / key.len().max(1) as u64);
    joined(key, ", ", |name| match kind_of(name) {
        Kind::Text { size, .. } | Kind::Bytes(size) | Kind::Loose { size, .. } if !is_whole => {
            // TINYTEXT has 255 bytes, and so may have fewer characters.
            let longest = if size == Size::Large(1) { size.limit() / 4 } else { size.limit() };
            format!("{}({})", quoted(name), prefix.min(longest))
        }
        _ => quoted(name),
    })
}

pub(crate) fn create(client: &mut Client, table: &CopiedTable) -> Result<(), Fault> {
    let (server, columns) = (client.server(), table.source.columns());
    let mut kinds: Vec<_> = columns.iter().map(|it| kind_for(&table.source, it, server)).collect();
    if server.flavor == Flavor::MySql && server.version >= (8, 0, 30) && !table.source.has_key() {
        // A role that may not set it gets a column `my_row_id`, which does no harm.
        _ = client.connection.execute("SET sql_generate_invisible_primary_key = 0");
    }
    loop {
        let Err(error) = client.connection.execute(&creation(table, &kinds, server.flavor)) else {
            return Ok(());
        };
        // A row counts all that a VARCHAR may hold, and only a few bytes for a large type.
        let bounded = kinds.iter_mut().zip(columns).filter(|(kind, column)| {
            !column.key && matches!(kind, Kind::Text { .. } | Kind::Bytes(_))
        });
        let longest = bounded.map(|(kind, _)| kind).max_by_key(|kind| kind.index_bytes());
        match longest
            .filter(|kind| is_among(&error, &TOO_WIDE[..1]) && kind.index_bytes() > Some(40))
        {
            Some(Kind::Text { size, .. } | Kind::Bytes(size)) => *size = Size::Large(2),
            _ => return Err(unmade(table, error)),
        }
    }
}

fn creation(table: &CopiedTable, kinds: &[Kind], flavor: Flavor) -> String {
    let columns = || table.source.columns().iter().zip(kinds);
    let kind_of = |name: &str| {
        columns().find(|(it, _)| it.name == name).map_or(Kind::Unknown, |(_, kind)| kind.clone())
    };
    let (primary_key, indexes) = Keys::Primary(key_of(&table.source)).plan(&kind_of);
    let mut clauses: Vec<_> = columns()
        .map(|(it, kind)| column(&it.name, kind, primary_key.contains(&it.name), flavor))
        .collect();
    if !primary_key.is_empty() {
        clauses.push(format!("PRIMARY KEY ({})", parts(&primary_key, &kind_of)));
    }
    clauses.extend(
        indexes.iter().map(|(name, key)| format!("INDEX {name} ({})", parts(key, &kind_of))),
    );
    format!(
        "CREATE TABLE {} ({}) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET {UNICODE} COMMENT '{MARK}'",
        quoted(&table.name.name),
        clauses.join(", ")
    )
}

/// Where `explicit_defaults_for_timestamp` is off, a TIMESTAMP admits NULL only if it says so.
fn column(name: &str, kind: &Kind, is_in_primary_key: bool, flavor: Flavor) -> String {
    let null = if is_in_primary_key { "NOT NULL" } else { "NULL" };
    format!("{} {} {null}", quoted(name), kind.sql(flavor))
}

fn is_indexable(key: &[String], kind_of: &dyn Fn(&str) -> Kind) -> bool {
    let bytes: Option<u64> = key.iter().map(|name| kind_of(name).index_bytes()).sum();
    bytes.is_some_and(|bytes| bytes <= INDEX_BYTES)
}

fn unmade(table: &CopiedTable, error: Error) -> Fault {
    let advice = match error.code() {
        Some(DUPLICATE_COLUMN) => {
            ". Letter case does not count in a column's name there; rename one of the two in the \
             source, or leave it out of the capture"
        }
        _ if is_among(&error, TOO_WIDE) => {
            ". If it has too many columns, leave some out of the capture; or make the table yourself \
             with narrower types, and have it adopted"
        }
        _ => "",
    };
    let fault = match error.code() {
        // The statement of an applier that has died may have gone on.
        Some(TABLE_EXISTS) => Fault::new(FaultKind::Transient, error),
        _ => error.into(),
    };
    fault.context(format_args!("cannot make {} in the target", table.name)).with_advice(advice)
}
