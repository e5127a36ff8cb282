//! The bytes of a simulated file: as they read, and as the disk holds them.

use fastrand::Rng;

#[derive(Debug, Default)]
pub(super) struct Content {
    visible: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

#[derive(Debug)]
enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Content {
    pub(super) fn size(&self) -> usize {
        self.visible.len()
    }

    pub(super) fn read(&self, offset: usize, buffer: &mut [u8]) -> usize {
        let rest = self.visible.get(offset..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        count
    }

    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            put(&mut self.visible, offset, bytes);
            self.unsynced.push(Edit::Write(offset, bytes.to_vec()));
        }
    }

    pub(super) fn set_size(&mut self, size: usize) {
        self.visible.resize(size, 0);
        self.unsynced.push(Edit::Resize(size));
    }

    pub(super) fn sync(&mut self) {
        for edit in self.unsynced.drain(..) {
            match edit {
                Edit::Write(offset, bytes) => put(&mut self.durable, offset, &bytes),
                Edit::Resize(size) => self.durable.resize(size, 0),
            }
        }
        self.durable.resize(self.visible.len(), 0);
    }

    /// The kernel marks the pages clean whether or not they were written.
    pub(super) fn fail_sync(&mut self, rng: &mut Rng) {
        for edit in self.unsynced.drain(..) {
            match edit {
                Edit::Write(offset, bytes) => put_some(&mut self.durable, offset, &bytes, rng),
                Edit::Resize(size) if rng.bool() => self.durable.resize(size, 0),
                Edit::Resize(_) => {}
            }
        }
    }

    pub(super) fn power_loss(&mut self, rng: &mut Rng) {
        self.fail_sync(rng);
        self.visible.clone_from(&self.durable);
    }
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset), 0);
    let (inside, beyond) = bytes.split_at(bytes.len().min(file.len() - offset));
    file[offset..offset + inside.len()].copy_from_slice(inside);
    file.extend_from_slice(beyond);
}

fn put_some(file: &mut Vec<u8>, offset: usize, bytes: &[u8], rng: &mut Rng) {
    let cut = rng.usize(..=bytes.len());
    match rng.u8(..6) {
        0 | 1 => {}
        2 => put(file, offset, bytes),
        3 => put(file, offset, &bytes[..cut]),
        4 => put(file, offset + cut, &bytes[cut..]),
        _ => put(file, offset + bytes.len(), &[]),
    }
}
