//! Proves that the log at an address goes on from a place, or says what has become of it.
//!
//! A server gives no error where its numbering has begun again, or where it lacks what we have read. So a
//! place on the same server is proved by its anchor, and one on another by GTIDs and its last group.

use tjnl_model::{Fault, printable};
use tjnl_mysql_binlog::{Body, Gtid};
use tjnl_mysql_connect::{Connection, Flavor};

use super::place::{fingerprint, ordinal};
use super::{Item, Log, Naming, Place, Side, Spot, Stop, gap, next_event, probe, server};
use crate::objects;
use crate::position::Position;
use crate::site::Site;

/// What capture has yet to read.
pub(crate) struct Needed {
    pub(crate) oldest_file: Option<String>,
    pub(crate) pending_bytes: Option<u64>,
}

/// What a position needs of the log. Fails with a gap if the server no longer has that.
pub(crate) fn needed(
    sql: &mut Connection,
    site: &Site,
    position: &Position,
) -> Result<Needed, Fault> {
    let naming = position.naming(site);
    let places = position.places().map(|place| locate(sql, site, &naming, place));
    let spots: Vec<_> = places.map(|place| Ok(place?.spot)).collect::<Result<_, Fault>>()?;
    check_tables(sql, site, &position.progress.place.server, position.progress.told)?;
    let files = server::files(sql)?;
    let after = |spot| server::bytes_after(&files, spot);
    Ok(Needed {
        pending_bytes: spots.first().and_then(Option::as_ref).map(after),
        oldest_file: spots.into_iter().min().flatten().map(|spot| spot.file),
    })
}

/// Puts a position in the terms of the server that answers now, and gives the system's registration there.
/// Fails with a gap unless capture can go on from it.
pub(crate) fn rejoin(
    sql: &mut Connection,
    site: &Site,
    position: &mut Position,
) -> Result<objects::Registration, Fault> {
    let naming = position.naming(site);
    let progress = &mut position.progress;
    let last_server = progress.place.server.clone();
    let rows = progress.prepared.iter_mut().filter_map(|prepared| prepared.rows.as_mut());
    for place in [&mut progress.place].into_iter().chain(rows.map(|rows| &mut rows.place)) {
        *place = locate(sql, site, &naming, place)?;
    }
    let registration = objects::require(sql, site, &progress.installation)?;
    check_tables(sql, site, &last_server, progress.told)?;
    if registration.handed_over > progress.deliveries {
        return Err(gap(
            "the database has handed over changes that the journal lacks, as after the state directory \
             was restored from a backup",
        ));
    }
    Ok(registration)
}

/// Fails if the tables of the server that was `told` of so many deliveries have gone back behind its log.
/// Another server may merely lack that last write of ours.
fn check_tables(sql: &mut Connection, site: &Site, server: &str, told: u64) -> Result<(), Fault> {
    let has_forgotten =
        objects::registration(sql, site)?.is_some_and(|stored| stored.handed_over < told);
    match has_forgotten && server::identity(sql)? == server {
        true => Err(gap(
            "the server's tables are older than its binary log, as after its data directory was restored \
             from a backup, or a power cut took back commits",
        )),
        false => Ok(()),
    }
}

/// The same place, in the terms of the server that answers now.
pub(crate) fn locate(
    sql: &mut Connection,
    site: &Site,
    naming: &Naming,
    place: &Place,
) -> Result<Place, Fault> {
    let server = server::identity(sql)?;
    let Some(spot) = &place.spot else { return by_gtids(sql, site, naming, place, server) };
    let files = server::files(sql)?;
    if server != place.server && place.last.is_some() {
        return by_gtids(sql, site, naming, place, server);
    }
    let moved = Place { server, ..place.clone() };
    let is_there = files.iter().any(|end| end.file == spot.file && end.offset >= spot.offset);
    let is_purged = files.first().is_some_and(|oldest| ordinal(&oldest.file) > ordinal(&spot.file));
    if is_there && has_anchor(site, &moved)? {
        Ok(moved)
    } else if moved.server != place.server {
        Err(other_server(
            place,
            &moved.server,
            "and without GTIDs the place in its log cannot be found",
        ))
    } else if !is_purged {
        Err(rewritten(spot))
    } else if place.last.is_some() {
        by_gtids(sql, site, naming, place, moved.server)
    } else {
        Err(purged(place))
    }
}

/// Fails if the file that a reader has just left is not the one that it was. A reader keeps its file open,
/// so it can outlast a reset of the log, and go on in a later file of the new one.
pub(crate) fn confirm(sql: &mut Connection, site: &Site, place: &Place) -> Result<(), Fault> {
    let Some(spot) = &place.spot else { return Ok(()) };
    // A file can be purged at any moment, so it is looked for last.
    match has_anchor(site, place)? || server::files(sql)?.iter().all(|end| end.file != spot.file) {
        true => Ok(()),
        false => Err(rewritten(spot)),
    }
}

/// Fails with a gap if the server will not send what follows `spot`, which a reader has come to from `place`.
pub(crate) fn check_way_on(
    sql: &mut Connection,
    (site, naming): (&Site, &Naming),
    place: &Place,
    spot: &Spot,
) -> Result<(), Fault> {
    let mut log = Log::open_to_end(site, naming, &locate(sql, site, naming, place)?)?;
    loop {
        match log.next().map(|(item, _)| item.ends_group()) {
            Ok(true) if log.cursor.spot() > spot => return Ok(()),
            Ok(true) => log.cursor.pass_group(),
            Ok(false) => {}
            Err(Stop::Ended) => return Ok(()),
            Err(Stop::Refused(error)) => {
                return Err(gap(format!(
                    "the server cannot send its binary log after {spot}: {error}"
                )));
            }
            Err(stop) => return Err(stop.into()),
        }
    }
}

fn has_anchor(site: &Site, place: &Place) -> Result<bool, Fault> {
    let (Some(spot), Some(anchor)) = (&place.spot, place.anchor) else { return Ok(false) };
    // A dump that is killed ends as one does at the end of the log, so that counts only the second time.
    for _ in 0..2 {
        let mut events =
            probe(server::connect_to(site, &place.server)?, &spot.file, anchor.offset)?;
        loop {
            match next_event(&mut events) {
                Ok(event) if event.end.is_none() || matches!(event.body, Body::Format) => {}
                Ok(event) => return Ok(fingerprint(event.bytes) == anchor.fingerprint),
                // In another log, the offset may be in the middle of an event, or at the end.
                Err(Stop::Refused(_) | Stop::Garbled(_)) => return Ok(false),
                Err(Stop::Ended) => break,
                Err(stop @ Stop::Lost(_)) => return Err(stop.into()),
            }
        }
    }
    Ok(false)
}

fn by_gtids(
    sql: &mut Connection,
    site: &Site,
    naming: &Naming,
    place: &Place,
    server: String,
) -> Result<Place, Fault> {
    let is_same = server == place.server;
    let wrong = |why| match &place.spot {
        Some(spot) if is_same => rewritten(spot),
        _ => other_server(place, &server, why),
    };
    let Some(last) = &place.last else {
        return Err(wrong("and without GTIDs the place in its log cannot be found"));
    };
    if !server::has_all(sql, &place.gtids())? {
        return Err(wrong("and it lacks transactions that capture has read"));
    }
    let moved = Place { server: server.clone(), spot: None, anchor: None, ..place.clone() };
    let mut log = Log::open_to_end(site, naming, &Place { last: None, ..moved.clone() })?;
    loop {
        match log.next().map(|(item, _)| item.ends_group()) {
            Ok(true) => log.cursor.pass_group(),
            Ok(false) => {}
            // The last group may have been purged, or be part of the backup that the server was made from.
            Err(Stop::Refused(_) | Stop::Ended) => break,
            Err(stop) => return Err(stop.into()),
        }
        match log.cursor.open_group().filter(|group| group.gtid == last.gtid) {
            Some(group) if group == *last => {
                let is_mariadb = sql.server().flavor == Flavor::MariaDb;
                return match is_mariadb && has_strays(site, naming, &moved, log.cursor.spot())? {
                    true => Err(wrong(
                        "and it has transactions of its own from before the last one that \
                         capture read",
                    )),
                    false => Ok(moved),
                };
            }
            Some(_) => {
                return Err(wrong(
                    "and it has another transaction under the last GTID that capture read",
                ));
            }
            None => {}
        }
    }
    // MariaDB refuses only when it comes to the hole.
    let mut log = Log::open_to_end(site, naming, &moved)?;
    loop {
        match log.next() {
            Ok((Item::Begin, _)) | Err(Stop::Ended) => return Ok(moved),
            Ok(_) => {}
            Err(Stop::Refused(_)) if is_same => return Err(purged(place)),
            Err(Stop::Refused(_)) => {
                return Err(wrong(
                    "and its binary log lacks transactions that capture has yet to read",
                ));
            }
            Err(stop) => return Err(stop.into()),
        }
    }
}

/// MariaDB passes over all of a domain up to our GTID, whichever server wrote it. So this looks in the file
/// that has our last group, up to that, for one that writes our tables and would never be read.
fn has_strays(site: &Site, naming: &Naming, place: &Place, last: &Spot) -> Result<bool, Fault> {
    let domain = |gtid: &Gtid| gtid.to_string().split('-').next().map(str::to_owned);
    let (read, ours) = (place.gtids(), place.last.as_ref().and_then(|last| domain(&last.gtid)));
    let start = Spot { offset: Spot::FIRST_OFFSET.into(), ..last.clone() };
    let mut log = Log::open_to_end(site, naming, &Place { spot: Some(start), ..place.clone() })?;
    // What a replica wrote before it began to replicate, such as a dump that it loaded, is no stray.
    let (mut has_joined, mut is_stray) = (false, false);
    while log.cursor.spot() < last {
        let (item, _) = log.next()?;
        let (begins, ends) = (matches!(item, Item::Begin), item.ends_group());
        let writes_ours = match &item {
            Item::Map(map) => naming.side(map.database) == Some(Side::Source),
            Item::Definition { statement, .. } => naming.named_by(statement).has_any_table(),
            item => matches!(item, Item::Unlogged(_)),
        };
        if is_stray && writes_ours {
            return Ok(true);
        } else if ends {
            log.cursor.pass_group();
        } else if let Some(group) = log.cursor.open_group().filter(|_| begins) {
            has_joined |= read.contains(&group.gtid);
            is_stray = has_joined && !read.contains(&group.gtid) && domain(&group.gtid) == ours;
        }
    }
    Ok(false)
}

fn purged(place: &Place) -> Fault {
    let from = place.spot.as_ref().map_or(String::new(), |spot| format!(", from {spot} on"));
    gap(format!(
        "the server has purged binary logs that capture had yet to read{from}. Have it keep them for \
         longer than capture is ever stopped"
    ))
}

fn rewritten(spot: &Spot) -> Fault {
    let cause = format!(
        "the binary log is no longer the one that capture read up to {spot}. It was reset, or the server \
         was restored from a backup, or it lost the end of its log in a crash"
    );
    gap(cause).offer_recheck()
}

fn other_server(place: &Place, now: &str, why: &str) -> Fault {
    let (now, before) = (printable(now), printable(&place.server));
    gap(format!("another server answers ({now}, and not {before}), {why}")).offer_recheck()
}
