//! What capture needs of the server, and the statement that mends each lack.

use tjnl_model::admin::Finding;
use tjnl_model::admin::Severity::{Lack, Note, Warning};
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_mysql_connect::{Connection, Flavor, Server};

use crate::home::Home;
use crate::settings::Cascades;
use crate::site::Site;
use crate::table_checks::Exclusions;
use crate::variables::Variables;
use crate::{objects, rights, table_checks};

/// Capture that stops on a Friday evening should be able to go on after the weekend.
const ADVISED_RETENTION_SECONDS: u64 = 3 * 86_400;
const ON_MANAGED_SERVERS: &str = "-- on a managed server, set it in the parameter group instead";
const CONNECT_ANEW: &str =
    "\n-- then have every application connect anew: a session keeps the old value";

/// A way in which the server changes tables and logs nothing.
struct Omission {
    what: String,
    /// What to do to the option file.
    edit: String,
}

/// Everything that `install` needs. It changes nothing.
pub(crate) fn all(
    sql: &mut Connection,
    site: &Site,
    exclusions: Exclusions,
) -> Result<Vec<Finding>, Fault> {
    if let Some(lack) = version(sql.server()) {
        return Ok(vec![lack]);
    }
    let mut findings = server(sql, site)?;
    findings.extend(older_sessions(sql)?);
    findings.extend(rights::on_log(sql, site)?);
    findings.extend(rights::on_database(sql, site)?);
    let home = Home::read(sql, site)?;
    findings.extend(home.obstacle(site));
    if !site.home().ends_with(site.database()) {
        let what = format!("tjnl keeps its objects in the database {:?}", site.home());
        findings.push(Finding::new(Note, what));
    }
    match rights::on_home(sql, site, home.is_whole())? {
        Some(lack) => findings.push(lack),
        None if home.obstacle(site).is_none() => {
            for mut namesake in objects::namesakes(sql, site)? {
                namesake.severity = Warning;
                findings.push(namesake);
            }
        }
        None => {}
    }
    if rights::to_see_every_table(sql, site)?.is_none() {
        findings.extend(table_checks::all(sql, site, exclusions)?);
    }
    Ok(findings)
}

/// The settings that capture needs, and those that weaken it.
pub(crate) fn server(sql: &mut Connection, site: &Site) -> Result<Vec<Finding>, Fault> {
    let server = sql.server();
    if let Some(lack) = version(server) {
        return Ok(vec![lack]);
    }
    let variables = Variables::read(sql)?;
    let mut findings = logging(server, &variables);
    for Omission { what, edit } in omissions(sql, &variables)? {
        findings.push(Finding::new(Lack, what).remedy(in_option_file(&edit)));
    }
    if log_filters(sql)?.is_none() {
        findings.push(rights::replication_lack(sql, "REPLICATION CLIENT")?);
    }
    if site.settings.cascades == Some(Cascades::Ignore) && variables.logs_cascades() {
        let what = "cascades are set to \"ignore\", but this server logs them. A target that cascaded \
                    by itself as well could lose rows that the server keeps";
        let remedy = format!("remove that setting from {}", Remedy::ChooseCascades);
        findings.push(Finding::new(Lack, what).remedy(remedy));
    }
    findings.extend(weaknesses(server, &variables));
    Ok(findings)
}

/// The rights that an installed system needs in order to read the log and to write to its home.
pub(crate) fn lasting_rights(sql: &mut Connection, site: &Site) -> Result<Vec<Finding>, Fault> {
    Ok(rights::on_log(sql, site)?.into_iter().chain(rights::on_home(sql, site, true)?).collect())
}

/// Fails with a gap if the server is keeping changes out of its log. Once that is mended, nothing in the
/// log will tell of them.
pub(crate) fn losses(sql: &mut Connection) -> Result<(), Fault> {
    let variables = Variables::read(sql)?;
    let Some(Omission { what, edit }) = omissions(sql, &variables)?.into_iter().next() else {
        return Ok(());
    };
    let gap = Fault::new(FaultKind::Gap, format!("{what}; changes may have been missed"));
    Err(gap.advise(Remedy::Restart, |restart| {
        format!(
            ". In the server's option file or parameter group, {edit}, and restart the server; then \
             run {restart}"
        )
    }))
}

/// Fails if there is a lack among them.
pub(crate) fn refuse<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Fault> {
    let describe = |lack: &Finding| match &lack.remedy {
        Some(remedy) => format!("{}; to mend it: {remedy}", lack.message),
        None => lack.message.clone(),
    };
    let lacks = findings.into_iter().filter(|finding| finding.severity == Lack);
    let lines: Vec<_> = lacks.map(describe).collect();
    if lines.is_empty() { Ok(()) } else { Err(Fault::new(FaultKind::Failed, lines.join("\n"))) }
}

fn version(server: Server) -> Option<Finding> {
    let (name, oldest) = match server.flavor {
        Flavor::MySql => ("MySQL", (8, 0, 11)),
        Flavor::MariaDb => ("MariaDB", (10, 11, 0)),
    };
    let (major, minor, patch) = server.version;
    let what = format!("the server is {name} {major}.{minor}.{patch}, which is too old");
    let remedy = format!("upgrade it to {name} {}.{} or later", oldest.0, oldest.1);
    (server.version < oldest).then(|| Finding::new(Lack, what).remedy(remedy))
}

fn logging(server: Server, variables: &Variables) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut lack = |what: &str, remedy| findings.push(Finding::new(Lack, what).remedy(remedy));
    if variables.get("binlog_storage_engine").is_some_and(|engine| !engine.is_empty()) {
        let what = "the binary log is kept by a storage engine, in a form that tjnl cannot read";
        lack(what, in_option_file("take out binlog_storage_engine"));
    }
    if variables.get("server_id") == Some("0") {
        lack(
            "server_id is 0, so the server sends its log to nobody",
            set(server, "server_id", "1"),
        );
    }
    for (name, value, otherwise) in [
        ("binlog_format", "ROW", "the log may hold statements in place of rows"),
        ("binlog_row_image", "FULL", "the log holds only parts of rows"),
        ("binlog_row_metadata", "FULL", "the log does not name or describe the columns"),
        ("binlog_order_commits", "ON", "a snapshot may not match any place in the log"),
    ] {
        if let Some(found) = variables.get(name).filter(|found| *found != value) {
            let what = format!("{name} is {found}, not {value}, so {otherwise}");
            let is_of_session = ["binlog_format", "binlog_row_image"].contains(&name);
            let afterwards = if is_of_session { CONNECT_ANEW } else { "" };
            lack(&what, set(server, name, value) + afterwards);
        }
    }
    if variables.get("read_only").is_some_and(|value| value != "OFF") {
        let what = "read_only is on, and tjnl writes its requests and checkpoints to the server. \
             If the server is a replica, name the primary instead, and leave the setting as it is";
        lack(what, set(server, "read_only", "OFF"));
    }
    findings
}

fn omissions(sql: &mut Connection, variables: &Variables) -> Result<Vec<Omission>, Fault> {
    if variables.get("log_bin") != Some("ON") {
        let what = "log_bin is OFF, so the server keeps no binary log".to_owned();
        let edit = "add the line log_bin = binlog, and take out any skip_log_bin".to_owned();
        return Ok(vec![Omission { what, edit }]);
    }
    // The server filters a statement by its session's default database, so no filter is harmless.
    let filters = log_filters(sql)?.into_iter().flatten().map(|option| Omission {
        what: format!(
            "{option} is set, so the log can lack rows, and a TRUNCATE or an ALTER TABLE from a \
             session in another database"
        ),
        edit: format!("take out every {option}"),
    });
    Ok(filters.chain(replicated_changes(sql, variables)?).collect())
}

/// The filters that are set. `None` if the account may not ask.
fn log_filters(sql: &mut Connection) -> Result<Option<Vec<&'static str>>, Fault> {
    let is_renamed = sql.server().flavor == Flavor::MySql && sql.server().version >= (8, 2, 0);
    let query = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
    let status = match sql.query(query) {
        Err(error) if rights::is_denial(&error) => return Ok(None),
        rows => rows?.pop(),
    };
    let is_set =
        |at| status.as_ref().and_then(|row| row.bytes(at)).is_some_and(|it| !it.is_empty());
    let options = [(2, "binlog_do_db"), (3, "binlog_ignore_db")].into_iter();
    Ok(Some(options.filter(|(at, _)| is_set(*at)).map(|(_, option)| option).collect()))
}

/// A server that does not log what it replicates would change the tables behind our back.
fn replicated_changes(
    sql: &mut Connection,
    variables: &Variables,
) -> Result<Option<Omission>, Fault> {
    let name = match variables.get("log_replica_updates") {
        Some(_) => "log_replica_updates",
        None => "log_slave_updates",
    };
    if variables.get(name) == Some("ON") {
        return Ok(None);
    }
    let server = sql.server();
    let sources = sql.query(match server.flavor {
        Flavor::MariaDb => "SHOW ALL SLAVES STATUS",
        Flavor::MySql if server.version >= (8, 0, 22) => "SHOW REPLICA STATUS",
        Flavor::MySql => "SHOW SLAVE STATUS",
    });
    let replicates = match sources {
        Ok(sources) => !sources.is_empty(),
        // MariaDB lists its sources only under a further right, and tells anyone whether one runs.
        Err(error) if rights::is_denial(&error) => !sql
            .query("SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value <> '0'")?
            .is_empty(),
        Err(error) => return Err(error.into()),
    };
    let what = format!("the server replicates and {name} is OFF, so its log lacks those changes");
    let omission = Omission { what, edit: format!("add the line {name} = ON") };
    Ok((replicates || variables.get("wsrep_on") == Some("ON")).then_some(omission))
}

fn weaknesses(server: Server, variables: &Variables) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut warn = |what: &str, remedy| findings.push(Finding::new(Warning, what).remedy(remedy));
    for name in ["sync_binlog", "innodb_flush_log_at_trx_commit"] {
        // MariaDB's 3 syncs even more than 1 does.
        let is_safe = |value: &&str| *value == "1" || name != "sync_binlog" && *value == "3";
        if let Some(value) = variables.get(name).filter(|value| !is_safe(value)) {
            let what = format!(
                "{name} is {value}, so after a crash of the server every table is sent anew, or \
                 there is a gap"
            );
            warn(&what, set(server, name, "1"));
        }
    }
    let retention = variables.log_retention_seconds();
    if let Some(seconds) = retention.filter(|seconds| *seconds < ADVISED_RETENTION_SECONDS) {
        let what = format!(
            "the server deletes its logs after {seconds} seconds, read or not; if capture stops for \
             longer, that is a gap"
        );
        warn(&what, set(server, "binlog_expire_logs_seconds", "604800"));
    }
    for name in ["max_binlog_total_size", "binlog_space_limit"] {
        if let Some(bytes) = variables.get(name).filter(|bytes| *bytes != "0") {
            let what = format!(
                "the server deletes its logs beyond {bytes} bytes, read or not; if capture falls that \
                 far behind, that is a gap"
            );
            warn(&what, set(server, name, "0"));
            // MariaDB has both names for the one setting.
            break;
        }
    }
    if let Some(mode) = variables.get("gtid_mode").filter(|mode| *mode != "ON") {
        let what = format!(
            "gtid_mode is {mode}, so a failover is a gap. So is a purge of the log while capture is \
             stopped, even if nothing was written"
        );
        warn(
            &what,
            in_option_file("add the lines gtid_mode = ON and enforce_gtid_consistency = ON"),
        );
    }
    findings
}

/// A session keeps the format and the row image that it began with. Our rights show no other session, but
/// MariaDB does show whether a global value has been changed since it started. MySQL marks a setting as
/// changed when any session sets its own value too, so there only the remedy for a wrong value tells.
fn older_sessions(sql: &mut Connection) -> Result<Option<Finding>, Fault> {
    if sql.server().flavor != Flavor::MariaDb {
        return Ok(None);
    }
    let rows = sql.query(
        "SELECT LOWER(variable_name) FROM information_schema.system_variables
         WHERE global_value_origin = 'SQL'
           AND LOWER(variable_name) IN ('binlog_format', 'binlog_row_image') ORDER BY 1",
    )?;
    let names = rows.iter().map(|row| row.text(0)).collect::<Result<Vec<_>, _>>()?;
    let what = format!(
        "{} changed while the server was running. A session that began before that keeps the old value, \
         and may make a gap with its next write",
        names.join(" and ")
    );
    let warning = Finding::new(Warning, what).remedy("have every application connect anew");
    Ok((!names.is_empty()).then_some(warning))
}

/// Changes a setting now, and for the server's next start.
fn set(server: Server, name: &str, value: &str) -> String {
    let literal =
        if value.parse::<u64>().is_ok() { value.to_owned() } else { format!("'{value}'") };
    match server.flavor {
        Flavor::MySql => format!("SET PERSIST {name} = {literal};\n{ON_MANAGED_SERVERS}"),
        Flavor::MariaDb => format!(
            "SET GLOBAL {name} = {literal};\n\
             -- and under [mysqld] in the option file, add the line {name} = {value}\n\
             {ON_MANAGED_SERVERS}"
        ),
    }
}

fn in_option_file(edit: &str) -> String {
    format!(
        "-- under [mysqld] in the option file, {edit}; then restart the server\n{ON_MANAGED_SERVERS}"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_judged_by_its_kind_of_server() {
        for (flavor, number, is_refused) in [
            (Flavor::MySql, (5, 7, 44), true),
            (Flavor::MySql, (8, 0, 11), false),
            (Flavor::MariaDb, (10, 6, 20), true),
            (Flavor::MariaDb, (11, 4, 0), false),
        ] {
            assert_eq!(version(Server { flavor, version: number }).is_some(), is_refused);
        }
    }
}
