//! Takes a table's later changes out of what a view shows.

use std::collections::HashMap;
use std::fmt::Write;

use tjnl_model::view::Visit;
use tjnl_model::{Fault, Value};
use tjnl_mysql_binlog::{Rows, RowsKind};
use tjnl_mysql_rows::{RowReader, Shape};

use crate::ledger::{Ledger, Projected};

/// What a kept row may cost beside its image, in the map by which it is found.
const BYTES_FOR_EACH_BYTE: usize = 3;

/// A copy of a rows event.
pub(super) struct StoredRows {
    kind: RowsKind,
    width: usize,
    present_before: Vec<u8>,
    present_after: Vec<u8>,
    images: Vec<u8>,
}

/// One table's rows events, in the order of the log.
#[derive(Default)]
pub(super) struct Changes {
    map: Vec<u8>,
    shape: Option<Shape>,
    has_key: bool,
    events: Vec<StoredRows>,
}

/// Tells a table's earlier rows from its later ones.
pub(super) struct Undo {
    events: Vec<StoredRows>,
    reader: Option<RowReader>,
    identity: Identity,
    /// By key: 1 for a row that was there before and is yet to be sent, else 0. Without a key: how many
    /// more such rows there were than the view shows.
    balance: HashMap<String, i64>,
}

/// Spells what tells a row from the others: its key, or else all of it.
struct Identity {
    key: Vec<usize>,
    text: String,
}

impl StoredRows {
    pub(super) fn of(rows: &Rows<'_>) -> Self {
        let Rows { kind, width, present_before, present_after, images, .. } = *rows;
        let [present_before, present_after, images] =
            [present_before, present_after, images].map(<[u8]>::to_vec);
        Self { kind, width, present_before, present_after, images }
    }

    /// About how much memory it takes to undo.
    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + BYTES_FOR_EACH_BYTE * self.images.len()
    }

    fn rows(&self) -> Rows<'_> {
        let Self { kind, width, present_before, present_after, images } = self;
        Rows {
            table_id: 0,
            kind: *kind,
            ends_statement: false,
            width: *width,
            present_before,
            present_after,
            images,
        }
    }
}

impl Changes {
    /// Whether this is the table map of all its events. The first sets it.
    pub(super) fn has_map(&mut self, map: &[u8], shape: &Shape) -> bool {
        if self.shape.is_none() {
            self.has_key = shape.columns().iter().any(|column| column.key);
            (self.map, self.shape) = (map.to_vec(), Some(shape.clone()));
        }
        self.map == map
    }

    pub(super) fn has_key(&self) -> bool {
        self.has_key
    }

    pub(super) fn push(&mut self, rows: StoredRows) {
        self.events.push(rows);
    }
}

impl Identity {
    fn of(&mut self, row: &[Value<'_>]) -> &str {
        self.text.clear();
        let written = match self.key.is_empty() {
            true => write!(self.text, "{row:?}"),
            false => self.key.iter().try_for_each(|&at| write!(self.text, "{:?}", row[at])),
        };
        written.expect("a string takes any text");
        &self.text
    }
}

impl Undo {
    /// Gives `None` if the events lack part of a row, or are not of the table that the catalog `listed`.
    pub(super) fn new(
        Changes { shape, events, .. }: Changes,
        ledger: &Ledger,
        name: &str,
        listed: &Shape,
        projected: &Projected,
    ) -> Result<Option<Self>, Fault> {
        let columns = projected.table.columns().iter().enumerate();
        let key = columns.filter(|(_, column)| column.key).map(|(at, _)| at).collect();
        let mut undo = Self {
            events,
            reader: None,
            identity: Identity { key, text: String::new() },
            balance: HashMap::new(),
        };
        let Some(shape) = shape.map(|shape| ledger.with_hints(name, shape)) else {
            return Ok(Some(undo));
        };
        let outline = |shape: &Shape| {
            shape.columns().into_iter().map(|it| (it.name, it.key)).collect::<Vec<_>>()
        };
        if outline(&shape) != outline(listed) {
            return Ok(None);
        }
        let Self { events, reader, identity, balance } = &mut undo;
        let (reader, mut is_whole) = (reader.insert(RowReader::new(&shape, &projected.keep)), true);
        for event in events {
            reader.each(&event.rows(), &mut |before, after| {
                for (row, count) in [(before, 1), (after, -1)] {
                    let Some(row) = row else { continue };
                    is_whole &= row.iter().all(Value::is_known);
                    let entry = balance.entry(identity.of(row).to_owned());
                    match identity.key.is_empty() {
                        true => *entry.or_insert(0) += count,
                        false => drop(entry.or_insert(count.max(0))),
                    }
                }
                Ok(())
            })?;
        }
        Ok(is_whole.then_some(undo))
    }

    /// Visits the rows that were there, and that the view may lack or show altered.
    pub(super) fn earlier_rows(&mut self, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let Self { reader: Some(reader), identity, balance, .. } = self else { return Ok(()) };
        for event in std::mem::take(&mut self.events) {
            reader.each(&event.rows(), &mut |before, _| {
                let Some(row) = before else { return Ok(()) };
                match balance.get_mut(identity.of(row)).filter(|count| **count > 0) {
                    Some(count) => *count -= 1,
                    None => return Ok(()),
                }
                visit(row)
            })?;
        }
        Ok(())
    }

    /// Whether a row of the view is to be left out. The earlier rows have been visited.
    pub(super) fn is_later(&mut self, row: &[Value<'_>]) -> bool {
        if self.balance.is_empty() {
            return false;
        }
        let has_key = !self.identity.key.is_empty();
        match self.balance.get_mut(self.identity.of(row)) {
            Some(_) if has_key => true,
            Some(count) if *count < 0 => {
                *count += 1;
                true
            }
            _ => false,
        }
    }
}
