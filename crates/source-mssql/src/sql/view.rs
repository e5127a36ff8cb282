//! Reading the application's tables for a comparison, with no lock that outlasts a row.

use super::{Schema, list, literal, name, qualified};
use crate::layout::{Field, Layout, Storage};
use crate::values::TextForm;

/// A reader that waits for a row holds up no writer, so it can afford to outwait a long transaction.
pub(crate) const PATIENCE: &str = "SET LOCK_TIMEOUT 60000;";

/// Each value goes through the type that a trigger copies it to, so that it reads as in the stream.
pub(crate) fn rows(layout: &Layout, fields: &[&Field], text: TextForm) -> String {
    let column = |field: &&Field| {
        let stored = format!("CONVERT({}, {})", field.storage.sql(), name(&field.name));
        match field.storage {
            Storage::Decimal { .. } => format!("CONVERT(nvarchar(50), {stored})"),
            Storage::Text => text.select(&stored),
            _ => stored,
        }
    };
    let table = qualified(&layout.schema, &layout.name);
    format!("SELECT {} FROM {table};", list(fields.iter().map(column), ", "))
}

/// Fails if this login would see masks, or only some of the rows.
pub(crate) fn require_whole_view(layout: &Layout) -> String {
    let count = format!("(SELECT COUNT_BIG(*) FROM {})", qualified(&layout.schema, &layout.name));
    require_whole_table(layout, "a comparison", "", &count)
}

/// Fails `reader`, which is a few words of ours, if this login would see masks or only some of the rows.
/// `count` gives the rows that it sees, once the statements of `counting` have run.
pub(super) fn require_whole_table(
    layout: &Layout,
    reader: &str,
    counting: &str,
    count: &str,
) -> String {
    let object = literal(&qualified(&layout.schema, &layout.name));
    format!(
        "IF EXISTS (SELECT 1 FROM sys.columns WHERE object_id = OBJECT_ID({object}) AND is_masked = 1)
BEGIN
    IF ISNULL(HAS_PERMS_BY_NAME(QUOTENAME(DB_NAME()), 'DATABASE', 'UNMASK'), 0) = 0
    BEGIN
        THROW 50000, N'{reader} of masked columns would hold their masks; grant UNMASK to this login', 1;
    END;
END;
{counting}
IF OBJECT_ID(N'sys.security_predicates') IS NOT NULL
BEGIN
    IF EXISTS (SELECT 1 FROM sys.security_predicates WHERE target_object_id = OBJECT_ID({object}) AND predicate_type = 0)
    BEGIN
        IF {count} < ({})
        BEGIN
            THROW 50000, N'{reader} would lack the rows that row-level security hides; let the predicate admit this login', 1;
        END;
    END;
END;",
        estimated_rows(layout)
    )
}

pub(crate) fn estimated_rows(layout: &Layout) -> String {
    let object = literal(&qualified(&layout.schema, &layout.name));
    format!(
        "SELECT SUM([rows]) FROM sys.partitions WHERE object_id = OBJECT_ID({object}) AND index_id < 2"
    )
}

/// Up to `limit` of the committed transactions that have a statement up to `through`. Kind 5 is spent.
pub(crate) fn waiting_transactions(schema: &Schema, through: i64, limit: usize) -> String {
    format!(
        "SELECT DISTINCT TOP ({limit}) boot, tx
FROM {schema}.statements WITH (READCOMMITTEDLOCK, READPAST, ROWLOCK)
WHERE id <= {through} AND kind <> 5 OPTION (RECOMPILE, MAXDOP 1);"
    )
}
