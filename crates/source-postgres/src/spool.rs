//! A file for what the server has sent of transactions that have yet to commit.
//!
//! Those messages still hold the columns that the user excludes or masks. So they are encrypted, under a
//! key that is only in memory, and the file has no name. The encryption is their checksum too.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::error::Unspecified;
use ring::rand::{SystemRandom, generate};

pub(crate) struct Spool {
    file: File,
    key: LessSafeKey,
    length: u64,
}

/// Where some bytes are in the file.
pub(crate) struct Stored {
    offset: u64,
    length: usize,
}

impl Spool {
    pub(crate) fn create(dir: &Path) -> io::Result<Self> {
        let failed = |Unspecified| io::Error::other("no random key could be made");
        let key: [u8; 16] = generate(&SystemRandom::new()).map_err(failed)?.expose();
        let key = LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key).map_err(failed)?);
        Ok(Self { file: tempfile::tempfile_in(dir)?, key, length: 0 })
    }

    /// Stores `bytes`, and leaves that buffer empty.
    pub(crate) fn put(&mut self, bytes: &mut Vec<u8>) -> io::Result<Stored> {
        let offset = self.length;
        let sealed = self.key.seal_in_place_append_tag(nonce(offset), Aad::empty(), bytes);
        sealed.map_err(|Unspecified| io::Error::other("a message is too long to encrypt"))?;
        let length = bytes.len();
        self.length += length as u64;
        self.file.write_all_at(bytes, offset)?;
        bytes.clear();
        Ok(Stored { offset, length })
    }

    /// Replaces `bytes` with what was stored.
    pub(crate) fn get(&self, stored: &Stored, bytes: &mut Vec<u8>) -> io::Result<()> {
        bytes.resize(stored.length, 0);
        self.file.read_exact_at(bytes, stored.offset)?;
        let opened = self.key.open_in_place(nonce(stored.offset), Aad::empty(), bytes);
        let altered = |Unspecified| io::Error::other("it did not read back as it was written");
        let length = opened.map_err(altered)?.len();
        bytes.truncate(length);
        Ok(())
    }
}

/// No offset is written twice under one key.
fn nonce(offset: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[..8].copy_from_slice(&offset.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_shows_nothing_and_an_altered_byte_is_found() {
        let dir = tempfile::tempdir().unwrap();
        let (mut spool, secret) = (Spool::create(dir.path()).unwrap(), b"4111111111111111");
        let stored = [(); 2].map(|()| spool.put(&mut secret.to_vec()).unwrap());
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
        let mut bytes = vec![0; spool.length as usize];
        spool.file.read_exact_at(&mut bytes, 0).unwrap();
        assert!(bytes.windows(8).all(|part| *part != secret[..8]));
        assert_ne!(bytes[..16], bytes[stored[1].offset as usize..][..16]);

        spool.file.write_all_at(&[!bytes[3]], 3).unwrap();
        assert!(spool.get(&stored[0], &mut bytes).is_err());
        spool.get(&stored[1], &mut bytes).unwrap();
        assert_eq!(bytes, secret);
    }
}
