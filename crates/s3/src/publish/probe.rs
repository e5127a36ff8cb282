//! Finding out whether a store heeds `If-None-Match`. Some take the header and overwrite anyway.

use super::for_all;
use crate::error::{Error, Result};
use crate::store::{Bucket, Completion};

/// A watcher that takes every object may take the probe's, and then the name is rightly free.
const ROUNDS: usize = 3;

/// Makes an object under a key that nothing else uses, and fails unless the store then refuses to
/// complete an upload onto it. That is the request which every file of a batch appears by.
pub(super) async fn probe(bucket: &Bucket, key: &str) -> Result<()> {
    for _ in 0..ROUNDS {
        if refuses_to_replace(bucket, key).await? {
            return bucket.delete(key).await;
        }
    }
    let _ = bucket.delete(key).await;
    Err(Error::Unconditional(bucket.host()))
}

async fn refuses_to_replace(bucket: &Bucket, key: &str) -> Result<bool> {
    // The object comes first: if we crash, it leads the next process to the upload.
    bucket.create(key, vec![0].into()).await?;
    let upload = bucket.start_upload(key).await?;
    let parts = [bucket.send_part(&upload, 0, vec![1].into()).await?];
    for attempt in 1.. {
        match bucket.complete(&upload, &parts).await? {
            Completion::NameTaken => break,
            // The upload is gone if a completion went through and its reply was lost.
            Completion::Done | Completion::NoUpload => return Ok(false),
            Completion::Conflict(_) if bucket.pause(attempt).await => {}
            Completion::Conflict(error) => return Err(error),
        }
    }
    let uploads =
        if bucket.may_have_left_strays() { bucket.uploads(key).await? } else { vec![upload] };
    for_all(&uploads, |upload| bucket.abort(upload)).await.map(|_| true)
}
