//! What copies a table's rows: its trigger, and its snapshot.

use tjnl_model::{Checkpoint, TableChange};

use super::view::require_whole_table;
use super::{OUTDATED, Schema, list, literal, name, qualified};
use crate::layout::{Field, Layout};

/// The text of the error that [`require_drained`] raises.
pub(crate) const NOT_DRAINED: &str = "tjnl: not drained";
/// What a value costs in the reader's memory, beside its own bytes.
const CELL_BYTES: usize = 48;

/// Starts to capture a table. Making the trigger waits for every transaction that has written to
/// the table, and keeps all others out until the script commits.
pub(crate) fn start(schema: &Schema, id: i64, layout: &Layout, go_first: bool) -> Vec<String> {
    let rows = schema.rows(id);
    let column = |(index, field): (usize, &Field)| format!("c{index} {} NULL", field.storage.sql());
    let columns = list(layout.fields.iter().enumerate().map(column), ",\n    ");
    let trigger_name = literal(&qualified(&layout.schema, &schema.trigger(id)));
    let mut script = vec![
        format!(
            "CREATE TABLE {rows} (
    statement_id bigint NOT NULL,
    ordinal bigint NOT NULL,
    is_new bit NOT NULL,
    bytes bigint NOT NULL,
    {columns},
    PRIMARY KEY CLUSTERED (statement_id, ordinal, is_new) WITH (ALLOW_PAGE_LOCKS = OFF)
);"
        ),
        format!("ALTER TABLE {rows} SET (LOCK_ESCALATION = DISABLE);"),
        trigger(schema, id, layout),
    ];
    if layout.as_dbo {
        // A database restored from another server may have an owner who cannot be impersonated. That
        // must fail this script, and not every write of the application's.
        script.push("EXECUTE AS USER = 'dbo';\nREVERT;".into());
    }
    if go_first {
        // Otherwise what another trigger then does to the row could be captured ahead of the row.
        let first =
            |action| format!("EXEC sp_settriggerorder {trigger_name}, 'First', '{action}';");
        script.push(list(["INSERT", "UPDATE", "DELETE"].map(first), "\n"));
    }
    script.push(format!(
        "INSERT INTO {schema}.layouts (id, is_current, trigger_date, shape)
VALUES ({id}, 1, (SELECT modify_date FROM sys.triggers WHERE parent_id = OBJECT_ID({}) AND name = {}), {});",
        literal(&qualified(&layout.schema, &layout.name)),
        literal(&schema.trigger(id)),
        shape(layout)
    ));
    script
}

fn shape(layout: &Layout) -> String {
    literal(&serde_json::to_string(layout).expect("a layout is strings, numbers and flags"))
}

/// Records more about a layout, whose trigger stays as it is.
pub(crate) fn restate(schema: &Schema, id: i64, layout: &Layout) -> String {
    format!("UPDATE {schema}.layouts SET shape = {} WHERE id = {id};", shape(layout))
}

/// An old and a new row share an ordinal if they are one update. A trigger is not told which old
/// row became which new one, so they are paired only if the statement left the set of keys alone;
/// otherwise all old rows come first.
fn trigger(schema: &Schema, id: i64, layout: &Layout) -> String {
    let trigger = qualified(&layout.schema, &schema.trigger(id));
    let table = qualified(&layout.schema, &layout.name);
    let context = if layout.as_dbo { "\nWITH EXECUTE AS 'dbo'" } else { "" };
    let (old, new) = (measure(layout, "old", "deleted"), measure(layout, "new", "inserted"));
    let pairing = pairing(layout);
    let copy_old = copy(schema, id, layout, "0", 0, "deleted");
    let copy_new = copy(schema, id, layout, "@offset", 1, "inserted");
    format!(
        "CREATE TRIGGER {trigger} ON {table}{context}
AFTER INSERT, UPDATE, DELETE
AS
BEGIN
    DECLARE @affected bigint;
    SET @affected = ROWCOUNT_BIG();
    SET NOCOUNT ON;
    SET ROWCOUNT 0;
    DECLARE @old bigint, @new bigint, @old_bytes bigint, @new_bytes bigint, @offset bigint,
        @changes bigint, @bytes bigint, @id bigint, @cause nvarchar(1800);
    BEGIN TRY
        {old}
        {new}
        SET @offset = @old;{pairing}
        SET @changes = @offset + @new;
        SET @bytes = @old_bytes + @new_bytes;
        IF @changes > 0
        BEGIN
            EXEC {schema}.note_statement 0, {id}, @changes, @bytes, NULL, NULL, @id OUTPUT;
            IF @id IS NULL
            BEGIN
                THROW 50000, N'the capture table has reached max_pending_changes; start tjnl run, or raise the cap', 1;
            END;
        END;
        IF @old > 0
        BEGIN
            {copy_old}
        END;
        IF @new > 0
        BEGIN
            {copy_new}
        END;
    END TRY
    BEGIN CATCH
        -- An application retries a deadlock by its number.
        IF ERROR_NUMBER() = 1205
        BEGIN
            THROW;
        END;
        SET @cause = LEFT(ERROR_MESSAGE(), 1800);
        IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION;
        EXEC {schema}.fail {id}, @cause;
    END CATCH;
END;"
    )
}

/// MERGE fires the trigger once for each action, in no promised order, and only then does
/// `@@ROWCOUNT` exceed the rows at hand. The order matters only if one action takes a key that
/// another gave up.
fn pairing(layout: &Layout) -> String {
    let key = list(layout.key().map(|field| name(&field.name)), ", ");
    if key.is_empty() {
        return String::new();
    }
    let table = qualified(&layout.schema, &layout.name);
    let same = list(layout.key().map(|f| format!("t.{0} = gone.{0}", name(&f.name))), " AND ");
    let gone = format!("SELECT {key} FROM deleted EXCEPT SELECT {key} FROM inserted");
    format!(
        "
        IF @old > 0 AND @old = @new
        BEGIN
            IF NOT EXISTS ({gone})
                SET @offset = 0;
        END;
        IF @offset > 0 AND @affected > @old
        BEGIN
            IF EXISTS (SELECT 1 FROM ({gone}) AS gone INNER JOIN {table} AS t ON {same})
            BEGIN
                THROW 50000, N'a MERGE gave one row a key that it took from another; use two statements', 1;
            END;
        END;"
    )
}

fn measure(layout: &Layout, variable: &str, from: &str) -> String {
    let bytes = row_bytes(layout);
    format!(
        "SELECT @{variable} = COUNT_BIG(*), @{variable}_bytes = ISNULL(SUM({bytes}), 0) FROM {from};"
    )
}

fn row_bytes(layout: &Layout) -> String {
    let unbounded = layout.fields.iter().filter(|field| field.storage.is_unbounded());
    let lengths = unbounded.map(|field| format!(" + ISNULL(DATALENGTH({}), 0)", name(&field.name)));
    format!("CONVERT(bigint, {}){}", (layout.fields.len() + 4) * CELL_BYTES, list(lengths, ""))
}

fn copy(schema: &Schema, id: i64, layout: &Layout, offset: &str, new: u8, from: &str) -> String {
    let key = list(layout.key().map(|field| name(&field.name)), ", ");
    let order = if key.is_empty() { "(SELECT NULL)" } else { &key };
    let value = |field: &Field| match field.declared.as_str() {
        "xml" | "json" | "hierarchyid" | "geometry" | "geography" | "rowversion" => {
            format!("CONVERT({}, {})", field.storage.sql(), name(&field.name))
        }
        _ => name(&field.name),
    };
    format!(
        "INSERT INTO {} (statement_id, ordinal, is_new, bytes, {})
            SELECT @id, {offset} + ROW_NUMBER() OVER (ORDER BY {order}), {new}, {}, {}
            FROM {from};",
        schema.rows(id),
        list((0..layout.fields.len()).map(|index| format!("c{index}")), ", "),
        row_bytes(layout),
        list(layout.fields.iter().map(value), ", "),
    )
}

/// Copies a table as one more statement of the running transaction. The shared table lock waits for
/// its writers and holds new ones off, so the copy has an exact place among their transactions.
pub(crate) fn snapshot(schema: &Schema, id: i64, layout: &Layout, queue: Option<&str>) -> String {
    let table = format!("{} WITH (TABLOCK, HOLDLOCK)", qualified(&layout.schema, &layout.name));
    let queue = queue.map_or("NULL".to_owned(), literal);
    format!(
        "DECLARE @new bigint, @new_bytes bigint, @id bigint;
{}
EXEC {schema}.note_statement 1, {id}, @new, @new_bytes, {queue}, NULL, @id OUTPUT;
{}",
        require_whole_table(layout, "a snapshot", &measure(layout, "new", &table), "@new"),
        copy(schema, id, layout, "0", 1, &table),
    )
}

/// A snapshot of no rows, for a name that has gone.
pub(crate) fn truncate(schema: &Schema, id: i64) -> String {
    note(schema, 1, id, "NULL", "NULL")
}

/// Reports a change to the table that has this layout's name.
pub(crate) fn report(schema: &Schema, id: i64, change: &TableChange) -> String {
    let flags = [change.resent, change.changes_missed, change.by_policy].map(u8::from);
    note(schema, 3, id, &literal(&change.what), &literal(&list(flags, "")))
}

/// Says that every table change had been settled when this transaction's checkpoint was issued.
pub(crate) fn vouch(schema: &Schema) -> String {
    note(schema, 4, 0, "NULL", "NULL")
}

fn note(schema: &Schema, kind: u8, id: i64, label: &str, detail: &str) -> String {
    format!(
        "DECLARE @id bigint;
EXEC {schema}.note_statement {kind}, {id}, 0, 0, {label}, {detail}, @id OUTPUT;"
    )
}

fn any_value(layout: &Layout, fields: &[&Field]) -> String {
    let table = qualified(&layout.schema, &layout.name);
    let filled = list(fields.iter().map(|f| format!("{} IS NOT NULL", name(&f.name))), " OR ");
    format!("EXISTS (SELECT 1 FROM {table} WHERE {filled})")
}

pub(crate) fn has_values(layout: &Layout, fields: &[&Field]) -> String {
    format!("SELECT CASE WHEN {} THEN 1 ELSE 0 END;", any_value(layout, fields))
}

/// Fails the script if `added` columns that were empty have been given a value under the trigger of
/// layout `old`. Such a write is still waiting, since the reader looks before it delivers.
pub(crate) fn require_no_values(
    schema: &Schema,
    old: i64,
    layout: &Layout,
    added: &[&Field],
) -> String {
    format!(
        "IF EXISTS (SELECT 1 FROM {schema}.statements WITH (NOLOCK) WHERE layout = {old} AND kind = 0)
BEGIN
    IF {}
    BEGIN
        THROW 50000, N'{OUTDATED}', 1;
    END;
END;",
        any_value(layout, added)
    )
}

/// Wipes a field from the rows that wait.
pub(crate) fn blank(schema: &Schema, id: i64, field: usize) -> String {
    format!("UPDATE {} SET c{field} = NULL;", schema.rows(id))
}

/// Fails the script if a layout has writes that have not been acknowledged.
pub(crate) fn require_drained(schema: &Schema, id: i64) -> String {
    format!(
        "IF EXISTS (SELECT 1 FROM {schema}.statements WITH (NOLOCK) WHERE layout = {id} AND kind = 0)
BEGIN
    THROW 50000, N'{NOT_DRAINED} {id}', 1;
END;"
    )
}

/// Marks a layout whose trigger has gone. Its rows can still be read.
pub(crate) fn retire(schema: &Schema, id: i64) -> String {
    format!("UPDATE {schema}.layouts SET is_current = 0 WHERE id = {id};")
}

/// Drops the table of a retired layout, if it has been drained.
pub(crate) fn sweep(schema: &Schema, id: i64) -> String {
    format!(
        "IF NOT EXISTS (SELECT 1 FROM {schema}.statements WITH (NOLOCK) WHERE layout = {id})
BEGIN
    DROP TABLE IF EXISTS {};
END;",
        schema.rows(id)
    )
}

pub(crate) fn checkpoint(schema: &Schema, checkpoint: &Checkpoint) -> String {
    let id = checkpoint.id().map_or("NULL".to_owned(), literal);
    format!("EXEC {schema}.issue_checkpoint {}, {id};", literal(checkpoint.name()))
}
