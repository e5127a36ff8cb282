//! What capture needs of the tables, and of the patterns that name them.

use std::collections::BTreeSet;

use tjnl_model::admin::Finding;
use tjnl_model::admin::Severity::{Lack, Note, Warning};
use tjnl_model::scope::{is_literal, unmatched};
use tjnl_model::{Fault, Remedy, printable, some_of};
use tjnl_mysql_connect::{Connection, quote_text};

use crate::catalog::{self, Described, Listed};
use crate::home;
use crate::site::Site;

/// Statements such as `GRANT` change the tables of these with no row events.
const SERVER_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];

/// Whether an exclusion that matches no column is a lack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exclusions {
    /// Capture starts for the first time, so such a pattern is a slip.
    MustMatch,
    /// It may have followed its column through a rename, which only the journal's position can tell.
    /// Advice to take it out would then let the values through.
    MayBeRemembered,
}

pub(crate) fn all(
    sql: &mut Connection,
    site: &Site,
    exclusions: Exclusions,
) -> Result<Vec<Finding>, Fault> {
    let listed = catalog::list(sql, site)?;
    if let Some(lack) = database(sql, site, &listed)? {
        return Ok(vec![lack]);
    }
    let mut tables = catalog::read(sql, site, None)?;
    tables.retain(|table| site.takes(&table.name));
    let mut findings = patterns(site, &listed);
    findings.extend(listed.iter().filter_map(|entry| passed_over(site, entry)));
    findings.extend(problems(&tables));
    findings.extend(tables.iter().filter_map(|table| excluded_key(site, table)));
    let columns = tables.iter().flat_map(|table| {
        table.column_names.iter().map(|column| (None, table.name.as_str(), column.as_str()))
    });
    let mut idle = site.owner.scope.unmatched_exclusions(columns, &mut BTreeSet::new());
    idle.retain(|finding| finding.severity != Lack || exclusions == Exclusions::MustMatch);
    findings.extend(idle);
    Ok(findings)
}

/// The tables that are named in full and do not exist, as after a rename.
pub(crate) fn vanished(site: &Site, listed: &[Listed]) -> Vec<Finding> {
    let remedy = format!(
        "if it has a new name, add that to `tables`; the old one can go once {} has succeeded",
        Remedy::RunOnce
    );
    let lacks = patterns(site, listed).into_iter().filter(|finding| finding.severity == Lack);
    lacks.map(|lack| Finding::new(Warning, lack.message).remedy(&remedy)).collect()
}

/// Why tables cannot be captured. Those that only await the choice about cascades share one finding.
pub(crate) fn problems(tables: &[Described]) -> Vec<Finding> {
    let (mut findings, mut children) = (Vec::new(), Vec::new());
    for Described { name, problem, .. } in tables {
        match problem {
            Some(problem) if *problem == catalog::unchosen_cascade(name) => children.push(name),
            Some(problem) => {
                let what = format!("{name} cannot be captured: {}", problem.what);
                findings.push(Finding::new(Lack, printable(&what)).remedy(&problem.remedy));
            }
            None => {}
        }
    }
    if !children.is_empty() {
        let names = some_of(&children, children.len() as u64);
        let what = format!("the server does not log what a foreign key's cascade does to {names}");
        let mut lack = Finding::new(Lack, what).remedy(catalog::cascade_choice("such a table"));
        lack.operation = Some(Remedy::ChooseCascades);
        findings.push(lack);
    }
    findings
}

fn database(
    sql: &mut Connection,
    site: &Site,
    listed: &[Listed],
) -> Result<Option<Finding>, Fault> {
    let name = site.database();
    let rows = sql.query(&format!(
        "SELECT schema_name FROM information_schema.schemata WHERE schema_name = {}",
        quote_text(name)
    ))?;
    let what = if !rows.iter().any(|row| row.bytes(0) == Some(name.as_bytes())) {
        "does not exist"
    } else if SERVER_DATABASES.contains(&name) {
        "is the server's own, and changes in ways that its log does not show"
    } else if listed.iter().any(|entry| home::is_stamp(&entry.comment)) {
        "is tjnl's own"
    } else {
        return Ok(None);
    };
    let lack = Finding::new(Lack, format!("the database {name:?} {what}"));
    Ok(Some(lack.remedy("end the URL with the name of the application's database")))
}

fn patterns(site: &Site, listed: &[Listed]) -> Vec<Finding> {
    let names = listed.iter().map(|entry| (None, entry.name.as_str()));
    let prefix = format!("{}.", site.database());
    let finding = |pattern: &str| {
        let lack = Finding::new(Lack, format!("there is no table {pattern:?}"));
        match pattern.strip_prefix(&prefix) {
            Some(rest) => lack.remedy(format!("leave the database's name out: write {rest:?}")),
            None if is_literal(pattern) => lack.remedy("create it, or correct its name"),
            None => Finding::new(Warning, format!("no table matches {pattern:?} yet")),
        }
    };
    unmatched(site.owner.scope.table_patterns(), names).map(finding).collect()
}

fn passed_over(site: &Site, entry: &Listed) -> Option<Finding> {
    let (scope, name) = (&site.owner.scope, printable(&entry.name));
    let why = match entry.is_table() {
        _ if !scope.has_table(None, &entry.name) => return None,
        false => format!("it is a {}", entry.kind.to_lowercase()),
        true if site.takes(&entry.name) => return None,
        true => {
            "a migration tool works in tables of such names; name it in full to capture it".into()
        }
    };
    Some(match scope.names_table(None, &entry.name) {
        true => Finding::new(Lack, format!("{name} cannot be captured: {why}")),
        false => Finding::new(Note, format!("{name} is passed over: {why}")),
    })
}

fn excluded_key(site: &Site, table: &Described) -> Option<Finding> {
    let (scope, columns) = (&site.owner.scope, table.shape.as_ref()?.columns());
    let key = columns.iter().find(|it| it.key && !scope.has_column(None, &table.name, &it.name))?;
    Some(Finding::new(Lack, scope.key_left_out(None, &table.name, &key.name)))
}
