//! A bucket, as the few requests that publishing and reading need.

mod bucket;
mod buckets;
mod client;
mod reader;
mod waiter;

pub(crate) use bucket::{Bucket, Completion, Listed, UploadId};
pub(crate) use buckets::Buckets;
pub(crate) use reader::{Reader, sha256_of};
pub(crate) use waiter::Waiter;
