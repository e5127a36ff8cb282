//! The id of one transaction, which is the same on every server that has it.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::numbers::{MALFORMED, Parsed, bytes, varying};

/// The highest number that MySQL gives a transaction.
pub(crate) const MAX_NUMBER: u64 = i64::MAX as u64 - 1;

/// A transaction's id: `UUID:NUMBER` or `UUID:TAG:NUMBER` on MySQL, `DOMAIN-SERVER-NUMBER` on MariaDB.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Gtid(pub(crate) Id);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Id {
    MySql { source: Source, number: u64 },
    MariaDb { domain: u32, server: u32, sequence: u64 },
}

/// What MySQL numbers its transactions within.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Source {
    pub(crate) uuid: [u8; 16],
    pub(crate) tag: Tag,
}

/// A name in lower case, padded with zeros so that an id needs no allocation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tag([u8; 32]);

impl Gtid {
    pub(crate) fn mysql(source: Source, number: u64) -> Option<Gtid> {
        (1..=MAX_NUMBER).contains(&number).then_some(Gtid(Id::MySql { source, number }))
    }

    pub(crate) fn mariadb(domain: u32, server: u32, sequence: u64) -> Gtid {
        Gtid(Id::MariaDb { domain, server, sequence })
    }

    fn parse(text: &str) -> Option<Gtid> {
        let Some((uuid, rest)) = text.split_once(':') else {
            let (domain, rest) = text.split_once('-')?;
            let (server, sequence) = rest.split_once('-')?;
            let (domain, server) = (domain.parse().ok()?, server.parse().ok()?);
            return Some(Gtid::mariadb(domain, server, sequence.parse().ok()?));
        };
        let (tag, number) = match rest.split_once(':') {
            Some((tag, number)) => (Tag::new(tag.as_bytes())?, number),
            None => (Tag::NONE, rest),
        };
        Gtid::mysql(Source { uuid: Source::parse_uuid(uuid)?, tag }, number.parse().ok()?)
    }
}

impl FromStr for Gtid {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Gtid, ParseError> {
        Gtid::parse(text.trim()).ok_or(ParseError("a GTID"))
    }
}

impl fmt::Display for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Id::MySql { source, number } => {
                source.write_uuid(f)?;
                source.tag.write(f)?;
                write!(f, ":{number}")
            }
            Id::MariaDb { domain, server, sequence } => write!(f, "{domain}-{server}-{sequence}"),
        }
    }
}

impl fmt::Debug for Gtid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gtid({self})")
    }
}

impl Source {
    pub(crate) fn decode_uuid(input: &[u8]) -> Parsed<'_, [u8; 16]> {
        input.split_first_chunk().map(|(uuid, rest)| (rest, *uuid)).ok_or(MALFORMED)
    }

    pub(crate) fn parse_uuid(text: &str) -> Option<[u8; 16]> {
        let is_grouped = text.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        hex::FromHex::from_hex(text.replace('-', "")).ok().filter(|_| is_grouped)
    }

    pub(crate) fn write_uuid(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, byte) in self.uuid.iter().enumerate() {
            let dash = if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" };
            write!(f, "{dash}{byte:02x}")?;
        }
        Ok(())
    }
}

impl Tag {
    pub(crate) const NONE: Tag = Tag([0; 32]);

    /// A tag has 1 to 32 letters, digits and underscores, and does not start with a digit.
    pub(crate) fn new(name: &[u8]) -> Option<Tag> {
        let is_plain = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || name.first()?.is_ascii_digit() {
            return None;
        }
        let mut tag = Tag::NONE;
        tag.0.get_mut(..name.len())?.copy_from_slice(name);
        tag.0.make_ascii_lowercase();
        Some(tag)
    }

    pub(crate) fn decode(input: &[u8]) -> Parsed<'_, Tag> {
        let (input, length) = varying(input)?;
        let (input, name) = bytes(input, length)?;
        Ok((input, if name.is_empty() { Tag::NONE } else { Tag::new(name).ok_or(MALFORMED)? }))
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.push((self.name().len() as u8) << 1);
        out.extend_from_slice(self.name());
    }

    /// Writes the tag after a colon, if there is one.
    pub(crate) fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Tag::NONE { Ok(()) } else { write!(f, ":{}", self.name().escape_ascii()) }
    }

    fn name(&self) -> &[u8] {
        &self.0[..self.0.partition_point(|&byte| byte != 0)]
    }
}
