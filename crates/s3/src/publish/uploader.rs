//! From what an encoder writes to uploads that lack only their completion.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use tjnl_extractor::Manifest;
use tjnl_model::Fault;
use tjnl_model::encode::{Parts, Shape};

use super::for_all;
use super::plan::Upload;
use super::present::Names;
use super::sender::{Outlet, PART_BYTES, Pieces, Sender};
use super::spill::Spill;
use crate::error::{Error, Result};
use crate::store::{Bucket, Listed, Waiter};

/// How much may wait in memory, in all the files together.
const WAITING_BYTES: usize = 6 << 20;
const PIECE_BYTES: usize = 256 << 10;
/// What a piece costs beyond its bytes.
const PIECE_OVERHEAD_BYTES: usize = 64;

pub(super) struct Uploader {
    pub(super) names: Names,
    /// The objects that have the batch's names already. Their files are not sent.
    pub(super) occupants: BTreeMap<String, Listed>,
    sender: Sender,
    files: Vec<File>,
    /// The index of each file, by the encoder's name for it.
    indexes: HashMap<String, usize>,
    waiting_bytes: usize,
    /// The one file that goes straight to its upload: the largest, when memory was first full.
    streamed: Option<(usize, Outlet)>,
    spill: Spill,
}

struct File {
    key: String,
    is_present: bool,
    waiting: Pieces,
    /// How many of its bytes have gone to its upload.
    sent_bytes: u64,
}

impl Uploader {
    pub(super) fn new(
        (bucket, waiter): (Arc<Bucket>, Waiter),
        names: Names,
        occupants: BTreeMap<String, Listed>,
        spill_prefix: String,
    ) -> Self {
        // The encoders of several files hold more themselves.
        let parts_under_way = if names.shape == Shape::File { 4 } else { 2 };
        Self {
            names,
            occupants,
            sender: Sender::new(bucket, waiter, parts_under_way * PART_BYTES + PIECE_BYTES),
            files: Vec::new(),
            indexes: HashMap::new(),
            waiting_bytes: 0,
            streamed: None,
            spill: Spill::new(spill_prefix),
        }
    }

    /// Sends the rest, and the manifest's text if it is given. Returns the uploads of the files, and
    /// that of the manifest.
    pub(super) fn finish(
        &mut self,
        manifest: &Manifest,
        json: Option<&[u8]>,
    ) -> Result<(Vec<Upload>, Option<Upload>)> {
        self.send_files()?;
        let mut expected = HashMap::new();
        for part in &manifest.files {
            expected.insert(self.names.key_of(&part.name), (part.bytes, part.sha256.clone()));
        }
        for file in self.files.iter().filter(|file| !file.is_present) {
            if expected.get(&file.key).is_none_or(|&(bytes, _)| bytes != file.sent_bytes) {
                return Err(Error::Disturbed(self.sender.bucket.url_of(&file.key)));
            }
        }
        if let Some(json) = json {
            let mut outlet = self.sender.outlet(self.names.manifest.clone());
            outlet.write(json, &mut self.sender)?;
            outlet.close(&mut self.sender)?;
            let sha256 = hex::encode(digest(&SHA256, json));
            expected.insert(self.names.manifest.clone(), (json.len() as u64, sha256));
        }
        self.sender.flush()?;
        self.sender.waiter.wait(self.remove_spill())?;
        let uploads = self.sender.uploads().iter().map(|outgoing| {
            let ((upload, parts), (bytes, sha256)) =
                outgoing.receipt().zip(expected.remove(&outgoing.key)).ok_or(Error::NotBegun)?;
            Ok(Upload { upload, parts, bytes, sha256 })
        });
        let mut files = uploads.collect::<Result<Vec<_>>>()?;
        let manifest = json.and_then(|_| files.pop());
        Ok((files, manifest))
    }

    /// Removes what it has sent. Says whether that is certain to have been all.
    pub(super) async fn give_up(&mut self) -> Result<bool> {
        let was_busy = self.sender.cancel().await;
        let started = self.sender.uploads().iter().filter_map(|outgoing| outgoing.receipt());
        for_all(started, async |(upload, _)| self.sender.bucket.abort(&upload).await).await?;
        self.remove_spill().await.map(|()| !was_busy)
    }

    async fn remove_spill(&self) -> Result<()> {
        let delete = async |key: String| self.sender.bucket.delete(&key).await;
        for_all(self.spill.keys(), delete).await.map(drop)
    }

    fn append(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let index = match self.indexes.get(name) {
            Some(&index) => index,
            None => self.add_file(name),
        };
        if self.files[index].is_present {
            return Ok(());
        }
        for mut piece in bytes.chunks(PIECE_BYTES) {
            let file = &mut self.files[index];
            match &mut self.streamed {
                Some((streamed, outlet)) if *streamed == index => {
                    file.sent_bytes += piece.len() as u64;
                    outlet.write(piece, &mut self.sender)?;
                }
                _ => {
                    self.waiting_bytes += piece.len() + PIECE_OVERHEAD_BYTES;
                    file.waiting.fill(&mut piece, usize::MAX);
                }
            }
            if self.waiting_bytes >= WAITING_BYTES {
                self.make_room()?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) -> usize {
        let (index, key) = (self.files.len(), self.names.key_of(name));
        let is_present = self.occupants.contains_key(&key);
        if self.names.shape == Shape::File && !is_present {
            self.streamed = Some((index, self.sender.outlet(key.clone())));
        }
        self.files.push(File { key, is_present, waiting: Pieces::default(), sent_bytes: 0 });
        self.indexes.insert(name.to_owned(), index);
        index
    }

    fn make_room(&mut self) -> Result<()> {
        let largest = (0..self.files.len()).max_by_key(|&index| self.files[index].waiting.len());
        if let (None, Some(index)) = (&self.streamed, largest) {
            let file = &mut self.files[index];
            let mut outlet = self.sender.outlet(file.key.clone());
            self.waiting_bytes -= file.waiting.len();
            file.send_waiting(&mut outlet, &mut self.sender)?;
            self.streamed = Some((index, outlet));
            return Ok(());
        }
        for (index, file) in (0..).zip(&mut self.files) {
            for piece in std::mem::take(&mut file.waiting).iter() {
                self.spill.add(index, piece, &mut self.sender)?;
            }
        }
        self.waiting_bytes = 0;
        self.spill.end_run(&mut self.sender)
    }

    fn send_files(&mut self) -> Result<()> {
        let streamed = self.streamed.as_ref().map(|&(index, _)| index);
        if let Some((_, outlet)) = self.streamed.take() {
            outlet.close(&mut self.sender)?;
        }
        let mut merge = self.spill.merge(&mut self.sender)?;
        for (index, file) in self.files.iter_mut().enumerate() {
            if file.is_present || Some(index) == streamed {
                continue;
            }
            let mut outlet = self.sender.outlet(file.key.clone());
            merge.read(index as u64, &mut self.sender, |bytes, sender| {
                file.sent_bytes += bytes.len() as u64;
                outlet.write(bytes, sender)
            })?;
            file.send_waiting(&mut outlet, &mut self.sender)?;
            outlet.close(&mut self.sender)?;
        }
        Ok(())
    }
}

impl File {
    fn send_waiting(&mut self, outlet: &mut Outlet, sender: &mut Sender) -> Result<()> {
        let waiting = std::mem::take(&mut self.waiting);
        self.sent_bytes += waiting.len() as u64;
        waiting.iter().try_for_each(|piece| outlet.write(piece, sender))
    }
}

impl Parts for Uploader {
    fn write(&mut self, name: &str, bytes: &[u8]) -> std::result::Result<(), Fault> {
        Ok(self.append(name, bytes)?)
    }
}
