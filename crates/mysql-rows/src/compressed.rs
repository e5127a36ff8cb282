//! The values of MariaDB's COMPRESSED columns.
//!
//! A value is empty, or starts with a byte that is 0 if the rest is plain. Otherwise that byte has the
//! method in its high half, a bit for deflate without zlib's wrapper, and the bytes of the length.

use flate2::{Decompress, FlushDecompress, Status};
use tjnl_model::Value;

use crate::parse::big;

const ZLIB: u8 = 8;
const UNWRAPPED: u8 = 0x08;
/// Deflate cannot do better, so a longer length is false.
const MAX_RATIO: usize = 1032;

/// Appends the value.
pub(crate) fn expand(stored: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (header, rest) = stored.split_first().unwrap_or((&0, &[]));
    if header >> 4 == 0 {
        out.extend_from_slice(rest);
        return Some(());
    }
    let (length, deflated) = rest.split_at_checked(usize::from(header & 7))?;
    let length = usize::try_from(big(length)).ok()?;
    if header >> 4 != ZLIB || length > Value::MAX_BYTES.min(deflated.len() * MAX_RATIO) {
        return None;
    }
    let start = out.len();
    out.reserve(length + 1);
    let mut inflater = Decompress::new(header & UNWRAPPED == 0);
    let status = inflater.decompress_vec(deflated, out, FlushDecompress::Finish).ok()?;
    (status == Status::StreamEnd && out.len() - start == length).then_some(())
}
