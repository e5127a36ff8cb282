//! Parses the messages of `pgoutput`, protocol version 1, in place.

use nom::bytes::complete::take_till;
use nom::combinator::{all_consuming, fail};
use nom::multi::{length_data, many_m_n};
use nom::number::complete::{be_i32, be_i64, be_u16, be_u32, be_u64, u8 as byte};
use nom::{IResult, Parser};

use crate::lsn::Lsn;
use crate::position::CommitId;

type Parsed<'a, T> = IResult<&'a [u8], T, ()>;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Message<'a> {
    Begin {
        commit: CommitId,
        xid: u32,
    },
    Commit {
        end: Lsn,
    },
    Relation(Relation),
    /// An insert has no old row, and a delete no new one.
    Change {
        oid: u32,
        is_insert: bool,
        old: Option<Old<'a>>,
        new: Option<Tuple<'a>>,
    },
    Truncate(Vec<u32>),
    Logical {
        transactional: bool,
        lsn: Lsn,
        prefix: &'a [u8],
        content: &'a [u8],
    },
    /// A type, and the name of the built-in one that it is a domain of, if it is.
    Type {
        oid: u32,
        built_in: Option<String>,
    },
    /// What we do not need, such as the name of an origin.
    Other,
}

/// A table as it was when the changes that follow were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Relation {
    pub(crate) oid: u32,
    pub(crate) schema: String,
    pub(crate) name: String,
    pub(crate) identity_is_full: bool,
    pub(crate) attributes: Vec<Attribute>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Attribute {
    pub(crate) name: String,
    pub(crate) type_oid: u32,
    pub(crate) type_modifier: i32,
    pub(crate) key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Old<'a> {
    /// Otherwise it is the key, padded with NULLs.
    pub(crate) is_whole: bool,
    pub(crate) tuple: Tuple<'a>,
}

/// A row that is known to be well formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tuple<'a>(pub(crate) &'a [u8]);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field<'a> {
    Null,
    Unchanged,
    Text(&'a [u8]),
}

impl Tuple<'_> {
    /// The bytes of this row, with each unchanged value taken from the whole old row.
    pub(crate) fn filled_from(self, mut old: Option<Self>) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.0.len());
        for field in self {
            match (field, old.as_mut().and_then(Iterator::next)) {
                (Field::Unchanged, Some(known @ Field::Text(_))) => known.write(&mut bytes),
                _ => field.write(&mut bytes),
            }
        }
        bytes
    }

    /// The bytes of a row that has the fields at these indexes.
    pub(crate) fn in_order(self, order: &[usize]) -> Vec<u8> {
        let (fields, mut bytes) = (self.collect::<Vec<_>>(), Vec::with_capacity(self.0.len()));
        order.iter().filter_map(|&index| fields.get(index)).for_each(|f| f.write(&mut bytes));
        bytes
    }
}

impl Field<'_> {
    pub(crate) fn write(self, tuple: &mut Vec<u8>) {
        match self {
            Self::Text(text) => {
                tuple.push(b't');
                tuple.extend((text.len() as u32).to_be_bytes());
                tuple.extend(text);
            }
            Self::Null => tuple.push(b'n'),
            Self::Unchanged => tuple.push(b'u'),
        }
    }
}

impl<'a> Iterator for Tuple<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let next;
        (self.0, next) = field(self.0).ok()?;
        Some(next)
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Option<Message<'_>> {
    all_consuming(message).parse(bytes).ok().map(|(_, message)| message)
}

fn message(input: &[u8]) -> Parsed<'_, Message<'_>> {
    let (input, tag) = byte(input)?;
    match tag {
        b'B' => (lsn, be_i64, be_u32)
            .map(|(lsn, time_micros, xid)| Message::Begin {
                commit: CommitId { lsn, time_micros },
                xid,
            })
            .parse(input),
        b'C' => (byte, lsn, lsn, be_i64).map(|(_, _, end, _)| Message::Commit { end }).parse(input),
        b'R' => relation.map(Message::Relation).parse(input),
        b'I' | b'U' | b'D' => change(tag, input),
        b'T' => {
            let (input, (count, _options)) = (be_u32, byte).parse(input)?;
            many_m_n(count as usize, count as usize, be_u32).map(Message::Truncate).parse(input)
        }
        b'M' => (byte, lsn, string, length_data(be_u32))
            .map(|(flags, lsn, prefix, content)| Message::Logical {
                transactional: flags & 1 == 1,
                lsn,
                prefix,
                content,
            })
            .parse(input),
        b'Y' => (be_u32, string, name)
            .map(|(oid, schema, name)| Message::Type {
                oid,
                built_in: schema.is_empty().then_some(name),
            })
            .parse(input),
        // PostgreSQL 18 may report the rollback of a transaction that it has sent nothing of.
        b'A' => (be_u32, be_u32).map(|_| Message::Other).parse(input),
        b'O' => Ok((&[], Message::Other)),
        _ => fail().parse(input),
    }
}

fn change(tag: u8, input: &[u8]) -> Parsed<'_, Message<'_>> {
    let (input, (oid, kind, first)) = (be_u32, byte, tuple).parse(input)?;
    let old = Some(Old { is_whole: kind == b'O', tuple: first });
    let (input, old, new) = match (tag, kind, input) {
        (b'I' | b'U', b'N', _) => (input, None, Some(first)),
        (b'D', b'K' | b'O', _) => (input, old, None),
        (b'U', b'K' | b'O', [b'N', rest @ ..]) => {
            let (input, new) = tuple(rest)?;
            (input, old, Some(new))
        }
        _ => return fail().parse(input),
    };
    Ok((input, Message::Change { oid, is_insert: tag == b'I', old, new }))
}

fn relation(input: &[u8]) -> Parsed<'_, Relation> {
    let (input, (oid, schema, table, identity, count)) =
        (be_u32, name, name, byte, be_u16).parse(input)?;
    let attribute = (byte, name, be_u32, be_i32).map(|(flags, name, type_oid, type_modifier)| {
        Attribute { name, type_oid, type_modifier, key: flags & 1 == 1 }
    });
    let (input, attributes) = many_m_n(count.into(), count.into(), attribute).parse(input)?;
    let identity_is_full = identity == b'f';
    Ok((input, Relation { oid, schema, name: table, identity_is_full, attributes }))
}

#[inline]
fn tuple(input: &[u8]) -> Parsed<'_, Tuple<'_>> {
    let (fields, count) = be_u16(input)?;
    let rest = (0..count).try_fold(fields, |rest, _| field(rest).map(|(rest, _)| rest))?;
    Ok((rest, Tuple(&fields[..fields.len() - rest.len()])))
}

#[inline]
fn field(input: &[u8]) -> Parsed<'_, Field<'_>> {
    match input {
        [b'n', rest @ ..] => Ok((rest, Field::Null)),
        [b'u', rest @ ..] => Ok((rest, Field::Unchanged)),
        &[b't', a, b, c, d, ref rest @ ..]
            if let Some((text, rest)) =
                rest.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize) =>
        {
            Ok((rest, Field::Text(text)))
        }
        _ => fail().parse(input),
    }
}

fn lsn(input: &[u8]) -> Parsed<'_, Lsn> {
    be_u64.map(Lsn).parse(input)
}

fn string(input: &[u8]) -> Parsed<'_, &[u8]> {
    (take_till(|b| b == 0), byte).map(|(text, _)| text).parse(input)
}

fn name(input: &[u8]) -> Parsed<'_, String> {
    string.map(|bytes| String::from_utf8_lossy(bytes).into_owned()).parse(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn word_of_a_rollback_that_was_never_asked_for_is_passed_over() {
        assert_eq!(parse(b"A\0\0\x03\x01\0\0\x03\x02"), Some(Message::Other));
        assert_eq!(parse(b"A\0\0\x03\x01"), None);
    }

    #[test]
    fn a_message_that_is_cut_short_or_runs_on_is_refused() {
        let update = b"U\0\0\0\x07K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";
        let Some(Message::Change { oid: 7, old: Some(old), new: Some(new), .. }) = parse(update)
        else {
            panic!("not an update");
        };
        assert_eq!(old.tuple.collect::<Vec<_>>(), [Field::Text(b"1"), Field::Null]);
        assert_eq!(new.collect::<Vec<_>>(), [Field::Text(b"2"), Field::Unchanged]);
        assert!((0..update.len()).all(|end| parse(&update[..end]).is_none()));
        assert_eq!(parse(&[update.as_slice(), b"n"].concat()), None);
        assert_eq!(parse(b"T\xff\xff\xff\xff\0\0\0\0\x07"), None);
    }
}
