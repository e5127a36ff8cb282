//! Questions about the server, the user's tables, and what we have installed.
//!
//! Names are asked for as `nvarchar`, because not every server's `sysname` is Unicode.

use super::{Schema, literal};

pub(crate) const SERVER: &str = "\
SELECT CONVERT(nvarchar(128), SERVERPROPERTY('ProductVersion')),
    (SELECT COUNT(*) FROM sys.databases WHERE name = N'tempdb'),
    CASE WHEN USER_NAME() = N'dbo' OR IS_MEMBER('db_owner') = 1 THEN 1 ELSE 0 END,
    CONVERT(nvarchar(128), USER_NAME());";

/// Whether what one trigger writes fires others. A contained database has a setting of its own.
pub(crate) const NESTS_TRIGGERS: &str = "\
SELECT COALESCE(
    (SELECT CONVERT(int, is_nested_triggers_on) FROM sys.databases WHERE name = DB_NAME()),
    (SELECT CONVERT(int, value_in_use) FROM sys.configurations WHERE name = N'nested triggers'), 1);";

pub(crate) const TEXT_BYTES: &str =
    "SELECT DATALENGTH(CONVERT(varbinary(max), CONVERT(nvarchar(max), N'a')));";

/// External tables, history tables and dropped ledger tables are left out: the application does not
/// write to them. The fifth column is 0 for a table of dbo's, who always owns the schema of that name.
///
/// Where an older server's `sys.tables` lacks a column, its name resolves to the 0 in `absent`.
pub(crate) const TABLES: &str = "\
SELECT t.object_id, CONVERT(nvarchar(128), s.name), CONVERT(nvarchar(128), t.name), t.is_memory_optimized,
    CASE WHEN COALESCE(t.principal_id, s.principal_id) = DATABASE_PRINCIPAL_ID(N'dbo')
        OR (t.principal_id IS NULL AND s.name = N'dbo') THEN 0 ELSE 1 END,
    CONVERT(nvarchar(30), t.create_date, 121),
    CASE WHEN t.object_id IN (
        SELECT kind.object_id FROM (SELECT 0 AS is_node, 0 AS is_edge) AS absent
        CROSS APPLY (SELECT object_id FROM sys.tables WHERE is_node = 1 OR is_edge = 1) AS kind
    ) THEN 1 ELSE 0 END,
    CASE WHEN t.object_id IN (SELECT object_id FROM sys.indexes WHERE type = 5) THEN 1 ELSE 0 END
FROM sys.tables AS t INNER JOIN sys.schemas AS s ON s.schema_id = t.schema_id
WHERE t.is_ms_shipped = 0 AND t.temporal_type <> 1 AND t.is_external = 0
    AND t.object_id NOT IN (
        SELECT kind.object_id FROM (SELECT 0 AS ledger_type, 0 AS is_dropped_ledger_table) AS absent
        CROSS APPLY (SELECT object_id FROM sys.tables WHERE ledger_type = 1 OR is_dropped_ledger_table = 1) AS kind
    )
ORDER BY s.name, t.name;";

pub(crate) const COLUMNS: &str = "\
SELECT c.object_id, c.column_id, CONVERT(nvarchar(128), c.name),
    CASE WHEN y.is_user_defined = 1 AND y.is_assembly_type = 0 THEN TYPE_NAME(y.system_type_id)
        ELSE COALESCE(y.name, TYPE_NAME(c.system_type_id), N'unknown') END,
    c.max_length, c.[precision], c.scale, c.is_masked, c.encryption_type, c.is_nullable
FROM sys.columns AS c LEFT JOIN sys.types AS y ON y.user_type_id = c.user_type_id
WHERE c.object_id IN (SELECT object_id FROM sys.tables)
ORDER BY c.object_id, c.column_id;";

pub(crate) const KEYS: &str = "\
SELECT k.object_id, k.column_id
FROM sys.indexes AS i
INNER JOIN sys.index_columns AS k ON k.object_id = i.object_id AND k.index_id = i.index_id
WHERE i.is_primary_key = 1 AND k.key_ordinal > 0;";

pub(crate) const TRIGGERS: &str = "\
SELECT parent_id, CONVERT(nvarchar(128), name), is_disabled, CONVERT(nvarchar(30), modify_date, 121),
    OBJECTPROPERTY(object_id, 'ExecIsFirstInsertTrigger')
        + OBJECTPROPERTY(object_id, 'ExecIsFirstUpdateTrigger')
        + OBJECTPROPERTY(object_id, 'ExecIsFirstDeleteTrigger')
FROM sys.triggers WHERE parent_class = 1 AND is_instead_of_trigger = 0;";

/// Two numbers that change when a table or a trigger does.
pub(crate) const FINGERPRINT: &str = "\
SELECT COUNT_BIG(*),
    CONVERT(bigint, SUM(DATEDIFF_BIG(millisecond, CONVERT(datetime, '20000101', 112), modify_date)))
FROM (SELECT modify_date FROM sys.tables UNION ALL SELECT modify_date FROM sys.triggers) AS dates;";

pub(crate) fn is_installed(schema: &Schema) -> String {
    let control = literal(&format!("{schema}.control"));
    format!("SELECT CASE WHEN OBJECT_ID({control}) IS NULL THEN 0 ELSE 1 END;")
}

pub(crate) fn control(schema: &Schema) -> String {
    format!("SELECT format_version, journal_id, epoch, acknowledged FROM {schema}.control;")
}

pub(crate) fn layouts(schema: &Schema) -> String {
    format!(
        "SELECT id, is_current, CONVERT(nvarchar(30), trigger_date, 121), shape
FROM {schema}.layouts WHERE id > 0 ORDER BY id;"
    )
}

pub(crate) fn ledger(schema: &Schema) -> String {
    format!("SELECT shape FROM {schema}.layouts WHERE id = 0;")
}

/// The failures of the last day.
pub(crate) fn failures(schema: &Schema) -> String {
    format!(
        "SELECT layout, times, CONVERT(nvarchar(19), last_at, 120), cause
FROM {schema}.failures WITH (NOLOCK) WHERE last_at > DATEADD(day, -1, SYSUTCDATETIME());"
    )
}

/// The changes that wait, and whether a snapshot is among them.
pub(crate) fn lag(schema: &Schema) -> String {
    format!(
        "SELECT CONVERT(bigint, ISNULL(SUM(changes), 0)), MAX(CASE WHEN kind = 1 THEN 1 ELSE 0 END)
FROM {schema}.statements WITH (NOLOCK);"
    )
}
