//! The SHA-256 of a file that is being written.
//!
//! Hashing is much of an extraction's work, so a long file's is done on another thread. That thread
//! touches no file, and the result is the same with it or without. On a processor without SHA
//! instructions it is most of the work, and there ring's code is half as fast again as sha2's.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use ring::digest::{Context, SHA256};

const PIECE_BYTES: usize = 256 << 10;
const WAITING_PIECES: usize = 4;

pub(crate) struct Hasher {
    here: Context,
    apart: Option<HashThread>,
}

struct HashThread {
    pieces: SyncSender<Vec<u8>>,
    /// Buffers that have been hashed, to be filled again.
    spent: Receiver<Vec<u8>>,
    thread: JoinHandle<Context>,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { here: Context::new(&SHA256), apart: None }
    }
}

impl Hasher {
    /// Goes on on another thread, if one can be had.
    pub(crate) fn move_to_thread(&mut self) {
        if self.apart.is_some() {
            return;
        }
        let (pieces, waiting) = sync_channel::<Vec<u8>>(WAITING_PIECES);
        let (give_back, spent) = channel();
        let mut hash = self.here.clone();
        let spawned = thread::Builder::new().spawn(move || {
            for piece in waiting {
                hash.update(&piece);
                let _ = give_back.send(piece);
            }
            hash
        });
        self.apart = spawned.ok().map(|thread| HashThread { pieces, spent, thread });
    }

    pub(crate) fn update(&mut self, bytes: &[u8]) {
        let Some(HashThread { pieces, spent, .. }) = &self.apart else {
            return self.here.update(bytes);
        };
        for piece in bytes.chunks(PIECE_BYTES) {
            let mut buffer = spent.try_recv().unwrap_or_default();
            piece.clone_into(&mut buffer);
            pieces.send(buffer).expect("the thread runs for as long as it can be sent to");
        }
    }

    /// In hex.
    pub(crate) fn finish(self) -> String {
        let hash = self.apart.map_or(self.here, |HashThread { pieces, thread, .. }| {
            drop(pieces);
            thread.join().expect("hashing does not panic")
        });
        hex::encode(hash.finish())
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn the_result_is_the_same_wherever_the_thread_takes_over() {
        let bytes: Vec<_> = (0..3_000_000_u32).map(|n| (n ^ n >> 11) as u8).collect();
        let writes = [&bytes[..7], &[], &bytes[7..2_000_000], &bytes[2_000_000..]];
        for apart_from in 0..=writes.len() {
            let mut hasher = Hasher::default();
            for (index, write) in writes.iter().enumerate() {
                if index >= apart_from {
                    hasher.move_to_thread();
                }
                hasher.update(write);
            }
            assert_eq!(hasher.finish(), hex::encode(Sha256::digest(&bytes)));
        }
    }
}
