//! Table changes in a database where each commits by itself.
//!
//! Rows and the position still change in one transaction, and no statement that commits by itself
//! changes a value of the copy. A table change is split around that transaction:
//!
//! 1. *Making room* comes before it, and only widens. A table is made empty, a column is added or gets a
//!    type that holds both its old and its new values, and a primary key gives way to plain indexes.
//! 2. The transaction writes the rows, and notes what is left to do.
//! 3. *Finishing* comes after it, and narrows: it drops columns, and sets the types and the key.
//!
//! A note in the table `tjnl_remodeling` is committed before step 1, and says what of the table is not
//! yet part of the copy. So after a crash before the commit, the applier sees the table as it was, and
//! finds the room made. After a crash behind the commit, the next writer finishes before all else. Steps 1
//! and 3 work from what the table has, so each can be repeated from any point.
//!
//! An open transaction holds up the alteration of a table that it has used. So a batch that lacks room
//! goes on as a *rehearsal*, which writes no rows and collects every change. It is then undone, room is
//! made for all of them, and the batch is applied again.

mod host;
mod note;
mod session;

pub use host::{Change, Host};
pub use session::Remodeler;
pub(crate) use session::RoomWasMade;
