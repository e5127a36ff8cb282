//! The layouts that a queue has been asked for, and those that one batch uses.

use std::collections::{BTreeMap, BTreeSet};

use tjnl_codec::fixed::{LayoutSet, Place};
use tjnl_codec::{Layout, LayoutId, Run};
use tjnl_model::printable;

use crate::error::{Error, Failure};
use crate::messages::Messages;

/// Each set is as long as the list of tables, and every change of a layout makes another.
const MAX_KEPT_SETS: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Layouts {
    layouts: BTreeMap<LayoutId, Layout>,
    sets: BTreeMap<LayoutId, LayoutSet>,
}

/// What a record is read under, and has not been fetched.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Missing {
    Layout(LayoutId),
    Set(LayoutId),
}

/// What a batch's manifest must say for its records to be read.
#[derive(Debug, Default)]
pub(crate) struct Used {
    pub(crate) layouts: BTreeMap<LayoutId, Layout>,
    pub(crate) runs: Vec<Run>,
    /// The last fixed record's transaction, and its place there.
    last: Option<(u64, u64)>,
}

impl Layouts {
    #[inline]
    pub(crate) fn layout(&self, id: LayoutId) -> Option<&Layout> {
        self.layouts.get(&id)
    }

    pub(crate) fn set(&self, id: LayoutId) -> Option<&LayoutSet> {
        self.sets.get(&id)
    }

    pub(crate) fn fetch(&mut self, from: &mut dyn Messages, what: Missing) -> Result<(), Failure> {
        let id = match what {
            Missing::Layout(id) => return self.fetch_layout(from, id).map(drop),
            Missing::Set(id) => id,
        };
        let stored = from.attached(&LayoutSet::attachment_name(id))?;
        let set = stored.map(|stored| LayoutSet::parse(&stored, |id| self.fetch_layout(from, id)));
        let set = set.transpose()?.filter(|set| set.id() == id).ok_or(Error::NoLayout(id))?;
        if self.sets.len() >= MAX_KEPT_SETS {
            self.sets.clear();
        }
        self.sets.insert(id, set);
        Ok(())
    }

    fn fetch_layout(&mut self, from: &mut dyn Messages, id: LayoutId) -> Result<Layout, Failure> {
        if let Some(known) = self.layouts.get(&id) {
            return Ok(known.clone());
        }
        let stored = from.attached(&id.attachment_name())?;
        let layout = stored.as_deref().map(Layout::parse).transpose()?;
        let layout = layout.filter(|layout| layout.id() == id).ok_or(Error::NoLayout(id))?;
        self.layouts.insert(id, layout.clone());
        Ok(layout)
    }
}

impl Used {
    pub(crate) fn add_layout(&mut self, layout: &Layout) {
        self.layouts.insert(layout.id(), layout.clone());
    }

    /// A fixed record does not name its layout, so a program that was compiled for one would misread the other.
    pub(crate) fn warn_of_altered_tables(&self, batch: u64) {
        let mut seen = BTreeSet::new();
        let fixed = self.layouts.values().filter(|layout| layout.form().is_some());
        let mut names = fixed.map(|it| (it.origin(), it.table().schema(), it.table().name()));
        if let Some((.., table)) = names.find(|name| !seen.insert(*name)) {
            tracing::warn!(
                "batch {batch} has records of {} in more than one fixed layout, since its columns or \
                 widths have changed. A program that was compiled for one of them cannot read all of \
                 this batch",
                printable(table)
            );
        }
    }

    /// Starts a run wherever a reader could not tell the record's set or place from the one before.
    pub(crate) fn add_fixed_record(&mut self, set: &LayoutSet, place: Place, transaction_id: u64) {
        let expected = match self.last.replace((transaction_id, place.in_transaction)) {
            Some((last, last_place)) if last == transaction_id => last_place + 1,
            _ => 1,
        };
        let goes_on = |run: &Run| run.set.id() == set.id() && run.first.merged == place.merged;
        if place.in_transaction != expected || !self.runs.last().is_some_and(goes_on) {
            self.runs.push(Run { first: place, set: set.clone() });
        }
    }
}
