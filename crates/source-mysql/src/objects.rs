//! A system's row in the home's table `systems`.

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_connect::{Connection, quote_text};

use crate::catalog::list_in;
use crate::site::Site;
use crate::{check, home, rights};

/// The server's errors for a database and for a table that does not exist.
const ABSENT: [u16; 2] = [1049, 1146];

/// What the database knows of a system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Registration {
    /// It is random, and new at each restart of capture.
    pub(crate) installation: String,
    /// The number of the last request. It rises across restarts too.
    pub(crate) last_request: u64,
    /// How many deliveries of this installation a journal is known to have synced.
    pub(crate) handed_over: u64,
}

/// `None` if this system is not installed. It fails if the home is not for this release and database.
pub(crate) fn registration(
    sql: &mut Connection,
    site: &Site,
) -> Result<Option<Registration>, Fault> {
    let Some(systems) = list_in(sql, site.home(), Some(&["systems".to_owned()]))?.pop() else {
        // The catalog hides a table from an account that has lost its rights, and that is no gap.
        return check::refuse(&rights::to_see_home(sql, site)?).map(|()| None);
    };
    check::refuse(&home::misfit(site, &systems.comment))?;
    let query = format!(
        "SELECT installation, last_request, handed_over FROM {} WHERE {}",
        site.in_home("systems"),
        site.own_rows()
    );
    let rows = sql.query(&query).map_err(|error| match error.code() {
        // It was there a moment ago, so it may be about to come back, as when a dump is loaded.
        Some(code) if ABSENT.contains(&code) => Fault::from(error).with_kind(FaultKind::Transient),
        _ => error.into(),
    })?;
    let Some(row) = rows.first() else { return Ok(None) };
    let installation = row.text(0)?.to_owned();
    Ok(Some(Registration { installation, last_request: row.parse(1)?, handed_over: row.parse(2)? }))
}

/// Fails with a gap unless the database knows this installation.
pub(crate) fn require(
    sql: &mut Connection,
    site: &Site,
    installation: &str,
) -> Result<Registration, Fault> {
    let registration = registration(sql, site)?.ok_or_else(|| not_installed(site))?;
    if registration.installation != installation {
        let cause = "the journal's position comes from another start of capture than the one that \
             the database has recorded, as after one of the two was restored from a backup";
        return Err(Fault::new(FaultKind::Gap, cause).advise_restart().offer_recheck());
    }
    Ok(registration)
}

/// Writes this system's row, in place of any that it has.
pub(crate) fn register(
    sql: &mut Connection,
    site: &Site,
    registration: &Registration,
) -> Result<(), Fault> {
    let Registration { installation, last_request, handed_over } = registration;
    let (name, installation) = (quote_text(&site.owner.system), quote_text(installation));
    // Another process may have made a request since the row was read.
    sql.execute(&format!(
        "INSERT INTO {} (journal, name, installation, last_request, handed_over, touched)
         VALUES ({}, {name}, {installation}, {last_request}, {handed_over}, '')
         ON DUPLICATE KEY UPDATE name = {name}, installation = {installation},
             last_request = GREATEST(last_request, {last_request}), handed_over = {handed_over}",
        site.in_home("systems"),
        quote_text(&site.journal())
    ))?;
    Ok(())
}

/// Deletes this system's row and its requests.
pub(crate) fn unregister(sql: &mut Connection, site: &Site) -> Result<(), Fault> {
    for table in ["systems", "requests"] {
        let delete = format!("DELETE FROM {} WHERE {}", site.in_home(table), site.own_rows());
        unless_absent(sql.execute(&delete))?;
    }
    Ok(())
}

/// Commits a logged write that means nothing, and is like no other.
pub(crate) fn touch(sql: &mut Connection, site: &Site) -> Result<(), Fault> {
    update(sql, site, &format!("touched = '{}'", random_id()?))
}

/// Changes this system's row, which stays locked until the transaction ends.
pub(crate) fn update(sql: &mut Connection, site: &Site, assignment: &str) -> Result<(), Fault> {
    let (systems, own) = (site.in_home("systems"), site.own_rows());
    match unless_absent(sql.execute(&format!("UPDATE {systems} SET {assignment} WHERE {own}")))? {
        0 => Err(not_installed(site)),
        _ => Ok(()),
    }
}

/// Stores how far the journal has synced, and deletes the requests that its position holds.
pub(crate) fn hand_over(
    sql: &mut Connection,
    site: &Site,
    handed_over: u64,
    last_request: u64,
) -> Result<(), Fault> {
    let (systems, requests, own) =
        (site.in_home("systems"), site.in_home("requests"), site.own_rows());
    for statement in [
        format!(
            "UPDATE {systems} SET handed_over = {handed_over} WHERE {own} AND handed_over < {handed_over}"
        ),
        format!("DELETE FROM {requests} WHERE {own} AND number <= {last_request}"),
    ] {
        unless_absent(sql.execute(&statement))?;
    }
    Ok(())
}

/// How many systems besides this one use the home.
pub(crate) fn others(sql: &mut Connection, site: &Site) -> Result<usize, Fault> {
    let query = format!("SELECT 1 FROM {} WHERE NOT {}", site.in_home("systems"), site.own_rows());
    Ok(unless_absent(sql.query(&query))?.len())
}

/// The rows that other journals have under this system's name, as a lost state directory leaves one.
pub(crate) fn namesakes(sql: &mut Connection, site: &Site) -> Result<Vec<Finding>, Fault> {
    let (systems, name) = (site.in_home("systems"), &site.owner.system);
    let rows = unless_absent(sql.query(&format!(
        "SELECT journal FROM {systems} WHERE name = {} AND NOT {} ORDER BY 1",
        quote_text(name),
        site.own_rows()
    )))?;
    let what = format!(
        "another system {name} captures this database. It may be this system, if its state \
         directory is lost. Then what it had not read is a gap that only a snapshot closes. If \
         nobody needs it, run"
    );
    let mut findings = Vec::new();
    for row in rows {
        let journal = quote_text(row.text(0)?);
        let deletes = [&systems, &site.in_home("requests")]
            .map(|table| format!("DELETE FROM {table} WHERE journal = {journal};"));
        findings.push(Finding::new(Severity::Lack, &what).remedy(deletes.join("\n")));
    }
    Ok(findings)
}

/// The gap of a system whose row is gone.
pub(crate) fn not_installed(site: &Site) -> Fault {
    let cause = format!(
        "{} has no row for this system in {:?}, so checkpoints and requests may have been lost",
        site.target,
        site.home()
    );
    Fault::new(FaultKind::Gap, cause).advise_restart().offer_recheck()
}

/// Thirty-two random hexadecimal digits.
pub(crate) fn random_id() -> Result<String, Fault> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Fault::new(
            FaultKind::Failed,
            format!("the operating system gives no random numbers: {error}"),
        )
    })?;
    Ok(hex::encode(bytes))
}

/// A statement on a table of the home that is gone counts as one that met no rows.
pub(crate) fn unless_absent<T: Default>(
    answer: Result<T, tjnl_mysql_connect::Error>,
) -> Result<T, Fault> {
    match answer {
        Err(error) if error.code().is_some_and(|code| ABSENT.contains(&code)) => Ok(T::default()),
        answer => Ok(answer?),
    }
}
