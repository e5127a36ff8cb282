//! What the operator has asked for, and what `on_table_change` makes of the tables that are owed.

use std::collections::BTreeSet;

use tjnl_model::source::{Commit, Sink};
use tjnl_model::{Checkpoint, Fault, Response};

use super::Flow;
use crate::ledger::Answer;
use crate::position::{AskedSnapshot, Waiting};
use crate::requests::{self, Heard, Request};

const REMEMBERED_WITHDRAWALS: usize = 100;

impl Flow {
    /// Enters a request or a checkpoint whose transaction has committed.
    pub(super) fn hear(&mut self, heard: Heard) {
        let (ledger, progress) = (&mut self.position.ledger, &mut self.position.progress);
        let (number, request) = match heard {
            Heard::Request(number, request) => (Some(number), request),
            Heard::Checkpoint(checkpoint) => (None, Request::Checkpoint(checkpoint)),
            Heard::Ignored(why) => {
                tracing::warn!("a checkpoint is ignored: {why}");
                return progress.ignored_checkpoint = Some(why);
            }
        };
        progress.last_request = number.unwrap_or(progress.last_request);
        match request {
            Request::Checkpoint(it) => {
                let checkpoint = Some((it.name().to_owned(), it.id().map(str::to_owned)));
                progress.waiting.push(Waiting { checkpoint, request: number });
                progress.ignored_checkpoint = None;
            }
            Request::Barrier => {
                progress.waiting.push(Waiting { checkpoint: None, request: number })
            }
            Request::Snapshot(request) => {
                progress.snapshots.push(AskedSnapshot::new(
                    progress.last_request,
                    &request,
                    ledger,
                    &self.site,
                ));
            }
            Request::Accept => ledger.answer(|_, _| Answer::Accepted),
            Request::Withdraw => self.withdraw(),
        }
    }

    fn withdraw(&mut self) {
        let progress = &mut self.position.progress;
        progress.withdrawn.extend(progress.snapshots.drain(..).map(|asked| asked.number));
        progress.withdrawn.drain(..progress.withdrawn.len().saturating_sub(REMEMBERED_WITHDRAWALS));
        self.position
            .ledger
            .answer(|_, answer| if answer == Answer::Asked { Answer::None } else { answer });
    }

    /// Holds capture, or reports the changes that need nothing more. `None` looks at every name.
    pub(super) fn heed_policy(
        &mut self,
        names: Option<&BTreeSet<String>>,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        if self.position.progress.awaits_first_snapshot {
            return Ok(());
        }
        if !self.with_response(names, Response::Hold).is_empty() {
            self.look_for_answers()?;
        }
        if let Some(name) = self.with_response(names, Response::Hold).first() {
            let change = self.position.ledger.debts()[name].report(name);
            return Err(Fault::hold_for_table_change(format_args!(
                "{change}, and on_table_change is \"stop\""
            )));
        }
        let reported = self.with_response(names, Response::Report);
        if reported.is_empty() {
            return Ok(());
        }
        let mut commit = Commit::default();
        commit.table_changes =
            reported.iter().filter_map(|name| self.position.ledger.settle(name)).collect();
        commit
            .table_changes
            .iter()
            .for_each(|change| tracing::info!("{change}; it is not sent anew"));
        self.position.progress.deliveries += 1;
        sink.commit(self.new_key(), commit)
    }

    /// Places the checkpoints that wait. Whatever is still owed makes them stale.
    pub(super) fn release_checkpoints(&mut self, sink: &mut dyn Sink) -> Result<(), Fault> {
        if self.position.progress.waiting.is_empty() {
            return Ok(());
        }
        let stale = self.position.owed_tables();
        let progress = &mut self.position.progress;
        for (name, id) in progress.waiting.drain(..).filter_map(|waiting| waiting.checkpoint) {
            sink.stale_checkpoint(&Checkpoint::new(&name, id.as_deref())?, &stale)?;
            progress.deliveries += 1;
        }
        Ok(())
    }

    fn with_response(&self, names: Option<&BTreeSet<String>>, response: Response) -> Vec<String> {
        let debts = self.position.ledger.debts();
        let has_it = |name: &&String| {
            let unasked = debts.get(*name).filter(|debt| debt.answer != Answer::Asked);
            unasked.is_some_and(|debt| debt.response(&self.site.owner.scope, name) == response)
        };
        match names {
            Some(names) => names.iter().filter(has_it).cloned().collect(),
            None => debts.keys().filter(has_it).cloned().collect(),
        }
    }

    /// A held stream cannot read on to the operator's answer. But the requests that it has yet to read were
    /// all made after the change, so their table tells.
    fn look_for_answers(&mut self) -> Result<(), Fault> {
        let (ledger, progress) = (&mut self.position.ledger, &mut self.position.progress);
        let held = ledger
            .debts()
            .iter()
            .filter(|(name, it)| it.response(&self.site.owner.scope, name) == Response::Hold);
        let held: BTreeSet<_> = held.map(|(name, _)| name.clone()).collect();
        // A name that has gone cannot be asked for, so any snapshot answers for it.
        let gone: BTreeSet<_> =
            held.iter().filter(|name| !ledger.has_table(name)).cloned().collect();
        let (mut asked, mut is_accepted) = (BTreeSet::new(), false);
        for request in progress.snapshots.iter_mut().filter(|it| it.only_queue.is_none()) {
            request.tables.extend(gone.iter().cloned());
            asked.extend(request.tables.intersection(&held).cloned());
        }
        for (_, request) in requests::after(&mut self.sql, &self.site, progress.last_request)? {
            match request {
                Request::Snapshot(request) if request.only_queue.is_none() => {
                    asked.extend(
                        held.iter()
                            .filter(|it| gone.contains(*it) || request.has_table(None, it))
                            .cloned(),
                    );
                }
                Request::Withdraw => asked.clear(),
                Request::Accept => is_accepted = true,
                _ => {}
            }
        }
        ledger.answer(|name, answer| {
            match (asked.contains(name), is_accepted && held.contains(name)) {
                (true, _) => Answer::Asked,
                (false, true) => Answer::Accepted,
                (false, false) => answer,
            }
        });
        Ok(())
    }
}
