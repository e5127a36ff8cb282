//! Decides whether the server can go on from a position with nothing missed.

use tjnl_model::Fault;

use crate::position::{Lsn, Position};
use crate::site::{Site, Sql, gap};

pub(crate) struct Slot {
    pub(crate) confirmed: Lsn,
    /// The oldest WAL that it keeps.
    pub(crate) restart: Lsn,
    pub(crate) is_lost: bool,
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
                wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL
         FROM pg_replication_slots s WHERE slot_name = '{}' AND database = current_database()",
        site.name
    ))?;
    Ok(rows.first().map(|row| Slot {
        confirmed: row.parse(0).unwrap_or_default(),
        restart: row.parse(1).unwrap_or_default(),
        is_lost: row.flag(2) || row.text(1).is_empty(),
    }))
}

/// The oid of our publication, if it still publishes as we made it.
pub(crate) fn publication(sql: &mut dyn Sql, site: &Site) -> Result<Option<u32>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT oid FROM pg_publication p WHERE pubname = '{}'
         AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
         AND NOT EXISTS (SELECT FROM pg_publication_rel r
                         WHERE prpubid = p.oid AND to_jsonb(r) ->> 'prqual' IS NOT NULL)",
        site.name
    ))?;
    rows.first().map(|row| row.parse(0)).transpose()
}

pub(crate) fn verify_publication(
    sql: &mut dyn Sql,
    site: &Site,
    at: &Position,
) -> Result<(), Fault> {
    match publication(sql, site)? == Some(at.publication) {
        true => Ok(()),
        false => Err(gap(format_args!("the publication {} was dropped or altered", site.name))),
    }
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
    let slot = slot(wire, site)?.ok_or_else(|| {
        gap(format_args!("the replication slot {name} is gone, as after a drop or a failover"))
    })?;
    if slot.is_lost {
        return Err(gap(format_args!(
            "the server has invalidated the replication slot {name}, as it does past \
             max_slot_wal_keep_size"
        )));
    }
    verify_publication(wire, site, at)?;
    Ok(slot)
}

/// The slot is confirmed only up to what a journal has synced, so this journal is an older one.
pub(crate) fn verify_journal(slot: &Slot, at: &Position) -> Result<(), Fault> {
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
