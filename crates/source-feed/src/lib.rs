//! A tjnl source that takes changes from any program, as JSON Lines.
//!
//! An input is known by its id or its path, so feeding it again adds only what has committed since.
//! `docs/feed.md` describes the lines, the rules and the limits.
//!
//! ```
//! use std::sync::Arc;
//! use tjnl_assembler::Capture;
//! use tjnl_model::stage::{Stage, Step, SystemClock};
//! use tjnl_source_feed::FeedSource;
//!
//! let lines = r#"
//! {"tx":"A","op":"insert","table":"orders","row":{"id":1,"total":9.50}}
//! {"tx":"B","op":"insert","table":"orders","row":{"id":2,"total":1.00}}
//! {"tx":"B","op":"rollback"}
//! {"tx":"A","op":"commit"}
//! "#;
//! let fs = Arc::new(tjnl_fs::SimFs::new(1));
//! let writer = Box::new(tjnl_journal::Journal::create(fs.clone(), "/journal".as_ref())?.writer()?);
//! let source = Box::new(FeedSource::reader("orders", lines.as_bytes(), writer.source_position())?);
//! let mut capture = Capture::new(source, writer, fs, "/spill".as_ref(), Arc::new(SystemClock));
//! while capture.step()? == Step::Progress {}
//! assert_eq!(capture.progress().changes, 1);
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod connector;
mod error;
mod exclusions;
mod fed;
mod input;
mod interpreter;
mod json;
mod line;
mod lineage;
mod number;
mod open;
mod position;
mod recognise;
mod rows;
mod source;
mod tables;
mod transactions;
mod values;

pub use connector::FeedConnector;
pub use error::FeedError;
pub use open::FeedOptions;
pub use source::FeedSource;
