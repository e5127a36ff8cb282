//! Sending bytes in the background, so that encoding goes on meanwhile, in bounded memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use object_store::PutPayload;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::CONCURRENCY;
use crate::error::{Error, Result};
use crate::store::{Bucket, UploadId, Waiter};

/// The least that a part may have, unless it is the last.
pub(super) const PART_BYTES: usize = 5 << 20;
/// Parts double in size after each so many, since an upload may have only 10,000.
const PARTS_OF_ONE_SIZE: usize = 2_000;
/// The last index is kept spare.
const MAX_PARTS: usize = 9_999;

/// Bytes that wait to be sent. They are never moved to make room for more.
#[derive(Default)]
pub(super) struct Pieces {
    pieces: Vec<Bytes>,
    length: usize,
}

/// An upload, which is started when its first part is sent.
pub(super) struct Outgoing {
    pub(super) key: String,
    id: OnceCell<UploadId>,
    /// What stands for each part that has arrived, by its index.
    parts: Mutex<BTreeMap<usize, String>>,
}

/// Cuts one file into the parts of its upload.
pub(super) struct Outlet {
    upload: Arc<Outgoing>,
    sent_parts: usize,
    part: Pieces,
}

pub(super) struct Sender {
    pub(super) bucket: Arc<Bucket>,
    pub(super) waiter: Waiter,
    /// Each gives the number of bytes that it held.
    tasks: JoinSet<Result<usize>>,
    bytes_under_way: usize,
    max_bytes_under_way: usize,
    uploads: Vec<Arc<Outgoing>>,
}

impl Pieces {
    pub(super) fn len(&self) -> usize {
        self.length
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.pieces.iter().map(|piece| &piece[..])
    }

    /// Takes from the start of `bytes` until it holds `limit` of them. Says whether it is then full.
    pub(super) fn fill(&mut self, bytes: &mut &[u8], limit: usize) -> bool {
        let (taken, rest) = bytes.split_at(bytes.len().min(limit - self.length));
        *bytes = rest;
        self.pieces.push(Bytes::copy_from_slice(taken));
        self.length += taken.len();
        self.length == limit
    }

    fn into_payload(self) -> PutPayload {
        self.pieces.into_iter().filter(|piece| !piece.is_empty()).collect()
    }
}

impl Outgoing {
    /// Its id and its parts, once the sender has been [flushed](Sender::flush).
    pub(super) fn receipt(&self) -> Option<(UploadId, Vec<String>)> {
        Some((self.id.get()?.clone(), self.parts.lock().values().cloned().collect()))
    }
}

impl Outlet {
    pub(super) fn write(&mut self, mut bytes: &[u8], sender: &mut Sender) -> Result<()> {
        while !bytes.is_empty() {
            if self.part.fill(&mut bytes, part_bytes(self.sent_parts)) {
                self.send(sender)?;
            }
        }
        Ok(())
    }

    /// Sends the last part. An empty file has one too.
    pub(super) fn close(mut self, sender: &mut Sender) -> Result<()> {
        if self.part.len() > 0 || self.sent_parts == 0 { self.send(sender) } else { Ok(()) }
    }

    fn send(&mut self, sender: &mut Sender) -> Result<()> {
        let (bucket, upload, index) = (sender.bucket.clone(), self.upload.clone(), self.sent_parts);
        if index == MAX_PARTS {
            return Err(Error::TooLarge(bucket.url_of(&upload.key)));
        }
        self.sent_parts += 1;
        let payload = std::mem::take(&mut self.part).into_payload();
        sender.spawn(payload.content_length(), async move {
            let id = upload.id.get_or_try_init(|| bucket.start_upload(&upload.key)).await?;
            let part = bucket.send_part(id, index, payload).await?;
            upload.parts.lock().insert(index, part);
            Ok(())
        })
    }
}

fn part_bytes(index: usize) -> usize {
    PART_BYTES << (index / PARTS_OF_ONE_SIZE)
}

impl Sender {
    pub(super) fn new(bucket: Arc<Bucket>, waiter: Waiter, max_bytes_under_way: usize) -> Self {
        let (tasks, uploads) = Default::default();
        Self { bucket, waiter, tasks, bytes_under_way: 0, max_bytes_under_way, uploads }
    }

    pub(super) fn outlet(&mut self, key: String) -> Outlet {
        let upload = Arc::new(Outgoing { key, id: OnceCell::new(), parts: Mutex::default() });
        self.uploads.push(upload.clone());
        Outlet { upload, sent_parts: 0, part: Pieces::default() }
    }

    /// The uploads of all its outlets.
    pub(super) fn uploads(&self) -> &[Arc<Outgoing>] {
        &self.uploads
    }

    /// Makes an object under a key that nothing else uses.
    pub(super) fn create(&mut self, key: String, content: Pieces) -> Result<()> {
        let bucket = self.bucket.clone();
        self.spawn(content.len(), async move {
            bucket.create(&key, content.into_payload()).await.map(drop)
        })
    }

    /// Waits until all has arrived.
    pub(super) fn flush(&mut self) -> Result<()> {
        while !self.tasks.is_empty() {
            self.await_one()?;
        }
        Ok(())
    }

    /// Ends the requests that are under way, and says whether there were any.
    pub(super) async fn cancel(&mut self) -> bool {
        let were_any = !self.tasks.is_empty();
        self.tasks.shutdown().await;
        were_any
    }

    fn spawn(
        &mut self,
        bytes: usize,
        request: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        while self.tasks.len() >= CONCURRENCY
            || !self.tasks.is_empty() && self.bytes_under_way + bytes > self.max_bytes_under_way
        {
            self.await_one()?;
        }
        self.bytes_under_way += bytes;
        let task = async move { request.await.map(|()| bytes) };
        self.tasks.spawn_on(task, Waiter::runtime()?.handle());
        Ok(())
    }

    fn await_one(&mut self) -> Result<()> {
        let tasks = &mut self.tasks;
        self.bytes_under_way -= self.waiter.wait(async {
            let ended = tasks.join_next().await.unwrap_or(Ok(Ok(0)));
            ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic.into_panic()))
        })?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_an_upload_hold_the_stated_size() {
        assert_eq!((0..MAX_PARTS).map(part_bytes).sum::<usize>() >> 30, 302);
        // So a file of 10 GB needs no more memory than a small one.
        assert_eq!(part_bytes(10_000_000_000 / PART_BYTES), PART_BYTES);
    }
}
