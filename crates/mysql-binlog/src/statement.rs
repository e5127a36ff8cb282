//! What a statement does to the rows of tables. None of these types holds a value from its text.

use crate::Xid;

/// A table, with its letter case as the statement wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// The database that the statement gave, or else the one that the server took it to mean.
    pub database: String,
    /// The table's own name.
    pub table: String,
}

/// What a logged statement does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    /// A transaction starts.
    Begin,
    /// The transaction commits.
    Commit,
    /// The transaction rolls back, apart from its changes to tables that cannot.
    Rollback,
    /// A savepoint is set. Its name is folded, so that two are equal when the server holds them so.
    Savepoint(String),
    /// The changes since a savepoint are undone. Its name is folded in the same way.
    RollbackTo(String),
    /// An XA transaction starts.
    XaStart(Xid),
    /// An XA transaction has made its last change.
    XaEnd,
    /// A prepared XA transaction commits.
    XaCommit(Xid),
    /// A prepared XA transaction rolls back.
    XaRollback(Xid),
    /// A table is emptied.
    Truncate(Name),
    /// A table is made. Any rows that the statement gives it follow as row events.
    Create(Creation),
    /// These tables are dropped, if they exist.
    Drop(Vec<Name>),
    /// All tables of a database are dropped.
    DropDatabase(String),
    /// Tables are renamed, one pair after another. A pair may also name a view, or a temporary
    /// table: see [`Query::may_name_temporary_table`](crate::Query::may_name_temporary_table).
    Rename(Vec<(Name, Name)>),
    /// A table is altered. A clause that is known to leave its rows alone is not listed.
    Alter(Name, Vec<Alteration>),
    /// It is known to touch no row of a base table.
    Harmless,
    /// It defines tables and fires no trigger, but it failed part of the way, is not understood, or
    /// repairs several. A table may have been made, dropped, renamed or altered in any way.
    Unclear {
        /// All the tables that it may touch, or none if they are not all known.
        names: Vec<Name>,
        /// Whether its text could not be read, and has the words that rename a column.
        may_rename_columns: bool,
    },
    /// It may write rows that the log does not give. All else that is not understood is this.
    Writes {
        /// Its targets, or none if they are not all known. A target may be a view, or have
        /// triggers, and the text does not show which other tables those write to.
        names: Vec<Name>,
    },
}

/// A new table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Creation {
    /// The table.
    pub name: Name,
    /// Whether the statement does nothing if the table exists.
    pub if_not_exists: bool,
    /// Whether a table of that name is dropped first.
    pub or_replace: bool,
    /// The table whose definition is copied, without its foreign keys.
    pub like: Option<Name>,
    /// The columns that the statement lists.
    pub columns: Vec<String>,
    /// Its foreign keys that can change its rows.
    pub cascades: Vec<Reference>,
    /// Whether its rows and a commit follow, in what MySQL logs for `CREATE TABLE … SELECT`.
    pub holds_open: bool,
    /// Whether it may start with rows that are kept elsewhere, as with engines other than InnoDB.
    pub may_have_rows: bool,
}

/// A foreign key whose action changes the child's rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The table that it refers to.
    pub parent: Name,
    /// The columns that it refers to, or none if the statement leaves them to the server.
    pub parent_columns: Vec<String>,
    /// Whether deleting a parent changes its children.
    pub on_delete: bool,
    /// Whether updating those columns of a parent changes its children.
    pub on_update: bool,
}

/// One effect of an `ALTER TABLE`.
///
/// The clauses of a statement take effect together. So a column that is dropped or renamed is named
/// as it was before the statement, and two columns can swap names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// A column is added.
    AddColumn {
        /// The column.
        name: String,
        /// Whether it is certain that the column is new, and that every row has NULL in it.
        is_all_null: bool,
    },
    /// A column is dropped, if it exists.
    DropColumn(String),
    /// A column gets another name.
    RenameColumn {
        /// Its name before.
        from: String,
        /// Its name after.
        to: String,
    },
    /// The table gets this name.
    RenameTable(Name),
    /// A foreign key that can change the table's rows is added.
    AddCascade(Reference),
    /// A constraint is dropped that is, or may be, a foreign key.
    DropForeignKey,
    /// Rows move between the table and this other one, which may be made or dropped for it.
    MovesRows(Name),
    /// Rows may have changed, for this reason: "a partition was dropped".
    MayChangeRows(String),
}

impl Statement {
    pub(crate) const NOT_UNDERSTOOD: Statement = Statement::Writes { names: Vec::new() };

    /// One that is known to rename no column.
    pub(crate) fn unclear(names: Vec<Name>) -> Statement {
        Statement::Unclear { names, may_rename_columns: false }
    }
}

impl Alteration {
    pub(crate) fn because(reason: &'static str) -> Alteration {
        Alteration::MayChangeRows(reason.to_owned())
    }
}
