//! Follows the WAL for a moment in which no pin protects it.
//!
//! Frames are noted as they come, since a restart overwrites them. SQLite counts its commits, so it
//! can be told afterwards whether one was missed.

use std::fs::File;
use std::io;

use crate::log::RowId;
use crate::shm::WalIndexHeader;
use crate::wal::{self, Frames, WalPosition};

/// What a frame says of the log table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting {
    /// The last row of its page, if that looks like one of the log's.
    pub(crate) row: Option<RowId>,
    /// The place after it, if it commits.
    pub(crate) commit: Option<WalPosition>,
    /// As [`wal::Frame::unsigned`].
    pub(crate) unsigned: bool,
}

impl Sighting {
    /// Reads the next frame. `tag` is in every stamp of the log.
    pub(crate) fn next(frames: &mut Frames<&File>, tag: u16) -> io::Result<Option<Self>> {
        let Some(frame) = frames.next_frame()? else { return Ok(None) };
        let row = wal::last_row(frame.page).map(|(seq, stamp)| RowId { seq, stamp });
        let (row, commits) = (row.filter(|row| row.stamp as u16 == tag), frame.commits);
        let unsigned = frame.unsigned;
        Ok(Some(Self { row, commit: commits.then(|| frames.place()), unsigned }))
    }
}

#[derive(Debug)]
pub(crate) struct Notes {
    tag: u16,
    /// What was committed when the notes began.
    start: WalIndexHeader,
    /// Where that generation is read on from.
    place: WalPosition,
    /// The commits since `start` that have been seen.
    commits: u32,
    /// The frames that show a row, and the commits that they belong to, in order.
    pub(crate) sightings: Vec<Sighting>,
}

impl Notes {
    /// Notes the WAL from `resume` on, under the pin. Gives `None` unless that reaches `start`.
    pub(crate) fn begin(
        file: &File,
        resume: &mut Option<WalPosition>,
        start: WalIndexHeader,
        tag: u16,
    ) -> io::Result<Option<Self>> {
        let place = Frames::open(file, *resume)?.map(|frames| frames.place());
        let Some(place) = place.filter(|place| place.salt() == start.salt) else { return Ok(None) };
        let mut notes = Self { tag, start, place, commits: 0, sightings: Vec::new() };
        notes.read(file, start.frames, start.frames)?;
        if notes.sightings.is_empty() {
            *resume = Some(notes.place);
        }
        Ok((notes.place.frames() == start.frames).then_some(notes))
    }

    /// Notes what has been added to the first generation. Returns whether the WAL has restarted.
    pub(crate) fn follow(&mut self, file: &File, now: WalIndexHeader) -> io::Result<bool> {
        let has_restarted = now.salt != self.start.salt;
        match has_restarted {
            true => self.read(file, 0, u64::MAX)?,
            false => self.read(file, now.frames, now.frames)?,
        }
        Ok(has_restarted)
    }

    /// Notes all up to `end`, and says whether every commit was seen. If not, the sightings stop
    /// before the first that was missed.
    pub(crate) fn finish(&mut self, file: &File, end: WalIndexHeader) -> io::Result<bool> {
        let has_restarted = self.follow(file, end)?;
        let unbroken = self.sightings.len();
        if has_restarted
            && let Some(frames) = Frames::open(file, None)?
            && frames.place().salt() == end.salt
        {
            self.place = frames.place();
            self.read(file, end.frames, end.frames)?;
        }
        let is_whole = self.commits == end.commits.wrapping_sub(self.start.commits);
        if !is_whole {
            self.sightings.truncate(unbroken);
        }
        Ok(is_whole)
    }

    /// Notes whole commits, up to frame `through`. Unsigned frames count up to frame `vouched`.
    fn read(&mut self, file: &File, vouched: u64, through: u64) -> io::Result<()> {
        let mut frames = Frames::at(file, self.place)?;
        let mut committed = self.sightings.len();
        while frames.place().frames() < through
            && let Some(sighting) = Sighting::next(&mut frames, self.tag)?
            && (!sighting.unsigned || frames.place().frames() <= vouched)
        {
            let ends_rows = sighting.commit.is_some() && self.sightings.len() > committed;
            if sighting.row.is_some() || ends_rows {
                self.sightings.push(sighting);
            }
            if let Some(place) = sighting.commit {
                let is_new = place.salt() != self.start.salt || place.frames() > self.start.frames;
                self.commits += u32::from(is_new);
                (self.place, committed) = (place, self.sightings.len());
            }
        }
        self.sightings.truncate(committed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::connection;
    use crate::objects::{self, Names};
    use crate::tail::Tail;

    /// The rows of each transaction, negative if it is merged, when all of `script` runs between two
    /// looks with the pin lifted. In it `c` commits two rows, and `|` checkpoints.
    fn transactions(setting: &str, script: &str) -> Vec<i64> {
        let dir = tempfile::tempdir().unwrap();
        let (path, names) = (dir.path().join("db"), Names::new("A").unwrap());
        std::fs::write(&path, "").unwrap();
        let app = connection::open(&path).unwrap();
        app.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF").unwrap();
        app.execute_batch(setting).unwrap();
        let state = objects::create(&app, &names, "id").unwrap();
        let commit = format!("INSERT INTO {} (op) VALUES (0), (0);", names.log);
        let mut script = Some(script.replace('c', &commit).replace('|', "PRAGMA wal_checkpoint;"));
        let mut tail = Tail::open(&path, &names, state.tag(), state.drained).unwrap();
        tail.lift(|_| Ok(script.take().is_some_and(|sql| app.execute_batch(&sql).is_ok())))
            .unwrap();
        app.execute_batch(&commit).unwrap();
        tail.advance().unwrap();

        let (mut sizes, mut last) = (Vec::new(), state.drained.seq);
        while let Some(boundary) = tail.view().1.next_from(last + 1) {
            let rows = boundary.seq - std::mem::replace(&mut last, boundary.seq);
            sizes.push(if boundary.merged { -rows } else { rows });
        }
        sizes
    }

    #[test]
    fn commits_on_both_sides_of_a_restart_stay_apart() {
        assert_eq!(transactions("", "cc"), [2; 3]);
        assert_eq!(transactions("", "cc|"), [2; 3]);
        assert_eq!(transactions("", "cc|cc"), [2; 5]);
    }

    #[test]
    fn commits_that_were_overwritten_unseen_are_merged_and_say_so() {
        assert_eq!(transactions("", "c|cc|cc"), [2, -6, 2, 2]);
        assert_eq!(transactions("PRAGMA journal_size_limit = 0", "cc|cc"), [-6, 2, 2]);
    }
}
