//! Tells which input this is, and how much of it has been fed before.
//!
//! An input is looked up by its [`Identity`], and compared by a digest of its *counted* lines. Blank
//! lines, line ends and `table` lines do not count, so an editor may change those freely.

use std::cmp::Reverse;
use std::io;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::FeedError;
use crate::fed::{Chain, Fed, Identity};
use crate::input::{Input, Scan};
use crate::json::Scanner;
use crate::line::{Op, Parser};
use crate::position::FeedPosition;

/// A quick test that every uncounted `table` line passes, which spares parsing the others.
pub(crate) fn may_declare(line: &[u8]) -> bool {
    static SPELLINGS: LazyLock<[Finder<'static>; 2]> =
        LazyLock::new(|| [Finder::new("olumns\""), Finder::new("OLUMNS\"")]);
    SPELLINGS.iter().any(|finder| finder.find(line).is_some())
}

/// Where a remembered input goes on.
pub(crate) struct Start {
    pub(crate) fed: Fed,
    /// Its place among the position's inputs, once it has one.
    pub(crate) slot: Option<usize>,
    /// Whether the user's word stands in for the digest.
    pub(crate) is_vouched_for: bool,
}

/// An input that is to be remembered.
pub(crate) struct Candidate<'a> {
    pub(crate) name: &'a str,
    pub(crate) identity: Identity,
    /// What it would be known by if it had no id.
    pub(crate) without_id: Option<Identity>,
    /// Whether it is as old as a file that has been forgotten.
    pub(crate) is_old: bool,
    /// How many of its lines the user says were fed.
    pub(crate) skip: Option<u64>,
}

impl Candidate<'_> {
    pub(crate) fn recognise(
        &self,
        input: &mut Input,
        position: &mut FeedPosition,
    ) -> Result<Start, FeedError> {
        let (inputs, identity) = (&mut position.inputs, self.identity);
        let by_name = inputs.iter().rposition(|fed| fed.identity.name == identity.name);
        let by_inode = inputs.iter().rposition(|fed| fed.identity.inode == identity.inode);
        let known: Vec<_> =
            by_name.into_iter().chain(by_inode.filter(|_| !identity.is_id())).collect();
        let unreadable = |error| FeedError::Io { input: self.name.to_owned(), error };
        if identity.is_id()
            && known.is_empty()
            && self.skip.is_none()
            && let Some(lines) = self.fed_without_id(input, inputs).map_err(unreadable)?
        {
            return Err(FeedError::FedWithoutId { input: self.name.to_owned(), lines });
        }
        let prefixes = self.prefixes(input, inputs, &known).map_err(unreadable)?;
        let lines_of = |index: &usize| inputs[*index].lines;
        let own =
            known.iter().copied().filter(|index| prefixes.contains(index)).max_by_key(lines_of);
        let own_lines = own.as_ref().map_or(0, lines_of);

        let input = self.name.to_owned();
        if let Some(lines) = self.skip.filter(|&lines| lines > own_lines) {
            let origin = known.iter().rev().chain(&prefixes).find(|index| lines_of(index) == lines);
            let origin = *origin.ok_or(FeedError::Skip { input, lines })?;
            // The origin stays known, but what it left open is now this input's to end.
            let mut left_open = std::mem::take(&mut inputs[origin].left_open);
            if let Some(own) = own {
                left_open.append(&mut inputs[own].left_open);
            }
            let fed = Fed { identity, left_open, ..inputs[origin].clone() };
            return Ok(Start { fed, slot: own, is_vouched_for: true });
        }
        if let (None, Some(index)) = (own, known.last()) {
            return Err(FeedError::Different { input, lines: lines_of(index) });
        }
        // A known file may have caught up with a copy of it that was fed further.
        let is_copied = |index: &&usize| own_lines == 0 || !inputs[**index].identity.is_id();
        let longest = prefixes.iter().filter(is_copied).map(lines_of).max().unwrap_or(0);
        if longest > own_lines && !identity.is_id() && self.skip != Some(own_lines) {
            return Err(FeedError::Copy { input, lines: longest });
        }
        if own.is_none() && (self.is_old || position.forgotten.contains(&identity.name)) {
            return Err(FeedError::TooOld { input });
        }
        let fed = own.map_or_else(Fed::default, |index| inputs[index].clone());
        Ok(Start { fed: Fed { identity, ..fed }, slot: own, is_vouched_for: false })
    }

    /// How many lines of this very file were fed with no id, if it still starts with those.
    fn fed_without_id(&self, input: &mut Input, inputs: &[Fed]) -> io::Result<Option<u64>> {
        let Some(file) = self.without_id else { return Ok(None) };
        let is_this_file = |index: &usize| {
            let Fed { identity, lines, .. } = &inputs[*index];
            *lines > 0 && identity.inode == file.inode
        };
        let found = compare(input, inputs, (0..inputs.len()).filter(is_this_file).collect())?;
        Ok(found.into_iter().map(|index| inputs[index].lines).max())
    }

    /// The inputs whose fed part this one starts with.
    fn prefixes(
        &self,
        input: &mut Input,
        inputs: &[Fed],
        known: &[usize],
    ) -> io::Result<Vec<usize>> {
        let known = known.iter().copied();
        if !input.is_stored() {
            // It can be read only once, so it is compared as it is fed.
            return Ok(known.filter(|&index| self.skip != Some(inputs[index].lines)).collect());
        }
        match self.identity.is_id() && self.skip.is_none() {
            true => compare(input, inputs, known.collect()),
            false => compare(input, inputs, (0..inputs.len()).collect()),
        }
    }
}

/// Those of the inputs `ahead` whose fed part `input` starts with.
fn compare(input: &mut Input, inputs: &[Fed], mut ahead: Vec<usize>) -> io::Result<Vec<usize>> {
    let mut found: Vec<_> = ahead.extract_if(.., |index| inputs[*index].lines == 0).collect();
    if ahead.is_empty() {
        return Ok(found);
    }
    ahead.sort_by_key(|&index| Reverse(inputs[index].lines));
    let (mut lines, mut chain, mut parser) = (0, Chain::default(), Parser::default());
    input.scan(|line, is_ended| {
        let is_cut = !is_ended && parser.parse(first_object(line)).is_err();
        if is_cut || may_declare(line) && parser.parse(line).is_ok_and(|it| it.op == Op::Table) {
            return Scan::More;
        }
        lines += 1;
        let mut digest = None;
        while let Some(index) = ahead.pop_if(|index| inputs[*index].lines == lines) {
            let digest = digest.get_or_insert_with(|| {
                let mut chain = chain.clone();
                chain.add(first_object(line));
                chain.digest()
            });
            if inputs[index].digest == *digest {
                found.push(index);
            }
        }
        chain.add(line);
        if ahead.is_empty() { Scan::Enough } else { Scan::More }
    })?;
    Ok(found)
}

/// Appending to a file that lacked its last newline joins two lines. It is still the same file,
/// and is to be stopped at that line.
fn first_object(line: &[u8]) -> &[u8] {
    let text = line.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    Scanner::new(text).value().map_or(line, |object| object.raw(text).as_bytes())
}
