//! Whether a directory has all of a period, and whether that adds up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use tjnl_model::{Checkpoint, some_of};

use super::PeriodCheck;
use super::batch::Check;
use super::chain::missing;
use super::listing::batches_in;
use super::losses::Losses;
use crate::error::{Error, Result};
use crate::manifest::Manifest;
use crate::places::numbered;
use crate::shelf::Shelf;
use crate::tally::{Listing, PeriodTotals, Stretch};

/// What a directory has of one queue.
struct Shelved {
    queue: String,
    /// By number. One that was made again in another format may be there twice.
    batches: BTreeMap<u64, Vec<PathBuf>>,
}

pub(super) fn check_periods(
    check: &mut Check<'_>,
    dir: &Path,
    goal: &Checkpoint,
    only: Option<&str>,
) -> Result<()> {
    let mut queues = queues_in(check.shelf, dir)?;
    queues.retain(|it| only.is_none_or(|only| only.eq_ignore_ascii_case(&it.queue)));
    if queues.is_empty() {
        let of = only.map(|queue| format!(" of {}", queue.escape_debug())).unwrap_or_default();
        check.report(dir, format!("has no batch{of} with a manifest"));
    }
    for shelved in queues {
        match shelved.end_at(check.shelf, goal)? {
            Some((path, end)) => {
                shelved.check(check, path, &end)?;
                if goal.id().is_none() {
                    shelved.report_unreadable_after(check, end.summary.batch)?;
                }
            }
            None => check.report(dir, shelved.lacks(goal)),
        }
    }
    Ok(())
}

/// A directory may hold years of batches, so a manifest is read only where a name has no number.
fn queues_in(shelf: &dyn Shelf, dir: &Path) -> Result<Vec<Shelved>> {
    let mut queues = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for path in batches_in(shelf, dir)? {
        let place = match numbered(&path) {
            Some((queue, batch)) => Some((queue.to_owned(), batch)),
            None => readable(shelf, &path)?.map(|it| (it.queue, it.summary.batch)),
        };
        if let Some((queue, batch)) = place {
            queues.entry(queue).or_default().entry(batch).or_default().push(path);
        }
    }
    Ok(queues.into_iter().map(|(queue, batches)| Shelved { queue, batches }).collect())
}

/// One that cannot be read is reported only if it turns out to be of the period.
fn readable(shelf: &dyn Shelf, path: &Path) -> Result<Option<Manifest>> {
    match Manifest::read(shelf, path) {
        Err(Error::Manifest(..)) => Ok(None),
        // A watcher may take a batch at any time.
        Err(_) if shelf.kind(path).is_ok_and(|kind| kind.is_none()) => Ok(None),
        read => read,
    }
}

impl Shelved {
    /// The last batch that ends at the goal.
    fn end_at(&self, shelf: &dyn Shelf, goal: &Checkpoint) -> Result<Option<(&Path, Manifest)>> {
        for path in self.batches.values().rev().flatten() {
            if let Some(manifest) = readable(shelf, path)?
                && manifest.summary.checkpoint.as_deref() == Some(goal.name())
                && goal.id().is_none_or(|id| manifest.summary.checkpoint_id.as_deref() == Some(id))
            {
                return Ok(Some((path, manifest)));
            }
        }
        Ok(None)
    }

    /// Any of these may end at a later checkpoint of the name that was asked for.
    fn report_unreadable_after(&self, check: &mut Check<'_>, batch: u64) -> Result<()> {
        let later = self.batches.iter().filter(|(later, _)| **later > batch);
        for path in later.flat_map(|(_, paths)| paths) {
            if readable(check.shelf, path)?.is_none() && check.shelf.kind(path)?.is_some() {
                check.report(path, "has no manifest that can be read, and may end a later period");
            }
        }
        Ok(())
    }

    fn lacks(&self, goal: &Checkpoint) -> String {
        let mut runs: Vec<(u64, u64)> = Vec::new();
        for &batch in self.batches.keys() {
            match runs.last_mut() {
                Some((_, last)) if *last + 1 == batch => *last = batch,
                _ => runs.push((batch, batch)),
            }
        }
        let words = |&(first, last): &(u64, u64)| match first == last {
            true => first.to_string(),
            false => format!("{first} to {last}"),
        };
        let id = goal.id().map(|id| format!(" with the id {id:?}")).unwrap_or_default();
        format!(
            "has no batch of {} whose manifest ends at the checkpoint {}{id}: it has yet to be \
             extracted, or was moved away. The batches that are there: {}",
            self.queue.escape_debug(),
            goal.name(),
            some_of(runs.iter().map(words), runs.len() as u64)
        )
    }

    fn check(&self, check: &mut Check<'_>, path: &Path, end: &Manifest) -> Result<()> {
        let (before, last) = (check.found.problems.len(), end.summary.batch);
        let (first, is_start_known) = match &end.period {
            Some(period) => (period.first_batch.min(last), true),
            None => self.start_by_search(check.shelf, end)?,
        };
        let counted_from = end.period.as_ref().map_or(u64::MAX, |it| it.counted_from_batch);
        let mut losses = Losses::default();
        let (sum, unmatched) =
            self.check_batches(check, first..=last, counted_from, &mut losses)?;
        losses.problems().for_each(|(path, problem)| check.report(path, problem));
        let gaps = self.gaps(first, last);
        if !is_start_known {
            let problem = format!(
                "has a manifest of an older release, which does not say where its period starts. \
                 Only the checkpoint before it marks the start, and batch {} is not there to show \
                 that",
                first - 1
            );
            check.report(path, problem);
        } else if !self.batches.get(&last).is_some_and(|paths| paths.iter().any(|it| it == path)) {
            check.report(path, format!("is batch {last}, whatever its name says"));
        } else if let Some(&gap) = gaps.first().filter(|gap| gap.0 == first) {
            check.report(
                path,
                format!("ends a period that lacks its start: {}", missing(&self.queue, gap)),
            );
        }
        // This reports the other gaps.
        check.link();
        let is_intact = check.found.problems.len() == before;
        let totals = match end.period.as_ref().zip(sum).filter(|_| is_intact) {
            Some((stated, sum)) => confirmed(check, path, stated, &sum),
            None => None,
        };
        report_stale(check, path, end);
        check.found.periods.push(PeriodCheck {
            queue: self.queue.clone(),
            checkpoint: end.summary.checkpoint.clone().unwrap_or_default(),
            checkpoint_id: end.summary.checkpoint_id.clone(),
            first_batch: is_start_known.then_some(first),
            last_batch: last,
            missing: gaps,
            totals,
            unmatched_totals: unmatched.into_iter().collect(),
            table_changes: losses.table_changes,
        });
        Ok(())
    }

    /// Returns the sum of those from `counted_from` on, and their unmatched patterns.
    fn check_batches(
        &self,
        check: &mut Check<'_>,
        numbers: RangeInclusive<u64>,
        counted_from: u64,
        losses: &mut Losses,
    ) -> Result<(Option<Stretch>, BTreeSet<String>)> {
        let (mut sum, mut unmatched) = (None::<Stretch>, BTreeSet::new());
        for (&batch, paths) in self.batches.range(numbers) {
            for path in paths {
                let Some(manifest) = check.batch(path)? else { continue };
                losses.add(path, &manifest);
                let Manifest { queue, summary, tables, unmatched_totals, .. } = manifest;
                unmatched.extend(unmatched_totals);
                if (&queue, summary.batch) != (&self.queue, batch) {
                    let (batch, queue) = (summary.batch, queue.escape_debug());
                    check.report(
                        path,
                        format!("is batch {batch} of {queue}, whatever its name says"),
                    );
                } else if batch >= counted_from {
                    let own = Stretch::of(batch, summary.first_seq, &tables.unwrap_or_default());
                    match &mut sum {
                        Some(sum) => sum.add(&own),
                        None => sum = Some(own),
                    }
                }
            }
        }
        Ok((sum, unmatched))
    }

    /// The runs of numbers before `last` that no batch has.
    fn gaps(&self, first: u64, last: u64) -> Vec<(u64, u64)> {
        let (mut next, mut gaps) = (first, Vec::new());
        for batch in self.batches.range(first..last).map(|(&batch, _)| batch).chain([last]) {
            gaps.extend((next < batch).then(|| (next, batch - 1)));
            next = batch.saturating_add(1);
        }
        gaps
    }

    /// Goes back from a batch that does not name its period. Returns the first batch that is known to be
    /// of the period, and whether that is its start.
    fn start_by_search(&self, shelf: &dyn Shelf, end: &Manifest) -> Result<(u64, bool)> {
        let mut first = end.summary.batch;
        while first > 1 {
            let path = self.batches.get(&(first - 1)).and_then(|paths| paths.first());
            match path.map(|path| readable(shelf, path)).transpose()?.flatten() {
                None => return Ok((first, false)),
                Some(earlier) if earlier.summary.checkpoint == end.summary.checkpoint => break,
                Some(_) => first -= 1,
            }
        }
        Ok((first, true))
    }
}

/// The period's totals with every table, if `sum`, which is that of its batches, bears them out.
fn confirmed(
    check: &mut Check<'_>,
    path: &Path,
    stated: &PeriodTotals,
    sum: &Stretch,
) -> Option<PeriodTotals> {
    let mut as_listed = sum.clone();
    as_listed.list_only(stated.tables_listed);
    if (sum.first_seq, sum.counts, sum.counts.records())
        != (stated.first_seq, stated.counts, stated.records)
        || as_listed.tables() != stated.tables
    {
        check.report(
            path,
            "gives totals for its period that are not the sums of its batches' totals",
        );
        return None;
    }
    let complete = stated.totals_from_batch == stated.first_batch;
    Some(PeriodTotals {
        complete,
        tables_listed: Listing::All,
        tables: sum.tables(),
        ..stated.clone()
    })
}

fn report_stale(check: &mut Check<'_>, path: &Path, end: &Manifest) {
    let names = &end.summary.stale_tables;
    if !names.is_empty() {
        let names = some_of(names, names.len() as u64);
        check.report(
            path,
            format!("ends a period whose replay does not give these stale tables: {names}"),
        );
    }
}
