//! What each mask makes of a value, and of its column.

use std::num::NonZeroU8;

use ring::hmac;
use tjnl_model::rules::Mask;
use tjnl_model::{Column, ColumnType};

use crate::canonical::Sort;

const HASH_CHARACTERS: usize = 64;

/// The column as a queue gets it.
pub(crate) fn masked_column(column: &Column, mask: Mask) -> Column {
    let (column_type, name) = match mask {
        Mask::Null => return column.clone(),
        Mask::Hash => {
            (ColumnType::Char(HASH_CHARACTERS as u32), format!("character({HASH_CHARACTERS})"))
        }
        Mask::Last(count) => {
            (ColumnType::VarChar(count.get().into()), format!("character varying({count})"))
        }
    };
    // A target knows a fed table by its having no types of a source.
    let name = if column.source_type.is_empty() { String::new() } else { name };
    Column::new(&column.name, column_type).key(column.key).source_type(name)
}

#[inline]
pub(crate) fn write_hash(out: &mut String, key: &hmac::Key, form: &[u8]) {
    let mut digits = [0; HASH_CHARACTERS];
    hex::encode_to_slice(hmac::sign(key, form), &mut digits).expect("a hash has 32 bytes");
    out.push_str(std::str::from_utf8(&digits).expect("digits are ASCII"));
}

/// Appends `count` characters: the value's last, and `*` in place of any from its first half.
pub(crate) fn write_last(out: &mut String, count: NonZeroU8, (sort, form): (Sort, &[u8])) {
    let count = usize::from(count.get());
    // No character has over four bytes, so this is long enough to show as much as the whole would.
    let end = &form[form.len().saturating_sub(8 * count + 3)..];
    let text = match sort {
        Sort::Bytes => hex::encode(end).into(),
        _ => String::from_utf8_lossy(end),
    };
    let length = text.chars().count();
    let shown = count.min(length / 2);
    out.extend(std::iter::repeat_n('*', count - shown).chain(text.chars().skip(length - shown)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_never_shows_more_than_half_of_a_value() {
        let long = "𝄞".repeat(50);
        for (value, expected) in [
            ("4111111111111234", "1234"),
            ("12345678", "5678"),
            ("1234567", "*567"),
            ("1234", "**34"),
            ("7", "****"),
            ("", "****"),
            ("東京都千代田区一番", "田区一番"),
            (&long, "𝄞𝄞𝄞𝄞"),
        ] {
            let mut out = String::new();
            write_last(&mut out, NonZeroU8::new(4).unwrap(), (Sort::Text, value.as_bytes()));
            assert_eq!(out, expected);
        }
    }
}
