//! Makes and removes the publication and the slot.

use std::time::{Duration, Instant};

use tjnl_model::admin::{Finding, Install, Installed, Severity};
use tjnl_model::{Fault, FaultKind};

use crate::catalog::{self, Entry};
use crate::position::Position;
use crate::publication::BRIEF_LOCKS;
use crate::site::{Site, Sql, code};
use crate::{check, continuity};

/// All that `check` found.
pub(crate) struct Survey {
    version: u32,
    tables: Vec<Entry>,
    pub(crate) findings: Vec<Finding>,
    /// Lacks that matter only to a snapshot.
    pub(crate) for_snapshots: Vec<Finding>,
}

impl Survey {
    fn remedies(&self) -> String {
        let mendable = self.findings.iter().filter(|f| f.severity == Severity::Mendable);
        mendable.filter_map(|finding| finding.remedy.as_deref()).collect()
    }
}

pub(crate) fn survey(sql: &mut dyn Sql, site: &Site) -> Result<Survey, Fault> {
    let check::Server { version, role, mut findings, mut for_snapshots } =
        check::server(sql, site)?;
    findings.extend(check::namesakes(sql, site)?);
    let mut tables = catalog::tables(sql, site)?;
    findings.extend(check::patterns(&site.scope, &tables));
    findings.extend(tables.iter().flat_map(|table| check::table(&site.scope, &role, table)));
    tables.retain(|table| check::is_candidate(&site.scope, table));
    findings.extend(check::exclusions(&site.scope, &tables));
    let owned = tables.iter().filter(|table| table.is_owned);
    for_snapshots.extend(owned.filter_map(|table| check::unreadable(&role, table)));
    Ok(Survey { version, tables, findings, for_snapshots })
}

pub(crate) fn install(site: &Site, options: &Install) -> Result<Installed, Fault> {
    let sql = &mut site.client()?;
    let survey = survey(sql, site)?;
    let stops = if options.mend { Severity::Lack } else { Severity::Mendable };
    let for_snapshots = survey.for_snapshots.iter().filter(|_| options.snapshot);
    check::refuse(survey.findings.iter().filter(|f| f.severity >= stops).chain(for_snapshots))?;
    let server = continuity::identify(&mut site.wire()?)?;

    let mut installed = Installed::default();
    installed.tables = survey.tables.iter().map(Entry::to_string).collect();
    let previous = options.previous_position.as_deref().filter(|_| options.restart);
    if let Some(previous) = previous
        && can_go_on(site, previous)?
    {
        if !options.snapshot {
            tracing::warn!("the slot is sound, so capture goes on where it was");
            sql.rows(&format!("{BRIEF_LOCKS}; {}", survey.remedies()))?;
            installed.position = previous.to_vec();
            return Ok(installed);
        }
        tracing::info!("the old slot is dropped, and the snapshot follows what was captured of it");
    }

    let has_slot = continuity::slot(sql, site)?.is_some_and(|slot| !slot.is_lost);
    if options.restart || !has_slot || continuity::publication(sql, site)?.is_none() {
        remove(sql, site)?;
        if let Err(fault) = create(sql, site, &survey) {
            // The first fault is the one to report, and the next `init` clears what this leaves.
            let _ = site.client().and_then(|mut sql| remove(&mut sql, site));
            return Err(fault);
        }
    }
    let vanished = || Fault::new(FaultKind::Transient, "the new slot is gone already; try again");
    let position = Position {
        system_id: server.system_id,
        timeline: server.timeline,
        publication: continuity::publication(sql, site)?.ok_or_else(vanished)?,
        lsn: continuity::slot(sql, site)?.ok_or_else(vanished)?.confirmed,
        first_snapshot: options.snapshot,
        ..Position::default()
    };
    installed.position = position.encode();
    Ok(installed)
}

/// Whether the server shows no gap. One that only the stream can show is not seen here.
fn can_go_on(site: &Site, position: &[u8]) -> Result<bool, Fault> {
    let Ok(mut position) = Position::decode(position) else { return Ok(false) };
    match continuity::connect(site, &mut position) {
        Ok(_) => Ok(true),
        Err(fault) if fault.kind() == FaultKind::Gap => Ok(false),
        Err(fault) => Err(fault),
    }
}

/// Drops the slot and the publication, and says which there were.
pub(crate) fn remove(sql: &mut dyn Sql, site: &Site) -> Result<Vec<String>, Fault> {
    let name = &site.name;
    let mut removed = Vec::new();
    // In whichever database it is: `source` may have moved on to a restored copy.
    let drop_slot = format!(
        "SELECT database, pg_drop_replication_slot(slot_name) FROM pg_replication_slots
         WHERE slot_name = '{name}'"
    );
    if let Some(row) = once_slot_is_free(|| sql.rows(&drop_slot))?.first() {
        removed.push(format!("replication slot {name} of database {:?}", row.text(0)));
    }
    let drop_publication = format!(
        "SELECT 1 FROM pg_publication WHERE pubname = '{name}'; DROP PUBLICATION IF EXISTS {name}"
    );
    if !sql.rows(&drop_publication)?.is_empty() {
        removed.push(format!("publication {name}"));
    }
    Ok(removed)
}

/// The server takes a moment to notice that the slot's last reader has gone.
pub(crate) fn once_slot_is_free<T>(mut work: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    const OBJECT_IN_USE: &str = "55006";
    let deadline = Instant::now() + Duration::from_secs(10);
    loop {
        match work() {
            Err(fault) if code(&fault) == Some(OBJECT_IN_USE) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
}

/// The publication comes first, because the slot reads it as it was at each change.
fn create(sql: &mut dyn Sql, site: &Site, survey: &Survey) -> Result<(), Fault> {
    let name = &site.name;
    let remedies = survey.remedies();
    let tables: Vec<_> = survey.tables.iter().map(Entry::rows_in_sql).collect();
    let keyword = if tables.is_empty() { "" } else { "FOR TABLE" };
    // From 18 on, an UPDATE fails if a generated column is in the identity and is not published.
    let generated =
        if survey.version >= 180_000 { ", publish_generated_columns = stored" } else { "" };
    sql.rows(&format!(
        "{BRIEF_LOCKS}; {remedies} CREATE PUBLICATION {name} {keyword} {}
         WITH (publish_via_partition_root = true{generated}); {}",
        tables.join(", "),
        continuity::seal_sql(name)
    ))?;
    let old = sql.row(
        "SELECT string_agg(pid::text, ', '), EXISTS (SELECT FROM pg_prepared_xacts)
         FROM pg_stat_activity
         WHERE backend_xid IS NOT NULL AND coalesce(xact_start < now() - interval '2s', true)",
    )?;
    if old.flag(1) {
        tracing::warn!("capture starts once the transactions in pg_prepared_xacts end");
    }
    if !old.text(0).is_empty() {
        tracing::warn!("capture starts once the transactions of processes {} end", old.text(0));
    }
    let failover = if survey.version >= 170_000 { ", failover => true" } else { "" };
    // The check lets the server give up if we are interrupted while it waits, and leave no slot.
    sql.rows("SET client_connection_check_interval = '200ms'")?;
    sql.rows(&format!(
        "SELECT pg_create_logical_replication_slot('{name}', 'pgoutput'{failover})"
    ))?;
    Ok(())
}
