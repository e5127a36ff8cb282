//! The changes that are on their way to one table's copy.

use tjnl_model::{Fault, Operation, Table, Value};

use crate::cells;
use crate::shape::{Shape, ShapedRow};
use crate::spool::{ListId, Spool};

/// When a change committed, as against the reading of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Before it began, so the source shows the change.
    Before,
    /// Perhaps later, so the source may or may not show it.
    During,
}

/// One thing that is known of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    SourceRow,
    CopyRow,
    /// `number` counts a table's changes from 1.
    Change {
        number: u64,
        edit: Edit,
        timing: Timing,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Edit {
    Insert,
    Update,
    Delete,
}

pub(crate) struct Changes {
    /// Each entry is `fact | index of its form u32 | cells`.
    list: ListId,
    /// The forms that the table has had among the changes, oldest first.
    pub(crate) forms: Vec<Table>,
    pub(crate) count: u64,
    /// A truncate has come before the reading, so the copy's rows no longer matter.
    pub(crate) replace_the_copy: bool,
    /// The numbers of the truncates during the reading.
    pub(crate) truncates: Vec<u64>,
    /// The index of the first form that a change during the reading has.
    first_recent_form: Option<usize>,
}

impl Fact {
    pub(crate) const BYTES: usize = 8;

    /// As bytes, facts sort in the order in which they are judged.
    pub(crate) fn to_bytes(self) -> [u8; Self::BYTES] {
        let code = match self {
            Self::SourceRow => 0,
            Self::CopyRow => 1,
            Self::Change { number, edit, timing } => {
                number << 3 | (edit as u64) << 1 | timing as u64
            }
        };
        code.to_be_bytes()
    }

    /// The fact that `bytes` start with, and the rest.
    pub(crate) fn split_off(bytes: &[u8]) -> (Self, &[u8]) {
        let (code, rest) = bytes.split_first_chunk().expect("each entry is written with a fact");
        let fact = match u64::from_be_bytes(*code) {
            0 => Self::SourceRow,
            1 => Self::CopyRow,
            code => Self::Change {
                number: code >> 3,
                edit: [Edit::Insert, Edit::Update, Edit::Delete][(code >> 1 & 3) as usize],
                timing: [Timing::Before, Timing::During][(code & 1) as usize],
            },
        };
        (fact, rest)
    }
}

impl Changes {
    pub(crate) fn new(spool: &mut Spool) -> Self {
        Self {
            list: spool.new_list(),
            forms: Vec::new(),
            count: 0,
            replace_the_copy: false,
            truncates: Vec::new(),
            first_recent_form: None,
        }
    }

    pub(crate) fn add(
        &mut self,
        spool: &mut Spool,
        (table, operation, values): (&Table, Operation, &[Value<'_>]),
        timing: Timing,
    ) -> Result<(), Fault> {
        self.count += 1;
        if (operation, timing) == (Operation::Truncate, Timing::Before) {
            spool.clear(self.list);
            self.forms.clear();
            self.truncates.clear();
            self.first_recent_form = None;
            self.replace_the_copy = true;
        }
        if self.forms.last().is_none_or(|form| form.id() != table.id()) {
            self.forms.push(table.clone());
        }
        let form = self.forms.len() - 1;
        if timing == Timing::During {
            self.first_recent_form.get_or_insert(form);
        }
        let edit = match operation {
            Operation::Insert | Operation::Snapshot => Edit::Insert,
            Operation::Update => Edit::Update,
            Operation::Delete => Edit::Delete,
            Operation::Truncate => {
                self.truncates.extend((timing == Timing::During).then_some(self.count));
                return Ok(());
            }
        };
        let mut row = Vec::with_capacity(16 * values.len());
        values.iter().for_each(|value| cells::write(&mut row, value));
        let fact = Fact::Change { number: self.count, edit, timing };
        spool.push(self.list, &[&fact.to_bytes(), &(form as u32).to_le_bytes(), &row])
    }

    /// Whether the table was truncated during the reading, or had other columns than `table` has.
    pub(crate) fn reshape(&self, table: &Table) -> bool {
        let recent = &self.forms[self.first_recent_form.unwrap_or(self.forms.len())..];
        !self.truncates.is_empty() || recent.iter().any(|form| form.id() != table.id())
    }

    /// Gives each change but the truncates, with its row in this shape.
    pub(crate) fn replay(
        &self,
        spool: &Spool,
        shape: &Shape,
        mut each: impl FnMut(Fact, &ShapedRow) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mapping =
            |index: usize| shape.mapping(&self.forms[index], &self.forms[index + 1..], &[]);
        let mappings: Vec<_> = (0..self.forms.len()).map(mapping).collect();
        let (mut cursor, mut row) = (spool.cursor(self.list), ShapedRow::default());
        while cursor.advance()? {
            let (fact, rest) = Fact::split_off(cursor.entry());
            let (form, cells) =
                rest.split_first_chunk().expect("each entry is written with a form");
            mappings[u32::from_le_bytes(*form) as usize].shape_cells(cells, &mut row);
            each(fact, &row)?;
        }
        Ok(())
    }
}
