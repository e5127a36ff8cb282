//! A table as the target's catalog has it.

use tjnl_apply::target::{Access, Description, TableName};
use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::{Error, identifier};

use crate::client::{Client, Plan, Row, fault};
use crate::kind::Kind;
use crate::referrers::{KEYS, Referrer};

const MOST_NAME_BYTES: usize = 63;
const FIRST_USER_OID: u32 = 16_384;

/// The comment on an empty table that waits for its first rows, so that its types can be altered.
pub(crate) const PLACEHOLDER: &str = "Made by tjnl, which has yet to fill it.";

/// The constraint that marks a table which the applier has made. A comment would be the user's to change.
pub(crate) const MARK: &str = "CONSTRAINT tjnl_copy CHECK (true)";

const RELATION: &str = "
    SELECT c.oid, relkind, obj_description(c.oid, 'pg_class'), relpersistence = 'u',
           EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = 'tjnl_copy')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE nspname = $1::text::name AND relname = $2::text::name";

/// A key that may hold NULL is a unique constraint with a name of ours.
const TRAITS: &str = "
    WITH family (id) AS (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)),
    key AS (SELECT conname, conkey, conindid FROM pg_constraint
            WHERE conrelid = $1::oid AND (contype = 'p' OR contype = 'u' AND conname ~ '^tjnl_key_')
            ORDER BY contype LIMIT 1)
    SELECT (SELECT conname FROM key), (SELECT array_to_string(conkey, ' ') FROM key),
        EXISTS (SELECT FROM family JOIN pg_index ON indrelid = id
                WHERE (indisunique OR indisexclusion)
                  AND coalesce(pg_partition_root(indexrelid), indexrelid)
                      NOT IN (SELECT conindid FROM key)),
        EXISTS (SELECT FROM family JOIN pg_trigger ON tgrelid = id
                WHERE NOT tgisinternal AND tgenabled IN ('O', 'A'))
            OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1::oid),
        EXISTS (SELECT FROM family JOIN pg_trigger ON tgrelid = id
                WHERE tgisinternal AND tgconstrrelid <> 0),
        EXISTS (SELECT FROM family JOIN pg_class ON oid = id
                WHERE relfilenode <> 0 AND relfilenode IS DISTINCT FROM pg_relation_filenode(id))";

/// A domain counts as the type at the bottom of it.
const COLUMNS: &str = "
    WITH RECURSIVE chain AS (
        SELECT attnum, attname, attnotnull, attidentity, atttypid AS id, atttypmod AS modifier
        FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT attnum, attname, attnotnull, attidentity, typbasetype, typtypmod
        FROM chain JOIN pg_type ON oid = id AND typtype = 'd')
    SELECT attnum, attname, id, modifier, format_type(id, -1), format_type(id, modifier),
           attnotnull, attidentity = 'a'
    FROM chain JOIN pg_type ON oid = id AND typtype <> 'd' ORDER BY attnum";

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct StoredTable {
    pub(crate) oid: u32,
    /// For SQL.
    pub(crate) quoted_name: String,
    /// The same, as a statement names it so as to leave out the tables that inherit from it.
    pub(crate) own_rows: String,
    pub(crate) key_constraint: Option<String>,
    pub(crate) columns: Vec<StoredColumn>,
    pub(crate) description: Description,
    pub(crate) referrers: Vec<Referrer>,
    pub(crate) is_placeholder: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct StoredColumn {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// Its type with no modifier, to which a cast neither cuts nor rounds.
    pub(crate) open_type: String,
    pub(crate) full_type: String,
    pub(crate) is_built_in: bool,
    pub(crate) refuses_null: bool,
    /// The server lets no update set it.
    pub(crate) is_always_identity: bool,
}

impl StoredTable {
    /// Locks the table too, so that it stays as it is read until the transaction ends.
    pub(crate) fn read(
        client: &mut Client,
        name: &TableName,
        access: Access,
    ) -> Result<Option<Self>, Fault> {
        let names = [name.schema.as_deref().unwrap_or(""), &name.name].map(|n| Some(n.as_bytes()));
        let found = client.execute(RELATION, &names, Plan::Kept).map_err(fault)?;
        let Some(relation) = found.rows.first() else { return Ok(None) };
        let (oid, quoted_name) = (number::<u32>(relation, 0)?, quoted(name));
        let own_rows = match relation.text(1) {
            "r" => format!("ONLY {quoted_name}"),
            "p" => quoted_name.clone(),
            _ => {
                let message = format!(
                    "{name} in the target is a view or another object that is not a table; rename \
                     it, or have the copy kept in another schema"
                );
                return Err(Fault::new(FaultKind::Failed, message));
            }
        };
        if relation.flag(3) && access == Access::Write {
            let message = format!(
                "{name} in the target is unlogged, so a crash would empty it and keep the copy's \
                 position; make it logged with ALTER TABLE … SET LOGGED"
            );
            return Err(Fault::new(FaultKind::Failed, message));
        }
        let mode = if access == Access::Read { "ACCESS SHARE" } else { "ROW EXCLUSIVE" };
        let literal = tjnl_pg_connect::literal(&quoted_name);
        let lock = format!("LOCK {own_rows} IN {mode} MODE; SELECT {literal}::regclass::oid");
        let locked = client.run(&lock).map_err(|error| fault_or_change(error, name))?;
        let parameter = [Some(&oid.to_be_bytes()[..])];
        let mut ask = |sql| client.execute(sql, &parameter, Plan::Kept).map_err(fault);
        let (traits, columns) = (ask(TRAITS)?.rows, ask(COLUMNS)?.rows);
        // A table that was rewritten looks empty to a transaction that began before.
        let is_same = |traits: &&Row| !traits.flag(5) && locked.value() == relation.text(0);
        let traits = traits.first().filter(is_same).ok_or_else(|| changed(name))?;
        let referrers = if traits.flag(4) { ask(KEYS)?.rows } else { Vec::new() };
        let any_row = format!("SELECT FROM {own_rows} LIMIT 1");
        let is_placeholder =
            relation.text(2) == PLACEHOLDER && client.run(&any_row).map_err(fault)?.count == 0;
        let mut description = description(traits, &columns);
        description.is_marked = relation.flag(4);
        Ok(Some(Self {
            is_placeholder,
            referrers: referrers.iter().map(Referrer::of).collect(),
            oid,
            quoted_name,
            own_rows,
            key_constraint: Some(traits.text(0).to_owned()).filter(|name| !name.is_empty()),
            description,
            columns: columns.iter().map(StoredColumn::of).collect::<Result<_, _>>()?,
        }))
    }

    pub(crate) fn column(&self, source_name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == shortened(source_name))
    }
}

impl StoredColumn {
    fn of(row: &Row) -> Result<Self, Fault> {
        let type_oid = number(row, 2)?;
        Ok(Self {
            name: row.text(1).to_owned(),
            kind: Kind::of(type_oid, number(row, 3)?),
            open_type: row.text(4).to_owned(),
            full_type: row.text(5).to_owned(),
            is_built_in: type_oid < FIRST_USER_OID,
            refuses_null: row.flag(6),
            is_always_identity: row.flag(7),
        })
    }
}

fn description(traits: &Row, columns: &[Row]) -> Description {
    let name = |column: &Row| column.text(1).to_owned();
    let is_key = |column: &&Row| traits.text(1).split(' ').any(|number| number == column.text(0));
    let mut description = Description::default();
    description.columns = columns.iter().map(name).collect();
    description.key = columns.iter().filter(is_key).map(name).collect();
    description.has_unique_index = traits.flag(2);
    description.has_triggers = traits.flag(3);
    description.has_foreign_keys = traits.flag(4);
    description
}

fn number<T: std::str::FromStr>(row: &Row, index: usize) -> Result<T, Fault> {
    let message = "the target's answer does not fit PostgreSQL's catalog; check its URL";
    row.text(index).parse().map_err(|_| Fault::new(FaultKind::Failed, message))
}

fn changed(name: &TableName) -> Fault {
    Fault::new(FaultKind::Transient, format!("{name} was altered in the target while it was read"))
}

/// For a statement that names what the catalog has just shown.
pub(crate) fn fault_or_change(error: Error, name: &TableName) -> Fault {
    if is_undefined(&error) { changed(name) } else { fault(error) }
}

/// Whether a schema, a table or a column is not there.
pub(crate) fn is_undefined(error: &Error) -> bool {
    matches!(error.code(), Some("3F000" | "42P01" | "42703"))
}

pub(crate) fn quoted(name: &TableName) -> String {
    let parts = name.schema.iter().chain([&name.name]);
    parts.map(|part| identifier(part)).collect::<Vec<_>>().join(".")
}

/// A name as the server cuts it.
pub(crate) fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MOST_NAME_BYTES)]
}
