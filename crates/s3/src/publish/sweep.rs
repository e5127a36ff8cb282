//! Clearing up after a batch that is delivered.
//!
//! Nothing is swept before that. Until then an upload or an object that looks abandoned may belong to
//! a process that has taken over from this one.

use super::for_all;
use super::plan::Plan;
use super::staging::witness_before;
use crate::error::Result;
use crate::store::{Bucket, UploadId};

/// What a delivered batch lets go.
pub(super) struct Sweep<'a> {
    pub(super) bucket: &'a Bucket,
    pub(super) plan: &'a Plan,
    pub(super) batch: u64,
    /// The keys of the staging objects that other attempts have left.
    pub(super) leftovers: &'a [String],
    /// Whether another process may have worked on this batch or the one before it.
    pub(super) follows_another: bool,
}

impl Sweep<'_> {
    pub(super) async fn run(&self) -> Result<()> {
        let Self { bucket, plan, leftovers, .. } = *self;
        let entries = for_all(&plan.earlier_entries, |key| bucket.delete(key));
        futures_util::future::try_join(bucket.abort(&plan.witness.upload), entries).await?;
        let has_strays = bucket.may_have_left_strays() || !leftovers.is_empty();
        if has_strays || self.follows_another {
            self.abort_strays(has_strays).await?;
        }
        for_all(leftovers, |key| bucket.delete(key)).await.map(drop)
    }

    /// An attempt starts its witness first and aborts it last, so one that was cut off leaves that.
    async fn abort_strays(&self, is_certain: bool) -> Result<()> {
        let Self { bucket, plan, batch, .. } = *self;
        let own = &plan.witness.upload.key;
        let before = witness_before(own, batch).filter(|_| plan.entry.is_some());
        let witnesses = for_all(before.iter().chain([own]), |key| bucket.uploads(key)).await?;
        let witnesses = witnesses.concat();
        if witnesses.is_empty() && !is_certain {
            return Ok(());
        }
        let mut strays = self.uploads_in_any_format(witnesses.first()).await?;
        let keys = plan.uploads().map(|upload| &upload.key).chain(self.leftovers);
        let of_key = async |key: &String| {
            let uploads = bucket.uploads(key).await?.into_iter();
            Ok(uploads.filter(|upload| upload.key == *key).collect::<Vec<_>>())
        };
        strays.extend(for_all(keys, of_key).await?.concat());
        for_all(&strays, |upload| bucket.abort(upload)).await?;
        for_all(&witnesses, |witness| bucket.abort(witness)).await.map(drop)
    }

    /// Amazon lists uploads by prefix. MinIO lists those of one whole key, or else all that it has seen
    /// since it started. An upload that is known to be open shows which kind of store this is.
    async fn uploads_in_any_format(&self, open: Option<&UploadId>) -> Result<Vec<UploadId>> {
        let Self { bucket, plan: Plan { stems, .. }, .. } = *self;
        if let Some((directory, _)) = open.and_then(|upload| upload.key.rsplit_once('/'))
            && !stems.is_empty()
            && bucket.uploads(directory).await?.is_empty()
        {
            let mut all = bucket.uploads("").await?;
            all.retain(|upload| stems.iter().any(|stem| upload.key.starts_with(stem)));
            return Ok(all);
        }
        Ok(for_all(stems, |stem| bucket.uploads(stem)).await?.concat())
    }
}
