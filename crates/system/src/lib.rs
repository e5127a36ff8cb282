//! One tjnl system as a library: a source, a capture journal, queues, and what is made of them.
//!
//! A [`System`] is what the command `tjnl` drives, with all of its rules: gaps are stored, a replaced
//! queue goes on where its predecessor stopped, and a restored state directory is noticed. It takes a
//! plain [`Config`], and a [`Host`] that has the file system and the clock.
//!
//! ```
//! use tjnl_source_feed::{FeedConnector, FeedSource};
//! use tjnl_system::*;
//!
//! let dir = tempfile::tempdir().unwrap();
//! let mut config = Config::new("SHOP".parse()?, dir.path().join("state"));
//! config.set_source(Sources::default().register(FeedConnector).locate("feed:", "")?);
//! config.distributions.push(Distribution::new("SALES".parse()?));
//! let format = Format::encoded_by(tjnl_formats::JsonLines::new);
//! config.extractions.push(Extraction::new("SALES".parse()?, dir.path().join("out"), format));
//! let system = System::new(config, Host::real())?;
//!
//! let lines = r#"{"tx":"A","op":"insert","table":"orders","row":{"id":1}}
//!                {"tx":"A","op":"commit"}"#;
//! system.feed(|position| Ok(FeedInput::new(FeedSource::reader("a", lines.as_bytes(), position)?)))?;
//! system.run_once()?;
//! assert_eq!(system.status(&Default::default())?.queues[0].records, 1);
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

pub mod status;

mod addresses;
mod again;
mod announcement;
mod application;
mod batch_record;
mod capture;
mod checkpoint;
mod compare;
mod config;
mod detach;
mod distribution;
mod extraction;
mod faults;
mod feed;
mod gap;
mod hooks;
mod host;
mod init;
mod names;
mod outcome;
mod overflows;
mod period;
mod pin;
mod remark;
mod repair;
mod replaced_queues;
mod request;
mod resend;
mod restart;
mod rule_changes;
mod rule_notes;
mod run;
mod schemes;
mod snapshot;
mod sources;
mod stage;
mod stage_id;
mod start;
mod storages;
mod stores;
mod summed_columns;
mod sweep;
mod system;
mod targets;
mod totals;
mod transfer;
mod turn;
mod vitals;

pub use addresses::check_address;
pub use again::{AgainFormat, Selection};
pub use application::{Applied, ApplyOptions};
pub use batch_record::BatchRecord;
pub use compare::{CompareOptions, Compared};
#[doc(hidden)]
pub use config::Tuning;
pub use config::{
    Application, Config, Distribution, Extraction, Format, Hooks, OnGap, Queues, Reception,
    StoreLocation,
};
pub use extraction::{Extent, ExtractOptions, Extracted};
pub use feed::FeedInput;
pub use host::{Backlog, BacklogProbe, Host, Observer};
pub use init::{InitOptions, Started};
pub use names::{QueueName, SystemName};
pub use outcome::announces_snapshot;
pub use remark::Remark;
pub use run::RunOptions;
pub use sources::Sources;
pub use stage::Opener;
pub use stage_id::StageId;
pub use storages::{OpenStorage, Storages};
#[cfg(feature = "postgres")]
pub use stores::postgres_store;
pub use system::System;
pub use targets::Targets;
pub use totals::Captured;

pub use tjnl_compare::{Difference, KeyValue, Mismatch, TableReport};
pub use tjnl_distributor::{Fixed, Options, UpdateMode, Width};
pub use tjnl_endpoint::SecretUrl;
pub use tjnl_extractor::cut::Limits;
pub use tjnl_hook::Hook;
pub use tjnl_pipeline::{Role, State, Stop};
