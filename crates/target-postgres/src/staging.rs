//! Rows that wait in a temporary table, until they replace those of a table that has more to it than
//! the source's columns.

use crate::catalog::StoredTable;
use crate::pairing::{PairedColumn, PairedTable};
use crate::referrers::Probe;
use crate::statements::list;

pub(crate) fn name(table: &StoredTable) -> String {
    format!("pg_temp.tjnl_staged_{}", table.oid)
}

pub(crate) fn create(table: &PairedTable) -> String {
    let (staged, names) = (name(&table.stored), names(table.columns.iter(), ""));
    format!(
        "CREATE TEMPORARY TABLE {staged} ON COMMIT DROP AS SELECT {names} FROM {} WITH NO DATA",
        table.stored.own_rows
    )
}

/// Deletes, updates and inserts until the table has the staged rows.
pub(crate) fn replace(table: &PairedTable) -> Vec<String> {
    let StoredTable { quoted_name, own_rows, .. } = &table.stored;
    let (staged, all) = (name(&table.stored), names(table.columns.iter(), ""));
    let key = table.columns.iter().filter(|column| column.source.key);
    let same_key = format!("({}) = ({})", names(key.clone(), "t."), names(key, "s."));
    let is_set = |column: &&PairedColumn| !column.stored.is_always_identity;
    let settable = || table.columns.iter().filter(is_set);
    let update = format!(
        "UPDATE {own_rows} t SET ({}) = ROW({}) FROM {staged} s WHERE {same_key} AND {}",
        names(settable(), ""),
        names(settable(), "s."),
        differs(table),
    );
    let mut statements = vec![format!(
        "DELETE FROM {own_rows} t WHERE NOT EXISTS (SELECT FROM {staged} s WHERE {same_key})"
    )];
    statements.extend(settable().next().map(|_| update));
    statements.push(format!(
        "INSERT INTO {quoted_name} ({all}) OVERRIDING SYSTEM VALUE SELECT * FROM {staged} s
         WHERE NOT EXISTS (SELECT FROM {own_rows} t WHERE {same_key})"
    ));
    statements
}

/// For the foreign keys whose actions a replacement could set off on a row that stays.
pub(crate) fn probes(table: &PairedTable) -> Vec<Probe<'_>> {
    let (staged, mut probes) = (name(&table.stored), Vec::new());
    let staged_as = |row| {
        let key = || table.columns.iter().filter(|column| column.source.key);
        format!("SELECT FROM {staged} s WHERE ({}) = ({})", names(key(), row), names(key(), "s."))
    };
    for key in &table.stored.referrers {
        let from = format!("{} t", table.stored.own_rows);
        let probe = |is_written, counts| Probe { key, from: from.clone(), is_written, counts };
        if key.acts_on_delete {
            let stays = if key.is_own { staged_as("r.") } else { "SELECT".to_owned() };
            probes.push(probe(
                format!("NOT EXISTS ({})", staged_as("t.")),
                format!("EXISTS ({stays})"),
            ));
        }
        if key.acts_on_update {
            let is_watched =
                |it: &&PairedColumn| key.is_on_generated || key.refers_to(&it.stored.name);
            let [old, new] =
                ["t.", "s."].map(|row| names(table.columns.iter().filter(is_watched), row));
            let differs = format!("ROW({old})::text <> ROW({new})::text");
            probes
                .push(probe(format!("EXISTS ({} AND {differs})", staged_as("t.")), "true".into()));
        }
    }
    probes
}

/// Gives a row if the table is not as staged after all, which a trigger or an identity can bring about.
pub(crate) fn check(table: &PairedTable) -> String {
    let (staged, own_rows) = (name(&table.stored), &table.stored.own_rows);
    let fixed = table.columns.iter().filter(|c| c.source.key || c.stored.is_always_identity);
    let same = format!("({}) = ({})", names(fixed.clone(), "t."), names(fixed, "s."));
    format!(
        "SELECT WHERE (SELECT count(*) FROM {own_rows}) <> (SELECT count(*) FROM {staged})
            OR EXISTS (SELECT FROM {staged} s WHERE NOT EXISTS (SELECT FROM {own_rows} t WHERE {same}))"
    )
}

/// By their text, since not every type has an equality.
fn differs(table: &PairedTable) -> String {
    let [stored, staged] = ["t.", "s."].map(|prefix| names(table.columns.iter(), prefix));
    format!("ROW({stored})::text <> ROW({staged})::text")
}

fn names<'a>(columns: impl Iterator<Item = &'a PairedColumn>, prefix: &str) -> String {
    list(columns, |column| format!("{prefix}{}", column.quoted_name))
}
