//! Column lists, masks and row filters, as one pure step over changes.
//!
//! A [`Rendering`] is what one capture definition makes of one table. Capture applies it before a change
//! is stored, once for each [`Member`] of the table's [`Family`], so a journal holds only what some
//! definition may see. A queue then finds its [`Share`] of the journal, and a comparison reads the
//! source through a [`RenderedView`].
//!
//! ```
//! use tjnl_mask::Rendering;
//! use tjnl_model::rules::MaskRule;
//! use tjnl_model::scope::Definition;
//! use tjnl_model::source::Change;
//! use tjnl_model::{Column, ColumnType, Table, Value};
//!
//! let cards = Table::new(None, "cards", vec![Column::new("number", ColumnType::Text)])?;
//! let mut definition = Definition::everything();
//! definition.rules.masks.push(MaskRule::new("cards.number", "last:4".parse()?));
//!
//! let insert = Change::Insert { new: &[Value::Text("4111111111111234")] };
//! Rendering::new(&definition, &cards)?.apply(insert, &mut String::new(), |masked| {
//!     assert_eq!(masked, Change::Insert { new: &[Value::Text("1234")] });
//! })?;
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod canonical;
mod digests;
mod family;
mod filter;
mod masks;
mod rendering;
mod share;
mod tag;
mod view;

pub use family::{Audience, Family, Member};
pub use rendering::Rendering;
pub use share::{Difference, Recipient, Share};
pub use view::RenderedView;
