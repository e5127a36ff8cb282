//! Takes over a system that version 1 of the position set up.
//!
//! Its publication sends a partition's changes under its table's name, and so says nothing when one is
//! truncated. Its comment lists its members, so that a table which was dropped from it shows.

use tjnl_model::{Fault, FaultKind};

use crate::catalog::Catalog;
use crate::installation::{Installation, Sql, is_refusal};
use crate::ledger::Discrepancy;
use crate::lsn::Lsn;
use crate::position::PostgresPosition;
use crate::publication::Plan;
use crate::{check, continuity, install};

/// The number that a position of version 1 has for the publication, if nobody else has altered that.
pub(crate) fn publication_of_version_1(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<Option<u64>, Fault> {
    if let Some((before, _)) = note(sql, installation)? {
        return Ok(Some(before));
    }
    let is_sealed = sql.rows(&format!(
        "SELECT 1 FROM pg_publication p WHERE pubname = '{}' AND pubviaroot
         AND ARRAY(SELECT prrelid || ':' || oid FROM pg_publication_rel
                   WHERE prpubid = p.oid ORDER BY oid)
           = ARRAY(SELECT m[1] || ':' || m[2]
                   FROM regexp_matches(obj_description(p.oid, 'pg_publication'),
                                       '([0-9]+):([0-9]+)', 'g') m
                   WHERE m[1]::oid IN (SELECT oid FROM pg_class) ORDER BY m[2]::oid)",
        installation.name
    ))?;
    Ok(continuity::publication(sql, installation)?.filter(|_| !is_sealed.is_empty()))
}

/// Alters the publication, unless an upgrade that never reached the journal has. Its comment says
/// what it was, so that the old position still fits it.
pub(crate) fn alter_publication(
    sql: &mut dyn Sql,
    installation: &Installation,
    position: &PostgresPosition,
) -> Result<(), Fault> {
    if note(sql, installation)?.is_some() {
        return Ok(());
    }
    let (name, before) = (&installation.name, position.publication);
    sql.rows(&format!(
        "ALTER PUBLICATION {name} SET (publish_via_partition_root = false);
         DO $$ BEGIN EXECUTE format('COMMENT ON PUBLICATION {name} IS %L', format(
             'tjnl keeps this publication. It was {before} until %s, when %s upgraded it.',
             pg_current_wal_insert_lsn(), pg_current_xact_id()::xid)); END $$"
    ))
    .map(drop)
}

/// Opens the ledger with the tables that are captured, as they are now.
pub(crate) fn open_ledger(
    sql: &mut dyn Sql,
    installation: &Installation,
    server: &check::Server,
    position: &mut PostgresPosition,
) -> Result<(), Fault> {
    // A table that is listed in another way afterwards would seem to have left for a time.
    let catalog = Catalog::read(sql, installation)?;
    for table in catalog.tables.iter().filter(|table| table.place != 0 && table.is_partitioned()) {
        let Some(plan) = Plan::of(installation, server, &catalog, table) else { continue };
        match sql.rows(&plan.statements(installation, server, table)) {
            Err(fault) if !is_refusal(&fault) || fault.kind() == FaultKind::Transient => {
                return Err(fault);
            }
            _ => {}
        }
    }
    let note = note(sql, installation)?;
    continuity::verify_publication(
        installation,
        note.map(|(before, _)| before),
        position.publication,
    )?;
    position.upgraded_at = note.map_or(Lsn(0), |(_, at)| at);
    install::open_ledger(sql, installation, position, None)?;
    for oid in std::mem::take(&mut position.new_tables) {
        position.ledger.owe(oid, Discrepancy::of_new_table());
    }
    position.ledger.seal();
    Ok(())
}

/// What the publication was and where it was upgraded, if it has not been altered since.
fn note(sql: &mut dyn Sql, installation: &Installation) -> Result<Option<(u64, Lsn)>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT m[1], m[2] FROM pg_publication p, regexp_match(obj_description(p.oid,
             'pg_publication'), 'It was ([0-9]+) until ([0-9A-F/]+), when ([0-9]+) upgraded') m
         WHERE pubname = '{}' AND m[3] = p.xmin::text",
        installation.name
    ))?;
    rows.first().map(|row| Ok((row.parse(0)?, row.parse(1)?))).transpose()
}
