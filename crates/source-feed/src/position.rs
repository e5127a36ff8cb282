//! What a feed carries from one run to the next, and its bytes. `docs/feed.md` has the layout.

use std::collections::BTreeMap;

use tjnl_model::{Column, Table};

use crate::FeedError;
use crate::fed::{Fed, Identity, Sample};

const MAGIC: &[u8] = b"feed";
const VERSION: u8 = 1;
/// With [`MAX_TABLE_BYTES`], this keeps a position under 1 MiB.
pub(crate) const MAX_FILES: usize = 4096;
/// Only so many of the latest files keep their marks.
const MARKED_FILES: usize = 128;
const MAX_TABLE_BYTES: usize = 600 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Position {
    /// No order key so far is above this.
    pub(crate) clock: u64,
    /// When the youngest file that has been forgotten was created, in nanoseconds since 1970.
    pub(crate) horizon: u64,
    /// The least recently fed comes first.
    pub(crate) files: Vec<Fed>,
    /// Each declared table by schema and name, and the bytes that they take in all.
    tables: BTreeMap<(Option<String>, String), Table>,
    table_bytes: usize,
}

impl Position {
    pub(crate) fn tables(&self) -> impl Iterator<Item = Table> {
        self.tables.values().cloned()
    }

    /// Makes `fed` the latest file, in place of the one at `replaces`, and returns its index.
    pub(crate) fn remember(&mut self, fed: Fed, replaces: Option<usize>) -> usize {
        if let Some(index) = replaces {
            self.files.remove(index);
        } else if self.files.len() >= MAX_FILES {
            self.horizon = self.horizon.max(self.files.remove(0).identity.created);
        }
        self.files.push(fed);
        if let Some(fed) = self.files.iter_mut().nth_back(MARKED_FILES) {
            fed.marks.clear();
        }
        self.files.len() - 1
    }

    /// Keeps a declaration for later inputs, and says whether that changed anything.
    pub(crate) fn declare(&mut self, table: Table) -> bool {
        let size = |table: &Table| {
            let mut bytes = Vec::new();
            write_table(table, &mut bytes);
            bytes.len()
        };
        let name = (table.schema().map(str::to_owned), table.name().to_owned());
        if self.tables.get(&name) == Some(&table) {
            return false;
        }
        let earlier = self.tables.remove(&name);
        self.table_bytes -= earlier.as_ref().map_or(0, size);
        let total = self.table_bytes + size(&table);
        if total > MAX_TABLE_BYTES {
            tracing::warn!(
                "the declaration of {table} holds for this input only, since {} KiB of \
                 declarations are kept already; repeat it in each input",
                MAX_TABLE_BYTES >> 10
            );
            return earlier.is_some();
        }
        self.table_bytes = total;
        self.tables.insert(name, table);
        true
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[VERSION]].concat();
        write_numbers(&[self.clock, self.horizon, self.files.len() as u64], &mut out);
        for fed in &self.files {
            let Identity { name, inode, created } = fed.identity;
            write_numbers(&[name, inode, created, fed.lines, fed.oldest_open], &mut out);
            out.extend_from_slice(&fed.digest);
            let Sample { lowest, count, last, reloads } = fed.sample;
            let flags = (fed.marks.len() as u8) << 1 | u8::from(reloads);
            out.extend_from_slice(&[u8::from(fed.finished), flags, count]);
            for hash in lowest.iter().chain([&last]).chain(&fed.marks) {
                out.extend_from_slice(&hash.to_le_bytes());
            }
        }
        for table in self.tables.values() {
            write_table(table, &mut out);
        }
        out
    }

    pub(crate) fn decode(bytes: Option<&[u8]>) -> Result<Self, FeedError> {
        let Some(bytes @ [_, ..]) = bytes else { return Ok(Self::default()) };
        let cause = match bytes.strip_prefix(MAGIC) {
            None => "belongs to another kind of source; give the feed a system of its own",
            Some([version, ..]) if *version > VERSION => "is of a newer tjnl; upgrade this one",
            Some(rest) => match Reader(rest).position() {
                Some(position) => return Ok(position),
                None => "is damaged; feed only what is new to a new state directory",
            },
        };
        Err(FeedError::Position { cause })
    }
}

fn write_numbers(numbers: &[u64], out: &mut Vec<u8>) {
    for number in numbers {
        out.extend_from_slice(&number.to_le_bytes());
    }
}

fn write_table(table: &Table, out: &mut Vec<u8>) {
    let text = |text: &str, out: &mut Vec<u8>| {
        out.extend_from_slice(&(text.len() as u16).to_le_bytes());
        out.extend_from_slice(text.as_bytes());
    };
    text(table.schema().unwrap_or_default(), out);
    text(table.name(), out);
    out.extend_from_slice(&(table.columns().len() as u16).to_le_bytes());
    for column in table.columns() {
        text(&column.name, out);
        text(&column.column_type.to_string(), out);
        out.push(column.key.into());
    }
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn position(&mut self) -> Option<Position> {
        self.take().filter(|&version| version == [VERSION])?;
        // No journal lives to see such a clock, and below it the order keys cannot overflow.
        let clock = self.number().filter(|&clock| clock < 1 << 62)?;
        let mut position = Position { clock, horizon: self.number()?, ..Position::default() };
        for _ in 0..self.number().filter(|&count| count <= MAX_FILES as u64)? {
            position.files.push(self.fed().filter(|fed| (1..=clock).contains(&fed.lines))?);
        }
        while !self.0.is_empty() {
            position.declare(self.table()?);
        }
        Some(position)
    }

    fn fed(&mut self) -> Option<Fed> {
        let identity =
            Identity { name: self.number()?, inode: self.number()?, created: self.number()? };
        let (lines, oldest_open, digest) = (self.number()?, self.number()?, self.take()?);
        let [finished, flags, count] = self.take()?;
        let mut sample = Sample { count, reloads: flags & 1 != 0, ..Sample::default() };
        let mut marks = vec![0; usize::from(flags >> 1)];
        for hash in sample.lowest.iter_mut().chain([&mut sample.last]).chain(&mut marks) {
            *hash = u32::from_le_bytes(self.take()?);
        }
        let fed =
            Fed { identity, lines, digest, oldest_open, sample, marks, finished: finished != 0 };
        (usize::from(count) <= sample.lowest.len()).then_some(fed)
    }

    fn table(&mut self) -> Option<Table> {
        let (schema, name) = (self.text()?, self.text()?);
        let columns = (0..u16::from_le_bytes(self.take()?)).map(|_| {
            Some(Column::new(self.text()?, self.text()?.parse().ok()?).key(self.take()? != [0]))
        });
        let schema = Some(schema).filter(|schema| !schema.is_empty());
        Table::new(schema, name, columns.collect::<Option<_>>()?).ok()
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
    use tjnl_model::ColumnType;

    use super::*;
    use crate::FeedSource;

    fn after_files(count: usize, created: impl Fn(u64) -> u64) -> Position {
        let mut position = Position { clock: 1, ..Position::default() };
        for number in 0..count as u64 {
            let identity = Identity { name: number, inode: number, created: created(number) };
            position
                .remember(Fed { identity, lines: 1, marks: vec![7; 62], ..Fed::default() }, None);
        }
        position
    }

    #[test]
    fn the_fullest_position_is_under_a_mebibyte_and_reads_back() {
        let mut position = after_files(2 * MAX_FILES, |number| number);
        for number in 0..1000 {
            let column = Column::new("c".repeat(1000), ColumnType::Decimal(12, 2)).key(true);
            position.declare(Table::new(Some("s"), &number.to_string(), vec![column]).unwrap());
        }
        assert!((500..1000).contains(&position.tables().count()));
        assert_eq!(position.horizon, MAX_FILES as u64 - 1);
        let bytes = position.encode();
        assert!(bytes.len() < 1 << 20);
        assert!(Position::decode(Some(&bytes)).unwrap() == position);
    }

    #[test]
    fn a_file_as_old_as_a_forgotten_one_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (identity, _) = Identity::of(file.path(), &file.as_file().metadata().unwrap());
        let open = |files, created| {
            let position = after_files(files, |_| created).encode();
            FeedSource::file(file.path(), Some(&position)).map(drop)
        };
        open(MAX_FILES, identity.created).unwrap();
        open(MAX_FILES + 1, identity.created - 1).unwrap();
        let fault = open(MAX_FILES + 1, identity.created).unwrap_err();
        assert!(matches!(fault.downcast_ref(), Some(FeedError::TooOld { .. })));
    }

    #[test]
    fn foreign_newer_and_cut_positions_are_refused() {
        let cause = |bytes: &[u8]| Position::decode(Some(bytes)).unwrap_err().to_string();
        assert!(cause(b"\x01sqlite").contains("another kind of source"));
        assert!(cause(b"feed\x02").contains("newer"));
        let bytes = after_files(2, |_| 0).encode();
        for length in MAGIC.len()..bytes.len() {
            assert!(cause(&bytes[..length]).contains("damaged"));
        }
    }
}
