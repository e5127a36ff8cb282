//! What a database must do to hold a copy.
//!
//! A target knows tables and rows. The position and the list of copied tables are two ordinary tables,
//! which the applier makes, writes and reads through these same calls.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_model::admin::Owner;
use tjnl_model::{Column, Fault, Table, Value, printable};

/// A kind of target, which a program registers under its URL schemes.
pub trait Connector: Send + Sync {
    /// Its schemes, in lower case, with the usual one first.
    fn schemes(&self) -> &[&str];

    /// What its URLs look like, for a message that lists the kinds: `sqlite:FILE`.
    fn url_form(&self) -> &str;

    /// The target that `rest`, the part of a URL after the scheme's colon, names. A relative path is
    /// taken from `base`. It connects to nothing, and its error does not repeat `rest`.
    fn locate(&self, rest: &str, base: &Path) -> Result<Arc<dyn Target>, Fault>;
}

/// One database. It prints as its URL, without a password.
pub trait Target: fmt::Display + Send + Sync {
    /// Opens a session.
    fn connect(&self, access: Access) -> Result<Box<dyn Session>, Fault>;

    /// Whether its tables are in schemas.
    fn has_schemas(&self) -> bool;

    /// The file that it is, if it is one.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Whether a source that prints as `url` is this very database, as far as the two URLs tell.
    fn is_named_by(&self, _url: &str) -> bool {
        false
    }

    /// Where a program finds the password that a stored URL leaves out: `set PGPASSWORD`.
    fn password_advice(&self) -> Option<&str> {
        None
    }
}

/// What a session is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It changes nothing, makes no database, and holds up no writer.
    Read,
    /// It writes. A database that is a file is made if it is missing.
    Write,
}

/// A connection. Every call but `begin`, `is_source_of` and `comparable_name` is made in a
/// transaction. After an error the session is dropped, which must undo that transaction.
///
/// No call may let a foreign key's action (`CASCADE`, `SET NULL`, `SET DEFAULT`) change a row, unless its
/// rows [allow](Rows::cascade) that. It fails with [`WriteError::Referred`] instead, and after that error
/// alone the session goes on.
///
/// Where a table change commits by itself, a [`Remodeler`](crate::remodel::Remodeler) keeps these promises.
pub trait Session: Send {
    /// Starts a transaction.
    ///
    /// With [`Access::Read`], all its calls see the database as of one moment. With [`Access::Write`],
    /// it first waits until no other writing session has a transaction with this `schema`, and then
    /// sees all that those have committed. If that takes too long, the fault is transient.
    fn begin(&mut self, schema: Option<&str>) -> Result<(), Fault>;

    /// Called when all is written, before the intent to commit is stored.
    fn prepare_commit(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Commits, durably. Foreign keys must hold now, and need not hold after each write.
    fn commit(&mut self) -> Result<(), Fault>;

    /// Whether this is the very database that the system captures, under whatever URL. A copy of that
    /// database is not. A target that is a [file](Target::file) is told apart by that instead.
    fn is_source_of(&mut self, _owner: &Owner) -> Result<bool, Fault> {
        Ok(false)
    }

    /// The schema in which a table is made if its name has none. `None` where there are no schemas.
    fn default_schema(&mut self) -> Result<Option<String>, Fault>;

    /// A name as the database compares it: in one letter case, say, or cut to its longest name.
    fn comparable_name(&self, name: &str) -> String;

    /// What is there under this name. In each transaction it is called before a table's rows are
    /// written or read, and again after the table is made or altered.
    fn describe(&mut self, name: &TableName) -> Result<Option<Description>, Fault>;

    /// The foreign keys that a table has, and none if it is missing. With this default, a copy stops at
    /// any table whose source leaves its cascades to the target.
    fn foreign_keys(&mut self, _table: &TableName) -> Result<Vec<ForeignKey>, Fault> {
        Ok(Vec::new())
    }

    /// Makes a table with these columns and their key, and its schema if that is missing. It has no
    /// other constraint, and only the key's columns may refuse NULL.
    fn create_table(&mut self, table: &CopiedTable) -> Result<(), Fault>;

    /// Alters a table, in the order given, towards `table`. The rows keep their values: if one would
    /// not, or the rows do not suit the new key, it fails with [`WriteError::Rejected`].
    fn alter_table(&mut self, table: &CopiedTable, steps: &[Alteration]) -> Result<(), WriteError>;

    /// Removes every row. A reader with an older view must go on seeing them.
    fn clear(&mut self, table: &CopiedTable) -> Result<(), WriteError>;

    /// Does one thing with each of the rows, in any order. In a table with a key, no key comes twice.
    /// Each value is held exactly, in the type that its column has in the database, or the call fails.
    fn write(
        &mut self,
        table: &CopiedTable,
        action: Action,
        rows: Rows<'_>,
    ) -> Result<(), WriteError>;

    /// Makes a table with a key hold just the rows that have been [staged](Action::Stage) for it in
    /// this transaction, which may be none, and forgets those. It deletes the other rows, then updates
    /// those that differ, then inserts. So a row that stays keeps its other columns and its referrers.
    fn replace_with_staged(&mut self, table: &CopiedTable) -> Result<(), WriteError>;

    /// Visits every row, in any order and in flat memory, with a value for each column of the source's
    /// table. A value comes back as it was written, as far as the column's type tells its kind.
    fn scan(&mut self, table: &CopiedTable, visit: &mut Visit<'_>) -> Result<(), Fault>;
}

/// Sees a row. Its fault ends the scan.
pub type Visit<'a> = dyn FnMut(&[Value<'_>]) -> Result<(), Fault> + 'a;

/// The name of a table in a target. It prints for people, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    /// Its schema. `None` only where there are no schemas.
    pub schema: Option<String>,
    /// Its name in that.
    pub name: String,
}

/// A table in a target, and the source's table that it is a copy of. Columns pair up by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CopiedTable {
    /// Its name in the target.
    pub name: TableName,
    /// The source's columns and key.
    pub source: Table,
}

/// A table as it is in a target. Start from the default and set the fields that apply.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Description {
    /// Whether it bears the mark that [`Session::create_table`] gives, which outlasts a dump and restore.
    pub is_marked: bool,
    /// The names of all its columns.
    pub columns: Vec<String>,
    /// The names of the columns of its primary key.
    pub key: Vec<String>,
    /// Whether it has a unique index or an exclusion constraint beside that key.
    pub has_unique_index: bool,
    /// Whether a write fires a trigger or a rule.
    pub has_triggers: bool,
    /// Whether it has a foreign key, or one refers to it.
    pub has_foreign_keys: bool,
}

/// A foreign key of a table in a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForeignKey {
    /// Its own columns.
    pub columns: Vec<String>,
    /// The table that it refers to.
    pub parent: TableName,
    /// The columns that it refers to, in the order of its own.
    pub parent_columns: Vec<String>,
    /// Its action on a delete, in the words of SQL: `CASCADE`, `SET NULL`, `NO ACTION` and so on.
    pub on_delete: String,
    /// Its action on an update.
    pub on_update: String,
}

/// One step from a table's columns to its next ones. Drops come first, and a new key last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Alteration {
    /// Removes the column of this name, which may be in the old key.
    Drop(String),
    /// Adds a column, which is NULL in every row.
    Add(Column),
    /// Gives a column the type that it would be made with now.
    Retype(Column),
    /// Replaces the primary key, if any, by the source's, if any.
    Key,
}

/// What to do with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Adds it, with defaults for the columns that are not given. An identity column takes the given
    /// value. Fails with [`WriteError::Exists`] if its key is there.
    Insert,
    /// Sets the given columns, which include the key and may be just that, in the row with its key.
    /// Fails with [`WriteError::Missing`] if there is none.
    Update,
    /// Removes the row with this key, which is all that is given. Without a key, or with NULL in it,
    /// every column is given, and it removes one row with just these values, where NULL equals NULL.
    /// Fails with [`WriteError::Missing`] if there is none.
    Delete,
    /// Writes nothing, and fails with [`WriteError::Exists`] if the key, which is all that is given, is
    /// there. It stands for an insert that a later delete has undone.
    ExpectAbsent,
    /// Keeps it aside for [`Session::replace_with_staged`]. Every column is given.
    Stage,
}

/// Whether the actions of foreign keys may follow from a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cascade {
    /// No: the source sends the rows that its own actions change.
    Refused,
    /// Yes, as they did in the source.
    Allowed,
    /// The delete may as well be the first half of an update that changed the key, or of any update in a
    /// table with none. Only an action that would have ruled such an update out may follow.
    UnlessUpdate,
}

/// Rows that give the same columns. No value is unchanged or not supplied.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a> {
    columns: &'a [usize],
    values: &'a [Value<'a>],
    cascade: Cascade,
}

/// Why a write failed. A `row` counts from 0 among those given, and a `column` among the source's.
#[derive(Debug)]
pub enum WriteError {
    /// An update or a delete found no row.
    Missing {
        /// The row.
        row: usize,
    },
    /// An insert found its key.
    Exists {
        /// The row.
        row: usize,
    },
    /// A column cannot hold a value exactly.
    Inexact {
        /// The row.
        row: usize,
        /// The column.
        column: usize,
        /// Why, as a clause: `it is text, and the column is bigint`.
        why: String,
        /// The statement after which the column would hold it, if there is one.
        statement: Option<String>,
    },
    /// A constraint or a trigger refused the rows, or they do not suit an alteration.
    Rejected {
        /// The row, if it is known.
        row: Option<usize>,
        /// The database's words.
        why: String,
    },
    /// A foreign key's action would change rows that refer to one of these. That row is as it was, and
    /// so is the whole table after a clear or a replacement, whose rows stay staged.
    Referred {
        /// The row, if it is known.
        row: Option<usize>,
        /// The table that has the foreign key.
        by: TableName,
    },
    /// Anything that is not about these rows, such as a lost connection.
    Fault(Fault),
}

impl<'a> Rows<'a> {
    /// `columns` is not empty, and `values` has the rows end to end.
    pub fn new(columns: &'a [usize], values: &'a [Value<'a>]) -> Self {
        assert!(!columns.is_empty() && values.len().is_multiple_of(columns.len()));
        Self { columns, values, cascade: Cascade::Refused }
    }

    /// The same rows, with another answer to [`cascade`](Self::cascade).
    #[must_use]
    pub fn cascading(self, cascade: Cascade) -> Self {
        Self { cascade, ..self }
    }

    /// Whether the actions of foreign keys may follow from their write.
    pub fn cascade(&self) -> Cascade {
        self.cascade
    }

    /// The given columns, as ascending indexes into the source's.
    pub fn columns(&self) -> &'a [usize] {
        self.columns
    }

    /// Each row, with a value for each of the given columns.
    pub fn iter(&self) -> std::slice::ChunksExact<'a, Value<'a>> {
        self.values.chunks_exact(self.columns.len())
    }
}

impl Cascade {
    /// Whether a delete must fail if a row refers to its own through a foreign key with these actions.
    /// `is_on_key` is whether that foreign key refers to all the columns of the source's key.
    pub fn guards_delete(
        self,
        acts_on_delete: bool,
        acts_on_update: bool,
        is_on_key: bool,
    ) -> bool {
        match self {
            Self::Refused => acts_on_delete,
            Self::Allowed => false,
            Self::UnlessUpdate => acts_on_update || acts_on_delete && !is_on_key,
        }
    }

    /// Whether an update must fail if it sets off the action of a foreign key.
    pub fn guards_update(self) -> bool {
        self == Self::Refused
    }
}

/// Whether a table has a key, and `has` says yes to the name of each of its columns.
pub fn has_key_within(table: &Table, has: impl Fn(&str) -> bool) -> bool {
    let mut key = table.columns().iter().filter(|column| column.key);
    table.has_key() && key.all(|column| has(&column.name))
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", printable(schema))?;
        }
        f.write_str(&printable(&self.name))
    }
}

/// The cause and the remedy of a [`WriteError::Referred`], to follow a colon.
pub fn explain_referrer(by: &TableName) -> String {
    format!(
        "an ON DELETE or ON UPDATE action would change rows of table {by}. In the target, define that \
         foreign key with NO ACTION; if those rows are your own, move or remove them"
    )
}

impl From<Fault> for WriteError {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}
