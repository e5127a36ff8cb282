//! Starting capture, and taking it out again.
//!
//! DDL commits by itself, so an installation cannot be one transaction. It is whole because the system's
//! row comes last, and because a failure undoes the steps before it.

use tjnl_model::admin::{Install, Installed};
use tjnl_model::{Fault, FaultKind, printable};
use tjnl_mysql_connect::{Connection, Error};

use crate::home::{self, Home};
use crate::objects::{self, Registration};
use crate::position::Position;
use crate::site::Site;
use crate::table_checks::Exclusions;
use crate::{check, rights, stream};

const LOCK_WAIT_TIMEOUT: u16 = 1205;

/// `passed` is the check that the caller has just made without finding a lack, if it has made one.
pub(crate) fn install(
    site: &Site,
    options: &Install,
    passed: Option<Exclusions>,
) -> Result<Installed, Fault> {
    let sql = &mut site.connect_without_rights()?;
    home::lock(sql, site)?;
    let mut previous =
        options.previous_position.as_deref().and_then(|it| Position::decode(it).ok());
    let exclusions = match previous {
        Some(_) => Exclusions::MayBeRemembered,
        None => Exclusions::MustMatch,
    };
    if passed != Some(exclusions) {
        check::refuse(&check::all(sql, site, exclusions)?)?;
    }
    // The caller's check was made without the lock on the home.
    let home = Home::read(sql, site)?;
    check::refuse(&home.obstacle(site))?;
    let before = objects::registration(sql, site)?;
    // Only the registration that is about to be replaced can tell.
    let options = &mut options.clone();
    options.has_gap = options.has_gap
        || !previous.as_mut().map_or(Ok(true), |it| stream::can_go_on(sql, site, it))?;
    let installed =
        next_registration(before.as_ref(), previous, options).and_then(|registration| {
            home.complete(sql, site)?;
            objects::register(sql, site, &registration)?;
            stream::start(site, &registration, options)
        });
    if installed.is_err()
        && let Err(fault) = undo(sql, site, &home, before.as_ref())
    {
        tracing::warn!("what was made in {:?} could not be removed again: {fault}", site.home());
    }
    // Capture has not begun, so there is nothing to hold, and trying again would not help.
    installed.map_err(|fault| match fault.why_held() {
        Some(why) => Fault::new(FaultKind::Failed, why.to_owned()),
        None => fault,
    })
}

/// Says what it has removed.
pub(crate) fn detach(site: &Site) -> Result<Vec<String>, Fault> {
    let sql = &mut site.connect_without_rights()?;
    home::lock(sql, site)?;
    let home = Home::read(sql, site)?;
    if home.obstacle(site).is_some() && !home.has_table("systems") {
        return Ok(Vec::new());
    }
    let registration = objects::registration(sql, site)?;
    let row = format!("the row of system {} in {}.systems", site.owner.system, site.home());
    let mut removed: Vec<_> = registration.iter().map(|_| printable(&row)).collect();
    if objects::others(sql, site)? == 0 {
        match home.remove(sql, site) {
            Ok(objects) => removed.extend(objects),
            Err(fault) => leave_home(site, fault)?,
        }
    }
    objects::unregister(sql, site)?;
    Ok(removed)
}

fn next_registration(
    before: Option<&Registration>,
    previous: Option<Position>,
    options: &Install,
) -> Result<Registration, Fault> {
    if let Some(before) = before.filter(|_| !options.restart) {
        return Ok(before.clone());
    }
    // A restored server has forgotten numbers that the journal's position holds.
    let numbers = [before.map(|it| it.last_request), previous.map(|it| it.last_request())];
    let last_request = numbers.into_iter().flatten().max().unwrap_or(0);
    Ok(Registration { installation: objects::random_id()?, last_request, handed_over: 0 })
}

fn undo(
    sql: &mut Connection,
    site: &Site,
    home: &Home,
    before: Option<&Registration>,
) -> Result<(), Fault> {
    match before {
        Some(before) => objects::register(sql, site, before)?,
        None => objects::unregister(sql, site)?,
    }
    home.restore(sql, site)
}

/// A home that a DBA has made may be only the DBA's to drop. Any other fault stands.
fn leave_home(site: &Site, fault: Fault) -> Result<(), Fault> {
    match fault.downcast_ref::<Error>() {
        Some(error) if rights::is_denial(error) => {
            let home = printable(&tjnl_mysql_connect::quote_name(site.home()));
            tracing::warn!(
                "no system uses {home} now, and this account may not drop it; to do so: \
                 DROP DATABASE {home};"
            );
            Ok(())
        }
        Some(error) if error.code() == Some(LOCK_WAIT_TIMEOUT) => Err(Fault::new(
            FaultKind::Transient,
            "a transaction that has issued a checkpoint is still open; try again once it has ended",
        )),
        _ => Err(fault),
    }
}
