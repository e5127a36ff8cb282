//! A queue's attachments. A frame is one of them, and the state of a commit is their count.
//!
//! They only ever grow, so a store remembers how far it has read them, and reads on from there.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tjnl_log::{Log, Position, Reader};

use crate::dir::{QueueDir, Result};
use crate::format::{decode, decode_attachment, encode};

/// The place after so many attachments.
#[derive(Clone, Copy, Debug)]
struct Mark {
    count: usize,
    position: Position,
}

/// What one store has read of its queues' attachments, by the id of their log.
#[derive(Debug, Default)]
pub(crate) struct Attachments {
    /// For attaching: the names that lie before a mark.
    names: Mutex<HashMap<u128, (Mark, HashSet<String>)>>,
    /// For listing: where the last list ended.
    listed: Mutex<HashMap<u128, Mark>>,
}

impl Attachments {
    /// Adds those whose names are new, in one commit.
    pub(crate) fn add(&self, dir: &QueueDir, attachments: &[(String, Vec<u8>)]) -> Result<()> {
        let (_turn, log) = (dir.turn()?, dir.attachments()?);
        // It is put back only if all goes well.
        let (mark, names) = lock(&self.names).remove(&log.id()).unzip();
        let (reader, before) = open(&log, mark)?;
        let mut names = names.filter(|_| before > 0).unwrap_or_default();
        let mut mark = read_on(dir, reader, before, |name, _| _ = names.insert(name))?;
        let new: Vec<_> = attachments.iter().filter(|it| names.insert(it.0.clone())).collect();
        if !new.is_empty() {
            let mut writer = log.writer()?;
            for (name, content) in &new {
                writer.append(&[&[name.len() as u8], name.as_bytes(), content])?;
            }
            let count = mark.count + new.len();
            writer.commit(&encode(&count)?)?;
            mark = Mark { count, position: writer.position() };
        }
        lock(&self.names).insert(log.id(), (mark, names));
        Ok(())
    }

    /// All but the first `skip`.
    pub(crate) fn list(&self, dir: &QueueDir, skip: usize) -> Result<Vec<(String, Vec<u8>)>> {
        let log = dir.attachments()?;
        let mark = lock(&self.listed).get(&log.id()).copied().filter(|mark| mark.count <= skip);
        let ((reader, before), mut found) = (open(&log, mark)?, Vec::new());
        if decode::<usize>(&reader.state()?)? <= skip {
            return Ok(found);
        }
        let mark = read_on(dir, reader, before, |name, bytes| found.push((name, bytes.to_vec())))?;
        lock(&self.listed).insert(log.id(), mark);
        Ok(found.split_off(skip - before))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A reader, and how many attachments lie before it. It is at the start unless the log still has the
/// mark, which one that was restored from a copy may not.
fn open(log: &Log, mark: Option<Mark>) -> Result<(Reader, usize)> {
    if let Some(Mark { count, position }) = mark {
        let mut reader = log.reader_at_end()?;
        match reader.seek_checked(position) {
            Ok(()) => return Ok((reader, count)),
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(_) => {}
        }
    }
    Ok((log.reader()?, 0))
}

fn read_on(
    dir: &QueueDir,
    mut reader: Reader,
    mut count: usize,
    mut visit: impl FnMut(String, &[u8]),
) -> Result<Mark> {
    while let Some(frame) = reader.next_frame()? {
        let (name, content) = decode_attachment(frame)?;
        visit(name, content);
        count += 1;
    }
    if count != decode::<usize>(&reader.state()?)? {
        let dir = dir.path.join("attachments");
        return Err(tjnl_log::Error::Released { dir, position: 0 }.into());
    }
    Ok(Mark { count, position: reader.end() })
}
