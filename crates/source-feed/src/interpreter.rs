//! Turns lines into a sink's events, passing over those that were fed before.

use std::collections::HashMap;

use tjnl_model::source::{Commit, Sink, TxKey};
use tjnl_model::{Checkpoint, Table};

use crate::error::Refusal;
use crate::exclusions::Exclusions;
use crate::fed::Chain;
use crate::line::{Key, Line, Op};
use crate::position::FeedPosition;
use crate::recognise::{Start, may_declare};
use crate::rows::Rows;
use crate::tables::{Catalog, TableName, name_of};
use crate::transactions::{Place, Transactions};

/// The counted lines up to some point.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub(crate) lines: u64,
    pub(crate) chain: Chain,
    /// As [`Fed::oldest_open`](crate::fed::Fed). It is set only in [`Interpreter::settled`].
    pub(crate) oldest_open: u64,
}

/// The part of a remembered input that was fed before.
struct Repeated {
    lines: u64,
    oldest_open: u64,
    /// `None` if the user vouches for the lines.
    digest: Option<[u8; 16]>,
}

#[derive(Default)]
pub(crate) struct Interpreter {
    /// The progress at the last new commit, rollback or checkpoint, until it goes into a position.
    pub(crate) settled: Option<Progress>,
    /// What `table` lines have declared, until it goes into a position.
    pub(crate) declared: HashMap<TableName, Table>,
    /// Whether any of those lines is past the part that was fed before.
    pub(crate) declared_anew: bool,
    /// An order key is this plus the counted line.
    pub(crate) key_base: u64,
    pub(crate) transactions: Transactions,
    pub(crate) exclusions: Option<Exclusions>,
    /// Set if the input is one that is remembered.
    repeated: Option<Repeated>,
    progress: Progress,
    catalog: Catalog,
    rows: Rows,
    spare: [String; 2],
}

impl Interpreter {
    /// The part that was fed before is put just below the clock. Its keys are then what they were
    /// unless other input came between, and in any case new lines follow everything so far.
    pub(crate) fn new(
        position: &FeedPosition,
        start: Option<&Start>,
        exclusions: Option<Exclusions>,
    ) -> Self {
        let repeated = start.map(|Start { fed, is_vouched_for, .. }| Repeated {
            lines: fed.lines,
            oldest_open: fed.oldest_open,
            digest: (!is_vouched_for).then_some(fed.digest),
        });
        Self {
            key_base: position.clock - repeated.as_ref().map_or(0, |part| part.lines),
            transactions: Transactions::new(position, start),
            exclusions,
            repeated,
            catalog: Catalog::new(position.tables()),
            ..Self::default()
        }
    }

    /// Acts on a line, or does nothing that shows. Returns roughly how many bytes it delivered.
    pub(crate) fn interpret(
        &mut self,
        line: &Line<'_>,
        line_number: u64,
        sink: &mut dyn Sink,
    ) -> Result<usize, Refusal> {
        let is_new = !self.is_repeating();
        let place = Place { counted: self.progress.lines + 1, line_number, is_new };
        let mut delivered = 0;
        let mut settles = false;
        match line.op {
            Op::Insert | Op::Update | Op::Delete | Op::Truncate => {
                delivered = self.change(line, place, sink)?;
                settles = line.token(Key::Tx).is_none();
            }
            Op::Begin => _ = self.transactions.join(line, place)?,
            Op::Commit | Op::Rollback => {
                self.end(line, is_new, sink)?;
                settles = true;
            }
            Op::Checkpoint => {
                let [name, id] = &mut self.spare;
                let name = line.get(Key::Name, name).unwrap_or_default();
                let checkpoint = Checkpoint::new(name, line.get(Key::Id, id))?;
                if is_new {
                    sink.checkpoint(&checkpoint)?;
                }
                settles = true;
            }
            Op::Table => {
                self.declare(line, is_new, sink)?;
                if may_declare(line.text.as_bytes()) {
                    return Ok(0);
                }
            }
        }
        self.count(line, settles && is_new)?;
        Ok(delivered)
    }

    /// Whether the next line was fed before.
    pub(crate) fn is_repeating(&self) -> bool {
        self.repeated.as_ref().is_some_and(|part| self.progress.lines < part.lines)
    }

    /// The counted line from which changes may be wanted, though they were read before.
    fn wanted_from(&self) -> u64 {
        self.repeated.as_ref().map_or(0, |part| part.oldest_open)
    }

    fn count(&mut self, line: &Line<'_>, mut settles: bool) -> Result<(), Refusal> {
        let progress = &mut self.progress;
        progress.lines += 1;
        let lines = progress.lines;
        let oldest_open = || self.transactions.oldest().unwrap_or(lines + 1);
        if let Some(part) = &self.repeated {
            progress.chain.add(line.text.as_bytes());
            if lines == part.lines {
                match part.digest {
                    Some(digest) if digest == progress.chain.digest() => {}
                    // The lines as they are now take the place of those that were fed.
                    None if oldest_open() == part.oldest_open => settles = true,
                    _ => return Err(Refusal::Mismatch),
                }
            }
        }
        if settles {
            self.settled = Some(Progress { oldest_open: oldest_open(), ..progress.clone() });
        }
        Ok(())
    }

    fn declare(
        &mut self,
        line: &Line<'_>,
        is_new: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), Refusal> {
        let is_wanted = is_new || self.progress.lines >= self.wanted_from();
        let shape = self.catalog.declare(line)?;
        let table = &shape.table;
        if let Some(exclusions) = &mut self.exclusions {
            if is_wanted {
                exclusions.declare(table)?;
            }
            exclusions.tell_apart(table, self.progress.lines);
        }
        if is_new {
            sink.table(table)?;
            (shape.announced, self.declared_anew) = (true, true);
        }
        self.declared.insert(name_of(table), table.clone());
        Ok(())
    }

    fn change(
        &mut self,
        line: &Line<'_>,
        place: Place,
        sink: &mut dyn Sink,
    ) -> Result<usize, Refusal> {
        let wanted_from = self.wanted_from();
        let open = self.transactions.join(line, place)?;
        let first = open.as_ref().map(|open| open.first);
        let shape = self.catalog.find(line)?;
        shape.learn(line, &mut self.spare[0])?;
        if !place.is_new && first.is_none_or(|first| first < wanted_from) {
            return Ok(0);
        }
        if !shape.vetted
            && line.op != Op::Truncate
            && let Some(exclusions) = &mut self.exclusions
        {
            exclusions.vet(shape, line)?;
            shape.vetted = true;
        }
        self.rows.load(line, shape)?;
        if !std::mem::replace(&mut shape.announced, true) {
            sink.table(&shape.table)?;
        }
        let tx = TxKey(first.unwrap_or(place.counted));
        self.rows.deliver(line, |change| sink.change(tx, &shape.table, change))?;
        match open {
            Some(open) => open.has_changes = true,
            None => sink.commit(tx, self.commit_at(place.counted))?,
        }
        Ok(self.rows.bytes())
    }

    fn end(&mut self, line: &Line<'_>, is_new: bool, sink: &mut dyn Sink) -> Result<(), Refusal> {
        let name = line.get(Key::Tx, &mut self.spare[0]).unwrap_or_default();
        let Some(open) = self.transactions.end(name, is_new) else {
            return if is_new { self.transactions.end_left_open(name, line.op) } else { Ok(()) };
        };
        // One that committed in an earlier run may have been delivered beside those still open.
        if line.op == Op::Commit && is_new {
            sink.commit(TxKey(open.first), self.commit_at(open.last))?;
        } else {
            sink.rollback(TxKey(open.first))?;
        }
        Ok(())
    }

    fn commit_at(&self, last_change: u64) -> Commit {
        let mut commit = Commit::default();
        commit.order_key = Some(self.key_base + last_change);
        commit
    }
}
