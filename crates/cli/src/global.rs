//! The options that every command takes.

use std::path::PathBuf;

use clap::Args;
use tjnl_system::SystemName;

use crate::logging::Logging;
use crate::output::Output;

/// What every command takes.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The configuration [default: ./tjnl.toml, then /etc/tjnl/SYSTEM.toml, then TJNL_SOURCE]
    #[arg(long, global = true, env = "TJNL_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The system's name [default: the configuration's, or TRM001]
    #[arg(short, long, global = true)]
    pub(crate) system: Option<SystemName>,
    /// Use the queues in this store, with no configuration [env, if there is none: TJNL_QUEUE_STORE]
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) queue_store: Option<String>,
    /// Give the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

impl Global {
    pub(crate) fn output(&self) -> Output {
        Output { json: self.json }
    }
}
