//! The target's foreign keys.
//!
//! The server checks a foreign key at each row, and cannot defer that. So a write that breaks one is made
//! without the checks, and the table's foreign keys are then checked here before the commit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tjnl_apply::target::{self, TableName, WriteError};
use tjnl_model::{Fault, FaultKind, printable};
use tjnl_mysql_connect::{Error, Row, quote_name, quote_text};

use crate::client::{Client, failure};
use crate::names::{self, joined};

/// MariaDB opens every table to list them, so they are listed anew only while that takes little of the time.
const LISTING_SHARE: u32 = 10;

const RULES: &str = "SELECT constraint_schema, table_name, constraint_name,
           delete_rule NOT IN ('RESTRICT', 'NO ACTION'), update_rule NOT IN ('RESTRICT', 'NO ACTION'),
           delete_rule, update_rule
    FROM information_schema.referential_constraints
    WHERE constraint_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')
      AND DATABASE() IN (constraint_schema, unique_constraint_schema)";

#[derive(Default)]
pub(crate) struct ForeignKeys {
    all: Vec<ForeignKey>,
    /// When they were listed, and how long that took.
    listed: Option<(Instant, Duration)>,
    is_current: bool,
    /// The tables that this transaction has written without the checks.
    unchecked: BTreeSet<String>,
}

pub(crate) struct ForeignKey {
    name: String,
    child: End,
    parent: End,
    pub(crate) acts_on_delete: bool,
    pub(crate) acts_on_update: bool,
    on_delete: String,
    on_update: String,
}

#[derive(Default, PartialEq, Eq)]
struct End {
    /// `None` for the target's own.
    database: Option<String>,
    table: String,
    columns: Vec<String>,
}

impl ForeignKeys {
    pub(crate) fn begin(&mut self) {
        self.unchecked.clear();
        self.is_current = self.listed.is_some_and(|(at, took)| at.elapsed() < took * LISTING_SHARE);
    }

    /// Must precede the calls below in each transaction.
    pub(crate) fn list(&mut self, client: &mut Client) -> Result<(), Error> {
        if !self.is_current {
            let start = Instant::now();
            let rules = client.connection.query(RULES)?;
            self.all =
                rules.iter().map(|it| ForeignKey::read(client, it)).collect::<Result<_, _>>()?;
            (self.listed, self.is_current) = (Some((Instant::now(), start.elapsed())), true);
        }
        Ok(())
    }

    /// Whether the table has one, or one refers to it.
    pub(crate) fn bind(&self, table: &str) -> bool {
        self.all.iter().any(|key| key.binds(table))
    }

    pub(crate) fn referring_to(&self, table: &str) -> impl Iterator<Item = &ForeignKey> {
        self.all.iter().filter(move |key| key.parent.is(table))
    }

    /// Those that the table has.
    pub(crate) fn of_table(&self, table: &str) -> Vec<target::ForeignKey> {
        let described = |key: &ForeignKey| target::ForeignKey {
            columns: key.child.columns.clone(),
            parent: key.parent.name(),
            parent_columns: key.parent.columns.clone(),
            on_delete: key.on_delete.clone(),
            on_update: key.on_update.clone(),
        };
        self.all.iter().filter(|key| key.child.is(table)).map(described).collect()
    }

    /// Whether the server is to check a write to this table. Where no foreign key is known it is not, so
    /// that the action of one that is new or hidden from this role changes no row.
    pub(crate) fn are_checked(&self, table: &str) -> bool {
        self.bind(table) && !self.unchecked.contains(table)
    }

    /// Puts off the checks of this table until [`check`](Self::check).
    pub(crate) fn defer(&mut self, table: &str) {
        self.unchecked.insert(table.to_owned());
    }

    pub(crate) fn check(&mut self, client: &mut Client) -> Result<(), Fault> {
        let tables = std::mem::take(&mut self.unchecked);
        for key in self.all.iter().filter(|key| tables.iter().any(|table| key.binds(table))) {
            let (child, parent) = (&key.child, &key.parent);
            let is_set =
                joined(&child.columns, " AND ", |it| format!("r.{} IS NOT NULL", quote_name(it)));
            if client.finds(&format!(
                "SELECT 1 FROM {} r WHERE {is_set} AND NOT EXISTS (SELECT 1 FROM {} t WHERE {})",
                child.sql(),
                parent.sql(),
                key.link()
            ))? {
                let text = format!(
                    "the changes would break the foreign key {} in the target: a row of table {} would \
                     refer to none of table {}. Drop that foreign key; if the row is your own, move or \
                     remove it",
                    printable(&key.name),
                    child.name(),
                    parent.name()
                );
                return Err(Fault::new(FaultKind::Failed, text));
            }
        }
        Ok(())
    }
}

impl ForeignKey {
    /// From a row of [`RULES`].
    fn read(client: &mut Client, rule: &Row) -> Result<Self, Error> {
        let text = |at| rule.text(at).map(quote_text);
        let parts = client.connection.query(&format!(
            "SELECT NULLIF(table_schema, DATABASE()), table_name, column_name,
                    NULLIF(referenced_table_schema, DATABASE()), referenced_table_name, referenced_column_name
             FROM information_schema.key_column_usage
             WHERE table_schema = {} AND table_name = {} AND constraint_name = {}
               AND referenced_table_name IS NOT NULL ORDER BY ordinal_position",
            text(0)?,
            text(1)?,
            text(2)?
        ))?;
        let (mut child, mut parent) = (End::default(), End::default());
        for part in &parts {
            for (end, at) in [(&mut child, 0), (&mut parent, 3)] {
                end.database = part.optional(at)?.map(str::to_owned);
                part.text(at + 1)?.clone_into(&mut end.table);
                end.columns.push(part.text(at + 2)?.to_owned());
            }
        }
        let (acts_on_delete, acts_on_update) = (rule.text(3)? == "1", rule.text(4)? == "1");
        let (on_delete, on_update) = (rule.text(5)?.to_owned(), rule.text(6)?.to_owned());
        let name = rule.text(2)?.to_owned();
        Ok(Self { name, child, parent, acts_on_delete, acts_on_update, on_delete, on_update })
    }

    pub(crate) fn refers_to(&self, column: &str) -> bool {
        names::has(&self.parent.columns, column)
    }

    /// Fails if a row refers to one of the parent's that meet this condition. A row that refers to itself
    /// counts only if it `stays`.
    pub(crate) fn refuse_referred(
        &self,
        client: &mut Client,
        condition: &str,
        (row, stays): (Option<usize>, bool),
    ) -> Result<(), WriteError> {
        let (child, parent) = (&self.child, &self.parent);
        let is_own = (&child.database, &child.table) == (&parent.database, &parent.table);
        let is_itself = match is_own && !stays {
            true => {
                joined(&parent.columns, " AND ", |it| format!("r.{0} <=> t.{0}", quote_name(it)))
            }
            false => "FALSE".to_owned(),
        };
        let sql = format!(
            "SELECT 1 FROM (SELECT {} FROM {} WHERE {condition}) t JOIN {} r ON {} WHERE NOT ({is_itself})",
            joined(&parent.columns, ", ", |it| quote_name(it)),
            parent.sql(),
            child.sql(),
            self.link()
        );
        match client.finds(&sql).map_err(failure)? {
            true => Err(WriteError::Referred { row, by: child.name() }),
            false => Ok(()),
        }
    }

    fn binds(&self, table: &str) -> bool {
        self.child.is(table) || self.parent.is(table)
    }

    /// The condition that row `r` refers to row `t`.
    fn link(&self) -> String {
        let pairs = self.parent.columns.iter().zip(&self.child.columns);
        joined(pairs, " AND ", |(t, r)| format!("t.{} = r.{}", quote_name(t), quote_name(r)))
    }
}

impl End {
    fn is(&self, table: &str) -> bool {
        self.database.is_none() && self.table == table
    }

    fn name(&self) -> TableName {
        TableName { schema: self.database.clone(), name: self.table.clone() }
    }

    fn sql(&self) -> String {
        joined(self.database.iter().chain([&self.table]), ".", |name| quote_name(name))
    }
}
