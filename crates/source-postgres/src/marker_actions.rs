//! Acts on the markers in the stream: checkpoints, requests for snapshots, and new tables.

use tjnl_model::source::{Change, Sink};
use tjnl_model::{Checkpoint, Fault, Remedy};

use crate::admission::Reading;
use crate::catalog::{Catalog, CatalogTable, Description};
use crate::catalog_watch::CatalogWatch;
use crate::exclusions::Exclusions;
use crate::form::{Form, Member};
use crate::ledger::{Account, Arrival, Discrepancy};
use crate::likeness;
use crate::lsn::Lsn;
use crate::marker::{Envelope, Issued, Marker, ignored};
use crate::position::PostgresPosition;
use crate::relations::{Relations, STREAMED};
use crate::review::{Review, Timing};
use crate::transactions::{Open, Transactions};
use crate::xid::Xid;
use crate::{check, continuity, discrepancies};

/// With the limit on one request, this keeps the last line of a position short.
const MAX_WAITING_REQUEST_BYTES: usize = 512 << 10;

/// The transaction that a marker came in.
#[derive(Clone, Copy)]
pub(crate) struct MarkerCommit {
    pub(crate) xid: Xid,
    pub(crate) lsn: Lsn,
    /// The one before it in the stream.
    pub(crate) previous: Option<Xid>,
    /// Where the marker ends in the log.
    pub(crate) marker_end: Lsn,
}

impl MarkerCommit {
    /// Whether the log has nothing but perhaps a page's header between the marker and the commit.
    fn follows_marker(&self) -> bool {
        let header_bytes = if self.marker_end.0.is_multiple_of(8192) { 40 } else { 0 };
        self.lsn.0.saturating_sub(self.marker_end.0) <= header_bytes
    }
}

/// Takes a logical message. Most markers wait for their transaction's commit.
pub(crate) fn message(
    transactions: &mut Transactions,
    (prefix, content, is_transactional): (&[u8], &[u8], bool),
    lsn: Lsn,
    watch: &mut CatalogWatch,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let Some(envelope) =
        Envelope::open(&watch.installation.name, prefix, content, is_transactional)
    else {
        return Ok(());
    };
    if !is_transactional {
        if let Err(why) = envelope
            && lsn > transactions.position.lsn
        {
            transactions.advance(lsn)?;
            refuse(transactions, why);
        }
        return Ok(());
    }
    let (upgraded_at, was_closed) =
        (transactions.position.upgraded_at, transactions.position.messages_are_closed);
    let Some((&mut Open { xid, .. }, commit)) = transactions.unread()? else { return Ok(()) };
    let mut marker = match envelope {
        Ok(Envelope::Signed { signature, body }) => match watch.is_signed(signature, xid, body)? {
            true => Marker::parse(body).ok_or_else(|| ignored(body, "it is malformed")),
            false => Err(ignored(body, "it does not bear this system's signature")),
        },
        Ok(Envelope::Bare(marker)) if commit < upgraded_at || matches!(*marker, Marker::Flush) => {
            Ok(*marker)
        }
        Ok(Envelope::Bare(marker)) => {
            let closed_by = watch.after(xid)?.heading.messages_closed_by;
            let is_closed = closed_by.is_some_and(|by| was_closed || !xid.precedes(by));
            let why = format!(
                "any role may write such a message; issue a checkpoint with {} or SELECT \
                 tjnl.checkpoint(NAME, ID), or revoke EXECUTE on pg_logical_emit_message from PUBLIC",
                Remedy::Checkpoint
            );
            let is_honoured = is_closed && matches!(*marker, Marker::Checkpoint(..));
            if is_honoured { Ok(*marker) } else { Err(ignored(content, &why)) }
        }
        Err(why) => Err(why),
    };
    if let Ok(Marker::Snapshot(request)) = &mut marker {
        request.lsn = lsn;
    }
    if let Ok(Marker::Born(top, entry)) = marker {
        if let Some((open, relations, reading)) = &mut transactions.reading(watch)? {
            welcome(top, &entry, open, relations, reading, sink)?;
        }
    } else if let Some((open, _)) = transactions.unread()? {
        open.markers.push((marker, lsn));
    }
    Ok(())
}

/// Obeys a marker whose transaction has committed.
pub(crate) fn marker(
    transactions: &mut Transactions,
    marker: Result<Marker, String>,
    at: MarkerCommit,
    watch: &mut CatalogWatch,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let position = &mut transactions.position;
    match marker {
        Ok(Marker::Checkpoint(issued, description)) => {
            match Checkpoint::new(&issued.name, issued.id.as_deref()) {
                Ok(_) => checkpoint(position, issued, description, at, watch, sink)?,
                Err(why) => refuse(transactions, format!("a checkpoint was ignored: {why}")),
            }
        }
        Ok(Marker::Snapshot(_)) if waiting_request_bytes(position) > MAX_WAITING_REQUEST_BYTES => {
            let why = "a snapshot request was ignored, because too many wait; ask again";
            refuse(transactions, why.to_owned());
        }
        Ok(Marker::Snapshot(request)) => position.requests.push(request),
        Ok(Marker::Accept((), description)) => accept(position, description, at, watch)?,
        Ok(Marker::Joined(oid)) => {
            position.ledger.owe(oid, Discrepancy::of_new_table());
            transactions.relations.forget_routes();
        }
        Ok(Marker::Unlogged(oid)) => {
            position.ledger.owe(oid, Discrepancy::missed("a partition was unlogged"))
        }
        Ok(Marker::Born(..) | Marker::Flush) => {}
        Err(why) => refuse(transactions, why),
    }
    transactions.position.ledger.seal();
    transactions.has_news = true;
    Ok(())
}

/// Nobody can take a message out of the log, so stopping at one would be for ever.
fn refuse(transactions: &mut Transactions, why: String) {
    tracing::error!("{why}");
    (transactions.position.refused, transactions.has_news) = (Some(why), true);
}

fn waiting_request_bytes(position: &PostgresPosition) -> usize {
    let patterns = position.requests.iter().flat_map(|request| &request.tables);
    patterns.map(|pattern| pattern.len() + 3).sum::<usize>() + 64 * position.requests.len()
}

fn checkpoint(
    position: &mut PostgresPosition,
    Issued { name, id, may_wait }: Issued,
    description: Option<Description>,
    at: MarkerCommit,
    watch: &mut CatalogWatch,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let catalogs = catalogs_at(position, description, at, watch)?;
    let stale = discrepancies::stale(position, &catalogs, Timing::Past, watch)?;
    position.refused = None;
    position.waiting_checkpoints.push((name, id));
    let is_first = position.waiting_checkpoints.len() == 1;
    // One that cannot wait takes those before it along, so that they keep their order.
    if !position.first_snapshot && (!may_wait || is_first && stale.is_empty()) {
        discrepancies::release_checkpoints(position, &stale, sink)?;
    }
    Ok(())
}

fn accept(
    position: &mut PostgresPosition,
    description: Option<Description>,
    at: MarkerCommit,
    watch: &mut CatalogWatch,
) -> Result<(), Fault> {
    let mut tables: Vec<_> = position.ledger.discrepancies().map(|(oid, ..)| oid).collect();
    for catalog in catalogs_at(position, description, at, watch)? {
        let scope = &watch.installation.scope;
        let review = Review::new(&mut watch.sql, scope, position, &catalog, Timing::Exact)?;
        tables.extend(review.changes(&position.ledger, scope).into_iter().map(|(oid, _)| oid));
    }
    position.ledger.accept(tables);
    Ok(())
}

/// The catalogs that between them show every table change before a marker. Its own description does,
/// unless anything was written between that and the marker. A later one always does, and
/// may show later changes too.
fn catalogs_at(
    position: &PostgresPosition,
    description: Option<Description>,
    at: MarkerCommit,
    watch: &mut CatalogWatch,
) -> Result<Vec<std::sync::Arc<Catalog>>, Fault> {
    let (mut catalogs, mut is_exact) = (Vec::new(), false);
    if at.lsn < position.accounted_from || position.first_snapshot {
        return Ok(catalogs);
    }
    if let Some(description) = description {
        let is_outdated = description.is_outdated;
        let catalog = Catalog::new(description, &watch.installation.scope);
        let heading = &catalog.heading;
        if !is_outdated {
            continuity::verify_publication(
                &watch.installation,
                heading.publication,
                position.publication,
            )?;
            is_exact = at.follows_marker() && at.previous.is_none_or(|x| heading.snapshot.sees(x));
        }
        catalogs.push(catalog.into());
    }
    if !is_exact {
        catalogs.push(watch.after(at.xid)?);
    }
    Ok(catalogs)
}

/// Opens an account for a table, or enters a partition, that an event trigger published while it had
/// no row.
fn welcome(
    top: u32,
    entry: &CatalogTable,
    open: &mut Open,
    relations: &mut Relations,
    reading: &mut Reading<'_>,
    sink: &mut dyn Sink,
) -> Result<(), Fault> {
    let (ledger, watch) = (&mut reading.position.ledger, &mut *reading.watch);
    let (oid, scope) = (entry.oid, &watch.installation.scope);
    let arrival = Arrival { xid: open.xid, attached_at: entry.attached_at };
    if top != oid && ledger.top_of(oid).is_none_or(|known| known == oid) {
        relations.release(oid, sink)?;
        relations.forget_route(oid);
        // Its rows are its table's from here on. Should it be detached again, it joins anew.
        if let Some(own) = ledger.get(top).is_some().then(|| ledger.remove(oid)).flatten()
            && (!own.is_empty() || own.discrepancy.is_some())
        {
            ledger.vacate_name_of(&own, scope, "it has become a partition".to_owned());
        }
        ledger.add_member(top, oid, Member::of(entry), arrival);
    }
    if top != oid || ledger.get(oid).is_some() || !check::is_candidate(scope, entry) {
        return Ok(());
    }
    // It may have its final name by the next look, and then joins with a snapshot.
    if likeness::refuse_copy(scope, ledger, entry).is_err() {
        return Ok(());
    }
    let mut account = Account::new(Form::of(entry, scope, Exclusions::default()));
    account.newcomers.insert(oid, arrival);
    account.empty.insert(oid);
    let (name, reason) = (account.form.name.clone(), "a new table has taken the name");
    let holder =
        ledger.holder_of(&name).filter(|&o| ledger.get(o).is_some_and(|a| a.occupies_name(scope)));
    if holder.is_some() || ledger.vacated().contains_key(&name) {
        let may_truncate = scope.resends_to_all(Some(&name.schema), &name.table);
        match relations.layouts.of(watch, &entry.relation(), &[])?.filter(|_| may_truncate) {
            Some(layout) => {
                relations.release_all(sink)?;
                sink.change(STREAMED, &layout.table, Change::Truncate)?;
                ledger.clear_name(&name);
                if let Some(holder) = holder.and_then(|holder| ledger.edit(holder)) {
                    holder.has_lost_name = true;
                }
                let mut change = name.change(reason);
                (change.resent, open.has_changes) = (true, true);
                open.table_changes
                    .retain(|c| (&c.schema, &c.table) != (&change.schema, &change.table));
                open.table_changes.push(change);
            }
            None => account.discrepancy = Some(Discrepancy::because(reason)),
        }
    }
    ledger.insert(oid, account);
    Ok(())
}
