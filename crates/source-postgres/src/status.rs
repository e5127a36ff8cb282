//! What `status` says of the server and the tables, whether or not capture runs.

use tjnl_model::admin::Finding;
use tjnl_model::admin::Severity::{Lack, Warning};
use tjnl_model::{Fault, Remedy};

use crate::catalog::Catalog;
use crate::installation::{Installation, Sql};
use crate::ledger::Account;
use crate::position::PostgresPosition;
use crate::snapshot_job::wanted_by;
use crate::{check, hold, publication};

pub(crate) fn findings(
    sql: &mut dyn Sql,
    installation: &Installation,
    position: &PostgresPosition,
) -> Result<Vec<Finding>, Fault> {
    let check::Server { role, for_snapshots, .. } = check::server(sql, installation)?;
    let severity = if position.owes_snapshot() { Lack } else { Warning };
    let mut findings: Vec<_> =
        for_snapshots.into_iter().map(|f| check::at_most(severity, f)).collect();
    let (catalog, scope) = (Catalog::read(sql, installation)?, &installation.scope);
    findings.extend(check::exclusions(
        scope,
        &catalog.tables,
        &mut position.matched_exclusions.clone(),
    ));
    findings.extend(check::vanished(scope, &catalog.tables));
    for table in &catalog.tables {
        let obstacles = publication::obstacles(installation, &role, table);
        if obstacles.is_empty() && publication::breaks_application(table) {
            let what =
                format!("UPDATE and DELETE fail on {table}, which has lost its replica identity");
            findings.push(Finding::new(Lack, what).operation(Remedy::Run));
        }
        let is_listed =
            |account: &Account| account.form.members.get(&table.oid).is_some_and(|m| m.place != 0);
        if obstacles.is_empty()
            && check::is_candidate(scope, table)
            && !table.is_published()
            && position.ledger.get(table.oid).is_some_and(is_listed)
        {
            let what = format!("{table} was taken out of the publication, and must be sent anew");
            findings.push(Finding::new(Lack, what).operation(Remedy::Run));
        }
        findings.extend(obstacles);
    }
    let asked = position.requests.iter().flat_map(|request| wanted_by(request, position));
    let due = position.ledger.discrepancies().map(|(oid, ..)| oid).chain(asked);
    findings.extend(due.filter_map(|oid| check::unreadable(&role, catalog.table(oid)?)));
    if !position.needs_upgrade() {
        findings.extend(
            hold::reason(sql, scope, position, &catalog)?.map(|why| Finding::new(Lack, why)),
        );
    }
    let noted = position.troubles.iter().chain(&position.refused);
    findings.extend(noted.map(|message| Finding::new(Lack, message)));
    findings.extend(waiting_snapshot(sql, installation)?);
    findings.extend(idle_standby(sql, installation)?);
    Ok(findings)
}

/// From version 17 on, the server sends us nothing that the standbys of this setting do not have.
pub(crate) fn idle_standby(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<Option<Finding>, Fault> {
    let rows = sql.rows(&format!(
        r#"SELECT name FROM regexp_split_to_table(
               lower(current_setting('synchronized_standby_slots', true)), '[\s,"]+') name
           LEFT JOIN pg_replication_slots s ON slot_name = name
           WHERE name <> '' AND active IS NOT TRUE
             AND coalesce(restart_lsn < pg_current_wal_flush_lsn(), true)
             AND coalesce((to_jsonb(s) ->> 'inactive_since')::timestamptz < now() - interval '25s', true)
             AND (SELECT to_jsonb(ours) ->> 'failover' = 'true' FROM pg_replication_slots ours
                  WHERE slot_name = '{}')"#,
        installation.name
    ))?;
    Ok(rows.first().map(|row| {
        let what = format!(
            "the server holds changes back until the standby of the slot {:?} has them, and no standby \
             reads that slot",
            row.text(0)
        );
        let remedy = "start that standby, or take its slot out of synchronized_standby_slots";
        Finding::new(Lack, what).remedy(remedy)
    }))
}

/// The transaction that a server process waits for, if it does.
pub(crate) fn awaited_by(sql: &mut dyn Sql, pid: u32) -> Result<Option<String>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT transactionid, gid, p.database, a.pid, datname FROM pg_locks l
         LEFT JOIN pg_prepared_xacts p ON transaction = transactionid
         LEFT JOIN pg_stat_activity a ON backend_xid = transactionid
         WHERE l.pid = {pid} AND locktype = 'transactionid' AND NOT granted"
    ))?;
    Ok(rows.first().map(|row| match (row.text(2), row.text(3)) {
        ("", "") => format!("transaction {}", row.text(0)),
        ("", pid) => format!("the transaction of process {pid} in database {:?}", row.text(4)),
        (database, _) => {
            format!("the prepared transaction {:?} of database {database:?}", row.text(1))
        }
    }))
}

fn waiting_snapshot(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<Option<Finding>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT pid FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
         WHERE starts_with(slot_name, '{}_') AND confirmed_flush_lsn IS NULL
           AND backend_start < now() - interval '25s'",
        installation.name
    ))?;
    let Some(row) = rows.first() else { return Ok(None) };
    Ok(awaited_by(sql, row.parse(0)?)?.map(|awaited| {
        Finding::new(Lack, format!("a snapshot has long been waiting for {awaited} to end"))
            .remedy("commit that transaction, or roll it back")
    }))
}
