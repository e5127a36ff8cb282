//! The fixed layout: every item has its declared width, so that COBOL and C programs can read records
//! as structures.
//!
//! A fixed record names its table and not its layout. It is read under a [`LayoutSet`], which its
//! message's journal header names.
//!
//! ```
//! use tjnl_codec::fixed::{Encoding, Form, ItemType, LayoutSet};
//! use tjnl_codec::{Layout, RecordHead};
//! use tjnl_model::{Column, ColumnType, Operation, Table, Value};
//!
//! let table = Table::new(None, "orders", vec![Column::new("total", ColumnType::Decimal(5, 2))])?;
//! let form = Form::new(Encoding::default(), "ORDERS", vec![ItemType::Packed(5, 2)]);
//! let layout = Layout::fixed("TRM001", table, form)?;
//! let head = RecordHead::new(layout.id(), Operation::Insert);
//!
//! let mut record = Vec::new();
//! LayoutSet::new(vec![layout], true)?.write_record(&mut record, &head, &[Value::Decimal("-9.5")])?;
//! assert!(record.ends_with(&[0x14, 5, 2, 0, 0x00, 0x95, 0x0D]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod form;
mod framing;
mod head;
mod item_type;
mod overflow;
mod read;
mod set;
mod write;

pub use form::{Encoding, Form};
pub use framing::{ByteOrder, Framing};
pub(crate) use head::Head;
pub use head::SYSTEM_ITEMS;
pub use item_type::ItemType;
pub use overflow::Overflow;
pub use read::{FixedBuffer, Place};
pub use set::LayoutSet;
pub(crate) use set::Slot;
pub use write::{Cause, Damage};

pub use crate::item::validity;
