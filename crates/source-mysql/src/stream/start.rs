//! The first position: a place in the log, with the GTIDs and the tables that belong to exactly that place.

use std::collections::BTreeSet;

use tjnl_model::admin::{Install, Installed, SnapshotRequest};
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::Connection;

use super::definitions::{Catalog, read_catalog};
use crate::ledger::{Ledger, Newcomers};
use crate::log::{Item, Log, Naming, Place, Side, continuity, server};
use crate::objects::{self, Registration};
use crate::position::{AskedSnapshot, Position, Progress};
use crate::site::Site;

const MAX_TRIES: u32 = 10;

/// Gives the position to open the stream at. Our tables are in the database already.
pub(crate) fn start(
    site: &Site,
    registration: &Registration,
    options: &Install,
) -> Result<Installed, Fault> {
    let mut sql = site.connect()?;
    let previous = options.previous_position.as_deref().and_then(|it| Position::decode(it).ok());
    let mut position = match previous {
        Some(previous) if !options.has_gap => go_on(site, previous, options),
        previous => afresh(&mut sql, site, previous, registration, options)?,
    };
    position.progress.told = registration.handed_over;
    position.progress.installation.clone_from(&registration.installation);
    let mut installed = Installed::default();
    installed.tables = position.ledger.names().filter(|name| site.takes(name)).cloned().collect();
    installed.position = position.encode();
    Ok(installed)
}

/// A restart may be for the sake of one queue, and then loses nothing that the log has.
pub(crate) fn can_go_on(
    sql: &mut Connection,
    site: &Site,
    previous: &mut Position,
) -> Result<bool, Fault> {
    match continuity::rejoin(sql, site, previous) {
        Ok(_) => Ok(true),
        Err(fault) if fault.kind() == FaultKind::Gap => Ok(false),
        Err(fault) => Err(fault),
    }
}

fn go_on(site: &Site, mut position: Position, options: &Install) -> Position {
    if options.snapshot {
        let all = AskedSnapshot::new(0, &SnapshotRequest::default(), &position.ledger, site);
        position.progress.snapshots.push(all);
    }
    position
}

fn afresh(
    sql: &mut Connection,
    site: &Site,
    previous: Option<Position>,
    registration: &Registration,
    options: &Install,
) -> Result<Position, Fault> {
    let folds_case = server::folds_case(sql)?;
    let naming = Naming::new(site, folds_case);
    let (place, catalog) = (0..MAX_TRIES)
        .find_map(|_| find_place(sql, site, &naming).transpose())
        .unwrap_or_else(|| {
            Err(Fault::new(
                FaultKind::Transient,
                "the tables keep changing; try again when the migration has ended",
            ))
        })?;
    let (is_new, (mut ledger, earlier)) = match previous {
        Some(Position { ledger, progress }) => (false, (ledger, Some(progress))),
        None => (true, (Ledger::default(), None)),
    };
    ledger.fit_to_scope(site);
    ledger.note_gap();
    let names: BTreeSet<_> = ledger.names().chain(catalog.keys()).cloned().collect();
    for name in &names {
        ledger.survey((site, &naming), name, catalog.get(name), Newcomers::Flow)?;
    }
    if is_new {
        ledger.trust_all(site);
    }
    if options.snapshot {
        ledger.await_snapshot(site);
    }
    for (name, found) in &catalog {
        ledger.announcement(site, name, Some(found))?;
    }
    ledger.check_guards(&site.owner.scope, catalog.values())?;
    let (snapshots, mut waiting) = earlier.map(|it| (it.snapshots, it.waiting)).unwrap_or_default();
    // The place of an application's checkpoint has gone with the gap.
    waiting.retain(|waiting| waiting.request.is_some());
    let progress = Progress {
        installation: String::new(),
        folds_case,
        place,
        deliveries: registration.handed_over,
        told: 0,
        last_request: registration.last_request,
        awaits_first_snapshot: options.snapshot,
        logs_cascades: crate::catalog::logs_cascades(sql)?,
        ignores_cascades: false,
        prepared: Vec::new(),
        snapshots,
        withdrawn: Vec::new(),
        waiting,
        is_stuck: false,
        held: None,
        ignored_checkpoint: None,
    };
    Ok(Position { ledger, progress })
}

/// No statement gives the log's end and its GTIDs at one moment. So both are read between two writes of
/// ours, and the log between those adds what is missing. Gives `None` if that has DDL on the tables.
fn find_place(
    sql: &mut Connection,
    site: &Site,
    naming: &Naming,
) -> Result<Option<(Place, Catalog)>, Fault> {
    let (identity, from) = (server::identity(sql)?, server::end(sql)?);
    objects::touch(sql, site)?;
    let earlier = server::committed(sql)?;
    let catalog = read_catalog(sql, (site, naming), None)?;
    objects::touch(sql, site)?;
    let to = server::end(sql)?;
    let from = Place { server: identity, spot: Some(from), anchor: None, earlier, last: None };
    let (mut log, mut has_our_write) = (Log::open(site, naming, &from)?, false);
    while !log.cursor.has_reached(&to) {
        let (item, _) = log.next()?;
        match &item {
            Item::Map(map) => has_our_write |= naming.side(map.database) == Some(Side::Home),
            Item::Definition { statement, .. } if naming.named_by(statement).has_any_table() => {
                return Ok(None);
            }
            _ => {}
        }
        if item.ends_group() {
            log.cursor.pass_group();
        }
    }
    match has_our_write {
        true => Ok(Some((log.cursor.place().clone(), catalog))),
        false => Err(Fault::new(
            FaultKind::Failed,
            "a write of tjnl's own did not reach the binary log as rows. See that init_connect does not \
             turn sql_log_bin off, and that no filter of the log leaves its database out",
        )),
    }
}
