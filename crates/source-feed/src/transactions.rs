//! The transactions that are open in this input, and those that earlier ones left open.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::error::{Refusal, excerpt, refuse};
use crate::fed::LeftOpen;
use crate::line::{Key, Line, Op};
use crate::position::FeedPosition;
use crate::recognise::Start;

const MAX_OPEN: usize = 100_000;
const MAX_NAME_BYTES: usize = 256;

/// Where a line is in its input.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) counted: u64,
    pub(crate) line_number: u64,
    /// Whether it is past the part that was fed before.
    pub(crate) is_new: bool,
}

/// A transaction that has not ended. `first` and `last` are counted lines, and `first` is its key.
#[derive(Clone, Copy)]
pub(crate) struct Open {
    pub(crate) first: u64,
    pub(crate) last: u64,
    pub(crate) has_changes: bool,
    line_number: u64,
    opening: u64,
}

#[derive(Default)]
pub(crate) struct Transactions {
    /// Those of earlier inputs that this one has rolled back, until they go out of the position.
    pub(crate) abandoned: BTreeSet<String>,
    /// Each name's index in `open`, whose `vacant` places are used again.
    indexes: HashMap<String, usize>,
    open: Vec<Open>,
    vacant: Vec<usize>,
    firsts: BTreeSet<u64>,
    /// What this input left open when it was last fed, and has not ended since.
    own: LeftOpen,
    /// What other inputs left open. Only they hold the first lines of these.
    foreign: HashSet<String>,
    /// Whether [`left_open`](Self::left_open) may have changed.
    is_touched: bool,
    spare: String,
}

impl Transactions {
    pub(crate) fn new(position: &FeedPosition, start: Option<&Start>) -> Self {
        Self {
            own: start.map(|start| start.fed.left_open.clone()).unwrap_or_default(),
            foreign: position.left_open_by_others(start.and_then(|it| it.slot)).cloned().collect(),
            ..Self::default()
        }
    }

    /// The first line of the oldest that is open.
    pub(crate) fn oldest(&self) -> Option<u64> {
        self.firsts.first().copied()
    }

    /// Adds the line to the transaction that it names, if any.
    pub(crate) fn join(
        &mut self,
        line: &Line<'_>,
        place: Place,
    ) -> Result<Option<&mut Open>, Refusal> {
        let Some(name) = line.get(Key::Tx, &mut self.spare) else { return Ok(None) };
        if let Some(&index) = self.indexes.get(name) {
            let open = &mut self.open[index];
            if line.op == Op::Begin {
                let (name, since) = (excerpt(name), open.line_number);
                refuse!("transaction \"{name}\" is open since line {since}; end it first");
            }
            open.last = place.counted;
            self.is_touched |= !open.has_changes;
            return Ok(Some(open));
        }
        if name.len() > MAX_NAME_BYTES {
            refuse!("\"tx\" is over {MAX_NAME_BYTES} bytes long; shorten it");
        }
        if self.indexes.len() == MAX_OPEN {
            refuse!(
                "{MAX_OPEN} transactions are open already; commit or roll back each, or leave \
                 \"tx\" out of a change that stands alone"
            );
        }
        let opening = hash(line.text);
        let may_be_the_rest = match self.own.get(name) {
            Some(own) => *own != opening,
            None => self.foreign.contains(name),
        };
        if may_be_the_rest && place.is_new && line.op != Op::Begin {
            return Err(only_the_rest(name));
        }
        let Place { counted, line_number, .. } = place;
        let open = Open { first: counted, last: counted, has_changes: false, line_number, opening };
        let index = self.vacant.pop().unwrap_or(self.open.len());
        match self.open.get_mut(index) {
            Some(vacant) => *vacant = open,
            None => self.open.push(open),
        }
        self.indexes.insert(name.to_owned(), index);
        self.firsts.insert(counted);
        self.is_touched = true;
        Ok(Some(&mut self.open[index]))
    }

    /// Ends a transaction, if it is open in this input.
    pub(crate) fn end(&mut self, name: &str, is_new: bool) -> Option<Open> {
        let index = self.indexes.remove(name)?;
        self.vacant.push(index);
        self.is_touched = true;
        self.firsts.remove(&self.open[index].first);
        if is_new {
            self.own.remove(name);
        }
        Some(self.open[index])
    }

    /// Takes the end of a transaction that is not open in this input. One that an earlier input
    /// left open can only be rolled back.
    pub(crate) fn end_left_open(&mut self, name: &str, op: Op) -> Result<(), Refusal> {
        if !self.own.contains_key(name) && !self.foreign.contains(name) {
            return Ok(());
        }
        if op == Op::Commit {
            return Err(only_the_rest(name));
        }
        self.own.remove(name);
        self.foreign.remove(name);
        self.abandoned.insert(name.to_owned());
        self.is_touched = true;
        Ok(())
    }

    /// What this input leaves open if it stops here, unless that is as it was when last asked.
    pub(crate) fn left_open(&mut self) -> Option<LeftOpen> {
        std::mem::take(&mut self.is_touched).then(|| {
            let mut left = self.own.clone();
            let changed = self.named().filter(|(_, open)| open.has_changes);
            left.extend(changed.map(|(name, open)| (name.clone(), open.opening)));
            left
        })
    }

    /// Names the oldest few that are open, each with the number of its first line.
    pub(crate) fn describe(&self) -> String {
        const SHOWN: usize = 5;
        let mut open: Vec<_> = self.named().map(|(name, tx)| (tx.line_number, name)).collect();
        open.sort_unstable();
        let describe =
            |(line, name): &(u64, &String)| format!("\"{}\" (line {line})", excerpt(name));
        let list = open.iter().take(SHOWN).map(describe).collect::<Vec<_>>().join(", ");
        match open.len().saturating_sub(SHOWN) {
            0 => list,
            more => format!("{list} and {more} more"),
        }
    }

    fn named(&self) -> impl Iterator<Item = (&String, &Open)> {
        self.indexes.iter().map(|(name, &index)| (name, &self.open[index]))
    }
}

fn only_the_rest(name: &str) -> Refusal {
    Refusal::Bad(format!(
        "an earlier input left transaction \"{}\" open, so this may be only the rest of it. Put a \
         \"rollback\" line for it before this line. If it has earlier lines, repeat them after \
         the \"rollback\" line",
        excerpt(name)
    ))
}

/// FNV-1a of a line without its white space, which a tool that mends another line may change.
fn hash(line: &str) -> u64 {
    let bytes = line.bytes().filter(|byte| !byte.is_ascii_whitespace());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}
