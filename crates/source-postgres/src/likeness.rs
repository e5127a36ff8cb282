//! Holds capture at a table that has a hidden column's values, and that no pattern hides them in: a copy
//! that a rebuild has made, or a table that inherits the column.

use std::collections::BTreeSet;

use tjnl_model::scope::Scope;
use tjnl_model::{ColumnName, Fault};

use crate::catalog::{Catalog, CatalogTable};
use crate::check;
use crate::form::{Form, FormColumn, Name};
use crate::installation::Sql;
use crate::ledger::Ledger;

/// Each table with each table that it inherits from, at any depth. A partition goes by its table's name.
const ANCESTORS: &str = "\
    WITH RECURSIVE pairs(child, ancestor) AS (
        SELECT inhrelid, inhparent FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
        WHERE NOT c.relispartition
        UNION SELECT child, inhparent FROM pairs JOIN pg_inherits ON inhrelid = ancestor)
    SELECT child::int8, nspname, relname, attname
    FROM pairs JOIN pg_class c ON c.oid = ancestor JOIN pg_namespace n ON n.oid = relnamespace
    JOIN pg_attribute ON attrelid = ancestor AND attnum > 0 AND NOT attisdropped";

/// The forms of the tables that some pattern bears on.
fn guarded_forms(ledger: &Ledger) -> impl Iterator<Item = &Form> {
    ledger.accounts().map(|(_, account)| &account.form).filter(|form| !form.exclusions.is_empty())
}

/// Fails if a table that is about to join may be a copy, or any table inherits a hidden column.
pub(crate) fn refuse_in_catalog(
    sql: &mut dyn Sql,
    scope: &Scope,
    ledger: &Ledger,
    catalog: &Catalog,
) -> Result<(), Fault> {
    if scope.guards().next().is_none() {
        return Ok(());
    }
    for row in sql.rows(ANCESTORS)? {
        let child = catalog.table(row.parse(0)?).filter(|it| check::is_candidate(scope, it));
        let Some(child) = child.map(Name::of) else { continue };
        let ancestor = Name { schema: row.text(1).to_owned(), table: row.text(2).to_owned() };
        let guards = scope.exclusions_of(ancestor.column(row.text(3)), &[]);
        refuse_unguarded(scope, child.column(row.text(3)), &guards)
            .map_err(|hold| hold.context(format!("{child} inherits from {ancestor}")))?;
    }
    let is_new =
        |it: &&CatalogTable| ledger.get(it.oid).is_none() && check::is_candidate(scope, it);
    let mut new = catalog.tables.iter().filter(is_new);
    new.try_for_each(|table| refuse_copy(scope, ledger, table))
}

/// Fails if `table` is like a table in the ledger, and lacks what hides one of its columns.
/// If that column's name has gone, any new name may be it.
pub(crate) fn refuse_copy(
    scope: &Scope,
    ledger: &Ledger,
    table: &CatalogTable,
) -> Result<(), Fault> {
    // A table or a partition that joins again has its own exclusions, which follow its columns by number.
    let is_its_own = |form: &Form| form.members.contains_key(&table.oid);
    if ledger.departed(table.oid).is_some() || guarded_forms(ledger).any(is_its_own) {
        return Ok(());
    }
    let name = Name::of(table);
    let has = |column: &str| table.columns.iter().any(|it| it.name == column);
    for form in guarded_forms(ledger).filter(|form| is_alike(table, form)) {
        let is_new = |column: &&str| form.columns.iter().all(|old| old.name != *column);
        let new_names = || table.columns.iter().map(|it| it.name.as_str()).filter(is_new);
        let known: BTreeSet<_> = form.exclusions.patterns().collect();
        // A further pattern for a new name is the operator's word on which one it is.
        let is_named = |column| {
            scope.exclusions_of(name.column(column), &[]).iter().any(|it| !known.contains(it))
        };
        for old in &form.columns {
            let suspects = match has(&old.name) {
                true => vec![old.name.as_str()],
                false if new_names().any(is_named) => continue,
                false => new_names().collect(),
            };
            let guards = form.exclusions.of(old.number);
            (suspects.into_iter())
                .try_for_each(|column| refuse_unguarded(scope, name.column(column), guards))
                .map_err(|hold| {
                    hold.context(format!("{name} looks like a copy of {}", form.name))
                })?;
        }
    }
    Ok(())
}

/// Whether a table has all the columns of a form, or half of them and a name that suggests a rebuild.
fn is_alike(table: &CatalogTable, form: &Form) -> bool {
    let has = |old: &&FormColumn| table.columns.iter().any(|it| it.name == old.name);
    let (shared, all) = (form.columns.iter().filter(has).count(), form.columns.len());
    let is_successor = Name::of(table) == form.name
        || table.name.contains(&form.name.table) && table.streamed().count() == all;
    shared == all || is_successor && 2 * shared >= all
}

/// Fails if one of these guards would keep from some queue what it gets of this column.
fn refuse_unguarded(scope: &Scope, column: ColumnName<'_>, guards: &[String]) -> Result<(), Fault> {
    let is_lacking = |guard: &&String| {
        scope.treatment(column, std::slice::from_ref(guard)) != scope.treatment(column, &[])
    };
    guards.iter().find(is_lacking).map_or(Ok(()), |guard| Err(Fault::exposure(column, guard)))
}
