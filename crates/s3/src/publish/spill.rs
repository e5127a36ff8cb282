//! Where the files of a batch wait when there are too many to wait in memory.
//!
//! A part of an upload has at least 5 MiB, and a batch may write to thousands of files by turns. So
//! this is an external sort, with the store as its disk. Whenever memory is full, what waits is written
//! out as a *run*: fragments in the order of their files, each with the file's number and its length
//! in front. At the end the runs are merged, which gives one whole file after another.

use bytes::{Buf, Bytes};

use super::sender::{Pieces, Sender};
use crate::error::{Error, Result};
use crate::store::Listed;

const OBJECT_BYTES: usize = 4 << 20;
/// How many runs are merged at once. More than this take further passes.
const FAN_IN: usize = 32;
/// What the runs of one merge share for reading ahead.
const READ_BYTES: usize = 6 << 20;
const HEADER_BYTES: usize = 16;

pub(super) struct Spill {
    /// What the keys of its objects start with.
    prefix: String,
    /// How many objects it has made.
    objects: usize,
    runs: Vec<Run>,
    /// The run that is being written, and what is not yet in any of its objects.
    run: Run,
    rest: Pieces,
}

/// The objects that hold a run, in order.
type Run = Vec<Listed>;

/// Runs that are read side by side.
pub(super) struct Merge(Vec<RunReader>);

struct RunReader {
    /// Those that have not been read to their end, the next one last.
    objects: Run,
    offset: u64,
    ahead: Bytes,
    ahead_bytes: usize,
    /// The file and the length of the fragment whose header has been read.
    next: Option<(u64, u64)>,
}

impl Spill {
    pub(super) fn new(prefix: String) -> Self {
        let (runs, run, rest) = Default::default();
        Self { prefix, objects: 0, runs, run, rest }
    }

    /// The keys of all the objects that it may have made.
    pub(super) fn keys(&self) -> impl Iterator<Item = String> {
        (0..self.objects).map(|number| format!("{}{number}", self.prefix))
    }

    /// Adds a fragment to the run. Those of one run come in the order of their files.
    pub(super) fn add(&mut self, file: u64, bytes: &[u8], sender: &mut Sender) -> Result<()> {
        let header = [file.to_be_bytes(), (bytes.len() as u64).to_be_bytes()];
        for mut bytes in [header.as_flattened(), bytes] {
            while !bytes.is_empty() {
                if self.rest.fill(&mut bytes, OBJECT_BYTES) {
                    self.send(sender)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn end_run(&mut self, sender: &mut Sender) -> Result<()> {
        if self.rest.len() > 0 {
            self.send(sender)?;
        }
        self.runs.push(std::mem::take(&mut self.run));
        Ok(())
    }

    /// Gives all that has been added, to be read file by file.
    pub(super) fn merge(&mut self, sender: &mut Sender) -> Result<Merge> {
        while self.runs.len() > FAN_IN {
            sender.flush()?;
            for group in std::mem::take(&mut self.runs).chunks(FAN_IN) {
                let mut merge = Merge::of(group, sender)?;
                while let Some(file) = merge.next_file() {
                    merge.read(file, sender, |bytes, sender| self.add(file, bytes, sender))?;
                }
                self.end_run(sender)?;
            }
        }
        if !self.runs.is_empty() {
            sender.flush()?;
        }
        Merge::of(&self.runs, sender)
    }

    fn send(&mut self, sender: &mut Sender) -> Result<()> {
        let (key, content) =
            (format!("{}{}", self.prefix, self.objects), std::mem::take(&mut self.rest));
        self.objects += 1;
        self.run.push(Listed { key: key.clone(), bytes: content.len() as u64, tag: None, time: 0 });
        sender.create(key, content)
    }
}

impl Merge {
    fn of(runs: &[Run], sender: &Sender) -> Result<Self> {
        let open = |run: &Run| {
            let mut reader = RunReader {
                objects: run.iter().rev().cloned().collect(),
                offset: 0,
                ahead: Bytes::new(),
                ahead_bytes: READ_BYTES / runs.len(),
                next: None,
            };
            reader.read_header(sender).map(|()| reader)
        };
        runs.iter().map(open).collect::<Result<_>>().map(Self)
    }

    fn next_file(&self) -> Option<u64> {
        self.0.iter().filter_map(|run| Some(run.next?.0)).min()
    }

    /// Hands over what the runs hold of a file. Files must be asked for in order.
    pub(super) fn read(
        &mut self,
        file: u64,
        sender: &mut Sender,
        mut take: impl FnMut(&[u8], &mut Sender) -> Result<()>,
    ) -> Result<()> {
        for run in &mut self.0 {
            while let Some((_, mut left)) = run.next.filter(|&(of, _)| of == file) {
                while left > 0 {
                    let bytes = run.take(left, sender)?;
                    left -= bytes.len() as u64;
                    take(&bytes, sender)?;
                }
                run.read_header(sender)?;
            }
        }
        Ok(())
    }
}

impl RunReader {
    fn read_header(&mut self, sender: &Sender) -> Result<()> {
        self.next = None;
        if self.objects.is_empty() && self.ahead.is_empty() {
            return Ok(());
        }
        let mut header = Vec::with_capacity(HEADER_BYTES);
        while header.len() < HEADER_BYTES {
            header.extend(self.take((HEADER_BYTES - header.len()) as u64, sender)?);
        }
        let mut header = &header[..];
        self.next = Some((header.get_u64(), header.get_u64()));
        Ok(())
    }

    /// At least one byte, and at most so many.
    fn take(&mut self, at_most: u64, sender: &Sender) -> Result<Bytes> {
        if self.ahead.is_empty() {
            // The spent buffer goes before the next one comes.
            self.ahead = Bytes::new();
            let cut_short = || Error::Disturbed(sender.bucket.url_of(".staging"));
            let object = self.objects.last().ok_or_else(cut_short)?;
            let end = object.bytes.min(self.offset + self.ahead_bytes as u64);
            self.ahead = sender.waiter.wait(sender.bucket.read(object, self.offset..end))?;
            self.offset = if end == object.bytes { 0 } else { end };
            if self.offset == 0 {
                self.objects.pop();
            }
        }
        Ok(self.ahead.split_to(at_most.min(self.ahead.len() as u64) as usize))
    }
}
