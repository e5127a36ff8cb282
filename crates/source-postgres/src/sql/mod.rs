//! The longer statements, which are kept as SQL with `@holes@`, and the scope as a condition.

use tjnl_model::scope::is_literal;
use tjnl_pg_connect::literal;

use crate::installation::Installation;

/// Matches the schema of any system.
pub(crate) const OUR_SCHEMAS: &str = "^tjnl_[a-z0-9]{0,8}_[0-9a-f]{32}$";
/// Marks the schema `tjnl` as one that we made.
pub(crate) const SHARED_COMMENT: &str = "tjnl made this schema, and `tjnl detach` removes it.";

/// The tables in which pg_repack and pg-osc work. They hold copies of rows, excluded columns too.
pub(crate) const WORK_TABLES: [&str; 5] =
    ["repack.log_*", "repack.table_*", "pgosc_at_*", "pgosc_st_*", "pgosc_op_table_*"];

/// Whether the table `c` has an index that can serve as its replica identity.
const HAS_KEY: &str = "EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate
    AND (indisvalid OR c.relkind = 'p') AND CASE c.relreplident WHEN 'i' THEN indisreplident
    WHEN 'n' THEN false ELSE indisprimary END OFFSET 0)";

const TRIGGER_SETTINGS: &str = "SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    SET lock_timeout = '100ms' SET jit = off SET plan_cache_mode = force_generic_plan
    SET client_min_messages = error SET standard_conforming_strings = on";

const QUALIFIED: &str = "(n.nspname || '.' || c.relname)";

/// The heading, then each relation that `filter` takes, all as of one moment.
pub(crate) fn describe(installation: &Installation, filter: &str) -> String {
    format!("{} UNION ALL {}", heading(installation), relations(installation, filter))
}

/// Takes all that is in scope or published, and every part of a partitioned table.
pub(crate) fn of_interest(installation: &Installation) -> String {
    let in_scope = matches_any(installation.scope.table_patterns());
    format!("{in_scope} OR m.oid IS NOT NULL OR c.relispartition OR c.relkind = 'p'")
}

pub(crate) fn digest(installation: &Installation) -> String {
    fill(installation, include_str!("digest.sql"), &[])
}

pub(crate) fn objects(installation: &Installation) -> String {
    let holes = [
        ("heading", &*heading(installation)),
        ("relations", &relations(installation, &of_interest(installation))),
        ("shared_comment", SHARED_COMMENT),
        ("our_schemas", OUR_SCHEMAS),
    ];
    fill(installation, include_str!("objects.sql"), &holes)
}

pub(crate) fn triggers(installation: &Installation) -> String {
    let patterns = || installation.scope.table_patterns();
    let joins = format!(
        "{} AND NOT {} OR {}",
        matches_any(patterns()),
        matches_any(WORK_TABLES.into_iter()),
        matches_any(patterns().filter(|pattern| is_literal(pattern))),
    );
    let holes = [
        ("has_key", HAS_KEY),
        ("trigger_settings", TRIGGER_SETTINGS),
        ("is_theirs", &is_theirs()),
        ("joins", &joins),
        ("wants_old_rows", &matches_any(installation.scope.old_row_patterns())),
        ("this_relation", &relations(installation, "c.oid = relation")),
    ];
    fill(installation, include_str!("triggers.sql"), &holes)
}

/// `old_functions` are the oids of the functions that existed before this transaction.
pub(crate) fn rights(installation: &Installation, old_functions: &str) -> String {
    fill(installation, include_str!("rights.sql"), &[("old_functions", old_functions)])
}

pub(crate) fn oid_array(oids: impl IntoIterator<Item = u32>) -> String {
    let oids: Vec<_> = oids.into_iter().map(|oid| oid.to_string()).collect();
    format!("'{{{}}}'::oid[]", oids.join(","))
}

pub(crate) fn heading(installation: &Installation) -> String {
    fill(installation, include_str!("heading.sql"), &[])
}

fn relations(installation: &Installation, filter: &str) -> String {
    fill(
        installation,
        include_str!("relations.sql"),
        &[("filter", filter), ("is_theirs", &is_theirs())],
    )
}

fn is_theirs() -> String {
    format!(
        "n.nspname NOT IN ('information_schema', 'tjnl_queue') AND n.nspname !~ '{OUR_SCHEMAS}'"
    )
}

/// Fills the holes in one pass, so that nothing in a value is taken for a hole. Comments are dropped.
fn fill(installation: &Installation, template: &str, holes: &[(&str, &str)]) -> String {
    let code = template.lines().filter(|line| !line.trim_start().starts_with("--"));
    let code = code.collect::<Vec<_>>().join("\n");
    let (mut filled, mut rest) = (String::new(), code.as_str());
    while let Some((before, after)) = rest.split_once('@') {
        let mut holes = holes.iter().copied().chain([("name", installation.name.as_str())]);
        let hole = holes
            .find_map(|(hole, value)| Some((value, after.strip_prefix(hole)?.strip_prefix('@')?)));
        let (value, after) = hole.unwrap_or(("@", after));
        filled.extend([before, value]);
        rest = after;
    }
    filled + rest
}

/// Whether the table `c` of the schema `n` matches a pattern, as the model decides it. Names have
/// the collation "C", in which only ASCII letters have a case.
fn matches_any<'a>(patterns: impl Iterator<Item = &'a str>) -> String {
    let mut conditions = vec!["false".to_owned()];
    for pattern in patterns {
        let quoted = pattern.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let like = pattern.to_ascii_lowercase().replace('\\', r"\\").replace('%', r"\%");
        let like = like.replace('_', r"\_").replace('*', "%");
        let names = ["c.relname"].into_iter().chain(pattern.contains('.').then_some(QUALIFIED));
        conditions.extend(names.map(|name| match quoted {
            Some(exact) => format!("{name}::text = {}", text(exact)),
            None => format!("lower({name}) LIKE {}", text(&like)),
        }));
    }
    format!("({})", conditions.join(" OR "))
}

/// A literal that cannot end the body of the function that it stands in.
fn text(text: &str) -> String {
    let parts: Vec<_> = text.split('$').map(literal).collect();
    format!("({})", parts.join(" || chr(36) || "))
}
