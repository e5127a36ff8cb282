//! Reads the events of the binary logs of MySQL and MariaDB, and what their statements do.
//!
//! An [`EventReader`] takes a log's bytes from any reader. It checks checksums and unwraps
//! compression, so its callers see only plain events. It opens no socket and decodes no row.
//!
//! ```no_run
//! use std::io::{BufRead, BufReader};
//! use tjnl_mysql_binlog::{Body, EventReader};
//!
//! let mut file = BufReader::new(std::fs::File::open("binlog.000001")?);
//! file.skip_until(b'n')?; // A file opens with four magic bytes, 0xFE and "bin".
//! let mut events = EventReader::new(file);
//! while !events.has_ended()? {
//!     if let Body::Query(query) = events.next_event()?.body {
//!         println!("{:?}", query.statement());
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A change to a table's definition is logged only as SQL text. [`Query::statement`] says what such
//! a text does to rows, and never calls harmless what it does not understand.
//!
//! ```
//! use tjnl_mysql_binlog::{Alteration, Name, Query, Statement};
//!
//! let query = Query::new("shop", b"ALTER TABLE orders ADD note TEXT, ADD INDEX (day)");
//! let orders = Name { database: "shop".into(), table: "orders".into() };
//! let note = Alteration::AddColumn { name: "note".into(), is_all_null: true };
//! assert_eq!(query.statement(), Statement::Alter(orders, vec![note]));
//! ```

mod buffer;
mod decode;
mod error;
mod event;
mod group;
mod gtid;
mod gtids;
mod header;
mod inflate;
mod numbers;
mod payload;
mod query;
mod reader;
mod sql;
mod statement;
mod xid;

pub use error::{Error, ParseError};
pub use event::{Body, Event, Rows, RowsKind, TableMap};
pub use group::Group;
pub use gtid::Gtid;
pub use gtids::Gtids;
pub use query::Query;
pub use reader::EventReader;
pub use statement::{Alteration, Creation, Name, Reference, Statement};
pub use xid::Xid;
