//! Making and removing our schema.

use super::{OUTDATED, Schema, list, literal, name, qualified};
use crate::Settings;
use crate::layout::Layout;
use crate::ledger::Ledger;

/// The version of what [`create`] makes. Format 2 has the tables of format 1, and adds the ledger,
/// the ids in layouts, and statements of the kinds from 3 on.
pub(crate) const FORMAT_VERSION: i64 = 2;

fn definitions(schema: &Schema) -> impl Iterator<Item = String> {
    include_str!("schema.sql").split("\nGO").map(move |sql| {
        let sql = sql.trim().replace("$schema_literal", &literal(schema.as_str()));
        sql.replace("$schema", &schema.to_string())
    })
}

pub(crate) fn create(schema: &Schema, settings: Settings) -> Vec<String> {
    let Settings { error_number, max_pending_changes } = settings;
    let rows = format!(
        "INSERT INTO {schema}.control (format_version, journal_id, epoch, acknowledged)
VALUES ({FORMAT_VERSION}, NULL, 0, 0);
INSERT INTO {schema}.settings (id, error_code, max_pending_changes)
VALUES (1, {error_number}, {max_pending_changes});"
    );
    definitions(schema).chain([rows]).collect()
}

/// Replaces the `note_statement` of format 1.
pub(crate) fn renew_procedure(schema: &Schema) -> String {
    let head = format!("CREATE PROCEDURE {schema}.note_statement");
    let sql = definitions(schema).find(|sql| sql.contains(&head)).expect("schema.sql defines it");
    sql.replacen("CREATE PROCEDURE", "ALTER PROCEDURE", 1)
}

/// Stores a ledger as the revision after its own, and fails the script if another has come between.
pub(crate) fn write_ledger(schema: &Schema, ledger: &Ledger) -> String {
    let next = Ledger { revision: ledger.revision + 1, ..ledger.clone() };
    let json = literal(&serde_json::to_string(&next).expect("it is strings, numbers and flags"));
    let write = match ledger.revision {
        0 => format!(
            "UPDATE {schema}.control SET format_version = {FORMAT_VERSION};
INSERT INTO {schema}.layouts (id, is_current, trigger_date, shape)
SELECT 0, 0, NULL, {json} WHERE NOT EXISTS (SELECT 1 FROM {schema}.layouts WHERE id = 0);"
        ),
        revision => format!(
            "UPDATE {schema}.layouts SET shape = {json}
WHERE id = 0 AND shape LIKE N'{{\"revision\":{revision},%';"
        ),
    };
    format!("{write}\nIF @@ROWCOUNT = 0\nBEGIN\n    THROW 50000, N'{OUTDATED}', 1;\nEND;")
}

/// Binds the installation to a journal.
pub(crate) fn claim(schema: &Schema, journal_id: u128, epoch: i64) -> String {
    format!("UPDATE {schema}.control SET journal_id = '{journal_id:032x}', epoch = {epoch};")
}

pub(crate) fn configure(schema: &Schema, settings: Settings) -> String {
    let Settings { error_number: code, max_pending_changes: cap } = settings;
    format!(
        "UPDATE {schema}.settings SET error_code = {code}, max_pending_changes = {cap}
WHERE error_code <> {code} OR max_pending_changes <> {cap};"
    )
}

/// What a user who did not install needs in order to capture.
pub(crate) fn grant<'a>(
    schema: &Schema,
    user: &str,
    layouts: impl Iterator<Item = &'a Layout>,
) -> String {
    let user = name(user);
    let tables = layouts.map(|layout| {
        let table = qualified(&layout.schema, &layout.name);
        format!("\nGRANT SELECT ON {table} TO {user};\nGRANT VIEW DEFINITION ON {table} TO {user};")
    });
    format!(
        "GRANT SELECT, INSERT, UPDATE, DELETE, EXECUTE ON SCHEMA::{schema} TO {user};{}",
        list(tables, "")
    )
}

pub(crate) fn drop_trigger(table_schema: &str, trigger: &str) -> String {
    format!("DROP TRIGGER {};", qualified(table_schema, trigger))
}

/// Removes the schema, once its triggers have gone.
pub(crate) fn remove(schema: &Schema, layouts: impl Iterator<Item = i64>) -> Vec<String> {
    let procedures = ["issue_checkpoint", "fail", "note_statement"];
    let tables =
        ["failures", "stamps", "checkpoints", "statements", "layouts", "settings", "control"];
    layouts
        .map(|layout| format!("DROP TABLE IF EXISTS {};", schema.rows(layout)))
        .chain(
            procedures.map(|procedure| format!("DROP PROCEDURE IF EXISTS {schema}.{procedure};")),
        )
        .chain(tables.map(|table| format!("DROP TABLE IF EXISTS {schema}.{table};")))
        .chain([format!("DROP SEQUENCE IF EXISTS {schema}.statement_ids;")])
        .chain([format!("DROP SCHEMA {schema};")])
        .collect()
}
