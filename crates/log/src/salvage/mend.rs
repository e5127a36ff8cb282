//! Changing a damaged log, in steps that a crash may interrupt. The caller keeps writers out.

use std::path::{Path, PathBuf};

use tjnl_fs::{Access, Fs, Lock, Open, parent_dir};

use super::Salvage;
use crate::frame::Header;
use crate::log::{OPEN_LOCK, WRITER_LOCK};
use crate::mark::{Mark, MarkFile};
use crate::{Error, Position, Result, segment};

/// More than a log can have lost unnoticed, so that no position in it is given again.
const LEAP_BYTES: u64 = 1 << 40;

impl Salvage {
    /// Copies the log's files to a new directory beside it, and returns that.
    pub fn copy_aside(&self) -> Result<PathBuf> {
        let (fs, dir) = (&*self.log.fs, &self.log.dir);
        let aside = free_name(fs, dir)?;
        fs.create_dirs(&aside, Access::Private)?;
        for name in fs.list(dir)? {
            fs.write(&aside.join(&name), &fs.read(&dir.join(name))?, Access::Private)?;
        }
        fs.sync_dir(&aside)?;
        Ok(aside)
    }

    /// Ends the log in a new segment with one commit, so that it opens again, with its id and its
    /// positions. A hole comes before that if the last commit is lost, or if `leap` asks for one.
    /// `state` is told the commit's offset.
    pub fn close(self, leap: bool, state: impl FnOnce(u64) -> Vec<u8>) -> Result<()> {
        let (fs, dir) = (&*self.log.fs, &self.log.dir);
        let start = match self.last.filter(|_| self.state.is_some() && !leap) {
            Some(last) => last.end,
            None => Position { offset: self.end + LEAP_BYTES, ..Position::origin(self.log.id) },
        };
        let state = state(start.offset);
        let commit = Header::new(start, true, &[&state]);
        let frame = [&commit.to_bytes()[..], &state].concat();
        if self.last.is_some() {
            self.cut_tail(start)?;
            self.put_segment(start, &frame)?;
        } else {
            // With no mark, files that a crash left ending in an earlier commit would pass for whole.
            self.put_segment(start, &frame)?;
            self.cut_tail(start)?;
        }
        let mark = Mark { commit: start, end: commit.position_after(start) };
        MarkFile::create(fs, dir, self.log.id, mark)
    }

    /// Makes the log start at `first`, which a walk gave after the log was [closed](Self::close).
    pub fn drop_before(self, first: Position) -> Result<()> {
        let (fs, dir) = (&*self.log.fs, &self.log.dir);
        if let Some(&base) = self.bases.iter().rfind(|&&base| base <= first.offset) {
            let content = fs.read(&segment::path(dir, base))?;
            let kept = content.get(segment::HEADER_BYTES + (first.offset - base) as usize..);
            self.put_segment(first, kept.unwrap_or_default())?;
        }
        for &base in self.bases.iter().filter(|&&base| base < first.offset) {
            fs.remove(&segment::path(dir, base))?;
            fs.sync_dir(dir)?;
        }
        Ok(())
    }

    /// Removes all that follows the committed frames, but for the segment at `spared`.
    fn cut_tail(&self, spared: Position) -> Result<()> {
        let (fs, dir) = (&*self.log.fs, &self.log.dir);
        let later = self.bases.iter().filter(|&&base| base >= self.end && base != spared.offset);
        for &base in later.rev() {
            fs.remove(&segment::path(dir, base))?;
        }
        fs.sync_dir(dir)?;
        if let Some(&base) = self.bases.iter().rfind(|&&base| base < self.end) {
            let file = fs.open(&segment::path(dir, base), Open::Write)?;
            file.set_size(file.size()?.min(segment::HEADER_BYTES as u64 + self.end - base))?;
            file.sync()?;
        }
        Ok(())
    }

    fn put_segment(&self, start: Position, frames: &[u8]) -> Result<()> {
        let (fs, dir) = (&*self.log.fs, &self.log.dir);
        let content = [&segment::header(self.log.id, start)[..], frames].concat();
        fs.write(&dir.join("segment.new"), &content, Access::Private)?;
        fs.rename(&dir.join("segment.new"), &segment::path(dir, start.offset))?;
        Ok(fs.sync_dir(dir)?)
    }
}

/// Keeps writers out of the log in `dir`, if there is such a directory, or fails with [`Error::Locked`].
pub fn exclude(fs: &dyn Fs, dir: &Path) -> Result<Option<Lock>> {
    if fs.kind(dir)?.is_none() {
        return Ok(None);
    }
    let _opening = fs.lock(&dir.join(OPEN_LOCK))?;
    fs.try_lock(&dir.join(WRITER_LOCK))?.map(Some).ok_or_else(|| Error::Locked(dir.to_owned()))
}

/// Has `build` make a successor to the directory `dir`, and swaps the two. Returns where the old one
/// is kept. After a crash, call [`finish_replacement`] before judging `dir`.
pub fn replace<E: From<Error>>(
    fs: &dyn Fs,
    dir: &Path,
    build: impl FnOnce(&Path) -> std::result::Result<(), E>,
) -> std::result::Result<Option<PathBuf>, E> {
    let (partial, whole) = (dir.with_added_extension("partial"), dir.with_added_extension("new"));
    let clear = || {
        if fs.kind(&partial)?.is_some() {
            // An earlier attempt may have renamed it, and not got to sync that.
            fs.sync_dir(parent_dir(&partial))?;
            fs.remove_all(&partial)?;
        }
        // By way of the other name, so that no crash leaves half of it under this one.
        if fs.kind(&whole)?.is_some() {
            rename(fs, &whole, &partial)?;
        }
        Ok::<_, Error>(fs.remove_all(&partial)?)
    };
    clear()?;
    build(&partial)?;
    rename(fs, &partial, &whole)?;
    let aside = set_aside(fs, dir)?;
    finish_replacement(fs, dir)?;
    Ok(aside)
}

/// Completes a [`replace`] that was interrupted between its renames.
pub fn finish_replacement(fs: &dyn Fs, dir: &Path) -> Result<()> {
    let whole = dir.with_added_extension("new");
    match (fs.kind(dir)?, fs.kind(&whole)?) {
        (None, Some(_)) => rename(fs, &whole, dir),
        _ => Ok(()),
    }
}

/// Renames what is at `path`, if anything, to `NAME.damaged-1` or the next such name that is free.
pub fn set_aside(fs: &dyn Fs, path: &Path) -> Result<Option<PathBuf>> {
    if fs.kind(path)?.is_none() {
        return Ok(None);
    }
    let aside = free_name(fs, path)?;
    rename(fs, path, &aside)?;
    Ok(Some(aside))
}

fn rename(fs: &dyn Fs, from: &Path, to: &Path) -> Result<()> {
    fs.rename_new(from, to)?;
    Ok(fs.sync_dir(parent_dir(to))?)
}

fn free_name(fs: &dyn Fs, path: &Path) -> Result<PathBuf> {
    let mut number = 1;
    loop {
        let name = path.with_added_extension(format!("damaged-{number}"));
        if fs.kind(&name)?.is_none() {
            return Ok(name);
        }
        number += 1;
    }
}
