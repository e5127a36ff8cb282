//! Completing a batch's uploads, for the first time or after a crash.
//!
//! Every step may be repeated, by any process and at any time: an upload can be completed only once,
//! so not even a process that has slept through the batch's delivery can make it appear again.

use object_store::PutPayload;
use tjnl_extractor::Fate;

use super::for_all;
use super::plan::{Plan, Upload};
use super::present::{Found, compare};
use super::staging::has_namesake;
use crate::error::{Error, Result};
use crate::store::{Bucket, Completion, UploadId};

/// Enters the batch in the ledger, and makes its files appear, and then its manifest.
pub(super) async fn commit(bucket: &Bucket, plan: &Plan) -> Result<()> {
    if let Some(entry) = &plan.entry {
        let is_new = bucket.create(entry, PutPayload::new()).await?;
        // Two queues of one name may both have found no ledger. Each looks again once it has made its
        // own, so at most one goes on.
        if plan.earlier_entries.is_empty() && has_namesake(bucket, entry).await? {
            if is_new {
                bucket.delete(entry).await?;
            }
            return Err(Error::Contested);
        }
    }
    for_all(&plan.files, |file| complete(bucket, plan, file)).await?;
    for_all(&plan.manifest, |manifest| complete(bucket, plan, manifest)).await.map(drop)
}

/// Finishes an interrupted batch if it can be finished, in the format that it was prepared in.
pub(super) async fn settle(bucket: &Bucket, plan: &Plan) -> Result<Fate> {
    if !bucket.is_open(&plan.witness.upload).await? || !plan.witness.is_young() {
        if let Some(manifest) = &plan.manifest
            && find(bucket, manifest).await? == Found::Same
        {
            return Ok(Fate::Delivered);
        }
        if !is_entered(bucket, plan).await? {
            return withdraw(bucket, plan).await;
        }
    }
    match commit(bucket, plan).await {
        Ok(()) => Ok(Fate::Delivered),
        Err(Error::Exists(_)) => Ok(Fate::Unknown("what is there now is something else")),
        Err(Error::Aborted(_)) => {
            Ok(Fate::Unknown("it is not all there now, and its uploads are gone too"))
        }
        Err(error) if error.is_of_spoilt_upload() => start_over(bucket, plan, error).await,
        Err(error @ Error::Contested) => start_over(bucket, plan, error).await,
        Err(error) => Err(error),
    }
}

/// Settles a batch that cannot be finished. It can be made anew unless a watcher may have taken part of
/// it, since a file that is there stays.
async fn start_over(bucket: &Bucket, plan: &Plan, cause: Error) -> Result<Fate> {
    tracing::warn!("{cause}");
    let is_untaken = async |file: &Upload| {
        Ok(bucket.is_open(&file.upload).await? || find(bucket, file).await? == Found::Same)
    };
    if for_all(plan.files.iter().chain(&plan.manifest), &is_untaken).await?.contains(&false) {
        return Ok(Fate::Unknown("part of it may have appeared, while the rest cannot"));
    }
    discard(bucket, plan).await.map(|()| Fate::NotDelivered)
}

/// Aborts a batch's uploads. The witness goes first, or it would vouch for them.
pub(super) async fn discard(bucket: &Bucket, plan: &Plan) -> Result<()> {
    bucket.abort(&plan.witness.upload).await?;
    for_all(plan.uploads(), |upload| bucket.abort(upload)).await.map(drop)
}

/// Settles a batch that the ledger does not have. Once its uploads are aborted it cannot appear, and
/// it never did if the ledger is still as it was before the batch.
async fn withdraw(bucket: &Bucket, plan: &Plan) -> Result<Fate> {
    discard(bucket, plan).await?;
    let Some((ledger, _)) = plan.entry.as_ref().and_then(|entry| entry.rsplit_once('/')) else {
        return Ok(Fate::NotDelivered);
    };
    let entries = bucket.objects(&format!("{ledger}/")).await?;
    let is_as_it_was = entries.iter().all(|entry| plan.earlier_entries.contains(&entry.key));
    Ok(if is_as_it_was && !entries.is_empty() {
        Fate::NotDelivered
    } else {
        Fate::Unknown("it is not there now, and its traces in .staging are gone too")
    })
}

async fn is_entered(bucket: &Bucket, plan: &Plan) -> Result<bool> {
    let Some(entry) = &plan.entry else { return Ok(false) };
    Ok(bucket.look(entry).await?.is_some())
}

async fn find(bucket: &Bucket, file: &Upload) -> Result<Found> {
    compare(bucket, &file.upload.key, file.bytes, &file.sha256).await
}

/// Succeeds once the file has appeared, even if a watcher has taken it since.
async fn complete(bucket: &Bucket, plan: &Plan, file: &Upload) -> Result<()> {
    let url = || bucket.url_of(&file.upload.key);
    for attempt in 1.. {
        let error = match bucket.complete(&file.upload, &file.parts).await? {
            Completion::Done => break,
            Completion::Conflict(error) => {
                if !survives(bucket, &file.upload).await {
                    match find(bucket, file).await {
                        Ok(Found::Same) => break,
                        _ => bucket.abort(&plan.witness.upload).await?,
                    }
                }
                error
            }
            Completion::NameTaken => match find(bucket, file).await? {
                // If the upload is still open, it must not bring the file back after a watcher.
                Found::Same => return bucket.abort(&file.upload).await,
                Found::Other => return refuse(bucket, plan, file).await,
                Found::Nothing => Error::Disturbed(url()),
            },
            Completion::NoUpload => {
                return match find(bucket, file).await? {
                    Found::Same => Ok(()),
                    Found::Other => refuse(bucket, plan, file).await,
                    Found::Nothing if is_vouched_for(bucket, plan).await? => Ok(()),
                    Found::Nothing => Err(Error::Aborted(url())),
                };
            }
        };
        if !bucket.pause(attempt).await {
            return Err(error);
        }
    }
    Ok(())
}

/// Fails because another object has the file's name. A store may close an upload that it refuses,
/// and the witness must not let that pass for a completion later.
async fn refuse(bucket: &Bucket, plan: &Plan, file: &Upload) -> Result<()> {
    if !survives(bucket, &file.upload).await {
        bucket.abort(&plan.witness.upload).await?;
    }
    Err(Error::Exists(bucket.url_of(&file.upload.key)))
}

/// Whether an upload is known to be open.
async fn survives(bucket: &Bucket, upload: &UploadId) -> bool {
    bucket.is_open(upload).await.unwrap_or(false)
}

/// Whether an upload that is gone must have been completed. Nothing guards the uploads of a batch that
/// is made again from those who publish beside it.
async fn is_vouched_for(bucket: &Bucket, plan: &Plan) -> Result<bool> {
    let may_vouch = plan.entry.is_some() && plan.witness.is_young();
    Ok(may_vouch && bucket.is_open(&plan.witness.upload).await?)
}
