//! The commands `tjnl`, `tjnlgetmsg` and `tjnlckpt`: configuration, arguments and output.
//!
//! This library exists only so that the three programs share their code. To embed tjnl, use the
//! `tjnl-*` crates.

mod args;
mod attachments;
mod commands;
mod config;
mod exit;
mod formats;
mod logging;
mod original;
mod output;
mod progress;
mod queue_stages;
mod signals;
mod sources;
mod stages;
mod stores;
mod succession;
mod system;

use std::process::ExitCode;

use clap::Parser;

#[doc(hidden)]
pub fn tjnl() -> ExitCode {
    let cli = args::Cli::parse();
    exit::conclude("tjnl", || cli.command.run(&cli.global))
}

#[doc(hidden)]
pub fn tjnlgetmsg() -> ExitCode {
    exit::conclude("tjnlgetmsg", || original::GetMsg::parse().run())
}

#[doc(hidden)]
pub fn tjnlckpt() -> ExitCode {
    exit::conclude("tjnlckpt", || original::Ckpt::parse().run())
}
