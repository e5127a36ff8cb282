//! Publishes batches in Amazon S3, or in a store like it, each exactly once.
//!
//! ```no_run
//! use std::path::Path;
//! use std::sync::Arc;
//!
//! use tjnl_extractor::{Extractor, Target};
//! use tjnl_s3::S3;
//!
//! # let consumer = unreachable!();
//! let dir = Path::new("s3://ledgers/orders");
//! tjnl_s3::check_url(dir)?;
//! let storage = Arc::new(S3::from_environment());
//! let mut extractor = Extractor::with_storage("TRM001", "QUE01", consumer, storage)?;
//! while let Some(batch) = extractor.extract(&Target::Dir(dir.into()))? {
//!     println!("{}", batch.path.display());
//! }
//! # Ok::<(), tjnl_model::Fault>(())
//! ```
//!
//! An object store has no rename, but a multipart upload does the same job. No reader sees it until
//! it is completed, and it can be completed only once. So each file of a batch is uploaded and left
//! open, the queue stores the uploads' ids, and only then are they completed: on condition that their
//! names are free, and the manifest last. After a crash the next process completes the same uploads.
//!
//! Every call blocks. The asynchronous runtime is private, so a program that has one of its own calls
//! this crate from a thread that may block.

mod aws;
mod error;
mod location;
mod publish;
mod storage;
mod store;

pub use location::check_url;
pub use storage::S3;
