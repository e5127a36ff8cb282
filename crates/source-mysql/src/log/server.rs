//! What a server says of its log.

use std::collections::BTreeSet;

use tjnl_model::{Fault, FaultKind};
use tjnl_mysql_binlog::{Gtids, Xid};
use tjnl_mysql_connect::{Connection, Flavor, Row};

use super::Spot;
use crate::site::Site;

/// Tells a server from the others that replicate with it.
pub(crate) fn identity(sql: &mut Connection) -> Result<String, Fault> {
    let query = match sql.server().flavor {
        Flavor::MySql => "SELECT CONCAT('server_uuid ', @@server_uuid)",
        Flavor::MariaDb => "SELECT CONCAT('server_id ', @@GLOBAL.server_id)",
    };
    Ok(sql.one(query)?.text(0)?.to_owned())
}

/// A further connection to the server with this identity. One address can lead to several.
pub(crate) fn connect_to(site: &Site, server: &str) -> Result<Connection, Fault> {
    let mut connection = site.connect()?;
    match identity(&mut connection)? == server {
        true => Ok(connection),
        false => Err(Fault::new(
            FaultKind::Transient,
            "another server has begun to answer at the source's address, as after a failover",
        )),
    }
}

/// Where the log ends. Every transaction that a reader can see lies before that.
pub(crate) fn end(sql: &mut Connection) -> Result<Spot, Fault> {
    let server = sql.server();
    let is_renamed = server.flavor == Flavor::MySql && server.version >= (8, 2, 0);
    let row = sql.one(if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" })?;
    Ok(Spot { file: row.text(0)?.to_owned(), offset: row.parse(1)? })
}

/// The end of each file of the log, oldest first.
pub(crate) fn files(sql: &mut Connection) -> Result<Vec<Spot>, Fault> {
    let rows = sql.query("SHOW BINARY LOGS")?;
    rows.iter()
        .map(|row| Ok(Spot { file: row.text(0)?.to_owned(), offset: row.parse(1)? }))
        .collect()
}

/// How much of these [files] lies after a spot.
pub(crate) fn bytes_after(files: &[Spot], spot: &Spot) -> u64 {
    let later = files.iter().filter(|end| *end > spot);
    later.map(|end| end.offset - if end.file == spot.file { spot.offset } else { 0 }).sum()
}

/// The groups that it has committed.
pub(crate) fn committed(sql: &mut Connection) -> Result<Gtids, Fault> {
    let mut all = gtids(sql, "gtid_binlog_state")?;
    if sql.server().flavor == Flavor::MariaDb {
        // That list need not say which is the latest of each domain.
        let latest = gtids(sql, "gtid_binlog_pos")?.to_mariadb_state();
        latest.split(',').filter_map(|gtid| gtid.parse().ok()).for_each(|gtid| all.add(&gtid));
    }
    Ok(all)
}

/// Whether it has committed all these groups.
pub(crate) fn has_all(sql: &mut Connection, groups: &Gtids) -> Result<bool, Fault> {
    let theirs = gtids(sql, "gtid_binlog_state")?;
    if sql.server().flavor == Flavor::MySql {
        return Ok(theirs.covers(groups));
    }
    // A replica's log knows nothing from before the replica was made. So only each domain's latest counts,
    // and a domain that has been idle since is had if the replica started at just that.
    let replicated = gtids(sql, "gtid_slave_pos")?.to_mariadb_state();
    let latest = groups.to_mariadb_state();
    let unreplicated =
        latest.split(',').filter(|gtid| replicated.split(',').all(|theirs| theirs != *gtid));
    Ok(theirs.covers(&parse(&unreplicated.collect::<Vec<_>>().join(","))?))
}

/// The XA transactions that are prepared now. Only MariaDB tells that to an account with our rights.
pub(crate) fn prepared(sql: &mut Connection) -> Result<BTreeSet<Xid>, Fault> {
    let xid = |row: &Row| {
        Ok(Xid::from_recovered(row.parse(0)?, row.parse(1)?, row.bytes(3).unwrap_or_default()))
    };
    sql.query("XA RECOVER")?.iter().map(xid).collect()
}

/// Whether a power cut leaves its log and its tables with the same transactions.
pub(crate) fn is_durable(sql: &mut Connection) -> Result<bool, Fault> {
    let query = "SELECT @@sync_binlog = 1 AND @@innodb_flush_log_at_trx_commit IN (1, 3)";
    Ok(sql.one(query)?.parse::<u8>(0)? == 1)
}

pub(crate) fn folds_case(sql: &mut Connection) -> Result<bool, Fault> {
    Ok(sql.one("SELECT @@lower_case_table_names")?.parse::<u8>(0)? != 0)
}

fn gtids(sql: &mut Connection, on_mariadb: &str) -> Result<Gtids, Fault> {
    let variable = if sql.server().flavor == Flavor::MySql { "gtid_executed" } else { on_mariadb };
    parse(sql.one(&format!("SELECT @@GLOBAL.{variable}"))?.text(0)?)
}

fn parse(text: &str) -> Result<Gtids, Fault> {
    text.parse().map_err(|error| {
        Fault::new(FaultKind::Failed, format!("the server's GTIDs cannot be read: {error}"))
    })
}
