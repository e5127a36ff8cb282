//! The formats: their exact bytes, round trips, and bad input.

mod bytes;
mod conversions;
mod files;
mod fixed_items;
mod fixed_records;
mod items;
mod layouts;
mod messages;
mod old_rows;
mod random_fixed;
mod round_trip;
mod table_changes;

use tjnl_codec::fixed::{ByteOrder, Encoding, Form, Framing, ItemType};
use tjnl_codec::{Error, Layout};
use tjnl_model::{Column, ColumnType, Table};

fn table(name: &str, types: &[ColumnType]) -> Table {
    let columns = types.iter().enumerate().map(|(n, kind)| Column::new(format!("c{n}"), *kind));
    Table::new(None, name, columns.collect()).unwrap()
}

/// A fixed layout whose columns take any kind of value.
fn fixed_layout(name: &str, encoding: Encoding, items: &[ItemType]) -> Layout {
    let table = table(name, &vec![ColumnType::Any; items.len()]);
    Layout::fixed("S", table, Form::new(encoding, name, items.to_vec())).unwrap()
}

fn framed(tags: bool, byte_order: ByteOrder) -> Encoding {
    let mut encoding = Encoding::default();
    encoding.framing = Framing { tags, byte_order };
    encoding
}

/// `bytes`, with `patch` written over them from `at` on.
fn patched(bytes: &[u8], at: usize, patch: &[u8]) -> Vec<u8> {
    [&bytes[..at], patch, &bytes[at + patch.len()..]].concat()
}

#[track_caller]
fn assert_damaged<T: std::fmt::Debug>(result: Result<T, Error>, at: usize, words: &str) {
    let is_it = |offset, problem: &str| offset == at as u64 && problem.contains(words);
    assert!(
        matches!(result, Err(Error::Damaged { offset, problem }) if is_it(offset, problem)),
        "expected {words:?} at {at}: {result:?}"
    );
}
