//! What the system catalogs say about the tables in scope.

use std::collections::HashMap;
use std::fmt;

use tjnl_model::{Fault, printable};
use tjnl_pg_connect::identifier;

use crate::pgoutput::{Attribute, Relation};
use crate::site::{Row, Site, Sql};

/// A table, partition or view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) oid: u32,
    pub(crate) schema: String,
    pub(crate) name: String,
    /// `pg_class.relkind`.
    pub(crate) kind: u8,
    pub(crate) is_logged: bool,
    pub(crate) identity_is_full: bool,
    /// The table that it is a partition of.
    pub(crate) parent: Option<u32>,
    /// Changes when it is rewritten or truncated.
    file: u32,
    pub(crate) owner: String,
    pub(crate) is_owned: bool,
    pub(crate) is_readable: bool,
    pub(crate) hides_rows: bool,
    pub(crate) is_published: bool,
    pub(crate) is_of_extension: bool,
    pub(crate) columns: Columns,
    /// The partitions that hold its rows, at any depth.
    pub(crate) leaves: Vec<Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Columns {
    /// Those that the stream carries.
    pub(crate) streamed: Vec<Attribute>,
    /// The generated ones that it does not.
    pub(crate) left_out: Vec<String>,
    pub(crate) has_virtual: bool,
    /// Rows may share such a key until a statement or transaction ends, so it is no identity.
    pub(crate) key_is_deferrable: bool,
}

impl Columns {
    pub(crate) fn key(&self) -> Vec<&str> {
        let mut key: Vec<_> = self.streamed.iter().filter(|a| a.key).map(|a| &*a.name).collect();
        key.sort_unstable();
        key
    }
}

impl Entry {
    pub(crate) fn is_partitioned(&self) -> bool {
        self.kind == b'p'
    }

    pub(crate) fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.schema), identifier(&self.name))
    }

    /// Names its rows in SQL: with those of partitions, without those of tables that inherit.
    pub(crate) fn rows_in_sql(&self) -> String {
        format!("{}{}", if self.is_partitioned() { "" } else { "ONLY " }, self.quoted())
    }

    /// As the stream would describe it.
    pub(crate) fn relation(&self) -> Relation {
        Relation {
            oid: self.oid,
            schema: self.schema.clone(),
            name: self.name.clone(),
            identity_is_full: self.identity_is_full,
            attributes: self.columns.streamed.clone(),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", printable(&self.schema), printable(&self.name))
    }
}

/// All that is in scope or in the publication, by name.
pub(crate) fn tables(sql: &mut dyn Sql, site: &Site) -> Result<Vec<Entry>, Fault> {
    let rows = sql.rows(&format!(
        "SELECT c.oid, nspname, relname, relkind, relpersistence = 'p', relreplident = 'f',
                (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND relispartition),
                relfilenode, pg_get_userbyid(relowner), pg_has_role(relowner, 'USAGE'),
                has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'),
                row_security_active(c.oid),
                c.oid IN (SELECT prrelid FROM pg_publication_rel
                          JOIN pg_publication p ON p.oid = prpubid WHERE pubname = '{}'),
                c.oid IN (SELECT objid FROM pg_depend
                          WHERE classid = 'pg_class'::regclass AND deptype = 'e')
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
         WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' AND c.oid >= 16384
           AND nspname NOT IN ('information_schema', 'tjnl_queue')
         ORDER BY nspname, relname",
        site.name
    ))?;
    let all = rows.iter().map(entry).collect::<Result<Vec<_>, _>>()?;
    let parents: HashMap<_, _> = all.iter().filter_map(|e| Some((e.oid, e.parent?))).collect();
    let mut leaves: HashMap<u32, Vec<Entry>> = HashMap::new();
    for leaf in all.iter().filter(|entry| entry.parent.is_some() && !entry.is_partitioned()) {
        let ancestors = std::iter::successors(leaf.parent, |oid| parents.get(oid).copied());
        leaves.entry(ancestors.last().unwrap_or_default()).or_default().push(leaf.clone());
    }
    let is_wanted = |e: &Entry| e.is_published || site.scope.has_table(Some(&e.schema), &e.name);
    let mut wanted: Vec<_> = all.into_iter().filter(is_wanted).collect();
    for entry in &mut wanted {
        entry.leaves = leaves.remove(&entry.oid).unwrap_or_default();
    }
    let family = wanted.iter().flat_map(|entry| entry.leaves.iter().chain([entry]));
    let columns = columns(sql, family.map(|entry| entry.oid))?;
    let of = |oid| columns.get(&oid).cloned().unwrap_or_default();
    for entry in &mut wanted {
        entry.columns = of(entry.oid);
        entry.leaves.iter_mut().for_each(|leaf| leaf.columns = of(leaf.oid));
    }
    Ok(wanted)
}

/// The key is the replica identity, or under FULL the primary key. One that the stream does not
/// carry whole is no key.
pub(crate) fn columns(
    sql: &mut dyn Sql,
    tables: impl Iterator<Item = u32>,
) -> Result<HashMap<u32, Columns>, Fault> {
    let oids = tables.map(|oid| oid.to_string()).collect::<Vec<_>>().join(",");
    let rows = sql.rows(&format!(
        "SELECT attrelid, attname, atttypid, atttypmod,
                attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]),
                attgenerated = ''
                    OR attgenerated = 's' AND current_setting('server_version_num')::int >= 180000,
                attgenerated = 'v', NOT indimmediate
         FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
         LEFT JOIN pg_index ON indrelid = attrelid AND (indisvalid OR relkind = 'p')
              AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false
                  ELSE indisprimary END
         WHERE attrelid = ANY ('{{{oids}}}'::oid[]) AND attnum > 0 AND NOT attisdropped
         ORDER BY attrelid, attnum"
    ))?;
    let mut all = HashMap::new();
    for rows in rows.chunk_by(|a, b| a.text(0) == b.text(0)) {
        let key_is_whole = rows.iter().all(|row| row.flag(5) || !row.flag(4));
        let mut columns = Columns { key_is_deferrable: rows[0].flag(7), ..Columns::default() };
        for row in rows {
            let name = row.text(1).to_owned();
            columns.has_virtual |= row.flag(6);
            if row.flag(5) {
                let (type_oid, type_modifier) = (row.parse(2)?, row.parse(3)?);
                let key = key_is_whole && row.flag(4);
                columns.streamed.push(Attribute { name, type_oid, type_modifier, key });
            } else {
                columns.left_out.push(name);
            }
        }
        all.insert(rows[0].parse(0)?, columns);
    }
    Ok(all)
}

fn entry(row: &Row) -> Result<Entry, Fault> {
    Ok(Entry {
        oid: row.parse(0)?,
        schema: row.text(1).to_owned(),
        name: row.text(2).to_owned(),
        kind: row.letter(3),
        is_logged: row.flag(4),
        identity_is_full: row.flag(5),
        parent: row.parse(6).ok(),
        file: row.parse(7)?,
        owner: row.text(8).to_owned(),
        is_owned: row.flag(9),
        is_readable: row.flag(10),
        hides_rows: row.flag(11),
        is_published: row.flag(12),
        is_of_extension: row.flag(13),
        columns: Columns::default(),
        leaves: Vec::new(),
    })
}
