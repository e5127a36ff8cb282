//! Decides whether the server can go on from a position with nothing missed.

use tjnl_model::Fault;
use tjnl_pg_connect::Wire;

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

/// A statement that records the publication's members in its comment. A table that anyone else
/// adds, drops or narrows then shows, even once the change is undone, because its row is a new one.
pub(crate) fn seal_sql(name: &str) -> String {
    format!(
        "DO $$ BEGIN EXECUTE format('COMMENT ON PUBLICATION {name} IS %L', concat(
             'tjnl keeps this publication, and stops if it is altered. ',
             (SELECT string_agg(prrelid || ':' || r.oid, ' ') FROM pg_publication_rel r
              JOIN pg_publication p ON p.oid = prpubid WHERE pubname = '{name}'))); END $$"
    )
}

/// The oid of our publication and the transaction that last set its options, as one number, if
/// its members are those that we sealed, less the tables that are gone.
pub(crate) fn publication(sql: &mut dyn Sql, site: &Site) -> Result<Option<u64>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT oid, xmin FROM pg_publication p WHERE pubname = '{}'
         AND pubinsert AND pubupdate AND pubdelete AND pubtruncate AND pubviaroot
         AND ARRAY(SELECT prrelid || ':' || oid FROM pg_publication_rel
                   WHERE prpubid = p.oid ORDER BY oid)
           = ARRAY(SELECT m[1] || ':' || m[2]
                   FROM regexp_matches(obj_description(p.oid, 'pg_publication'),
                                       '([0-9]+):([0-9]+)', 'g') m
                   WHERE m[1]::oid IN (SELECT oid FROM pg_class) ORDER BY m[2]::oid)",
        site.name
    ))?;
    rows.first().map(|row| Ok(row.parse::<u64>(0)? << 32 | row.parse::<u64>(1)?)).transpose()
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
