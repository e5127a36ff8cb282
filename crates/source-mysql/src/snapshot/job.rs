//! Which names one snapshot sends, and what that settles.

use std::collections::BTreeSet;

use tjnl_model::source::{Change, Commit, Sink, TxKey};
use tjnl_model::{Fault, Response};

use crate::ledger::{Answer, Debt, Urgency};
use crate::position::Position;
use crate::site::Site;
use crate::stream::Flow;

/// What one snapshot is to send.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub(crate) tables: BTreeSet<String>,
    /// The names that are only truncated, since no table has them.
    pub(crate) vacated: BTreeSet<String>,
    /// The index of the request that it serves.
    pub(crate) request: Option<usize>,
    pub(crate) is_first: bool,
}

impl Job {
    /// What is owed with at least this urgency, or asked for, and can be sent.
    pub(crate) fn next(position: &Position, site: &Site, urgency: Urgency) -> Option<Self> {
        let (ledger, progress) = (&position.ledger, &position.progress);
        let can_be_sent = |name: &&String| !ledger.is_obstructed(name);
        let is_due = |(name, debt): &(&String, &Debt)| {
            progress.awaits_first_snapshot
                || debt.urgency >= urgency
                    && debt.response(&site.owner.scope, name) == Response::Resend
        };
        let mut names: BTreeSet<_> = ledger
            .debts()
            .iter()
            .filter(is_due)
            .map(|(name, _)| name)
            .filter(can_be_sent)
            .collect();
        let is_owing = progress.awaits_first_snapshot || !names.is_empty();
        // What is owed goes to every queue, so a snapshot for one queue comes after it.
        let request = progress.snapshots.iter().position(|asked| {
            (!is_owing || asked.only_queue.is_none())
                && (asked.tables.is_empty() || asked.tables.iter().any(|name| can_be_sent(&name)))
        });
        if let Some(asked) = request.map(|at| &progress.snapshots[at]) {
            names.extend(asked.tables.iter().filter(can_be_sent));
            let answered = ledger
                .debts()
                .iter()
                .filter(|(name, it)| it.answer == Answer::Asked && !ledger.has_table(name));
            names.extend(answered.map(|(name, _)| name).filter(|_| asked.only_queue.is_none()));
        }
        let is_in_doubt =
            |name: &String| ledger.debts().get(name).is_some_and(|debt| debt.may_have_table);
        let is_there =
            |name: &String| ledger.has_table(name) && site.takes(name) || is_in_doubt(name);
        let (tables, vacated) = names.into_iter().cloned().partition(is_there);
        (is_owing || request.is_some()).then_some(Self {
            tables,
            vacated,
            request,
            is_first: progress.awaits_first_snapshot,
        })
    }

    /// Truncates the names that have gone, commits, and enters that in the position. The `inexact` tables
    /// stay owed: they show a cascade that comes later in the log.
    pub(super) fn finish(
        self,
        flow: &mut Flow,
        key: TxKey,
        (mut sent, inexact): (BTreeSet<String>, &BTreeSet<String>),
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let Position { ledger, progress } = &mut flow.position;
        let asked = self.request.map(|at| &progress.snapshots[at]);
        let mut commit = Commit::default();
        commit.only_queue = asked.and_then(|asked| asked.only_queue.clone());
        for name in self.vacated {
            if let Some(table) = ledger.last_given(&name)?.filter(|_| commit.only_queue.is_none()) {
                sink.change(key, &table, Change::Truncate)?;
            }
            sent.insert(name);
        }
        for name in sent.iter().filter(|_| commit.only_queue.is_none()) {
            let is_answered =
                ledger.debts().get(name).is_some_and(|debt| debt.answer == Answer::Asked);
            let report = ledger.note_sent(name).filter(|_| !progress.awaits_first_snapshot);
            commit.table_changes.extend(report.map(|mut change| {
                change.resent = true;
                change.by_policy &=
                    !is_answered && !asked.is_some_and(|asked| asked.tables.contains(name));
                tracing::info!("{change}; it is sent anew");
                change
            }));
        }
        inexact.iter().for_each(|name| ledger.owe(name, Debt::of_cascade()));
        if let Some(at) = self.request {
            progress.snapshots[at].tables.retain(|name| !sent.contains(name));
            if progress.snapshots[at].tables.is_empty() {
                progress.snapshots.remove(at);
            }
        }
        progress.awaits_first_snapshot = false;
        progress.deliveries += 1;
        sink.commit(key, commit)?;
        flow.admit(&sent, sink)
    }
}
