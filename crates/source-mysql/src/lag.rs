//! How far capture is behind, and what else `status` should say, whether or not capture runs.

use std::time::Duration;

use tjnl_model::admin::Severity::Lack;
use tjnl_model::admin::{Finding, Lag};
use tjnl_model::{Fault, FaultKind, Remedy, count, printable};
use tjnl_mysql_connect::Connection;

use crate::home::Home;
use crate::log::continuity;
use crate::position::Position;
use crate::requests::{self, Request};
use crate::site::Site;
use crate::variables::Variables;
use crate::{catalog, check, log, objects, rights, table_checks};

/// `awaited` is the caller's own request for a snapshot. Such a caller asks several times a second, and
/// is told only whether that is pending, and of a gap.
pub(crate) fn measure(
    site: &Site,
    position: &Position,
    awaited: Option<u64>,
) -> Result<Lag, Fault> {
    let (sql, mut lag) = (&mut site.connect()?, Lag::default());
    lag.snapshot_pending = match awaited {
        Some(number) => !position.has_answered(number),
        None => is_any_snapshot_pending(sql, site, position)?,
    };
    let needed = check::losses(sql).and_then(|()| {
        let stored = objects::require(sql, site, position.installation())?;
        lag.is_past_position = stored.handed_over > position.deliveries();
        if awaited.is_none() {
            check::refuse(&check::lasting_rights(sql, site)?)?;
        }
        continuity::needed(sql, site, position)
    });
    let needed = match needed {
        Err(gap) if gap.kind() == FaultKind::Gap => {
            lag.findings.push(Finding::gap(&gap));
            return Ok(lag);
        }
        needed => needed?,
    };
    lag.pending_bytes = needed.pending_bytes;
    if awaited.is_some() {
        return Ok(lag);
    }
    if let Some(retention) = Variables::read(sql)?.log_retention_seconds() {
        let age = closed_for(sql, site, needed.oldest_file.as_deref())?;
        lag.log_expires_in = Some(Duration::from_secs(retention.saturating_sub(age)));
        lag.findings.extend(expiry(age, retention));
    }
    lag.findings.extend(check::server(sql, site)?);
    lag.findings.extend(Home::read(sql, site)?.damage(site));
    lag.findings.extend(of_tables(sql, site, position)?);
    lag.findings.extend(position.held().map(|why| Finding::new(Lack, why)));
    lag.findings.extend(position.ignored_checkpoint().map(|why| {
        let what = format!("a checkpoint from the application was ignored: {}", printable(why));
        Finding::new(Lack, what).remedy(format!(
            "issue it again, with CALL {}(name, id) or {}",
            site.in_home("checkpoint"),
            Remedy::Checkpoint
        ))
    }));
    Ok(lag)
}

fn is_any_snapshot_pending(
    sql: &mut Connection,
    site: &Site,
    position: &Position,
) -> Result<bool, Fault> {
    let unread = requests::after(sql, site, position.last_request())?;
    let last_word = unread.iter().rev().find_map(|(_, request)| match request {
        Request::Snapshot(_) => Some(true),
        Request::Withdraw => Some(false),
        _ => None,
    });
    Ok(last_word.unwrap_or_else(|| position.snapshot_is_pending()))
}

/// The seconds since the last write to a log file, from which the server counts its age. That write is
/// when the next file began. The newest file does not age.
fn closed_for(sql: &mut Connection, site: &Site, file: Option<&str>) -> Result<u64, Fault> {
    let Some(file) = file else { return Ok(0) };
    let files = log::server::files(sql)?;
    let Some(next) = files.iter().skip_while(|end| end.file != file).nth(1) else { return Ok(0) };
    let closed = log::file_began(site, &next.file)?;
    let now: u64 = sql.one("SELECT UNIX_TIMESTAMP()")?.parse(0)?;
    Ok(now.saturating_sub(closed.into()))
}

/// Half of the time is left for an operator to act in.
fn expiry(age_seconds: u64, retention_seconds: u64) -> Option<Finding> {
    let what = match retention_seconds.saturating_sub(age_seconds) {
        _ if age_seconds < retention_seconds.div_ceil(2) => return None,
        0 => "has expired, and the server deletes it when it next begins a file".to_owned(),
        left => format!("expires in {}", count(left.div_ceil(60), "minute")),
    };
    let what = format!("the oldest log that capture needs {what}; losing it is a gap");
    let remedy = format!("catch up with {}, or raise binlog_expire_logs_seconds", Remedy::Run);
    Some(Finding::new(Lack, what).remedy(remedy))
}

fn of_tables(
    sql: &mut Connection,
    site: &Site,
    position: &Position,
) -> Result<Vec<Finding>, Fault> {
    if let Some(lack) = rights::to_see_every_table(sql, site)? {
        return Ok(vec![lack]);
    }
    let mut findings = Vec::from_iter(rights::on_database(sql, site)?);
    findings.extend(table_checks::vanished(site, &catalog::list(sql, site)?));
    let mut unfit = catalog::read(sql, site, None)?;
    unfit.retain(|table| table.problem.is_some() && site.takes(&table.name));
    findings.extend(table_checks::problems(&unfit));
    for change in position.stale_tables() {
        if unfit.binary_search_by(|table| table.name.cmp(&change.table)).is_err() {
            findings.push(Finding::new(
                Lack,
                format!("replaying the batches does not give the table {change}"),
            ));
        }
    }
    Ok(findings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_needed_log_is_a_lack_from_half_its_life_on() {
        let message = |age| expiry(age, 7200).map(|finding| finding.message);
        assert_eq!(message(3599), None);
        assert!(message(3600).unwrap().contains("expires in 60 minutes"));
        assert!(message(9000).unwrap().contains("has expired"));
    }
}
