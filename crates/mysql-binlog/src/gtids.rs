//! Sets of transactions, in the forms that the servers print, log and ask for.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use nom::Parser;
use nom::combinator::cond;
use nom::number::complete::{le_u32, le_u64};

use crate::gtid::{Id, MAX_NUMBER, Source, Tag};
use crate::numbers::{MALFORMED, Parsed};
use crate::{Gtid, ParseError};

/// In MySQL's wire form with tags, this is the first and the last byte of the count.
const TAGGED_FORM: u64 = 1;

/// A set of transactions, written as MySQL's `gtid_executed` or MariaDB's `gtid_binlog_state`.
///
/// MariaDB keeps only the last transaction of each domain and server, which stands for those of
/// that domain and server with lower numbers too.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Gtids {
    sources: BTreeMap<Source, Runs>,
    domains: BTreeMap<u32, Domain>,
}

/// The first and last number of each run. No two runs overlap or touch, and there is at least one.
#[derive(Clone, Default, PartialEq, Eq)]
struct Runs(BTreeMap<u64, u64>);

#[derive(Clone, Default, PartialEq, Eq)]
struct Domain {
    last_by_server: BTreeMap<u32, u64>,
    latest_server: u32,
}

impl Gtids {
    /// Adds a transaction. On MariaDB it becomes the latest of its domain.
    pub fn add(&mut self, gtid: &Gtid) {
        match gtid.0 {
            Id::MySql { source, number } => {
                self.sources.entry(source).or_default().add(number, number);
            }
            Id::MariaDb { domain, server, sequence } => {
                let domain = self.domains.entry(domain).or_default();
                domain.last_by_server.insert(server, sequence);
                domain.latest_server = server;
            }
        }
    }

    /// Whether the set has this transaction.
    pub fn contains(&self, gtid: &Gtid) -> bool {
        match gtid.0 {
            Id::MySql { source, number } => self.has_run(&source, number, number),
            Id::MariaDb { domain, server, sequence } => {
                let last = self.domains.get(&domain).and_then(|it| it.last_by_server.get(&server));
                last.is_some_and(|&last| sequence <= last)
            }
        }
    }

    /// Whether the set has every transaction of the other.
    pub fn covers(&self, other: &Gtids) -> bool {
        let has_runs = |(source, runs): (&Source, &Runs)| {
            runs.0.iter().all(|(&first, &last)| self.has_run(source, first, last))
        };
        other.sources.iter().all(has_runs) && other.mariadb_state().all(|it| self.contains(&it))
    }

    /// Whether the set has no transaction.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.domains.is_empty()
    }

    /// The set as a MySQL replica sends it. Without tags, it has the form that MySQL 8.0 knows.
    pub fn to_mysql_wire(&self) -> Vec<u8> {
        let is_tagged = self.sources.keys().any(|source| source.tag != Tag::NONE);
        let count = self.sources.len() as u64;
        let opening = if is_tagged { TAGGED_FORM << 56 | count << 8 | TAGGED_FORM } else { count };
        let mut out = opening.to_le_bytes().to_vec();
        for (source, runs) in &self.sources {
            out.extend(source.uuid);
            if is_tagged {
                source.tag.encode(&mut out);
            }
            out.extend((runs.0.len() as u64).to_le_bytes());
            for (first, last) in &runs.0 {
                out.extend(first.to_le_bytes());
                out.extend((last + 1).to_le_bytes());
            }
        }
        out
    }

    /// The latest transaction of each domain, as a MariaDB replica sends them.
    pub fn to_mariadb_state(&self) -> String {
        let latest = self.domains.iter().filter_map(|(&id, domain)| domain.gtids(id).last());
        latest.map(|gtid| gtid.to_string()).collect::<Vec<_>>().join(",")
    }

    pub(crate) fn from_mysql_wire(input: &[u8]) -> Parsed<'_, Gtids> {
        let (mut input, opening) = le_u64(input)?;
        let (is_tagged, count) = match opening >> 56 {
            0 => (false, opening),
            TAGGED_FORM => (true, opening << 8 >> 16),
            _ => return Err(MALFORMED),
        };
        let mut set = Gtids::default();
        for _ in 0..count {
            let (rest, (uuid, tag, run_count)) =
                (Source::decode_uuid, cond(is_tagged, Tag::decode), le_u64).parse(input)?;
            input = rest;
            let source = Source { uuid, tag: tag.unwrap_or(Tag::NONE) };
            for _ in 0..run_count {
                let (rest, (first, end)) = (le_u64, le_u64).parse(input)?;
                input = rest;
                set.add_run(source, first, end.wrapping_sub(1)).ok_or(MALFORMED)?;
            }
        }
        Ok((input, set))
    }

    /// The server lists the latest of a domain after its others.
    pub(crate) fn from_mariadb_list(input: &[u8]) -> Parsed<'_, Gtids> {
        const COUNT_BITS: u32 = (1 << 28) - 1;

        let (mut input, count_and_flags) = le_u32(input)?;
        let mut set = Gtids::default();
        for _ in 0..count_and_flags & COUNT_BITS {
            let (rest, (domain, server, sequence)) = (le_u32, le_u32, le_u64).parse(input)?;
            input = rest;
            set.add(&Gtid::mariadb(domain, server, sequence));
        }
        Ok((input, set))
    }

    fn mariadb_state(&self) -> impl Iterator<Item = Gtid> {
        self.domains.iter().flat_map(|(&id, domain)| domain.gtids(id))
    }

    fn has_run(&self, source: &Source, first: u64, last: u64) -> bool {
        let run = self.sources.get(source).and_then(|runs| runs.0.range(..=first).next_back());
        run.is_some_and(|(_, &end)| last <= end)
    }

    fn add_run(&mut self, source: Source, first: u64, last: u64) -> Option<()> {
        let is_valid = 1 <= first && first <= last && last <= MAX_NUMBER;
        is_valid.then(|| self.sources.entry(source).or_default().add(first, last))
    }

    /// Adds what lies between two commas. A tag holds for the runs after it.
    fn add_text(&mut self, text: &str) -> Option<()> {
        let Some((uuid, parts)) = text.split_once(':') else {
            return text.parse().ok().map(|gtid| self.add(&gtid));
        };
        let mut source = Source { uuid: Source::parse_uuid(uuid.trim())?, tag: Tag::NONE };
        for part in parts.split(':').map(str::trim) {
            if let Some(tag) = Tag::new(part.as_bytes()) {
                source.tag = tag;
            } else {
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                self.add_run(source, first.parse().ok()?, last.parse().ok()?)?;
            }
        }
        Some(())
    }
}

impl Runs {
    fn add(&mut self, mut first: u64, mut last: u64) {
        if let Some((&start, &end)) = self.0.range(..=first).next_back()
            && first <= end + 1
        {
            first = start;
            last = last.max(end);
        }
        while let Some((&start, &end)) = self.0.range(first + 1..).next()
            && start <= last + 1
        {
            self.0.remove(&start);
            last = last.max(end);
        }
        self.0.insert(first, last);
    }
}

impl Domain {
    /// The last transaction of each server, with the latest of all at the end.
    fn gtids(&self, id: u32) -> impl Iterator<Item = Gtid> {
        let others =
            self.last_by_server.iter().filter(|(server, _)| **server != self.latest_server);
        let latest = self.last_by_server.get_key_value(&self.latest_server);
        others.chain(latest).map(move |(&server, &sequence)| Gtid::mariadb(id, server, sequence))
    }
}

impl FromStr for Gtids {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Gtids, ParseError> {
        let mut set = Gtids::default();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            set.add_text(item).ok_or(ParseError("a set of GTIDs"))?;
        }
        Ok(set)
    }
}

impl fmt::Display for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut separator, mut uuid) = ("", None);
        for (source, runs) in &self.sources {
            if uuid.replace(source.uuid) != Some(source.uuid) {
                f.write_str(std::mem::replace(&mut separator, ","))?;
                source.write_uuid(f)?;
            }
            source.tag.write(f)?;
            for (first, last) in &runs.0 {
                if first == last { write!(f, ":{first}")? } else { write!(f, ":{first}-{last}")? }
            }
        }
        for gtid in self.mariadb_state() {
            write!(f, "{}{gtid}", std::mem::replace(&mut separator, ","))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Gtids {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gtids({self})")
    }
}
