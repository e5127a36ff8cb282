//! What other journals have installed under one system's name.
//!
//! Each journal's objects have a name of their own, so nothing in the catalog keeps two that start
//! together from both installing. An advisory lock does.

use std::fmt;

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::installation::{Installation, Sql};

/// A session that holds the lock on a system's name in one database.
pub(crate) struct NameLock(Wire);

impl NameLock {
    pub(crate) fn take(installation: &Installation) -> Result<Self, Fault> {
        let (mut sql, prefix) = (installation.client()?, prefix(installation));
        if sql
            .row(&format!("SELECT pg_try_advisory_lock(hashtextextended('{prefix}', 0))"))?
            .flag(0)
        {
            return Ok(Self(sql));
        }
        let message = "another process is starting capture for a system of this name";
        Err(Fault::new(FaultKind::Transient, message))
    }

    /// A publication or a schema counts without its slot, which a failover may have taken away.
    pub(crate) fn others(&mut self, installation: &Installation) -> Result<Vec<Finding>, Fault> {
        let (own, prefix) = (&installation.name, prefix(installation));
        let rows = self.0.rows(&format!(
            "SELECT name, count(active) > 0, coalesce(bool_or(active), false)
             FROM (SELECT slot_name, active FROM pg_replication_slots WHERE database = current_database()
                   UNION ALL SELECT pubname, NULL FROM pg_publication
                   UNION ALL SELECT nspname, NULL FROM pg_namespace) found (name, active)
             WHERE name ~ '^{prefix}[0-9a-f]{{32}}$' AND name <> '{own}' GROUP BY 1 ORDER BY 1"
        ))?;
        Ok(rows.iter().map(|row| finding(row.text(0), row.flag(1), row.flag(2))).collect())
    }
}

impl fmt::Debug for NameLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NameLock")
    }
}

/// The installation's name without the journal's id.
fn prefix(installation: &Installation) -> &str {
    installation.name.trim_end_matches(|c| c != '_')
}

fn finding(name: &str, has_slot: bool, is_read: bool) -> Finding {
    let lack = |what: String| Finding::new(Severity::Lack, format!("the database has {what}"));
    let drop = format!("DROP PUBLICATION IF EXISTS {name}; DROP SCHEMA IF EXISTS {name} CASCADE;");
    match (has_slot, is_read) {
        (true, true) => lack(format!("the slot {name}, which another process is reading now")),
        (true, false) => lack(format!("the slot {name}, which keeps WAL; if nobody needs it, run"))
            .remedy(format!("SELECT pg_drop_replication_slot('{name}'); {drop}")),
        (false, _) => {
            lack(format!("the publication or schema {name}; if nobody needs it, run")).remedy(drop)
        }
    }
}
