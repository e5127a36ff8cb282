//! What capture needs of the server and of each table, and the statement that mends each lack.

use std::collections::BTreeSet;

use tjnl_model::admin::Severity::{Lack, Mendable, Note, Warning};
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::scope::{Scope, is_literal, table_matches, unmatched};
use tjnl_model::{Fault, FaultKind, Remedy};
use tjnl_pg_connect::identifier;

use crate::catalog::CatalogTable;
use crate::installation::{Installation, Sql};
use crate::sql::WORK_TABLES;

/// The server's settings and the role's rights.
pub(crate) struct Server {
    pub(crate) version: u32,
    /// Quoted.
    pub(crate) role: String,
    pub(crate) findings: Vec<Finding>,
    /// What a snapshot needs besides: a second slot and sender.
    pub(crate) for_snapshots: Vec<Finding>,
}

pub(crate) fn server(sql: &mut dyn Sql, installation: &Installation) -> Result<Server, Fault> {
    let row = sql.row(&format!(
        "SELECT current_setting('server_version_num'), current_user, current_database(),
                current_setting('wal_level'), current_setting('max_wal_senders'),
                (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user),
                (SELECT pg_has_role(oid, 'MEMBER') FROM pg_roles WHERE rolname = 'rds_replication'),
                has_database_privilege(current_database(), 'CREATE'),
                current_setting('max_replication_slots'),
                (SELECT count(*) FROM pg_replication_slots WHERE NOT starts_with(slot_name, '{0}')),
                (SELECT count(*) FROM pg_stat_replication
                 WHERE pid <> pg_backend_pid() AND pid NOT IN (SELECT active_pid
                 FROM pg_replication_slots WHERE active AND starts_with(slot_name, '{0}'))),
                current_setting('max_slot_wal_keep_size'),
                (SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
                 WHERE proname = 'pg_logical_emit_message' AND oid < 16384
                   AND NOT has_function_privilege(oid, 'EXECUTE'))",
        installation.name
    ))?;
    let (version, role) = (row.parse(0)?, identifier(row.text(1)));
    let (mut findings, mut for_snapshots) = (Vec::new(), Vec::new());
    let mut lack =
        |what: &str, remedy: String| findings.push(Finding::new(Lack, what).remedy(remedy));
    let set = |setting: String| format!("ALTER SYSTEM SET {setting}; -- then restart the server");
    if row.text(3) != "logical" {
        lack(
            &format!("wal_level is {}, not logical", row.text(3)),
            set("wal_level = logical".into()),
        );
    }
    if !row.flag(5) && !row.flag(6) {
        let remedy = match row.text(6) {
            "" => format!("ALTER ROLE {role} REPLICATION;"),
            _ => format!("GRANT rds_replication TO {role};"),
        };
        lack(&format!("the role {role} may not replicate"), remedy);
    }
    if !row.flag(7) {
        let remedy = format!("GRANT CREATE ON DATABASE {} TO {role};", identifier(row.text(2)));
        lack(&format!("the role {role} may not create a publication"), remedy);
    }
    if !row.text(12).is_empty() {
        let remedy = format!("GRANT EXECUTE ON FUNCTION {} TO {role};", row.text(12));
        lack(&format!("the role {role} may not write logical messages"), remedy);
    }
    for (setting, most, used) in [("max_replication_slots", 8, 9), ("max_wal_senders", 4, 10)] {
        let (most, used): (u32, u32) = (row.parse(most)?, row.parse(used)?);
        let what = format!(
            "{setting} is {most} and others use {used}; capture needs one that is free, and a \
             snapshot one more"
        );
        let finding = Finding::new(Lack, what).remedy(set(format!("{setting} = {}", used + 2)));
        match most.saturating_sub(used) {
            0 => findings.push(finding),
            1 => for_snapshots.push(finding),
            _ => {}
        }
    }
    if row.text(11) == "-1" {
        let what = format!(
            "while tjnl is stopped the server keeps its WAL, without limit; watch {}, or set \
             max_slot_wal_keep_size",
            Remedy::Status
        );
        findings.push(Finding::new(Note, what));
    }
    Ok(Server { version, role, findings, for_snapshots })
}

/// The slots of this system's name and another journal, as a lost state directory leaves one behind.
pub(crate) fn namesakes(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<Vec<Finding>, Fault> {
    let name = &installation.name;
    let prefix = name.trim_end_matches(|c| c != '_');
    let slots = sql.rows(&format!(
        "SELECT slot_name FROM pg_replication_slots
         WHERE database = current_database() AND starts_with(slot_name, '{prefix}')
           AND slot_name <> '{name}' AND NOT active ORDER BY 1"
    ))?;
    let finding = |slot: &str| {
        let what = format!(
            "the slot {slot} is of another system of this name. It may be left from this system, \
             if its state directory is lost. Then the changes that wait in the slot are a gap \
             that only a snapshot closes. The slot keeps WAL until it is dropped"
        );
        Finding::new(Warning, what).remedy(format!(
            "SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION IF EXISTS {slot}; \
             DROP SCHEMA IF EXISTS {slot} CASCADE;"
        ))
    };
    Ok(slots.iter().map(|row| finding(row.text(0))).collect())
}

/// Whether it is in scope, and of a kind that can be captured.
pub(crate) fn is_candidate(scope: &Scope, table: &CatalogTable) -> bool {
    scope.has_table(Some(&table.schema), &table.name) && unfit(scope, table).is_none()
}

/// The patterns that match nothing.
pub(crate) fn patterns(scope: &Scope, tables: &[CatalogTable]) -> Vec<Finding> {
    let names = tables.iter().map(CatalogTable::schema_and_name);
    let finding = |pattern| match is_literal(pattern) {
        true => Finding::new(Lack, format!("there is no table {pattern:?}"))
            .remedy("create it, or correct its name"),
        false => Finding::new(Warning, format!("no table matches {pattern:?} yet")),
    };
    unmatched(scope.table_patterns(), names).map(finding).collect()
}

/// The tables that are named in full and do not exist, as after a rename.
pub(crate) fn vanished(scope: &Scope, tables: &[CatalogTable]) -> Vec<Finding> {
    let lacks = patterns(scope, tables).into_iter().filter(|finding| finding.severity == Lack);
    let remedy = format!(
        "if it was renamed, add its new name to `tables`; take the old one out once every queue \
         has been sent its changes, as when {} succeeds",
        Remedy::RunOnce
    );
    lacks.map(|finding| at_most(Warning, finding).remedy(&remedy)).collect()
}

/// The patterns of `exclude_columns` that match nothing, and are not among those that once `matched`.
pub(crate) fn exclusions(
    scope: &Scope,
    tables: &[CatalogTable],
    matched: &mut BTreeSet<String>,
) -> Vec<Finding> {
    let columns = tables.iter().filter(|table| is_candidate(scope, table)).flat_map(|table| {
        let names = table.columns.iter().map(|column| &column.name);
        names.map(|name| (Some(table.schema.as_str()), table.name.as_str(), name.as_str()))
    });
    scope.unmatched_exclusions(columns, matched)
}

pub(crate) fn table(scope: &Scope, role: &str, table: &CatalogTable) -> Vec<Finding> {
    let (schema, name) = (Some(table.schema.as_str()), &table.name);
    if !scope.has_table(schema, name) {
        return Vec::new();
    }
    if let Some(why) = unfit(scope, table) {
        return match (scope.names_table(schema, name), table.is_partition) {
            (true, _) => vec![Finding::new(Lack, format!("{table} cannot be captured: {why}"))],
            (false, true) => Vec::new(),
            (false, false) => vec![Finding::new(Note, format!("{table} is passed over: {why}"))],
        };
    }
    let mut findings = identity(scope, table);
    let mut add = |severity, what: String| findings.push(Finding::new(severity, what));
    if let Some(key) = table.key().iter().find(|c| !scope.has_column(schema, name, c)) {
        add(Lack, scope.key_left_out(schema, name, key));
    }
    if let Some(leaf) = table.leaves().find(|leaf| !leaf.is_logged || leaf.kind != 'r') {
        add(Lack, format!("the partition {leaf} of {table} is unlogged or foreign"));
    }
    let left_out = table.columns.iter().filter(|column| !column.is_streamed);
    if let names @ [_, ..] = &left_out.map(|column| &column.name).collect::<Vec<_>>()[..] {
        add(Note, format!("the generated columns {names:?} of {table} are left out"));
    }
    if !table.is_owned && !table.is_in_publication() {
        let what = format!("only its owner may publish {table}");
        let remedy = format!("ALTER TABLE {} OWNER TO {role};", table.quoted());
        let other = format!("GRANT {} TO {role};", identifier(&table.owner));
        findings.push(Finding::new(Lack, what).remedy(match table.owner.as_str() {
            "postgres" => remedy,
            _ => other,
        }));
    }
    findings
}

/// Why no snapshot of it can be taken.
pub(crate) fn unreadable(role: &str, table: &CatalogTable) -> Option<Finding> {
    let (what, remedy) = if !table.is_readable {
        let (schema, name) = (identifier(&table.schema), table.quoted());
        let grants = format!("GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT SELECT ON {name}");
        ("the role may not read it", format!("{grants} TO {role};"))
    } else if table.hides_rows {
        ("row-level security would hide rows", format!("ALTER ROLE {role} BYPASSRLS;"))
    } else if table.is_unsafe_to_read() {
        let what = "a query of it would run its owner's functions with the rights of tjnl's role";
        (what, format!("ALTER TABLE {} OWNER TO {role};", table.quoted()))
    } else {
        return None;
    };
    Some(Finding::new(Lack, format!("no snapshot of {table} can be taken: {what}")).remedy(remedy))
}

pub(crate) fn at_most(severity: Severity, mut finding: Finding) -> Finding {
    finding.severity = finding.severity.min(severity);
    finding
}

pub(crate) fn describe(finding: &Finding) -> String {
    match &finding.remedy {
        Some(remedy) => format!("{}; to mend it: {remedy}", finding.message),
        None => finding.message.clone(),
    }
}

/// Fails if there are any.
pub(crate) fn refuse<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Fault> {
    let lines: Vec<_> = findings.into_iter().map(describe).collect();
    if lines.is_empty() { Ok(()) } else { Err(Fault::new(FaultKind::Failed, lines.join("\n"))) }
}

/// Whether a maintenance tool works in it, and no pattern names it in full.
pub(crate) fn is_work_table(scope: &Scope, schema: &str, name: &str) -> bool {
    WORK_TABLES.iter().any(|pattern| table_matches(pattern, Some(schema), name))
        && !scope.names_table(Some(schema), name)
}

fn unfit(scope: &Scope, table: &CatalogTable) -> Option<&'static str> {
    let is_named = || scope.names_table(Some(&table.schema), &table.name);
    Some(match table.kind {
        _ if table.is_partition => "it is a partition; name the table at the top",
        'v' | 'm' => "it is a view",
        'f' => "it is a foreign table",
        _ if !table.is_logged => "it is unlogged",
        _ if table.is_of_extension && !is_named() => "it belongs to an extension",
        _ if is_work_table(scope, &table.schema, &table.name) => "a maintenance tool works in it",
        _ => return None,
    })
}

/// Once a table without an identity is published, the application's UPDATE and DELETE fail. A
/// partition logs old rows by its own identity, which must name a row of the whole table.
pub(crate) fn identity(scope: &Scope, table: &CatalogTable) -> Vec<Finding> {
    let key = table.key();
    let all_need_full = if scope.wants_old_rows(Some(&table.schema), &table.name) {
        Some("`delete-insert`, `before-after` and a `rows` filter need its whole old rows")
    } else if table.identity_is_full() {
        Some("its parent has that identity")
    } else if table.key_is_deferrable {
        Some(
            "its key is deferrable, so publishing it would make the application's UPDATE and \
             DELETE fail",
        )
    } else {
        key.is_empty().then_some(
            "it has no key that can serve as one, so publishing it would make the application's \
             UPDATE and DELETE fail",
        )
    };
    let finding = |member: &CatalogTable| {
        let differs = member.key() != key || member.key_is_deferrable;
        let differs = differs.then_some("its key is not its parent's");
        let why = all_need_full.or(differs).filter(|_| !member.identity_is_full());
        if member.has_virtual_column() && (why.is_some() || member.identity_is_full()) {
            return Some(Finding::new(
                Lack,
                format!(
                    "{member} has a virtual generated column, so once it is published under \
                     REPLICA IDENTITY FULL its UPDATE and DELETE fail; use a key as its identity, \
                     or leave it out"
                ),
            ));
        }
        let what = format!("{member} needs REPLICA IDENTITY FULL: {}", why?);
        let remedy = format!("ALTER TABLE {} REPLICA IDENTITY FULL;", member.quoted());
        Some(Finding::new(if member.is_owned { Mendable } else { Lack }, what).remedy(remedy))
    };
    table.leaves().filter(|leaf| leaf.kind == 'r').filter_map(finding).collect()
}
