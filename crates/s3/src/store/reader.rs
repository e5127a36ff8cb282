//! Reading an object in pieces.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use tjnl_extractor::ShelvedFile;
use tjnl_model::Fault;

use super::bucket::{Bucket, Listed};
use super::waiter::Waiter;
use crate::error::Result;

const MIN_WINDOW_BYTES: usize = 256 << 10;
const MAX_WINDOW_BYTES: usize = 8 << 20;

/// Reads further and further ahead for as long as it is read in order.
pub(crate) struct Reader {
    bucket: Arc<Bucket>,
    waiter: Waiter,
    object: Listed,
    /// The bytes that were fetched last, and their offset.
    window: Mutex<(u64, Bytes)>,
}

impl Reader {
    pub(crate) fn new(bucket: Arc<Bucket>, waiter: Waiter, object: Listed) -> Self {
        Self { bucket, waiter, object, window: Mutex::default() }
    }
}

impl ShelvedFile for Reader {
    fn size(&self) -> std::result::Result<u64, Fault> {
        Ok(self.object.bytes)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::result::Result<usize, Fault> {
        let (start, held) = &mut *self.window.lock();
        let mut filled = 0;
        while filled < buffer.len() && offset + (filled as u64) < self.object.bytes {
            let (at, end) = (offset + filled as u64, *start + held.len() as u64);
            if !(*start..end).contains(&at) {
                let ahead = if at == end { std::mem::take(held).len() * 2 } else { 0 };
                let length = ahead.max(buffer.len() - filled);
                let length = length.clamp(MIN_WINDOW_BYTES, MAX_WINDOW_BYTES) as u64;
                let range = at..self.object.bytes.min(at + length);
                *held = self.waiter.wait(self.bucket.read(&self.object, range))?;
                *start = at;
            }
            let rest = &held[(at - *start) as usize..];
            let count = rest.len().min(buffer.len() - filled);
            buffer[filled..filled + count].copy_from_slice(&rest[..count]);
            filled += count;
        }
        Ok(filled)
    }
}

/// Reads an object for its SHA-256 in hex. Its tag is no checksum if it is encrypted or in parts.
pub(crate) async fn sha256_of(bucket: &Bucket, object: &Listed) -> Result<String> {
    // Several objects may be read at once.
    const PIECE_BYTES: u64 = 2 << 20;
    let mut hash = Context::new(&SHA256);
    for start in (0..object.bytes).step_by(PIECE_BYTES as usize) {
        hash.update(&bucket.read(object, start..object.bytes.min(start + PIECE_BYTES)).await?);
    }
    Ok(hex::encode(hash.finish()))
}
