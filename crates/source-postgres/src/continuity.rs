//! Decides whether the server can go on from a position with nothing missed.

use tjnl_model::position::Standing;
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pg_connect::Wire;

use crate::catalog::Heading;
use crate::installation::{Installation, Sql, advise_restart, gap};
use crate::lsn::Lsn;
use crate::position::PostgresPosition;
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

pub(crate) fn slot(sql: &mut dyn Sql, installation: &Installation) -> Result<Option<Slot>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT confirmed_flush_lsn, restart_lsn,
                coalesce(to_jsonb(s) ->> 'invalidation_reason',
                         CASE WHEN wal_status = 'lost' OR restart_lsn IS NULL THEN 'wal_removed' END)
         FROM pg_replication_slots s WHERE slot_name = '{}' AND database = current_database()",
        installation.name
    ))?;
    Ok(rows.first().map(|row| Slot {
        confirmed: row.parse(0).unwrap_or_default(),
        restart: row.parse(1).unwrap_or_default(),
        loss: Some(row.text(2).to_owned()).filter(|reason| !reason.is_empty()),
    }))
}

/// The oid of our publication and the transaction that last set its options, as one number.
pub(crate) fn publication(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<Option<u64>, Fault> {
    Ok(Heading::read(sql, installation)?.publication)
}

pub(crate) fn verify_publication(
    installation: &Installation,
    now: Option<u64>,
    then: u64,
) -> Result<(), Fault> {
    match now == Some(then) {
        true => Ok(()),
        false => {
            Err(gap(format_args!("the publication {} was dropped or altered", installation.name)))
        }
    }
}

/// A connection to a server that can go on from `position`.
pub(crate) fn connect(
    installation: &Installation,
    position: &mut PostgresPosition,
) -> Result<(Wire, Slot), Fault> {
    let mut wire = installation.wire()?;
    let server = identify(&mut wire)?;
    let slot = verify(&mut wire, installation, &server, position)?;
    verify_journal(&slot, position)?;
    position.timeline = server.timeline;
    Ok((wire, slot))
}

/// Checks the cluster, its history, the slot and the publication, and returns the slot.
pub(crate) fn verify(
    wire: &mut dyn Sql,
    installation: &Installation,
    server: &Identity,
    at: &PostgresPosition,
) -> Result<Slot, Fault> {
    if server.system_id != at.system_id {
        return Err(gap(format_args!(
            "{} is not the cluster that capture began on (its system identifier is {}, not {})",
            installation.target, server.system_id, at.system_id
        ))
        .offer_recheck());
    }
    if shared_history_ends(wire, server, at.timeline)? < at.lsn {
        return Err(restored(at.lsn));
    }
    let name = &installation.name;
    let Some(slot) = slot(wire, installation)? else {
        return Err(missing_slot(wire, installation)?);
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
        true => upgrade::publication_of_version_1(wire, installation)?,
        false => publication(wire, installation)?,
    };
    verify_publication(installation, now, at.publication)?;
    Ok(slot)
}

/// The gap of a database that lacks our slot.
fn missing_slot(sql: &mut dyn Sql, installation: &Installation) -> Result<Fault, Fault> {
    let slot = format!("the replication slot {}", installation.name);
    let elsewhere =
        format!("SELECT FROM pg_replication_slots WHERE slot_name = '{}'", installation.name);
    if !sql.rows(&elsewhere)?.is_empty() {
        return Ok(
            gap(format!("{slot} belongs to another database of this cluster")).offer_recheck()
        );
    }
    if has_ever_been_captured(sql, installation)? {
        return Ok(gap(format!("{slot} is gone, as after a drop or a failover")));
    }
    let fault = Fault::new(FaultKind::Gap, format!("{slot} is gone, and so is the publication"));
    Ok(advise_restart(fault.advise(Remedy::Recheck, |recheck| {
        format!(
            ". If `source` names the wrong database, correct it and run {recheck}. Otherwise they \
             were dropped, so changes may have been missed"
        )
    })))
}

fn has_ever_been_captured(sql: &mut dyn Sql, installation: &Installation) -> Result<bool, Fault> {
    let traces = format!(
        "SELECT FROM pg_publication WHERE pubname = '{0}' UNION SELECT FROM pg_namespace WHERE nspname = '{0}'",
        installation.name
    );
    Ok(!sql.rows(&traces)?.is_empty())
}

impl Slot {
    /// Whether it has been confirmed past the position. Its name holds the journal's id, so it cannot
    /// be of another installation.
    pub(crate) fn is_past(&self, position: &PostgresPosition) -> bool {
        Standing::of(((), position.lsn), ((), self.confirmed)) == Standing::Behind
    }
}

fn verify_journal(slot: &Slot, at: &PostgresPosition) -> Result<(), Fault> {
    if !slot.is_past(at) {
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
