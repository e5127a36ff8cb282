//! Publishing a batch: uploads that are left open until the queue has stored the intent.

mod commit;
mod plan;
mod present;
mod probe;
mod publisher;
mod sender;
mod spill;
mod staging;
mod sweep;
mod uploader;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::error::Result;

pub(crate) use publisher::BucketPublisher;

/// How many requests are under way at once, when a batch has many files.
const CONCURRENCY: usize = 12;

/// Does `work` for several items at once, and gives the results in no order.
async fn for_all<I, T, F>(
    items: impl IntoIterator<Item = I>,
    work: impl FnMut(I) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>>,
{
    stream::iter(items).map(work).buffer_unordered(CONCURRENCY).try_collect().await
}
