//! What the operator should know about the server and its tables.

use tjnl_model::admin::{Finding, Severity};
use tjnl_model::scope::{Scope, is_literal, unmatched};
use tjnl_model::{Remedy, Response};

use crate::catalog::{UserTable, is_ours};
use crate::database::Server;
use crate::plan::owner;
use crate::review::Review;
use crate::sql::Schema;

/// The major version of SQL Server 2016.
const OLDEST_VERSION: u32 = 13;
/// What servers that are not numbered like Microsoft's boxed product report.
const UNNUMBERED_VERSION: u32 = 12;

pub(crate) fn of_server(server: &Server) -> Vec<Finding> {
    let mut found = Vec::new();
    let major = server.version.split('.').next().and_then(|major| major.parse::<u32>().ok());
    if major.is_some_and(|major| major < OLDEST_VERSION) {
        let is_unsure = major == Some(UNNUMBERED_VERSION);
        let severity = if is_unsure { Severity::Warning } else { Severity::Lack };
        let version = server.version.escape_debug();
        let message =
            format!("the server says it is version {version}; capture needs 2016 (13) or later");
        found.push(Finding::new(severity, message));
    }
    if !server.shows_tempdb {
        found.push(Finding::new(
            Severity::Lack,
            "sys.databases does not show tempdb, whose creation time capture needs to notice a \
             restart of the server; this kind of server is not supported",
        ));
    }
    if !server.nests_triggers {
        let message = "the option `nested triggers` is off, so what the application's own triggers \
            write would not be captured; if they do not rely on that, turn it on";
        let remedy = "EXEC sp_configure 'nested triggers', 1; RECONFIGURE;";
        found.push(Finding::new(Severity::Lack, message).remedy(remedy));
    }
    found
}

/// A table that only a `*` matches and that cannot be captured is a finding of the severity `unnamed`.
pub(crate) fn of_tables(
    schema: &Schema,
    review: &Review,
    scope: &Scope,
    unnamed: Severity,
) -> Vec<Finding> {
    let (tables, mut found) = (&review.tables, review.idle_exclusions.clone());
    found
        .extend(review.exposure(schema).map(|hold| Finding::new(Severity::Lack, hold.to_string())));
    let names = tables.iter().map(|t| (Some(t.layout.schema.as_str()), t.layout.name.as_str()));
    for pattern in unmatched(scope.table_patterns().filter(|pattern| is_literal(pattern)), names) {
        let message = format!("there is no table {pattern:?} that this login can see");
        found.push(Finding::new(Severity::Lack, message));
    }
    for table in tables.iter().filter(|table| table.in_scope) {
        let (layout, title) = (&table.layout, table.layout.title());
        let is_named = scope.names_table(Some(&layout.schema), &layout.name);
        let severity = if is_named { Severity::Lack } else { unnamed };
        for obstacle in &table.obstacles {
            let message = format!(
                "{title} cannot be captured: {}. Capture is unhealthy while `tables` matches it",
                obstacle.reason
            );
            let mut finding = Finding::new(severity, message);
            finding.remedy.clone_from(&obstacle.remedy);
            found.push(finding);
        }
    }
    found
}

/// What capture has yet to do about changed tables, or about an upgrade.
pub(crate) fn of_installation(schema: &Schema, review: &Review, scope: &Scope) -> Vec<Finding> {
    let mut found = Vec::new();
    for old in review.layouts.iter().filter(|old| old.is_current) {
        let table = owner(schema, &review.tables, old);
        if let Some(table) = table.filter(|table| table.breaks_trigger_of(&old.layout)) {
            let message = format!(
                "writes to {} fail, since capture's trigger names a column that has been dropped or \
                 renamed; capture renews it",
                table.layout.title()
            );
            found.push(Finding::new(Severity::Lack, message).operation(Remedy::RunOnce));
        }
    }
    for discrepancy in
        review.ledger.discrepancies.iter().filter(|d| d.response(scope, false) == Response::Resend)
    {
        let message = format!("{}; it has yet to be sent anew", discrepancy.change());
        found.push(Finding::new(Severity::Lack, message).operation(Remedy::RunOnce));
    }
    if !review.ledger.has_new_procedure {
        let message = "capture's stored procedure is from an earlier release of tjnl, and can make \
             a write fail with error 601; capture renews it when it runs with a login in db_owner";
        found.push(Finding::new(Severity::Warning, message).operation(Remedy::RunOnce));
    }
    found
}

pub(crate) fn one_line(finding: &Finding) -> String {
    let add = |text, remedy| format!("{text} ({remedy})");
    finding.remedy.iter().fold(finding.message.clone(), add)
}

/// Tables on which a trigger of the application's may fire before ours.
pub(crate) fn of_trigger_order(schema: &Schema, tables: &[UserTable]) -> Vec<Finding> {
    let is_at_risk = |table: &&UserTable| {
        let theirs = || table.triggers.iter();
        table.in_scope
            && theirs().any(|trigger| trigger.is_first && !schema.owns_trigger(&trigger.name))
            && theirs().any(|trigger| !is_ours(&trigger.name))
    };
    let warn = |table: &UserTable| {
        let message = format!(
            "another trigger is set to fire first on {}; if any trigger there writes to that same \
             table, its changes may be captured out of order",
            table.layout.title()
        );
        Finding::new(Severity::Warning, message)
    };
    tables.iter().filter(is_at_risk).map(warn).collect()
}

/// The limits of any capture by triggers.
pub(crate) fn of_triggers() -> [Finding; 2] {
    let skipped = "what skips triggers is not captured: TRUNCATE TABLE, partition switching, and \
        bcp, BULK INSERT, the import wizard and SSIS bulk loads and data flows without \
        FIRE_TRIGGERS; a snapshot gets back in step";
    let output = "SQL Server refuses an OUTPUT clause without INTO on a table that has a trigger, \
        and one INTO such a table; Entity Framework Core 7 and later write the former unless the \
        model says HasTrigger or UseSqlOutputClause(false)";
    [
        Finding::new(Severity::Warning, skipped).operation(Remedy::SnapshotOfTable),
        Finding::new(Severity::Warning, output),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_on_which_writes_could_be_missed_is_refused() {
        let lacks = |version: &str, shows_tempdb, nests_triggers| {
            let (version, user) = (version.into(), "dbo".into());
            let server = Server { version, shows_tempdb, nests_triggers, is_db_owner: true, user };
            let lacks = of_server(&server).into_iter().filter(|f| f.severity == Severity::Lack);
            lacks.map(|finding| finding.message).collect::<String>()
        };
        assert_eq!(lacks("13.0.1601.5", true, true), "");
        assert!(lacks("11.0.2100.60", true, true).contains("2016"));
        assert!(lacks("16.0.1000.6", false, true).contains("tempdb"));
        assert!(lacks("16.0.1000.6", true, false).contains("nested triggers"));
    }
}
