//! Makes and removes the publication, the slot and our schema.

use std::time::{Duration, Instant};

use tjnl_model::admin::{Finding, Install, Installed, Severity};
use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::catalog::{Catalog, CatalogTable};
use crate::exclusions::{Departed, Exclusions};
use crate::form::{Form, Name};
use crate::installation::{Installation, Sql, code, fault, stop_when_we_die};
use crate::ledger::Account;
use crate::lsn::Lsn;
use crate::objects::{self, Notice};
use crate::position::PostgresPosition;
use crate::publication::{self, Plan};
use crate::{check, continuity, likeness, marker, review};

/// Ends a wait for a table's lock before it holds up the application, which queues behind us.
const BRIEF_LOCKS: &str = "SET LOCAL lock_timeout = '3s'";
/// One transaction locks no more tables than this, since the server has room for only so many locks.
pub(crate) const MAX_LOCKS: usize = 100;

/// All that `check` found.
pub(crate) struct Survey {
    server: check::Server,
    tables: Vec<CatalogTable>,
    pub(crate) findings: Vec<Finding>,
    /// Lacks that matter only to a snapshot.
    pub(crate) for_snapshots: Vec<Finding>,
}

impl Survey {
    fn mend(&self, sql: &mut dyn Sql) -> Result<(), Fault> {
        let mendable = self.findings.iter().filter(|f| f.severity == Severity::Mendable);
        let remedies: Vec<_> = mendable.filter_map(|finding| finding.remedy.as_deref()).collect();
        let mut chunks = remedies.chunks(MAX_LOCKS);
        chunks
            .try_for_each(|chunk| sql.rows(&format!("{BRIEF_LOCKS}; {}", chunk.concat())).map(drop))
    }
}

/// `previous` is the position before a restart.
pub(crate) fn survey(
    sql: &mut dyn Sql,
    installation: &Installation,
    previous: Option<&PostgresPosition>,
) -> Result<Survey, Fault> {
    let server = check::server(sql, installation)?;
    let (mut findings, mut for_snapshots) = (server.findings.clone(), server.for_snapshots.clone());
    findings.extend(check::namesakes(sql, installation)?);
    let mut tables = Catalog::read(sql, installation)?.tables;
    findings.extend(check::patterns(&installation.scope, &tables));
    findings.extend(tables.iter().flat_map(|t| check::table(&installation.scope, &server.role, t)));
    tables.retain(|table| check::is_candidate(&installation.scope, table));
    let mut matched = previous.map(|it| it.matched_exclusions.clone()).unwrap_or_default();
    findings.extend(check::exclusions(&installation.scope, &tables, &mut matched));
    findings.extend(objects::notes(sql, installation)?);
    let owned = tables.iter().filter(|table| table.is_owned);
    for_snapshots.extend(owned.filter_map(|table| check::unreadable(&server.role, table)));
    Ok(Survey { server, tables, findings, for_snapshots })
}

pub(crate) fn install(installation: &Installation, options: &Install) -> Result<Installed, Fault> {
    let sql = &mut installation.client()?;
    let previous = options.previous_position.as_deref().filter(|_| options.restart);
    let before = previous.and_then(|previous| PostgresPosition::decode(previous).ok());
    let survey = survey(sql, installation, before.as_ref())?;
    let stops = if options.mend { Severity::Lack } else { Severity::Mendable };
    let for_snapshots = survey.for_snapshots.iter().filter(|_| options.snapshot);
    check::refuse(survey.findings.iter().filter(|f| f.severity >= stops).chain(for_snapshots))?;
    let server = continuity::identify(&mut installation.wire()?)?;

    let mut installed = Installed::default();
    installed.tables = survey.tables.iter().map(CatalogTable::to_string).collect();
    if let Some(previous) = previous
        && !options.has_gap
        && can_go_on(installation, previous)?
    {
        if !options.snapshot {
            tracing::warn!("the replication slot is sound, so capture goes on where it was");
            survey.mend(sql)?;
            installed.position = previous.to_vec();
            return Ok(installed);
        }
        tracing::info!(
            "the old slot is dropped; the snapshot comes after the changes already captured from it"
        );
    }

    if let Some(before) = &before {
        let is_same_cluster = before.system_id == server.system_id;
        likeness::refuse_at_restart(
            &installation.scope,
            &before.ledger,
            is_same_cluster,
            &survey.tables,
        )?;
    }

    // A slot that a killed start was still making has confirmed nothing, and is about to vanish.
    let has_slot = continuity::slot(sql, installation)?
        .is_some_and(|slot| slot.loss.is_none() && slot.confirmed != Lsn(0));
    if options.restart || !has_slot || continuity::publication(sql, installation)?.is_none() {
        stop_publishing(sql, installation)?;
        if let Err(fault) = create(sql, installation, &survey) {
            // The first fault is the one to report, and the next `init` clears what this leaves. A
            // restart keeps the schema, for the grants on its function.
            let undo = if options.restart { stop_publishing } else { remove };
            let _ = installation.client().and_then(|mut sql| undo(&mut sql, installation));
            return Err(fault);
        }
    }
    let mut position = PostgresPosition {
        system_id: server.system_id,
        timeline: server.timeline,
        lsn: continuity::slot(sql, installation)?.ok_or_else(vanished)?.confirmed,
        first_snapshot: options.snapshot,
        matched_exclusions: before.iter().flat_map(|it| it.matched_exclusions.clone()).collect(),
        ..PostgresPosition::default()
    };
    open_ledger(sql, installation, &mut position, before.as_ref())?;
    if let Some(before) = &before {
        inherit_names(&mut position, before, installation);
    }
    position.ledger.seal();
    installed.position = position.encode();
    Ok(installed)
}

/// Gives each table that is in the publication an account, under the form that it has now.
pub(crate) fn open_ledger(
    sql: &mut dyn Sql,
    installation: &Installation,
    position: &mut PostgresPosition,
    previous: Option<&PostgresPosition>,
) -> Result<(), Fault> {
    let (Catalog { heading, tables, .. }, mut leaves) =
        (Catalog::read(sql, installation)?, Vec::new());
    for table in tables.iter().filter(|table| check::is_candidate(&installation.scope, table)) {
        if table.is_in_publication() || table.is_published() {
            let before =
                previous.and_then(|previous| inherited_exclusions(previous, position, table));
            let form = Form::of(table, &installation.scope, before.unwrap_or_default());
            position.ledger.insert(table.oid, Account::new(form));
            leaves.extend(table.leaves().map(|leaf| (table.oid, leaf.oid)));
        }
    }
    review::note_empty_leaves(sql, &mut position.ledger, &leaves)?;
    check::exclusions(&installation.scope, &tables, &mut position.matched_exclusions);
    position.publication = heading.publication.ok_or_else(vanished)?;
    position.note_look(&heading);
    position.accounted_from = marker::flush(sql, installation)?;
    Ok(())
}

/// A table is known by its oid if the cluster is the same, and otherwise by its name.
fn inherited_exclusions(
    previous: &PostgresPosition,
    position: &PostgresPosition,
    table: &CatalogTable,
) -> Option<Exclusions> {
    let (ledger, is_same) = (&previous.ledger, previous.system_id == position.system_id);
    let by_oid = || match ledger.get(table.oid) {
        Some(account) => Departed::of(&account.form, false),
        None => ledger.departed(table.oid).cloned(),
    };
    let by_name = || Departed::of(&ledger.get(ledger.holder_of(&Name::of(table))?)?.form, true);
    Some(is_same.then(by_oid).flatten().or_else(by_name)?.exclusions_in(table))
}

/// The copies still have the rows of the tables that went during a gap, and lack the checkpoints that
/// waited when it came.
fn inherit_names(
    position: &mut PostgresPosition,
    previous: &PostgresPosition,
    installation: &Installation,
) {
    let ledger = &mut position.ledger;
    for (_, account) in previous.ledger.accounts() {
        if ledger.holder_of(&account.form.name).is_none() {
            let reason = "it was dropped or renamed before capture was restarted".to_owned();
            ledger.vacate_name_of(account, &installation.scope, reason);
        }
    }
    for (name, vacated) in previous.ledger.vacated() {
        ledger.vacate(name.clone(), vacated.clone());
    }
    position.waiting_checkpoints.clone_from(&previous.waiting_checkpoints);
}

fn vanished() -> Fault {
    Fault::new(
        FaultKind::Transient,
        "the new replication slot or publication was dropped while capture was starting; try \
         again",
    )
}

/// Whether the server shows no gap. One that only the stream can show is not seen here.
fn can_go_on(installation: &Installation, position: &[u8]) -> Result<bool, Fault> {
    let Ok(mut position) = PostgresPosition::decode(position) else { return Ok(false) };
    match continuity::connect(installation, &mut position) {
        Ok(_) => Ok(true),
        Err(fault) if fault.kind() == FaultKind::Gap => Ok(false),
        Err(fault) => Err(fault),
    }
}

/// Drops all that we made, and says what there was.
pub(crate) fn remove(sql: &mut dyn Sql, installation: &Installation) -> Result<Vec<String>, Fault> {
    let mut removed = stop_publishing(sql, installation)?;
    removed.extend(objects::remove(sql, installation)?);
    Ok(removed)
}

/// Drops the slot and the publication, and says which there were.
fn stop_publishing(sql: &mut dyn Sql, installation: &Installation) -> Result<Vec<String>, Fault> {
    objects::refuse_newer(sql, installation)?;
    let name = &installation.name;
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
fn create(sql: &mut Wire, installation: &Installation, survey: &Survey) -> Result<(), Fault> {
    let (name, version) = (&installation.name, survey.server.version);
    survey.mend(sql)?;
    objects::renew(sql, installation)?;
    Notice::clear_all(sql, installation)?;
    // From 18 on, an UPDATE fails if a generated column is in the identity and is not published.
    let options = if version >= 180_000 { "WITH (publish_generated_columns = stored)" } else { "" };
    sql.rows(&format!("CREATE PUBLICATION {name} {options}"))?;
    let catalog = Catalog::read(sql, installation)?;
    let plans =
        catalog.tables.iter().filter_map(|t| Plan::of(installation, &survey.server, &catalog, t));
    let members: Vec<_> = plans.flat_map(Plan::ready_to_add).collect();
    for members in members.chunks(MAX_LOCKS) {
        let tables = publication::names(members);
        sql.rows(&format!("{BRIEF_LOCKS}; ALTER PUBLICATION {name} ADD TABLE {tables}"))?;
    }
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
    let failover = if version >= 170_000 { ", failover => true" } else { "" };
    // If we are interrupted while it waits, it leaves no slot.
    stop_when_we_die(sql)?;
    let create =
        format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput'{failover})");
    // It waits for the open transactions, however long they take.
    sql.send_query(&create).map_err(fault)?;
    while sql.next_frame().map_err(fault)?.is_none_or(|frame| frame.tag != b'Z') {
        if !sql.receive(Duration::from_millis(250)).map_err(fault)? {
            sql.check_alive("the new replication slot").map_err(fault)?;
        }
    }
    Ok(())
}
