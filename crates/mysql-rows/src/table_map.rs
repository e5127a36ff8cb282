//! Reads a table's columns from a table map event.
//!
//! The event has a type code for each column, then up to two bytes more about each, a bitmap of those
//! that may be NULL, and tagged lists. Each list has an entry for every column of certain types.

use std::collections::HashMap;
use std::sync::Arc;

use nom::Parser;
use nom::combinator::{all_consuming, map_res};
use nom::multi::{length_count, many0};
use nom::number::complete::u8 as byte;

use crate::charset::Charset;
use crate::kind::{GEOMETRIES, Kind, Size};
use crate::labels::Labels;
use crate::parse::{Parsed, big, bytes, counted, little, packed, packed_size};
use crate::shape::{Field, looks_versioned};
use crate::{Dialect, Error, Shape};

mod code {
    pub(super) const TINY: u8 = 1;
    pub(super) const SHORT: u8 = 2;
    pub(super) const LONG: u8 = 3;
    pub(super) const FLOAT: u8 = 4;
    pub(super) const DOUBLE: u8 = 5;
    pub(super) const OLD_TIMESTAMP: u8 = 7;
    pub(super) const LONGLONG: u8 = 8;
    pub(super) const INT24: u8 = 9;
    pub(super) const DATE: u8 = 10;
    pub(super) const OLD_TIME: u8 = 11;
    pub(super) const OLD_DATETIME: u8 = 12;
    pub(super) const YEAR: u8 = 13;
    pub(super) const VARCHAR: u8 = 15;
    pub(super) const BIT: u8 = 16;
    pub(super) const TIMESTAMP: u8 = 17;
    pub(super) const DATETIME: u8 = 18;
    pub(super) const TIME: u8 = 19;
    pub(super) const COMPRESSED_BLOB: u8 = 140;
    pub(super) const COMPRESSED_VARCHAR: u8 = 141;
    pub(super) const VECTOR: u8 = 242;
    pub(super) const JSON: u8 = 245;
    pub(super) const DECIMAL: u8 = 246;
    pub(super) const ENUM: u8 = 247;
    pub(super) const SET: u8 = 248;
    pub(super) const BLOB: u8 = 252;
    pub(super) const STRING: u8 = 254;
    pub(super) const GEOMETRY: u8 = 255;
}

mod list {
    pub(super) const SIGNEDNESS: u8 = 1;
    pub(super) const DEFAULT_CHARSET: u8 = 2;
    pub(super) const COLUMN_CHARSETS: u8 = 3;
    pub(super) const NAMES: u8 = 4;
    pub(super) const SET_LABELS: u8 = 5;
    pub(super) const ENUM_LABELS: u8 = 6;
    pub(super) const GEOMETRIES: u8 = 7;
    pub(super) const KEY: u8 = 8;
    pub(super) const KEY_WITH_PREFIXES: u8 = 9;
    pub(super) const DEFAULT_LABEL_CHARSET: u8 = 10;
    pub(super) const LABEL_CHARSETS: u8 = 11;
    pub(super) const VISIBILITY: u8 = 12;
    pub(super) const DIMENSIONS: u8 = 13;
}

impl Shape {
    /// Reads a table map event, from its column count to its end.
    pub fn from_table_map(dialect: Dialect, columns: &[u8]) -> Result<Self, Error> {
        let (codes, details, lists) = whole(sections, columns)?;
        let lists = Lists(lists.into_iter().collect());
        let read = |year_has_sign| {
            let fields = fields(dialect, (codes, details), &lists, year_has_sign)?;
            if looks_versioned(dialect, &fields) {
                return Err(Error::versioned());
            }
            let is_hash = |field: &&Field| dialect == Dialect::MariaDb && field.looks_like_hash();
            let shown = fields.len() - fields[1..].iter().rev().take_while(is_hash).count();
            Ok(Self { dialect, fields: Arc::new(fields), shown })
        };
        let is_early = dialect == Dialect::MySql && !lists.0.contains_key(&list::VISIBILITY);
        if !is_early || !codes.contains(&code::YEAR) {
            return read(true);
        }
        // MySQL 8.0.19 gives a YEAR no bit of signedness, and 8.0.22 does. Nothing here says which it was.
        match (read(true), read(false)) {
            (Ok(one), Ok(other)) if one.columns() != other.columns() => Err(Error::Unsupported(
                "it has a YEAR column, after which the log of MySQL before 8.0.23 does not tell \
                 which numbers are unsigned; upgrade the server"
                    .to_owned(),
            )),
            (Err(Error::Malformed(_)), shape) | (shape, _) => shape,
        }
    }
}

fn fields(
    dialect: Dialect,
    (codes, mut details): (&[u8], &[u8]),
    lists: &Lists<'_>,
    year_has_sign: bool,
) -> Result<Vec<Field>, Error> {
    let names = lists.0.get(&list::NAMES).ok_or(Error::NoMetadata)?;
    let names = whole(many0(map_res(counted, str::from_utf8)), names)?;
    if names.len() != codes.len() || names.is_empty() {
        return Err(malformed());
    }
    let mut entries = Entries::of(dialect, lists, year_has_sign)?;
    let mut fields = Vec::with_capacity(names.len());
    for (name, &code) in names.into_iter().zip(codes) {
        let detail;
        (details, detail) = bytes(details, detail_bytes(code)).map_err(|_| malformed())?;
        let kind = entries.kind(name, code, detail)?;
        fields.push(Field { name: name.to_owned(), kind, guise: None, is_key: false });
    }
    let prefixed = lists.entries(list::KEY_WITH_PREFIXES, (packed_size, packed))?;
    for at in lists.entries(list::KEY, packed_size)?.chain(prefixed.map(|(at, _)| at)) {
        fields.get_mut(at).ok_or_else(malformed)?.is_key = true;
    }
    let is_whole = details.is_empty() && entries.are_used_up();
    let is_possible = fields.iter().all(|field| field.kind.is_possible());
    (is_whole && is_possible).then_some(fields).ok_or_else(malformed)
}

fn malformed() -> Error {
    Error::Malformed("its table map".to_owned())
}

fn whole<'a, T>(
    parser: impl Parser<&'a [u8], Output = T, Error = ()>,
    input: &'a [u8],
) -> Result<T, Error> {
    all_consuming(parser).parse(input).map(|(_, parsed)| parsed).map_err(|_| malformed())
}

/// The type codes, their details, and the lists with their tags.
type Sections<'a> = (&'a [u8], &'a [u8], Vec<(u8, &'a [u8])>);

fn sections(input: &[u8]) -> Parsed<'_, Sections<'_>> {
    let (input, (codes, details)) = (counted, counted).parse(input)?;
    let (input, _nullable) = bytes(input, codes.len().div_ceil(8))?;
    let (input, lists) = many0((byte, counted)).parse(input)?;
    Ok((input, (codes, details, lists)))
}

fn detail_bytes(code: u8) -> usize {
    use code::*;
    match code {
        FLOAT | DOUBLE | TIMESTAMP | DATETIME | TIME => 1,
        BLOB | COMPRESSED_BLOB | VECTOR | JSON | GEOMETRY => 1,
        VARCHAR | COMPRESSED_VARCHAR | BIT | DECIMAL | STRING => 2,
        _ => 0,
    }
}

struct Lists<'a>(HashMap<u8, &'a [u8]>);

type Queue<T> = std::vec::IntoIter<T>;

impl<'a> Lists<'a> {
    /// A list that is absent has no entries.
    fn entries<T>(
        &self,
        tag: u8,
        entry: impl Parser<&'a [u8], Output = T, Error = ()>,
    ) -> Result<Queue<T>, Error> {
        whole(many0(entry), self.0.get(&tag).copied().unwrap_or_default()).map(Vec::into_iter)
    }

    /// The server logs a default with its exceptions, or one for each column: whichever is shorter.
    fn collations(&self, default_tag: u8, each_tag: u8) -> Result<Collations, Error> {
        let (default, listed) = match self.0.get(&default_tag) {
            Some(list) => whole((packed.map(Some), many0((packed_size, packed))), list)?,
            None => (None, self.entries(each_tag, packed)?.enumerate().collect()),
        };
        Ok(Collations { default, listed: listed.into_iter().collect(), next: 0 })
    }
}

struct Collations {
    default: Option<u64>,
    listed: HashMap<usize, u64>,
    next: usize,
}

impl Collations {
    fn take(&mut self, dialect: Dialect, column: &str) -> Result<&'static Charset, Error> {
        let id = self.listed.remove(&self.next).or(self.default).ok_or_else(malformed)?;
        self.next += 1;
        Charset::of_collation(dialect, id).ok_or_else(|| {
            Error::Unsupported(format!(
                "its column {column:?} has the collation number {id}, whose character set is unknown"
            ))
        })
    }
}

/// The entries of the lists that no column has taken yet.
struct Entries<'a> {
    dialect: Dialect,
    signedness: &'a [u8],
    year_has_sign: bool,
    /// How many bits of signedness are taken.
    numbers: usize,
    strings: Collations,
    labelled: Collations,
    enums: Queue<Vec<&'a [u8]>>,
    sets: Queue<Vec<&'a [u8]>>,
    geometries: Queue<usize>,
    dimensions: Queue<u32>,
}

impl<'a> Entries<'a> {
    fn of(dialect: Dialect, lists: &Lists<'a>, year_has_sign: bool) -> Result<Self, Error> {
        Ok(Self {
            dialect,
            signedness: lists.0.get(&list::SIGNEDNESS).copied().unwrap_or_default(),
            year_has_sign,
            numbers: 0,
            strings: lists.collations(list::DEFAULT_CHARSET, list::COLUMN_CHARSETS)?,
            labelled: lists.collations(list::DEFAULT_LABEL_CHARSET, list::LABEL_CHARSETS)?,
            enums: lists.entries(list::ENUM_LABELS, length_count(packed_size, counted))?,
            sets: lists.entries(list::SET_LABELS, length_count(packed_size, counted))?,
            geometries: lists.entries(list::GEOMETRIES, packed_size)?,
            dimensions: lists.entries(list::DIMENSIONS, map_res(packed, u32::try_from))?,
        })
    }

    /// An entry that is left over shows that the server counted other columns than we did.
    fn are_used_up(&self) -> bool {
        self.signedness.len() == self.numbers.div_ceil(8)
            && self
                .signedness
                .get(self.numbers / 8)
                .is_none_or(|last| last << (self.numbers % 8) == 0)
            && self.strings.listed.is_empty()
            && self.labelled.listed.is_empty()
            && self.enums.len() + self.sets.len() + self.geometries.len() == 0
    }

    /// Unlike the bitmaps of a row, this one starts at the highest bit.
    fn take_unsigned(&mut self) -> Result<bool, Error> {
        let at = self.numbers;
        self.numbers += 1;
        Ok(self.signedness.get(at / 8).ok_or_else(malformed)? << (at % 8) >= 0x80)
    }

    fn integer(&mut self, bytes: u8) -> Result<Kind, Error> {
        Ok(Kind::Integer { bytes, is_unsigned: self.take_unsigned()? })
    }

    fn kind(&mut self, name: &str, code: u8, detail: &[u8]) -> Result<Kind, Error> {
        use code::*;
        match (code, detail) {
            (TINY, _) => self.integer(1),
            (SHORT, _) => self.integer(2),
            (INT24, _) => self.integer(3),
            (LONG, _) => self.integer(4),
            (LONGLONG, _) => self.integer(8),
            (FLOAT, _) => self.take_unsigned().and(Ok(Kind::Float)),
            (DOUBLE, _) => self.take_unsigned().and(Ok(Kind::Double)),
            (DECIMAL, &[precision, scale]) => {
                self.take_unsigned().and(Ok(Kind::Decimal { precision, scale }))
            }
            (YEAR, _) if !self.year_has_sign => Ok(Kind::Year),
            (YEAR, _) => self.take_unsigned()?.then_some(Kind::Year).ok_or_else(malformed),
            (BIT, &[bits @ ..8, bytes @ ..=8]) => Ok(Kind::Bit(8 * bytes + bits)),
            (DATE, _) => Ok(Kind::Date),
            (TIME, &[digits]) => Ok(Kind::Time(digits)),
            (DATETIME, &[digits]) => Ok(Kind::DateTime(digits)),
            (TIMESTAMP, &[digits]) => Ok(Kind::Timestamp(digits)),
            (OLD_TIME, _) => Err(Error::old_temporal(name, "TIME")),
            (OLD_DATETIME, _) => Err(Error::old_temporal(name, "DATETIME")),
            (OLD_TIMESTAMP, _) => Err(Error::old_temporal(name, "TIMESTAMP")),
            (STRING, &[ENUM, bytes @ 1..=2]) => Ok(Kind::Enum(self.labels(name, ENUM, bytes)?)),
            (STRING, &[SET, bytes @ 1..=8]) => Ok(Kind::Set(self.labels(name, SET, bytes)?)),
            (STRING | VARCHAR | COMPRESSED_VARCHAR | BLOB | COMPRESSED_BLOB, _) => {
                self.string(name, code, detail)
            }
            (JSON, [4]) => Ok(Kind::Json),
            (GEOMETRY, [4]) => {
                if self.dialect == Dialect::MariaDb {
                    self.strings.take(self.dialect, name)?;
                }
                let name = self.geometries.next().and_then(|number| GEOMETRIES.get(number));
                name.map(|name| Kind::Geometry(name)).ok_or_else(malformed)
            }
            (VECTOR, [4]) => {
                self.strings.take(self.dialect, name)?;
                self.dimensions.next().map(Kind::Vector).ok_or_else(malformed)
            }
            _ => Err(Error::unknown_type(name, &format!("number {code}"))),
        }
    }

    fn labels(&mut self, name: &str, code: u8, bytes: u8) -> Result<Labels, Error> {
        let charset = self.labelled.take(self.dialect, name)?;
        let labels = if code == code::ENUM { self.enums.next() } else { self.sets.next() };
        Ok(Labels::from_table_map(charset, &labels.ok_or_else(malformed)?, bytes))
    }

    fn string(&mut self, name: &str, code: u8, detail: &[u8]) -> Result<Kind, Error> {
        use code::*;
        let charset = self.strings.take(self.dialect, name)?;
        let characters = |bytes: u64| {
            let widest = u64::from(charset.max_bytes);
            bytes.is_multiple_of(widest).then_some((bytes / widest) as u32)
        };
        let size = match (code, detail) {
            // The two high bits of the length are folded into a second copy of the type code.
            (STRING, &[code, low]) if code | 0x30 == STRING => {
                characters(big(&[(!code & 0x30) >> 4, low])).map(Size::Fixed)
            }
            (VARCHAR, _) => characters(little(detail)).map(Size::Varying),
            // The length counts the byte that says how a value is compressed.
            (COMPRESSED_VARCHAR, _) => {
                little(detail).checked_sub(1).and_then(characters).map(Size::Varying)
            }
            (BLOB | COMPRESSED_BLOB, &[bytes]) => Some(Size::Blob(bytes)),
            _ => None,
        };
        let is_compressed = matches!(code, COMPRESSED_VARCHAR | COMPRESSED_BLOB);
        Ok(Kind::String { size: size.ok_or_else(malformed)?, charset, is_compressed })
    }
}
