//! What is known of each table at the stream's place, and which names a replay has wrong there.
//!
//! It is no history of the schema: each row is read by the table map before it. The ledger has only what a
//! map does not tell, such as which columns must stay hidden and which foreign keys cascade.

mod cascades;
mod debts;
mod entry;
mod guards;
mod statements;
mod survey;
mod swaps;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::cascades::Children;
use self::cascades::Family;
pub(crate) use self::debts::{Answer, Debt, Urgency};
use self::entry::{Entry, Layout};
use self::guards::Guarded;
pub(crate) use self::guards::Projected;
pub(crate) use self::statements::{Emptied, Terms};
pub(crate) use self::survey::Newcomers;

/// The tables of the captured database, in and out of scope.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    book: Book,
    /// Made again only after an edit, since each batch needs it.
    lines: OnceCell<Vec<u8>>,
    family: OnceCell<Family>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Book {
    tables: BTreeMap<String, Entry>,
    debts: BTreeMap<String, Debt>,
    /// The last table with hidden columns that each name has lost. Its successor is laid beside it.
    departed: BTreeMap<String, Guarded>,
    /// The last layout of each name that has left the scope. A copy has its rows still.
    out_of_scope: BTreeMap<String, Layout>,
    /// The guards that have ever matched a column.
    matched_guards: BTreeSet<String>,
}

/// One line of a position. The journal stores only those that are new.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line<N, E, D, G, L, M> {
    Table(N, E),
    Debt(N, D),
    Departed(N, G),
    OutOfScope(N, L),
    MatchedGuards(M),
}

impl Ledger {
    pub(crate) fn from_lines(lines: &[u8]) -> serde_json::Result<Self> {
        let mut book = Book::default();
        for line in serde_json::Deserializer::from_slice(lines).into_iter() {
            match line? {
                Line::Table(name, entry) => drop(book.tables.insert(name, entry)),
                Line::Debt(name, debt) => drop(book.debts.insert(name, debt)),
                Line::Departed(name, columns) => drop(book.departed.insert(name, columns)),
                Line::OutOfScope(name, layout) => drop(book.out_of_scope.insert(name, layout)),
                Line::MatchedGuards(guards) => book.matched_guards = guards,
            }
        }
        Ok(Self { book, ..Self::default() })
    }

    pub(crate) fn lines(&self) -> &[u8] {
        self.lines.get_or_init(|| {
            let Book { tables, debts, departed, out_of_scope, matched_guards } = &self.book;
            let lines = (tables.iter().map(|(name, entry)| Line::Table(name, entry)))
                .chain(departed.iter().map(|(name, columns)| Line::Departed(name, columns)))
                .chain(out_of_scope.iter().map(|(name, layout)| Line::OutOfScope(name, layout)))
                .chain([Line::MatchedGuards(matched_guards)])
                .chain(debts.iter().map(|(name, debt)| Line::Debt(name, debt)));
            let mut bytes = Vec::new();
            for line in lines {
                serde_json::to_writer(&mut bytes, &line).expect("it is plain data");
                bytes.push(b'\n');
            }
            bytes
        })
    }

    /// Whether it may differ from its last [lines](Self::lines).
    pub(crate) fn is_edited(&self) -> bool {
        self.lines.get().is_none()
    }

    /// The name of every table.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.book.tables.keys()
    }

    pub(crate) fn has_table(&self, name: &str) -> bool {
        self.book.tables.contains_key(name)
    }

    /// Whether the stream delivers this table's changes.
    pub(crate) fn is_captured(&self, name: &str) -> bool {
        self.book.tables.get(name).is_some_and(|entry| entry.is_captured)
    }

    fn set_captured(&mut self, name: &str, is_captured: bool) {
        if let Some(entry) = self.edit().tables.get_mut(name) {
            entry.is_captured = is_captured;
        }
    }

    fn edit(&mut self) -> &mut Book {
        self.lines.take();
        &mut self.book
    }

    /// As [`edit`](Self::edit), where foreign keys or what is in scope may change.
    fn edit_family(&mut self) -> &mut Book {
        self.family.take();
        self.edit()
    }
}

impl Book {
    /// What is known under a name that may have a table. It is entered if it is new.
    fn entry(&mut self, name: &str) -> &mut Entry {
        self.tables.entry(name.to_owned()).or_default()
    }
}
