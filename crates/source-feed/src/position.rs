//! What a feed carries from one run to the next, and its bytes. `docs/internals/feed-position.md` has the layout.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tjnl_model::position::{Envelope, Unreadable};
use tjnl_model::{Column, Table};

use crate::FeedError;
use crate::fed::{Fed, Identity, LeftOpen};
use crate::lineage::{Lineage, Origin};
use crate::tables::{TableName, name_of};

const ENVELOPE: Envelope = Envelope::new(b"feed", 2);
pub(crate) const MAX_INPUTS: usize = 4096;
const MAX_FORGOTTEN: usize = 1_000_000;
/// The most that a journal takes.
const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FeedPosition {
    /// No order key so far is above this.
    pub(crate) clock: u64,
    /// When the youngest file that has been forgotten was created, in nanoseconds since 1970.
    pub(crate) horizon: u64,
    /// The least recently fed comes first.
    pub(crate) inputs: Vec<Fed>,
    /// The [`Identity::name`] of each input that has been forgotten, the oldest first.
    pub(crate) forgotten: VecDeque<u64>,
    /// The transactions that were left open by inputs that are not remembered.
    pub(crate) strays: BTreeSet<String>,
    /// The patterns of `exclude_columns` that have matched a column.
    pub(crate) matched: BTreeSet<String>,
    pub(crate) lineage: Lineage,
    tables: BTreeMap<TableName, Table>,
}

impl FeedPosition {
    /// The declared tables.
    pub(crate) fn tables(&self) -> impl Iterator<Item = Table> {
        self.tables.values().cloned()
    }

    /// Makes `fed` the latest input, in place of the one at `replaces`, and returns its index.
    pub(crate) fn remember(&mut self, fed: Fed, replaces: Option<usize>) -> usize {
        if let Some(index) = replaces {
            self.inputs.remove(index);
        } else if self.inputs.len() >= MAX_INPUTS {
            let oldest = self.inputs.remove(0);
            self.horizon = self.horizon.max(oldest.identity.created);
            self.strays.extend(oldest.left_open.into_keys());
            if self.forgotten.len() >= MAX_FORGOTTEN {
                self.forgotten.pop_front();
            }
            self.forgotten.push_back(oldest.identity.name);
        }
        self.inputs.push(fed);
        self.inputs.len() - 1
    }

    /// The transactions that were left open by any input but the one at `slot`.
    pub(crate) fn left_open_by_others(&self, slot: Option<usize>) -> impl Iterator<Item = &String> {
        let others = self.inputs.iter().enumerate().filter(move |(index, _)| Some(*index) != slot);
        others.flat_map(|(_, fed)| fed.left_open.keys()).chain(&self.strays)
    }

    /// Forgets that transactions of these names were left open.
    pub(crate) fn abandon(&mut self, names: &BTreeSet<String>) {
        self.strays.retain(|name| !names.contains(name));
        for fed in &mut self.inputs {
            fed.left_open.retain(|name, _| !names.contains(name));
        }
    }

    /// Keeps a declaration for later inputs, and says whether that changed anything.
    pub(crate) fn declare(&mut self, table: Table) -> bool {
        self.tables.insert(name_of(&table), table.clone()) != Some(table)
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>, FeedError> {
        let mut out = ENVELOPE.begin();
        out.reserve(1024 + 64 * self.inputs.len());
        write_numbers(&[self.clock, self.horizon], &mut out);
        write_list(&self.inputs, &mut out, write_fed);
        write_list(&self.forgotten, &mut out, |name, out| write_numbers(&[*name], out));
        write_list(&self.strays, &mut out, |name, out| write_text(name, out));
        write_list(&self.matched, &mut out, |pattern, out| write_text(pattern, out));
        write_list(&self.lineage.tables, &mut out, |(table, columns), out| {
            write_name(table, out);
            write_list(columns, out, |(column, origins), out| {
                write_text(column, out);
                write_list(origins, out, |origin, out| {
                    write_name(&origin.table, out);
                    write_text(&origin.column, out);
                });
            });
        });
        for table in self.tables.values() {
            write_table(table, &mut out);
        }
        if out.len() > MAX_BYTES {
            let cause = "would be over 64 MiB; roll back the transactions that inputs have left \
                         open, or spread the tables over several systems";
            return Err(FeedError::Position { cause });
        }
        Ok(out)
    }

    pub(crate) fn decode(bytes: Option<&[u8]>) -> Result<Self, FeedError> {
        let Some(bytes @ [_, ..]) = bytes else { return Ok(Self::default()) };
        let read = |(version, body)| Reader(body).position(version).ok_or(Unreadable::Damaged);
        let cause = match ENVELOPE.open(bytes).and_then(read) {
            Ok(position) => return Ok(position),
            Err(Unreadable::Foreign) => {
                "belongs to another kind of source; give the feed a system of its own"
            }
            Err(Unreadable::Newer) => "is of a newer tjnl; upgrade this one",
            Err(Unreadable::Damaged) => {
                "is damaged; feed only what is new to a new state directory"
            }
        };
        Err(FeedError::Position { cause })
    }
}

fn write_numbers(numbers: &[u64], out: &mut Vec<u8>) {
    for number in numbers {
        out.extend_from_slice(&number.to_le_bytes());
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    let text = &text[..text.floor_char_boundary(u16::MAX.into())];
    out.extend_from_slice(&(text.len() as u16).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

fn write_list<T>(
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) {
    let items = items.into_iter();
    write_numbers(&[items.len() as u64], out);
    items.for_each(|item| write(item, out));
}

fn write_fed(fed: &Fed, out: &mut Vec<u8>) {
    let Identity { name, inode, created } = fed.identity;
    write_numbers(&[name, inode, created, fed.lines, fed.oldest_open], out);
    out.extend_from_slice(&fed.digest);
    write_list(&fed.left_open, out, |(name, opening), out| {
        write_text(name, out);
        write_numbers(&[*opening], out);
    });
}

fn write_name((schema, name): &TableName, out: &mut Vec<u8>) {
    write_text(schema.as_deref().unwrap_or_default(), out);
    write_text(name, out);
}

fn write_table(table: &Table, out: &mut Vec<u8>) {
    write_name(&name_of(table), out);
    out.extend_from_slice(&(table.columns().len() as u16).to_le_bytes());
    for column in table.columns() {
        write_text(&column.name, out);
        write_text(&column.column_type.to_string(), out);
        out.push(column.key.into());
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn position(&mut self, version: u8) -> Option<FeedPosition> {
        // No journal lives to see such a clock, and below it the order keys cannot overflow.
        let clock = self.number().filter(|&clock| clock < 1 << 62)?;
        let mut position =
            FeedPosition { clock, horizon: self.number()?, ..FeedPosition::default() };
        position.inputs = self.list(|it| it.fed(version).filter(|fed| fed.lines <= clock))?;
        if version > 1 {
            position.forgotten = self.list(Self::number)?;
            position.strays = self.list(Self::string)?;
            position.matched = self.list(Self::string)?;
            position.lineage.tables = self.list(|it| Some((it.name()?, it.list(Self::column)?)))?;
        }
        while !self.0.is_empty() {
            position.declare(self.table()?);
        }
        Some(position)
    }

    fn fed(&mut self, version: u8) -> Option<Fed> {
        let identity =
            Identity { name: self.number()?, inode: self.number()?, created: self.number()? };
        let (lines, oldest_open, digest) = (self.number()?, self.number()?, self.take()?);
        let left_open = if version == 1 {
            // Nine checksums follow, and as many more as the flags say. None is of any use.
            let [_, flags, _] = self.take()?;
            self.0.split_off(..4 * (9 + usize::from(flags >> 1)))?;
            LeftOpen::new()
        } else {
            self.list(|it| Some((it.string()?, it.number()?)))?
        };
        Some(Fed { identity, lines, digest, oldest_open, left_open })
    }

    fn column(&mut self) -> Option<(String, BTreeSet<Origin>)> {
        let origin = |it: &mut Self| Some(Origin { table: it.name()?, column: it.string()? });
        Some((self.string()?, self.list(origin)?))
    }

    fn table(&mut self) -> Option<Table> {
        let (schema, name) = self.name()?;
        let columns = (0..u16::from_le_bytes(self.take()?)).map(|_| {
            Some(Column::new(self.text()?, self.text()?.parse().ok()?).key(self.take()? != [0]))
        });
        Table::new(schema.as_deref(), &name, columns.collect::<Option<_>>()?).ok()
    }

    fn name(&mut self) -> Option<TableName> {
        Some((Some(self.string()?).filter(|schema| !schema.is_empty()), self.string()?))
    }

    /// Each item takes some bytes, so a false count soon runs out of them.
    fn list<T, C: FromIterator<T>>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<C> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn string(&mut self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    fn text(&mut self) -> Option<&'a str> {
        let length = usize::from(u16::from_le_bytes(self.take()?));
        std::str::from_utf8(self.0.split_off(..length)?).ok()
    }

    fn number(&mut self) -> Option<u64> {
        self.take().map(u64::from_le_bytes)
    }

    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FeedOptions, FeedSource};

    fn after_inputs(count: usize, created: u64) -> FeedPosition {
        let mut position = FeedPosition { clock: 1, ..FeedPosition::default() };
        for number in 0..count {
            let identity = Identity { created, ..Identity::of_id(&number.to_string()) };
            let left_open = LeftOpen::from([(format!("tx{number}"), 7)]);
            position.remember(Fed { identity, lines: 1, left_open, ..Fed::default() }, None);
        }
        position
    }

    #[test]
    fn a_forgotten_id_is_refused_and_its_transaction_stays_open() {
        let position = after_inputs(MAX_INPUTS + 1, 0);
        assert_eq!(position.strays, BTreeSet::from(["tx0".to_owned()]));
        let bytes = position.encode().unwrap();
        assert!(FeedPosition::decode(Some(&bytes)).unwrap() == position);
        let open = |id| FeedOptions::default().id(id).reader("input", &[][..], Some(&bytes));
        open("new").unwrap();
        assert!(matches!(open("0").unwrap_err().downcast_ref(), Some(FeedError::TooOld { .. })));
    }

    #[test]
    fn a_file_as_old_as_a_forgotten_one_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (identity, _) = Identity::of(file.path(), &file.as_file().metadata().unwrap());
        let open = |inputs, created| {
            let position = after_inputs(inputs, created).encode().unwrap();
            FeedSource::file(file.path(), Some(&position)).map(drop)
        };
        open(MAX_INPUTS, identity.created).unwrap();
        open(MAX_INPUTS + 1, identity.created - 1).unwrap();
        let fault = open(MAX_INPUTS + 1, identity.created).unwrap_err();
        assert!(matches!(fault.downcast_ref(), Some(FeedError::TooOld { .. })));
    }

    #[test]
    fn foreign_newer_and_cut_positions_are_refused() {
        let cause = |bytes: &[u8]| FeedPosition::decode(Some(bytes)).unwrap_err().to_string();
        assert!(cause(b"\x01sqlite").contains("another kind of source"));
        assert!(cause(b"feed\x03").contains("newer"));
        let bytes = after_inputs(2, 0).encode().unwrap();
        for length in "feed".len()..bytes.len() {
            assert!(cause(&bytes[..length]).contains("damaged"));
        }
    }

    #[test]
    fn a_position_too_long_for_the_journal_is_refused() {
        let strays = (0..1100).map(|number| number.to_string() + &"n".repeat(65_000)).collect();
        let error = FeedPosition { strays, ..FeedPosition::default() }.encode().unwrap_err();
        assert!(error.to_string().contains("over 64 MiB"));
    }
}
