//! The net effect of a run of changes to one table.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};
use tjnl_codec::item;
use tjnl_model::{Fault, Operation, Table, Value};

use crate::target::{Action, Rows};

/// The most values that are decoded for one write, unless a row has more.
const VALUES_PER_WRITE: usize = 128 << 10;

/// The changes to one table that wait to be written, at most one for each key.
pub(crate) struct NetChanges {
    table: Table,
    key_columns: Vec<usize>,
    /// Keys and rows, as the codec's items.
    bytes: Vec<u8>,
    changes: Vec<Change>,
    /// Indexes into `changes`, by the hash of their keys.
    index: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

struct Change {
    /// For a row with no key, or NULL in its key, this is the whole row.
    key: Range<usize>,
    /// The last known values.
    row: Range<usize>,
    effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Insert,
    Update,
    /// With the era of the delete.
    Delete(u64),
    /// An insert, and then its delete.
    Undone,
    /// So many more rows with just these values, or fewer.
    Copies(i64),
}

/// Takes the rows of one write.
pub(crate) type Write<'a> = dyn FnMut(Action, Rows<'_>) -> Result<(), Fault> + 'a;

impl NetChanges {
    pub(crate) fn new(table: &Table) -> Self {
        let columns = table.columns().iter().enumerate();
        Self {
            table: table.clone(),
            key_columns: columns.filter(|(_, column)| column.key).map(|(at, _)| at).collect(),
            bytes: Vec::new(),
            changes: Vec::new(),
            index: HashTable::new(),
            hasher: DefaultHashBuilder::default(),
        }
    }

    pub(crate) fn size_bytes(&self) -> usize {
        self.bytes.len() + self.changes.len() * (size_of::<Change>() + 2 * size_of::<usize>())
    }

    /// Whether a row has a key that tells it from every other.
    pub(crate) fn is_identified(&self, values: &[Value<'_>]) -> bool {
        let is_set = |&at: &usize| values[at].is_known() && !matches!(values[at], Value::Null);
        !self.key_columns.is_empty() && self.key_columns.iter().all(is_set)
    }

    /// Adds a change. Returns false, and adds nothing, if what waits must be written first.
    ///
    /// A delete and a later insert of its key become an update only within one `era`.
    pub(crate) fn add(
        &mut self,
        operation: Operation,
        values: &[Value<'_>],
        era: u64,
    ) -> Result<bool, Fault> {
        let is_identified = self.is_identified(values);
        let key = self.push_key(values, is_identified)?;
        let (hash, found) = self.find(&key);
        if let Some(at) = found {
            self.bytes.truncate(key.start);
            return self.combine(at, operation, values, era);
        }
        let (effect, row) = match (operation, is_identified) {
            (Operation::Delete, false) => (Effect::Copies(-1), key.clone()),
            (_, false) => (Effect::Copies(1), key.clone()),
            (Operation::Delete, true) => (Effect::Delete(era), 0..0),
            (Operation::Update, true) => (Effect::Update, self.push_row(values)?),
            (_, true) => (Effect::Insert, self.push_row(values)?),
        };
        self.push_change(hash, Change { key, row, effect });
        Ok(true)
    }

    /// Whether this row's key has a change.
    pub(crate) fn has(&mut self, values: &[Value<'_>]) -> Result<bool, Fault> {
        Ok(self.find_row(values)?.1.is_some())
    }

    /// Forgets the change to this row's key, and says whether there was one.
    pub(crate) fn remove(&mut self, values: &[Value<'_>]) -> Result<bool, Fault> {
        let (hash, Some(at)) = self.find_row(values)? else { return Ok(false) };
        self.changes[at].effect = Effect::Copies(0);
        Ok(self.index.find_entry(hash, |&it| it == at).map(|entry| entry.remove()).is_ok())
    }

    /// Gives up what waits, and its memory.
    pub(crate) fn clear(&mut self) {
        self.bytes = Vec::new();
        self.changes = Vec::new();
        self.index = HashTable::new();
    }

    /// Hands over what waits, and forgets it. Deletes come first, since the database may take two keys
    /// for one that differ here.
    pub(crate) fn drain(&mut self, write: &mut Write<'_>) -> Result<(), Fault> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let every_column: Vec<_> = (0..self.table.columns().len()).collect();
        let keys = &self.key_columns;
        let deleted = |change: &Change| matches!(change.effect, Effect::Delete(_)).into();
        self.write_keys(Action::Delete, keys, &deleted, write)?;
        let copies = |change: &Change, sign: i64| match change.effect {
            Effect::Copies(count) => (count * sign).max(0),
            _ => 0,
        };
        self.write_keys(Action::Delete, &every_column, &|it| copies(it, -1), write)?;
        let undone = |change: &Change| (change.effect == Effect::Undone).into();
        self.write_keys(Action::ExpectAbsent, keys, &undone, write)?;
        self.write_rows(Action::Update, Effect::Update, write)?;
        self.write_rows(Action::Insert, Effect::Insert, write)?;
        self.write_keys(Action::Insert, &every_column, &|it| copies(it, 1), write)?;
        self.clear();
        Ok(())
    }

    /// How many keys have a change.
    pub(crate) fn len(&self) -> usize {
        self.index.len()
    }

    /// Where only deletes wait: hands over each key, and keeps those for which `delete` says false.
    /// They are kept in reverse, so that a chain of rows which refer to each other takes two passes.
    pub(crate) fn try_deletes(
        &mut self,
        delete: &mut dyn FnMut(Rows<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let (mut key, mut kept) = (Vec::new(), Vec::new());
        for change in self.changes.iter().filter(|it| matches!(it.effect, Effect::Delete(_))) {
            key.clear();
            self.decode(&change.key, &mut key)?;
            if !delete(Rows::new(&self.key_columns, &key))? {
                kept.push((change.key.clone(), change.effect));
            }
        }
        let bytes = std::mem::take(&mut self.bytes);
        self.clear();
        for (key, effect) in kept.into_iter().rev() {
            let (start, hash) = (self.bytes.len(), self.hasher.hash_one(&bytes[key.clone()]));
            self.bytes.extend_from_slice(&bytes[key]);
            self.push_change(hash, Change { key: start..self.bytes.len(), row: 0..0, effect });
        }
        Ok(())
    }

    fn push_change(&mut self, hash: u64, change: Change) {
        self.changes.push(change);
        let Self { bytes, changes, hasher, index, .. } = self;
        let hash_of = |&at: &usize| hasher.hash_one(&bytes[changes[at].key.clone()]);
        index.insert_unique(hash, changes.len() - 1, hash_of);
    }

    /// The hash of a key, and the index of its change.
    fn find(&self, key: &Range<usize>) -> (u64, Option<usize>) {
        let key = &self.bytes[key.clone()];
        let hash = self.hasher.hash_one(key);
        let is_it = |&at: &usize| self.bytes[self.changes[at].key.clone()] == *key;
        (hash, self.index.find(hash, is_it).copied())
    }

    fn find_row(&mut self, values: &[Value<'_>]) -> Result<(u64, Option<usize>), Fault> {
        let key = self.push_key(values, true)?;
        let found = self.find(&key);
        self.bytes.truncate(key.start);
        Ok(found)
    }

    fn combine(
        &mut self,
        at: usize,
        operation: Operation,
        values: &[Value<'_>],
        era: u64,
    ) -> Result<bool, Fault> {
        use Operation::{Delete, Insert, Snapshot, Update};
        let effect = match (self.changes[at].effect, operation) {
            (Effect::Copies(count), Delete) => Effect::Copies(count - 1),
            (Effect::Copies(count), _) => Effect::Copies(count + 1),
            (Effect::Insert, Delete) => Effect::Undone,
            (Effect::Update, Delete) => Effect::Delete(era),
            (effect @ (Effect::Insert | Effect::Update), Update) => effect,
            (Effect::Undone, Insert | Snapshot) => Effect::Insert,
            (Effect::Delete(then), Insert | Snapshot) if then == era => Effect::Update,
            _ => return Ok(false),
        };
        self.changes[at].effect = effect;
        if matches!(effect, Effect::Insert | Effect::Update) {
            self.changes[at].row = match values.iter().all(Value::is_known) {
                true => self.push_row(values)?,
                false => self.push_merged(self.changes[at].row.clone(), operation, values)?,
            };
        }
        Ok(true)
    }

    fn push_key(
        &mut self,
        values: &[Value<'_>],
        is_identified: bool,
    ) -> Result<Range<usize>, Fault> {
        let (start, columns) = (self.bytes.len(), self.table.columns());
        if is_identified {
            for &at in &self.key_columns {
                item::write(&mut self.bytes, columns[at].column_type, &values[at])?;
            }
        } else {
            for (column, value) in columns.iter().zip(values) {
                let value = if value.is_known() { value } else { &Value::Null };
                item::write(&mut self.bytes, column.column_type, value)?;
            }
        }
        Ok(start..self.bytes.len())
    }

    fn push_row(&mut self, values: &[Value<'_>]) -> Result<Range<usize>, Fault> {
        let start = self.bytes.len();
        item::write_row(&mut self.bytes, &self.table, values)?;
        Ok(start..self.bytes.len())
    }

    /// Pushes `values`, with those of the earlier row where they say nothing.
    fn push_merged(
        &mut self,
        earlier: Range<usize>,
        operation: Operation,
        values: &[Value<'_>],
    ) -> Result<Range<usize>, Fault> {
        let earlier = self.bytes[earlier].to_vec();
        let earlier = item::values(&earlier).collect::<Result<Vec<_>, _>>()?;
        let merged = values.iter().enumerate().map(|(at, &value)| match value {
            // A new row does not inherit from the deleted one.
            _ if !value.is_known() && operation != Operation::Update => Value::Null,
            Value::NotSupplied | Value::Unchanged => earlier.get(at).copied().unwrap_or(value),
            _ => value,
        });
        self.push_row(&merged.collect::<Vec<_>>())
    }

    /// Writes the key of each change as many times as `times` says.
    fn write_keys(
        &self,
        action: Action,
        columns: &[usize],
        times: &dyn Fn(&Change) -> i64,
        write: &mut Write<'_>,
    ) -> Result<(), Fault> {
        let mut values = Vec::new();
        for change in &self.changes {
            for _ in 0..times(change) {
                self.decode(&change.key, &mut values)?;
                if values.len() >= VALUES_PER_WRITE {
                    write(action, Rows::new(columns, &values))?;
                    values.clear();
                }
            }
        }
        if values.is_empty() { Ok(()) } else { write(action, Rows::new(columns, &values)) }
    }

    /// Writes the rows with this effect, grouped by the columns that they give.
    fn write_rows(
        &self,
        action: Action,
        effect: Effect,
        write: &mut Write<'_>,
    ) -> Result<(), Fault> {
        let width = self.table.columns().len();
        let every_column: Vec<_> = (0..width).collect();
        let mut whole = Vec::new();
        let mut partial = BTreeMap::<Vec<usize>, Vec<Value<'_>>>::new();
        let mut changes = self.changes.iter().filter(|change| change.effect == effect).peekable();
        while changes.peek().is_some() {
            for change in changes.by_ref().take(VALUES_PER_WRITE.div_ceil(width)) {
                let start = whole.len();
                self.decode(&change.row, &mut whole)?;
                if !whole[start..].iter().all(Value::is_known) {
                    let given = (0..width).filter(|at| whole[start + at].is_known()).collect();
                    let values = whole.drain(start..).filter(Value::is_known);
                    partial.entry(given).or_default().extend(values);
                }
            }
            if !whole.is_empty() {
                write(action, Rows::new(&every_column, &whole))?;
                whole.clear();
            }
            for (given, values) in std::mem::take(&mut partial) {
                write(action, Rows::new(&given, &values))?;
            }
        }
        Ok(())
    }

    fn decode<'a>(&'a self, items: &Range<usize>, into: &mut Vec<Value<'a>>) -> Result<(), Fault> {
        Ok(item::read_row(&self.bytes[items.clone()], usize::MAX, into)?)
    }
}
