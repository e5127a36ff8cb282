//! Decides whether one key is in step, from its rows and its changes. No I/O.

use crate::cells;
use crate::changes::{Edit, Fact, Timing};
use crate::report::Mismatch;

/// How a key is judged.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    pub(crate) has_key: bool,
    /// The source was read over a time, so a row that was written meanwhile may be missed or come twice.
    pub(crate) source_moved: bool,
    /// The numbers of the truncates during the reading.
    pub(crate) truncates: &'a [u64],
}

/// Takes the facts of one key, in their order. Rows are given without their key's cells.
#[derive(Default)]
pub(crate) struct Judge {
    source_rows: i64,
    copy_rows: i64,
    source: Option<Vec<u8>>,
    /// With the changes so far.
    copy: Option<Vec<u8>>,
    last_number: u64,
    /// The source has the row as the copy has it at some place during the reading.
    has_matched: bool,
    /// A change found no row, or an insert found one. It would stop the applier.
    drift: Option<Mismatch>,
    count: Count,
}

/// How the changes move the number of a key's rows.
#[derive(Default)]
struct Count {
    now: i64,
    least: i64,
    most: i64,
    /// The sum of the changes before the reading.
    before: i64,
    inserts_during: i64,
    deletes_during: i64,
    is_written_during: bool,
    is_truncated: bool,
}

#[derive(Default)]
pub(crate) struct Verdict {
    /// By how much the changes move the number of rows that was read on each side.
    pub(crate) source_growth: i64,
    pub(crate) copy_growth: i64,
    /// In what way how many rows differ.
    pub(crate) mismatch: Option<(Mismatch, u64)>,
    /// The indexes of the altered columns, among those outside the key.
    pub(crate) columns: Vec<usize>,
    pub(crate) is_in_flux: bool,
}

impl Judge {
    pub(crate) fn take(&mut self, rules: Rules<'_>, fact: Fact, row: &[u8]) {
        match fact {
            Fact::SourceRow => {
                self.source_rows += 1;
                self.source.get_or_insert_with(|| row.to_vec());
            }
            Fact::CopyRow => {
                self.copy_rows += 1;
                self.count.add(1);
                if self.copy.is_none() || self.source.as_deref() == Some(row) {
                    self.copy = Some(row.to_vec());
                }
            }
            Fact::Change { number, edit, timing } => {
                self.pass_truncates_before(number, rules);
                self.count.change(edit, timing);
                self.has_matched |= timing == Timing::During && self.is_alike();
                self.apply(edit, row);
            }
        }
    }

    pub(crate) fn verdict(mut self, rules: Rules<'_>) -> Verdict {
        self.pass_truncates_before(u64::MAX, rules);
        if rules.has_key { self.verdict_by_values(rules) } else { self.verdict_by_count() }
    }

    fn pass_truncates_before(&mut self, number: u64, rules: Rules<'_>) {
        let next = rules.truncates.partition_point(|&truncate| truncate < self.last_number);
        if rules.truncates.get(next).is_some_and(|&truncate| truncate < number) {
            self.has_matched |= self.is_alike() || self.source.is_none();
            self.copy = None;
            self.drift = None;
            self.count.truncate();
        }
        self.last_number = number;
    }

    fn apply(&mut self, edit: Edit, row: &[u8]) {
        self.copy = match (edit, self.copy.take()) {
            (Edit::Insert, old) => {
                self.drift = self.drift.or(old.map(|_| Mismatch::Extra));
                Some(row.to_vec())
            }
            (Edit::Update, Some(old)) => {
                let pairs = cells::split(row).zip(cells::split(&old));
                let kept = pairs.map(|(new, old)| if cells::is_known(new) { new } else { old });
                Some(kept.flatten().copied().collect())
            }
            (Edit::Delete, Some(_)) => None,
            (_, None) => {
                self.drift.get_or_insert(Mismatch::Missing);
                None
            }
        };
    }

    fn is_alike(&self) -> bool {
        self.source.is_some() == self.copy.is_some() && self.altered_columns().next().is_none()
    }

    fn altered_columns(&self) -> impl Iterator<Item = usize> {
        let [source, copy] =
            [&self.source, &self.copy].map(|row| row.as_deref().unwrap_or_default());
        let pairs = cells::split(source).zip(cells::split(copy)).enumerate();
        pairs
            .filter(|(_, (source, copy))| source != copy && cells::is_known(copy))
            .map(|(at, _)| at)
    }

    fn verdict_by_values(self, rules: Rules<'_>) -> Verdict {
        let was_overlooked =
            rules.source_moved && self.count.is_written_during && self.source_rows != 1;
        // Only a damaged index lets a source repeat a key.
        let is_repeated = self.source_rows > 1 && !was_overlooked;
        let is_in_step = !is_repeated && (self.has_matched || was_overlooked || self.is_alike());
        let repeats = if self.count.is_truncated { 0 } else { (self.copy_rows - 1).max(0) };
        let in_copy = i64::from(self.copy.is_some());
        let mismatch = match (self.drift, &self.source, &self.copy) {
            _ if repeats > 0 => Some(Mismatch::Extra),
            (Some(drift), ..) => Some(drift),
            _ if is_in_step => None,
            _ if is_repeated => Some(Mismatch::Missing),
            (_, None, _) => Some(Mismatch::Extra),
            (_, _, None) => Some(Mismatch::Missing),
            _ => Some(Mismatch::Altered),
        };
        let is_altered = mismatch == Some(Mismatch::Altered);
        let rows =
            if repeats > 0 { repeats + i64::from(!is_in_step && self.source.is_none()) } else { 1 };
        Verdict {
            source_growth: if is_in_step && self.drift.is_none() {
                in_copy - self.source_rows
            } else {
                0
            },
            copy_growth: in_copy + repeats - self.copy_rows,
            mismatch: mismatch.map(|mismatch| (mismatch, rows.unsigned_abs())),
            columns: self.altered_columns().filter(|_| is_altered).collect(),
            is_in_flux: false,
        }
    }

    fn verdict_by_count(self) -> Verdict {
        let Count {
            now, least, most, before, inserts_during, deletes_during, is_truncated, ..
        } = self.count;
        // The rows that deletes would not find are missing, whatever the source has left.
        let unfound = -least;
        let at_start = self.copy_rows + unfound + before;
        let low = if is_truncated { 0 } else { at_start - deletes_during };
        let high = at_start + inserts_during;
        let surplus = self.source_rows - self.source_rows.clamp(low.min(high), high);
        let missing = unfound + surplus;
        let mismatch = if missing > 0 { Mismatch::Missing } else { Mismatch::Extra };
        let rows = if missing == 0 { unfound } else { missing.abs() };
        Verdict {
            source_growth: (now + unfound + surplus).max(0) - self.source_rows,
            copy_growth: now + unfound - self.copy_rows,
            mismatch: (rows > 0).then_some((mismatch, rows.unsigned_abs())),
            columns: Vec::new(),
            is_in_flux: low < high && most.max(self.source_rows) > 1,
        }
    }
}

impl Count {
    fn add(&mut self, rows: i64) {
        self.now += rows;
        self.least = self.least.min(self.now);
        self.most = self.most.max(self.now);
    }

    fn change(&mut self, edit: Edit, timing: Timing) {
        let rows = match edit {
            Edit::Insert => 1,
            Edit::Update => 0,
            Edit::Delete => -1,
        };
        self.add(rows);
        self.is_written_during |= timing == Timing::During;
        match (timing, edit) {
            (Timing::Before, _) => self.before += rows,
            (Timing::During, Edit::Delete) => self.deletes_during += 1,
            (Timing::During, _) => self.inserts_during += rows,
        }
    }

    fn truncate(&mut self) {
        self.now = 0;
        self.least = 0;
        self.is_truncated = true;
    }
}
