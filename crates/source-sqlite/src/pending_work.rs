//! The requests and table changes that wait, and what `on_table_change` makes of them.

use rusqlite::Connection;
use tjnl_model::{Fault, Response, TableChange};

use crate::error::Result;
use crate::snapshot::Request;
use crate::survey::Setup;
use crate::table_changes::{self, StoredChange};

#[derive(Debug, Default)]
pub(crate) struct PendingWork {
    /// Oldest first. One that was stored for table changes names no table.
    requests: Vec<Request>,
    changes: Vec<(StoredChange, Response)>,
}

impl PendingWork {
    /// What waits after request `served`.
    pub(crate) fn read(db: &Connection, setup: &Setup, served: i64) -> Result<Self> {
        let mut requests = Request::pending(db, &setup.names, served)?;
        if requests.is_empty() {
            return Ok(Self::default());
        }
        let mut changes = table_changes::read(db, &setup.names, served)?;
        for request in &mut requests {
            if changes.iter().any(|stored| stored.seq == request.seq) {
                request.wish.tables.clear();
            }
        }
        changes.retain(|stored| setup.scope.has_table(None, &stored.change.table));
        let respond = |mut stored: StoredChange| {
            let table = &stored.change.table;
            let answers = |request: &Request| {
                (request.seq > stored.seq || request.is_first)
                    && request.wish.only_queue.is_none()
                    && request.takes(table)
            };
            stored.change.by_policy &= !requests.iter().any(answers);
            let response = match stored.change.by_policy {
                true => setup.scope.response(None, &stored.change.table, stored.is_accepted),
                false => Response::Resend,
            };
            (stored, response)
        };
        let changes = changes.into_iter().map(respond).collect();
        Ok(Self { requests, changes })
    }

    /// The log row after which capture is held, and the fault that says so.
    pub(crate) fn hold(&self) -> Option<(i64, Fault)> {
        let held = self.changes.iter().filter(|(_, response)| *response == Response::Hold);
        let StoredChange { since, change, .. } =
            held.map(|(it, _)| it).min_by_key(|it| it.since)?;
        let why = format_args!("on_table_change is \"stop\", and a table has changed ({change})");
        Some((*since, Fault::hold_for_table_change(why)))
    }

    /// Whether a changed table is to be sent anew, and no hold is in the way.
    pub(crate) fn has_resend(&self) -> bool {
        self.hold().is_none() && self.changes.iter().any(|(_, it)| *it == Response::Resend)
    }

    /// Each change, with the log row after which it makes a checkpoint incomplete.
    pub(crate) fn stale(&self) -> impl Iterator<Item = (i64, TableChange)> {
        self.changes.iter().map(|(stored, _)| (stored.since, stored.change.clone()))
    }

    /// The next snapshot to take. Table changes share one with the requests around them, so that no
    /// table is sent twice.
    pub(crate) fn next(self) -> Option<Request> {
        let for_all = self.requests.iter().take_while(|it| it.wish.only_queue.is_none());
        let last = for_all.last().map_or(0, |request| request.seq);
        let mut requests = self.requests.into_iter();
        let mut next = requests.next()?;
        if self.changes.iter().all(|(stored, _)| stored.seq > last) {
            return Some(next);
        }
        next.wish.tables.extend(requests.filter(|it| it.seq <= last).flat_map(|it| it.wish.tables));
        next.seq = last;
        for (StoredChange { seq, mut change, .. }, response) in self.changes {
            if seq > last {
                break;
            }
            change.by_policy &= !next.takes(&change.table);
            change.resent = response == Response::Resend || !change.by_policy;
            next.after_mark = Some(seq);
            add(&mut next.changes, change);
        }
        let resent = next.changes.iter().filter(|change| change.resent);
        next.wish.tables.extend(resent.map(|change| format!("\"{}\"", change.table)));
        Some(next)
    }
}

/// Adds a change to a list that has one for a table at most.
pub(crate) fn add(list: &mut Vec<TableChange>, change: TableChange) {
    let Some(same) = list.iter_mut().find(|it| it.table == change.table) else {
        return list.push(change);
    };
    if !same.what.contains(&change.what) {
        same.what = format!("{}; {}", same.what, change.what);
    }
    same.resent |= change.resent;
    same.changes_missed |= change.changes_missed;
    same.by_policy &= change.by_policy;
}
