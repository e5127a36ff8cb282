//! What a database must do for its tables to be remodeled.

use tjnl_model::Fault;

use crate::target::{Alteration, CopiedTable, Session, WriteError};

/// A session of a database that has no schemas, and whose table changes commit by themselves.
///
/// It departs from [`Session`] in three ways:
/// - [`Session::create_table`] commits, and is called only on a session [aside](Self::aside).
/// - [`Session::alter_table`] is called only where there [is room](Self::has_room), and changes no
///   definition. For `Add` it sets the column to NULL. For `Retype` and `Key` it checks the rows.
/// - After a call that ends its transaction, other writers stay out until [`Session::commit`], and each
///   write commits by itself.
pub trait Host: Session + Sized {
    /// Opens another session, in which each call commits by itself, and which waits for no writer.
    fn aside(&self) -> Result<Self, Fault>;

    /// Undoes the transaction, and ends it.
    fn roll_back(&mut self) -> Result<(), Fault>;

    /// Whether the table, as it is, can take the rows that follow this change.
    fn has_room(&mut self, change: &Change) -> Result<bool, Fault>;

    /// Widens one table until it has room for each of these changes, and keeps the room that it has. It
    /// changes no value, at any point. It ends the transaction.
    fn make_room(&mut self, changes: &[Change]) -> Result<(), WriteError>;

    /// Drops those of the `spare` columns that are there, gives each of the `retyped` ones the type that
    /// it would be made with if its values suit that, and gives the table its key. It changes no other
    /// value, at any point. It ends the transaction.
    fn finish(
        &mut self,
        table: &CopiedTable,
        spare: &[String],
        retyped: &[String],
    ) -> Result<(), WriteError>;
}

/// One alteration of a table.
#[derive(Clone, Debug)]
pub struct Change {
    /// The table as it is afterwards.
    pub table: CopiedTable,
    /// The steps that lead there.
    pub steps: Vec<Alteration>,
}
