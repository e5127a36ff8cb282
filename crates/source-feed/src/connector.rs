//! The feed as a system's source.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tjnl_model::connector::{Connector, Feed, Intake, Upstream};
use tjnl_model::source::Source;
use tjnl_model::{Checkpoint, Fault, FaultKind, Remedy};

use crate::error::FeedError;
use crate::source::FeedSource;

/// Finds the source `feed:`.
#[derive(Clone, Copy, Debug, Default)]
pub struct FeedConnector;

struct TheFeed;

impl Connector for FeedConnector {
    fn schemes(&self) -> &[&str] {
        &["feed"]
    }

    fn url_form(&self) -> &str {
        "feed:"
    }

    fn locate(&self, rest: &str, _: &Path) -> Result<Arc<dyn Upstream>, Fault> {
        match rest {
            "" | "//" => Ok(Arc::new(TheFeed)),
            _ => Err(Fault::new(FaultKind::Config, "nothing may follow feed: in the source")
                .advise(Remedy::Feed, |feed| format!("; give the file to {feed}"))),
        }
    }
}

impl fmt::Display for TheFeed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("feed:")
    }
}

impl Upstream for TheFeed {
    fn intake(&self) -> Intake<'_> {
        Intake::Feed(self)
    }
}

impl Feed for TheFeed {
    fn checkpoint(
        &self,
        checkpoint: &Checkpoint,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Source>, Fault> {
        Ok(Box::new(FeedSource::checkpoint(checkpoint.clone(), position)?))
    }

    fn without_values(&self, fault: &Fault) -> Option<Fault> {
        let FeedError::Line { input, line, .. } = fault.downcast_ref()? else { return None };
        let text = format!("{input}, line {line} was refused; {} has printed why", Remedy::Feed);
        Some(Fault::new(FaultKind::Failed, text))
    }
}
