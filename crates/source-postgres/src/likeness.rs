//! Holds capture at a table that has a hidden column's values, and that no pattern hides them in: a copy
//! that a rebuild has made, or a table that inherits the column.

use std::collections::BTreeSet;

use tjnl_model::admin::Severity;
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Outline};

use crate::catalog::{Catalog, CatalogColumn, CatalogTable};
use crate::check;
use crate::form::{Form, Name};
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
    refuse_heirs(sql, scope, catalog)?;
    refuse_copies(scope, ledger, catalog)
}

/// Fails if any table inherits a hidden column.
pub(crate) fn refuse_heirs(
    sql: &mut dyn Sql,
    scope: &Scope,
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
        scope
            .refuse_unguarded(child.column(row.text(3)), &guards)
            .map_err(|hold| hold.context(format!("{child} inherits from {ancestor}")))?;
    }
    Ok(())
}

/// Fails if a table that is about to join may be a copy.
pub(crate) fn refuse_copies(
    scope: &Scope,
    ledger: &Ledger,
    catalog: &Catalog,
) -> Result<(), Fault> {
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
    // This spares a walk through the ledger for each table that joins.
    if scope.guards().next().is_none() {
        return Ok(());
    }
    // A table or a partition that joins again has its own exclusions, which follow its columns by number.
    let is_its_own = |form: &Form| form.members.contains_key(&table.oid);
    if ledger.departed(table.oid).is_some() || guarded_forms(ledger).any(is_its_own) {
        return Ok(());
    }
    refuse_by_names(scope, ledger, table)
}

/// While a pattern matches no name, only a column's identity hides it. So this fails if a table that
/// `ledger`, from before a restart, does not know by its oid may hold such a column.
pub(crate) fn refuse_at_restart(
    scope: &Scope,
    ledger: &Ledger,
    is_same_cluster: bool,
    tables: &[CatalogTable],
) -> Result<(), Fault> {
    let unmatched = check::exclusions(scope, tables, &mut BTreeSet::new());
    if unmatched.iter().all(|finding| finding.severity != Severity::Lack) {
        return Ok(());
    }
    tables.iter().try_for_each(|table| match is_same_cluster {
        true if ledger.get(table.oid).is_some() => Ok(()),
        true => refuse_copy(scope, ledger, table),
        false => refuse_by_names(scope, ledger, table),
    })
}

fn refuse_by_names(scope: &Scope, ledger: &Ledger, table: &CatalogTable) -> Result<(), Fault> {
    let name = Name::of(table);
    let outline = |is_counted: &dyn Fn(&CatalogColumn) -> bool| {
        let columns = table.columns.iter().filter(|it| is_counted(it));
        Outline::new(Some(&name.schema), &name.table, columns.map(|it| it.name.as_str()))
    };
    for form in guarded_forms(ledger) {
        let find = |column: &str| form.columns.iter().find(|it| it.name == column);
        let columns = form.columns.iter().map(|it| it.name.as_str());
        let original = Outline::new(Some(&form.name.schema), &form.name.table, columns);
        // A form lacks the columns that the stream does, so those must not make the table look wider.
        if outline(&|it| it.is_streamed || find(&it.name).is_some()).looks_like_copy_of(&original) {
            let guards_of =
                |column: &str| find(column).map_or(&[][..], |it| form.exclusions.of(it.number));
            (scope.refuse_successor(&outline(&|_| true), &original, guards_of)).map_err(
                |hold| hold.context(format!("{name} looks like a copy of {}", form.name)),
            )?;
        }
    }
    Ok(())
}
