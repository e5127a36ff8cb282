//! A table as the server has it.

use tjnl_apply::target::{Description, TableName};
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::{Error, Row, quote_text};

use crate::client::Client;
use crate::kind::{Kind, LOOSE_MARK, Size, UNICODE};
use crate::names::{self, comparable, quoted};

/// The comment of a table that was made here.
pub(crate) const MARK: &str = "tjnl_copy";
/// Stands in for a primary key that would be too long, or would have to admit NULL.
pub(crate) const KEY_INDEX: &str = "tjnl_key";
/// How the names start of the indexes that stand in for the keys of a table whose key is changing.
pub(crate) const PASSING_INDEX: &str = "tjnl_passing_key_";
const PRIMARY: &str = "PRIMARY";

pub(crate) struct StoredTable {
    pub(crate) name: String,
    pub(crate) quoted_name: String,
    pub(crate) columns: Vec<StoredColumn>,
    pub(crate) primary_key: Vec<String>,
    /// Those that stand in for a key.
    pub(crate) own_indexes: Vec<Index>,
    /// It says nothing yet of foreign keys.
    pub(crate) description: Description,
}

#[derive(Clone)]
pub(crate) struct StoredColumn {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// For people.
    pub(crate) full_type: String,
    /// Whether it takes some texts that differ for the same.
    pub(crate) folds_text: bool,
    pub(crate) refuses_null: bool,
    /// Whether an insert can leave it out, at no cost.
    pub(crate) is_optional: bool,
    pub(crate) is_generated: bool,
    /// Whether an update that leaves it out sets it to the time.
    pub(crate) is_stamped: bool,
}

pub(crate) struct Index {
    pub(crate) name: String,
    pub(crate) columns: Vec<String>,
}

impl StoredTable {
    /// In a transaction, the table can then not be altered until that ends.
    pub(crate) fn read(client: &mut Client, name: &TableName) -> Result<Option<Self>, Fault> {
        let (text, quoted_name) = (quote_text(&names::stored(&name.name)), quoted(&name.name));
        let found = client.connection.query(&format!(
            "SELECT table_name, engine, table_comment, @@lower_case_table_names
             FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = {text}"
        ))?;
        let is_it = |row: &&Row| {
            row.bytes(3) != Some(b"0") || row.bytes(0) == Some(names::stored(&name.name).as_bytes())
        };
        let Some(table) = found.iter().find(is_it) else { return Ok(None) };
        refuse_engine(name, table.optional(1)?)?;
        let columns = client.connection.query(&format!(
            "SELECT 1 FROM {quoted_name} LIMIT 0; SHOW FULL COLUMNS FROM {quoted_name}"
        ))?;
        let columns = columns.iter().map(StoredColumn::of).collect::<Result<Vec<_>, _>>()?;
        let mut description = Description::default();
        description.is_marked = table.optional(2)? == Some(MARK);
        description.columns = columns.iter().map(|column| column.name.clone()).collect();
        description.has_triggers = client.finds(&format!(
            "SELECT 1 FROM information_schema.triggers
             WHERE event_object_schema = DATABASE() AND event_object_table = {text}"
        ))?;
        let (name, primary_key, own_indexes) = (table.text(0)?.to_owned(), Vec::new(), Vec::new());
        let mut table = Self { name, quoted_name, columns, primary_key, own_indexes, description };
        table.read_indexes(client)?;
        Ok(Some(table))
    }

    pub(crate) fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == name).or_else(|| {
            let name = comparable(name);
            self.columns.iter().find(|column| comparable(&column.name) == name)
        })
    }

    /// Whether it is in the midst of a change of key.
    pub(crate) fn has_passing_indexes(&self) -> bool {
        self.own_indexes.iter().any(|index| index.name != KEY_INDEX)
    }

    fn read_indexes(&mut self, client: &mut Client) -> Result<(), Error> {
        for row in client.connection.query(&format!("SHOW INDEX FROM {}", self.quoted_name))? {
            let (name, column) = (row.text(2)?, row.optional(4)?.unwrap_or_default().to_owned());
            if name == PRIMARY {
                self.primary_key.push(column);
            } else if row.text(1)? == "0" {
                self.description.has_unique_index = true;
            } else if name == KEY_INDEX || name.starts_with(PASSING_INDEX) {
                match self.own_indexes.last_mut().filter(|index| index.name == name) {
                    Some(index) => index.columns.push(column),
                    None => self
                        .own_indexes
                        .push(Index { name: name.to_owned(), columns: vec![column] }),
                }
            }
        }
        let standing_in = self.own_indexes.iter().find(|index| index.name == KEY_INDEX);
        self.description.key = standing_in.map_or(&self.primary_key, |it| &it.columns).clone();
        Ok(())
    }
}

impl StoredColumn {
    /// From a row of `SHOW FULL COLUMNS`.
    fn of(row: &Row) -> Result<Self, Error> {
        let full_type = String::from_utf8_lossy(row.bytes(1).unwrap_or_default()).into_owned();
        let collation = row.optional(2)?.unwrap_or_default();
        let charset = collation.split('_').next().unwrap_or_default();
        let is_loose = row.bytes(8) == Some(LOOSE_MARK.as_bytes());
        let kind = match Kind::parse(&format!("{full_type} character set {charset}")) {
            kind @ (Kind::Text { size: Size::Fixed(_), .. } | Kind::Bytes(Size::Fixed(_))) => kind,
            Kind::Text { size, .. } if is_loose && charset == UNICODE => {
                Kind::Loose { size, is_binary: false }
            }
            Kind::Bytes(size) if is_loose => Kind::Loose { size, is_binary: true },
            kind => kind,
        };
        let is_exact = collation.ends_with("_nopad_bin") || collation.ends_with("_0900_bin");
        let (extra, refuses_null) = (row.text(6)?.to_lowercase(), row.text(3)? == "NO");
        Ok(Self {
            name: row.text(0)?.to_owned(),
            folds_text: matches!(kind, Kind::Text { .. } | Kind::Loose { is_binary: false, .. })
                && !is_exact,
            kind,
            full_type,
            refuses_null,
            is_optional: (!refuses_null || row.bytes(5).is_some())
                && !extra.contains("auto_increment"),
            is_generated: ["virtual generated", "stored generated"]
                .iter()
                .any(|it| extra.contains(it)),
            is_stamped: extra.contains("on update"),
        })
    }
}

fn refuse_engine(name: &TableName, engine: Option<&str>) -> Result<(), Fault> {
    let text = match engine {
        Some("InnoDB") => return Ok(()),
        Some(engine) => format!(
            "table {name} in the target has the engine {engine}, and only InnoDB commits its rows \
             together with the copy's position. Run `ALTER TABLE {} ENGINE = InnoDB` in the target",
            tjnl_model::printable(&quoted(&name.name))
        ),
        None => {
            format!("{name} in the target is a view, and a copy needs a table; rename the view")
        }
    };
    Err(Fault::new(FaultKind::Failed, text))
}
