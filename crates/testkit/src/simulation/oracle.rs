//! The judgement: the batches, joined, are the committed transactions, in order, once each.
//! Only a snapshot may stand in for some of them, and it must follow each gap that was accepted.

use std::collections::BTreeMap;
use std::fmt;

use tjnl_model::Fault;

use super::batch::Batch;
use super::counts::{Count, Counts};
use super::database::SNAPSHOT_TABLE;
use super::scenario::Route;
use super::script::{ALTERED_TEXT, Expected, Script, Unit};
use super::violation;

/// All that one queue has published.
pub(super) struct Delivery {
    pub(super) batches: Vec<Batch>,
    /// The batches before which the operator has accepted a gap.
    pub(super) gaps_before: Vec<u64>,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a queue, with accepted gaps before the batches {:?}:", self.gaps_before)?;
        for Batch { number, records, checkpoint, .. } in &self.batches {
            let firsts = records.iter().filter(|record| record.place == 1);
            let firsts: Vec<_> = firsts.map(|record| format!("{:.30}", record.line)).collect();
            write!(f, "\n    batch {number}: {firsts:?}, checkpoint {checkpoint:?}")?;
        }
        Ok(())
    }
}

/// What a reader meets, in order.
enum Met {
    /// With its id, if it is a transaction.
    Unit(Option<u64>, Unit),
    AcceptedGap,
}

pub(super) struct Oracle<'a> {
    pub(super) counts: Counts,
    script: &'a Script,
    /// For each transaction id in any queue, the first record of the transaction that has it.
    owners: BTreeMap<u64, String>,
}

macro_rules! ensure {
    ($condition:expr, $($text:tt)*) => {
        if !$condition {
            return Err(violation(format!($($text)*)));
        }
    };
}

impl<'a> Oracle<'a> {
    pub(super) fn new(script: &'a Script) -> Self {
        Self { counts: Counts::default(), script, owners: BTreeMap::new() }
    }

    /// Judges what the queues of a route, one after the other, have published.
    pub(super) fn judge(&mut self, route: &Route, deliveries: &[Delivery]) -> Result<(), Fault> {
        let expected = self.script.expected(route.split_updates);
        let (mut left, mut is_in_gap) = (Vec::from_iter(&expected), false);
        for met in deliveries.iter().map(join).collect::<Result<Vec<_>, _>>()?.into_iter().flatten()
        {
            let Met::Unit(id, unit) = met else {
                is_in_gap = true;
                continue;
            };
            self.check_id(id, &unit)?;
            if let Some((covered, delivered)) = as_snapshot(&unit) {
                let next = left.first().map_or(usize::MAX, |next| next.commit);
                ensure!(
                    is_in_gap || next >= delivered,
                    "a restart has dropped {}",
                    show(&left[0].unit)
                );
                let before = left.len();
                left = expected.iter().filter(|it| it.commit >= covered).collect();
                ensure!(is_in_gap || left.len() <= before, "a snapshot comes late, or twice");
                is_in_gap = false;
            } else if is_in_gap {
                ensure!(expected.iter().any(|it| it.unit == unit), "altered: {}", show(&unit));
            } else {
                self.take(&mut left, &unit)?;
            }
        }
        ensure!(!is_in_gap, "no snapshot follows a gap");
        ensure!(left.is_empty(), "lost: {}", show(&left[0].unit));
        for batch in deliveries.iter().flat_map(|delivery| &delivery.batches) {
            ensure!(!batch.continues || !route.whole, "a transaction is cut in spite of --whole");
            check_table_changes(batch)?;
            self.counts.add(Count::CutTransactions, batch.continues.into());
            self.counts.add(Count::TableChanges, batch.table_changes.len() as u64);
            self.counts.add(Count::Batches, 1);
        }
        Ok(())
    }

    /// A transaction may overtake an earlier one only if its key is lower. Nothing passes a checkpoint.
    fn take(&mut self, left: &mut Vec<&Expected>, unit: &Unit) -> Result<(), Fault> {
        let Some(at) = left.iter().position(|expected| expected.unit == *unit) else {
            return Err(violation(format!("doubled, altered or not committed: {}", show(unit))));
        };
        let key = left.remove(at).key;
        for passed in &left[..at] {
            let allowed = key.zip(passed.key).is_some_and(|(key, its_key)| key < its_key);
            ensure!(allowed, "{} is lost, or comes after {}", show(&passed.unit), show(unit));
        }
        self.counts.add(Count::Overtakings, (at > 0).into());
        Ok(())
    }

    fn check_id(&mut self, id: Option<u64>, unit: &Unit) -> Result<(), Fault> {
        if let (Some(id), Unit::Transaction(lines)) = (id, unit) {
            // The table, its layout and the key, which queues that split updates share with the others.
            let row = lines[0].split(' ').skip(1).take(3).collect::<Vec<_>>().join(" ");
            let is_own = *self.owners.entry(id).or_insert_with(|| row.clone()) == row;
            ensure!(is_own, "{} has another transaction's id", show(unit));
        }
        Ok(())
    }
}

/// The events that a snapshot covers, and those that must have been delivered before it.
fn as_snapshot(unit: &Unit) -> Option<(usize, usize)> {
    let Unit::Transaction(lines) = unit else { return None };
    match lines[0].split(' ').collect::<Vec<_>>()[..] {
        [_, SNAPSHOT_TABLE, _, covered, delivered] => {
            covered.parse().ok().zip(delivered.parse().ok())
        }
        _ => None,
    }
}

/// A table change names the layout that it brings, and is in the batch that has its row.
fn check_table_changes(batch: &Batch) -> Result<(), Fault> {
    let altered = batch.records.iter().filter(|record| record.line.ends_with(ALTERED_TEXT));
    let layouts: Vec<_> = altered.filter_map(|record| record.line.split(' ').nth(2)).collect();
    ensure!(layouts == batch.table_changes, "batch {} is wrong about table changes", batch.number);
    Ok(())
}

/// Fails unless the manifests tell the truth.
fn join(Delivery { batches, gaps_before }: &Delivery) -> Result<Vec<Met>, Fault> {
    let places: Vec<_> = batches.iter().flat_map(|b| &b.records).map(|r| r.place).collect();
    let starts_at = |index: usize| places.get(index).is_none_or(|&place| place == 1);
    let (mut units, mut records) = (Vec::new(), 0);
    for (batch, number) in batches.iter().zip(1..) {
        ensure!(batch.number == number, "batch {} stands where {number} belongs", batch.number);
        ensure!(batch.continued != starts_at(records), "batch {number} is wrong about its start");
        units.extend(gaps_before.contains(&number).then_some(Met::AcceptedGap));
        let mut ended = 0;
        for record in &batch.records {
            records += 1;
            ensure!(record.seq == records as u64, "record {records} has the seq {}", record.seq);
            if record.place == 1 {
                units.push(Met::Unit(Some(record.transaction), Unit::Transaction(Vec::new())));
            }
            match units.last_mut() {
                Some(Met::Unit(id, Unit::Transaction(lines)))
                    if *id == Some(record.transaction)
                        && record.place == lines.len() as u64 + 1 =>
                {
                    lines.push(record.line.clone());
                }
                _ => return Err(violation(format!("record {records} is out of its place"))),
            }
            ended += u64::from(starts_at(records));
        }
        ensure!(batch.continues != starts_at(records), "batch {number} is wrong about its end");
        ensure!(batch.transactions == ended, "batch {number} miscounts its transactions");
        units.extend(batch.checkpoint.clone().map(|id| Met::Unit(None, Unit::Checkpoint(id))));
    }
    units.extend(
        gaps_before.iter().filter(|&&next| next > batches.len() as u64).map(|_| Met::AcceptedGap),
    );
    Ok(units)
}

fn show(unit: &Unit) -> String {
    match unit {
        Unit::Transaction(lines) => format!("{} records from `{:.30}`", lines.len(), lines[0]),
        Unit::Checkpoint(id) => format!("checkpoint {id}"),
    }
}

#[cfg(test)]
mod tests {
    use super::super::batch::Record;
    use super::super::scenario::Scenario;
    use super::super::script::Event::*;
    use super::*;

    /// Judges batches of the records `(transaction, place)`, after `tamper` has had them.
    fn verdict(cuts: &[&[(u64, u64)]], keyed: bool, tamper: fn(&mut [Batch])) -> String {
        let events = [Insert(2, 1), Insert(1, 1), Delete(1), Commit(1), Commit(2), Checkpoint(7)];
        let script = Script { events: events.into(), keyed, batch_events: 1 };
        let (expected, mut seqs) = (script.expected(false), 1..);
        let mut record = |&(transaction, place): &(u64, u64)| {
            let Unit::Transaction(lines) = &expected[transaction as usize - 1].unit else {
                panic!()
            };
            let line = lines[place as usize - 1].clone();
            Record { seq: seqs.next().unwrap(), transaction, place, line }
        };
        let batch = |(cut, number): (&&[(u64, u64)], u64)| Batch {
            number,
            records: cut.iter().map(&mut record).collect(),
            checksums: Vec::new(),
            checkpoint: (number == cuts.len() as u64).then(|| "7".to_owned()),
            table_changes: Vec::new(),
            transactions: cut.iter().filter(|record| **record != (1, 1)).count() as u64,
            continued: cut.first() == Some(&(1, 2)),
            continues: cut.last() == Some(&(1, 1)),
        };
        let mut batches: Vec<_> = cuts.iter().zip(1..).map(batch).collect();
        tamper(&mut batches);
        let route = Scenario::swept("chain").unwrap().routes[0];
        let judged =
            Oracle::new(&script).judge(&route, &[Delivery { batches, gaps_before: Vec::new() }]);
        judged.map_or_else(|fault| fault.to_string(), |()| "passes".to_owned())
    }

    #[test]
    fn every_kind_of_wrong_output_is_found() {
        let (a, b, c) = ((1, 1), (1, 2), (2, 1));
        let none: fn(&mut [Batch]) = |_| ();
        let check = |found: String, wanted| assert!(found.contains(wanted), "{found}: {wanted}");
        check(verdict(&[&[a, b], &[c]], false, none), "passes");
        check(verdict(&[&[a], &[b, c]], false, none), "passes");
        check(verdict(&[&[c, a, b]], true, none), "passes");
        check(verdict(&[&[c, a, b]], false, none), "comes after");
        check(verdict(&[&[a, b]], true, none), "is lost");
        check(verdict(&[&[a, b], &[c], &[c]], false, none), "doubled");
        check(verdict(&[&[a, b, b, c]], false, none), "out of its place");
        check(verdict(&[&[a, c]], false, |all| all[0].transactions = 2), "altered");
        let cut: &[&[_]] = &[&[a], &[b, c]];
        check(verdict(cut, false, |all| all[0].records[0].line.push('x')), "altered");
        check(verdict(cut, false, |all| all[0].continues = false), "wrong about its end");
        check(verdict(cut, false, |all| all[1].continued = false), "wrong about its start");
        check(verdict(cut, false, |all| all[1].checkpoint = None), "lost: checkpoint");
        check(verdict(cut, false, |all| all[1].number = 1), "stands where");
        check(verdict(cut, false, |all| all[1].records[1].seq = 2), "has the seq");
        check(verdict(cut, false, |all| all[1].transactions = 1), "miscounts");
        check(verdict(cut, false, |all| all[1].table_changes.push("x".into())), "table changes");
        check(
            verdict(cut, false, |all| all[1].records[1].transaction = 1),
            "another transaction's",
        );
        let early: fn(&mut [Batch]) = |all| all[0].checkpoint = all[1].checkpoint.take();
        check(verdict(&[&[a, b], &[c]], true, early), "comes after checkpoint");
    }

    /// Judges batches of one record each: a table change's, or a snapshot's `(covered, delivered)`.
    fn verdict_with_snapshots(units: &[Result<usize, (usize, usize)>], gaps: &[u64]) -> String {
        let script = Script { events: [Alter; 3].into(), keyed: false, batch_events: 1 };
        let expected = script.expected(false);
        let batch = |(unit, number): (&Result<usize, _>, u64)| {
            let (line, table_changes) = match unit.map(|index| (&expected[index].unit, index)) {
                Ok((Unit::Transaction(lines), index)) => {
                    (lines[0].clone(), vec![script.layout(index)])
                }
                Ok(_) => panic!(),
                Err((covered, delivered)) => {
                    (format!("Insert snapshot of1 {covered} {delivered}"), vec![])
                }
            };
            let records = vec![Record { seq: number, transaction: number, place: 1, line }];
            let (continued, continues) = (false, false);
            Batch {
                number,
                records,
                checksums: Vec::new(),
                checkpoint: None,
                table_changes,
                transactions: 1,
                continued,
                continues,
            }
        };
        let batches = units.iter().zip(1..).map(batch).collect();
        let route = Scenario::swept("chain").unwrap().routes[0];
        let judged =
            Oracle::new(&script).judge(&route, &[Delivery { batches, gaps_before: gaps.to_vec() }]);
        judged.map_or_else(|fault| fault.to_string(), |()| "passes".to_owned())
    }

    #[test]
    fn only_a_snapshot_stands_in_for_changes_and_only_an_accepted_gap_excuses_a_repeat() {
        for (units, gaps, wanted) in [
            (&[Ok(0), Err((2, 1)), Ok(2)][..], &[][..], "passes"),
            (&[Ok(0), Ok(0), Err((2, 2)), Ok(2)], &[2], "passes"),
            (&[Ok(0), Ok(0), Err((2, 1)), Ok(2)], &[], "doubled"),
            (&[Ok(0), Err((2, 2)), Ok(2)], &[], "a restart has dropped"),
            (&[Ok(0), Err((2, 1))], &[], "lost"),
            (&[Ok(0), Ok(1), Err((1, 1)), Ok(1), Ok(2)], &[], "comes late"),
            (&[Ok(0), Ok(1), Ok(2)], &[2], "no snapshot follows"),
        ] {
            let found = verdict_with_snapshots(units, gaps);
            assert!(found.contains(wanted), "{found}: {wanted}");
        }
    }
}
