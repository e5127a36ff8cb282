//! Decides whether the server can go on from a position with nothing missed.

use tjnl_model::Fault;
use tjnl_pg_connect::Wire;

use crate::catalog::Heading;
use crate::lsn::Lsn;
use crate::position::Position;
use crate::site::{Site, Sql, gap};
use crate::upgrade;

pub(crate) struct Slot {
    pub(crate) confirmed: Lsn,
    /// The oldest WAL that it keeps.
    pub(crate) restart: Lsn,
    /// Why the server has given it up, if it has.
    pub(crate) loss: Option<String>,
}

/// What `IDENTIFY_SYSTEM` says.
pub(crate) struct Identity {
    pub(crate) system_id: u64,
    pub(crate) timeline: u32,
    pub(crate) flushed: Lsn,
}

pub(crate) fn identify(wire: &mut dyn Sql) -> Result<Identity, Fault> {
    let row = wire.row("IDENTIFY_SYSTEM")?;
    Ok(Identity { system_id: row.parse(0)?, timeline: row.parse(1)?, flushed: row.parse(2)? })
}

pub(crate) fn slot(sql: &mut dyn Sql, site: &Site) -> Result<Option<Slot>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT confirmed_flush_lsn, restart_lsn,
                coalesce(to_jsonb(s) ->> 'invalidation_reason',
                         CASE WHEN wal_status = 'lost' OR restart_lsn IS NULL THEN 'wal_removed' END)
         FROM pg_replication_slots s WHERE slot_name = '{}' AND database = current_database()",
        site.name
    ))?;
    Ok(rows.first().map(|row| Slot {
        confirmed: row.parse(0).unwrap_or_default(),
        restart: row.parse(1).unwrap_or_default(),
        loss: Some(row.text(2).to_owned()).filter(|reason| !reason.is_empty()),
    }))
}

/// The oid of our publication and the transaction that last set its options, as one number.
pub(crate) fn publication(sql: &mut dyn Sql, site: &Site) -> Result<Option<u64>, Fault> {
    Ok(Heading::read(sql, site)?.publication)
}

pub(crate) fn verify_publication(site: &Site, now: Option<u64>, then: u64) -> Result<(), Fault> {
    match now == Some(then) {
        true => Ok(()),
        false => Err(gap(format_args!("the publication {} was dropped or altered", site.name))),
    }
}

/// A connection to a server that can go on from `position`.
pub(crate) fn connect(site: &Site, position: &mut Position) -> Result<(Wire, Slot), Fault> {
    let mut wire = site.wire()?;
    let server = identify(&mut wire)?;
    let slot = verify(&mut wire, site, &server, position)?;
    verify_journal(&slot, position)?;
    position.timeline = server.timeline;
    Ok((wire, slot))
}

/// Checks the cluster, its history, the slot and the publication, and returns the slot.
pub(crate) fn verify(
    wire: &mut dyn Sql,
    site: &Site,
    server: &Identity,
    at: &Position,
) -> Result<Slot, Fault> {
    if server.system_id != at.system_id {
        return Err(gap(format_args!(
            "{} is not the cluster that capture began on (its system identifier is {}, not {})",
            site.target, server.system_id, at.system_id
        )));
    }
    if shared_history_ends(wire, server, at.timeline)? < at.lsn {
        return Err(restored(at.lsn));
    }
    let name = &site.name;
    let Some(slot) = slot(wire, site)? else {
        let elsewhere = format!("SELECT FROM pg_replication_slots WHERE slot_name = '{name}'");
        let what = match wire.rows(&elsewhere)?.is_empty() {
            true if !has_ever_been_captured(wire, site)? => {
                "is gone, and so is the publication. If `source` names the wrong database, correct it and \
                 run `tjnl init --recheck`. Otherwise they were dropped"
            }
            true => "is gone, as after a drop or a failover",
            false => "belongs to another database of this cluster",
        };
        return Err(gap(format_args!("the replication slot {name} {what}")));
    };
    if let Some(reason) = &slot.loss {
        let setting = match reason.as_str() {
            "wal_removed" => ", as it does past max_slot_wal_keep_size",
            "idle_timeout" => ", as it does after idle_replication_slot_timeout",
            _ => "",
        };
        return Err(gap(format_args!(
            "the server has invalidated the replication slot {name} ({reason}){setting}"
        )));
    }
    let now = match at.needs_upgrade() {
        true => upgrade::publication_of_version_1(wire, site)?,
        false => publication(wire, site)?,
    };
    verify_publication(site, now, at.publication)?;
    Ok(slot)
}

fn has_ever_been_captured(sql: &mut dyn Sql, site: &Site) -> Result<bool, Fault> {
    let traces = format!(
        "SELECT FROM pg_publication WHERE pubname = '{0}' UNION SELECT FROM pg_namespace WHERE nspname = '{0}'",
        site.name
    );
    Ok(!sql.rows(&traces)?.is_empty())
}

/// The slot is confirmed only up to what a journal has synced, so this journal is an older one.
fn verify_journal(slot: &Slot, at: &Position) -> Result<(), Fault> {
    if slot.confirmed <= at.lsn {
        return Ok(());
    }
    Err(gap(format_args!(
        "the replication slot is at {}, past the journal's {}: the state directory was restored \
         from a backup, or something else has read the slot",
        slot.confirmed, at.lsn
    )))
}

pub(crate) fn restored(at: Lsn) -> Fault {
    gap(format_args!(
        "the server's log does not hold all that was captured up to {at}: it was restored from a \
         backup, or a standby that was behind has taken over"
    ))
}

/// How much of `timeline` is part of this server's past.
fn shared_history_ends(wire: &mut dyn Sql, server: &Identity, timeline: u32) -> Result<Lsn, Fault> {
    if server.timeline <= timeline {
        return Ok(if server.timeline == timeline { server.flushed } else { Lsn(0) });
    }
    let history = wire.row(&format!("TIMELINE_HISTORY {}", server.timeline))?;
    let end = history.text(1).lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()?.parse() == Ok(timeline)).then(|| words.next()?.parse().ok())?
    });
    Ok(end.unwrap_or_default())
}
